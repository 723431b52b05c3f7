package numeric

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
)

// tallSingular is TopSingular for many more rows than columns. It folds the rows
// into a triangle with the same values and right vectors, and so reads a three times
// in all, where bidiagonalization would read it that often for each column.
func tallSingular(ctx context.Context, a linalg.Matrix[float64], count int) (Singular, error) {
	const leastHeight, cacheNumbers = 64, 1 << 15
	height := min(a.Rows, max(leastHeight, cacheNumbers/a.Cols))
	scale, space := 0x1p-1000, linalg.Aligned[float64](a.Cols*height)
	// eachBlock passes on the transposes of a few rows at a time, over divisor.
	eachBlock := func(divisor float64, use func(top int, block linalg.Matrix[float64])) error {
		for top := 0; top < a.Rows && ctx.Err() == nil; top += height {
			rows := min(height, a.Rows-top)
			block := linalg.RowMajor(a.Cols, rows, space[:a.Cols*rows])
			linalg.Copy(block, a.RowRange(top, top+rows).T())
			linalg.Scale(block.Data, 1/divisor, block.Data)
			use(top, block)
		}
		return ctx.Err()
	}
	if err := eachBlock(1, func(_ int, block linalg.Matrix[float64]) { scale = largestSize(block.Data, scale) }); err != nil {
		return Singular{}, err
	}
	triangle := linalg.RowMajor(a.Cols, a.Cols, make([]float64, a.Cols*a.Cols))
	if err := eachBlock(scale, func(_ int, block linalg.Matrix[float64]) { foldRows(ctx, triangle, block) }); err != nil {
		return Singular{}, err
	}
	s, err := TopSingular(ctx, triangle, count)
	if err != nil {
		return Singular{}, err
	}
	linalg.Scale(s.Values, scale, s.Values)
	if s.Left = linalg.RowMajor(count, a.Rows, make([]float64, count*a.Rows)); count == 0 {
		return s, nil
	}
	err = eachBlock(scale, func(top int, block linalg.Matrix[float64]) {
		linalg.GemmInPlace(1, s.Right, block, 0, s.Left.Slice(0, count, top, top+block.Cols))
	})
	rng := rand.New(rand.NewPCG(1, 2))
	for k := 0; k < count && err == nil; k++ {
		orthonormalize(s.Left, k, rng)
		err = ctx.Err()
	}
	return s, err
}

// foldRows reflects more rows, which are the columns of block, into an upper
// triangle. It destroys block, and stops short if ctx ends.
func foldRows(ctx context.Context, triangle, block linalg.Matrix[float64]) {
	v, images := make([]float64, 1+block.Cols), make([]float64, block.Rows)
	for j := 0; j < block.Rows && ctx.Err() == nil; j++ {
		row := triangle.Row(j)[j:]
		v[0] = row[0]
		copy(v[1:], block.Row(j))
		if row[0] = reflector(v); len(row) == 1 {
			break
		}
		rest, images := block.RowRange(j+1, block.Rows), images[:len(row)-1]
		linalg.Gemv(images, rest, v[1:])
		linalg.Axpy(v[0], row[1:], images)
		linalg.Axpy(-v[0], images, row[1:])
		for r, image := range images {
			linalg.Axpy(-image, v[1:], rest.Row(r))
		}
	}
}

// largestSize returns the largest absolute value, or least if that is more.
func largestSize(values []float64, least float64) float64 {
	for _, x := range values {
		if math.Abs(x) > least {
			least = math.Abs(x)
		}
	}
	return least
}
