package attention

import (
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// solvePositive takes [A | B] with A positive definite, and leaves A⁻¹B in place
// of B. Unlike gonum's Cholesky it can be cancelled, and runs on our kernels.
func solvePositive(ctx context.Context, system linalg.Matrix[float64]) error {
	const block = 24
	size := system.Rows
	for top := 0; top < size; top += block {
		if err := ctx.Err(); err != nil {
			return err
		}
		bottom := min(top+block, size)
		rows := system.Slice(top, bottom, top, system.Cols)
		linalg.Gemm(-1, system.Slice(0, top, top, bottom).T(), system.Slice(0, top, top, system.Cols), 1, rows, 1)
		for i := range rows.Rows {
			row := rows.Row(i)[i:]
			for above := range i {
				linalg.Axpy(-rows.At(above, i), rows.Row(above)[i:], row)
			}
			if !(row[0] > 0) {
				return check.Errorf(pkg, quoin.ErrNotConverged, "a least-squares fit is singular to working precision")
			}
			linalg.Scale(row, 1/math.Sqrt(row[0]), row)
		}
	}
	solution := system.Slice(0, size, size, system.Cols)
	for i := size - 1; i >= 0 && ctx.Err() == nil; i-- {
		linalg.GemmInPlace(-1, system.Slice(i, i+1, i+1, size), solution.RowRange(i+1, size), 1, solution.RowRange(i, i+1))
		linalg.Scale(solution.Row(i), 1/system.At(i, i), solution.Row(i))
	}
	return ctx.Err()
}
