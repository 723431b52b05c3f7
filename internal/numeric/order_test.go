package numeric

import (
	"math"
	"slices"
	"testing"

	"golang.org/x/exp/stats"
	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"
)

func TestOrderStatistics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.Float64Range(-100, 100), rapid.SampledFrom([]float64{-1, 0, 2}))
		values := rapid.SliceOfN(value, rapid.IntRange(1, 200).Draw(t, "least"), 300).Draw(t, "values")
		q, sum := rapid.Float64Range(0, 1).Draw(t, "q"), SymmetricSum(values)
		if want, got := stats.Quantiles(values, q)[0], Quantile(values, q); math.Abs(got-want) > 1e-10 {
			t.Errorf("the quantile is %v, want %v", got, want)
		}
		slices.Sort(values)
		if again := SymmetricSum(values); again != sum || math.Abs(sum-floats.SumCompensated(values)) > 1e-11 {
			t.Errorf("the sums are %v and %v, want %v", sum, again, floats.SumCompensated(values))
		}
	})
}
