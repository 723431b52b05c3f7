// Package check validates arguments, so that every package words its errors
// alike:
//
//	transport: source mass[3] is -0.2, want >= 0
//
// A check takes the name of the calling package and of the argument, and
// allocates nothing when it passes. NaN and the infinities fail every check on
// a number. Use cmp.Or to return the first failure of several.
package check

import (
	"fmt"
	"math"

	"golang.org/x/exp/constraints"

	"github.com/quoin/quoin"
)

// Number is any integer or floating-point type.
type Number interface {
	constraints.Integer | constraints.Float
}

// kindError matches one of the root's error values without repeating its text.
type kindError struct {
	kind, detail error
}

func (e *kindError) Error() string   { return e.detail.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.detail} }

// Errorf returns an error that reads "pkg: message" and wraps kind, one of the
// root package's values. The format may wrap a cause with %w.
func Errorf(pkg string, kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Errorf("%s: %w", pkg, fmt.Errorf(format, args...))}
}

// IsFinite reports whether x is neither NaN nor infinite.
func IsFinite[T Number](x T) bool {
	return math.Abs(float64(x)) <= math.MaxFloat64
}

// rejected words the failure of x to be what want describes.
func rejected[T Number](pkg, name string, x T, want string) error {
	if !IsFinite(x) {
		return Errorf(pkg, quoin.ErrNotFinite, "%s is %v, want a finite number", name, x)
	}
	return Errorf(pkg, quoin.ErrOutOfRange, "%s is %v, want %s", name, x, want)
}

// Finite requires that x be neither NaN nor infinite.
func Finite[T Number](pkg, name string, x T) error {
	if IsFinite(x) {
		return nil
	}
	return rejected(pkg, name, x, "")
}

// Positive requires x > 0.
func Positive[T Number](pkg, name string, x T) error {
	if x > 0 && IsFinite(x) {
		return nil
	}
	return rejected(pkg, name, x, "> 0")
}

// NonNegative requires x >= 0.
func NonNegative[T Number](pkg, name string, x T) error {
	return AtLeast(pkg, name, x, 0)
}

// AtLeast requires x >= low.
func AtLeast[T Number](pkg, name string, x, low T) error {
	if x >= low && IsFinite(x) {
		return nil
	}
	return rejected(pkg, name, x, fmt.Sprint(">= ", low))
}

// Within requires low <= x <= high.
func Within[T Number](pkg, name string, x, low, high T) error {
	if x >= low && x <= high && IsFinite(x) {
		return nil
	}
	return rejected(pkg, name, x, fmt.Sprintf("in [%v, %v]", low, high))
}

// Between requires low < x < high.
func Between[T Number](pkg, name string, x, low, high T) error {
	if x > low && x < high {
		return nil
	}
	return rejected(pkg, name, x, fmt.Sprintf("in (%v, %v)", low, high))
}
