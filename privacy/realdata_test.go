package privacy

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/internal/parallel"
	"github.com/quoin/quoin/internal/testenv"
)

func readData(t *testing.T, name string) (*mat.Dense, []float64) {
	t.Helper()
	if testing.Short() {
		t.Skip("the real data take seconds")
	}
	rows := must(csv.NewReader(bytes.NewReader(testenv.Read(t, testenv.Data(t, "privacy", name+".csv")))).ReadAll())[1:]
	cols := len(rows[0]) - 1
	x, y := mat.NewDense(len(rows), cols, nil), make([]float64, len(rows))
	x.Apply(func(i, j int, _ float64) float64 { return must(strconv.ParseFloat(rows[i][j], 64)) }, x)
	for i, cells := range rows {
		y[i] = must(strconv.ParseFloat(cells[cols], 64))
	}
	return x, y
}

// A benchmark is a data set prepared as in Wang (2018), which is not itself private.
type benchmark struct {
	x      *mat.Dense
	y      []float64
	bounds Bounds
	least  float64 // the error of least squares
}

func readBenchmark(t *testing.T, name string) benchmark {
	t.Helper()
	x, y := readData(t, name)
	if transform := map[string]func(float64) float64{"bike": math.Log, "protein": math.Log1p}[name]; transform != nil {
		for i := range y {
			y[i] = transform(y[i])
		}
	}
	floats.AddConst(-stat.Mean(y, nil), y)
	floats.Scale(1/floats.Norm(y, math.Inf(1)), y)
	_, cols := x.Dims()
	for j := range cols {
		column := mat.Col(nil, j, x)
		mean, deviation := stat.MeanStdDev(column, nil)
		floats.AddConst(-mean, column)
		x.SetCol(j, floats.ScaleTo(column, 1/deviation, column))
	}
	for i := range y {
		floats.Scale(1/floats.Norm(x.RawRowView(i), 2), x.RawRowView(i))
	}
	return benchmark{x, y, unitBounds(cols), squaredError(&Model{Coefficients: leastSquares(x, y)}, x, y)}
}

func squaredError(m *Model, x *mat.Dense, y []float64) (mean float64) {
	for i, want := range y {
		residual := must(m.Predict(x.RawRowView(i))) - want
		mean += residual * residual / float64(len(y))
	}
	return mean
}

func median(xs []float64) float64 {
	return stat.Quantile(0.5, stat.Empirical, slices.Sorted(slices.Values(xs)), nil)
}

func repeated(runs int, run func(src rand.Source) float64) []float64 {
	results := make([]float64, runs)
	parallel.Do(0, runs, func(_, i int) { results[i] = run(seeded(i)) })
	return results
}

// medianGap is 0 for least squares and 1 for predicting zero.
func (b benchmark) medianGap(runs int, fit func(src rand.Source) *Model) float64 {
	zero := floats.Dot(b.y, b.y) / float64(len(b.y))
	return median(repeated(runs, func(src rand.Source) float64 { return (squaredError(fit(src), b.x, b.y) - b.least) / (zero - b.least) }))
}

func (b benchmark) continual(opts Options, steps int, fit func(*Regression) (*Model, error)) func(rand.Source) *Model {
	return func(src rand.Source) *Model {
		seededOpts := opts
		seededOpts.InsecureSrc = src
		return must(fit(feed(must(NewRegression(usual, b.bounds, &seededOpts)), b.x, b.y, steps)))
	}
}

func (b benchmark) published(ridgeScale float64) func(rand.Source) *Model {
	return func(src rand.Source) *Model {
		c := must(NewContinualAdaSSP(usual, b.bounds, int64(len(b.y)), &ContinualAdaSSPOptions{RidgeScale: &ridgeScale, InsecureSrc: src}))
		for i, y := range b.y {
			ok(c.Add(b.x.RawRowView(i), y))
		}
		return must(c.Fit())
	}
}

// expectedGaps are medians of 400 runs of an independent simulation in NumPy.
var expectedGaps = []struct {
	name                                                              string
	blt, unknown, honaker, tree, plain, rerun, tuned, theory, tenStep float64
}{
	{"airfoil", 0.196, 0.39, 0.75, 0.95, 0.57, 1.0, 0.99, 0.99, 0.070},
	{"wine", 0.672, 0.85, 0.98, 1.0, 10.4, 1.0, 1.07, 0.99, 0.39},
	{"power", 0.0031, 0.0054, 0.0072, 0.012, 0.0028, 0.32, 0.25, 0.87, 0.00063},
	{"bike", 0.0227, 0.035, 0.058, 0.079, 0.19, 0.97, 0.52, 0.94, 0.0057},
	{"california", 0.0162, 0.026, 0.025, 0.040, 0.033, 0.89, 0.47, 0.94, 0.0041},
	{"protein", 0.0255, 0.033, 0.041, 0.055, 0.082, 0.80, 0.37, 0.87, 0.0086},
}

// wantGap looks both ways, since a gap far below the expected one means too little noise.
func wantGap(t *testing.T, method string, got, want float64) {
	t.Helper()
	t.Logf("%s: %.3g, expected %.3g", method, got, want)
	if !(got < 1.6*want && got > want/1.6) {
		t.Errorf("%s: the median gap is %.3g, want within 1.6x of %v", method, got, want)
	}
}

func TestDefaultOnRealData(t *testing.T) {
	for _, want := range expectedGaps {
		t.Run(want.name, func(t *testing.T) {
			b := readBenchmark(t, want.name)
			n := len(b.y)
			exact := b.continual(Options{InsecureNoNoise: true}, 1, (*Regression).Fit)
			wantVector(t, "theta without noise", exact(nil).Coefficients, leastSquares(b.x, b.y), 1e-5)
			if want.name == "bike" || want.name == "protein" {
				testenv.Long(t)
			}
			gap := b.medianGap(51, b.continual(Options{Horizon: int64(n)}, n, (*Regression).Fit))
			wantGap(t, "default", gap, want.blt)
			if published := b.medianGap(5, b.published(1.0/16)); n > 5000 && gap > published/10 {
				t.Errorf("the gap is %.3g, want a tenth of the published mechanism's %.3g", gap, published)
			}
		})
	}
}

func TestAlternativesOnRealData(t *testing.T) {
	testenv.Long(t)
	for _, want := range expectedGaps {
		t.Run(want.name, func(t *testing.T) {
			const runs = 51
			b := readBenchmark(t, want.name)
			n, fit := len(b.y), (*Regression).Fit
			on := func(counter Counter) Options { return Options{Horizon: int64(n), Counter: counter} }
			wantGap(t, "unknown horizon", b.medianGap(runs, b.continual(Options{}, n, fit)), want.unknown)
			wantGap(t, "Honaker", b.medianGap(runs, b.continual(on(Honaker), n, fit)), want.honaker)
			wantGap(t, "tree", b.medianGap(runs, b.continual(on(Tree), n, fit)), want.tree)
			wantGap(t, "plain", b.medianGap(runs, b.continual(on(BLT), n, (*Regression).FitPlain)), want.plain)
			wantGap(t, "re-run", b.medianGap(runs, b.continual(on(Rerun), n, fit)), want.rerun)
			wantGap(t, "published, tuned", b.medianGap(runs, b.published(1.0/16)), want.tuned)
			wantGap(t, "published", b.medianGap(runs, b.published(1)), want.theory)
			wantGap(t, "ten steps", b.medianGap(runs, b.continual(Options{Horizon: 10}, 10, fit)), want.tenStep)
		})
	}
}

func TestRawPowerData(t *testing.T) {
	x, y := readData(t, "power")
	for norm, want := range map[float64]float64{0: 5.84, 1: 5.19} {
		b := benchmark{x: x, y: y, bounds: Bounds{Features: []Range{{0, 40}, {25, 85}, {990, 1035}, {20, 105}}, Target: Range{420, 500}, Intercept: true, Norm: norm}}
		fit := b.continual(Options{Horizon: int64(len(y))}, len(y), (*Regression).Fit)
		got := math.Sqrt(median(repeated(51, func(src rand.Source) float64 { return squaredError(fit(src), x, y) })))
		t.Logf("Norm %v: RMSE %.2f, expected %v", norm, got, want)
		wantRelative(t, "the median RMSE", got, want, 0.08)
	}
}

// fold splits off every tenth row.
func (b benchmark) fold(index int) (train, test benchmark) {
	var cells [2][]float64
	var targets [2][]float64
	for i, y := range b.y {
		part := min(1, (i+10-index)%10)
		cells[part], targets[part] = append(cells[part], b.x.RawRowView(i)...), append(targets[part], y)
	}
	part := func(i int) benchmark {
		return benchmark{x: mat.NewDense(len(targets[i]), b.bounds.Dim, cells[i]), y: targets[i]}
	}
	return part(1), part(0)
}

func TestBatchOnRealData(t *testing.T) {
	// For each budget, the test error of AdaSSP and of the default.
	for name, expected := range map[string]map[float64][2]float64{
		"airfoil": {0.1: {0.0966, 0.0839}, 1: {0.0577, 0.0542}},
		"wine":    {0.1: {0.0570, 0.0525}, 1: {0.0339, 0.0260}},
		"bike":    {0.1: {0.0458, 0.0316}, 1: {0.0288, 0.0280}},
		"protein": {0.1: {0.1259, 0.1208}, 1: {0.1198, 0.1191}},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "airfoil" {
				testenv.Long(t)
			}
			b := readBenchmark(t, name)
			for epsilon, want := range expected {
				var got [2]float64
				for index := range 10 {
					train, test := b.fold(index)
					src := seeded(index)
					for range 50 {
						budget, opts := Budget{epsilon, 1e-6}, &FitOptions{Neighbors: AddRemove, InsecureSrc: src}
						got[0] += squaredError(must(FitAdaSSP(t.Context(), budget, b.bounds, train.x, train.y, opts)), test.x, test.y) / 500
						got[1] += squaredError(must(Fit(t.Context(), budget, b.bounds, train.x, train.y, opts)), test.x, test.y) / 500
					}
				}
				t.Logf("epsilon %v: %.4f, expected %v", epsilon, got, want)
				wantRelative(t, fmt.Sprint("AdaSSP at ", epsilon), got[0], want[0], 0.05)
				wantRelative(t, fmt.Sprint("the default at ", epsilon), got[1], want[1], 0.05)
			}
		})
	}
}
