package bed

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

// everyCall lists the entry points that take a model, on small settings.
func everyCall(ctx context.Context, m *Model, workers int) map[string]func() (string, error) {
	gain := func() *GainOptions { return &GainOptions{Outer: 40, Inner: 20, Workers: workers, Src: seeded(1)} }
	choose := func(method Method) (*Choice, error) {
		return Choose(ctx, m, &ChooseOptions{Criterion: Criterion{Method: method}, Starts: 2, MaxIterations: 3, Outer: 40, Inner: 20, Workers: workers, Src: seeded(1)})
	}
	return map[string]func() (string, error){
		"EstimateGain":       func() (string, error) { return show(EstimateGain(ctx, m, column(1), gain())) },
		"EstimateSequential": func() (string, error) { return show(EstimateSequential(ctx, m, 1, startLoop(m), gain())) },
		"OrderForRadius":     func() (string, error) { return show(OrderForRadius(ctx, m, column(1), 0.1, gain())) },
		"RadiusForOrder":     func() (string, error) { return show(RadiusForOrder(ctx, m, column(1), gain())) },
		"RealizedGain":       func() (string, error) { return show(RealizedGain(ctx, m, column(1), column(1), gain())) },
		"WorstCase":          func() (string, error) { return show(WorstCase(ctx, m, column(1), gain())) },
		"Choose":             func() (string, error) { return show(choose(Pooled)) },
		"Choose by Laplace":  func() (string, error) { return show(choose(Laplace)) },
		"Certify": func() (string, error) {
			return show(Certify(ctx, m, &CertifyOptions{Outer: 8, Inner: 4, Workers: workers, Src: seeded(1)}))
		},
		"Train": func() (string, error) {
			trained, err := Train(ctx, m, nil, 2, &TrainOptions{Steps: 3, Width: 4, Rollouts: 64, Workers: workers, Src: seeded(1)})
			if err != nil {
				return "", err
			}
			return show(trained.Policy.MarshalBinary())
		},
		"Loop": func() (string, error) {
			loop, err := NewLoop(m, &LoopOptions{Particles: 600, Workers: workers, Src: seeded(1)})
			if err == nil {
				err = loop.Observe(ctx, []float64{1}, []float64{2})
			}
			return show(loop.Posterior(), err)
		},
	}
}

func show[T any](value T, err error) (string, error) {
	if choice, isChoice := reflect.ValueOf(value).Interface().(*Choice); isChoice && err == nil {
		return fmt.Sprint(choice.Designs, choice.Gain.Value.Value), nil
	}
	return fmt.Sprintf("%#v", value), err
}

func TestWorkersChangeNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	many := everyCall(t.Context(), readings(1, 0.3), 8)
	for name, call := range everyCall(t.Context(), readings(1, 0.3), 1) {
		if got := must(call()); got != must(many[name]()) || strings.Contains(got, "NaN") {
			t.Errorf("%s depends on Workers, or holds a NaN", name)
		}
	}
}

func hooked(hook func(mean, sd []float64)) *Model {
	m := readings(1, 1)
	m.Gaussian = func(mean, sd, theta, _ []float64) { mean[0], sd[0] = theta[0], 0.1; hook(mean, sd) }
	return m
}

func TestBadModelsAreRefused(t *testing.T) {
	changed := func(change func(*Model)) *Model { m := readings(1, 1); change(m); return m }
	for model, kind := range map[*Model]error{
		nil: quoin.ErrShape, {}: quoin.ErrShape,
		hooked(func(mean, _ []float64) { mean[0] = math.NaN() }):                  quoin.ErrNotFinite,
		hooked(func(_, sd []float64) { sd[0] = 0 }):                               quoin.ErrOutOfRange,
		changed(func(m *Model) { m.Prior = (*Samples)(nil) }):                     quoin.ErrShape,
		changed(func(m *Model) { m.Prior = Joint(nil) }):                          quoin.ErrShape,
		changed(func(m *Model) { m.OutcomeDim = math.MaxInt }):                    quoin.ErrTooLarge,
		changed(func(m *Model) { m.Candidates = new(mat.Dense) }):                 quoin.ErrShape,
		changed(func(m *Model) { m.Candidates = column(math.Inf(1)) }):            quoin.ErrNotFinite,
		changed(func(m *Model) { m.Lower, m.Upper = []float64{1}, []float64{0} }): quoin.ErrOutOfRange,
	} {
		for _, call := range everyCall(t.Context(), model, 2) {
			fails(t, errorOf(call()), kind)
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	ctx, m, nan := t.Context(), line(), math.NaN()
	var loop *Loop
	var episode *Episode
	for i, err := range []error{
		errorOf(EstimateGain(ctx, m, nil, nil)), errorOf(EstimateGain(ctx, m, column(2), nil)), errorOf(EstimateGain(ctx, m, column(1), atOrder(1.5))),
		errorOf(EstimateGain(ctx, m, column(1), &GainOptions{Outer: 1})), errorOf(EstimateGain(ctx, m, column(1), &GainOptions{Inner: math.MaxInt})),
		errorOf(EstimateGain(ctx, drifting(), column(1), nil)), errorOf(EstimateSequential(ctx, m, 2, nil, nil)), errorOf(Choose(ctx, m, &ChooseOptions{Count: -1})),
		errorOf(Certify(ctx, m, &CertifyOptions{Level: 1})), errorOf(OrderForRadius(ctx, m, column(1), nan, nil)), errorOf(RealizedGain(ctx, m, column(1), column(1, 2), nil)),
		errorOf(Train(ctx, m, nil, math.MaxInt64, nil)), errorOf(Train(ctx, m, &Loss{Objects: 3}, 1, nil)), errorOf(NewLoop(m, &LoopOptions{Particles: math.MaxInt})),
		errorOf(NewSamples(column(1), []float64{0})), errorOf(NewGrid(m.Prior, []float64{0, 0}, []float64{1, 1}, 1<<30)), errorOf(new(Samples).Quantile(0.5)),
		errorOf(LinearGaussian{Covariance: mat.NewSymDense(1, nil)}.Model()), errorOf(ABTest{}.Model()), errorOf(LocationFinding{Noise: nan}.Model()),
		errorOf(Pharmacokinetic{Dose: -1}.Model()), errorOf(DeathProcess{MaxTime: -1}.Model()), errorOf(Psychometric{Prior: Independent()}.Model()),
		errorOf(loop.Next(ctx)), loop.Observe(ctx, nil, nil), loop.UnmarshalBinary(nil), errorOf(new(Policy).Start(nil)), errorOf(episode.Next(ctx)),
		errorOf(episode.Action()), errorOf(new(Certificate).Draw(nil)), must(NewLoop(m, nil)).Observe(ctx, []float64{0}, []float64{nan}),
	} {
		if err == nil || !strings.HasPrefix(err.Error(), "bed: ") {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}

func TestCancellationAndPanics(t *testing.T) {
	before := runtime.NumGoroutine()
	for name, call := range everyCall(t.Context(), hooked(func(_, _ []float64) { panic("the model's own") }), 2) {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, "the model's own") {
					t.Errorf("%s: recovered %s", name, got)
				}
			}()
			t.Error(call())
		}()
		if name == "RealizedGain" {
			continue // one round is one batch, with nothing left to cancel
		}
		ctx, cancel := context.WithCancel(t.Context())
		var calls atomic.Int64
		fails(t, errorOf(everyCall(ctx, hooked(func(_, _ []float64) {
			if calls.Add(1) == 10 {
				cancel()
			}
		}), 2)[name]()), context.Canceled)
	}
	for wait := 0; runtime.NumGoroutine() > before; wait++ {
		if time.Sleep(10 * time.Millisecond); wait == 200 {
			t.Fatal("goroutines leaked")
		}
	}
}

func TestAChangedModelLosesItsClosedForm(t *testing.T) {
	prior, noise := line(), line()
	prior.Prior, noise.Gaussian = readings(2, 1).Prior, hooked(func(_, _ []float64) {}).Gaussian
	if line().closedForm() == nil || prior.closedForm() != nil || noise.closedForm() != nil {
		t.Error("only the unchanged model has a closed form")
	}
}

func TestABorrowedFunctionLosesTheShortcuts(t *testing.T) {
	noisy := func(sd float64) *Model {
		features := func(features, design []float64) float64 { copy(features, design); return sd }
		return must(LinearGaussian{Covariance: mat.NewDiagDense(1, []float64{1}), Features: features}.Model())
	}
	for name, pair := range map[string][2]*Model{
		"closed form": {noisy(1), noisy(3)},
		"batch":       {must(Pharmacokinetic{}.Model()), must(Pharmacokinetic{Noise: 3}.Model())},
	} {
		gain := func(m *Model) quoin.Estimate {
			return must(EstimateGain(t.Context(), m, column(1), &GainOptions{Src: seeded(1)})).Value
		}
		pair[0].Gaussian = pair[1].Gaussian
		got := gain(pair[0])
		near(t, name, got.Value, gain(pair[1]).Value, 4*got.StdErr)
	}
}
