package reward

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
	"github.com/quoin/quoin/internal/testenv"
)

type liftReference struct {
	Cases []struct {
		State, Action [][]float64
		Label         []float64
		Trajectory    []int
		Expected      struct {
			Fold        []int
			R2          map[string]float64
			Penalties   map[string][]string `json:"penalty_by_fold"`
			Lift        float64             `json:"state_lift"`
			Interaction float64             `json:"interaction_lift"`
			Within      float64             `json:"within_state_lift"`
			Predictions []float64           `json:"full_predictions"`
			Paper       map[string]float64  `json:"paper_mode"`
		}
	} `json:"embedding_cases"`
	Text []struct {
		Text    string
		Tokens  []string
		Buckets []int32
		Weights []float64
	}
	Regret []struct {
		Gap           float64 `json:"effective_gap"`
		Sigma, Regret float64
	} `json:"two_action_regret"`
}

func TestLiftReference(t *testing.T) {
	for _, c := range testenv.JSON[liftReference](t, "testdata/statelift.json").Cases {
		steps, want := Steps{IDs: names(c.Trajectory), Labels: c.Label, StateVectors: dense(c.State), ActionVectors: dense(c.Action)}, c.Expected
		res := must(StateLift(t.Context(), steps, untested()))
		same(t, "the folds", res.Folds, want.Fold)
		near(t, "action R²", res.ActionR2, want.R2["action"], 1e-8)
		near(t, "additive R²", res.AdditiveR2, want.R2["additive"], 1e-8)
		near(t, "full R²", res.FullR2, want.R2["full"], 1e-8)
		near(t, "the lift", res.Lift.Value, want.Lift, 1e-8)
		near(t, "the interaction", res.Interaction.Value, want.Interaction, 1e-8)
		near(t, "the within-state lift", res.WithinState.Value, want.Within, 1e-8)
		near(t, "the gap", res.EffectiveGap.Value, math.Sqrt((1-want.Within)/want.Within), 1e-7)
		near(t, "the predictions' error", floats.Distance(res.Predictions, want.Predictions, math.Inf(1)), 0, 1e-8)
		if gap := res.EffectiveGap; gap.Lower >= gap.Value || gap.Upper <= gap.Value || res.Admissibility != PartiallyAdmissible {
			t.Errorf("the gap is %v and the audit %v", gap, res.Admissibility)
		}

		s := must(newStudy(t.Context(), &steps, untested()))
		fits := s.fitModels(must(s.observe(t.Context(), 1)), false)
		for name, model := range map[string]int{"action": actionModel, "additive": additiveModel, "full": fullModel} {
			same(t, name+" penalties", fmt.Sprint(fits[model].penalties), fmt.Sprint(want.Penalties[name]))
		}

		paper := must(StateLift(t.Context(), steps, &LiftOptions{Paper: true, Folds: want.Fold}))
		near(t, "the paper's action R²", paper.ActionR2, want.Paper["r2_action"], 1e-8)
		near(t, "the paper's full R²", paper.FullR2, want.Paper["r2_state_action"], 1e-8)
		near(t, "the paper's lift", paper.Lift.Value, want.Paper["state_lift"], 1e-8)
		near(t, "its R² with no product", must(StateLift(t.Context(), steps, &LiftOptions{Paper: true, NoProduct: true})).FullR2, paper.AdditiveR2, 1e-12)
	}
}

func TestLiftOnRealData(t *testing.T) {
	slow(t)
	for _, c := range []struct {
		name                            string
		constructed                     bool
		rows                            int
		lift, lower, upper, interaction float64
		audit                           []float64
		warnings                        []Warning
	}{
		{"gsm8k", true, 11948, 0.586, 0.568, 0.602, 0.580, []float64{0.844, 1, 0.105}, []Warning{ConstructedLabels}},
		{"casino", true, 21778, 0.091, 0.080, 0.101, 0.087, nil, []Warning{ConstructedLabels}},
		{"casino", false, 11919, 0.007, -0.003, 0.017, -0.002, []float64{0.004, 0.008, 0.908}, nil},
		{"dealornodeal", false, 10468, 0.072, 0.045, 0.098, 0.007, []float64{0.018}, nil},
		{"mrgsm8k_steps", false, 1998, 0.072, 0.042, 0.101, 0.051, nil, nil},
		{"mistake_arithmetic", false, 1093, 0.086, 0.042, 0.125, 0.086, nil, nil},
		{"mistake_deduction", false, 961, 0.076, 0.001, 0.143, 0.030, nil, nil},
		{"mistake_tracking", false, 1151, 0.319, 0.257, 0.372, 0.006, nil, []Warning{PossiblyLevelOnly}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			steps, err := ObservedSteps(readTrajectories(t, c.name), 0)
			if c.constructed {
				steps, err = ConstructedSteps(readTrajectories(t, c.name))
			}
			res := must(StateLift(t.Context(), must(steps, err), untested()))
			t.Logf("%d rows: lift %s, interaction %.3f, within %s", res.Steps, brief(res.Lift), res.Interaction.Value, brief(res.WithinState))
			same(t, "rows", res.Steps, c.rows)
			near(t, "the lift", res.Lift.Value, c.lift, 0.01)
			near(t, "its lower end", res.Lift.Lower, c.lower, 0.01)
			near(t, "its upper end", res.Lift.Upper, c.upper, 0.01)
			near(t, "the interaction", res.Interaction.Value, c.interaction, 0.01)
			same(t, "the warnings", res.Warnings, c.warnings)
			same(t, "support for a PRM", res.Decision == PRMSupported, c.lift > 0.1)
			for k, want := range c.audit {
				near(t, "a share of the audit", []float64{res.Contrast, res.Recurrence, res.BetweenStates}[k], want, 0.0005)
			}
			if c.name == "gsm8k" {
				near(t, "the within-state lift", res.WithinState.Value, 0.711, 0.01)
			}
			same(t, "a within-state lift", res.WithinState.Defined, res.Admissibility != Inadmissible)
		})
	}
}

func TestSmallSampleIsSignificant(t *testing.T) {
	slow(t)
	res := must(StateLift(t.Context(), must(ConstructedSteps(readTrajectories(t, "gsm8k")[:60])), &LiftOptions{Src: seeded(1)}))
	near(t, "the lift", res.Lift.Value, 0.526, 0.01)
	// The least p-value is 1/(B + 1), never 0.
	near(t, "p", res.PValue.Value, 0.005, 0)
}

// nullRejections counts the tests at level 0.05 that reject, when each dialogue has one random label.
func nullRejections(t *testing.T, repeats int) (rejections int) {
	all := readTrajectories(t, "casino")
	for repeat := range repeats {
		rng, rows := seeded(repeat), 0
		var sample []Trajectory
		for _, j := range rng.Perm(len(all)) {
			if dialogue := all[j]; rows < 500 {
				dialogue.Labels = slices.Repeat([]float64{rng.NormFloat64()}, len(dialogue.Steps))
				sample, rows = append(sample, dialogue), rows+len(dialogue.Steps)
			}
		}
		res := must(StateLift(t.Context(), must(ObservedSteps(sample, 0)), &LiftOptions{Permutations: new(19), Draws: new(0), Src: rng}))
		rejections += int(indicator(res.PValue.Value <= 0.05))
	}
	t.Logf("%d of %d rejected", rejections, repeats)
	return rejections
}

func TestFewNullRejections(t *testing.T) {
	if slow(t); nullRejections(t, 12) > 3 {
		t.Error("want at most 3")
	}
}

func TestHundredNullRejections(t *testing.T) {
	if testenv.Long(t); nullRejections(t, 100) > 10 {
		t.Error("want at most 10")
	}
}

// The interval of 500 rows should cover the mean estimate at that size.
func TestLiftCoverage(t *testing.T) {
	testenv.Long(t)
	for name, least := range map[string]float64{"mistake_tracking": 0.85, "mistake_arithmetic": 0.85, "mrgsm8k_steps": 0.85, "dealornodeal": 0.85, "casino": 0.5} {
		all, mean, coverage := readTrajectories(t, name), 0.0, 0.0
		var lifts []quoin.Estimate
		for repeat := range 40 {
			var sample []Trajectory
			rows := 0
			for _, j := range seeded(repeat).Perm(len(all)) {
				if rows < 500 {
					sample, rows = append(sample, all[j]), rows+len(all[j].Steps)
				}
			}
			lifts = append(lifts, must(StateLift(t.Context(), must(ObservedSteps(sample, 0)), untested())).Lift)
			mean += lifts[repeat].Value / 40
		}
		for _, lift := range lifts {
			coverage += indicator(lift.Lower <= mean && mean <= lift.Upper) / 40
		}
		if t.Logf("%s: mean %.2f, coverage %.2f", name, mean, coverage); coverage < least {
			t.Errorf("want a coverage of at least %g", least)
		}
	}
}

func TestSinglePrecisionCovariance(t *testing.T) {
	slow(t)
	const width = 256
	steps := planted(seeded(1), quickWork/(8*width*width)+1, width, 0.2, 0.3, 0.3)
	states, actions := steps.StateVectors.(*mat.Dense), steps.ActionVectors.(*mat.Dense)
	reshape := func(change func(column int, x float64) float64) {
		for _, m := range []*mat.Dense{states, actions} {
			m.Apply(func(_, j int, x float64) float64 { return change(j, x) }, m)
		}
	}
	isQuick := func() bool {
		s := &stack{states: view(states), actions: view(actions), fingerprints: make([]float64, 2*len(steps.IDs))}
		return must(s.encodeQuickly(t.Context(), &encoding{}, parallel.Loop{}))
	}
	reshape(func(j int, x float64) float64 { return 1000 + x/float64(j+1) })
	quick, wasQuick := must(StateLift(t.Context(), steps, untested())), isQuick()
	reshape(func(_ int, x float64) float64 { return 1e30 * x })
	exact := must(StateLift(t.Context(), steps, untested()))
	same(t, "which were quick", []bool{wasQuick, isQuick()}, []bool{true, false})
	near(t, "the lift", quick.Lift.Value, exact.Lift.Value, 1e-6)
	near(t, "the lift within states", quick.WithinState.Value, exact.WithinState.Value, 1e-6)
	actions.Set(77, 3, math.NaN())
	same(t, "the error", fmt.Sprint(errOf(StateLift(t.Context(), steps, nil))), "reward: ActionVectors[77,3] is NaN, want a finite number")
}

func TestPlantedEffects(t *testing.T) {
	slow(t)
	const draws = 20
	for _, c := range []struct{ level, action, interaction, lift, within float64 }{{0, 0.8, 0, -0.02, -0.01}, {0.6, 0.2, 0, 0.59, -0.02}, {0, 0.4, 0.4, 0.38, 0.38}} {
		var lifts, withins []float64
		for draw := range draws {
			res := must(StateLift(t.Context(), planted(seeded(draw), 125, 6, c.level, c.action, c.interaction), &LiftOptions{Permutations: new(0), Draws: new(0)}))
			lifts, withins = append(lifts, res.Lift.Value), append(withins, res.WithinState.Value)
		}
		// Three standard errors, and the reference's rounding.
		near(t, "the mean lift", stat.Mean(lifts, nil), c.lift, 0.005+3*stat.StdDev(lifts, nil)/math.Sqrt(float64(draws)))
		near(t, "the mean within states", stat.Mean(withins, nil), c.within, 0.005+3*stat.StdDev(withins, nil)/math.Sqrt(float64(draws)))
	}
}

func TestLiftInvariances(t *testing.T) {
	rng := seeded(1)
	steps := planted(rng, 40, 20, 0.2, 0.3, 0.3)
	lift := func(s Steps) float64 { return must(StateLift(t.Context(), s, untested())).Lift.Value }
	want := lift(steps)
	for _, scale := range [][2]float64{{-3, 1e6}, {1e90, 0}, {1e-300, 0}} {
		changed := steps
		changed.Labels = floats.ScaleTo(slices.Clone(steps.Labels), scale[0], steps.Labels)
		floats.AddConst(scale[1], changed.Labels)
		near(t, "the lift of rescaled labels", lift(changed), want, 1e-8)
	}
	renamed := steps
	renamed.IDs = nil
	for _, id := range steps.IDs {
		renamed.IDs = append(renamed.IDs, fmt.Sprint(1000-must(strconv.Atoi(id))))
	}
	near(t, "the lift of renamed trajectories", lift(renamed), want, 0)

	// Rotating into a wide space also compares subspace iteration with the exact components.
	for _, c := range []struct{ width, scale, offset float64 }{{20, 1, 1e4}, {20, 1e90, 0}, {33, 1e-90, 0}, {maxCovarianceWidth + 6, 1, 5}} {
		var svd mat.SVD
		var basis, states, actions mat.Dense
		svd.Factorize(normals(rng, int(c.width), 20), mat.SVDThinU)
		svd.UTo(&basis)
		states.Mul(steps.StateVectors, basis.T())
		actions.Mul(steps.ActionVectors, basis.T())
		for _, m := range []*mat.Dense{&states, &actions} {
			m.Apply(func(_, _ int, x float64) float64 { return c.scale*x + c.offset }, m)
		}
		near(t, fmt.Sprint("the lift of embeddings moved by ", c), lift(Steps{IDs: steps.IDs, Labels: steps.Labels, StateVectors: &states, ActionVectors: &actions}), want, 1e-8)
	}
}

// Ties belong in the tail.
func TestIdenticalStates(t *testing.T) {
	vectors := planted(seeded(1), 20, 3, 0, 0.8, 0)
	vectors.StateVectors = pickRows(normals(seeded(2), 1, 3), make([]int, 80))
	text := Steps{IDs: vectors.IDs, Labels: vectors.Labels, States: slices.Repeat([]string{"go on"}, 80)}
	for i := range 80 {
		text.Actions = append(text.Actions, fmt.Sprint("go ", i%7, vectors.Labels[i] > 0))
	}
	for _, steps := range []Steps{vectors, text} {
		near(t, "p", must(StateLift(t.Context(), steps, &LiftOptions{Permutations: new(9)})).PValue.Value, 1, 0)
	}
}

func TestNoSignalIsNotCertainty(t *testing.T) {
	base := planted(seeded(1), 10, 3, 0, 0, 0)
	blank, constant := make([]string, 40), slices.Repeat([]string{"the same"}, 40)
	for _, steps := range []Steps{
		{States: blank, Actions: blank}, {States: constant, Actions: constant}, {States: blank, Actions: constant},
		{StateVectors: mat.NewDense(40, 2, nil), ActionVectors: mat.NewDense(40, 2, nil)},
		{StateVectors: mat.NewDense(40, 1030, nil), ActionVectors: mat.NewDense(40, 1030, nil)},
	} {
		steps.IDs, steps.Labels = base.IDs, base.Labels
		res := must(StateLift(t.Context(), steps, &LiftOptions{Permutations: new(3)}))
		same(t, "the warnings", res.Warnings, []Warning{FewSteps, FewTrajectories, NoSignal})
		same(t, "the lift", res.Lift, estimateOf(0))
		if text := string(must(json.Marshal(res))); !strings.Contains(text, `"EffectiveGap":{"value":"+Inf"`) || !strings.Contains(res.String(), "no signal found") {
			t.Errorf("got %s\n%v", text, res)
		}
		near(t, "the paper's interaction", must(StateLift(t.Context(), steps, &LiftOptions{Paper: true})).Predictions[0], res.Predictions[0], 1e-12)
	}
}

func TestRowsThatShareAFingerprint(t *testing.T) {
	rows := linalg.RowMajor(6, 1, []float64{1, 2, 1, 3, 2, 3})
	groups, _ := number(must(groupRows(t.Context(), rows, make([]float64, 6))))
	same(t, "the groups", groups, []int{0, 1, 0, 2, 1, 2})
}

func TestQualifiers(t *testing.T) {
	interval := func(lower, value, upper float64) quoin.Estimate {
		return quoin.Estimate{Value: value, Lower: lower, Upper: upper, Level: 0.95, Defined: true}
	}
	for _, c := range []struct {
		lift, interaction quoin.Estimate
		decision          Decision
		warnings          []Warning
		regime            string
	}{
		{interval(0.5, 0.6, 0.7), interval(0.1, 0.2, 0.3), PRMSupported, nil, "state noise dominates"},
		{interval(0.05, 0.2, 0.3), interval(0, 0.1, 0.2), PRMSupported, []Warning{Borderline, PossiblyLevelOnly}, "hybrid"},
		{interval(-0.1, 0.09, 0.3), interval(-0.1, 0, 0.2), Escalate, nil, "+Inf], from the pooled lift: the gap between"},
	} {
		res := &LiftResult{Lift: c.lift, Interaction: c.interaction, Steps: 500, Trajectories: 30}
		res.decide(false, false, 2)
		near(t, "the state noise", res.StateNoise, 2*math.Sqrt(c.lift.Value), 1e-15)
		if res.Decision != c.decision || !slices.Equal(res.Warnings, c.warnings) || !strings.Contains(res.String(), c.regime) {
			t.Errorf("got\n%v", res)
		}
	}
}

func TestBlindRegret(t *testing.T) {
	for _, c := range testenv.JSON[liftReference](t, "testdata/statelift.json").Regret {
		lower, upper, err := BlindRegret(c.Sigma, 2*c.Sigma*c.Gap, 2)
		near(t, "the regret", must(lower, err), c.Regret, 1e-9*c.Regret)
		near(t, "its bound", upper, math.Sqrt(2*math.Ln2), 1e-15)
	}
}

func TestCompareCurves(t *testing.T) {
	// Two runs at mean ± deviation/√2 have that sample deviation.
	runs := func(means, deviations []float64, shuffled bool) (runs []Curves) {
		for _, sign := range []float64{-1, 1} {
			run := Curves{Budgets: []float64{5 + sign}, Conditioned: []float64{1}, Blind: []float64{0}}
			for k := range means {
				run.Budgets, run.Blind = append(run.Budgets, float64(10*k+10)), append(run.Blind, 0.5)
				run.Conditioned = append(run.Conditioned, 0.5+means[k]+sign*deviations[k]/math.Sqrt2)
			}
			if shuffled {
				run.Shuffled = run.Conditioned
			}
			runs = append(runs, run)
		}
		return runs
	}
	means, deviations := []float64{0.005, 0.034, 0.055, 0.1, 0.14}, []float64{0.151, 0.14, 0.12, 0.075, 0.042}
	for _, c := range []struct {
		runs     []Curves
		decision Decision
		onset    *float64
	}{
		{runs(means, deviations, false), PRMSupported, new(40.0)},
		{runs(means, deviations, true), Undecided, new(40.0)},
		{runs(means[:3], deviations, false), Undecided, nil},
		{runs([]float64{0.1, -0.03}, []float64{0.001, 0.001}, false), ORMSufficient, new(20.0)},
		{runs([]float64{0}, []float64{0}, false), ORMSufficient, nil},
	} {
		res := must(CompareCurves(c.runs))
		same(t, "the decision", res.Decision, c.decision)
		matches(t, "the onset", res.Onset, c.onset, 0)
	}
	near(t, "the upper end", must(CompareCurves(runs(means, deviations, false))).Final.Upper, 0.14+12.7062047*0.042/math.Sqrt2, 1e-8)
}
