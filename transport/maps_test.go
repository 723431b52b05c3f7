package transport

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/spatial/r3"
)

func TestMap(t *testing.T) {
	x, y := mat.NewDense(3, 1, []float64{0, 10, 20}), mat.NewDense(2, 1, []float64{1, 5})
	m := must(NewMap(t.Context(), x, y, mat.NewDense(3, 2, []float64{0.03, 0.01, 0, 0, 0, 0.2})))
	wantMatrix(t, "moved", m.Moved, mat.NewDense(3, 1, []float64{2, 10, 5}), 1e-15)
	if !slices.Equal(m.Matched, []bool{true, false, true}) {
		t.Errorf("Matched = %v", m.Matched)
	}
	wantMatrix(t, "new points", must(m.Apply(t.Context(), mat.NewDense(2, 1, []float64{9, 11}))), mat.NewDense(2, 1, []float64{11, -4}), 1e-15)
	wantMatrix(t, "with nothing matched", must(must(NewMap(t.Context(), x, y, &Plan{Sources: 3, Targets: 2})).Apply(t.Context(), y)), y, 0)

	smooth := must(Sinkhorn(t.Context(), Problem{Cost: Points{Source: x, Target: y}}, nil)).Plan
	wantMatrix(t, "of a smooth plan", must(NewMap(t.Context(), y, x, smooth.T())).Moved, must(NewMap(t.Context(), y, x, mat.DenseCopyOf(smooth.T()))).Moved, 1e-12)
}

func TestTransferLabels(t *testing.T) {
	plan := mat.NewDense(3, 4, []float64{
		0.3, 0.5, 0, 0.5,
		0.3, 0, 0, 0,
		0.4, 0, 0, 0.5,
	})
	got := must(TransferLabels(t.Context(), plan, []int{7, 7, 2}, filled(4, 1)))
	if want := []int{7, Unknown, Unknown, 2}; !slices.Equal(got, want) {
		t.Errorf("labels = %v, want %v", got, want)
	}
}

// turned returns the points in another order, turned about (1, 2, 2)/3.
func turned(x *mat.Dense, degrees float64) (y, rotation *mat.Dense) {
	rotation, y = mat.DenseCopyOf(r3.NewRotation(degrees*math.Pi/180, r3.Vec{X: 1, Y: 2, Z: 2}).Mat().T()), new(mat.Dense)
	y.Mul(x, rotation)
	y.PermuteRows(seeded(1).Perm(x.RawMatrix().Rows), false)
	return y, rotation
}

func TestAlignWithOutliers(t *testing.T) {
	x := random(80, 3, seeded(1).ExpFloat64)
	x.Apply(func(_, k int, value float64) float64 { return value * float64(1+2*k) }, x)
	y, rotation := turned(x, 140)
	y = centered(y, []float64{-1, -2, -3})
	y.SetRow(0, []float64{6, -6, 6})
	got := must(Align(t.Context(), Problem{Cost: Points{Source: x, Target: y}, SourcePrice: []float64{1}, TargetPrice: []float64{1}}, nil))
	wantMatrix(t, "rotation", got.Rotation, rotation, 1e-10)
	if !floats.EqualApprox(got.Shift, []float64{1, 2, 3}, 1e-10) || got.Transport.Target.Matched[0] != 0 {
		t.Errorf("shift %v, and the outlier is matched by %v", got.Shift, got.Transport.Target.Matched[0])
	}
}

func TestAlignReflectsOnlyIfAllowed(t *testing.T) {
	for _, axes := range []int{1, 2, 6} {
		x := random(6, axes, seeded(axes).ExpFloat64)
		y := mat.DenseCopyOf(x)
		negateColumn(y, 0)
		p := Problem{Cost: Points{Source: x, Target: y}}
		wantWithin(t, "objective of a mirror image", must(Align(t.Context(), p, &AlignOptions{Reflect: true, Starts: 300, Src: seeded(1)})).Objective, 0, 1e-20)
		wantNear(t, "determinant", mat.Det(must(Align(t.Context(), p, &AlignOptions{Src: seeded(1)})).Rotation), 1, 1e-12)
	}
}

func TestScores(t *testing.T) {
	line := mat.NewDense(4, 1, []float64{0, 1, 3, 10})
	for name, c := range map[string][2][]float64{
		"prices":     {must(ScorePrices([]float64{-1, 0.25, 2}, 1, 3)), {1, 1.5, 3}},
		"ranks":      {must(ScoreRanks([]float64{5, 1, 5, 9, 0})), {0.625, 0.25, 0.625, 1, 0}},
		"one rank":   {must(ScoreRanks([]float64{5})), {0.5}},
		"confidence": {must(ScoreConfidence(mat.NewDense(3, 4, []float64{1, 0, 0, 0, 0.5, 0.5, 0, 0, 0.25, 0.25, 0.25, 0.25}))), {1, 0.5, 0}},
		"neighbors":  {must(ScoreNeighbors(t.Context(), line, []float64{0, 2, 4, 8}, 2)), {1, 1, 3, 6}},
		"duplicates": {must(ScoreNeighbors(t.Context(), mat.NewDense(3, 1, nil), []float64{1, 2, 3}, 1)), {1, 2, 3}},
	} {
		if !floats.EqualApprox(c[0], c[1], 1e-15) {
			t.Errorf("%s = %v, want %v", name, c[0], c[1])
		}
	}
}

func TestNearestMatchesBruteForce(t *testing.T) {
	rng := seeded(1)
	x, y := random(40, 3, rng.NormFloat64), random(treeMinPoints, 3, rng.NormFloat64)
	distances := squaredDistances(x, y)
	for i, list := range must(nearest(t.Context(), Points{Source: x, Target: y}, 5, 0)) {
		wantNear(t, "fifth distance", list.items[4].cost, slices.Sorted(slices.Values(distances.RawRowView(i)))[4], 1e-13)
	}
}

func TestCostQuantile(t *testing.T) {
	for _, c := range everyForm(mat.NewDense(2, 3, []float64{4, inf, 0, 1, 2, inf})) {
		for q, want := range map[float64]float64{0: 0, 0.5: 1.5, 1: 4} {
			wantWithin(t, "quantile", must(Problem{Cost: c}.CostQuantile(t.Context(), q)), want, 0)
		}
	}
	grid := mat.NewDense(5000, 1, floats.Span(make([]float64, 5000), 0, 1))
	sampled := must(Problem{Cost: Points{Source: grid, Target: grid, Metric: Manhattan}}.CostQuantile(t.Context(), 0.75))
	wantWithin(t, "sampled quantile", sampled, 0.5, 0.003)
}
