package numeric

import (
	"context"

	"github.com/quoin/quoin/internal/linalg"
)

// TopEigen returns the count largest eigenvalues of the symmetric matrix a,
// descending, and their vectors as rows. It destroys a, whose norm must be 0 or
// between 1e-100 and 1e100.
//
// gonum finds every vector and cannot be canceled. This tries Lanczos's method, or
// else reduces a to a tridiagonal matrix, and works only on the vectors that are wanted.
func TopEigen(ctx context.Context, a linalg.Matrix[float64], count int) (values []float64, vectors linalg.Matrix[float64], err error) {
	if values, vectors, err = lanczos(ctx, a, count); values != nil || err != nil {
		return values, vectors, err
	}
	t, err := tridiagonalize(ctx, a)
	if err != nil {
		return nil, vectors, err
	}
	if values, vectors, err = t.top(ctx, count); err != nil {
		return nil, vectors, err
	}
	for i := a.Rows - 2; i >= 0; i-- {
		if err := ctx.Err(); err != nil {
			return nil, vectors, err
		}
		reflectRows(vectors, a.Row(i)[i+1:])
	}
	return values, vectors, nil
}

// top is TopEigen for a tridiagonal matrix.
func (t tridiagonal) top(ctx context.Context, count int) (values []float64, vectors linalg.Matrix[float64], err error) {
	if values, err = t.topValues(ctx, count); err == nil {
		vectors, err = t.vectors(ctx, values)
	}
	return values, vectors, err
}

// tridiagonalize leaves reflector i right of the diagonal in row i of a. As in
// LAPACK's dsytrd, the updates of a few steps are put off and applied as one product.
func tridiagonalize(ctx context.Context, a linalg.Matrix[float64]) (tridiagonal, error) {
	const steps = 8
	n := a.Rows
	t := tridiagonal{make([]float64, n), make([]float64, n-1)}
	// The true matrix is a − leftᵀ·right. A step adds rows (v, w) to left and (w, v) to right.
	left := linalg.RowMajor(2*steps, n, linalg.Aligned[float64](2*steps*n))
	right := linalg.RowMajor(2*steps, n, linalg.Aligned[float64](2*steps*n))
	overlaps, pending := make([]float64, 2*steps), 0
	for i := range n {
		if pending == 2*steps {
			if err := ctx.Err(); err != nil {
				return t, err
			}
			linalg.GemmInPlace(-1, left.Slice(0, pending, i, n).T(), right.Slice(0, pending, i, n), 1, a.Slice(i, n, i, n))
			pending = 0
		}
		for k := range pending {
			linalg.Axpy(-left.At(k, i), right.Row(k)[i:], a.Row(i)[i:])
		}
		if t.diagonal[i] = a.At(i, i); i == n-1 {
			break
		}
		v, w := a.Row(i)[i+1:], right.Row(pending)[i+1:]
		t.beside[i] = reflector(v)
		linalg.Gemv(w, a.Slice(i+1, n, i+1, n), v)
		linalg.Gemv(overlaps[:pending], right.Slice(0, pending, i+1, n), v)
		for k, overlap := range overlaps[:pending] {
			linalg.Axpy(-overlap, left.Row(k)[i+1:], w)
		}
		linalg.Axpy(-linalg.Dot(v, w)/2, v, w)
		copy(left.Row(pending)[i+1:], v)
		copy(left.Row(pending + 1)[i+1:], w)
		copy(right.Row(pending + 1)[i+1:], v)
		pending += 2
	}
	return t, nil
}
