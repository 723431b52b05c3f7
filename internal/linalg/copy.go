package linalg

var transposeKernel = newKernel(transposePlain[float32], transposePlain[float64])

// Copy copies src to dst, whose rows must be dense. Pass src.T() to transpose.
func Copy[T Float](dst, src Matrix[T]) {
	require(dst.Rows == src.Rows && dst.Cols == src.Cols && dst.denseRows() && dst.inBounds() && src.inBounds())
	if dst.Rows == 0 || dst.Cols == 0 {
		return
	}
	if src.denseRows() {
		for i := range dst.Rows {
			copy(dst.Row(i), src.Row(i))
		}
		return
	}
	var rows, cols int // the part that the kernel covers
	if src.RowStride == 1 {
		rows, cols = dst.Rows&^3, dst.Cols&^7
		pick[func(dst []T, dstStride int, src []T, srcStride, rows, cols int)](transposeKernel)(
			dst.Data, dst.RowStride, src.Data, src.ColStride, rows, cols)
	}
	for i := range dst.Rows {
		if i == rows {
			cols = 0
		}
		for j := cols; j < dst.Cols; j++ {
			dst.Data[i*dst.RowStride+j] = src.At(i, j)
		}
	}
}

// transposePlain fills rows by cols of dst, which are multiples of 4 and 8.
func transposePlain[T Float](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	for j := range cols {
		for i, x := range src[j*srcStride:][:rows] {
			dst[i*dstStride+j] = x
		}
	}
}
