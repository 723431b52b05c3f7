package check

import (
	"fmt"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

// Each applies a check such as [Finite] to every element of xs, and names the
// index of the first that fails.
func Each[T Number](pkg, name string, xs []T, rule func(pkg, name string, x T) error) error {
	for i, x := range xs {
		if rule(pkg, name, x) != nil {
			return rule(pkg, fmt.Sprintf("%s[%d]", name, i), x)
		}
	}
	return nil
}

// Len requires that the argument have exactly want elements.
func Len(pkg, name string, got, want int) error {
	if got == want {
		return nil
	}
	return Errorf(pkg, quoin.ErrShape, "%s has length %d, want %d", name, got, want)
}

// NotEmpty requires that the argument have an element.
func NotEmpty(pkg, name string, length int) error {
	if length > 0 {
		return nil
	}
	return Errorf(pkg, quoin.ErrShape, "%s is empty", name)
}

// NotNil requires an interface, pointer or function that is not nil. It also
// catches a nil pointer stored in an interface.
func NotNil[T any](pkg, name string, x T) error {
	v := reflect.ValueOf(x)
	if kind := v.Kind(); kind == reflect.Invalid || (kind == reflect.Pointer || kind == reflect.Func) && v.IsNil() {
		return Errorf(pkg, quoin.ErrShape, "%s is nil", name)
	}
	return nil
}

// Limit requires that the product of the non-negative factors be at most
// limit. The product cannot overflow, so call it before allocating.
func Limit(pkg, name string, limit int64, factors ...int) error {
	if slices.Contains(factors, 0) {
		return nil
	}
	product, room := 1.0, limit
	for _, f := range factors {
		product *= float64(f)
		room /= int64(f)
	}
	if room >= 1 {
		return nil
	}
	return Errorf(pkg, quoin.ErrTooLarge, "%s is %.0f, over the limit of %d", name, product, limit)
}

// Matrix requires a matrix with at least one element, all of them finite.
func Matrix(pkg, name string, m mat.Matrix) error {
	if err := NotNil(pkg, name, m); err != nil {
		return err
	}
	rows, cols := m.Dims()
	if err := NotEmpty(pkg, name, min(rows, cols)); err != nil {
		return err
	}
	row := make([]float64, cols)
	for i := range rows {
		for j, x := range mat.Row(row, i, m) {
			if !IsFinite(x) {
				return Finite(pkg, fmt.Sprintf("%s[%d,%d]", name, i, j), x)
			}
		}
	}
	return nil
}
