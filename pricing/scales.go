package pricing

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

const (
	maxScaleLevels = 100_000
	maxScaleCells  = 10_000_000
)

// Scales are the yes-or-no questions that a platform asks the raters of an
// item, whose score is its count of yeses. Give the rows out in rotation:
// drawing them at random is no better than asking their average. The methods
// only read Scales, so they may run concurrently.
type Scales struct {
	// Yes has a row for each rater and a column for each level of quality, worst
	// first. It holds the chance of a yes, which must not fall along a row.
	// It may have 10⁷ elements.
	Yes *mat.Dense

	// Weights are the positive shares of items at each level. Nil means equal.
	Weights []float64
}

// A ScaleDesign is a way of choosing [Scales]. Below, θ is a level's quantile
// among all items.
type ScaleDesign int

const (
	// Steps asks rater i of n, counted from 1, whether θ ≥ i/(n+1). It misranks
	// 1/(2(n+1)) of pairs, if raters can answer such a question.
	Steps ScaleDesign = iota

	// BestSingle asks every rater the one question with the greatest
	// [Scales.Rate] (Garg and Johari, 2019).
	BestSingle

	// Linear asks every rater a question that gets a yes with chance θ.
	Linear
)

// String returns the design's name in lower case, as in "best_single".
func (d ScaleDesign) String() string {
	return option.Name(d, "steps", "best_single", "linear")
}

// ScaleOptions are the settings of [NewScales].
type ScaleOptions struct {
	// Design is the way of choosing. The default is Steps.
	Design ScaleDesign

	// Weights are the positive shares of items at each level. Nil means equal.
	Weights []float64

	// Exposure says, for BestSingle, how often the items of each level get
	// rated, relative to each other. Nil means equally often.
	Exposure []float64
}

// NewScales designs the questions for a number of raters, and for 2 to 10⁵
// levels of quality. If opts is nil, defaults are used.
func NewScales(ctx context.Context, levels, raters int, opts *ScaleOptions) (*Scales, error) {
	o := option.OrZero(opts)
	if err := cmp.Or(
		check.Context(ctx, pkg),
		check.AtLeast(pkg, "levels", levels, 2),
		check.Positive(pkg, "raters", raters),
		check.Within(pkg, "Design", int(o.Design), int(Steps), int(Linear)),
		checkOptional("Weights", o.Weights, levels, checkScale),
		checkOptional("Exposure", o.Exposure, levels, checkScale),
	); err != nil {
		return nil, err
	}
	if err := cmp.Or(check.Limit(pkg, "levels", maxScaleLevels, levels), check.Limit(pkg, "levels × raters", maxScaleCells, levels, raters)); err != nil {
		return nil, err
	}
	row := midQuantiles(orOnes(o.Weights, levels))
	if o.Design == BestSingle {
		bestScale(ctx, row, o.Exposure)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	yes := mat.NewDense(raters, levels, nil)
	for rater := range raters {
		if o.Design != Steps {
			yes.SetRow(rater, row)
			continue
		}
		step, _ := slices.BinarySearch(row, float64(rater+1)/float64(raters+1))
		floats.AddConst(1, yes.RawRowView(rater)[step:])
	}
	return &Scales{Yes: yes, Weights: slices.Clone(o.Weights)}, nil
}

func midQuantiles(weights []float64) []float64 {
	quantiles := floats.CumSum(make([]float64, len(weights)), weights)
	total := quantiles[len(quantiles)-1]
	for i := len(quantiles) - 1; i > 0; i-- {
		quantiles[i] = (quantiles[i-1] + quantiles[i]) / 2 / total
	}
	quantiles[0] /= 2 * total
	return quantiles
}

// bestScale fills yes with the scale from 0 to 1 on which all neighbors have one rate.
func bestScale(ctx context.Context, yes, exposure []float64) {
	last := len(yes) - 1
	if exposure == nil {
		for i := range yes {
			yes[i] = math.Pow(math.Sin(math.Pi/2*float64(i)/float64(last)), 2)
		}
		return
	}
	yes[0], yes[last] = 0, 1
	surplus := func(rate float64) float64 {
		for i := 1; i < last && ctx.Err() == nil; i++ {
			yes[i] = numeric.Crossing(func(p float64) float64 {
				return rate - singleRate(p, yes[i-1], exposure[i], exposure[i-1])
			}, yes[i-1], 1, 1e-14)
		}
		return singleRate(1, yes[last-1], exposure[last], exposure[last-1]) - rate
	}
	// With three levels or more, some pair spans at most half of the scale.
	surplus(numeric.Crossing(surplus, 0, slices.Max(exposure), 1e-13))
}

// singleRate is the rate of one scale, for a pair of levels with unequal exposure.
func singleRate(better, worse, betterExposure, worseExposure float64) float64 {
	total := betterExposure + worseExposure
	blend := func(p, q float64) float64 {
		return math.Pow(p, betterExposure/total) * math.Pow(q, worseExposure/total)
	}
	return -total * math.Log(blend(better, worse)+blend(1-better, 1-worse))
}

// Split returns scales in which each pair of raters shares out the work: where
// both said yes with chance β, one now does with chance min(2β, 1) and the
// other with max(2β − 1, 0). Mean scores stay the same, and [Scales.Rate] never
// falls. An odd rater at the end is left alone.
func (s *Scales) Split() (*Scales, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	yes := mat.DenseCopyOf(s.Yes)
	for rater := 1; rater < yes.RawMatrix().Rows; rater += 2 {
		easy, hard := yes.RawRowView(rater-1), yes.RawRowView(rater)
		for i := range easy {
			sum := easy[i] + hard[i]
			easy[i], hard[i] = min(sum, 1), max(sum-1, 0)
		}
	}
	return &Scales{Yes: yes, Weights: slices.Clone(s.Weights)}, nil
}

func (s *Scales) check() error {
	if s == nil || s.Yes == nil || s.Yes.IsEmpty() {
		return check.Errorf(pkg, quoin.ErrShape, "Scales.Yes is missing or empty")
	}
	raters, levels := s.Yes.Dims()
	if err := cmp.Or(
		check.AtLeast(pkg, "the number of levels", levels, 2),
		check.Limit(pkg, "levels × raters", maxScaleCells, levels, raters),
		checkOptional("Weights", s.Weights, levels, checkScale),
	); err != nil {
		return err
	}
	for rater := range raters {
		var before float64
		for level, p := range s.Yes.RawRowView(rater) {
			if !(p >= before && p <= 1) {
				return check.Within(pkg, fmt.Sprintf("Yes[%d, %d]", rater, level), p, before, 1)
			}
			before = p
		}
	}
	return nil
}
