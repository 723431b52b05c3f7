package linalg

import (
	"math/rand/v2"
	"testing"
)

func TestNarrow(t *testing.T) { onEveryPath(t, testNarrow[float32], testNarrow[float64]) }

func testNarrow[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := range 70 {
		x, _ := fenced[float64](rng, n)
		origin, _ := fenced[float64](rng, n)
		dst, intact := fenced[T](rng, n)
		Narrow(dst, x, origin)
		for i, got := range dst {
			if want := T(x[i] - origin[i]); got != want || !intact() {
				t.Fatalf("n=%d: Narrow[%d] = %v, want %v", n, i, got, want)
			}
		}
	}
}
