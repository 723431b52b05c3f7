package linalg

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestMarks(t *testing.T) { onEveryPath(t, testMarks[float32], testMarks[float64]) }

func testMarks[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := 2; n < 270; n++ {
		x, _ := fenced[T](rng, n)
		kept, keptIntact := fenced[T](rng, n)
		wide, wideIntact := fenced[float64](rng, n)
		x[0], x[1] = T(math.NaN()), 0.25
		marks := make([]uint64, (n+63)/64)
		for i := range marks {
			marks[i] = rng.Uint64()
		}
		MarkAtLeast(marks, x, 0.25)
		KeepMarked(kept, x, marks)
		Widen(wide, x, 0.1, 3)
		if !keptIntact() || !wideIntact() || n%64 > 0 && marks[n/64]>>(n%64) != 0 {
			t.Fatalf("n=%d: wrote past the end", n)
		}
		for i, v := range x {
			want := T(math.Inf(-1))
			if v >= 0.25 {
				want = v
			}
			if marked := marks[i/64]>>(i%64)&1 == 1; marked != (v >= 0.25) || kept[i] != want || !near(wide[i], (float64(v)-0.1)*3, 0) {
				t.Fatalf("n=%d: x[%d] = %v is marked %v, kept as %v and widened to %v", n, i, v, marked, kept[i], wide[i])
			}
		}
	}
}
