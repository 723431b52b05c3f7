package reward

import (
	"context"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A sparseRow lists the elements of a row that are not zero. Sparse products wait
// on memory, so they use float32.
type sparseRow struct {
	columns []int32
	values  []float32
}

type sparseMatrix []sparseRow

// rowsPerTask is few enough rows for a loop to notice cancellation promptly.
const rowsPerTask = 128

// forRows runs do on consecutive ranges that cover [0, rows).
func forRows(ctx context.Context, loop parallel.Loop, rows int, do func(worker, begin, end int) error) error {
	return loop.Run(ctx, (rows+rowsPerTask-1)/rowsPerTask, func(worker, task int) error {
		return do(worker, task*rowsPerTask, min((task+1)*rowsPerTask, rows))
	})
}

func (m sparseMatrix) transpose(ctx context.Context, columns int) (sparseMatrix, error) {
	ends := make([]int, columns+1)
	for _, row := range m {
		for _, column := range row.columns {
			ends[column+1]++
		}
	}
	for j := range columns {
		ends[j+1] += ends[j]
	}
	all := sparseRow{make([]int32, ends[columns]), make([]float32, ends[columns])}
	next := slices.Clone(ends)
	err := forRows(ctx, parallel.Loop{Workers: 1}, len(m), func(_, begin, end int) error {
		for i := begin; i < end; i++ {
			for k, column := range m[i].columns {
				all.columns[next[column]], all.values[next[column]] = int32(i), m[i].values[k]
				next[column]++
			}
		}
		return nil
	})
	transposed := make(sparseMatrix, columns)
	for j := range transposed {
		transposed[j] = sparseRow{all.columns[ends[j]:ends[j+1]], all.values[ends[j]:ends[j+1]]}
	}
	return transposed, err
}

// times sets dst to m*x.
func (m sparseMatrix) times(ctx context.Context, workers int, dst, x linalg.Matrix[float32]) error {
	gatherers := make([]*gatherer, parallel.Workers(workers, len(m)))
	return forRows(ctx, parallel.Loop{Workers: len(gatherers)}, len(m), func(worker, begin, end int) error {
		if gatherers[worker] == nil {
			gatherers[worker] = &gatherer{x: x, dst: dst, sums: linalg.NewMatrix[float32](gatherRows, x.Cols)}
		}
		g := gatherers[worker]
		for i := begin; i < end; i++ {
			clear(dst.Row(i))
			for rest := m[i]; len(rest.columns) > 0; {
				count := min(len(rest.columns), gatherRows-len(g.columns))
				g.add(i, rest.columns[:count], rest.values[:count])
				rest = sparseRow{rest.columns[count:], rest.values[count:]}
				if len(g.columns) == gatherRows {
					if g.flush(); ctx.Err() != nil {
						return ctx.Err()
					}
				}
			}
		}
		g.flush()
		return nil
	})
}

const gatherRows = 512

// A gatherer multiplies a few elements of a sparse matrix at a time. Each piece of
// a row is summed on its own, which keeps the rounding of a long row small.
type gatherer struct {
	x, dst, sums    linalg.Matrix[float32]
	rows            []int // of dst, by piece
	pieces, columns []int32
	values          []float32
}

func (g *gatherer) add(row int, columns []int32, values []float32) {
	pieces, piece := g.pieces, int32(len(g.rows))
	for range columns {
		pieces = append(pieces, piece)
	}
	g.pieces = pieces
	g.rows, g.columns, g.values = append(g.rows, row), append(g.columns, columns...), append(g.values, values...)
}

func (g *gatherer) flush() {
	clear(g.sums.Data[:len(g.rows)*g.sums.Cols])
	linalg.AddRows(g.sums, g.x, g.pieces, g.columns, g.values)
	for piece, row := range g.rows {
		linalg.Axpy(1, g.sums.Row(piece), g.dst.Row(row))
	}
	g.rows, g.pieces, g.columns, g.values = g.rows[:0], g.pieces[:0], g.columns[:0], g.values[:0]
}
