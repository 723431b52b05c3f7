package sampling

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const pkg = "sampling"

// maxElements bounds every table of numbers that a call allocates.
const maxElements = 1 << 27

// valueOr returns what an optional setting holds, or its default.
func valueOr[T comparable](setting *T, otherwise T) T {
	if setting == nil {
		return otherwise
	}
	return *setting
}

// checkCount requires 1 <= count <= limit.
func checkCount(name string, count int, limit int64) error {
	if err := check.Positive(pkg, name, count); err != nil {
		return err
	}
	return check.Limit(pkg, name, limit, count)
}

// checkWeights requires numbers that can be scaled to a distribution.
func checkWeights(name string, weights []float64) error {
	if err := check.Each(pkg, name, weights, check.NonNegative); err != nil {
		return err
	}
	if total := floats.Sum(weights); total < 0x1p-1022 || !check.IsFinite(total) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the sum of %s is %v, want a positive number", name, total)
	}
	return nil
}

// normalized returns count weights scaled to sum to 1. Nil means equal weights.
func normalized(name string, weights []float64, count int) ([]float64, error) {
	if weights == nil {
		weights = slices.Repeat([]float64{1}, count)
	}
	if err := check.Len(pkg, name, len(weights), count); err != nil {
		return nil, err
	}
	if err := checkWeights(name, weights); err != nil {
		return nil, err
	}
	return floats.ScaleTo(make([]float64, count), 1/floats.Sum(weights), weights), nil
}

// notMade is the error of a method whose receiver did not come from maker.
func notMade(maker string) error {
	return check.Errorf(pkg, quoin.ErrShape, "the receiver is nil or zero, want one from %s", maker)
}

// during says where err arose, such as at which step, and keeps its kind.
func during(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (%s)", err, fmt.Sprintf(format, args...))
}

// failed wraps the error that a user's callback returned.
func failed(callback string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", pkg, callback, err)
}
