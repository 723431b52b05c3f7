package pricing_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/pricing"
)

func TestBadNumbers(t *testing.T) {
	ctx, d, people := t.Context(), geometric(0.5, 4), normalPeople(9, 1)
	seller, log, pair := build(t, d, pricing.MechanismOptions{}), simulateLog(40, 1), []float64{1, 0}
	model, e := must(log.Fit(ctx, nil)), must((&pricing.Contest{Clicks: pair}).Equilibrium(ctx))
	for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -math.MaxFloat64} {
		xs := []float64{x, x}
		errs := []error{
			failure(pricing.NewGeometricDiscount(x, 4)), failure(pricing.NewQuasiHyperbolicDiscount(x, 0.5, 4)),
			failure(pricing.NewHyperbolicDiscount(x, 4)), failure(pricing.NewDiscount(xs)),
			failure(pricing.BestResponse(ctx, seller, d, x, nil)), failure(pricing.WorstRegret(ctx, seller, d, xs, nil)),
			failure(pricing.Reveal(ctx, seller, d, pair, &pricing.BuyerOptions{Tolerance: x})), failure(pricing.Menu{}.Quote(x)),
			failure((&pricing.Direct{Values: pair[:1], Paths: [][]pricing.Run{{run(1, x, 4)}}}).Check(ctx, d, nil)),
			failure(pricing.NewScales(ctx, 2, 2, &pricing.ScaleOptions{Weights: xs})), failure(pricing.NewScales(ctx, 2, 2, &pricing.ScaleOptions{Exposure: xs})),
			failure(scalesOf(xs).Misranking(ctx)), failure(scalesOf(evenly(2)).Rate(ctx, nil, xs)), failure(pricing.NewAdaptiveScale(x)),
			failure(e.Quantile(x)), failure((&pricing.Contest{Clicks: pair}).Design(ctx, xs, nil)),
			failure((&pricing.Contest{Clicks: pair}).Design(ctx, pair, &pricing.ContestOptions{MaxPay: &x})),
			failure(people.AccessRatio(ctx, pricing.Program{}, x, 0.1, nil)), failure(people.AccessRatio(ctx, pricing.Program{}, 0.1, x, nil)),
			failure(people.Compare(ctx, pricing.Program{}, improve, widen, x, nil)), failure(pricing.Program{}.GaussianRecall(x)),
			failure(people.SplitBudget(ctx, pricing.Program{}, []pricing.Lever{widen}, x, nil)),
			failure(people.Welfare(ctx, pricing.Program{}, &pricing.AllocationOptions{Level: x})),
			failure(model.Forecast(xs)), failure(model.Decide(pair, pricing.Task{Costs: xs})),
			failure(model.Evaluate(ctx, log, pricing.Task{Loss: mat.NewDense(1, 2, xs)}, nil)),
			failure((&pricing.Consultations{Features: mat.NewDense(1, 2, xs), Arms: []int{0}, Propensities: []float64{1}, Answers: []int{0}, Outcomes: []int{0}}).Fit(ctx, nil)),
		}
		if x != -math.MaxFloat64 {
			errs = append(errs, failure(pricing.Misranking(pair, xs)), failure(e.CDF(x)))
		}
		for _, o := range []pricing.MechanismOptions{{MaxValue: x}, {Patience: x}, {Strictness: &x}, {Markdown: x}, {Rule: pricing.Minimax, Values: xs}} {
			errs = append(errs, failure(pricing.NewMechanism(ctx, d, &o)))
		}
		for _, c := range []pricing.Contest{{Clicks: xs}, {Clicks: pair, Citations: x}, {Clicks: pair, Pay: xs}, {Clicks: pair, Costs: xs}, {Clicks: pair, Exponent: x}} {
			errs = append(errs, failure(c.Equilibrium(ctx)))
		}
		for _, p := range []pricing.Program{
			{Capacity: x}, {WorstOffShare: x}, {Transfer: x}, {Improvement: x}, {Missing: x}, {Band: [2]float64{0, x}},
			{Benefit: pricing.Tiered, Values: xs[:1]}, {Benefit: pricing.CustomBenefit, Utility: func(_, _ float64) float64 { return x }},
		} {
			errs = append(errs, failure(people.Welfare(ctx, p, nil)))
		}
		for _, p := range []pricing.Population{{Outcomes: xs, Predictions: pair}, {Outcomes: pair, Predictions: xs}, {Outcomes: pair, Predictions: pair, Weights: xs}} {
			errs = append(errs, failure(p.Welfare(ctx, pricing.Program{}, nil)))
		}
		for i, err := range errs {
			if !errors.Is(err, quoin.ErrNotFinite) && !errors.Is(err, quoin.ErrOutOfRange) {
				t.Errorf("call %d with %v: got %v", i, x, err)
			}
		}
	}
}

func TestBadShapesAndSizes(t *testing.T) {
	ctx, d, people, pair := t.Context(), geometric(0.5, 4), normalPeople(9, 1), []float64{1, 0}
	seller, log, gapped := build(t, d, pricing.MechanismOptions{}), simulateLog(40, 1), simulateLog(40, 1)
	gapped.Arms[0] = 3
	model, none := must(log.Fit(ctx, nil)), pricing.Program{}
	for want, errs := range map[error][]error{
		quoin.ErrShape: {
			failure(pricing.NewDiscount(nil)), failure(pricing.NewMechanism(ctx, nil, nil)), failure(new(pricing.Mechanism).Menu()),
			(*pricing.Mechanism)(nil).Choose(pricing.Contract{}), failure(pricing.BestResponse(ctx, nil, d, 1, nil)),
			failure(pricing.BestResponse(ctx, seller, &pricing.Discount{}, 1, nil)), failure(pricing.BestResponse(ctx, seller, geometric(0.5, 5), 1, nil)),
			failure(pricing.WorstRegret(ctx, seller, d, nil, nil)), failure((*pricing.Direct)(nil).Mechanism(ctx, d, nil)),
			failure((&pricing.Direct{Values: pair, Paths: make([][]pricing.Run, 2)}).Check(ctx, d, nil)),
			failure((*pricing.Scales)(nil).Split()), failure(new(pricing.Scales).Rate(ctx, nil, nil)), failure(pricing.Misranking(pair, nil)),
			(*pricing.AdaptiveScale)(nil).Answer(true), failure((*pricing.Contest)(nil).Design(ctx, nil, nil)), failure(new(pricing.Contest).Equilibrium(ctx)),
			failure((&pricing.Contest{Clicks: pair}).Design(ctx, nil, nil)), failure(new(pricing.Equilibrium).CDF(1)), (*pricing.Equilibrium)(nil).Sample(nil, 0, nil),
			failure((*pricing.Population)(nil).Welfare(ctx, none, nil)), failure((&pricing.Population{Outcomes: pair}).Welfare(ctx, none, nil)),
			failure(people.Welfare(ctx, pricing.Program{SubgroupOnly: true}, nil)), failure(people.Welfare(ctx, pricing.Program{Benefit: pricing.CustomBenefit}, nil)),
			failure(people.Compare(ctx, none, nil, widen, 1, nil)), failure(people.SplitBudget(ctx, none, []pricing.Lever{nil}, 1, nil)),
			failure((*pricing.Consultations)(nil).Fit(ctx, nil)), failure(new(pricing.Consultations).Fit(ctx, nil)), failure(gapped.Fit(ctx, nil)),
			failure(log.Impressionability(ctx, nil, 1, 0, nil)), failure(new(pricing.Omnimechanism).Decide(pair, pricing.Task{})),
			failure(model.Audit(ctx, nil, nil)), failure(model.Audit(ctx, gapped, nil)), failure(model.Decide(pair, pricing.Task{Loss: &mat.Dense{}})),
		},
		quoin.ErrOutOfRange: {
			failure(pricing.NewDiscount(evenly(2))), failure(pricing.NewGeometricDiscount(0.5, 0)), failure(pricing.BestResponse(ctx, seller, d, 2, nil)),
			failure(pricing.NewMechanism(ctx, geometric(0, 4), &pricing.MechanismOptions{Rule: pricing.Tariff})),
			failure(scalesOf(pair).Misranking(ctx)), failure((&pricing.Contest{Clicks: evenly(2)}).Equilibrium(ctx)),
			failure((&pricing.Population{Outcomes: pair, Predictions: pair}).Welfare(ctx, pricing.Program{Benefit: pricing.CashTransfer}, nil)),
		},
		quoin.ErrInfeasible: {failure(people.AccessRatio(ctx, none, 0.1, 50, nil))},
		quoin.ErrTooLarge: {
			failure(pricing.NewGeometricDiscount(0.5, math.MaxInt64)), failure(pricing.NewHyperbolicDiscount(1, 1e8)),
			failure(pricing.BestResponse(ctx, &ratchet{}, geometric(0.5, 1001), 1, &pricing.BuyerOptions{Exact: true})),
			failure(pricing.NewMechanism(ctx, d, &pricing.MechanismOptions{Rule: pricing.Minimax, Values: evenly(2001)})),
			failure(pricing.NewScales(ctx, math.MaxInt, math.MaxInt, nil)), failure((&pricing.Contest{Clicks: make([]float64, 2001)}).Equilibrium(ctx)),
			failure(people.Welfare(ctx, none, &pricing.AllocationOptions{Resamples: new(math.MaxInt)})),
			failure(people.SplitBudget(ctx, none, slices.Repeat([]pricing.Lever{widen}, 20), 1, nil)),
			failure((&pricing.Consultations{Features: mat.NewDense(1, 65, nil)}).Fit(ctx, nil)),
		},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("call %d: got %v, want %v", i, err, want)
			}
		}
	}
}

func TestCancellationAndPanicsReachTheCaller(t *testing.T) {
	d, before := geometric(0.9, 1000), runtime.NumGoroutine()
	for name, call := range map[string]func(context.Context, func(quoin.Progress)) error{
		"minimax": func(ctx context.Context, p func(quoin.Progress)) error {
			return failure(pricing.NewMechanism(ctx, d, &pricing.MechanismOptions{Rule: pricing.Minimax, Progress: p}))
		},
		"regret": func(ctx context.Context, p func(quoin.Progress)) error {
			return failure(pricing.WorstRegret(ctx, &keyedRatchet{}, d, evenly(100), &pricing.BuyerOptions{Progress: p}))
		},
		"contest": func(ctx context.Context, p func(quoin.Progress)) error {
			return failure((&pricing.Contest{Clicks: harmonic(9, 1), Exponent: 2}).Design(ctx, harmonic(9, 99), &pricing.ContestOptions{Progress: p}))
		},
		"budget": func(ctx context.Context, p func(quoin.Progress)) error {
			return failure(normalPeople(99, 1).SplitBudget(ctx, pricing.Program{}, []pricing.Lever{improve, widen}, 1, &pricing.AllocationOptions{Progress: p}))
		},
		"fit": func(ctx context.Context, p func(quoin.Progress)) error {
			return failure(simulateLog(3000, 1).Fit(ctx, &pricing.OmnimechanismOptions{Progress: p}))
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		if err := call(ctx, func(quoin.Progress) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want cancellation", name, err)
		}
		cancel()
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s: the panic was lost", name)
				}
			}()
			_ = call(t.Context(), func(quoin.Progress) { panic("in a callback") })
		}()
	}
	for wait := 0; runtime.NumGoroutine() > before; wait++ {
		if time.Sleep(10 * time.Millisecond); wait == 500 {
			t.Fatal("goroutines leaked")
		}
	}
}

func TestRegretIgnoresWorkers(t *testing.T) {
	d := geometric(0.9, 1e5)
	solve := func(workers int) *pricing.WorstCase {
		return must(pricing.WorstRegret(t.Context(), build(t, d, pricing.MechanismOptions{}), d, goldenValues(), &pricing.BuyerOptions{Workers: workers}))
	}
	if diff := cmp.Diff(solve(1), solve(8)); diff != "" {
		t.Error(diff)
	}
}
