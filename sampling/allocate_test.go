package sampling

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type passReference struct {
	PassAtK []struct {
		N, C, K int
		Value   float64
	} `json:"pass_at_k"`
	Mixed []struct {
		N, C, K []int
		Value   float64
	}
	Optimum, OSCA []struct {
		Models, Data string
		K            int
		Allocation   []int
		PlugIn       float64 `json:"plug_in_pass"`
		Unbiased     float64 `json:"unbiased_pass"`
	}
}

// readTrials keeps the rows with a cell equal to only, or all of them for "all".
func readTrials(t *testing.T, name, only string) (trials Trials) {
	previous := ""
	for _, row := range readRows(t, name+"_counts.csv") {
		if only != "all" && !slices.Contains(row, only) {
			continue
		}
		if row[0] != previous {
			previous, trials.Samples, trials.Correct = row[0], append(trials.Samples, nil), append(trials.Correct, nil)
		}
		q := len(trials.Samples) - 1
		trials.Samples[q], trials.Correct[q] = append(trials.Samples[q], atoi(row[4])), append(trials.Correct[q], atoi(row[5]))
	}
	return trials
}

func readProfiles(t *testing.T) *mat.Dense {
	rows := readRows(t, "tinystories_profiles.csv")
	p := mat.NewDense(len(rows), 20, nil)
	p.Apply(func(q, j int, _ float64) float64 { return must(strconv.ParseFloat(rows[q][2+j], 64)) }, p)
	return p
}

func TestPassAtK(t *testing.T) {
	reference := testenv.JSON[passReference](t, "testdata/passk.json")
	for _, c := range reference.PassAtK {
		wantNear(t, "pass@k", must(PassAtK(c.N, c.C, c.K)), c.Value, 1e-12*c.Value)
	}
	for _, c := range reference.Mixed {
		wantNear(t, "mixed", must(Trials{Samples: [][]int{c.N}, Correct: [][]int{c.C}}.PassRate(c.K)).Value, c.Value, 1e-12)
	}
	// Peers answered 1 to both of these.
	wantError(t, errorOf(PassAtK(2, 0, 5)), quoin.ErrOutOfRange, "k is 5")
	wantNear(t, "one of 200", must(PassAtK(200, 1, 1)), 0.005, 1e-15)
}

func TestAllocateReference(t *testing.T) {
	reference := testenv.JSON[passReference](t, "testdata/passk.json")
	for _, c := range reference.Optimum {
		a := must(readTrials(t, "bigcodebench", c.Models).Allocate(t.Context(), c.K, nil))
		if wantNear(t, "rate", a.PlugInRate, c.PlugIn, 1e-9); !slices.Equal(a.Counts, c.Allocation) || !a.Optimal {
			t.Errorf("%s, K=%d: %+v, want %v", c.Models, c.K, a, c.Allocation)
		}
	}
	for _, c := range reference.OSCA {
		trials := readTrials(t, c.Data, map[string]string{"bigcodebench": "test", "swebench": "all"}[c.Data])
		wantNear(t, "OSCA's rate", must(trials.PassRate(c.Allocation)).Value, c.Unbiased, 1e-9)
	}
	a := must(readTrials(t, "bigcodebench", "train").Allocate(t.Context(), 16, nil))
	test := readTrials(t, "bigcodebench", "test")
	wantNear(t, "the mix on the test split", must(test.PassRate(a.Counts)).Value, 0.693317, 1e-6)
	wantNear(t, "the single setting", must(test.PassRate(allIn(a.Single, 10, 16))).Value, 0.638929, 1e-6)
}

func TestRecommendOnRealCounts(t *testing.T) {
	for _, c := range []struct {
		data, only                         string
		budget                             int
		single, mix, inSample, gain, reach float64
	}{
		{"bigcodebench", "all", 16, .59041, .64192, 5.05, 4.4, 4.2},
		{"bigcodebench", "all", 64, .67838, .73645, 5.38, 5.2, 5.0},
		{"bigcodebench", "llama", 16, .59041, .59673, 0.54, 0.4, 1.1},
		{"bigcodebench", "qwen", 16, .56196, .56546, 0.33, -0.3, 0.1},
		{"swebench", "all", 4, .30862, .31923, 0.49, -0.5, 1.9},
	} {
		r := must(readTrials(t, c.data, c.only).Recommend(t.Context(), []int{c.budget}, nil))[0]
		t.Logf("%v: %v in %d nodes", c, r.Gain, r.Fit.Nodes)
		wantNear(t, "single", r.Fit.SinglePlugInRate, c.single, 5e-6)
		wantNear(t, "mix", r.Fit.PlugInRate, c.mix, 5e-6)
		wantNear(t, "in-sample gain", 100*(r.Fit.UnbiasedRate.Value-r.Fit.SingleUnbiasedRate.Value), c.inSample, 0.005)
		wantNear(t, "held-out gain", 100*r.Gain.Value, c.gain, 0.05)
		wantNear(t, "half the interval", 100*(r.Gain.Upper-r.Gain.Value), c.reach, 0.05)
		if r.Mix != (c.gain > c.reach) || slices.Equal(r.Counts, r.Fit.Counts) != r.Mix {
			t.Errorf("%v: Mix = %v with %v", c, r.Mix, r.Counts)
		}
	}
}

func TestDullingOnStories(t *testing.T) {
	trials := Trials{Probabilities: readProfiles(t)}
	for i, budget := range []int{1, 16, 256, 4096} {
		a := must(trials.Allocate(t.Context(), budget, nil))
		wantNear(t, "best temperature", float64(a.Single+1)/10, []float64{0.1, 0.7, 1, 1}[i], 0)
		wantNear(t, "its rate", a.SinglePlugInRate, []float64{.18337, .32817, .54848, .71502}[i], 5e-6)
		wantNear(t, "the mix's lead", a.PlugInRate-a.SinglePlugInRate, 0.0001, 0.000101)
		wantNear(t, "the oracle's lead", a.Dulling.Oracle-a.SinglePlugInRate, 0.028, 0.0085)
	}
}

func TestDullingByHand(t *testing.T) {
	a := must(Trials{Probabilities: mat.NewDense(4, 2, []float64{0.5, 0, 0, 0.5, 0.5, 0.5, 0, 0})}.Allocate(t.Context(), 4, nil))
	d := a.Dulling
	wantNear(t, "Oracle", d.Oracle, 0.75*15/16, 1e-12)
	wantNear(t, "Uniform", d.Uniform, (0.75+0.75+15.0/16)/4, 1e-12)
	wantNear(t, "Active", d.Active, 0.75, 1e-12)
	wantNear(t, "LossBound", d.LossBound, 0.25, 1e-12)
	wantNear(t, "Efficient", d.Efficient[0], 4.0/3, 1e-12)
	if a.Single != 0 || d.Unsolved != 1 || d.Questions[0] != 3 || len(d.NearBest) != 2 || !math.IsInf(d.Multiplier.Value, 1) {
		t.Errorf("allocation = %+v", a)
	}
}

func TestAllocateEqualsBruteForce(t *testing.T) {
	rng := seeded(1)
	for range 400 {
		questions, settings, budget := 1+rng.IntN(12), 1+rng.IntN(5), 1+rng.IntN(9)
		p, limits := mat.NewDense(questions, settings, nil), make([]int, settings)
		p.Apply(func(_, _ int, _ float64) float64 {
			return []float64{0, 0, 1, rng.Float64(), rng.Float64() / 9}[rng.IntN(5)]
		}, p)
		for j := range limits {
			limits[j] = (budget+settings-1)/settings + rng.IntN(2*budget)
		}
		var best func(j, left int, counts []int) float64
		best = func(j, left int, counts []int) (rate float64) {
			for k := 0; j < settings && k <= min(left, limits[j]); k++ {
				rate = max(rate, best(j+1, left-k, append(counts, k)))
			}
			for q := 0; j == settings && left == 0 && q < questions; q++ {
				fail := 1.0
				for j, k := range counts {
					fail *= math.Pow(1-p.At(q, j), float64(k))
				}
				rate += (1 - fail) / float64(questions)
			}
			return rate
		}
		want, trials := best(0, budget, nil), Trials{Probabilities: p}
		a := must(trials.Allocate(t.Context(), budget, &AllocateOptions{Limits: limits, Tolerance: 1e-9}))
		wantNear(t, "the optimum", a.PlugInRate, want, 1e-9)
		hasty := must(trials.Allocate(t.Context(), budget, &AllocateOptions{Limits: limits, MaxIterations: 1}))
		d := a.Dulling
		if !a.Optimal || hasty.UpperBound < want-1e-12 || hasty.Optimal && hasty.PlugInRate < want-1e-6 ||
			d.Oracle < want-1e-12 || d.Relaxed < max(want, d.Uniform)-1e-6 || d.Oracle-a.SinglePlugInRate > d.LossBound+1e-12 {
			t.Fatalf("optimum %v: got %+v, and after one node %+v", want, a, hasty)
		}
		if m := d.Multiplier.Value; m > 1 && m < 1e6 {
			rate := 0.0
			for q := range questions {
				rate += (1 - math.Pow(1-p.At(q, a.Single), m*float64(budget))) / float64(questions)
			}
			wantNear(t, "the single setting at the multiplied budget", rate, a.PlugInRate, 1e-6)
		}
	}
}

func TestAllocateHugeBudget(t *testing.T) {
	a := must(Trials{Probabilities: mat.NewDense(3, 2, []float64{1e-9, 0, 0, 1e-9, 1, 1})}.Allocate(t.Context(), 2e9, nil))
	wantNear(t, "rate", a.PlugInRate, 1-2/math.E/3, 1e-6)
}

func TestNullRunsRarelySayMix(t *testing.T) {
	skipIfShort(t)
	profiles, rng, mixes := readProfiles(t), seeded(2), 0
	const runs = 400
	for range runs {
		var trials Trials
		for _, q := range rng.Perm(347)[:100] {
			correct := make([]int, 8)
			for j := range correct {
				for range 32 {
					correct[j] += int(distuv.Bernoulli{P: profiles.At(q, 9), Src: rng}.Rand())
				}
			}
			trials.Samples, trials.Correct = append(trials.Samples, slices.Repeat([]int{32}, 8)), append(trials.Correct, correct)
		}
		if must(trials.Recommend(t.Context(), []int{32}, nil))[0].Mix {
			mixes++
		}
	}
	if t.Logf("%d of %d runs say mix", mixes, runs); mixes > runs/40 {
		t.Error("want at most 2.5%")
	}
}

// specialists has two settings that each solve half of the questions.
func specialists() (trials Trials) {
	for q := range 40 {
		trials.Samples, trials.Correct = append(trials.Samples, []int{20, 20}), append(trials.Correct, allIn(q%2, 2, 10+q%7))
	}
	return trials
}

func TestRecommendSplitsAndWorkers(t *testing.T) {
	trials, budgets := specialists(), []int{1, 4, 8}
	one := must(trials.Recommend(t.Context(), budgets, &AllocateOptions{Workers: 1}))
	if many := must(trials.Recommend(t.Context(), budgets, &AllocateOptions{Workers: 8})); !reflect.DeepEqual(one, many) || one[0].Mix {
		t.Errorf("one worker gives %+v, eight give %+v", one, many)
	}
	gain := must(trials.Recommend(t.Context(), []int{8}, &AllocateOptions{Test: []int{0, 1, 2, 3}}))[0].Gain
	wantNear(t, "t for 3 degrees of freedom", (gain.Upper-gain.Value)/gain.StdErr, 3.182446, 1e-5)
}

func TestTrialsBadInput(t *testing.T) {
	ctx, good := t.Context(), specialists()
	for text, trials := range map[string]Trials{
		"Samples":             {},
		"Correct[0][0] is -1": {Samples: [][]int{{3}}, Correct: [][]int{{-1}}},
		"Correct[0][0] is 4":  {Samples: [][]int{{3}}, Correct: [][]int{{4}}},
		"Samples[0][0] is 0":  {Samples: [][]int{{0}}, Correct: [][]int{{0}}},
		"question 1":          {Samples: [][]int{{3}, {}}, Correct: [][]int{{1}, {}}},
		"NaN":                 {Probabilities: mat.NewDense(1, 1, []float64{math.NaN()})},
		"is 2":                {Probabilities: mat.NewDense(1, 1, []float64{2})},
		"Probabilities":       {Probabilities: (*mat.Dense)(nil)},
		"settings":            {Probabilities: mat.NewDense(1, 1025, nil)},
	} {
		wantRefused(t, errorOf(trials.Allocate(ctx, 1, nil)), text)
		wantRefused(t, errorOf(trials.Recommend(ctx, []int{1}, nil)), text)
	}
	wantError(t, errorOf(good.Allocate(ctx, 0, nil)), quoin.ErrOutOfRange, "budget")
	wantError(t, errorOf(good.Allocate(ctx, 5, &AllocateOptions{Limits: []int{2, 2}})), quoin.ErrInfeasible, "Limits")
	wantError(t, errorOf(good.Allocate(ctx, 5, &AllocateOptions{Tolerance: math.NaN()})), quoin.ErrNotFinite, "Tolerance")
	wantError(t, errorOf(good.PassRate([]int{21, 0})), quoin.ErrOutOfRange, "without bias")
	wantError(t, errorOf(good.PassRate(nil)), quoin.ErrShape, "counts")
	wantError(t, errorOf(good.Recommend(ctx, []int{21}, nil)), quoin.ErrOutOfRange, "without bias")
	wantError(t, errorOf(good.Recommend(ctx, nil, nil)), quoin.ErrShape, "budgets")
	wantError(t, errorOf(good.Recommend(ctx, []int{2}, &AllocateOptions{Test: []int{1, 1}})), quoin.ErrOutOfRange, "twice")
	wantError(t, errorOf(good.Recommend(ctx, []int{2}, &AllocateOptions{Test: []int{1, 40}})), quoin.ErrOutOfRange, "Test[1]")
	if a := must(good.Allocate(ctx, 100, nil)); a.UnbiasedRate.Defined {
		t.Errorf("100 samples were scored from 20: %v", a.UnbiasedRate)
	}
	wantError(t, errorOf(good.Allocate(testenv.EndsAtEntry(), 4, nil)), context.Canceled, "")
	wantError(t, errorOf(good.Recommend(testenv.EndsAtEntry(), []int{4}, nil)), context.Canceled, "")
}
