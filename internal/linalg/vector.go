package linalg

import "math"

var (
	dotKernel     = newKernel(dotPlain[float32], dotPlain[float64])
	axpyKernel    = newKernel(axpyPlain[float32], axpyPlain[float64])
	scaleKernel   = newKernel(scalePlain[float32], scalePlain[float64])
	mulKernel     = newKernel(mulPlain[float32], mulPlain[float64])
	sumKernel     = newKernel(sumPlain[float32], sumPlain[float64])
	maxKernel     = newKernel(maxPlain[float32], maxPlain[float64])
	residueKernel = newKernel(residuePlain[float32], residuePlain[float64])
)

// Dot returns the inner product of x and y.
func Dot[T Float](x, y []T) T {
	require(len(x) == len(y))
	return pick[func(x, y []T) T](dotKernel)(x, y)
}

func dotPlain[T Float](x, y []T) T {
	var s0, s1, s2, s3 T
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	for i, v := range x {
		s0 += v * y[i]
	}
	return s0 + s1 + (s2 + s3)
}

// Axpy adds alpha*x to y.
func Axpy[T Float](alpha T, x, y []T) {
	require(len(x) == len(y))
	pick[func(alpha T, x, y []T)](axpyKernel)(alpha, x, y)
}

func axpyPlain[T Float](alpha T, x, y []T) {
	y = y[:len(x)]
	for i, v := range x {
		y[i] += alpha * v
	}
}

// Scale sets dst to alpha*x. The two may be one slice.
func Scale[T Float](dst []T, alpha T, x []T) {
	require(len(dst) == len(x))
	pick[func(dst []T, alpha T, x []T)](scaleKernel)(dst, alpha, x)
}

func scalePlain[T Float](dst []T, alpha T, x []T) {
	for i, v := range x {
		dst[i] = alpha * v
	}
}

// Mul sets dst to the elementwise product of x and y, and may be either.
func Mul[T Float](dst, x, y []T) {
	require(len(dst) == len(x) && len(x) == len(y))
	pick[func(dst, x, y []T)](mulKernel)(dst, x, y)
}

func mulPlain[T Float](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * y[i]
	}
}

// Sum returns the sum of x.
func Sum[T Float](x []T) T { return pick[func(x []T) T](sumKernel)(x) }

func sumPlain[T Float](x []T) T {
	var sum float64
	for _, v := range x {
		sum += float64(v)
	}
	return T(sum)
}

// Max returns the largest element of x: NaN if any is, and -Inf if x is empty.
func Max[T Float](x []T) T { return pick[func(x []T) T](maxKernel)(x) }

func maxPlain[T Float](x []T) T {
	largest := T(math.Inf(-1))
	for _, v := range x {
		if v <= largest {
			continue
		}
		if math.IsNaN(float64(v)) {
			return v
		}
		largest = v
	}
	return largest
}

// AllFinite reports whether x holds no NaN and no infinity.
func AllFinite[T Float](x []T) bool { return pick[func(x []T) T](residueKernel)(x) == 0 }

// residuePlain is 0 for finite x and NaN otherwise.
func residuePlain[T Float](x []T) T {
	var sum T
	for _, v := range x {
		sum += 0 * v
	}
	return sum
}

// Fill sets every element of dst to value.
func Fill[T Float](dst []T, value T) {
	for i := range dst {
		dst[i] = value
	}
}
