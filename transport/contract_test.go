package transport

import (
	"context"
	"errors"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func errorOf[T any](_ T, err error) error { return err }

// takesProblem holds every entry point that reads all of a Problem.
var takesProblem = map[string]func(context.Context, Problem) error{
	"Solve":      func(ctx context.Context, p Problem) error { return errorOf(Solve(ctx, p, nil)) },
	"Sinkhorn":   func(ctx context.Context, p Problem) error { return errorOf(Sinkhorn(ctx, p, nil)) },
	"Admissible": func(ctx context.Context, p Problem) error { return errorOf(p.Admissible(ctx)) },
	"Certify": func(ctx context.Context, p Problem) error {
		return errorOf(Certify(ctx, p, mat.NewDense(2, 2, nil), []float64{0, 0}, []float64{0, 0}, nil))
	},
}

func TestBadProblems(t *testing.T) {
	nan, c, x := math.NaN(), dense(2, 2, 1, 2, 3, 4), mat.NewDense(2, 1, []float64{0, 1})
	for _, bad := range []struct {
		problem Problem
		kind    error
		text    string
	}{
		{Problem{}, quoin.ErrShape, "cost"},
		{Problem{Cost: (*Sparse)(nil)}, quoin.ErrShape, "cost"},
		{Problem{Cost: Dense{}}, quoin.ErrShape, "cost"},
		{Problem{Cost: Dense{&mat.Dense{}}}, quoin.ErrShape, "cost"},
		{Problem{Cost: RowFunc{Sources: 2, Targets: 2}}, quoin.ErrShape, "cost function"},
		{Problem{Cost: dense(2, 2, 1, 2, nan, 4)}, quoin.ErrNotFinite, "cost[1,0]"},
		{Problem{Cost: dense(2, 2, 1, -inf, 3, 4), SourceMass: []float64{0, 1}}, quoin.ErrNotFinite, "cost[0,1]"},
		{Problem{Cost: dense(2, 2, 1, nan, 3, 4), SourceMass: []float64{0, 0}, TargetMass: []float64{0, 0}}, quoin.ErrNotFinite, "cost[0,1]"},
		{Problem{Cost: Sparse{Sources: -1, Targets: 2}}, quoin.ErrShape, "-1"},
		{Problem{Cost: Sparse{Sources: math.MaxInt, Targets: 2}}, quoin.ErrTooLarge, "sources"},
		{Problem{Cost: Sparse{2, 2, []Entry{{0, 2, 1}}}}, quoin.ErrOutOfRange, "entry[0]"},
		{Problem{Cost: Sparse{2, 2, []Entry{{0, 1, 1}, {1, 1, 1}, {0, 1, 2}}}}, quoin.ErrOutOfRange, "(0, 1) twice"},
		{Problem{Cost: Sparse{2, 2, []Entry{{0, 1, nan}}}}, quoin.ErrNotFinite, "entry[0]"},
		{Problem{Cost: Points{Source: x, Target: x, Metric: Cosine}}, quoin.ErrOutOfRange, "source point[0]"},
		{Problem{Cost: Points{Source: x, Target: x, Metric: 9}}, quoin.ErrOutOfRange, "metric"},
		{Problem{Cost: Points{Source: x, Target: x, Weights: []float64{1e300}}}, quoin.ErrOutOfRange, "overflow"},
		{Problem{Cost: Points{Source: x, Target: x, Periods: []float64{1, 1}}}, quoin.ErrShape, "periods"},
		{Problem{Cost: c, SourceMass: []float64{1.2, -0.2}}, quoin.ErrOutOfRange, "source mass[1] is -0.2"},
		{Problem{Cost: c, TargetMass: []float64{inf, 1}}, quoin.ErrNotFinite, "target mass[0]"},
		{Problem{Cost: c, TargetMass: []float64{}}, quoin.ErrShape, "target mass"},
		{Problem{Cost: c, TargetMass: []float64{1, 1}}, quoin.ErrInfeasible, "a budget"},
		{Problem{Cost: c, SourcePrice: []float64{0, -inf}}, quoin.ErrNotFinite, "source price[1]"},
		{Problem{Cost: c, SourcePrice: []float64{0, 0, 0}}, quoin.ErrShape, "source price"},
		{Problem{Cost: c, Budget: new(1.001)}, quoin.ErrInfeasible, "budget"},
		{Problem{Cost: c, Budget: new(-0.1)}, quoin.ErrOutOfRange, "budget"},
		{Problem{Cost: c, Budget: &nan}, quoin.ErrNotFinite, "budget"},
		{Problem{Cost: c, Rebate: &inf}, quoin.ErrNotFinite, "rebate"},
		{Problem{Cost: c, Rebate: new(1.0), Budget: new(1.0)}, quoin.ErrOutOfRange, "at most one"},
	} {
		for name, call := range takesProblem {
			if err := call(t.Context(), bad.problem); !errors.Is(err, bad.kind) || !strings.Contains(err.Error(), bad.text) {
				t.Errorf("%s: error is %v, want %v with %q", name, err, bad.kind, bad.text)
			}
		}
	}
}

// A bad cost must be found wherever it lies, though most are never pooled.
func TestEveryCostIsChecked(t *testing.T) {
	for seed := range 40 {
		rng := seeded(seed)
		n, m := []int{150, 20}[seed%2], 200
		c := random(n, m, rng.Float64)
		c.Set(rng.IntN(n), rng.IntN(m), []float64{math.NaN(), -inf}[seed/2%2])
		wantError(t, errorOf(Solve(t.Context(), Problem{Cost: Dense{c}, Rebate: new(0.01)}, nil)), quoin.ErrNotFinite)
	}
}

// takesCloud holds every entry point that takes points, with x in their place.
func takesCloud(ctx func() context.Context, x mat.Matrix) map[string]error {
	y, plan := mat.NewDense(2, 2, []float64{1, 0, 0, 1}), mat.NewDense(2, 2, filled(4, 0.25))
	p := Problem{Cost: Points{Source: x, Target: y}}
	return map[string]error{
		"Solve":              errorOf(Solve(ctx(), p, nil)),
		"Assign":             errorOf(Assign(ctx(), p, nil)),
		"Sinkhorn":           errorOf(Sinkhorn(ctx(), p, nil)),
		"SinkhornDivergence": errorOf(SinkhornDivergence(ctx(), p, nil)),
		"CostQuantile":       errorOf(p.CostQuantile(ctx(), 0.5)),
		"Align":              errorOf(Align(ctx(), p, nil)),
		"AlignPlan":          errorOf(AlignPlan(ctx(), x, y, plan, nil)),
		"Sliced":             errorOf(Sliced(ctx(), x, y, nil, nil, 2, nil)),
		"NewMap":             errorOf(NewMap(ctx(), x, y, plan)),
		"Map.Apply":          errorOf(must(NewMap(context.Background(), y, y, plan)).Apply(ctx(), x)),
		"FindPositives":      errorOf(FindPositives(ctx(), x, y, 1, nil, nil)),
		"Adapt":              errorOf(Adapt(ctx(), x, y, []int{0, 1}, nil)),
		"ScoreNeighbors":     errorOf(ScoreNeighbors(ctx(), x, []float64{0, 1}, 1)),
		"SinkhornPlan.Apply": errorOf(must(Sinkhorn(context.Background(), Problem{Cost: Dense{y}}, nil)).Plan.Apply(ctx(), x)),
	}
}

// A phantom has a size and no storage.
type phantom struct{ mat.Matrix }

func (phantom) Dims() (rows, cols int) { return 1 << 20, 1 << 20 }

func TestBadClouds(t *testing.T) {
	for kind, clouds := range map[error][]mat.Matrix{
		quoin.ErrShape:     {nil, (*mat.Dense)(nil), &mat.Dense{}, mat.NewDense(3, 3, nil)},
		quoin.ErrNotFinite: {mat.NewDense(2, 2, []float64{0, math.NaN(), 0, 0}), mat.NewDense(2, 2, []float64{0, inf, 0, 0})},
		quoin.ErrTooLarge:  {phantom{}},
	} {
		for _, x := range clouds {
			for name, err := range takesCloud(t.Context, x) {
				if !errors.Is(err, kind) {
					t.Errorf("%s(%v): error is %v, want %v", name, x, err, kind)
				}
			}
		}
	}
	for name, err := range takesCloud(t.Context, mat.NewDense(2, 2, []float64{1e308, -1e308, -1e308, 1e308})) {
		if err != nil && !errors.Is(err, quoin.ErrOutOfRange) || err == nil && strings.Contains("Solve Align AlignPlan Sliced", name) {
			t.Errorf("%s: error is %v for huge coordinates", name, err)
		}
	}
}

func TestBadArguments(t *testing.T) {
	ctx, nan, one := t.Context(), math.NaN(), []float64{1}
	x := mat.NewDense(2, 1, []float64{0, 1})
	p, plan := Problem{Cost: Points{Source: x, Target: x}}, mat.NewDense(2, 2, filled(4, 0.25))
	for kind, errs := range map[error][]error{
		quoin.ErrShape: {
			errorOf(Solve(ctx, p, &Options{Start: one})),
			errorOf(Certify(ctx, p, nil, one, one, nil)),
			errorOf(Certify(ctx, p, plan, one, one, nil)),
			errorOf(Line(ctx, nil, one, nil, nil, 1)),
			errorOf(Line(ctx, one, one, []float64{1, 1}, nil, 1)),
			errorOf(Sliced(ctx, x, x, nil, nil, 1, &SlicedOptions{Directions: plan})),
			errorOf(NewMap(ctx, x, x, (*Plan)(nil))),
			errorOf((*Map)(nil).Apply(ctx, x)),
			errorOf(new(SinkhornPlan).Apply(ctx, x)),
			errorOf((*SinkhornPlan)(nil).ApplyTranspose(ctx, x)),
			errorOf(TransferLabels(ctx, nil, nil, nil)),
			errorOf(TransferLabels(ctx, plan, []int{0}, nil)),
			errorOf(Align(ctx, Problem{}, nil)),
			errorOf(ScoreRanks(nil)),
			errorOf(ScoreConfidence(nil)),
		},
		quoin.ErrNotFinite: {
			errorOf(Solve(ctx, p, &Options{Start: []float64{0, nan}})),
			errorOf(Sinkhorn(ctx, p, &SinkhornOptions{Epsilon: &inf})),
			errorOf(Sinkhorn(ctx, p, &SinkhornOptions{TargetRelaxation: &nan})),
			errorOf(Line(ctx, []float64{nan}, one, nil, nil, 1)),
			errorOf(Line(ctx, one, one, nil, nil, inf)),
			errorOf(NewMap(ctx, x, x, mat.NewDense(2, 2, filled(4, nan)))),
			errorOf(ScorePrices([]float64{nan}, 0, 1)),
			errorOf(ScorePrices(one, 0, inf)),
			errorOf(p.CostQuantile(ctx, nan)),
		},
		quoin.ErrOutOfRange: {
			errorOf(Solve(ctx, p, &Options{Workers: -1})),
			errorOf(Solve(ctx, Problem{Cost: dense(1, 1, 1e300), SourceMass: []float64{1e300}, TargetMass: []float64{1e300}}, nil)),
			errorOf(Assign(ctx, Problem{Cost: p.Cost, Budget: new(0.5)}, nil)),
			errorOf(Assign(ctx, Problem{Cost: p.Cost, SourceMass: one}, nil)),
			errorOf(Sinkhorn(ctx, p, &SinkhornOptions{Epsilon: new(0.0)})),
			errorOf(Sinkhorn(ctx, Problem{Cost: p.Cost, Budget: new(0.5)}, nil)),
			errorOf(Sinkhorn(ctx, Problem{Cost: p.Cost, SourcePrice: one}, &SinkhornOptions{SourceRelaxation: new(1.0)})),
			errorOf(SinkhornDivergence(ctx, Problem{Cost: Dense{plan}}, nil)),
			errorOf(SinkhornDivergence(ctx, Problem{Cost: p.Cost, Rebate: new(1.0)}, nil)),
			errorOf(Line(ctx, one, one, nil, nil, 0.5)),
			errorOf(Line(ctx, []float64{-1e308}, []float64{1e308}, nil, nil, 1)),
			errorOf(Sliced(ctx, x, x, nil, nil, 1, &SlicedOptions{Directions: x})),
			errorOf(NewMap(ctx, x, x, mat.NewDense(2, 2, filled(4, -1)))),
			errorOf(NewMap(ctx, x, x, &Plan{2, 2, []Entry{{0, 5, 1}}})),
			errorOf(AlignPlan(ctx, x, x, &Plan{Sources: 2, Targets: 2}, nil)),
			errorOf(Align(ctx, Problem{Cost: Points{Source: x, Target: x, Metric: Manhattan}}, nil)),
			errorOf(TransferLabels(ctx, plan, []int{0, -1}, nil)),
			errorOf(ScorePrices(one, 2, 1)),
			errorOf(ScoreConfidence(plan)),
			errorOf(ScoreNeighbors(ctx, x, []float64{0, 1}, 3)),
			errorOf(FindPositives(ctx, x, x, 3, nil, nil)),
			errorOf(Adapt(ctx, x, x, []int{0, 1}, &AdaptOptions{Pricing: 7})),
			errorOf(Adapt(ctx, x, mat.NewDense(1, 1, nil), []int{0, 1}, nil)),
		},
		quoin.ErrTooLarge: {
			errorOf(Sliced(ctx, x, x, nil, nil, 1, &SlicedOptions{Slices: math.MaxInt})),
			errorOf(ScoreNeighbors(ctx, mat.NewDense(10_000, 1, nil), make([]float64, 10_000), 10_000)),
			errorOf(Align(ctx, Problem{Cost: Points{Source: mat.NewDense(1, maxAxes+1, nil), Target: mat.NewDense(1, maxAxes+1, nil)}}, nil)),
		},
		quoin.ErrInfeasible: {
			errorOf(Line(ctx, one, one, []float64{2}, nil, 1)),
			errorOf(Assign(ctx, Problem{Cost: dense(2, 2, 1, inf, 1, inf)}, nil)),
		},
		quoin.ErrNotConverged: {
			errorOf(Solve(ctx, p, &Options{MaxIterations: 1})),
			errorOf(Sinkhorn(ctx, p, &SinkhornOptions{MaxIterations: 1})),
			errorOf(Align(ctx, p, &AlignOptions{MaxIterations: 1})),
		},
	} {
		for k, err := range errs {
			if !errors.Is(err, kind) {
				t.Errorf("call %d: error is %v, want %v", k, err, kind)
			}
		}
	}
}

func TestWorkersAndInputsAreUntouched(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	build := func() (Problem, Problem) {
		rng := seeded(1)
		priced, _ := pricedProblem(1, 520, 530)
		return priced, Problem{Cost: Points{Source: random(treeMinPoints, 2, rng.Float64), Target: random(200, 2, rng.Float64)}}
	}
	priced, clouds := build()
	type outcome struct {
		exact, tree *Result
		smooth      *SinkhornResult
		sliced      *SlicedResult
	}
	run := func(workers int) outcome {
		points := clouds.Cost.(Points)
		smooth := must(Sinkhorn(t.Context(), priced, &SinkhornOptions{Workers: workers, Tolerance: 1e-4}))
		smooth.Plan = nil
		return outcome{
			must(Solve(t.Context(), priced, &Options{Workers: workers})), must(Solve(t.Context(), clouds, &Options{Workers: workers})), smooth,
			must(Sliced(t.Context(), points.Source, points.Target, nil, nil, 2, &SlicedOptions{Workers: workers, Slices: 16, Src: seeded(1)})),
		}
	}
	if !reflect.DeepEqual(run(1), run(8)) {
		t.Error("the results depend on the workers")
	}
	if wantPriced, wantClouds := build(); !reflect.DeepEqual(priced, wantPriced) || !reflect.DeepEqual(clouds, wantClouds) {
		t.Error("an input was changed")
	}
}

func TestCancellation(t *testing.T) {
	before := runtime.NumGoroutine()
	for name, err := range takesCloud(testenv.EndsAtEntry, mat.NewDense(2, 2, []float64{1, 2, 3, 5})) {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s: error is %v after cancellation", name, err)
		}
	}
	wantError(t, errorOf(Line(testenv.EndsAtEntry(), []float64{0}, []float64{1}, nil, nil, 1)), context.Canceled)

	x, y := random(600, 3, seeded(1).Float64), random(600, 3, seeded(2).Float64)
	p := Problem{Cost: Points{Source: x, Target: y}}
	for _, call := range []func(context.Context, func(quoin.Progress)) error{
		func(ctx context.Context, f func(quoin.Progress)) error {
			return errorOf(Solve(ctx, p, &Options{Progress: f}))
		},
		func(ctx context.Context, f func(quoin.Progress)) error {
			return errorOf(Sinkhorn(ctx, p, &SinkhornOptions{Progress: f}))
		},
		func(ctx context.Context, f func(quoin.Progress)) error {
			return errorOf(Align(ctx, p, &AlignOptions{Progress: f}))
		},
		func(ctx context.Context, f func(quoin.Progress)) error {
			return errorOf(Sliced(ctx, x, y, nil, nil, 2, &SlicedOptions{Progress: f, Workers: 1}))
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, call(ctx, func(quoin.Progress) { cancel() }), context.Canceled)
		cancel()
	}
	for wait := 0; runtime.NumGoroutine() > before; wait++ {
		if time.Sleep(10 * time.Millisecond); wait == 500 {
			t.Fatalf("%d goroutines are left of %d", runtime.NumGoroutine(), before)
		}
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	cost := RowFunc{Sources: 600, Targets: 600, Concurrent: true, Fill: func(dst []float64, source int) {
		if clear(dst); source == 500 {
			panic("from the cost")
		}
	}}
	for _, name := range []string{"Solve", "Sinkhorn", "Admissible"} {
		func() {
			defer func() {
				if got := recover(); got != "from the cost" {
					t.Errorf("%s: recovered %v", name, got)
				}
			}()
			t.Error(takesProblem[name](t.Context(), Problem{Cost: cost}))
		}()
	}
}
