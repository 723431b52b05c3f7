package privacy

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
)

var (
	usual = Budget{Epsilon: 1, Delta: 1e-6}
	unit  = Range{-1, 1}

	allCounters = []Counter{BLT, Tree, Honaker, SmoothBinary, SquareRoot, Rerun}
)

// usualMu is the μ of the usual budget at 0.99δ, from counters.json.
const usualMu = 0.23658890301606206

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 4)) }

func unitBounds(dim int) Bounds { return Bounds{Dim: dim, Norm: 1, Target: unit} }

// must and ok stop the tests on an error that no test is about.
func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// effort is a sample size, which -short cuts to a quarter.
func effort(full int) int {
	if testing.Short() {
		return full / 4
	}
	return full
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: error is %v, want %v", what, err, want)
	}
}

func wantRelative(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	wantWithin(t, what, got, want, tolerance*math.Abs(want))
}

func wantWithin(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v ± %.3g", what, got, want, tolerance)
	}
}

func wantVector(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if !floats.EqualApprox(got, want, tolerance) {
		t.Errorf("%s is %v, want %v ± %.3g", what, got, want, tolerance)
	}
}

// wantNoise requires independent errors of mean 0 and the given deviation. Like
// every statistical check here, it allows six standard errors.
func wantNoise(t *testing.T, what string, errs []float64, deviation float64) {
	t.Helper()
	n := float64(len(errs))
	wantWithin(t, what+": the mean", floats.Sum(errs)/n, 0, 6*deviation/math.Sqrt(n))
	wantRelative(t, what+": the variance", floats.Dot(errs, errs)/n, deviation*deviation, 6*math.Sqrt(2/n))
}
