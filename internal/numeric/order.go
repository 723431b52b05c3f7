package numeric

import (
	"math"
	"math/bits"
	"slices"
)

// Select returns the element that sorting would put at index k, and leaves no
// larger one before it and no smaller one after. It takes linear time, but for
// rare inputs on which it falls back to sorting. No value may be NaN.
func Select(values []float64, k int) float64 {
	for tries := 2 * bits.Len(uint(len(values))); len(values) > 16 && tries > 0; tries-- {
		a, b, c := values[0], values[len(values)/2], values[len(values)-1]
		pivot, low, high := max(min(a, b), min(max(a, b), c)), 0, len(values)-1
		for low <= high {
			for values[low] < pivot {
				low++
			}
			for values[high] > pivot {
				high--
			}
			if low <= high {
				values[low], values[high] = values[high], values[low]
				low, high = low+1, high-1
			}
		}
		switch {
		case k <= high:
			values = values[:high+1]
		case k >= low:
			values, k = values[low:], k-low
		default:
			return values[k]
		}
	}
	slices.Sort(values)
	return values[k]
}

// Quantile interpolates linearly at index q·(n − 1) of the sorted values, as
// x/exp/stats does, but reorders them by [Select] and not a sort.
func Quantile(values []float64, q float64) float64 {
	whole, fraction := math.Modf(q * float64(len(values)-1))
	below := Select(values, int(whole))
	if fraction == 0 {
		return below
	}
	return below + fraction*(slices.Min(values[int(whole)+1:])-below)
}

// SymmetricSum returns a sum of finite values that is the same to the last bit
// in any order. It adds them as integers, at 2⁻⁶¹ of the largest.
func SymmetricSum(values []float64) float64 {
	largest := 0x1p-900
	for _, x := range values {
		largest = max(largest, math.Abs(x))
	}
	_, exponent := math.Frexp(largest)
	scale := math.Ldexp(1, 62-exponent)
	var high, low int64
	for _, x := range values {
		units := int64(x * scale)
		high, low = high+units>>31, low+units&(1<<31-1)
	}
	return (float64(high+low>>31)*(1<<31) + float64(low&(1<<31-1))) / scale
}
