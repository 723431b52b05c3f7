package numeric

import "slices"

// ProjectSimplex replaces x, which must be finite and not empty, with the
// nearest point whose elements are at least 0 and sum to total.
//
// It is Michelot's method, which needs no sort and no scratch space.
func ProjectSimplex(x []float64, total float64) {
	// Measured from the peak, the elements that survive are small, however large x is.
	peak, cut := slices.Max(x), -total
	for kept := len(x) + 1; ; {
		var sum float64
		var count int
		for _, v := range x {
			if v-peak >= cut {
				sum += v - peak
				count++
			}
		}
		if count >= kept || count == 0 {
			break
		}
		kept, cut = count, (sum-total)/float64(count)
	}
	for i, v := range x {
		x[i] = max(0, v-peak-cut)
	}
}
