package numeric

import "math"

// Crossing returns where the nonincreasing function f falls to zero in
// [low, high], to a relative tolerance, from the side where f ≤ 0. It returns
// low if f(low) ≤ 0, and high if f(high) > 0. f may be infinite.
//
// It is Chandrupatla's method: inverse quadratic interpolation where the last
// three points make that safe, and bisection elsewhere.
func Crossing(f func(float64) float64, low, high, tolerance float64) float64 {
	type point struct{ x, y float64 }
	newest := point{low, f(low)}
	if newest.y <= 0 || low >= high {
		return low
	}
	opposite := point{high, f(high)}
	if opposite.y > 0 {
		return high
	}
	for share := 0.5; ; {
		x := newest.x + share*(opposite.x-newest.x)
		stuck := x == newest.x || x == opposite.x
		next, dropped := point{x, f(x)}, newest
		if (next.y > 0) != (newest.y > 0) {
			dropped, opposite = opposite, newest
		}
		newest = next
		margin := tolerance * max(math.Abs(newest.x), math.Abs(opposite.x)) / math.Abs(opposite.x-newest.x) / 2
		if stuck && share == 0.5 || !(margin < 0.5) {
			if newest.y > 0 {
				return opposite.x
			}
			return newest.x
		}
		a, b, c := newest, opposite, dropped
		position, height := (a.x-b.x)/(c.x-b.x), (a.y-b.y)/(c.y-b.y)
		share = 0.5
		if !stuck && height*height < position && (1-height)*(1-height) < 1-position {
			share = a.y/(b.y-a.y)*c.y/(b.y-c.y) + (c.x-a.x)/(b.x-a.x)*a.y/(c.y-a.y)*b.y/(c.y-b.y)
			share = min(max(share, margin), 1-margin)
		}
	}
}
