// Package array reads and writes NumPy's .npy files.
package array

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"
)

// Float is an element type of an array.
type Float interface{ float32 | float64 }

// An Array has at least one axis and one element, and its last axis runs fastest.
// Its elements are in Single if the file held float32, and in Double otherwise.
type Array struct {
	Shape  []int
	Single []float32
	Double []float64
}

// Values returns the elements of a, converted if they are not of type T.
func Values[T Float](a *Array) []T {
	if a.Single != nil {
		return convert[T](a.Single)
	}
	return convert[T](a.Double)
}

func convert[To Float, From Float | int32 | int64 | uint8](from []From) []To {
	if same, ok := any(from).([]To); ok {
		return same
	}
	to := make([]To, len(from))
	for i, x := range from {
		to[i] = To(x)
	}
	return to
}

// IsNPY reports whether data starts as a .npy file does.
func IsNPY(data []byte) bool { return bytes.HasPrefix(data, npy.Magic[:]) }

// Read reads an array of floats or integers, in either order of axes and bytes.
func Read(path string) (*Array, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Decode(path, data)
}

// Decode is [Read] for a file already in memory.
func Decode(path string, data []byte) (*Array, error) {
	header, body, err := splitHeader(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	a := &Array{Shape: header.Descr.Shape}
	switch kind := strings.Trim(header.Descr.Type, "'\"<>|="); kind {
	case "f4":
		a.Single, err = elements[float32, float32](header, body)
	case "f8":
		a.Double, err = elements[float64, float64](header, body)
	case "i4":
		a.Double, err = elements[float64, int32](header, body)
	case "i8":
		a.Double, err = elements[float64, int64](header, body)
	case "u1":
		a.Double, err = elements[float64, uint8](header, body)
	default:
		err = fmt.Errorf("the elements have type %.40q, want float32 or float64", kind)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

func splitHeader(data []byte) (header npy.Header, body []byte, err error) {
	if !IsNPY(data) {
		return header, nil, errors.New("this is not a .npy file")
	}
	// npyio trusts the header: it allocates the stated length, and panics on
	// some damaged text.
	damaged := errors.New("the .npy header is damaged")
	if len(data) < 12 || data[6] > 1 && int64(binary.LittleEndian.Uint32(data[8:])) > int64(len(data)) {
		return header, nil, damaged
	}
	defer func() {
		if recover() != nil {
			err = damaged
		}
	}()
	rest := bytes.NewReader(data)
	reader, err := npy.NewReader(rest)
	if err != nil {
		return header, nil, fmt.Errorf("%w: %w", damaged, err)
	}
	return reader.Header, data[len(data)-rest.Len():], nil
}

func elements[To Float, From Float | int32 | int64 | uint8](header npy.Header, body []byte) ([]To, error) {
	shape := header.Descr.Shape
	if len(shape) == 0 || slices.Min(shape) < 1 {
		return nil, fmt.Errorf("the array has shape %v, which is empty", shape)
	}
	count := 1.0
	for _, n := range shape {
		count *= float64(n)
	}
	if want := count * float64(binary.Size(From(0))); want != float64(len(body)) {
		return nil, fmt.Errorf("%d bytes of data, want %.0f for shape %v", len(body), want, shape)
	}
	var order binary.ByteOrder = binary.LittleEndian
	if strings.Contains(header.Descr.Type, ">") {
		order = binary.BigEndian
	}
	values := make([]From, int(count))
	if _, err := binary.Decode(body, order, values); err != nil {
		return nil, err
	}
	if header.Descr.Fortran {
		return reverseAxes(convert[To](values), shape), nil
	}
	return convert[To](values), nil
}

// reverseAxes reorders elements whose first axis runs fastest.
func reverseAxes[T Float](values []T, shape []int) []T {
	reordered := make([]T, len(values))
	for from, x := range values {
		to := 0
		for _, n := range shape {
			to, from = to*n+from%n, from/n
		}
		reordered[to] = x
	}
	return reordered
}

// Write saves values as an array of the given shape. npyio's writer takes no
// shape for a flat slice.
func Write[T Float](path string, shape []int, values []T) error {
	var axes strings.Builder
	for _, n := range shape {
		fmt.Fprintf(&axes, "%d, ", n)
	}
	header := fmt.Sprintf("{'descr': '<f%d', 'fortran_order': False, 'shape': (%s), }", binary.Size(T(0)), &axes)
	const prefix, alignment = 10, 64
	header += strings.Repeat(" ", alignment-1-(prefix+len(header))%alignment) + "\n"
	data := binary.LittleEndian.AppendUint16(append(npy.Magic[:], 1, 0), uint16(len(header)))
	data, err := binary.Append(append(data, header...), binary.LittleEndian, values)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
