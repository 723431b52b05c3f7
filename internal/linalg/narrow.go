package linalg

var narrowKernel = newKernel(narrowPlain[float32], narrowPlain[float64])

// Narrow sets dst to x - origin, subtracting before it rounds to T. It
// prefetches what follows x, for callers who walk down the rows of a matrix.
func Narrow[T Float](dst []T, x, origin []float64) {
	const ahead = 1024
	require(len(dst) == len(x) && len(x) == len(origin))
	whole := len(dst) &^ 7
	pick[func(dst []T, x, origin []float64, ahead int)](narrowKernel)(dst[:whole], x, origin, ahead)
	for i := whole; i < len(dst); i++ {
		dst[i] = T(x[i] - origin[i])
	}
}

// narrowPlain takes a multiple of 8 elements.
func narrowPlain[T Float](dst []T, x, origin []float64, _ int) {
	for i := 0; i < len(dst); i += 4 {
		d, a, b := (*[4]T)(dst[i:]), (*[4]float64)(x[i:]), (*[4]float64)(origin[i:])
		d[0], d[1], d[2], d[3] = T(a[0]-b[0]), T(a[1]-b[1]), T(a[2]-b[2]), T(a[3]-b[3])
	}
}
