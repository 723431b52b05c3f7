package numeric

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Ranks returns the rank of each value, from 1 for the least. Ties share their
// mean rank. No value may be NaN.
func Ranks(values []float64) []float64 {
	sorted, order := slices.Clone(values), make([]int, len(values))
	floats.Argsort(sorted, order)
	ranks := make([]float64, len(values))
	for begin, end := 0, 0; begin < len(sorted); begin = end {
		for end++; end < len(sorted) && sorted[end] == sorted[begin]; {
			end++
		}
		for _, i := range order[begin:end] {
			ranks[i] = float64(begin+1+end) / 2
		}
	}
	return ranks
}
