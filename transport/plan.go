package transport

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Plan says how much mass moves between each pair. It is a sparse
// [mat.Matrix] with a row for each source, and safe for concurrent reading.
type Plan struct {
	Sources, Targets int

	// Entries are the pairs that carry mass, sorted by source and then by
	// target. A solver's plan has fewer than Sources + Targets of them.
	Entries []Entry
}

// Dims returns the numbers of sources and targets.
func (p *Plan) Dims() (sources, targets int) {
	if p == nil {
		return 0, 0
	}
	return p.Sources, p.Targets
}

// At returns the mass that moves from a source to a target, which is 0 for a
// pair outside the plan.
func (p *Plan) At(source, target int) float64 {
	if p != nil {
		if k, ok := slices.BinarySearchFunc(p.Entries, Entry{Source: source, Target: target}, compareEntries); ok {
			return p.Entries[k].Value
		}
	}
	return 0
}

// T returns the transpose, which shares p's entries.
func (p *Plan) T() mat.Matrix { return mat.Transpose{Matrix: p} }

// DoNonZero calls do for each entry in order, as a [mat.NonZeroDoer].
func (p *Plan) DoNonZero(do func(source, target int, mass float64)) {
	if p != nil && do != nil {
		for _, e := range p.Entries {
			do(e.Source, e.Target, e.Value)
		}
	}
}

// checkPlan requires a plan of n sources and m targets.
func checkPlan(plan mat.Matrix, n, m int) error {
	if err := check.NotNil(pkg, "plan", plan); err != nil {
		return err
	}
	if rows, cols := plan.Dims(); rows != n || cols != m {
		return check.Errorf(pkg, quoin.ErrShape, "plan is %d×%d, want %d×%d", rows, cols, n, m)
	}
	return nil
}

// eachFlow visits the entries of any plan that are not zero, having checked
// that they are finite and lie within it.
func eachFlow(ctx context.Context, plan mat.Matrix, visit func(Entry) error) error {
	n, m := plan.Dims()
	var err error
	offer := func(i, j int, mass float64) {
		switch {
		case err != nil || mass == 0:
		case i < 0 || i >= n || j < 0 || j >= m:
			err = check.Errorf(pkg, quoin.ErrOutOfRange, "plan has the pair (%d, %d), want one within %d×%d", i, j, n, m)
		case !check.IsFinite(mass):
			err = check.Finite(pkg, fmt.Sprintf("plan[%d,%d]", i, j), mass)
		default:
			err = visit(Entry{i, j, mass})
		}
	}
	switch plan := plan.(type) {
	case *SinkhornPlan:
		stopped := plan.eachRow(ctx, 1, func(i int, columns []int32, _, masses []float64) {
			for k, mass := range masses {
				offer(i, pointAt(columns, k), mass)
			}
		})
		return cmp.Or(err, stopped)
	case mat.NonZeroDoer:
		plan.DoNonZero(offer)
	case mat.Transpose:
		return eachFlow(ctx, plan.Matrix, func(e Entry) error { return visit(Entry{e.Target, e.Source, e.Value}) })
	default:
		row := make([]float64, m)
		for i := 0; i < n && err == nil && ctx.Err() == nil; i++ {
			for j, mass := range mat.Row(row, i, plan) {
				offer(i, j, mass)
			}
		}
	}
	return cmp.Or(err, ctx.Err())
}

// eachMass is eachFlow for a plan that must have no negative entry.
func eachMass(ctx context.Context, plan mat.Matrix, visit func(Entry)) error {
	return eachFlow(ctx, plan, func(e Entry) error {
		if e.Value < 0 {
			return check.NonNegative(pkg, fmt.Sprintf("plan[%d,%d]", e.Source, e.Target), e.Value)
		}
		visit(e)
		return nil
	})
}
