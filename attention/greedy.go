package attention

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// greedy is orthogonal least squares by a pivoted Cholesky factorization of G.
// Each step adds the key that lowers the objective most once all weights are
// fitted again. The order is nested, so one run serves every smaller size.
type greedy struct {
	columns   *columnCache
	diagonal  []float64
	residual  []float64 // the row sums, less what the chosen keys explain
	remaining []float64 // the diagonal, likewise
	gains     []float64
	order     []int
	factor    []linalg.Matrix[float64] // a row for each step, in blocks
	targets   []float64                // the right-hand side, in the factor's basis
}

// factorBlock is few enough rows for the hardware to prefetch each.
const factorBlock = 16

func newGreedy(g *gram) *greedy {
	return &greedy{
		columns: newColumnCache(g), diagonal: g.diagonal,
		residual: slices.Clone(g.rowSums), remaining: slices.Clone(g.diagonal), gains: make([]float64, len(g.diagonal)),
	}
}

// extend chooses keys until there are size of them, or none would help.
func (g *greedy) extend(ctx context.Context, size int, progress func(quoin.Progress)) error {
	n := len(g.diagonal)
	for step := len(g.order); step < size; step++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		pivot := g.best()
		if pivot < 0 {
			break
		}
		column, err := g.columns.column(ctx, pivot, g.gains)
		if err != nil {
			return err
		}
		if step%factorBlock == 0 {
			g.factor = append(g.factor, linalg.NewMatrix[float64](factorBlock, n))
		}
		row := g.factor[step/factorBlock].Row(step % factorBlock)
		for b, block := range g.factor {
			earlier := block.RowRange(0, min(factorBlock, step-b*factorBlock))
			linalg.GemmInPlace(1, earlier.Slice(0, earlier.Rows, pivot, pivot+1).T(), earlier, 1, linalg.RowMajor(1, n, row))
		}
		inverse := 1 / math.Sqrt(g.remaining[pivot])
		target := g.residual[pivot] * inverse
		residual, remaining := g.residual[:len(row)], g.remaining[:len(row)]
		for i, explained := range row {
			x := (column[i] - explained) * inverse
			row[i] = x
			residual[i] -= target * x
			remaining[i] -= x * x
		}
		g.remaining[pivot] = 0
		g.order, g.targets = append(g.order, pivot), append(g.targets, target)
		option.Report(progress, "select", step+1, size)
	}
	return nil
}

// best fills in the gains, and returns the first key with the highest, or -1.
func (g *greedy) best() int {
	const dependent = 1e-10 // a key with less of its diagonal left adds only rounding
	for i, residual := range g.residual {
		// Branching on the sign would be mispredicted half the time.
		g.gains[i] = (residual + math.Abs(residual)) * math.Abs(residual) / g.remaining[i]
		if !(g.remaining[i] > dependent*g.diagonal[i]) {
			g.gains[i] = 0
		}
	}
	if highest := linalg.Max(g.gains); highest > 0 {
		return slices.Index(g.gains, highest)
	}
	return -1
}

// solve fits the multipliers of the first size keys. It returns the keys whose
// multiplier is positive, in ascending order.
func (g *greedy) solve(ctx context.Context, size int) (keys []int, multipliers []float64, err error) {
	size = min(size, len(g.order))
	system := linalg.NewMatrix[float64](size, size+1)
	for t := range size {
		row, factor := system.Row(t), g.factor[t/factorBlock].Row(t%factorBlock)
		for j := t; j < size; j++ {
			row[j] = factor[g.order[j]]
		}
		row[size] = g.targets[t]
	}
	x, err := solveNonNegative(ctx, system)
	if err != nil {
		return nil, nil, err
	}
	steps := slices.DeleteFunc(sequence(0, size), func(t int) bool { return !(x[t] > 0) })
	slices.SortFunc(steps, func(a, b int) int { return cmp.Compare(g.order[a], g.order[b]) })
	return pick(g.order, steps), pick(x, steps), nil
}
