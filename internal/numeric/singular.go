package numeric

import (
	"context"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
)

// A Singular holds every singular value of a matrix, descending, and the first
// few pairs of vectors as rows.
type Singular struct {
	Values      []float64
	Left, Right linalg.Matrix[float64]
}

// TopSingular decomposes the finite matrix a, with count pairs of vectors. Values
// are accurate to a few units in the last place of the largest. Unlike gonum's
// SVD it can be canceled, and spends nothing on the other vectors.
func TopSingular(ctx context.Context, a linalg.Matrix[float64], count int) (Singular, error) {
	if a.Rows < a.Cols {
		s, err := TopSingular(ctx, a.T(), count)
		s.Left, s.Right = s.Right, s.Left
		return s, err
	}
	if a.Rows >= 2*a.Cols {
		return tallSingular(ctx, a, count)
	}
	// work is the transpose of a, so that its rows are long.
	short, long := a.Cols, a.Rows
	work := linalg.NewMatrix[float64](short, long)
	linalg.Copy(work, a.T())
	scale := largestSize(work.Data, 0x1p-1000)
	linalg.Scale(work.Data, 1/scale, work.Data)
	t, err := bidiagonalize(ctx, work)
	if err != nil {
		return Singular{}, err
	}
	values, err := t.topValues(ctx, short)
	if err != nil {
		return Singular{}, err
	}
	paired, err := t.vectors(ctx, values[:count])
	if err != nil {
		return Singular{}, err
	}
	s := Singular{values, linalg.RowMajor(count, long, make([]float64, count*long)), linalg.RowMajor(count, short, make([]float64, count*short))}
	for i, value := range values {
		values[i] = max(value, 0) * scale
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for k := range count {
		for i := range short {
			s.Right.Row(k)[i], s.Left.Row(k)[i] = paired.At(k, 2*i), paired.At(k, 2*i+1)
		}
		orthonormalize(s.Left, k, rng)
		orthonormalize(s.Right, k, rng)
		if err := ctx.Err(); err != nil {
			return Singular{}, err
		}
	}
	column := make([]float64, short)
	for i := short - 1; i >= 0 && count > 0; i-- {
		reflectRows(s.Left, work.Row(i)[i:])
		for r := i + 1; r < short; r++ {
			column[r] = work.At(r, i)
		}
		reflectRows(s.Right, column[i+1:])
		if err := ctx.Err(); err != nil {
			return Singular{}, err
		}
	}
	return s, nil
}

// bidiagonalize reduces the wide matrix a by reflections, which it leaves in the
// rows from the diagonal on and in the columns below it. It returns the matrix
// of Golub and Kahan, whose eigenvalues are ± the singular values, and whose
// eigenvectors interleave the two singular vectors.
func bidiagonalize(ctx context.Context, a linalg.Matrix[float64]) (tridiagonal, error) {
	t := tridiagonal{make([]float64, 2*a.Rows), make([]float64, 2*a.Rows-1)}
	images, column, sums := make([]float64, a.Rows), make([]float64, a.Rows), make([]float64, a.Cols)
	for i := range a.Rows {
		if err := ctx.Err(); err != nil {
			return t, err
		}
		v := a.Row(i)[i:]
		if t.beside[2*i] = reflector(v); i == a.Rows-1 {
			break
		}
		// Both reflections are applied in one pass over the rest.
		rest := a.Slice(i+1, a.Rows, i, a.Cols)
		images, u, sums := images[:rest.Rows], column[:rest.Rows], sums[:rest.Cols]
		linalg.Gemv(images, rest, v)
		for r := range u {
			u[r] = rest.At(r, 0) - images[r]*v[0]
		}
		t.beside[2*i+1] = reflector(u)
		linalg.Gemv(sums, rest.T(), u)
		linalg.Axpy(-linalg.Dot(u, images), v, sums)
		for r := range u {
			row := rest.Row(r)
			linalg.Axpy(-images[r], v, row)
			linalg.Axpy(-u[r], sums, row)
			row[0] = u[r]
		}
	}
	return t, nil
}
