package linalg

import "math"

var logKernel = newKernel(logPlain[float32], logPlain[float64])

// Log sets dst to ln(x), within two units in the last place. The two may be one slice.
func Log[T Float](dst, x []T) {
	require(len(dst) == len(x))
	kernel := pick[func(dst, x []T) int](logKernel)
	for len(x) > 0 {
		// A kernel stops at a vector that is partial, or has a special value.
		done := kernel(dst, x)
		done += logPlain(dst[done:], x[done:min(done+8, len(x))])
		dst, x = dst[done:], x[done:]
	}
}

func logPlain[T Float](dst, x []T) int {
	for i, v := range x {
		dst[i] = T(math.Log(float64(v)))
	}
	return len(x)
}
