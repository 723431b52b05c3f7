package transport

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Divergence is a smooth loss between two clouds.
type Divergence struct {
	// Value is not clamped, so rounding can leave it just below 0 for equal clouds.
	Value float64

	// Gradient holds the derivative of Value in each source point, a row each,
	// at fixed Epsilon. It is nil unless the metric is [SquaredEuclidean] with
	// no periods.
	Gradient *mat.Dense

	Epsilon float64

	// Residual is the largest, and Sweeps the total, over the three problems.
	Residual float64
	Sweeps   int
}

// SinkhornDivergence returns OT(a, b) − ½ OT(a, a) − ½ OT(b, b), where OT is the
// whole objective of [Sinkhorn] at one ε. Under the squared Euclidean metric it
// is symmetric, not negative, 0 for equal clouds, and |h|² for a cloud of mass
// 1 and its translate by h.
//
// The problem must be balanced, and its cost must be [Points]. If opts is nil,
// defaults are used.
func SinkhornDivergence(ctx context.Context, problem Problem, opts *SinkhornOptions) (*Divergence, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	points, err := problem.points()
	if err != nil {
		return nil, err
	}
	in, err := problem.openUnbalanced()
	if err != nil {
		return nil, err
	}
	cross, err := newEntropic(ctx, in, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	if !in.balanced {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "prices, a rebate or a relaxation are set, want a balanced problem for the divergence")
	}
	var own [2]*SinkhornResult
	for _, s := range bothSides {
		if own[s], err = cross.solveSelf(s); err != nil {
			return nil, err
		}
	}
	start := cross.opts.Start
	if start == nil {
		start = own[targets].TargetPotential // the answer if the clouds are equal, where sweeps are slowest
	}
	between, err := cross.solve(start)
	if err != nil {
		return nil, err
	}
	d := &Divergence{
		Value:    between.Objective - own[sources].Objective/2 - own[targets].Objective/2,
		Epsilon:  between.Epsilon,
		Residual: max(between.Residual, own[sources].Residual, own[targets].Residual),
		Sweeps:   between.Sweeps + own[sources].Sweeps + own[targets].Sweeps,
	}
	if c := in.cost.(*pointCosts); points.Metric == SquaredEuclidean && floats.Max(c.periods) == 0 {
		if d.Gradient, err = divergenceGradient(ctx, points, c.weights, between.Plan, own[sources].Plan); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// points returns the cost of a problem that needs coordinates.
func (p Problem) points() (Points, error) {
	switch c := p.Cost.(type) {
	case Points:
		return c, nil
	case *Points:
		return option.OrZero(c), nil
	}
	return Points{}, cmp.Or(check.NotNil(pkg, "cost", p.Cost), check.Errorf(pkg, quoin.ErrOutOfRange, "cost is a %T, want Points", p.Cost))
}

// solveSelf transports one side to itself. Its two potentials are equal, and
// averaging them after each sweep converges in a few dozen.
func (e *entropic) solveSelf(s side) (*SinkhornResult, error) {
	c, in, self := e.in.cost.(*pointCosts), *e.in, *e
	both := [2]*cloud{c.from, c.to}[s]
	in.cost, in.mass, in.price = c.between(both, both), bySide{in.mass[s], in.mass[s]}, bySide{in.price[s], in.price[s]}
	self.in, self.active = &in, [2][]int32{e.active[s], e.active[s]}
	it, _ := self.core()
	it.setEpsilon(e.epsilon)
	for f, g := it.potentials[sources], it.potentials[targets]; len(f) > 0; {
		if err := it.count(); err != nil {
			return nil, err
		}
		if it.residual <= e.opts.Tolerance*it.unit {
			break
		}
		if math.IsNaN(it.residual) {
			return nil, errOverflow
		}
		floats.Add(g, f)
		floats.Scale(0.5, g)
	}
	return self.result(it, 0)
}

// divergenceGradient returns 2w²(Q·X − P·Y), for the plan P between the clouds
// and Q from the sources to themselves. Both have the same row sums, so the
// origin is free, and one among the points avoids cancellation.
func divergenceGradient(ctx context.Context, points Points, weights []float64, between, own *SinkhornPlan) (*mat.Dense, error) {
	origin := mat.Row(nil, 0, points.Source)
	gradient, err := own.Apply(ctx, centered(points.Source, origin))
	if err != nil {
		return nil, err
	}
	pull, err := between.Apply(ctx, centered(points.Target, origin))
	if err != nil {
		return nil, err
	}
	gradient.Apply(func(i, k int, push float64) float64 { return 2 * weights[k] * weights[k] * (push - pull.At(i, k)) }, gradient)
	return gradient, nil
}

// centered returns the points as seen from an origin.
func centered(points mat.Matrix, origin []float64) *mat.Dense {
	out := mat.DenseCopyOf(points)
	for i := range out.RawMatrix().Rows {
		floats.Sub(out.RawRowView(i), origin)
	}
	return out
}
