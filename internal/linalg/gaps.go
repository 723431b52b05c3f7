package linalg

import "math"

var (
	skipGapsKernel       = newKernel(skipGapsPlain[float32], skipGapsPlain[float64])
	gapMinimaKernel      = newKernel(gapMinimaPlain[float32], gapMinimaPlain[float64])
	addSquaredGapsKernel = newKernel(addSquaredGapsPlain[float32], addSquaredGapsPlain[float64])
)

// FirstGapBelow returns the first i at which x[i] - y[i] is below bound or is
// NaN, and len(x) if there is none.
func FirstGapBelow[T Float](x, y []T, bound T) int {
	require(len(x) == len(y))
	i := pick[func(x, y []T, bound T) int](skipGapsKernel)(x, y, bound)
	for i < len(x) && x[i]-y[i] >= bound {
		i++
	}
	return i
}

// skipGapsPlain may stop a few elements short of the answer.
func skipGapsPlain[T Float](x, y []T, bound T) int {
	total := len(x)
	for len(x) >= 4 && len(y) >= 4 && x[0]-y[0] >= bound && x[1]-y[1] >= bound && x[2]-y[2] >= bound && x[3]-y[3] >= bound {
		x, y = x[4:], y[4:]
	}
	return total - len(x)
}

// GapClasses is how many minima GapMinima keeps.
const GapClasses = 32

// GapMinima sets dst[c] to the least x[i] - y[i] with i mod GapClasses = c. It
// ignores NaN, and the elements after the last whole run of classes. The k-th
// least of the minima bounds the k-th least gap from above.
func GapMinima[T Float](dst *[GapClasses]T, x, y []T) {
	require(len(x) == len(y))
	pick[func(dst, x, y []T)](gapMinimaKernel)(dst[:], x, y)
}

func gapMinimaPlain[T Float](dst, x, y []T) {
	Fill(dst, T(math.Inf(1)))
	for ; len(x) >= GapClasses && len(y) >= GapClasses; x, y = x[GapClasses:], y[GapClasses:] {
		for c, least := range dst[:GapClasses] {
			if gap := x[c] - y[c]; gap < least {
				dst[c] = gap
			}
		}
	}
}

// AddSquaredGaps adds ((x - origin) * weight)² to dst.
func AddSquaredGaps[T Float](dst, x []T, origin, weight T) {
	require(len(dst) == len(x))
	pick[func(dst, x []T, origin, weight T)](addSquaredGapsKernel)(dst, x, origin, weight)
}

func addSquaredGapsPlain[T Float](dst, x []T, origin, weight T) {
	dst = dst[:len(x)]
	for i, v := range x {
		gap := (v - origin) * weight
		dst[i] += gap * gap
	}
}
