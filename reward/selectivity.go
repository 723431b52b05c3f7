package reward

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

// A Direction says which end of a scale is good. It has no default, since a wrong
// guess would silently reverse every result.
type Direction int

// The directions.
const (
	LowerIsBetter Direction = iota + 1 // as of docking scores
	HigherIsBetter
)

// String returns the direction in words.
func (d Direction) String() string {
	return option.Name(d, "", "lower_is_better", "higher_is_better")
}

// SelectivityOptions are the settings of [Selectivity].
type SelectivityOptions struct {
	// Thresholds are the margins to reach, at most 100. Nil is 0 and 1.
	Thresholds []float64

	// Means and StdDevs are those of a reference library on each target, the
	// intended one first. If given, they standardize the scores, which discounts
	// targets that score everything well.
	Means, StdDevs []float64

	// SkipFailed keeps a candidate with failed off-targets, and judges it on the
	// rest. That flatters the strict rate. By default it is left out.
	SkipFailed bool

	// These are as in [BootstrapOptions]. Each candidate is a cluster.
	Draws    *int
	Level    float64
	Workers  int
	Src      rand.Source
	Progress func(quoin.Progress)
}

// A SelectivityResult says how well candidates hit their target and spare the
// others. A margin is how much better a candidate scores on its target than on
// one other, to 12 decimals.
type SelectivityResult struct {
	Total    int // candidates
	Complete int // those with no failed score
	Used     int // those that the figures are of

	// The rates, at each threshold in turn. Without SkipFailed,
	// Strict ≤ Minimum ≤ Average and Strict ≤ Pooled.
	Thresholds       []float64
	Strict           []Figure   // every margin reaches it
	Pooled           []Figure   // the mean margin does
	PerTarget        [][]Figure // the margin to each off-target does
	Average, Minimum []Figure   // of PerTarget

	// The means over candidates of their mean margin, and of their worst.
	MeanMargin, WorstMargin Figure

	// The means of the 5 and of the 10 best mean margins, or of all if there are
	// fewer. A bootstrap cannot see past the best, so their intervals are rough.
	Best5, Best10 Figure

	// TopFifth is the share of candidates whose own target is among the best
	// fifth of their scores, or is the best if they have under 10.
	TopFifth Figure
}

// Selectivity compares each candidate's score on its target with its row of
// scores on off-targets. NaN is a failed score. There are at most 2²⁶ scores
// times thresholds. The order of candidates does not matter. If opts is nil,
// defaults are used.
func Selectivity(ctx context.Context, onTarget []float64, offTarget mat.Matrix, better Direction, opts *SelectivityOptions) (*SelectivityResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	if len(o.Thresholds) == 0 {
		o.Thresholds = []float64{0, 1}
	}
	if better != LowerIsBetter && better != HigherIsBetter {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "better is %v, want LowerIsBetter or HigherIsBetter", better)
	}
	off, err := checkedView("offTarget", offTarget, 1<<26/int64(len(o.Thresholds)), boundedOrFailed)
	if err := cmp.Or(err, check.Len(pkg, "onTarget", len(onTarget), off.Rows),
		check.Each(pkg, "onTarget", onTarget, boundedOrFailed), o.resolve(1+off.Cols)); err != nil {
		return nil, err
	}
	bootstrap, err := newResampler(BootstrapOptions{o.Draws, o.Level, o.Workers, o.Src, o.Progress})
	if err != nil {
		return nil, err
	}
	res := &SelectivityResult{Total: off.Rows, Thresholds: slices.Clone(o.Thresholds)}
	candidates, err := res.margins(ctx, onTarget, off, better, &o)
	if err != nil {
		return nil, err
	}
	s, err := newScreen(ctx, candidates, off.Cols, o.Thresholds)
	if err != nil {
		return nil, err
	}
	draws, err := bootstrap.replicate(ctx, len(candidates), s.width(), s.newStatistic)
	if err != nil {
		return nil, err
	}
	if err := res.fill(ctx, s, draws); err != nil {
		return nil, err
	}
	return res, nil
}

func (o *SelectivityOptions) resolve(targets int) error {
	if o.Means == nil && o.StdDevs == nil {
		o.Means, o.StdDevs = make([]float64, targets), slices.Repeat([]float64{1}, targets)
	}
	return cmp.Or(
		check.Limit(pkg, "the number of Thresholds", 100, len(o.Thresholds)), check.Each(pkg, "Thresholds", o.Thresholds, check.Finite),
		check.Len(pkg, "Means", len(o.Means), targets), check.Each(pkg, "Means", o.Means, bounded),
		check.Len(pkg, "StdDevs", len(o.StdDevs), targets),
		check.Each(pkg, "StdDevs", o.StdDevs, func(pkg, name string, x float64) error { return check.AtLeast(pkg, name, x, 1/maxMagnitude) }),
	)
}

type candidate struct {
	margins     []float64 // NaN where a score failed
	mean, worst float64
	topFifth    bool
}

// margins returns the candidates to use, best first, in an order that does not depend on the input's.
func (r *SelectivityResult) margins(ctx context.Context, onTarget []float64, off linalg.Matrix[float64], better Direction, o *SelectivityOptions) ([]candidate, error) {
	sign, margins, candidates := 1.0, linalg.NewMatrix[float64](off.Rows, off.Cols), make([]candidate, 0, off.Rows)
	if better == HigherIsBetter {
		sign = -1
	}
	for i, on := range onTarget {
		c := candidate{margins: margins.Row(i), worst: math.Inf(1)}
		scored, beaten := 0, 0
		for j, score := range off.Row(i) {
			margin := round12(sign * ((score-o.Means[1+j])/o.StdDevs[1+j] - (on-o.Means[0])/o.StdDevs[0]))
			if c.margins[j] = margin; !math.IsNaN(margin) {
				scored, beaten, c.mean, c.worst = scored+1, beaten+int(indicator(margin < 0)), c.mean+margin, min(c.worst, margin)
			}
		}
		if scored == off.Cols {
			r.Complete++
		}
		if scored == off.Cols || scored > 0 && o.SkipFailed {
			c.mean, c.topFifth = round12(c.mean/float64(scored)), beaten < max(1, (scored+1)/5)
			candidates = append(candidates, c)
		}
		if i%rowsPerTask == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	r.Used = len(candidates)
	return candidates, numeric.SortByKey(ctx, candidates, func(c *candidate) float64 { return -c.mean },
		func(a, b candidate) int { return slices.Compare(a.margins, b.margins) })
}

func (r *SelectivityResult) fill(ctx context.Context, s *screen, draws replicates) error {
	row := 0
	next := func(denominator int) Figure {
		row++
		return draws.figure(draws.Row(row-1), denominator, "no candidate has the scores for it")
	}
	r.MeanMargin, r.WorstMargin, r.TopFifth = next(r.Used), next(r.Used), next(r.Used)
	r.Best5, r.Best10 = next(min(5, r.Used)), next(min(10, r.Used))
	r.PerTarget = make([][]Figure, s.thresholds)
	for k := range r.PerTarget {
		r.Strict, r.Pooled = append(r.Strict, next(r.Used)), append(r.Pooled, next(r.Used))
		for _, scored := range s.scored {
			if r.PerTarget[k] = append(r.PerTarget[k], next(scored)); ctx.Err() != nil {
				return ctx.Err()
			}
		}
		r.Average, r.Minimum = append(r.Average, next(r.Used)), append(r.Minimum, next(r.Used))
	}
	return nil
}
