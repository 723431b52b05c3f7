package privacy

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func TestRegressionMatchesNumPy(t *testing.T) {
	reference := testenv.JSON[struct {
		Pack []struct {
			X, Packed []float64
			Y         float64
		}
		Estimate []struct {
			G        [][]float64
			B, Theta []float64
			Tau      float64
		}
	}](t, "testdata/regression.json")
	for _, c := range reference.Pack {
		r := must(NewRegression(nil, unitBounds(len(c.X)), &Options{InsecureNoNoise: true}))
		ok(r.Add(c.X, c.Y))
		ok(r.EndStep())
		wantVector(t, fmt.Sprint("the packing of ", c.X, c.Y), must(r.Last()).Total, c.Packed, 1e-9)
	}
	for _, c := range reference.Estimate {
		m := Moments{Gram: slices.Concat(c.G...), Cross: c.B, StdErr: c.Tau}
		wantVector(t, "theta", must(m.shrink()), c.Theta, 1e-10)
	}
}

// linearData has rows uniform in a cube of the given radius, and a noisy target.
func linearData(rows int, radius float64, theta ...float64) (*mat.Dense, []float64) {
	rng, x, y := seeded(rows), mat.NewDense(rows, len(theta), nil), make([]float64, rows)
	x.Apply(func(_, _ int, _ float64) float64 { return radius * (2*rng.Float64() - 1) }, x)
	for i := range y {
		y[i] = floats.Dot(x.RawRowView(i), theta) + 0.1*radius*(rng.Float64()-0.5)
	}
	return x, y
}

// leastSquares returns the solution of least norm, by the SVD of x itself.
func leastSquares(x mat.Matrix, y []float64) []float64 {
	var svd mat.SVD
	if !svd.Factorize(x, mat.SVDThin) {
		panic("no SVD")
	}
	var theta mat.VecDense
	svd.SolveVecTo(&theta, mat.NewVecDense(len(y), y), svd.Rank(1e-10))
	return theta.RawVector().Data
}

// feed adds the rows in the given number of equal steps.
func feed(r *Regression, x *mat.Dense, y []float64, steps int) *Regression {
	for step := range steps {
		for i := int(int64(step) * int64(len(y)) / int64(steps)); int64(i) < int64(step+1)*int64(len(y))/int64(steps); i++ {
			ok(r.Add(x.RawRowView(i), y[i]))
		}
		ok(r.EndStep())
	}
	return r
}

func TestWithoutNoiseItIsLeastSquares(t *testing.T) {
	exact := &Options{InsecureNoNoise: true}
	for _, rows := range []int{1, 2, 200} {
		for _, norm := range []float64{6, 60} {
			x, y := linearData(rows, 3, 1, -2, 0.5, 0)
			x.SetCol(3, mat.Col(nil, 0, x)) // singular
			r := feed(must(NewRegression(nil, Bounds{Dim: 4, Norm: norm, Target: Range{-20, 20}}, exact)), x, y, 5)
			wantVector(t, fmt.Sprint("theta of ", rows, " rows"), must(r.Fit()).Coefficients, leastSquares(x, y), 1e-5)
		}
	}

	x, y := linearData(200, 3, 1, -2, 0)
	x.SetCol(2, slices.Repeat([]float64{1}, 200))
	floats.AddConst(40, y)
	bounds := Bounds{Features: []Range{{-3, 10}, {-50, 4}}, Target: Range{0, 55}, Intercept: true}
	r, want := feed(must(NewRegression(nil, bounds, exact)), x.Slice(0, 200, 0, 2).(*mat.Dense), y, 200), leastSquares(x, y)
	moments := must(r.Moments())
	var own mat.VecDense
	ok(own.SolveVec(mat.NewSymDense(3, moments.Gram), mat.NewVecDense(3, moments.Cross)))
	for _, model := range []*Model{must(r.Fit()), must(r.FitPlain()), must(r.Unscale(own.RawVector().Data))} {
		wantVector(t, "the model in original units", append(slices.Clone(model.Coefficients), model.Intercept), want, 1e-6)
		wantWithin(t, "a prediction", must(model.Predict([]float64{1, 2})), want[0]+2*want[1]+want[2], 1e-5)
	}
}

func TestLongRowsAreReweightedNotBent(t *testing.T) {
	r := must(NewRegression(nil, unitBounds(2), &Options{InsecureNoNoise: true}))
	for _, x := range [][]float64{{30, 1}, {-2, 8}, {1e308, 1e308}} {
		ok(r.Add(x, 0.5*x[0]-0.25*x[1]))
	}
	ok(r.EndStep())
	wantVector(t, "theta", must(r.Fit()).Coefficients, []float64{0.5, -0.25}, 1e-8)
}

func TestOnlyClippedRecordsAreUsed(t *testing.T) {
	ctx := context.Background()
	outputs := func(x ...float64) []*Model {
		r := must(NewRegression(usual, unitBounds(2), &Options{InsecureSrc: seeded(1)}))
		published := must(NewContinualAdaSSP(usual, unitBounds(2), 2, &ContinualAdaSSPOptions{InsecureSrc: seeded(1)}))
		rows, y := mat.NewDense(1, 2, x), []float64{0}
		ok(published.Add(x, 0))
		return []*Model{
			{Coefficients: must(feed(r, rows, y, 1).Last()).Total}, must(published.Fit()),
			must(Fit(ctx, usual, unitBounds(2), rows, y, &FitOptions{InsecureSrc: seeded(1)})),
			must(FitAdaSSP(ctx, usual, unitBounds(2), rows, y, &FitOptions{Neighbors: AddRemove, InsecureSrc: seeded(1)})),
		}
	}
	for _, long := range [][]float64{{3e9, 4e9}, {0.75, 1}} {
		if diff := cmp.Diff(outputs(0.6, 0.8), outputs(long...)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNoRecordMovesARegressionTooFar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := func(label string) float64 { return max(math.Abs(anyFloat(t, label)), 1e-320) }
		target := size("target")
		bounds := Bounds{Dim: 2, Norm: size("norm"), Target: Range{-target, target}, Intercept: rapid.Bool().Draw(t, "intercept")}
		if rapid.Bool().Draw(t, "raw") {
			bounds.Features = []Range{{0, size("high")}, {-size("low"), size("high")}}
		}
		r := must(NewRegression(usual, bounds, &Options{Horizon: 1, Neighbors: Neighbors(rapid.IntRange(0, 1).Draw(t, "neighbors"))}))
		s, y := r.hidden().stream, nearOrAny(t, "y", target)
		x := []float64{nearOrAny(t, "x", bounds.Norm), nearOrAny(t, "x", bounds.Norm)}
		ok(r.Add(x, y))
		first := slices.Clone(s.open)
		clear(s.open)
		ok(r.Add(x, -y))
		wantBoundedShift(t, s, first, s.open)
	})
}

func TestMomentsHaveTheStatedNoise(t *testing.T) {
	const dim = 150
	for neighbors, sensitivity := range map[Neighbors]float64{Replace: 2 * math.Sqrt2, AddRemove: 2} {
		r := must(NewRegression(usual, unitBounds(dim), &Options{Horizon: 9, Neighbors: neighbors, InsecureSrc: seeded(1)}))
		for range 6 {
			ok(r.EndStep())
		}
		m := must(r.Moments())
		wantRelative(t, "tau", m.StdErr, sensitivity/usualMu*math.Sqrt(must(BLT.Variance(6, 9))/2), 1e-5)
		var diagonal, above []float64
		for i := range dim {
			diagonal, above = append(diagonal, m.Gram[i*dim+i]), append(above, m.Gram[i*dim+i+1:(i+1)*dim]...)
		}
		wantNoise(t, "the diagonal", append(diagonal, m.Squares), m.StdErr*math.Sqrt2)
		wantNoise(t, "off the diagonal", above, m.StdErr)
		wantNoise(t, "the cross moments", m.Cross, m.StdErr)
	}
}

func TestFitUsesOnlyEndedSteps(t *testing.T) {
	x, y := linearData(20_000, 0.7, 0.5, -0.3)
	r := must(NewRegression(usual, unitBounds(2), &Options{Horizon: 11, InsecureSrc: seeded(1)}))
	ok(r.Add([]float64{1, 0}, 1))
	wantVector(t, "theta before step 1", must(r.Fit()).Coefficients, []float64{0, 0}, 0)
	wantError(t, "the plain fit of nothing", errorOf(r.FitPlain()), quoin.ErrInfeasible)
	first := must(feed(r, x, y, 10).Fit())
	wantVector(t, "theta", first.Coefficients, []float64{0.5, -0.3}, 0.04)
	ok(r.Add([]float64{1, 0}, 1))
	if diff := cmp.Diff(first, must(r.Fit())); diff != "" || first.Step != 10 || first.Spent != usual {
		t.Errorf("%+v changed: %s", first, diff)
	}
}

func TestBoundsAreCopied(t *testing.T) {
	features := []Range{unit}
	r := must(NewRegression(nil, Bounds{Features: features, Target: unit}, &Options{InsecureNoNoise: true}))
	features[0].High = 100
	wantVector(t, "theta", must(feed(r, mat.NewDense(1, 1, []float64{50}), []float64{0.5}, 1).Fit()).Coefficients, []float64{0.5}, 1e-9)
}
