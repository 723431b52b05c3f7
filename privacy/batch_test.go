package privacy

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func TestFitIsARegressionOfOneStep(t *testing.T) {
	x, y := linearData(3000, 0.7, 0.5, -0.3)
	var last quoin.Progress
	got := must(Fit(t.Context(), usual, unitBounds(2), x, y, &FitOptions{InsecureSrc: seeded(1), Progress: func(p quoin.Progress) { last = p }}))
	want := must(feed(must(NewRegression(usual, unitBounds(2), &Options{Horizon: 1, InsecureSrc: seeded(1)})), x, y, 1).Fit())
	if diff := cmp.Diff(want, got); diff != "" || last.Done != 3000 {
		t.Errorf("progress %v, model %s", last, diff)
	}
}

func TestFitChargesOnlyForAModel(t *testing.T) {
	l := must(NewLedger(usual, nil))
	x, y := linearData(10, 0.7, 0.5, -0.3)
	fit := func(ctx context.Context, y []float64) error {
		return errorOf(Fit(ctx, l.Share("model", 0.6), unitBounds(2), x, y, nil))
	}
	wantError(t, "cancellation", fit(testenv.EndsAtEntry(), y), context.Canceled)
	wantError(t, "a bad last row", fit(t.Context(), append(slices.Clone(y[:9]), math.NaN())), quoin.ErrNotFinite)
	ok(fit(t.Context(), y))
	wantError(t, "a second fit", fit(t.Context(), y), quoin.ErrInfeasible)
}

func TestAnEmptyTableIsANeighborLikeAnyOther(t *testing.T) {
	opts := &FitOptions{Neighbors: AddRemove}
	for _, model := range []*Model{
		must(Fit(t.Context(), usual, unitBounds(2), new(mat.Dense), nil, opts)),
		must(FitAdaSSP(t.Context(), usual, unitBounds(2), new(mat.Dense), nil, opts)),
	} {
		if len(model.Coefficients) != 2 || model.Spent != usual {
			t.Errorf("the model is %+v", model)
		}
	}
}

// With x = 1 and y = ½ in every row the ridge is 0, so that n(θ − ½) is nearly
// σ(g − Z/2), which shows the noise of both sums.
func TestAdaSSPHasThePublishedNoise(t *testing.T) {
	const rows = 600
	x, y := mat.NewDense(rows, 1, slices.Repeat([]float64{1}, rows)), slices.Repeat([]float64{0.5}, rows)
	errs, src := make([]float64, effort(3000)), seeded(1)
	for i := range errs {
		model := must(FitAdaSSP(t.Context(), Budget{4, 1e-6}, unitBounds(1), x, y, &FitOptions{Neighbors: AddRemove, InsecureSrc: src}))
		errs[i] = (rows+1)*model.Coefficients[0] - rows/2
	}
	wantNoise(t, "theta", errs, 3*math.Sqrt(math.Log(6e6))/4*math.Sqrt(1.25))
}

// At this size the ridge depends on the noisy eigenvalue, so all three draws show.
func TestAdaSSPFollowsItsFormula(t *testing.T) {
	const rows, epsilon = 30, 2
	x, y := mat.NewDense(rows, 1, slices.Repeat([]float64{1}, rows)), slices.Repeat([]float64{0.5}, rows)
	logTerm, z := math.Log(6e6), make([]int64, 3)
	sigma := 3 * math.Sqrt(logTerm) / epsilon
	noise := func(i int) float64 { return sigma * float64(z[i]) / noiseScale }
	for seed := range 20 {
		newSampler(seeded(seed)).fill(z)
		least := max(0, rows+1+noise(0)-3*logTerm/epsilon)
		ridge := max(0, sigma*math.Sqrt(math.Log(40))-least)
		model := must(FitAdaSSP(t.Context(), Budget{epsilon, 1e-6}, unitBounds(1), x, y, &FitOptions{Neighbors: AddRemove, InsecureSrc: seeded(seed)}))
		wantWithin(t, "theta", model.Coefficients[0], (rows/2+noise(2))/(rows+1+noise(1)+ridge), 1e-7)
	}
}

func TestAdaSSPRefusesWhatItCannotMeet(t *testing.T) {
	x, y := linearData(10, 0.7, 0.5)
	fit := func(epsilon float64, neighbors Neighbors) error {
		return errorOf(FitAdaSSP(t.Context(), Budget{epsilon, 1e-6}, unitBounds(1), x, y, &FitOptions{Neighbors: neighbors}))
	}
	ok(fit(25, AddRemove))
	for _, epsilon := range []float64{27, 0, 5e-324} {
		wantError(t, "epsilon", fit(epsilon, AddRemove), quoin.ErrOutOfRange)
	}
	wantError(t, "Replace", fit(1, Replace), quoin.ErrOutOfRange)
}
