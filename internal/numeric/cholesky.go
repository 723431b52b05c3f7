package numeric

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// CholeskyColumn turns column j of the lower triangle of a into that of its
// Cholesky factor, given the columns before it. A loop over j factorizes a, and
// can stop between columns. It returns the pivot, and uses floor in place of a
// smaller one. Scratch has room for a column.
func CholeskyColumn(a linalg.Matrix[float64], j int, floor float64, scratch []float64) (pivot float64) {
	known := scratch[:a.Rows-j]
	linalg.Gemv(known, a.Slice(j, a.Rows, 0, j), a.Row(j)[:j])
	at := j*a.RowStride + j
	pivot = a.Data[at] - known[0]
	root := math.Sqrt(max(pivot, floor))
	a.Data[at] = root
	inverse := 1 / root
	for _, x := range known[1:] {
		at += a.RowStride
		a.Data[at] = (a.Data[at] - x) * inverse
	}
	return pivot
}

// CholeskySolve replaces b with the solution of LLᵀx = b, where L is the lower
// triangle of factor.
func CholeskySolve(factor linalg.Matrix[float64], b []float64) {
	for i := range b {
		row := factor.Row(i)
		b[i] = (b[i] - linalg.Dot(row[:i], b[:i])) / row[i]
	}
	for i := len(b) - 1; i >= 0; i-- {
		row := factor.Row(i)
		b[i] /= row[i]
		linalg.Axpy(-b[i], row[:i], b[:i])
	}
}
