package linalg

import (
	"unsafe"

	"gonum.org/v1/gonum/mat"
)

// A Matrix views a slice in place: element (i, j) is
// Data[i*RowStride+j*ColStride]. Strides are not negative.
type Matrix[T Float] struct {
	Rows, Cols           int
	RowStride, ColStride int
	Data                 []T
}

// RowMajor views data as rows that follow one another.
func RowMajor[T Float](rows, cols int, data []T) Matrix[T] {
	return Matrix[T]{rows, cols, cols, 1, data[:rows*cols]}
}

// FromDense views the elements of m.
func FromDense(m *mat.Dense) Matrix[float64] {
	raw := m.RawMatrix()
	return Matrix[float64]{raw.Rows, raw.Cols, raw.Stride, 1, raw.Data}
}

// T returns the transpose, which shares m's data.
func (m Matrix[T]) T() Matrix[T] {
	return Matrix[T]{m.Cols, m.Rows, m.ColStride, m.RowStride, m.Data}
}

// At returns element (i, j).
func (m Matrix[T]) At(i, j int) T { return m.Data[i*m.RowStride+j*m.ColStride] }

// Row returns row i of a matrix whose ColStride is 1.
func (m Matrix[T]) Row(i int) []T { return m.Data[i*m.RowStride:][:m.Cols] }

// Slice views rows [top, bottom) of columns [left, right).
func (m Matrix[T]) Slice(top, bottom, left, right int) Matrix[T] {
	require(0 <= top && top <= bottom && bottom <= m.Rows && 0 <= left && left <= right && right <= m.Cols)
	start := min(top*m.RowStride+left*m.ColStride, len(m.Data))
	return Matrix[T]{bottom - top, right - left, m.RowStride, m.ColStride, m.Data[start:]}
}

// RowRange views rows [top, bottom).
func (m Matrix[T]) RowRange(top, bottom int) Matrix[T] { return m.Slice(top, bottom, 0, m.Cols) }

// inBounds reports whether every element lies within Data.
func (m Matrix[T]) inBounds() bool {
	if m.Rows|m.Cols|m.RowStride|m.ColStride < 0 {
		return false
	}
	return m.Rows == 0 || m.Cols == 0 || (m.Rows-1)*m.RowStride+(m.Cols-1)*m.ColStride < len(m.Data)
}

// denseRows reports whether each row is contiguous.
func (m Matrix[T]) denseRows() bool { return m.ColStride == 1 || m.Cols <= 1 }

// leadsStream reports whether m is the dense start of much more data, which its
// reader will likely want next.
func (m Matrix[T]) leadsStream() bool {
	return m.RowStride == m.Cols && len(m.Data) >= 128<<10/sizeOf[T]()
}

// NewMatrix returns a row-major matrix of zeros, from [Aligned].
func NewMatrix[T Float](rows, cols int) Matrix[T] { return RowMajor(rows, cols, Aligned[T](rows*cols)) }

// Aligned returns n zeros that start on a cache line, where vector loads never
// straddle two lines.
func Aligned[T Float](n int) []T {
	const line = 64
	buffer := make([]T, n+line/sizeOf[T]())
	skip := int(-uintptr(unsafe.Pointer(&buffer[0]))%line) / sizeOf[T]()
	return buffer[skip : skip+n : skip+n]
}
