package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestGaps(t *testing.T) { onEveryPath(t, testGaps[float32], testGaps[float64]) }

func testGaps[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := range 150 {
		x, _ := fenced[T](rng, n)
		y, _ := fenced[T](rng, n)
		sums, intact := fenced[T](rng, n)
		before := slices.Clone(sums)
		AddSquaredGaps(sums, x, 0.5, 3)
		for i := range x {
			gap := 3 * (float64(x[i]) - 0.5)
			if want := float64(before[i]) + gap*gap; !near(sums[i], want, 1000*epsilon[T]()) || !intact() {
				t.Fatalf("n=%d: AddSquaredGaps[%d] = %v, want %v", n, i, sums[i], want)
			}
		}

		var got, want [GapClasses]T
		Fill(want[:], T(math.Inf(1)))
		for i := range n - n%GapClasses {
			want[i%GapClasses] = min(want[i%GapClasses], x[i]-y[i])
		}
		if GapMinima(&got, x, y); got != want {
			t.Fatalf("n=%d: GapMinima = %v, want %v", n, got, want)
		}

		if got := FirstGapBelow(x, y, -100); got != n {
			t.Fatalf("n=%d: FirstGapBelow = %d with no gap below", n, got)
		}
		for i := n - 1; i >= 0; i-- {
			x[i] = []T{-200, T(math.NaN())}[i%2]
			if got := FirstGapBelow(x, y, -100); got != i {
				t.Fatalf("n=%d: FirstGapBelow = %d, want %d", n, got, i)
			}
		}
	}
}
