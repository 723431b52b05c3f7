package numeric

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

func TestBootstrapCountsAreMultinomial(t *testing.T) {
	const clusters, draws = 10, 20000
	last := make([]float64, draws)
	err := Bootstrap{Draws: draws, Seed: 1}.Run(t.Context(), clusters, func(_, draw int, counts []float64) {
		if last[draw] = counts[clusters-1]; floats.Sum(counts) != clusters {
			t.Errorf("draw %d is %v", draw, counts)
		}
	})
	if mean, variance := stat.MeanVariance(last, nil); err != nil || math.Abs(mean-1) > 0.03 || math.Abs(variance-0.9) > 0.04 {
		t.Errorf("a count has mean %g and variance %g, want 1 and 0.9 (%v)", mean, variance, err)
	}
}

func TestPercentiles(t *testing.T) {
	if lower, upper, dropped := Percentiles([]float64{10, math.NaN(), 0, math.Inf(1)}, 0.5); lower != 2.5 || upper != 7.5 || dropped != 2 {
		t.Errorf("got [%g, %g], with %d dropped", lower, upper, dropped)
	}
}
