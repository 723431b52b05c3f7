package reward

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"

	"github.com/quoin/quoin/internal/testenv"
)

func TestSelectivityReference(t *testing.T) {
	c := testenv.JSON[struct {
		On       []*float64
		Off      [][]*float64
		Expected struct {
			Total, Complete int
			Mean            float64 `json:"mean_margin"`
			Worst           float64 `json:"mean_worst_margin"`
			Best5           float64 `json:"top5_mean_margin"`
			TopFifth        float64 `json:"top20_rate"`
			Rates           []struct{ Pooled, Average, Minimum, Strict float64 }
		}
	}](t, "testdata/selectivity.json")
	on, off, want := failable(c.On).RawRowView(0), failable(c.Off...), c.Expected
	res := must(Selectivity(t.Context(), on, off, LowerIsBetter, &SelectivityOptions{Src: seeded(1)}))
	same(t, "the counts", []int{res.Total, res.Complete, res.Used}, []int{want.Total, want.Complete, want.Complete})
	near(t, "the mean margin", res.MeanMargin.Value, want.Mean, 1e-12)
	near(t, "the worst margin", res.WorstMargin.Value, want.Worst, 1e-12)
	near(t, "the best five", res.Best5.Value, want.Best5, 1e-12)
	near(t, "the top fifth", res.TopFifth.Value, want.TopFifth, 1e-12)
	for k, rates := range want.Rates {
		got := []float64{res.Pooled[k].Value, res.Average[k].Value, res.Minimum[k].Value, res.Strict[k].Value}
		near(t, "the rates' error", floats.Distance(got, []float64{rates.Pooled, rates.Average, rates.Minimum, rates.Strict}, 1), 0, 1e-12)
	}
	drawn := distuv.Binomial{N: 28, P: res.Strict[0].Value}
	near(t, "the chance of a draw up to the upper end", drawn.CDF(28*res.Strict[0].Upper+1e-9), 0.98, 0.02)

	order := seeded(2).Perm(len(on))
	on, off = pick(on, order), pickRows(off, order)
	floats.Scale(-1, on)
	off.Scale(-1, off)
	same(t, "the result of shuffled, negated rows", must(Selectivity(t.Context(), on, off, HigherIsBetter, &SelectivityOptions{Src: seeded(1)})), res)
}

func TestSelectivityIdentities(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rng, n, targets := seeded(rapid.Int().Draw(rt, "seed")), rapid.IntRange(1, 150).Draw(rt, "n"), rapid.IntRange(1, 6).Draw(rt, "targets")
		res := must(Selectivity(t.Context(), normals(rng, 1, n).RawRowView(0), normals(rng, n, targets), LowerIsBetter, &SelectivityOptions{Draws: new(0)}))
		for k := range res.Thresholds {
			strict, minimum, average, pooled := res.Strict[k].Value, res.Minimum[k].Value, res.Average[k].Value, res.Pooled[k].Value
			if strict > minimum || minimum > average || strict > pooled || targets == 1 && (strict != average || strict != pooled) {
				rt.Errorf("got %v, %v, %v and %v", strict, minimum, average, pooled)
			}
		}
	})
}

func TestDigitsOfCounts(t *testing.T) {
	rng, counts := seeded(1), make([]float64, 203)
	for i := range counts {
		counts[i] = float64(rng.IntN(1 << (1 + i/26)))
	}
	got := make([]float64, len(counts))
	for place, digit := range splitDigits(newBitsets(8, len(counts)), counts) {
		for i := range got {
			got[i] += float64(digit[i/64] >> (i % 64) & 1 << place)
		}
	}
	same(t, "the counts", got, counts)
}

func TestSelectivityOptions(t *testing.T) {
	on, off := []float64{-8.2, -8.2}, dense([][]float64{{-7.2, -9.2}, {-7.2, math.NaN()}})
	run := func(o SelectivityOptions) *SelectivityResult {
		return must(Selectivity(t.Context(), on, off, LowerIsBetter, &o))
	}
	complete, skipping := run(SelectivityOptions{}), run(SelectivityOptions{SkipFailed: true})
	same(t, "the rates at 1", []float64{complete.PerTarget[1][0].Value, complete.Strict[1].Value, skipping.Strict[1].Value}, []float64{1, 0, 0.5})
	same(t, "the counts", []int{skipping.Complete, skipping.Used, skipping.PerTarget[0][1].Denominator}, []int{1, 2, 1})
	near(t, "the standardized worst margin", run(SelectivityOptions{Means: []float64{-7.2, -7.2, -11.2}, StdDevs: []float64{0.5, 1, 2}}).WorstMargin.Value, 2, 0)
	on[0] = math.NaN()
	if none := run(SelectivityOptions{}); none.Strict[0].Defined || none.Minimum[0].Defined || none.Best5.Defined || none.MeanMargin.Reason == "" {
		t.Errorf("no complete candidate gives %+v", none)
	}
}
