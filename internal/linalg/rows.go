package linalg

import "runtime"

var addRowsKernel = newKernel(addRowsPlain[float32], addRowsPlain[float64])

// AddRows adds weights[k] times row sources[k] of x to row targets[k] of dst, for
// each k in turn: a sparse matrix times x. It suits short rows that are not in the
// cache. All rows must be dense.
func AddRows[T Float](dst, x Matrix[T], targets, sources []int32, weights []T) {
	require(len(targets) == len(sources) && len(weights) == len(sources) && dst.Cols == x.Cols)
	require(dst.denseRows() && x.denseRows() && dst.inBounds() && x.inBounds())
	for k, source := range sources {
		require(uint(source) < uint(x.Rows) && uint(targets[k]) < uint(dst.Rows))
	}
	if x.Cols > 0 {
		pick[func(dst []T, dstStride int, x []T, xStride, cols int, targets, sources []int32, weights []T)](addRowsKernel)(
			dst.Data, dst.RowStride, x.Data, x.RowStride, x.Cols, targets, sources, weights)
	}
}

func addRowsPlain[T Float](dst []T, dstStride int, x []T, xStride, cols int, targets, sources []int32, weights []T) {
	const batch = 64
	axpy := pick[func(alpha T, x, y []T)](axpyKernel)
	for begin := 0; begin < len(sources); begin += batch {
		some := sources[begin:min(begin+batch, len(sources))]
		// Go has no prefetch. A tight loop of loads lets the misses overlap.
		var touched T
		for _, source := range some {
			touched += x[int(source)*xStride] + x[int(source)*xStride+cols-1]
		}
		runtime.KeepAlive(touched)
		for k, source := range some {
			axpy(weights[begin+k], x[int(source)*xStride:][:cols], dst[int(targets[begin+k])*dstStride:][:cols])
		}
	}
}
