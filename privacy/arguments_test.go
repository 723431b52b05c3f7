package privacy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

func harmlessRun(world int, src rand.Source) ([]float64, error) {
	return []float64{float64(world) + rand.New(src).NormFloat64()}, nil
}

// numberCalls passes x as one number of an entry point, and goes on to use the result.
func numberCalls(ctx context.Context, x float64) map[string]func() (any, error) {
	rows, y, labels, grid := mat.NewDense(2, 1, []float64{0.5, 1}), []float64{0.1, 0.2}, []bool{true, false}, [][]float64{{0.7}}
	sum := func(s *Sum, err error) (any, error) {
		if err != nil {
			return nil, err
		}
		ok(s.Add(slices.Repeat([]float64{math.MaxFloat64}, len(s.hidden().open))...))
		return s.EndStep(nil)
	}
	published := func(b Budget, bounds Bounds, ridge, target float64) (any, error) {
		c, err := NewContinualAdaSSP(b, bounds, 2, &ContinualAdaSSPOptions{RidgeScale: &ridge})
		if err == nil {
			err = c.Add([]float64{1}, target)
		}
		if err != nil {
			return nil, err
		}
		return c.Fit()
	}
	calls := map[string]func() (any, error){
		"GDP.Delta mu":       func() (any, error) { return GDP(x).Delta(1) },
		"GDP.Delta epsilon":  func() (any, error) { return GDP(1).Delta(x) },
		"GDP.Epsilon mu":     func() (any, error) { return GDP(x).Epsilon(1e-6) },
		"GDP.Epsilon delta":  func() (any, error) { return GDP(1).Epsilon(x) },
		"ZCDP.Epsilon rho":   func() (any, error) { return ZCDP(x).Epsilon(1e-6) },
		"ZCDP.Epsilon delta": func() (any, error) { return ZCDP(1).Epsilon(x) },
		"Ledger.Epsilon":     func() (any, error) { return must(NewLedger(usual, nil)).Epsilon(x) },
		"Ledger.Share":       func() (any, error) { return sum(NewSum(must(NewLedger(usual, nil)).Share("", x), unit, nil)) },
		"NewSum High":        func() (any, error) { return sum(NewSum(usual, Range{0, x}, nil)) },
		"NewSum both ends":   func() (any, error) { return sum(NewSum(usual, Range{-x, x}, &Options{Neighbors: AddRemove})) },
		"NewSum, no noise":   func() (any, error) { return sum(NewSum(nil, Range{-x, x}, &Options{InsecureNoNoise: true})) },
		"NewVectorSum":       func() (any, error) { return sum(NewVectorSum(usual, 2, x, nil)) },
		"RecoverFrom": func() (any, error) {
			return sum(NewSum(usual, unit, &Options{RecoverFrom: &Release{1, []float64{x}, x, usual}}))
		},
		"Estimate level":      func() (any, error) { return Release{Total: y, StdErr: 1}.Estimate(0, x) },
		"Estimate total":      func() (any, error) { return Release{Total: []float64{x}, StdErr: x}.Estimate(0, 0) },
		"Predict":             func() (any, error) { return (&Model{Coefficients: []float64{2, -2}}).Predict([]float64{x, x}) },
		"Unscale":             func() (any, error) { return must(NewRegression(usual, unitBounds(1), nil)).Unscale([]float64{x}) },
		"RidgeScale":          func() (any, error) { return published(usual, unitBounds(1), x, 0) },
		"ContinualAdaSSP.Add": func() (any, error) { return published(usual, unitBounds(1), 1, x) },
		"Fit x": func() (any, error) {
			return Fit(ctx, usual, unitBounds(1), mat.NewDense(2, 1, []float64{1, x}), y, nil)
		},
		"Audit Level":        func() (any, error) { return Audit(ctx, usual, harmlessRun, &AuditOptions{Runs: 2, Level: x}) },
		"Mean value":         func() (any, error) { return ReplicableMean([]float64{x}, 0.1, nil) },
		"Mean width":         func() (any, error) { return ReplicableMean(y, x, nil) },
		"MeanSize width":     func() (any, error) { return ReplicableMeanSize(x, 0.1) },
		"MeanSize rho":       func() (any, error) { return ReplicableMeanSize(0.1, x) },
		"Choice rate":        func() (any, error) { return ReplicableChoice([]float64{x}, 1, 0.1, nil) },
		"Choice temperature": func() (any, error) { return ReplicableChoice([]float64{0.5}, 1, x, nil) },
		"Stump x": func() (any, error) {
			return ReplicableStump(mat.NewDense(2, 1, []float64{1, x}), labels, grid, 0.1, nil)
		},
		"Stump grid": func() (any, error) { return ReplicableStump(rows, labels, [][]float64{{x}}, 0.1, nil) },
		"Monoculture Level": func() (any, error) {
			return Monoculture(ctx, stumpLearner(grid, 0), rows, labels, 1, &MonocultureOptions{Samples: 2, Level: x})
		},
	}
	fits := func(name string, b Budget, bounds Bounds) {
		calls["Fit "+name] = func() (any, error) { return Fit(ctx, b, bounds, rows, y, nil) }
		calls["FitAdaSSP "+name] = func() (any, error) { return FitAdaSSP(ctx, b, bounds, rows, y, &FitOptions{Neighbors: AddRemove}) }
		calls["ContinualAdaSSP "+name] = func() (any, error) { return published(b, bounds, 1, 0) }
	}
	fits("Norm", usual, Bounds{Dim: 1, Norm: x, Target: unit})
	fits("Target", usual, Bounds{Dim: 1, Norm: 1, Target: Range{-x, x}})
	fits("Features", usual, Bounds{Features: []Range{{0, x}}, Target: unit, Intercept: true})
	for name, b := range map[string]Budget{"epsilon": {x, 1e-6}, "delta": {1, x}} {
		fits(name, b, unitBounds(1))
		calls["GDP of "+name] = func() (any, error) { return b.GDP() }
		calls["ZCDP of "+name] = func() (any, error) { return b.ZCDP() }
		calls["NewLedger "+name] = func() (any, error) { return NewLedger(b, nil) }
		calls["NewSum "+name] = func() (any, error) { return sum(NewSum(b, unit, nil)) }
		calls["Audit "+name] = func() (any, error) { return Audit(ctx, b, harmlessRun, &AuditOptions{Runs: 2}) }
	}
	return calls
}

func TestEveryNumberAtItsExtremes(t *testing.T) {
	kinds := []error{quoin.ErrShape, quoin.ErrNotFinite, quoin.ErrOutOfRange, quoin.ErrInfeasible, quoin.ErrTooLarge}
	for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat64, -math.MaxFloat64, 1e150, 1e-150, 5e-324, 0, -1, 1, 1 - 0x1p-53} {
		for name, call := range numberCalls(t.Context(), x) {
			result, err := call()
			switch {
			case math.IsNaN(x) || math.IsInf(x, 0):
				wantError(t, fmt.Sprint(name, " at ", x), err, quoin.ErrNotFinite)
			case err == nil && strings.Contains(fmt.Sprint(result), "NaN"):
				t.Errorf("%s at %v gives %v", name, x, result)
			case err != nil && !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }):
				t.Errorf("%s at %v gives an error of no kind: %v", name, x, err)
			}
		}
	}
}

func TestNilAndZeroReceivers(t *testing.T) {
	var errs []error
	for _, s := range []*Sum{nil, {}} {
		errs = append(errs, s.Add(1), s.AddNumbered(1, 1), s.Commit(), errorOf(s.EndStep(nil)), errorOf(s.Last()))
	}
	for _, r := range []*Regression{nil, {}} {
		errs = append(errs, r.Add(nil, 1), r.AddNumbered(1, nil, 1), r.Commit(), r.EndStep(), errorOf(r.Last()),
			errorOf(r.Fit()), errorOf(r.FitPlain()), errorOf(r.Moments()), errorOf(r.Unscale(nil)))
	}
	for _, c := range []*ContinualAdaSSP{nil, {}} {
		errs = append(errs, c.Add(nil, 1), errorOf(c.Fit()))
	}
	for _, l := range []*Ledger{nil, {}} {
		errs = append(errs, errorOf(l.Epsilon(0.1)), errorOf(l.MarshalBinary()), spend(l, "", 1))
		if l.Capacity()+l.Spent()+l.Remaining() != 0 || l.Charges() != nil {
			t.Error("an unopened ledger is not empty")
		}
	}
	errs = append(errs, (*Ledger)(nil).UnmarshalBinary(nil), errorOf((*Model)(nil).Predict(nil)), errorOf(Release{}.Estimate(0, 0)))
	for i, err := range errs {
		wantError(t, fmt.Sprint("call ", i), err, quoin.ErrShape)
	}
}

// hugeMatrix has a size and no memory.
type hugeMatrix struct{ mat.Matrix }

func (hugeMatrix) Dims() (rows, cols int) { return 4, 1 << 30 }

func TestMissingMismatchedAndHugeArguments(t *testing.T) {
	var noContext context.Context
	ctx, y := t.Context(), make([]float64, 4)
	x, labels, grid := labeledData(4)
	learn, adaSSP := stumpLearner(grid, 0), &FitOptions{Neighbors: AddRemove}
	sum := func(opts Options) error { return errorOf(NewSum(usual, unit, &opts)) }
	audit := func(opts AuditOptions) error { return errorOf(Audit(ctx, usual, harmlessRun, &opts)) }
	monoculture := func(k int, opts MonocultureOptions) error {
		return errorOf(Monoculture(ctx, learn, x, labels, k, &opts))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cases := map[error][]error{
		quoin.ErrShape: {
			errorOf(NewSum(nil, unit, nil)), errorOf(NewSum((*Budget)(nil), unit, nil)), sum(Options{Store: (*flakyStore)(nil)}), sum(Options{InsecureSrc: (*rand.PCG)(nil)}),
			errorOf(NewRegression(usual, Bounds{}, nil)), errorOf(NewRegression(usual, Bounds{Features: []Range{unit}, Dim: 2, Target: unit}, nil)),
			errorOf(RestoreSum(nil)), errorOf(RestoreRegression(NewMemoryStore())), errorOf(NewFileStore("")),
			errorOf(Fit(noContext, usual, unitBounds(2), x, y, nil)), errorOf(Fit(ctx, nil, unitBounds(2), x, y, nil)),
			errorOf(Fit(ctx, usual, unitBounds(2), (*mat.Dense)(nil), y, nil)), errorOf(Fit(ctx, usual, unitBounds(3), x, y, nil)),
			errorOf(FitAdaSSP(ctx, usual, unitBounds(2), nil, y, adaSSP)), errorOf(FitAdaSSP(ctx, usual, unitBounds(2), x, y[:3], adaSSP)),
			errorOf(NewContinualAdaSSP(usual, Bounds{}, 9, nil)), errorOf(Audit(ctx, usual, nil, nil)), errorOf(Audit(noContext, usual, harmlessRun, nil)),
			errorOf(ReplicableMean(nil, 0.1, nil)), errorOf(ReplicableChoice(nil, 1, 0, nil)), errorOf(ReplicableStump(nil, labels, grid, 0, nil)),
			errorOf(ReplicableStump(x, labels[:3], grid, 0, nil)), errorOf(ReplicableStump(x, labels, grid[:1], 0, nil)),
			errorOf(ReplicableStump(x, labels, [][]float64{nil, nil}, 0, nil)), errorOf(ReplicableStump(new(mat.Dense), nil, nil, 0, nil)),
			errorOf(Monoculture(ctx, nil, x, labels, 2, nil)), errorOf(Monoculture(ctx, learn, nil, labels, 2, nil)), errorOf(Monoculture(noContext, learn, x, labels, 2, nil)),
		},
		quoin.ErrOutOfRange: {
			sum(Options{Horizon: -1}), sum(Options{Counter: Tree}), sum(Options{Horizon: 1, Counter: -1}), sum(Options{Neighbors: 2}),
			errorOf(NewSum(Budget{}, unit, nil)), errorOf(NewSum(usual, Range{}, nil)), errorOf(NewVectorSum(usual, 0, 1, nil)), errorOf(NewVectorSum(usual, 2, 0, nil)),
			errorOf(NewSum(Budget{0, 1e-6}, unit, nil)), errorOf(NewRegression(usual, unitBounds(-1), nil)), errorOf(NewRegression(usual, Bounds{Dim: 1, Target: unit}, nil)),
			errorOf(NewLedger(usual, &LedgerOptions{MaxDraws: -1})), errorOf(NewLedger(usual, &LedgerOptions{Neighbors: -1})),
			errorOf(BLT.Variance(0, 4)), errorOf(BLT.Variance(5, 4)), errorOf(Release{Total: y}.Estimate(4, 0)), errorOf(NewContinualAdaSSP(usual, unitBounds(1), 1, nil)),
			audit(AuditOptions{Runs: 1}), audit(AuditOptions{Workers: -1}), errorOf(ReplicableMean([]float64{1.1}, 0.1, nil)), errorOf(ReplicableChoice(y, 0, 0, nil)),
			errorOf(ReplicableStump(x, labels, [][]float64{{2, 1}, nil}, 0, nil)), monoculture(0, MonocultureOptions{}),
			monoculture(3, MonocultureOptions{Runs: 2}), monoculture(3, MonocultureOptions{Samples: 2}), monoculture(3, MonocultureOptions{SampleSize: -1}),
		},
		quoin.ErrTooLarge: {
			sum(Options{Horizon: 1<<30 + 1}), sum(Options{Horizon: 1<<16 + 1, Counter: SquareRoot}), errorOf(Tree.Variance(1, math.MaxInt64)),
			errorOf(NewVectorSum(usual, math.MaxInt, 1, nil)), errorOf(NewVectorSum(usual, 1<<20, 1, &Options{Horizon: 64, Counter: SquareRoot})),
			errorOf(NewRegression(usual, unitBounds(1025), nil)), errorOf(FitAdaSSP(ctx, usual, unitBounds(math.MaxInt), x, y, adaSSP)),
			errorOf(NewContinualAdaSSP(usual, unitBounds(math.MaxInt), 9, nil)), errorOf(NewContinualAdaSSP(usual, unitBounds(1), math.MaxInt64, nil)),
			audit(AuditOptions{Runs: math.MaxInt}), errorOf(ReplicableMeanSize(1e-12, 1e-12)), errorOf(ReplicableStump(hugeMatrix{}, labels, grid, 0, nil)),
			monoculture(math.MaxInt, MonocultureOptions{}), monoculture(2, MonocultureOptions{Samples: math.MaxInt}), monoculture(2, MonocultureOptions{SampleSize: math.MaxInt}),
		},
	}
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<20 {
		t.Errorf("the refusals allocated %d bytes", spent)
	}
	for want, errs := range cases {
		for i, err := range errs {
			wantError(t, fmt.Sprint("call ", i), err, want)
		}
	}
}
