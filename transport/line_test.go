package transport

import (
	"encoding/json"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/testenv"
)

func TestLineSlicedAndMapsReference(t *testing.T) {
	type want struct{ P, Cost, Distance float64 }
	for _, c := range testenv.JSON[struct {
		Cases []struct {
			Name                             string
			X, Y                             json.RawMessage // positions or points
			A, B, T                          []float64
			Directions, Plan, Barycentric, Q [][]number
			Costs, Distances                 []want
		}
	}](t, "testdata/line_sliced_maps.json").Cases {
		for _, w := range c.Costs {
			wantNear(t, c.Name, must(Line(t.Context(), decode[[]float64](c.X), decode[[]float64](c.Y), c.A, c.B, w.P)).Cost, w.Cost, 1e-12)
		}
		if c.Costs != nil {
			continue
		}
		x, y := matrix(decode[[][]number](c.X)), matrix(decode[[][]number](c.Y))
		for _, w := range c.Distances {
			wantNear(t, c.Name, must(Sliced(t.Context(), x, y, c.A, c.B, w.P, &SlicedOptions{Directions: matrix(c.Directions)})).Distance, w.Distance, 1e-12)
		}
		if c.Plan != nil {
			plan := certified(t, Problem{Cost: Points{Source: x, Target: y}, SourceMass: c.A, TargetMass: c.B}, nil).Plan
			wantMatrix(t, "plan", plan, matrix(c.Plan), 1e-12)
			wantMatrix(t, "barycentric map", must(NewMap(t.Context(), x, y, plan)).Moved, matrix(c.Barycentric), 1e-12)
			motion := must(AlignPlan(t.Context(), x, y, plan, &AlignOptions{Reflect: true}))
			wantMatrix(t, "rotation", motion.Rotation, matrix(c.Q), 1e-10)
			wantWithin(t, "error of the shift", floats.Distance(motion.Shift, c.T, 2), 0, 1e-10)
		}
	}
}

func decode[T any](text json.RawMessage) (value T) {
	err := json.Unmarshal(text, &value)
	return must(value, err)
}

func TestLineSortsMassesWithPositions(t *testing.T) {
	wantWithin(t, "cost", must(Line(t.Context(), []float64{1, 0}, []float64{0, 1}, []float64{0.9, 0.1}, []float64{0.1, 0.9}, 1)).Cost, 0, 0)
}

func TestLineAgreesWithSolve(t *testing.T) {
	rng := seeded(1)
	x, y := random(300, 1, rng.NormFloat64), random(170, 1, rng.NormFloat64)
	a := random(1, 300, rng.Float64).RawRowView(0)
	floats.Scale(1/floats.Sum(a), a)
	got := must(Line(t.Context(), x.RawMatrix().Data, y.RawMatrix().Data, a, nil, 2))
	want := certified(t, Problem{Cost: Points{Source: x, Target: y}, SourceMass: a}, nil)
	wantNear(t, "cost", got.Cost, want.Cost, 1e-11)
	wantMatrix(t, "plan", got.Plan, want.Plan, 1e-13)
}

func TestLineOfAShift(t *testing.T) {
	for _, scale := range []float64{1, 1e-300} {
		x, y := scaledBy(scale, []float64{3, -1, 2}), scaledBy(scale, []float64{-3.5, -0.5, 0.5})
		for _, power := range []float64{1, 2, 7.5} {
			wantNear(t, "distance", must(Line(t.Context(), x, y, nil, nil, power)).Distance, 2.5*scale, 1e-14)
		}
	}
}

// In d dimensions the mean cost of a shift h is |h|²/d, and each slice's has a
// standard deviation of |h|²·√(2(d−1)/(d+2))/d.
func TestSlicedOfAShift(t *testing.T) {
	x := random(50, 4, seeded(1).NormFloat64)
	res := must(Sliced(t.Context(), x, centered(x, []float64{1, 1, 1, 1}), nil, nil, 2, &SlicedOptions{Slices: 2500, Src: seeded(2)}))
	wantNear(t, "standard error", res.Cost.StdErr, 1/math.Sqrt(2500), 0.1)
	wantWithin(t, "mean", res.Cost.Value, 1, 4*res.Cost.StdErr)
	same := must(Sliced(t.Context(), x, mat.DenseCopyOf(x), nil, nil, 1, &SlicedOptions{Slices: 1}))
	wantWithin(t, "distance to itself", same.Distance+same.Cost.StdErr, 0, 0)
}
