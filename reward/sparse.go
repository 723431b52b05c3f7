package reward

import (
	"context"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A sparseRow lists the elements of a row that are not zero.
type sparseRow struct {
	columns []int32
	values  []float64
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
	all := sparseRow{make([]int32, ends[columns]), make([]float64, ends[columns])}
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
func (m sparseMatrix) times(ctx context.Context, workers int, dst, x linalg.Matrix[float64]) error {
	// Gathering rows first lets their cache misses overlap, and one kernel call sums them.
	const gather = 64
	workers = parallel.Workers(workers, len(m))
	spaces := newMatrix(workers*gather, x.Cols)
	return forRows(ctx, parallel.Loop{Workers: workers}, len(m), func(worker, begin, end int) error {
		space := spaces.RowRange(worker*gather, (worker+1)*gather)
		for i := begin; i < end; i++ {
			row, sum := m[i], dst.RowRange(i, i+1)
			clear(dst.Row(i))
			for first := 0; first < len(row.columns); first += gather {
				count := min(gather, len(row.columns)-first)
				for k, column := range row.columns[first : first+count] {
					copy(space.Data[k*x.Cols:][:x.Cols], x.Data[int(column)*x.RowStride:])
				}
				linalg.GemmInPlace(1, linalg.RowMajor(1, count, row.values[first:]), space.RowRange(0, count), 1, sum)
			}
		}
		return nil
	})
}
