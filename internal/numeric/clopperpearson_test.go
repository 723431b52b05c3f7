package numeric

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
)

func TestClopperPearsonLeavesTheStatedTails(t *testing.T) {
	const n = 40
	tail := func(p float64, from, to int) (sum float64) {
		for k := from; k <= to; k++ {
			sum += distuv.Binomial{N: n, P: p}.Prob(float64(k))
		}
		return sum
	}
	for k := range n + 1 {
		lower, upper := ClopperPearson(k, n, 0.9)
		if k == 0 && lower != 0 || k > 0 && math.Abs(tail(lower, k, n)-0.05) > 1e-9 {
			t.Errorf("%d of %d: lower end %v", k, n, lower)
		}
		if k == n && upper != 1 || k < n && math.Abs(tail(upper, 0, k)-0.05) > 1e-9 {
			t.Errorf("%d of %d: upper end %v", k, n, upper)
		}
	}
}

func TestClopperPearsonInFarTails(t *testing.T) {
	for _, n := range []int{1, 10, 500, 50_000, 1 << 28} {
		for _, level := range []float64{0.5, 1 - 1e-6, 1 - 1e-12} {
			want := -math.Expm1(math.Log((1-level)/2) / float64(n))
			if _, upper := ClopperPearson(0, n, level); !(math.Abs(upper-want) <= 1e-5*want) {
				t.Errorf("none of %d at level %v: upper end %v, want %v", n, level, upper, want)
			}
		}
	}
}
