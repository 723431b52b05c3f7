package transport

import (
	"context"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// An Assignment pairs sources with targets, one to one.
type Assignment struct {
	// Target is the index of each source's target, and Source that of each
	// target's source. Both are -1 for a point that is left out.
	Target, Source []int

	// Objective and Gap are those of [Result].
	Objective, Gap float64
}

// Assign matches each source to at most one target, and each target to at most
// one source, as a tracker matches tracks to detections. It is [Solve] with a
// mass of 1 at every point, so the problem must leave its masses nil.
//
// Prices say what leaving each point out costs. A Rebate acts as a gate: only
// pairs that cost less are matched. A Budget is the whole number of pairs to
// make. With none of these, every point of the smaller side is matched.
//
// A side may be empty, as when a frame has no detections, if the cost is a
// [Sparse] or a [RowFunc]. If opts is nil, defaults are used.
func Assign(ctx context.Context, problem Problem, opts *Options) (*Assignment, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if problem.SourceMass != nil || problem.TargetMass != nil {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "masses are set, want nil for an assignment")
	}
	if b := problem.Budget; b != nil && check.IsFinite(*b) && *b != float64(int64(*b)) {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "budget is %v, want a whole number of pairs", *b)
	}
	c, err := openCost(problem.Cost)
	if err != nil {
		return nil, err
	}
	n, m := c.dims()
	problem.SourceMass, problem.TargetMass = filled(n, 1), filled(m, 1)
	if problem.SourcePrice == nil && problem.TargetPrice == nil && problem.Budget == nil && problem.Rebate == nil {
		if n > m {
			problem.SourcePrice = []float64{0}
		} else if m > n {
			problem.TargetPrice = []float64{0}
		}
	}
	in, err := problem.openWith(c)
	if err != nil {
		return nil, err
	}
	if err := in.balance(); err != nil {
		return nil, err
	}
	res, err := solveInstance(ctx, in, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	out := &Assignment{Target: unassigned(n), Source: unassigned(m), Objective: res.Objective, Gap: res.Gap}
	for _, e := range res.Plan.Entries { // whole masses give whole flows
		out.Target[e.Source], out.Source[e.Target] = e.Target, e.Source
	}
	return out, nil
}

func unassigned(n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = -1
	}
	return indices
}
