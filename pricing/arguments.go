package pricing

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const pkg = "pricing"

// maxMagnitude keeps every sum and product of inputs finite.
const maxMagnitude = 1e50

func outOfRange(format string, args ...any) error {
	return check.Errorf(pkg, quoin.ErrOutOfRange, format, args...)
}

func unbuilt(typeName string) error {
	return check.Errorf(pkg, quoin.ErrShape, "%s is nil or was not made by this package", typeName)
}

// The next four have the shape that check.Each takes.

func checkShare(pkg, name string, x float64) error { return check.Within(pkg, name, x, 0, 1) }

func checkNumber(pkg, name string, x float64) error {
	return check.Within(pkg, name, x, -maxMagnitude, maxMagnitude)
}

func checkAmount(pkg, name string, x float64) error {
	return cmp.Or(check.NonNegative(pkg, name, x), check.Within(pkg, name, x, 0, maxMagnitude))
}

func checkScale(pkg, name string, x float64) error {
	return cmp.Or(check.Positive(pkg, name, x), check.Within(pkg, name, x, 1/maxMagnitude, maxMagnitude))
}

// checkOptional accepts nil, or else length elements that pass the rule.
func checkOptional(name string, xs []float64, length int, rule func(pkg, name string, x float64) error) error {
	if xs == nil {
		return nil
	}
	return cmp.Or(check.Len(pkg, name, len(xs), length), check.Each(pkg, name, xs, rule))
}

func checkNonincreasing(name string, xs []float64) error {
	for i := 1; i < len(xs); i++ {
		if xs[i] > xs[i-1] {
			return outOfRange("%s[%d] is %v, want at most the %v before it", name, i, xs[i], xs[i-1])
		}
	}
	return nil
}

func checkIncreasing(name string, xs []float64) error {
	for i := 1; i < len(xs); i++ {
		if xs[i] <= xs[i-1] {
			return outOfRange("%s[%d] is %v, want more than the %v before it", name, i, xs[i], xs[i-1])
		}
	}
	return nil
}

// checkSumsToOne accepts nil.
func checkSumsToOne(name string, xs []float64) error {
	if sum := floats.Sum(xs); xs != nil && !(math.Abs(sum-1) <= 1e-9) {
		return outOfRange("%s sum to %v, want 1", name, sum)
	}
	return nil
}

func checkLevel(level float64) error {
	return check.Between(pkg, "Level", cmp.Or(level, defaultLevel), 0, 1)
}

const defaultLevel = 0.95

// within says where in the arguments err was found.
func within(err error, format string, args ...any) error {
	return fmt.Errorf("%w, in %s", err, fmt.Sprintf(format, args...))
}

// orOnes returns xs, or n ones if it is nil.
func orOnes(xs []float64, n int) []float64 {
	if xs == nil {
		return slices.Repeat([]float64{1}, n)
	}
	return xs
}

// normalized returns a copy of orOnes that sums to 1.
func normalized(xs []float64, n int) []float64 {
	xs = orOnes(xs, n)
	return floats.ScaleTo(make([]float64, n), 1/floats.Sum(xs), xs)
}

// ratio is undefined where the quotient is not a finite number.
func ratio(numerator, denominator float64) quoin.Estimate {
	if quotient := numerator / denominator; check.IsFinite(quotient) {
		return quoin.Estimate{Value: quotient, Defined: true}
	}
	return quoin.Estimate{}
}

// firstTrue is sort.Search for rounds, which outgrow a 32-bit int.
func firstTrue(n int64, holds func(int64) bool) int64 {
	low, high := int64(0), n
	for low < high {
		if middle := low + (high-low)/2; holds(middle) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}
