package pricing_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

func scalesOf(rows ...[]float64) *pricing.Scales {
	return &pricing.Scales{Yes: mat.NewDense(len(rows), len(rows[0]), slices.Concat(rows...))}
}

func TestScalesMatchReference(t *testing.T) {
	reference := testenv.JSON[struct {
		Misranking []struct {
			Yes        [][]float64 `json:"yes_probability_by_rater_and_level"`
			Misranking float64
		}
		Rate []struct {
			Better []float64 `json:"p_better"`
			Worse  []float64 `json:"p_worse"`
			Shares []float64
			Rate   float64
		}
	}](t, "testdata/ratings.json")
	for _, c := range reference.Misranking {
		near(t, "misranking", must(scalesOf(c.Yes...).Misranking(t.Context())), c.Misranking, 1e-14)
	}
	for _, c := range reference.Rate {
		s := &pricing.Scales{Yes: mat.DenseCopyOf(scalesOf(c.Worse, c.Better).Yes.T())}
		near(t, "rate", must(s.Rate(t.Context(), c.Shares, nil)).Value, c.Rate, 1e-11)
	}
}

func rateAdaptively(quality []float64, raters int, noise float64, rng *rand.Rand) float64 {
	scores := make([]float64, len(quality))
	for i := range scores {
		scale := must(pricing.NewAdaptiveScale(noise))
		for range raters {
			_ = scale.Answer(quality[i]+noise*rng.NormFloat64() >= scale.Threshold())
		}
		scores[i] = scale.Score().Value
	}
	return must(pricing.Misranking(quality, scores)).Value
}

func midpoints(n int) []float64 {
	points := evenly(n)
	for i := range points {
		points[i] -= 0.5 / float64(n)
	}
	return points
}

func TestScaleTable(t *testing.T) {
	for raters, want := range map[int][]float64{
		3:  {0.228306, 0.193412, 0.202488, 0.124633, 0.062072},
		7:  {0.158797, 0.131397, 0.127097, 0.062072, 0.003421},
		15: {0.111268, 0.091028, 0.083415, 0.030792, 0},
	} {
		design := func(d pricing.ScaleDesign) *pricing.Scales {
			return must(pricing.NewScales(t.Context(), 1024, raters, &pricing.ScaleOptions{Design: d}))
		}
		for i, s := range []*pricing.Scales{design(pricing.Linear), design(pricing.BestSingle), must(design(pricing.Linear).Split()), design(pricing.Steps)} {
			near(t, fmt.Sprint(raters, " raters, column ", i), must(s.Misranking(t.Context())), want[i], 5e-7)
		}
		near(t, "adaptive", rateAdaptively(midpoints(1024), raters, 0, rand.New(rand.NewPCG(1, 1))), want[4], 5e-7)
	}
}

func TestNoisyRaters(t *testing.T) {
	if testing.Short() {
		t.Skip("simulates 60,000 ratings")
	}
	got := rateAdaptively(midpoints(4000), 15, 0.1, rand.New(rand.NewPCG(1, 1)))
	near(t, "adaptive", got, 0.039, 0.003)
	t.Logf("adaptive %.4f", got)
	for want, threshold := range map[float64]func(int) float64{0.126: func(int) float64 { return 0.5 }, 0.069: func(i int) float64 { return float64(i+1) / 16 }} {
		yes, quality := mat.NewDense(15, 1024, nil), midpoints(1024)
		yes.Apply(func(rater, level int, _ float64) float64 {
			return math.Erfc((threshold(rater)-quality[level])/0.1/math.Sqrt2) / 2
		}, yes)
		got := must((&pricing.Scales{Yes: yes}).Misranking(t.Context()))
		near(t, "fixed questions", got, want, 0.003)
		t.Logf("fixed %.4f", got)
	}
}

func TestAdaptiveScaleSurvivesContradiction(t *testing.T) {
	for _, noise := range []float64{0, 1e-300, 1e-4, 100} {
		scale := must(pricing.NewAdaptiveScale(noise))
		for i := range 1200 {
			_ = scale.Answer(i%400 < 200)
		}
		var restored pricing.AdaptiveScale
		if err := restored.UnmarshalBinary(must(scale.MarshalBinary())); err != nil || restored != *scale {
			t.Errorf("noise %v: the copy differs (%v)", noise, err)
		}
		near(t, "score", scale.Score().Value, 0.5, 0.5)
		testenv.NoAllocs(t, func() { _ = scale.Answer(true) })
	}
}

func TestRateAtItsLimits(t *testing.T) {
	rate := func(s *pricing.Scales) float64 { return must(s.Rate(t.Context(), nil, nil)).Value }
	near(t, "a step", rate(scalesOf([]float64{0, 1})), math.Inf(1), 0)
	near(t, "no signal", rate(scalesOf([]float64{0.4, 0.4})), 0, 1e-15)
	near(t, "only ties", rate(scalesOf([]float64{0, 0.75})), math.Log(4), 1e-15)
	near(t, "a step and a coin", rate(scalesOf([]float64{0, 1}, []float64{0.5, 0.5})), math.Ln2, 1e-15)
	near(t, "split", rate(must(scalesOf([]float64{0.6, 0.7}, []float64{0.6, 0.7}).Split())), 0.0246380, 5e-8)
}

func TestSplitNeverSlowsTheRate(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		row := func() []float64 {
			a, b := rapid.IntRange(0, 32).Draw(t, "a"), rapid.IntRange(0, 32).Draw(t, "b")
			return []float64{float64(min(a, b)) / 32, float64(max(a, b)) / 32}
		}
		s := scalesOf(row(), row(), row())
		if before, after := must(s.Rate(ctx, nil, nil)), must(must(s.Split()).Rate(ctx, nil, nil)); !(after.Value >= before.Value-1e-12) {
			t.Errorf("rate fell from %v to %v", before, after)
		}
	})
}

func TestBestSingleEqualizesRates(t *testing.T) {
	for _, exposure := range [][]float64{nil, {1, 1, 1, 1, 1}, {1, 2, 5, 0.3, 40}} {
		s := must(pricing.NewScales(t.Context(), 5, 1, &pricing.ScaleOptions{Design: pricing.BestSingle, Exposure: exposure}))
		want := must(s.Rate(t.Context(), nil, exposure)).Value
		if exposure == nil || exposure[1] == 1 {
			near(t, "rate", want, -2*math.Log(math.Cos(math.Pi/8)), 1e-12)
			continue
		}
		for i := range 4 {
			near(t, "rate of a pair", must(scalesOf(s.Yes.RawRowView(0)[i:i+2]).Rate(t.Context(), nil, exposure[i:i+2])).Value, want, 1e-10)
		}
	}
}

func TestWeightedLevels(t *testing.T) {
	s := scalesOf([]float64{0, 0, 1})
	s.Weights = []float64{1, 2, 5}
	near(t, "misranking", must(s.Misranking(t.Context())), 0.5*2/(2+5+10), 1e-15)
	steps := must(pricing.NewScales(t.Context(), 3, 1, &pricing.ScaleOptions{Weights: s.Weights}))
	if !mat.Equal(steps.Yes, s.Yes) {
		t.Errorf("the step is %v, want it at the median item", steps.Yes.RawRowView(0))
	}
}

func TestMisrankingMatchesAllPairs(t *testing.T) {
	near(t, "equal scores", must(pricing.Misranking([]float64{1, 2, 3}, []float64{5, 5, 5})).Value, 0.5, 0)
	rapid.Check(t, func(t *rapid.T) {
		var quality, scores []float64
		var wrong, pairs float64
		for _, code := range rapid.SliceOfN(rapid.IntRange(0, 24), 1, 40).Draw(t, "items") {
			q, score := float64(code/5), float64(code%5)
			for i := range quality {
				if quality[i] != q {
					pairs++
					wrong += 0.5 - 0.5*max(-1, min(1, (q-quality[i])*(score-scores[i])))
				}
			}
			quality, scores = append(quality, q), append(scores, score)
		}
		if got := must(pricing.Misranking(quality, scores)); got.Defined != (pairs > 0) || got.Defined && got.Value != wrong/pairs {
			t.Errorf("got %v, want %v/%v", got, wrong, pairs)
		}
	})
}
