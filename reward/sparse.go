package reward

import (
	"context"
	"math"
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
			gatherers[worker] = &gatherer{x: x, dst: dst, space: linalg.Aligned[float32](gatherRows * x.Cols)}
		}
		g := gatherers[worker]
		for i := begin; i < end; i++ {
			clear(dst.Row(i))
			for rest := m[i]; len(rest.columns) > 0; {
				count := min(len(rest.columns), gatherRows-g.count)
				g.pieces = append(g.pieces, piece{i, sparseRow{rest.columns[:count], rest.values[:count]}})
				rest = sparseRow{rest.columns[count:], rest.values[count:]}
				if g.count += count; g.count == gatherRows {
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

const gatherRows = 64

// A gatherer multiplies a few elements of a sparse matrix at a time.
type gatherer struct {
	x, dst  linalg.Matrix[float32]
	space   []float32
	pieces  []piece
	count   int    // of elements in pieces
	touched uint32 // keeps the compiler from dropping the loads
}

// A piece is part of a row.
type piece struct {
	row int
	sparseRow
}

func (g *gatherer) flush() {
	data, stride, width := g.x.Data, g.x.RowStride, g.x.Cols
	// Go has no prefetch. A tight loop of loads, one a cache line, lets the misses overlap.
	var touched uint32
	for k := range g.pieces {
		for _, column := range g.pieces[k].columns {
			for at := int(column) * stride; at < int(column)*stride+width; at += 16 {
				touched ^= math.Float32bits(data[at])
			}
		}
	}
	for k := range g.pieces {
		p := &g.pieces[k]
		sum := g.dst.Data[p.row*g.dst.RowStride:][:width]
		if len(p.columns) < 12 {
			for j, column := range p.columns {
				linalg.Axpy(p.values[j], data[int(column)*stride:][:width], sum)
			}
			continue
		}
		for j, column := range p.columns {
			copy(g.space[j*width:][:width], data[int(column)*stride:])
		}
		linalg.GemmInPlace(1, linalg.RowMajor(1, len(p.values), p.values), linalg.RowMajor(len(p.values), width, g.space), 1, linalg.RowMajor(1, width, sum))
	}
	g.pieces, g.count, g.touched = g.pieces[:0], 0, touched
}
