package linalg

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestGemmAhead(t *testing.T) { onEveryPath(t, testGemmAhead[float32], testGemmAhead[float64]) }

func testGemmAhead[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for trial := range 1000 {
		rows, cols, depth := rng.IntN(21), rng.IntN(7)*Lanes[T]()+trial%5/4, rng.IntN(9)
		left, _ := fenced[T](rng, rows*depth)
		right, _ := fenced[T](rng, depth*cols)
		got, intact := fenced[T](rng, rows*cols)
		a, b, beta, want := RowMajor(rows, depth, left), RowMajor(depth, cols, right), T(trial%3), slices.Clone(got)
		if trial%2 == 1 {
			a = RowMajor(depth, rows, left).T()
		}
		GemmInPlace(0.7, a, b, beta, RowMajor(rows, cols, want))
		GemmAhead(0.7, a, b, beta, RowMajor(rows, cols, got), make([]float64, rng.IntN(50)))
		if !slices.Equal(got, want) || !intact() {
			t.Fatalf("%d by %d by %d: got %v, want %v", rows, depth, cols, got, want)
		}
	}
}
