package numeric

// Locate returns the index at which the running sum of weights passes target,
// and how far into that weight the target lies. Even with rounding, it never
// lands on a weight of zero.
func Locate(weights []float64, target float64) (index int, rest float64) {
	for i, weight := range weights {
		if weight > 0 {
			if index, rest = i, target; target < weight {
				break
			}
			target -= weight
		}
	}
	return index, rest
}
