package numeric

import "gonum.org/v1/gonum/mathext"

// ClopperPearson returns the exact two-sided interval for a rate seen k times in
// n trials. Each end fails with probability at most (1 − level)/2.
func ClopperPearson(k, n int, level float64) (lower, upper float64) {
	tail := (1 - level) / 2
	return lowestRate(k, n, tail), 1 - lowestRate(n-k, n, tail)
}

// lowestRate returns the rate at which k or more hits have the probability tail.
// It bisects, because gonum's Beta quantile is wrong in some far tails.
func lowestRate(k, n int, tail float64) float64 {
	if k == 0 {
		return 0
	}
	low, high := 0.0, 1.0
	for middle := 0.5; low < middle && middle < high; middle = (low + high) / 2 {
		if mathext.RegIncBeta(float64(k), float64(n-k+1), middle) <= tail {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
