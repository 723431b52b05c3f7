package transport

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

func dense(n, m int, values ...float64) Dense { return Dense{mat.NewDense(n, m, values)} }

func TestPricesByHand(t *testing.T) {
	for cost, moved := range map[float64]float64{0.9: 2, 1: 0, 1.1: 0} {
		p := Problem{Cost: dense(1, 1, cost), SourceMass: []float64{2}, TargetMass: []float64{3}, SourcePrice: []float64{0.25}, TargetPrice: []float64{0.75}}
		wantWithin(t, "mass", certified(t, p, nil).Mass, moved, 0)
	}
	res := certified(t, Problem{Cost: dense(2, 1, 0.3, 0.2), SourceMass: []float64{1, 1}, TargetMass: []float64{1}, SourcePrice: []float64{1, 0}, TargetPrice: []float64{0}}, nil)
	wantNear(t, "objective", res.Objective, 0.3, 1e-15)
	if !slices.Equal(res.Source.Matched, []float64{1, 0}) || !slices.Equal(res.Source.Unmatched, []float64{0, 1}) || res.Source.Margin[0] <= 0 || res.Source.Margin[1] != 0 {
		t.Errorf("sources = %+v, want the farther one matched", res.Source)
	}
}

func pricedProblem(seed, n, m int) (Problem, *mat.Dense) {
	rng := seeded(seed)
	draw := func(count int) []float64 { return random(1, count, rng.Float64).RawRowView(0) }
	c := random(n, m, rng.Float64)
	return Problem{Cost: Dense{c}, SourceMass: draw(n), TargetMass: draw(m), SourcePrice: scaledBy(0.1, draw(n)), TargetPrice: scaledBy(0.1, draw(m))}, c
}

func TestIdentities(t *testing.T) {
	p, c := pricedProblem(1, 70, 55)
	res := certified(t, p, nil)
	wantNear(t, "sum of the terms", res.Cost+res.Source.Penalty+res.Target.Penalty, res.Objective, 1e-14)
	wantNear(t, "dual", floats.Dot(p.SourceMass, res.Source.Potential)+floats.Dot(p.TargetMass, res.Target.Potential), res.Objective, 1e-12)

	flipped := Problem{Cost: Dense{c.T()}, SourceMass: p.TargetMass, TargetMass: p.SourceMass, SourcePrice: p.TargetPrice, TargetPrice: p.SourcePrice}
	wantMatrix(t, "transposed plan", certified(t, flipped, nil).Plan, res.Plan.T(), 1e-12)

	for seed := range 10 {
		other, _ := pricedProblem(10+seed, 70, 55)
		q := p
		q.SourcePrice, q.TargetPrice = other.SourcePrice, other.TargetPrice
		tangent := res.Cost + floats.Dot(q.SourcePrice, res.Source.Unmatched) + floats.Dot(q.TargetPrice, res.Target.Unmatched)
		if got := certified(t, q, nil).Objective; got > tangent+1e-12 {
			t.Errorf("objective %v is above the tangent %v", got, tangent)
		}
	}

	p.SourcePrice[3] += 7
	floats.AddConst(7, c.RawRowView(3))
	wantNear(t, "objective with a row shifted", certified(t, p, nil).Objective, res.Objective+7*p.SourceMass[3], 1e-12)
}

func TestRebateAndBudgetAreMonotone(t *testing.T) {
	p, _ := pricedProblem(2, 60, 80)
	p.SourcePrice, p.TargetPrice = nil, nil
	var mass, cost, slope float64
	for step := 1.0; step <= 20; step++ {
		p.Budget, p.Rebate = nil, new(step/100)
		byRebate := certified(t, p, nil)
		p.Budget, p.Rebate = new(step), nil
		byBudget := certified(t, p, nil)
		if byRebate.Mass < mass-1e-12 || byBudget.Cost-cost < slope-1e-12 {
			t.Fatalf("step %v: the mass fell or the cost is not convex", step)
		}
		mass, cost, slope = byRebate.Mass, byBudget.Cost, byBudget.Cost-cost
	}
}

func TestBalancedPotentialsAreCentered(t *testing.T) {
	res := certified(t, Problem{Cost: Dense{random(30, 30, seeded(1).Float64)}}, nil)
	wantNear(t, "source total", floats.Sum(res.Source.Potential), floats.Sum(res.Target.Potential), 1e-12)
	must(json.Marshal(res))
}

func TestMistakesOfPeers(t *testing.T) {
	t.Run("rounding in uniform masses", func(t *testing.T) {
		wantNear(t, "cost", certified(t, Problem{Cost: dense(292, 2, filled(584, 1)...)}, nil).Cost, 1, 1e-14)
		for seed := range 10 {
			certified(t, Problem{Cost: Dense{random(5, 960, seeded(seed).Float64)}, SourceMass: filled(5, 0.2), TargetMass: filled(960, 1.0/960)}, nil)
		}
	})
	t.Run("float32 masses", func(t *testing.T) {
		p := Problem{Cost: Dense{random(5, 5, seeded(1).Float64)}, SourceMass: filled(5, float64(float32(0.2))), TargetMass: filled(5, 0.2)}
		wantNear(t, "mass", certified(t, p, nil).Mass, 1, 1e-7)
	})
	t.Run("a matrix too large for the masses", func(t *testing.T) {
		_, err := Solve(t.Context(), Problem{Cost: dense(101, 101), SourceMass: filled(100, 0.01), TargetMass: filled(100, 0.01)}, nil)
		wantError(t, err, quoin.ErrShape)
	})
	t.Run("potentials at zero masses", func(t *testing.T) {
		c := random(4, 4, seeded(1).Float64)
		res := certified(t, Problem{Cost: Dense{c}, SourceMass: []float64{0, 1, 0, 1}, TargetMass: []float64{1, 0, 1, 0}}, nil)
		for k, value := range c.RawMatrix().Data {
			if sum := res.Source.Potential[k/4] + res.Target.Potential[k%4]; sum > value+1e-15 {
				t.Errorf("potentials of pair %d add up to %v, above its cost %v", k, sum, value)
			}
		}
	})
	t.Run("large partial problems", func(t *testing.T) {
		c := Dense{random(500, 600, seeded(1).Float64)}
		for _, budget := range []float64{0, 1e-9, 0.5, 0.999999, 1, 1 + 1e-13} {
			res := certified(t, Problem{Cost: c, Budget: &budget}, nil)
			if wantWithin(t, "mass", res.Mass, budget, massTolerance); budget == 0 && len(res.Plan.Entries) > 0 {
				t.Errorf("a budget of 0 moved %v", res.Plan.Entries)
			}
		}
	})
}

func TestCertifyRejects(t *testing.T) {
	p := Problem{Cost: dense(2, 2, 0, 1, 1, 0)}
	zeros, best := []float64{0, 0}, mat.NewDense(2, 2, []float64{0.5, 0, 0, 0.5})
	for name, c := range map[string]struct {
		plan mat.Matrix
		f    []float64
		want Certificate
	}{
		"optimal":    {best, zeros, Certificate{Optimal: true}},
		"suboptimal": {mat.NewDense(2, 2, filled(4, 0.25)), zeros, Certificate{Gap: 0.5}},
		"short":      {mat.NewDense(2, 2, []float64{0.5, 0, 0, 0.25}), zeros, Certificate{MarginalError: 0.5}},
		"negative":   {mat.NewDense(2, 2, []float64{0.75, -0.25, -0.25, 0.75}), zeros, Certificate{LeastEntry: -0.25, Gap: 0.5}},
		"dual":       {best, []float64{0.25, -0.25}, Certificate{DualViolation: 0.25}},
	} {
		if got := must(Certify(t.Context(), p, c.plan, c.f, zeros, nil)); *got != c.want {
			t.Errorf("%s: certificate %+v, want %+v", name, *got, c.want)
		}
	}
	p.Cost = Sparse{Sources: 2, Targets: 2, Entries: []Entry{{0, 1, 0}, {1, 0, 0}}}
	if must(Certify(t.Context(), p, best, zeros, zeros, nil)).Optimal {
		t.Error("a plan on forbidden pairs passed")
	}
	p = Problem{Cost: dense(2, 2, 0, 1, 1, 0), SourcePrice: []float64{-1}, TargetPrice: []float64{5}}
	wantWithin(t, "violation of a price", must(Certify(t.Context(), p, best, zeros, zeros, nil)).DualViolation, 1, 0)
}

func TestMetrics(t *testing.T) {
	x, y := mat.NewDense(1, 2, []float64{1, 350}), mat.NewDense(1, 2, []float64{4, -350})
	weights, periods := []float64{2, 0.4}, []float64{0, 360}
	for _, c := range []struct {
		points Points
		want   float64
	}{
		{Points{x, y, SquaredEuclidean, weights, periods}, 100},
		{Points{x, y, Euclidean, weights, periods}, 10},
		{Points{x, y, Manhattan, weights, periods}, 14},
		{Points{x, y, Manhattan, nil, nil}, 703},
		{Points{x, y, Cosine, []float64{350, 1}, nil}, 1 - 3/math.Sqrt(34)},
		{Points{Source: mat.NewDense(1, 1, []float64{1e12}), Target: mat.NewDense(1, 1, []float64{1e12 + 0.5})}, 0.25},
		{Points{Source: mat.NewDense(1, 1, []float64{0}), Target: mat.NewDense(1, 1, []float64{1e-200}), Metric: Euclidean}, 1e-200},
	} {
		wantNear(t, c.points.Metric.String(), certified(t, Problem{Cost: c.points}, nil).Cost, c.want, 1e-14)
	}
}

func TestAssign(t *testing.T) {
	c := dense(3, 2, 1, 9, 2, 4, 9, 9)
	for name, test := range map[string]struct {
		problem Problem
		want    []int
	}{
		"all of the smaller side": {Problem{Cost: c}, []int{0, 1, -1}},
		"gate":                    {Problem{Cost: c, Rebate: new(3.0)}, []int{0, -1, -1}},
		"gate at a cost":          {Problem{Cost: c, Rebate: new(4.0)}, []int{0, -1, -1}},
		"budget":                  {Problem{Cost: c, Budget: new(1.0)}, []int{0, -1, -1}},
		"prices":                  {Problem{Cost: c, SourcePrice: []float64{0, 5, 20}, TargetPrice: []float64{0}}, []int{-1, 0, 1}},
		"no detections":           {Problem{Cost: Sparse{Sources: 2}, Rebate: new(1.0)}, []int{-1, -1}},
		"no tracks":               {Problem{Cost: Sparse{Targets: 2}}, []int{}},
		"nothing":                 {Problem{Cost: Sparse{}}, []int{}},
	} {
		got, err := Assign(t.Context(), test.problem, nil)
		if err != nil || !slices.Equal(got.Target, test.want) {
			t.Fatalf("%s: %+v, error %v, want %v", name, got, err, test.want)
		}
		for j, i := range got.Source {
			if i != slices.Index(got.Target, j) {
				t.Errorf("%s: Source %v is not the inverse of Target %v", name, got.Source, got.Target)
			}
		}
	}
}
