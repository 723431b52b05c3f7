package pricing

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	leastMass    = 1e-50 // of a probe, below which its squares may have underflowed
	significance = 3     // how many variances a probe's squared residual must exceed
	refitPrior   = 5     // how many rows' weight holds each shift of the refit at 0
	maxRefitted  = 256   // probes, whose products make a matrix for each arm
)

// Fit learns an [Omnimechanism] by boosting. Each step finds the region, among
// thresholds on one or two features and bands of the forecast gain from asking,
// in which an arm's forecast is most clearly wrong, and corrects it. When no
// error stands out from the noise, it fits the clearest regions all together by
// least squares, and then corrects whatever that has made stand out.
//
// A step takes time in proportion to rows × features², and more rows support
// more steps. Arms × labels² may be at most 2·10⁸ divided by the rows, or by
// 16·features² if that is more. If opts is nil, defaults are used.
func (c *Consultations) Fit(ctx context.Context, opts *OmnimechanismOptions) (*Omnimechanism, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	s, err := c.measure()
	if err != nil {
		return nil, err
	}
	b := &booster{model: &Omnimechanism{shape: s}}
	if b.forecasts, err = b.model.forecastAll(ctx, c, opts); err != nil {
		return nil, err
	}
	if b.scans, err = b.newScans(ctx); err != nil {
		return nil, err
	}
	for _, stage := range []func(context.Context) error{b.correct, b.refit, b.correct} {
		if err := stage(ctx); err != nil {
			return nil, err
		}
	}
	return b.model, nil
}

// A booster holds a model in training, and its forecasts for the log.
type booster struct {
	*forecasts
	model      *Omnimechanism
	scans      []armScan
	iterations int
	certain    []probe // the probes on features whose errors were beyond doubt
}

func (b *booster) add(ctx context.Context, steps ...boost) error {
	b.model.steps = append(b.model.steps, steps...)
	return b.each(ctx, nil, func(i int) {
		for k := range steps {
			b.apply(&steps[k], b.rows[i].features, b.at(i))
		}
	})
}

// correct removes significant errors one at a time, the greatest first.
func (b *booster) correct(ctx context.Context) error {
	for b.iterations < cmp.Or(b.opts.MaxIterations, 300) {
		var best, ratio, tried float64
		var step boost
		if err := b.scan(ctx, b.scans, func(arm int, p probe, t tally) {
			tried++
			if size := t.size(); size > significance*t.variance() && size > best*t.mass() && t.mass() > leastMass {
				shift := floats.ScaleTo(make([]float64, b.cells()), 1/t.mass(), t.residuals())
				best, ratio, step = size/t.mass(), size/t.variance(), boost{arm, []correction{{p, shift}}}
			}
		}); err != nil || best == 0 {
			return err
		}
		// The best of many probes can pass on noise alone, and refitting it would fit more noise.
		if p := step.corrections[0].probe; ratio > math.Log(tried) && p[0].kind != termTent {
			b.certain = append(b.certain, p)
		}
		if err := b.add(ctx, step); err != nil {
			return err
		}
		b.iterations++
		option.Report(b.opts.Progress, "boost", b.iterations, 0)
	}
	return nil
}

// refit corrects each arm on all the chosen probes at once. Overlapping probes
// leave errors that are each too small to be significant, and that add up.
func (b *booster) refit(ctx context.Context) error {
	probes, steps := b.chosenProbes(), make([]boost, b.arms)
	if err := parallel.For(ctx, b.opts.Workers, b.arms, func(_, arm int) (err error) {
		steps[arm], err = b.regress(ctx, arm, probes)
		return err
	}); err != nil {
		return err
	}
	return b.add(ctx, steps...)
}

// chosenProbes returns the constant, the certain probes of every arm, and a ramp
// for each of their features, which thresholds only approximate.
func (b *booster) chosenProbes() []probe {
	probes := []probe{{}}
	include := func(p probe) {
		if len(probes) < maxRefitted && !slices.Contains(probes, p) {
			probes = append(probes, p)
		}
	}
	for _, p := range b.certain {
		include(p)
		for _, t := range p {
			if t.kind != termOne {
				include(probe{{kind: termRising, index: t.index}})
			}
		}
	}
	return probes
}

// regress returns the ridge regression of an arm's residuals on probes.
func (b *booster) regress(ctx context.Context, arm int, probes []probe) (boost, error) {
	const tileHeight = 64
	count, width := len(probes), len(probes)+b.cells()
	tile := linalg.RowMajor(tileHeight, width, make([]float64, tileHeight*width))
	sums := linalg.RowMajor(width, count, make([]float64, width*count)) // (probes, residuals)ᵀ × probes
	var weights, squares float64
	for rows := range slices.Chunk(b.scans[arm].rows, tileHeight) {
		for n, i := range rows {
			row, values := &b.rows[i], tile.Row(n)
			for k := range probes {
				values[k] = probes[k].at(b.shape, row.features, b.at(i), arm)
			}
			floats.ScaleTo(values[count:], -1, b.arm(b.at(i), arm))
			values[count+row.outcome*b.labels+row.answer]++
			floats.Scale(math.Sqrt(row.weight), values)
			weights, squares = weights+row.weight, squares+row.weight*row.weight
		}
		linalg.GemmInPlace(1, tile.RowRange(0, len(rows)).T(), tile.Slice(0, len(rows), 0, count), 1, sums)
		if err := ctx.Err(); err != nil {
			return boost{}, err
		}
	}

	gram, ridge, scratch := sums.RowRange(0, count), refitPrior*squares/weights, make([]float64, count)
	step := boost{arm, make([]correction, count)}
	for k, p := range probes {
		gram.Row(k)[k] += ridge
		numeric.CholeskyColumn(gram, k, ridge, scratch)
		step.corrections[k] = correction{p, make([]float64, b.cells())}
	}
	for cell := range b.cells() {
		shifts := sums.Row(count + cell)
		numeric.CholeskySolve(gram, shifts)
		for k, shift := range shifts {
			step.corrections[k].shift[cell] = shift
		}
	}
	return step, ctx.Err()
}
