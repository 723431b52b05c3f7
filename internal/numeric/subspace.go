package numeric

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
)

// SubspaceEigen approximates the count largest eigenvalues of a positive
// semidefinite matrix of order n, by rounds of subspace iteration from a fixed
// start. apply sets dst to the matrix times src. The vectors are columns.
// Directions under 1e-6 of the largest eigenvalue are left out, so there
// may be fewer than count.
func SubspaceEigen(ctx context.Context, n, count, rounds int, apply func(dst, src linalg.Matrix[float64]) error) (values []float64, vectors linalg.Matrix[float64], err error) {
	const spare = 16
	width := min(n, count+spare)
	basis := linalg.NewMatrix[float64](n, width)
	image := linalg.NewMatrix[float64](n, width)
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range basis.Data {
		basis.Data[i] = rng.NormFloat64()
	}
	small := linalg.RowMajor(width, width, make([]float64, width*width))
	var rotation linalg.Matrix[float64]
	for round := 0; ; round++ {
		if err := apply(image, basis); err != nil {
			return nil, vectors, err
		}
		if round == rounds {
			break
		}
		// The eigenvectors of the Gram matrix orthonormalize the image, whatever its rank.
		linalg.Gemm(1, image.T(), image, 0, small, 1)
		if values, rotation, err = TopEigen(ctx, small, width); err != nil {
			return nil, vectors, err
		}
		for k, value := range values {
			if value > 1e-13*values[0] && values[0] > 0 {
				linalg.Scale(rotation.Row(k), 1/math.Sqrt(value), rotation.Row(k))
			} else {
				clear(rotation.Row(k))
			}
		}
		linalg.Gemm(1, image, rotation.T(), 0, basis, 1)
	}
	linalg.Gemm(1, basis.T(), image, 0, small, 1)
	if values, rotation, err = TopEigen(ctx, small, min(count, width)); err != nil {
		return nil, vectors, err
	}
	rank := 0
	for rank < len(values) && values[rank] > 1e-6*values[0] && values[0] > 0 {
		linalg.Scale(rotation.Row(rank), 1/values[rank], rotation.Row(rank))
		rank++
	}
	vectors = linalg.RowMajor(n, rank, basis.Data)
	if rank > 0 {
		linalg.Gemm(1, image, rotation.RowRange(0, rank).T(), 0, vectors, 1)
	}
	return values[:rank], vectors, nil
}
