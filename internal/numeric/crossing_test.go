package numeric

import (
	"math"
	"testing"
)

func TestCrossing(t *testing.T) {
	for _, c := range []struct {
		name     string
		f        func(float64) float64
		want     float64
		maxCalls int
	}{
		{"smooth", func(x float64) float64 { return 2 - x*x }, math.Sqrt2, 15},
		{"infinite at an end", func(x float64) float64 { return -math.Log(x) }, 1, 15},
		{"zero on a stretch", func(x float64) float64 { return max(0, 1.3-x) }, 1.3, 120},
		{"jump", func(x float64) float64 { return math.Copysign(1, 0.7-x) }, 0.7, 60},
		{"already below", func(float64) float64 { return -1 }, 0, 1},
		{"never below", func(float64) float64 { return 1 }, 5, 2},
	} {
		for _, tolerance := range []float64{1e-14, 0} {
			calls := 0
			got := Crossing(func(x float64) float64 { calls++; return c.f(x) }, 0, 5, tolerance)
			if math.Abs(got-c.want) > 2e-14 || got < 5 && c.f(got) > 0 || tolerance > 0 && calls > c.maxCalls {
				t.Errorf("%s, tolerance %v: got %v in %d calls, want %v in %d", c.name, tolerance, got, calls, c.want, c.maxCalls)
			}
		}
	}
}
