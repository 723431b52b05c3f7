package linalg

import (
	"math"
	"math/rand/v2"
	"testing"
)

// onEveryPath runs a test in both precisions on each path that the CPU offers.
func onEveryPath(t *testing.T, single, double func(*testing.T)) {
	t.Helper()
	defer func(best path) { active = best }(active)
	for _, active = range offered() {
		t.Run(Path()+"/float32", single)
		t.Run(Path()+"/float64", double)
	}
}

func epsilon[T Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

// fenced returns n normal values at an odd offset, between NaNs that spoil any
// result computed from a stray read. intact reports that none was overwritten.
func fenced[T Float](rng *rand.Rand, n int) (values []T, intact func() bool) {
	before := 17 + rng.IntN(16)
	whole := make([]T, before+n+32)
	Fill(whole, T(math.NaN()))
	values = whole[before : before+n]
	for i := range values {
		values[i] = T(rng.NormFloat64())
	}
	return values, func() bool {
		for i, x := range whole {
			if (i < before || i >= before+n) && !math.IsNaN(float64(x)) {
				return false
			}
		}
		return true
	}
}

// near reports whether got is within tolerance of want, or the same non-number.
func near[T Float](got T, want, tolerance float64) bool {
	g := float64(got)
	return g == want || math.Abs(g-want) <= tolerance && !math.IsInf(want, 0) || math.IsNaN(g) && math.IsNaN(want)
}
