package reward

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/testenv"
)

type oracleReference struct {
	Synthetic struct {
		Scores   [][]*float64
		Target   []int
		Family   []string
		Expected struct {
			Disagreement []*float64
			Family       []*float64 `json:"family_disagreement"`
			Tier         []string
			Pooled       map[string]*float64
			ByTarget     map[string]*float64 `json:"by_target"`
			Dependent    float64             `json:"oracle_dependent"`
		}
	}
	GenEval struct {
		Spearman float64
		Sizes    []int     `json:"tier_size"`
		Outcomes []float64 `json:"tier_outcome"`
	}
}

var threeOracles = []Oracle{{"a", "physics"}, {"b", "learned"}, {"c", "learned"}}

func TestDisagreementReference(t *testing.T) {
	c := testenv.JSON[oracleReference](t, "testdata/oracles.json").Synthetic
	for pooled, want := range map[bool]map[string]*float64{true: c.Expected.Pooled, false: c.Expected.ByTarget} {
		res := must(Disagreement(t.Context(), failable(c.Scores...), threeOracles, &DisagreementOptions{Targets: names(c.Target), Pooled: pooled}))
		for name, got := range map[string]quoin.Estimate{
			"complete": res.Complete, "any_pass": res.AnyPass, "all_pass": res.AllPass, "mean_score": res.MeanScore, "worst_score": res.WorstScore,
			"median_disagreement": res.MedianSpread, "median_disagreement_gated": res.MedianSpreadPassing,
		} {
			matches(t, name, got, want[name], 1e-12)
		}
		near(t, "the oracle-dependent share", res.OracleDependent.Value, c.Expected.Dependent, 1e-12)
		near(t, "the mean of the oracles", (res.OracleMeans[0].Value+res.OracleMeans[1].Value+res.OracleMeans[2].Value)/3, res.MeanScore.Value, 1e-12)
		for i, tier := range c.Expected.Tier {
			same(t, "a tier", res.Tiers[i].String(), tier)
			matches(t, "a spread", res.Spreads[i], c.Expected.Disagreement[i], 0)
			matches(t, "a spread of families", res.FamilySpreads[i], c.Expected.Family[i], 1e-12)
		}
	}
}

func TestCalibrationOnRealData(t *testing.T) {
	var scores [][]float64
	var outcomes []float64
	var captions []string
	for _, r := range readRecords(t, "geneval_counts.csv") {
		if slices.Contains(r[11:16], "") {
			continue
		}
		var row []float64
		for _, cell := range r[11:16] {
			row = append(row, (must(strconv.ParseFloat(cell, 64))-1)/3)
		}
		scores, outcomes, captions = append(scores, row[:3]), append(outcomes, round12((row[3]+row[4])/2)), append(captions, r[1])
	}
	want := testenv.JSON[oracleReference](t, "testdata/oracles.json").GenEval
	res := must(Disagreement(t.Context(), dense(scores), threeOracles, &DisagreementOptions{Targets: captions}))
	c := must(res.Calibrate(t.Context(), outcomes, []float64{0.05, 0.25}, &BootstrapOptions{Src: seeded(1)}))
	t.Log(c.Spearman, c.Outcomes)
	near(t, "Spearman", c.Spearman.Value, want.Spearman, 1e-12)
	for k, tier := range c.Outcomes {
		near(t, "a tier's outcome", tier.Value, want.Outcomes[k], 1e-12)
		same(t, "its size", tier.Denominator, want.Sizes[k])
	}
	same(t, "holding", c.Holds, true)
}

func TestCalibration(t *testing.T) {
	rng := seeded(1)
	scores, noise := normals(rng, 300, 3), normals(rng, 1, 300).RawRowView(0)
	opts := DisagreementOptions{PassMark: new(-10.0)}
	res := must(Disagreement(t.Context(), scores, threeOracles, &opts))
	spreads, outcomes := make([]float64, 300), make([]float64, 300)
	for i, spread := range res.Spreads {
		spreads[i], outcomes[i] = spread.Value, math.Round(noise[i]-2*spread.Value)
	}
	calibrate := func(res *DisagreementResult, outcomes []float64) *Calibration {
		return must(res.Calibrate(t.Context(), outcomes, nil, &BootstrapOptions{Src: seeded(2), Draws: new(300)}))
	}
	c := calibrate(res, outcomes)
	near(t, "Spearman", c.Spearman.Value, stat.Correlation(numeric.Ranks(spreads), numeric.Ranks(outcomes), nil), 1e-12)
	near(t, "its interval's width", c.Spearman.Upper-c.Spearman.Lower, 3.92*1.06*(1-c.Spearman.Value*c.Spearman.Value)/math.Sqrt(300), 0.03)
	same(t, "the tertiles' sizes", []int{c.Outcomes[0].Denominator, c.Outcomes[1].Denominator}, []int{100, 100})
	same(t, "which hold", []bool{c.Holds, calibrate(res, spreads).Holds, calibrate(res, make([]float64, 300)).Holds}, []bool{true, false, false})

	order := rng.Perm(300)
	shuffled := must(Disagreement(t.Context(), pickRows(scores, order), threeOracles, &opts))
	same(t, "the calibration of shuffled rows", calibrate(shuffled, pick(outcomes, order)), c)
	res.Spreads, res.FamilySpreads, res.Tiers = pick(res.Spreads, order), pick(res.FamilySpreads, order), pick(res.Tiers, order)
	same(t, "the result of shuffled rows", shuffled, res)

	opts.Calibration = c
	calibrated := must(Disagreement(t.Context(), scores, threeOracles, &opts))
	same(t, "the warnings", calibrated.Warnings, nil)
	same(t, "the top tier's size", len(slices.DeleteFunc(calibrated.Tiers, func(tier Tier) bool { return tier != HighConfidence })), 100)
	same(t, "the warnings off the panel", must(Disagreement(t.Context(), scores, []Oracle{{Name: "a"}, {Name: "b"}, {Name: "z"}}, &opts)).Warnings, []Warning{Uncalibrated, OffPanel})
}

func TestOracleWarnings(t *testing.T) {
	scores := dense([][]float64{{0.9, 0.6, 0.7}, {0.1, 0.6, 0.7}, {math.NaN(), 0.6, 0.7}, {0.9, 0.6, math.NaN()}})
	for _, c := range []struct {
		panel, optimized []Oracle
		warnings         []Warning
		independentPass  *float64
	}{
		{threeOracles, nil, nil, nil},
		{threeOracles, []Oracle{{Name: "a"}}, []Warning{OptimizedJudge}, new(0.75)},
		{threeOracles, []Oracle{{Name: "b"}}, []Warning{OptimizedJudge, SharedFamily}, new(0.5)},
		{threeOracles, []Oracle{{"x", "physics"}, {"y", "learned"}}, []Warning{SharedFamily, NoIndependentFamily}, nil},
		{[]Oracle{{"a", "f"}, {"b", "f"}, {"c", "f"}}, []Oracle{{"x", "g"}}, []Warning{SingleFamily}, new(0.25)},
	} {
		res := must(Disagreement(t.Context(), scores, c.panel, &DisagreementOptions{OptimizedAgainst: c.optimized}))
		same(t, "the warnings", res.Warnings, append(c.warnings, Uncalibrated))
		same(t, "having a spread of families", res.FamilySpreads[0].Defined, !slices.Contains(c.warnings, SingleFamily))
		matches(t, "all-pass among the independent", res.IndependentPass, c.independentPass, 0)
	}
	failed := must(Disagreement(t.Context(), scores.Slice(2, 4, 0, 3), threeOracles, nil))
	same(t, "a result with no complete item", []quoin.Estimate{failed.AllPass, failed.MeanScore, failed.OracleDependent}, []quoin.Estimate{estimateOf(0), {}, {}})
}

func TestOptimismOfBestOfSixteen(t *testing.T) {
	const items = 20000
	rng, scores := seeded(1), mat.NewDense(items, 3, nil)
	for i := range items {
		for k := range 16 {
			quality := rng.NormFloat64()
			if own := quality + rng.NormFloat64(); k == 0 || own > scores.At(i, 0) {
				scores.SetRow(i, []float64{own, quality + rng.NormFloat64(), quality + rng.NormFloat64()})
			}
		}
	}
	near(t, "optimism", must(Disagreement(t.Context(), scores, threeOracles, &DisagreementOptions{OptimizedAgainst: threeOracles[:1]})).Optimism.Value, 1.2487, 0.025)
}
