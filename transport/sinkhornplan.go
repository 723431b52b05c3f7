package transport

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// A SinkhornPlan is the dense plan of an entropic problem, as a [mat.Matrix]
// that is never stored. It keeps the problem's [Dense] or [RowFunc], which must
// not change while the plan is in use. It is safe for concurrent use if that
// cost is.
type SinkhornPlan struct {
	cost    costs
	levels  bySide // potential/ε + ln mass
	epsilon float64
	unit    float64 // masses are computed as shares of this, so that tiny ones survive
	workers int
}

// Dims returns the numbers of sources and targets.
func (p *SinkhornPlan) Dims() (sources, targets int) {
	if p == nil || p.cost == nil {
		return 0, 0
	}
	return p.cost.dims()
}

// At returns the mass that moves from a source to a target, which is 0 for a
// pair outside the plan. Under a [RowFunc] each call computes a whole row.
func (p *SinkhornPlan) At(source, target int) float64 {
	if n, m := p.Dims(); source < 0 || source >= n || target < 0 || target >= m {
		return 0
	}
	c, i, j := p.cost, source, target
	if points, ok := c.(*pointCosts); ok {
		c, i, j = points.subset([]int32{int32(source)}, []int32{int32(target)}), 0, 0
	}
	columns, values := c.row(make([]float64, c.bufferLen()), i)
	return math.Exp(p.levels[targets][target] - costAt(columns, values, j)/p.epsilon + p.levels[sources][source])
}

// T returns the transpose, which shares p's state.
func (p *SinkhornPlan) T() mat.Matrix { return mat.Transpose{Matrix: p} }

// Apply returns P·values, for values with a row for each target.
func (p *SinkhornPlan) Apply(ctx context.Context, values mat.Matrix) (*mat.Dense, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	return p.apply(ctx, sources, values)
}

// ApplyTranspose returns Pᵀ·values, for values with a row for each source.
func (p *SinkhornPlan) ApplyTranspose(ctx context.Context, values mat.Matrix) (*mat.Dense, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	return p.apply(ctx, targets, values)
}

// apply returns a row for each point of s.
func (p *SinkhornPlan) apply(ctx context.Context, s side, values mat.Matrix) (*mat.Dense, error) {
	n, m := p.Dims()
	if err := cmp.Or(check.NotEmpty(pkg, "plan", n), checkCloud("values", values)); err != nil {
		return nil, err
	}
	size := [2]int{n, m}
	count, width := values.Dims()
	if err := cmp.Or(check.Len(pkg, "a column of values", count, size[s.other()]), check.Limit(pkg, "size of the product", maxElements, size[s], width)); err != nil {
		return nil, err
	}
	in, out, workers := newCloud(values).axes, mat.NewDense(width, size[s], nil), p.workers
	if s == targets {
		workers = 1 // every row adds to every sum
	}
	err := p.eachRow(ctx, workers, func(i int, columns []int32, _, masses []float64) {
		for axis, xs := range in {
			sums := out.RawRowView(axis)
			switch {
			case columns == nil && s == sources:
				sums[i] = linalg.Dot(masses, xs)
			case columns == nil:
				linalg.Axpy(xs[i], masses, sums)
			}
			for k, j := range columns {
				pair := [2]int{i, int(j)}
				sums[pair[s]] += masses[k] * xs[pair[s.other()]]
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if !linalg.AllFinite(out.RawMatrix().Data) {
		return nil, errOverflow
	}
	return mat.DenseCopyOf(out.T()), nil
}

// eachRow visits each source's costs and the masses that it sends.
func (p *SinkhornPlan) eachRow(ctx context.Context, workers int, visit func(i int, columns []int32, values, masses []float64)) error {
	n, m := p.Dims()
	if n == 0 {
		return nil
	}
	buffers := rowBuffers(workersFor(p.cost, workers), m)
	return eachRow(ctx, p.cost, len(buffers), func(worker, i int, columns []int32, values []float64) error {
		masses := exponents(buffers[worker], p.levels[targets], columns, values, p.epsilon)
		if math.IsInf(p.levels[sources][i], -1) {
			clear(masses)
		} else {
			linalg.ExpSum(masses, masses, math.Log(p.unit)-p.levels[sources][i])
			linalg.Scale(masses, p.unit, masses)
		}
		visit(i, columns, values, masses)
		return nil
	})
}

// linearCost returns ⟨C, P⟩.
func (p *SinkhornPlan) linearCost(ctx context.Context) (float64, error) {
	rows := make([]float64, len(p.levels[sources]))
	err := p.eachRow(ctx, p.workers, func(i int, _ []int32, values, masses []float64) {
		if rows[i] = linalg.Dot(masses, values); math.IsNaN(rows[i]) { // no mass at a forbidden pair
			rows[i] = weightedTotal(masses, values)
		}
	})
	return total(rows), err
}
