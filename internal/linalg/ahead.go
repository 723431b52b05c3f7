package linalg

var panelAheadKernel = newKernel(panelAheadPlain[float32], panelAheadPlain[float64])

// GemmAhead is [GemmInPlace], to the bit, for a caller who will read next
// afterward. It spreads prefetches of next over the product, which hides the wait
// for memory behind the arithmetic.
func GemmAhead[T Float](alpha T, a, b Matrix[T], beta T, c Matrix[T], next []float64) {
	const tileRows, line = 6, 64
	requireProduct(a, b, c)
	require(b.denseRows() && c.denseRows())
	rows, cols := c.Rows/tileRows*tileRows, min(c.Cols, PanelWidth[T]())
	if rows == 0 || cols == 0 || cols%Lanes[T]() != 0 || a.Cols == 0 || len(next) == 0 {
		GemmInPlace(alpha, a, b, beta, c)
		return
	}
	pace := min(line, 8*(len(next)-1)/(rows/tileRows*a.Cols)+1)
	pick[func(a []T, rowStride, colStride int, b []T, bStride int, c []T, cStride, rows, cols, depth int, next []float64, pace int, alpha, beta T)](panelAheadKernel)(
		a.Data, a.RowStride, a.ColStride, b.Data, b.RowStride, c.Data, c.RowStride, rows, cols, a.Cols, next, pace, alpha, beta)
	GemmInPlace(alpha, a.RowRange(rows, a.Rows), b.Slice(0, b.Rows, 0, cols), beta, c.Slice(rows, c.Rows, 0, cols))
	GemmInPlace(alpha, a, b.Slice(0, b.Rows, cols, b.Cols), beta, c.Slice(0, c.Rows, cols, c.Cols))
}

// panelAheadPlain is the path's panel kernel, since Go has no prefetch.
func panelAheadPlain[T Float](a []T, rowStride, colStride int, b []T, bStride int, c []T, cStride, rows, cols, depth int, _ []float64, _ int, alpha, beta T) {
	GemmInPlace(alpha, Matrix[T]{rows, depth, rowStride, colStride, a}, Matrix[T]{depth, cols, bStride, 1, b}, beta, Matrix[T]{rows, cols, cStride, 1, c})
}
