package numeric

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/quoin/quoin/internal/linalg"
)

const epsilon = 0x1p-52

// A tridiagonal is a symmetric matrix whose elements are far from overflow.
type tridiagonal struct {
	diagonal []float64
	beside   []float64 // one shorter
}

// radius bounds the size of every eigenvalue.
func (t tridiagonal) radius() float64 {
	var diagonal, beside float64
	for _, x := range t.diagonal {
		diagonal = max(diagonal, math.Abs(x))
	}
	for _, x := range t.beside {
		beside = max(beside, math.Abs(x))
	}
	return diagonal + 2*beside
}

// topValues returns the count largest eigenvalues, descending, by bisection on
// Sturm counts. Several are sought at once, so that the divisions overlap.
func (t tridiagonal) topValues(ctx context.Context, count int) ([]float64, error) {
	const lanes = 8
	values, radius := make([]float64, count), t.radius()
	if radius == 0 {
		return values, nil
	}
	for first := 0; first < count; first += lanes {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var guesses [lanes]float64
		for step := radius / 2; step > radius*epsilon/16; step /= 2 {
			var pivots [lanes]float64
			var below [lanes]uint64
			for i, d := range t.diagonal {
				// The offset keeps 0/0 away. An infinite pivot is harmless.
				square := 0x1p-1000
				if i > 0 {
					square += t.beside[i-1] * t.beside[i-1]
				} else {
					linalg.Fill(pivots[:], math.Inf(1))
				}
				for lane := range lanes {
					pivots[lane] = d - guesses[lane] - square/pivots[lane]
					below[lane] += math.Float64bits(pivots[lane]) >> 63
				}
			}
			for lane := range lanes {
				if len(t.diagonal)-int(below[lane]) > first+lane {
					guesses[lane] += step
				} else {
					guesses[lane] -= step
				}
			}
		}
		copy(values[first:], guesses[:])
	}
	return values, nil
}

// vectors returns an orthonormal eigenvector for each of the values, as rows,
// by inverse iteration.
func (t tridiagonal) vectors(ctx context.Context, values []float64) (linalg.Matrix[float64], error) {
	n, radius := len(t.diagonal), t.radius()
	vectors := linalg.RowMajor(len(values), n, make([]float64, len(values)*n))
	lower, middle, upper, solution := make([]float64, n-1), make([]float64, n), make([]float64, n-1), make([]float64, n)
	rng := rand.New(rand.NewPCG(1, 2))
	for k, value := range values {
		if err := ctx.Err(); err != nil {
			return vectors, err
		}
		vector := vectors.Row(k)
		orthonormalize(vectors, k, rng)
		// A shift just off the eigenvalue treats the vectors of a repeated one alike.
		offset := 16 * epsilon
		for solved := 0; solved < 4 && radius > 0 && offset < 1; {
			linalg.Scale(lower, 1/radius, t.beside)
			copy(upper, lower)
			for i, d := range t.diagonal {
				middle[i] = (d-value)/radius - offset
			}
			copy(solution, vector)
			if !(gonum.Implementation{}).Dgtsv(n, 1, lower, middle, upper, solution, 1) || !(linalg.Dot(solution, solution) < 1e200) {
				offset *= 2
				continue
			}
			copy(vector, solution)
			orthonormalize(vectors, k, rng)
			solved++
		}
	}
	return vectors, nil
}

// orthonormalize makes row k a unit vector orthogonal to the rows above it. If
// nothing is left of the row, a random one takes its place.
func orthonormalize(rows linalg.Matrix[float64], k int, rng *rand.Rand) {
	row := rows.Row(k)
	for {
		before := linalg.Dot(row, row)
		for range 2 {
			for i := range k {
				linalg.Axpy(-linalg.Dot(rows.Row(i), row), rows.Row(i), row)
			}
		}
		if after := linalg.Dot(row, row); after > 1e-24*before && after > 1e-200 {
			linalg.Scale(row, 1/math.Sqrt(after), row)
			return
		}
		for i := range row {
			row[i] = rng.NormFloat64()
		}
	}
}

// reflector replaces x with the v of the reflection I − vvᵀ that takes x to a
// multiple of the first axis, and returns that multiple.
func reflector(x []float64) float64 {
	norm := math.Sqrt(linalg.Dot(x, x))
	if norm < 1e-140 {
		clear(x)
		return 0
	}
	image := -math.Copysign(norm, x[0])
	x[0] -= image
	linalg.Scale(x, 1/math.Sqrt(norm*math.Abs(x[0])), x)
	return image
}

// reflectRows applies I − vvᵀ to the last len(v) elements of each row.
func reflectRows(rows linalg.Matrix[float64], v []float64) {
	for i := range rows.Rows {
		tail := rows.Row(i)[rows.Cols-len(v):]
		linalg.Axpy(-linalg.Dot(v, tail), v, tail)
	}
}
