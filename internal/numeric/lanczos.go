package numeric

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
)

// lanczos is TopEigen for a few vectors of a large matrix, which it leaves as it
// is. It returns no values unless it can show that they are the largest, and that
// their residuals are down to rounding. That takes a spectrum that decays.
func lanczos(ctx context.Context, a linalg.Matrix[float64], count int) (values []float64, vectors linalg.Matrix[float64], err error) {
	n, limit, nextCheck := a.Rows, a.Rows/3, 3*count+12
	if count < 1 || nextCheck > limit {
		return nil, vectors, nil
	}
	basis := linalg.RowMajor(limit+1, n, linalg.Aligned[float64]((limit+1)*n))
	orthonormalize(basis, 0, rand.New(rand.NewPCG(1, 2)))
	t, overlaps := tridiagonal{}, make([]float64, limit)
	for size := 1; size <= limit; size++ {
		if err := ctx.Err(); err != nil {
			return nil, vectors, err
		}
		known, next := basis.RowRange(0, size), basis.Row(size)
		linalg.Gemv(next, a, known.Row(size-1))
		t.diagonal = append(t.diagonal, linalg.Dot(next, known.Row(size-1)))
		for range 2 {
			linalg.Gemv(overlaps[:size], known, next)
			linalg.GemmInPlace(-1, linalg.RowMajor(1, size, overlaps), known, 1, basis.RowRange(size, size+1))
		}
		length := math.Sqrt(linalg.Dot(next, next))
		if !(length > 1e-12*t.radius()) {
			break // what is left is rounding, and need not be orthogonal
		}
		if size == nextCheck || size == limit {
			values, mixtures, err := t.top(ctx, count)
			if err != nil {
				return nil, vectors, err
			}
			if converged(mixtures, length/t.radius()) {
				vectors = linalg.NewMatrix[float64](count, n)
				linalg.GemmInPlace(1, mixtures, known, 0, vectors)
				if !areLargest(ctx, a, values, vectors) {
					break
				}
				return values, vectors, nil
			}
			nextCheck += size / 5
		}
		t.beside = append(t.beside, length)
		linalg.Scale(next, 1/length, next)
	}
	return nil, vectors, ctx.Err()
}

// converged reports whether every residual is down to rounding. That of a mixture
// of the basis is its last weight times the relative length of the next vector.
func converged(mixtures linalg.Matrix[float64], length float64) bool {
	for k := range mixtures.Rows {
		if !(length*math.Abs(mixtures.At(k, mixtures.Cols-1)) <= 4*epsilon) {
			return false
		}
	}
	return true
}

// areLargest reports whether a has no other eigenvalue above the last of these,
// such as the second copy of a repeated one, which Lanczos does not see. It has
// none if last·I − a + Σ value·vvᵀ has a Cholesky factor. Cancellation gives false.
func areLargest(ctx context.Context, a linalg.Matrix[float64], values []float64, vectors linalg.Matrix[float64]) bool {
	const height = 12
	n, count := a.Rows, len(values)
	stride := (n+7)&^7 | 8 // not a power of two, which would crowd a column into a few sets of the cache
	factor := linalg.NewMatrix[float64](n, stride)
	scaled := linalg.RowMajor(count, n, make([]float64, count*n))
	for k, value := range values {
		linalg.Scale(scaled.Row(k), value, vectors.Row(k))
	}
	for top := 0; top < n && ctx.Err() == nil; top += height {
		bottom := min(top+height, n)
		band := factor.Slice(top, bottom, top, n)
		linalg.Copy(band, a.Slice(top, bottom, top, n))
		linalg.GemmInPlace(1, scaled.Slice(0, count, top, bottom).T(), vectors.Slice(0, count, top, n), -1, band)
		linalg.GemmInPlace(-1, factor.Slice(0, top, top, bottom).T(), factor.Slice(0, top, top, n), 1, band)
		for i := range band.Rows {
			row := band.Row(i)[i:]
			if row[0] += values[count-1]; !(row[0] > 0) {
				return false
			}
			linalg.Scale(row, 1/math.Sqrt(row[0]), row)
			for k := 1; i+k < band.Rows; k++ {
				linalg.Axpy(-row[k], row[k:], band.Row(i + k)[i+k:])
			}
		}
	}
	return ctx.Err() == nil
}
