package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestActivations(t *testing.T) {
	onEveryPath(t, testActivations[float32], testActivations[float64])
}

func testActivations[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	for name, c := range map[string]struct {
		run  func(x, second []T)
		want func(x float64) (first, second float64)
	}{
		"SiLU": {SiLU[T], func(x float64) (float64, float64) {
			return x * sigmoid(x), sigmoid(x) * (1 + x*sigmoid(-x))
		}},
		"ReLU": {ReLU[T], func(x float64) (float64, float64) {
			if x > 0 {
				return x, 1
			}
			return 0, 0
		}},
		"Logistic": {func(x, dst []T) { Logistic(dst, x) }, func(x float64) (float64, float64) { return x, sigmoid(x) }},
	} {
		for n := range 150 {
			x, xIntact := fenced[T](rng, n)
			second, secondIntact := fenced[T](rng, n)
			copy(x, []T{0, 1000, -1000, 30, -30})
			before := slices.Clone(x)
			c.run(x, second)
			for i, v := range before {
				want, wantSecond := c.want(float64(v))
				tolerance := 8 * epsilon[T]() * max(1, math.Abs(want))
				if !near(x[i], want, tolerance) || !near(second[i], wantSecond, tolerance) || !xIntact() || !secondIntact() {
					t.Fatalf("n=%d: %s(%v) = %v, %v, want %v, %v", n, name, v, x[i], second[i], want, wantSecond)
				}
			}
		}
	}
}
