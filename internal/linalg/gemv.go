package linalg

var dotsKernel = newKernel(dotsPlain[float32], dotsPlain[float64])

// Dots sets dst to x*aᵀ, the inner products of the rows of x with those of a.
// It packs nothing, so it beats [Gemm] when x has only a few rows. All rows
// must be dense.
func Dots[T Float](dst, x, a Matrix[T]) {
	requireProduct(x, a.T(), dst)
	require(dst.denseRows() && x.denseRows() && a.denseRows())
	if dst.Rows == 0 || dst.Cols == 0 {
		return
	}
	dots := pick[func(dst []T, dstStride int, x []T, xStride, xRows int, a []T, aStride, aRows, depth, ahead int)](dotsKernel)
	whole, group := a.Rows&^3, paths[active].dotRows
	ahead, run := 0, whole
	if a.leadsStream() {
		const aheadBytes, runBytes = 32 << 10, 4 << 10
		ahead = aheadBytes / sizeOf[T]()
		if x.Rows > group { // memory would idle while later groups went over a long run
			run = max(4, runBytes/sizeOf[T]()/max(1, a.Cols)&^3)
		}
	}
	for j := 0; j < whole; j += run {
		for i := 0; i < x.Rows; i += group {
			dots(dst.Data[i*dst.RowStride+j:], dst.RowStride, x.Row(i), x.RowStride, min(group, x.Rows-i),
				a.Data[j*a.RowStride:], a.RowStride, min(run, whole-j), a.Cols, ahead)
		}
	}
	for j := whole; j < a.Rows; j++ {
		for i := range x.Rows {
			dst.Row(i)[j] = Dot(x.Row(i), a.Row(j))
		}
	}
}

// dotsPlain takes a multiple of 4 rows of a, and at most the path's dotRows of x.
func dotsPlain[T Float](dst []T, dstStride int, x []T, xStride, xRows int, a []T, aStride, aRows, depth, _ int) {
	for i := range xRows {
		for j := range aRows {
			dst[i*dstStride+j] = dotPlain(x[i*xStride:][:depth], a[j*aStride:][:depth])
		}
	}
}

// Gemv sets y to a*x, on one goroutine. Pass a.T() for the transpose. The rows
// or the columns of a must be dense.
func Gemv[T Float](y []T, a Matrix[T], x []T) {
	require(len(y) == a.Rows && len(x) == a.Cols)
	if len(x) == 0 {
		clear(y)
		return
	}
	out, in := RowMajor(1, len(y), y), RowMajor(1, len(x), x)
	if a.denseRows() {
		Dots(out, in, a)
		return
	}
	// Few enough streams for the hardware to prefetch each.
	const streams = 16
	var beta T
	for k, columns := 0, a.T(); k < len(x); k += streams {
		end := min(k+streams, len(x))
		GemmInPlace(1, in.Slice(0, 1, k, end), columns.RowRange(k, end), beta, out)
		beta = 1
	}
}
