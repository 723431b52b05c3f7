package linalg

import "math"

var (
	expSumKernel  = newKernel(expSumPlain[float32], expSumPlain[float64])
	sumExpKernel  = newKernel(sumExpPlain[float32], sumExpPlain[float64])
	softmaxKernel = newKernel(softmaxPlain[float32], softmaxPlain[float64])
)

// Exp sets dst to exp(x), within two units in the last place. The two may be
// one slice. Subnormal numbers are slow, so the result is 0 for x below -86 in
// float32 and below -707 in float64.
func Exp[T Float](dst, x []T) { ExpSum(dst, x, 0) }

// ExpSum sets dst to exp(x - shift), as [Exp] does, and returns the sum.
func ExpSum[T Float](dst, x []T, shift T) T {
	require(len(dst) == len(x))
	return pick[func(dst, x []T, shift T) T](expSumKernel)(dst, x, shift)
}

// SumExp is [ExpSum] for a caller who needs only the sum.
func SumExp[T Float](x []T, shift T) T {
	return pick[func(x []T, shift T) T](sumExpKernel)(x, shift)
}

// LogSumExp returns ln Σ exp(x) without overflow. It is -Inf for an empty x.
func LogSumExp[T Float](x []T) T {
	largest := Max(x)
	if math.IsInf(float64(largest), 0) {
		return largest
	}
	return largest + T(math.Log(float64(SumExp(x, largest))))
}

// Softmax sets dst to exp(x) over its sum, and returns it. The two may be one
// slice. Some x must be finite.
func Softmax[T Float](dst, x []T) []T {
	Scale(dst, 1/ExpSum(dst, x, Max(x)), dst)
	return dst
}

func expPlain[T Float](x T) T {
	if x < -707 || sizeOf[T]() == 4 && x < -86 {
		return 0
	}
	return T(math.Exp(float64(x)))
}

func expSumPlain[T Float](dst, x []T, shift T) T {
	var sum float64
	for i, v := range x {
		dst[i] = expPlain(v - shift)
		sum += float64(dst[i])
	}
	return T(sum)
}

func sumExpPlain[T Float](x []T, shift T) T {
	var sum float64
	for _, v := range x {
		sum += float64(expPlain(v - shift))
	}
	return T(sum)
}

// SoftmaxColumns advances one running softmax per column by a tile of scores.
// Each column's peak rises to cover the tile, the scores become
// exp(score - peak), and its mass and its column of totals are rescaled to the
// new peak. The tile is then added to the mass.
//
// Peaks must start finite. The matrices have dense rows and one row stride, and
// the number of columns is a multiple of [Lanes].
func SoftmaxColumns[T Float](scores, totals Matrix[T], peaks, masses []T) {
	cols := scores.Cols
	require(scores.inBounds() && totals.inBounds() && scores.ColStride == 1 && totals.ColStride == 1 &&
		totals.RowStride == scores.RowStride && totals.Cols == cols && len(peaks) == cols && len(masses) == cols &&
		cols%Lanes[T]() == 0)
	pick[func(scores []T, scoreRows int, totals []T, totalRows, stride int, peaks, masses []T)](softmaxKernel)(
		scores.Data, scores.Rows, totals.Data, totals.Rows, scores.RowStride, peaks, masses)
}

func softmaxPlain[T Float](scores []T, scoreRows int, totals []T, totalRows, stride int, peaks, masses []T) {
	for j, old := range peaks {
		peak := old
		for i := range scoreRows {
			if s := scores[i*stride+j]; s > peak {
				peak = s
			}
		}
		var mass T
		for i := range scoreRows {
			weight := expPlain(scores[i*stride+j] - peak)
			scores[i*stride+j] = weight
			mass += weight
		}
		factor := expPlain(old - peak)
		for i := range totalRows {
			totals[i*stride+j] *= factor
		}
		peaks[j], masses[j] = peak, masses[j]*factor+mass
	}
}
