package table

import (
	"fmt"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/array"
)

// ReadMatrix reads a table of numbers, with or without a header, or a .npy
// array of one or two axes. One axis is a column. Infinities are allowed.
func ReadMatrix(path string) (*mat.Dense, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if array.IsNPY(data) {
		a, err := array.Decode(path, data)
		if err != nil {
			return nil, err
		}
		if len(a.Shape) > 2 {
			return nil, fmt.Errorf("%s: the array has shape %v, want one or two axes", path, a.Shape)
		}
		values := array.Values[float64](a)
		return mat.NewDense(a.Shape[0], len(values)/a.Shape[0], values), nil
	}
	text, err := decode(path, data)
	if err != nil {
		return nil, err
	}
	t, err := parseTable(path, text, false)
	if err != nil {
		return nil, err
	}
	return t.matrix(t.number)
}

// ReadVector reads one column or one row of numbers, as [ReadMatrix] does.
func ReadVector(path string) ([]float64, error) {
	m, err := ReadMatrix(path)
	if err != nil {
		return nil, err
	}
	rows, cols := m.Dims()
	if rows == 1 || cols == 1 {
		return m.RawMatrix().Data, nil
	}
	// Two columns of digits, where one is wanted, are cut at decimal commas.
	if text, err := ReadText(path); err == nil && cols == 2 {
		if t, err := parseTable(path, "value\n"+text, true); err == nil && len(t.Header) == 1 && t.Len() == rows {
			return t.Floats("value")
		}
	}
	return nil, fmt.Errorf("%s: the table is %d by %d, want one column of numbers", path, rows, cols)
}

// ReadArray reads a .npy array, or a table of numbers as an array of two axes.
func ReadArray(path string) (*array.Array, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if array.IsNPY(data) {
		return array.Decode(path, data)
	}
	m, err := ReadMatrix(path)
	if err != nil {
		return nil, err
	}
	rows, cols := m.Dims()
	return &array.Array{Shape: []int{rows, cols}, Double: m.RawMatrix().Data}, nil
}
