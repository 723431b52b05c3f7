package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLog(t *testing.T) { onEveryPath(t, testLog[float32], testLog[float64]) }

func testLog[T Float](t *testing.T) {
	rng, reach := rand.New(rand.NewPCG(1, 2)), 88.0
	if sizeOf[T]() == 8 {
		reach = 709
	}
	special := []float64{0, -1, 1, 0.5, math.Sqrt2, math.Sqrt2 / 2, 1e-40, 1e-310, math.MaxFloat32, math.MaxFloat64, math.Inf(1), math.NaN()}
	for n := range 300 {
		x, xIntact := fenced[T](rng, n)
		dst, dstIntact := fenced[T](rng, n)
		for i := range x {
			x[i] = T(math.Exp([]float64{reach, 1, 1e-5}[i%3] * (2*rng.Float64() - 1)))
			if rng.IntN(30) == 0 {
				x[i] = T(special[rng.IntN(len(special))])
			}
		}
		before := slices.Clone(x)
		Log(dst, x)
		Log(x, x)
		for i, v := range before {
			want := math.Log(float64(v))
			if tolerance := 2 * epsilon[T]() * math.Abs(want); !near(dst[i], want, tolerance) || !near(x[i], want, tolerance) {
				t.Fatalf("n=%d: ln %v = %v, and %v in place, want %v", n, v, dst[i], x[i], want)
			}
		}
		if !xIntact() || !dstIntact() {
			t.Fatalf("n=%d: wrote outside the slice", n)
		}
	}
}
