package linalg

import "math"

// The generated versions of these kernels take whole words of 64 elements, and
// the plain ones finish the rest.
var (
	markAtLeastKernel = newKernel(markAtLeastPlain[float32], markAtLeastPlain[float64])
	keepMarkedKernel  = newKernel(keepMarkedPlain[float32], keepMarkedPlain[float64])
	widenKernel       = newKernel(widenPlain[float32], widenPlain[float64])
)

// MarkAtLeast sets bit i%64 of marks[i/64] if x[i] >= bound, and clears the
// other bits. There is one word for each 64 elements or part of them.
func MarkAtLeast[T Float](marks []uint64, x []T, bound T) {
	require(len(marks) == (len(x)+63)/64)
	whole := len(x) &^ 63
	pick[func(marks []uint64, x []T, bound T)](markAtLeastKernel)(marks[:whole/64], x[:whole], bound)
	markAtLeastPlain(marks[whole/64:], x[whole:], bound)
}

func markAtLeastPlain[T Float](marks []uint64, x []T, bound T) {
	clear(marks)
	for i, v := range x {
		if v >= bound {
			marks[i>>6] |= 1 << (i & 63)
		}
	}
}

// KeepMarked copies the marked elements of x to dst, and sets the others to
// -Inf. Marks are laid out as for [MarkAtLeast].
func KeepMarked[T Float](dst, x []T, marks []uint64) {
	require(len(dst) == len(x) && len(marks) >= (len(x)+63)/64)
	whole := len(x) &^ 63
	pick[func(dst, x []T, marks []uint64)](keepMarkedKernel)(dst[:whole], x[:whole], marks)
	keepMarkedPlain(dst[whole:], x[whole:], marks[whole/64:])
}

func keepMarkedPlain[T Float](dst, x []T, marks []uint64) {
	choices := [2]T{T(math.Inf(-1))}
	for i, v := range x {
		choices[1] = v
		dst[i] = choices[marks[i>>6]>>(i&63)&1]
	}
}

// Widen sets dst to (x - shift) * scale, computed in float64.
func Widen[T Float](dst []float64, x []T, shift, scale float64) {
	require(len(dst) == len(x))
	whole := len(x) &^ 63
	pick[func(dst []float64, x []T, shift, scale float64)](widenKernel)(dst[:whole], x[:whole], shift, scale)
	widenPlain(dst[whole:], x[whole:], shift, scale)
}

func widenPlain[T Float](dst []float64, x []T, shift, scale float64) {
	for i, v := range x {
		dst[i] = (float64(v) - shift) * scale
	}
}
