package attention

import (
	"sync"
	"unsafe"

	"github.com/quoin/quoin/internal/linalg"
)

// pools recycles one kind of scratch space, for float32 and for float64, so
// that repeated calls allocate nothing.
type pools [2]sync.Pool

func poolOf[T Float](p *pools) *sync.Pool { return &p[sizeOf[T]()/8] }

func borrow[Scratch any](pool *sync.Pool) *Scratch {
	if s, ok := pool.Get().(*Scratch); ok {
		return s
	}
	return new(Scratch)
}

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

func bytesOf[E Float | int64 | byte](xs []E) int64 {
	return int64(len(xs)) * int64(unsafe.Sizeof(E(0)))
}

// resize gives *buffer n elements, whose contents are arbitrary.
func resize[T Float](buffer *[]T, n int) []T {
	if cap(*buffer) < n {
		*buffer = linalg.Aligned[T](n + n/4)
	}
	*buffer = (*buffer)[:n]
	return *buffer
}

func reshape[T Float](buffer *[]T, rows, cols int) linalg.Matrix[T] {
	return linalg.RowMajor(rows, cols, resize(buffer, rows*cols))
}

// gather copies the given rows of m into a new matrix.
func gather[T Float](m linalg.Matrix[T], rows []int) linalg.Matrix[T] {
	picked := linalg.NewMatrix[T](len(rows), m.Cols)
	for i, row := range rows {
		copy(picked.Row(i), m.Row(row))
	}
	return picked
}

func pick[E any](xs []E, indices []int) []E {
	picked := make([]E, len(indices))
	for i, index := range indices {
		picked[i] = xs[index]
	}
	return picked
}

// sequence returns from, from+1, ..., to-1.
func sequence(from, to int) []int {
	xs := make([]int, to-from)
	for i := range xs {
		xs[i] = from + i
	}
	return xs
}

func convert[To, From Float](dst []To, src []From) {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = To(x)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
