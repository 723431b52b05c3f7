package bed

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// Samples is a distribution on finitely many weighted points: a posterior, a
// grid, or a prior over a few hypotheses. It never changes, and so is safe for
// concurrent use. Nil or zero Samples are empty, and their summaries are nil.
type Samples struct {
	dim        int
	points     []float64
	weights    []float64 // sum to 1
	cumulative []float64
	best       int // the most probable point
}

// NewSamples returns the distribution on the rows of points. The weights need
// not sum to 1, and are equal if nil.
func NewSamples(points mat.Matrix, weights []float64) (*Samples, error) {
	flat, err := flatten("points", points, 0, maxDraws)
	if err != nil {
		return nil, err
	}
	count, dim := points.Dims()
	if weights == nil {
		weights = slices.Repeat([]float64{1}, count)
	}
	if err := cmp.Or(check.Len(pkg, "weights", len(weights), count), check.Each(pkg, "weights", weights, check.NonNegative),
		check.Positive(pkg, "the sum of weights", floats.Sum(weights))); err != nil {
		return nil, err
	}
	return newSamples(flat, dim, slices.Clone(weights)), nil
}

// NewGrid returns prior at the centers of a grid on the box from lower to upper,
// with the given number of cells along each axis. The prior must have a LogProb
// method. A [Loop] on a grid gives the exact posterior on that grid.
func NewGrid(prior Prior, lower, upper []float64, cells int) (*Samples, error) {
	if err := checkPrior(prior); err != nil {
		return nil, err
	}
	dim := prior.Dim()
	if err := cmp.Or(checkBox("lower", "upper", lower, upper, dim), check.AtLeast(pkg, "cells", cells, 1)); err != nil {
		return nil, err
	}
	if err := check.Limit(pkg, "the grid", maxDraws, append(slices.Repeat([]int{cells}, dim), dim)...); err != nil {
		return nil, err
	}
	d, ok := prior.(density)
	if !ok {
		return nil, missing("a grid needs a prior with a LogProb method")
	}
	logWeights := make([]float64, int(math.Round(math.Pow(float64(cells), float64(dim)))))
	points := make([]float64, len(logWeights)*dim)
	for i := range logWeights {
		point := row(points, i, dim)
		for k, rest := dim-1, i; k >= 0; k, rest = k-1, rest/cells {
			point[k] = lower[k] + (upper[k]-lower[k])*((float64(rest%cells)+0.5)/float64(cells))
		}
		logWeights[i] = d.LogProb(point)
	}
	if err := check.Finite(pkg, "the prior's largest log-density on the grid", linalg.Max(logWeights)); err != nil {
		return nil, err
	}
	return newSamples(points, dim, linalg.Softmax(logWeights, logWeights)), nil
}

// newSamples keeps its arguments.
func newSamples(points []float64, dim int, weights []float64) *Samples {
	total := floats.Sum(weights)
	for i := range weights {
		weights[i] /= total
	}
	return &Samples{dim, points, weights, floats.CumSum(make([]float64, len(weights)), weights), floats.MaxIdx(weights)}
}

// Dim returns the length of a point.
func (s *Samples) Dim() int {
	if s == nil {
		return 0
	}
	return s.dim
}

// Draw sets theta to a point chosen by weight. It does nothing if theta has the
// wrong length or rng is nil.
func (s *Samples) Draw(theta []float64, rng *rand.Rand) {
	if s.Dim() > 0 && len(theta) == s.dim && rng != nil {
		u := rng.Float64() * s.cumulative[len(s.weights)-1]
		copy(theta, s.point(sort.Search(len(s.weights)-1, func(i int) bool { return s.cumulative[i] > u })))
	}
}

func (s *Samples) point(i int) []float64 { return row(s.points, i, s.dim) }

// Points returns a copy of the points, one a row.
func (s *Samples) Points() *mat.Dense {
	if s.Dim() == 0 {
		return nil
	}
	return mat.NewDense(len(s.weights), s.dim, slices.Clone(s.points))
}

// Weights returns a copy of the weights, which sum to 1.
func (s *Samples) Weights() []float64 {
	if s == nil {
		return nil
	}
	return slices.Clone(s.weights)
}

// EffectiveSize returns 1/Σw², the number of equal weights that would be as even.
func (s *Samples) EffectiveSize() float64 {
	if s.Dim() == 0 {
		return 0
	}
	return 1 / floats.Dot(s.weights, s.weights)
}

// Mean returns the weighted mean.
func (s *Samples) Mean() []float64 {
	if s.Dim() == 0 {
		return nil
	}
	return weightedMean(s.points, s.dim, s.weights)
}

func weightedMean(points []float64, dim int, weights []float64) []float64 {
	mean := make([]float64, dim)
	linalg.Gemv(mean, linalg.RowMajor(len(weights), dim, points).T(), weights)
	return mean
}

// Covariance returns the weighted covariance, with no correction for bias.
func (s *Samples) Covariance() *mat.SymDense {
	if s.Dim() == 0 {
		return nil
	}
	mean, centered := s.Mean(), s.Points()
	centered.Apply(func(i, k int, x float64) float64 { return math.Sqrt(s.weights[i]) * (x - mean[k]) }, centered)
	var covariance mat.SymDense
	covariance.SymOuterK(1, centered.T())
	return &covariance
}

// Quantile returns, for each coordinate, the least value with a share p of the
// weight at or below it.
func (s *Samples) Quantile(p float64) ([]float64, error) {
	if err := cmp.Or(check.NotEmpty(pkg, "the Samples", s.Dim()), check.Within(pkg, "p", p, 0, 1)); err != nil {
		return nil, err
	}
	return weightedQuantile(s.points, s.dim, s.weights, p), nil
}

func weightedQuantile(points []float64, dim int, weights []float64, p float64) []float64 {
	var held []int
	for i, w := range weights {
		if w > 0 {
			held = append(held, i)
		}
	}
	quantiles := make([]float64, dim)
	for k := range quantiles {
		slices.SortFunc(held, func(i, j int) int { return cmp.Compare(points[i*dim+k], points[j*dim+k]) })
		var mass float64
		for _, i := range held {
			if quantiles[k], mass = points[i*dim+k], mass+weights[i]; mass >= p {
				break
			}
		}
	}
	return quantiles
}

// BestAction returns the action of least expected loss, and that loss. A nil
// loss is squared error. For exchangeable objects, logarithmic losses and a
// Func of continuous actions, the minimum is a local one.
func (s *Samples) BestAction(ctx context.Context, loss *Loss) (action []float64, risk float64, err error) {
	if err := cmp.Or(check.Context(ctx, pkg), check.NotEmpty(pkg, "the Samples", s.Dim())); err != nil {
		return nil, 0, err
	}
	rule, err := newRule(loss, s.dim)
	if err != nil {
		return nil, 0, err
	}
	j := rule.newJudge()
	if action, err = j.decide(ctx, s.points, s.weights, s.best); err != nil {
		return nil, 0, err
	}
	risk, err = j.risk(ctx, action, s.points, s.weights)
	return action, risk, err
}
