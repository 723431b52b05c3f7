package bed

import (
	"bytes"
	"context"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"

	"github.com/quoin/quoin"
)

func TestLikelihoodsThatAllUnderflow(t *testing.T) {
	loop := must(NewLoop(readings(1, 0.01), &LoopOptions{Particles: 200, Src: seeded(1)}))
	ok(loop.Observe(t.Context(), []float64{1}, []float64{4}))
	near(t, "the mean", loop.Posterior().Mean()[0], 3.9996, 0.004)
	near(t, "the spread", math.Sqrt(loop.Posterior().Covariance().At(0, 0)), 0.01, 0.003)
}

func TestNaNIsAnErrorOrIsCounted(t *testing.T) {
	model := readings(1, 1)
	model.Prior = must(NewSamples(evenly(20, 0, 19), nil))
	model.LogLikelihood = func(dst []float64, thetas *mat.Dense, _, _ []float64) {
		for i := range dst {
			dst[i] = 0 / (thetas.At(i, 0) - 7)
		}
	}
	fails(t, must(NewLoop(model, nil)).Observe(t.Context(), []float64{3}, []float64{0}), quoin.ErrNotFinite, "theta [7]", "design [3]")
	model.NaNIsImpossible = true
	loop := must(NewLoop(model, nil))
	ok(loop.Observe(t.Context(), []float64{3}, []float64{0}))
	near(t, "the survivors", loop.Posterior().EffectiveSize(), 19, 1e-9)
	near(t, "the count", float64(loop.Status().Ignored), 1, 0)
}

func TestImpossibleOutcomeLeavesTheLoopUsable(t *testing.T) {
	loop := must(NewLoop(must(DeathProcess{}.Model()), &LoopOptions{Src: seeded(1)}))
	before := must(loop.MarshalBinary())
	fails(t, loop.Observe(t.Context(), []float64{1}, []float64{51}), quoin.ErrInfeasible, "[51]", "design [1]", "theta")
	if !bytes.Equal(before, must(loop.MarshalBinary())) {
		t.Error("a failed update changed the loop")
	}
	ok(loop.Observe(t.Context(), []float64{1}, []float64{32}))
	near(t, "the rate", loop.Posterior().Mean()[0], 1.05, 0.1)
}

func TestWeightsAreKeptUntilResampling(t *testing.T) {
	loop := must(NewLoop(table([]float64{1, 1}, [][]float64{{0.6, 0.4}, {0.4, 0.6}}), nil))
	for range 2 {
		ok(loop.Observe(t.Context(), []float64{0}, []float64{0}))
	}
	near(t, "the first weight", loop.Posterior().Weights()[0], 9.0/13, 1e-15)
	u := must(NewLoop(readings(1, 1), &LoopOptions{Particles: 10})).newUpdate([]float64{1}, []float64{0})
	u.logWeights[0] = 0
	ok(u.rejuvenate(t.Context(), 1))
	near(t, "the effective size after resampling", u.effectiveSize(0), 10, 1e-12)
	if got := systematic(slices.Repeat([]float64{0.1}, 10), 1-0x1p-53); slices.Max(got) != 9 {
		t.Errorf("resampled %v", got)
	}
}

func TestBestAction(t *testing.T) {
	skewed, swapped := must(NewSamples(column(0, 1, 10), []float64{2, 2, 1})), must(NewSamples(mat.NewDense(2, 2, []float64{1, 5, 5.2, 1.2}), nil))
	distance := func(action, theta []float64) float64 { return (action[0] - theta[0]) * (action[0] - theta[0]) }
	for _, c := range []struct {
		samples *Samples
		loss    *Loss
		want    float64
	}{
		{skewed, nil, 2.4}, {skewed, &Loss{Kind: Absolute}, 1}, {skewed, &Loss{Kind: Pinball, Quantile: 0.9}, 10}, {skewed, &Loss{Kind: LogScore}, 2.4},
		{skewed, &Loss{Func: distance, Actions: 5}, 2}, {swapped, &Loss{Objects: 2}, 1.1},
		{skewed, &Loss{Func: func(action, theta []float64) float64 { return distance(action, []float64{theta[0] + 1}) }}, 3.4},
	} {
		action, _, err := c.samples.BestAction(t.Context(), c.loss)
		ok(err)
		near(t, "the action", action[0], c.want, 1e-3)
	}
}

func TestBestActionStopsWithinAPass(t *testing.T) {
	samples := must(NewSamples(mat.NewDense(10_000, 2, nil), nil))
	for name, loss := range map[string]func(count func()) *Loss{
		"search": func(count func()) *Loss { return &Loss{Func: func(_, _ []float64) float64 { count(); return 0 }} },
		"actions": func(count func()) *Loss {
			return &Loss{Actions: 9, Func: func(_, _ []float64) float64 { count(); return 0 }}
		},
		"objects": func(count func()) *Loss { return &Loss{Objects: 2, Target: func(_, _ []float64) { count() }} },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		calls := 0
		_, _, err := samples.BestAction(ctx, loss(func() { calls++; cancel() }))
		if fails(t, err, context.Canceled); calls > pointsPerCheck {
			t.Errorf("%s: %d calls after cancellation", name, calls)
		}
		cancel()
	}
}

// countedMethod counts the results that it is sent.
type countedMethod struct {
	optimize.NelderMead
	results int
}

func (m *countedMethod) Run(operation chan<- optimize.Task, result <-chan optimize.Task, tasks []optimize.Task) {
	counted := make(chan optimize.Task)
	go func() {
		defer close(counted)
		for task := range result {
			m.results++
			counted <- task
		}
	}()
	m.NelderMead.Run(operation, counted, tasks)
}

func TestMinimizeStopsAtAFailure(t *testing.T) {
	method := new(countedMethod)
	_, err := minimize(make([]float64, 100), method, 1000, func([]float64) (float64, error) { return 0, context.Canceled }, nil)
	if fails(t, err, context.Canceled); method.results > 5 {
		t.Errorf("the method went on for %d steps", method.results)
	}
}
