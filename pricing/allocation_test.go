package pricing_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/interp"

	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

func noIntervals() *pricing.AllocationOptions {
	return &pricing.AllocationOptions{Resamples: new(0), Src: rand.NewPCG(1, 1)}
}

func meanWelfare(t *testing.T, p *pricing.Population, program pricing.Program) float64 {
	return must(p.Welfare(t.Context(), program, noIntervals())).Mean.Value
}

func improve(p pricing.Program, spend float64) pricing.Program {
	p.Improvement += spend / 100
	return p
}
func widen(p pricing.Program, spend float64) pricing.Program { p.Capacity += spend / 300; return p }
func enlarge(p pricing.Program, spend float64) pricing.Program {
	p.Transfer += spend / p.Capacity
	return p
}

// normalPeople has predictions with an R² of one half.
func normalPeople(n int, seed uint64) *pricing.Population {
	p, rng := &pricing.Population{}, rand.New(rand.NewPCG(seed, 1))
	for range n {
		predicted := 10 + rng.NormFloat64()
		p.Predictions, p.Outcomes = append(p.Predictions, predicted), append(p.Outcomes, predicted+rng.NormFloat64())
	}
	return p
}

func TestAllocationMatchesReference(t *testing.T) {
	reference := testenv.JSON[struct {
		Outcome, Prediction []float64
		CRRA, Gaussian      []map[string]float64
	}](t, "testdata/allocation.json")
	p := &pricing.Population{Outcomes: reference.Outcome, Predictions: reference.Prediction}
	for _, c := range reference.CRRA {
		program := pricing.Program{Capacity: c["served"] / 40, Benefit: pricing.CashTransfer, Transfer: 0.5, RiskAversion: 2, Improvement: c["theta"]}
		w := must(p.Welfare(t.Context(), program, nil))
		near(t, "welfare", w.Mean.Value, c["mean_welfare"], 1e-12)
		near(t, "ratio to random", w.OverRandom.Value, c["ratio_to_random"], 1e-12)
		var curve interp.PiecewiseLinear
		_ = curve.Fit(w.Capacities, w.Curve)
		program.Capacity = 0.333
		near(t, "curve", curve.Predict(0.333), meanWelfare(t, p, program), 1e-12)
	}
	for _, c := range reference.Gaussian {
		program := pricing.Program{Capacity: c["alpha"], WorstOffShare: c["beta"]}
		near(t, "Gaussian recall", must(program.GaussianRecall(c["r2"])), c["recall"], 1e-12)
		near(t, "at R² = 0", must(program.GaussianRecall(0)), c["alpha"], 1e-15)
		near(t, "near R² = 1", must(program.GaussianRecall(1-1e-15)), min(1, c["alpha"]/c["beta"]), 1e-7)
	}
}

func TestVietnamHouseholds(t *testing.T) {
	p := &pricing.Population{}
	for _, row := range realRows(t, "vietnam_households.csv") {
		p.Outcomes, p.Predictions = append(p.Outcomes, parse(row[6])), append(p.Predictions, parse(row[7]))
	}
	for capacity, want := range map[float64][]float64{
		0.05: {0.150959, 0.187615, 5.298, 0.01467, 0.184566, 13.34},
		0.1:  {0.247706, 0.310259, 3.053, 0.02997, 0.323425, 5.968},
		0.2:  {0.438699, 0.522936, 1.928, 0.04648, 0.532333, 2.856},
	} {
		program := pricing.Program{Capacity: capacity}
		w := must(p.Welfare(t.Context(), program, noIntervals()))
		r := must(p.AccessRatio(t.Context(), program, 0.1, 0.1, noIntervals()))
		near(t, "R²", w.RSquared.Value, 0.428568, 5e-7)
		near(t, "recall", w.Recall.Value, want[0], 5e-7)
		near(t, "recall after", w.Recall.Value*(1+r.SecondGain.Value/w.Mean.Value), want[1], 5e-7)
		near(t, "ratio", r.Ratio.Value, want[2], 5e-4)
		// The reference may lie further along a flat stretch of the curve than the least capacity.
		more := func(extra float64) float64 {
			return meanWelfare(t, p, pricing.Program{Capacity: capacity + extra}) - w.Mean.Value
		}
		near(t, "gain at the reference's equivalent", more(want[3]), r.SecondGain.Value, 5e-6)
		near(t, "gain at the equivalent", more(r.Equivalent.Value), r.SecondGain.Value, 1e-9)
		if more(r.Equivalent.Value-1e-6) >= r.SecondGain.Value-1e-9 {
			t.Errorf("%v is not the least equivalent capacity", r.Equivalent)
		}
		gaussian := func(capacity, more float64) float64 {
			return must(pricing.Program{Capacity: capacity}.GaussianRecall(w.RSquared.Value + more))
		}
		base := gaussian(capacity, 0)
		near(t, "Gaussian recall", base, want[4], 5e-7)
		near(t, "Gaussian ratio", (gaussian(capacity+0.1, 0)-base)/(gaussian(capacity, 0.1)-base), want[5], 4e-4*want[5])
	}

	program := pricing.Program{Capacity: 0.1, Benefit: pricing.CustomBenefit, Transfer: 300, Utility: func(logSpend, transfer float64) float64 {
		spend := math.Exp(logSpend)
		return 1/spend - 1/(spend+transfer)
	}}
	base := meanWelfare(t, p, program)
	split := must(p.SplitBudget(t.Context(), program, []pricing.Lever{improve, widen, enlarge}, 50, noIntervals()))
	if !slices.Equal(split.GridShares, []float64{0.35, 0.2, 0.45}) || split.Welfare < split.GridWelfare {
		t.Errorf("got %+v, want the shares 0.35, 0.2, 0.45", split)
	}
	near(t, "best on the grid", split.GridWelfare/base, 2.19215, 5e-6)
	for i, want := range []float64{1.60632, 2.08808, 1.92368} {
		near(t, fmt.Sprint("lever ", i), split.Alone[i]/base, want, 5e-6)
	}
	t.Logf("refined: %v, %.5f", split.Shares, split.Welfare/base)
}

func TestCapacityIsAShareAndTiesSplitIt(t *testing.T) {
	hundred := &pricing.Population{Outcomes: evenly(100), Predictions: evenly(100)}
	for _, share := range []float64{1, 0.29} {
		near(t, "served", meanWelfare(t, hundred, pricing.Program{Capacity: share, WorstOffShare: 1}), share, 1e-15)
		near(t, "worst off", meanWelfare(t, hundred, pricing.Program{Capacity: 1, WorstOffShare: share}), share, 1e-15)
	}
	tied := &pricing.Population{Outcomes: []float64{1, 2, 3, 4}, Predictions: make([]float64, 4)}
	program := pricing.Program{Capacity: 0.5, Benefit: pricing.CashTransfer, Transfer: 1, RiskAversion: 2}
	near(t, "tied", meanWelfare(t, tied, program), 0.1, 1e-15)
	for _, program.RiskAversion = range []float64{1, 1 + 1e-13} {
		near(t, "log utility", meanWelfare(t, tied, program), math.Log(5)/8, 1e-13)
	}
}

func TestLeversByHand(t *testing.T) {
	p := &pricing.Population{Outcomes: []float64{1, 2, 3, 4}, Predictions: []float64{4, 3, 1, 2}, Subgroup: []bool{false, true, false, false}}
	tiers := pricing.Program{Capacity: 0.75, Benefit: pricing.Tiered, Thresholds: []float64{1, 2, 3}, Values: []float64{400, 40, -4, -8}}
	for want, change := range map[float64]func(*pricing.Program){
		7:     func(*pricing.Program) {},
		-3:    func(p *pricing.Program) { p.AvoidHarm = true },
		109:   func(p *pricing.Program) { p.Improvement = 1 },
		110:   func(p *pricing.Program) { p.Improvement, p.AvoidHarm = 1, true },
		3:     func(p *pricing.Program) { p.Improvement, p.SubgroupOnly, p.Capacity = 1, true, 0.5 },
		99:    func(p *pricing.Program) { p.Improvement, p.Band, p.Capacity = 1, [2]float64{0.75, 1}, 0.5 },
		80.25: func(p *pricing.Program) { p.Missing = 1 },
	} {
		program := tiers
		change(&program)
		near(t, fmt.Sprintf("%+v", program), meanWelfare(t, p, program), want, 1e-12)
	}
	p.HighIsNeedy = true
	near(t, "high is needy", meanWelfare(t, p, pricing.Program{Capacity: 0.75, WorstOffShare: 0.25}), 0.25, 0)
	p.Weights = []float64{3, 0, 1, 2}
	repeated := &pricing.Population{Outcomes: []float64{1, 1, 1, 3, 4, 4}, Predictions: []float64{4, 4, 4, 1, 2, 2}, HighIsNeedy: true}
	near(t, "weights", meanWelfare(t, p, tiers), meanWelfare(t, repeated, tiers), 1e-12)
	if w := must(p.Welfare(t.Context(), pricing.Program{}, nil)); w.OverRandom.Defined || w.OverPerfect.Defined {
		t.Errorf("with no places got %+v, want undefined ratios", w)
	}
}

func TestEquivalentSpend(t *testing.T) {
	p, program := normalPeople(500, 1), pricing.Program{Capacity: 0.1}
	r := must(p.Compare(t.Context(), program, improve, widen, 5, &pricing.AllocationOptions{MaxSpend: 100, Src: rand.NewPCG(1, 1)}))
	target := meanWelfare(t, p, widen(program, 5))
	if meanWelfare(t, p, improve(program, r.Equivalent.Value)) < target-1e-12 || meanWelfare(t, p, improve(program, r.Equivalent.Value-1e-6)) >= target {
		t.Errorf("%v is not where predictions catch up", r.Equivalent)
	}
	if r := must(p.Compare(t.Context(), program, improve, widen, 200, nil)); r.Equivalent.Defined || r.Unstable {
		t.Errorf("got %+v, want a clear gain that no prediction matches", r)
	}
	if r := must(p.AccessRatio(t.Context(), program, 0.1, 1e-4, &pricing.AllocationOptions{Src: rand.NewPCG(1, 1)})); !r.Unstable {
		t.Errorf("got %+v, want a gain too small to divide by", r)
	}
}

func TestIntervalsCoverTheGaussianGain(t *testing.T) {
	program, covered, trials := pricing.Program{Capacity: 0.2}, 0.0, 100
	if testing.Short() {
		t.Skip("simulates 100 surveys")
	}
	truth := 0.2 * (must(widen(program, 30).GaussianRecall(0.5)) - must(program.GaussianRecall(0.5)))
	for seed := range uint64(trials) {
		opts := &pricing.AllocationOptions{Src: rand.NewPCG(seed, 2), Level: 0.8, Resamples: new(100)}
		if gain := must(normalPeople(1000, seed).AccessRatio(t.Context(), program, 0.1, 0.1, opts)).FirstGain; gain.Lower <= truth && truth <= gain.Upper {
			covered++
		}
	}
	near(t, "coverage", covered/float64(trials), 0.8, 0.13)
	t.Logf("covered %v", covered)
}

func TestAllocationIgnoresRowOrderAndWorkers(t *testing.T) {
	p, rng := normalPeople(300, 1), rand.New(rand.NewPCG(1, 1))
	for i := range p.Outcomes {
		p.Outcomes[i], p.Predictions[i] = math.Round(p.Outcomes[i]), math.Round(2*p.Predictions[i])/2
		p.Weights, p.Subgroup = append(p.Weights, 0.1*float64(rng.IntN(4))), append(p.Subgroup, rng.IntN(2) == 0)
	}
	program := pricing.Program{Capacity: 0.13, Missing: 0.3, SubgroupOnly: true, Band: [2]float64{0, 0.6}}
	survey := func(p pricing.Program, spend float64) pricing.Program { p.Missing -= spend / 20; return p }
	solve := func(workers int) *pricing.BudgetSplit {
		opts := &pricing.AllocationOptions{Src: rand.NewPCG(1, 1), Workers: workers, Grid: 5, Resamples: new(30)}
		return must(p.SplitBudget(t.Context(), program, []pricing.Lever{improve, widen, survey}, 20, opts))
	}
	before := solve(1)
	slices.Reverse(p.Outcomes)
	slices.Reverse(p.Predictions)
	slices.Reverse(p.Weights)
	slices.Reverse(p.Subgroup)
	if diff := cmp.Diff(before, solve(8)); diff != "" {
		t.Error(diff)
	}
}
