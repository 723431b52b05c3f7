package bed

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/testenv"
)

// These reproduce the figures of docs/performance.md. Run them with QUOIN_LONG=1 and -v.

func meanOfThreeSeeds(t *testing.T, figure func(seed uint64) float64) float64 {
	t.Helper()
	testenv.Long(t)
	mean := (figure(1) + figure(2) + figure(3)) / 3
	t.Logf("mean of three seeds: %.4f", mean)
	return mean
}

func TestFigureLocationPolicy(t *testing.T) {
	model := must(LocationFinding{}.Model())
	for _, c := range []struct {
		name                string
		rounds              int64
		route               Route
		steps, outer, inner int
		epsilon, target     float64
	}{
		{"thirty", 30, Supplied, 12000, 512, 1 << 19, 1e-4, 10.5},
		{"ten supplied", 10, Supplied, 3000, 1024, 1 << 15, 0.01, 6.1},
		{"ten differences", 10, Differences, 3000, 1024, 1 << 15, 0.01, 6.1},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := meanOfThreeSeeds(t, func(seed uint64) float64 {
				loss := &Loss{Kind: LogSquared, Epsilon: c.epsilon, Objects: 2}
				trained := must(Train(t.Context(), model, loss, c.rounds, &TrainOptions{Steps: c.steps, Route: c.route, Src: seeded(seed)}))
				gain := must(EstimateSequential(t.Context(), model, c.rounds, startPolicy(trained.Policy), &GainOptions{Outer: c.outer, Inner: c.inner, Src: seeded(10 + seed)}))
				t.Logf("seed %d: loss %v, sPCE %v, sNMC %v", seed, trained.Risk, gain.Value, gain.Upper)
				return gain.Value.Value
			})
			if got < c.target {
				t.Errorf("sPCE is %v, want at least %v", got, c.target)
			}
		})
	}
}

func TestFigureScoreFunction(t *testing.T) {
	threshold := &Loss{Dim: 1, Target: func(target, theta []float64) { target[0] = theta[0] }}
	got := meanOfThreeSeeds(t, func(seed uint64) float64 {
		trained := must(Train(t.Context(), must(Psychometric{}.Model()), threshold, 30, &TrainOptions{Steps: 1000, Batch: 256, Rollouts: 1 << 16, Src: seeded(seed)}))
		t.Logf("seed %d: squared error %v by %v", seed, trained.Risk, trained.Route)
		return trained.Risk.Value
	})
	if got > 0.275 {
		t.Errorf("the squared error is %v, want at most 0.275", got)
	}
}

func TestFigureLoop(t *testing.T) {
	testenv.Long(t)
	model := must(LocationFinding{}.Model())
	gain := must(EstimateSequential(t.Context(), model, 10, startLoop(model), &GainOptions{Outer: 400, Inner: 1 << 19, Src: seeded(1)}))
	probe, judge := must(newProblem(model, likelihood)).newProbe(), must(newRule(&Loss{Objects: 2}, 4)).newJudge()
	errs, theta, outcome := make([]float64, 100), make([]float64, 4), make([]float64, 1)
	for run := range errs {
		probe.restart(1, run)
		ok(probe.draw(theta))
		loop := must(NewLoop(model, &LoopOptions{Src: rand.NewPCG(2, uint64(run))}))
		for range 30 {
			design := must(loop.Next(t.Context()))
			ok(probe.simulate(outcome, theta, design))
			ok(loop.Observe(t.Context(), design, outcome))
		}
		action, _, err := loop.Posterior().BestAction(t.Context(), &Loss{Objects: 2})
		ok(err)
		errs[run] = judge.loss(nil, action, theta)
	}
	slices.Sort(errs)
	t.Logf("sPCE at 10 rounds %v; squared error at 30: median %.2g, mean %.2g", gain.Value, errs[50], stat.Mean(errs, nil))
	if gain.Value.Value < 8.8 || errs[50] > 2e-4 {
		t.Error("want an sPCE of at least 8.8 and a median of at most 2e-4")
	}
}

func TestFigureCertificate(t *testing.T) {
	testenv.Long(t)
	model := must(ABTest{100, distuv.Beta{Alpha: 2, Beta: 2}, distuv.Beta{Alpha: 50, Beta: 50}}.Model())
	c := must(Certify(t.Context(), model, &CertifyOptions{Alpha: 0.5, Outer: 10_000, Src: seeded(1)}))
	var truth float64
	for inA, w := range c.Weights {
		truth += w * (binomialInformation(inA, 2, 2, 0.5) + binomialInformation(100-inA, 50, 50, 0.5))
	}
	t.Logf("bound %.4f, estimate %.4f, truth %.4f, lambda %v, mode %v", c.Bound, c.Estimate, truth, c.Lambda, c.Design)
	if c.Bound < 1.2 || c.Bound > truth {
		t.Error("want a bound from 1.2 to the truth")
	}
}
