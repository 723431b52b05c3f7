package transport

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/testenv"
)

func squaredDistances(x, y *mat.Dense) *mat.Dense {
	c := mat.NewDense(x.RawMatrix().Rows, y.RawMatrix().Rows, nil)
	c.Apply(func(i, j int, _ float64) float64 {
		return math.Pow(floats.Distance(x.RawRowView(i), y.RawRowView(j), 2), 2)
	}, c)
	return c
}

func TestEntropicReference(t *testing.T) {
	file := testenv.JSON[struct {
		X, Y  [][]number
		A, B  []number
		Cases []struct {
			referenceCase
			Eps                float64
			Linear, Divergence *float64
			RhoSource          *float64 `json:"rho_source"`
			RhoTarget          *float64 `json:"rho_target"`
		}
	}](t, "testdata/entropic.json")
	x, y := matrix(file.X), matrix(file.Y)
	for _, c := range file.Cases {
		t.Run(fmt.Sprint(c.Name, c.Eps), func(t *testing.T) {
			p := Problem{SourceMass: vec(file.A), TargetMass: vec(file.B), SourcePrice: vec(c.SourcePrice), TargetPrice: vec(c.TargetPrice)}
			if c.B != nil {
				p.TargetMass = vec(c.B)
			}
			opts := &SinkhornOptions{Epsilon: &c.Eps, SourceRelaxation: c.RhoSource, TargetRelaxation: c.RhoTarget}
			for _, p.Cost = range append(everyForm(squaredDistances(x, y)), Points{Source: x, Target: y}) {
				res := must(Sinkhorn(t.Context(), p, opts))
				wantNear(t, "objective", res.Objective, float64(c.Objective), 1e-8)
				wantMatrix(t, "plan", res.Plan, matrix(c.Plan), 1e-8)
				if c.Linear != nil {
					wantNear(t, "linear cost", res.Cost+res.Penalty, *c.Linear, 1e-7)
				}
				if res.Sweeps > 110 {
					t.Errorf("%d sweeps, want at most 110", res.Sweeps)
				}
			}
			if c.Divergence != nil {
				wantNear(t, "divergence", must(SinkhornDivergence(t.Context(), p, opts)).Value, *c.Divergence, 1e-8)
			}
		})
	}
}

func divergenceKL(p, q float64) float64 {
	if p == 0 {
		return q
	}
	return p*math.Log(p/q) - p + q
}

// primal evaluates a plan's entropic objective from its definition, and returns
// the mass by which it breaks the constraints.
func primal(p Problem, c *mat.Dense, plan mat.Matrix, opts *SinkhornOptions) (objective, broken float64) {
	n, m := c.Dims()
	moved := bySide{make([]float64, n), make([]float64, m)}
	for i := range n {
		for j := range m {
			mass := plan.At(i, j)
			moved[sources][i], moved[targets][j] = moved[sources][i]+mass, moved[targets][j]+mass
			if objective += *opts.Epsilon * divergenceKL(mass, p.SourceMass[i]*p.TargetMass[j]); mass > 0 {
				objective += mass * c.At(i, j)
			}
		}
	}
	for s, relaxation := range []*float64{opts.SourceRelaxation, opts.TargetRelaxation} {
		prices := must(openPrice(side(s), bySide{p.SourcePrice, p.TargetPrice}[s], len(moved[s])))
		for k, own := range (bySide{p.SourceMass, p.TargetMass})[s] {
			switch left := own - moved[s][k]; {
			case relaxation != nil:
				objective += *relaxation * divergenceKL(moved[s][k], own)
			case prices[k] < inf:
				objective, broken = objective+prices[k]*left, broken+max(0, -left)
			default:
				broken += math.Abs(left)
			}
		}
	}
	return objective, broken
}

// The objective is a dual value, so a feasible plan that attains it is optimal.
func TestSinkhornOnRandomProblems(t *testing.T) {
	for seed := range trials(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			p, c := wholeProblem(rng, 20)
			scale := 1 + largestFinite(c.RawMatrix().Data)
			opts := &SinkhornOptions{Epsilon: new(scale * []float64{1, 0.1, 0.02}[rng.IntN(3)])}
			if p.Budget != nil {
				p.Budget, opts.SourceRelaxation, opts.TargetRelaxation = nil, new(scale*rng.ExpFloat64()), new(scale*100*rng.Float64())
			}
			p.Cost = everyForm(c)[seed%3]
			res, err := Sinkhorn(t.Context(), p, opts)
			if opts.SourceRelaxation == nil && shortestPaths(p, c) == inf {
				wantError(t, err, quoin.ErrInfeasible)
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			mass := 1 + floats.Sum(p.SourceMass) + res.Mass
			objective, broken := primal(p, c, res.Plan, opts)
			wantWithin(t, "objective", res.Objective, objective, 1e-6*scale*mass)
			entropy := 0.0
			for i, a := range p.SourceMass {
				for j, b := range p.TargetMass {
					entropy += divergenceKL(res.Plan.At(i, j), a*b)
				}
			}
			wantWithin(t, "sum of the terms", res.Cost+res.Penalty+res.Epsilon*entropy, objective, 1e-6*scale*mass)
			wantWithin(t, "marginal error", broken, 0, 1e-8*mass)
			if !linalg.AllFinite(res.SourcePotential) || !linalg.AllFinite(res.TargetPotential) {
				t.Errorf("potentials %v, %v", res.SourcePotential, res.TargetPotential)
			}
		})
	}
}

func TestUnbalancedClosedForm(t *testing.T) {
	for _, cost := range []float64{-3, 0.7, 500, 1e6} {
		opts := &SinkhornOptions{Epsilon: new(0.01), SourceRelaxation: new(0.5), TargetRelaxation: new(2.0)}
		wantWithin(t, "mass", must(Sinkhorn(t.Context(), Problem{Cost: dense(1, 1, cost)}, opts)).Mass, math.Exp(-cost/2.51), 1e-8)
	}
	p := Problem{Cost: Dense{random(9, 7, seeded(1).Float64)}}
	balanced := must(Sinkhorn(t.Context(), p, nil))
	for _, opts := range []*SinkhornOptions{{SourceRelaxation: new(1e8)}, {SourceRelaxation: new(1e8), TargetRelaxation: new(1e300)}, {TargetRelaxation: &inf}} {
		wantNear(t, "objective when nearly balanced", must(Sinkhorn(t.Context(), p, opts)).Objective, balanced.Objective, 1e-7)
	}
}

func TestSinkhornIsStable(t *testing.T) {
	rng := seeded(1)
	c := random(12, 10, rng.Float64)
	p := Problem{Cost: Dense{c}, SourceMass: append(filled(10, 0.1), 0, 0), TargetMass: append(filled(8, 0.125), 0, 0)}
	tiny := must(Sinkhorn(t.Context(), p, &SinkhornOptions{Epsilon: new(1e-4)}))
	wantWithin(t, "cost at a tiny epsilon", tiny.Cost, certified(t, p, nil).Cost, 1e-4)
	wantWithin(t, "mass of an empty source", floats.Sum(mat.Row(nil, 11, tiny.Plan)), 0, 0)

	want := must(Sinkhorn(t.Context(), p, nil))
	for _, scale := range []float64{1e-300, 1e300} {
		q := p
		q.Cost = dense(12, 10, scaledBy(scale, c.RawMatrix().Data)...)
		wantMatrix(t, "plan of scaled costs", must(Sinkhorn(t.Context(), q, nil)).Plan, want.Plan, 1e-8)
	}
	q := p
	q.SourceMass, q.TargetMass = scaledBy(1e-300, p.SourceMass), scaledBy(1e-300, p.TargetMass)
	wantNear(t, "cost of tiny masses", must(Sinkhorn(t.Context(), q, nil)).Cost, 1e-300*want.Cost, 1e-7)

	opts := &SinkhornOptions{Epsilon: new(0.05)}
	c.Set(0, 0, inf)
	want = must(Sinkhorn(t.Context(), p, opts))
	c.Set(0, 0, 1e300)
	wantNear(t, "objective with a huge cost", must(Sinkhorn(t.Context(), p, opts)).Objective, want.Objective, 1e-9)

	p.SourceMass, p.SourcePrice = filled(12, 1), []float64{0}
	want = must(Sinkhorn(t.Context(), p, opts))
	p.SourcePrice, p.TargetPrice = []float64{1e12}, []float64{1e12}
	wantMatrix(t, "plan at huge prices", must(Sinkhorn(t.Context(), p, opts)).Plan, want.Plan, 1e-8)
}

func TestSinkhornRebateAndDefaults(t *testing.T) {
	c := dense(2, 2, 0, 2, inf, 4)
	res := must(Sinkhorn(t.Context(), Problem{Cost: c, Rebate: new(3.0)}, nil))
	wantNear(t, "default epsilon", res.Epsilon, 0.05*math.Sqrt(8.0/3), 1e-14)
	priced := must(Sinkhorn(t.Context(), Problem{Cost: c, SourcePrice: []float64{1}, TargetPrice: []float64{2}}, nil))
	wantNear(t, "objective", res.Objective, priced.Objective-3, 1e-9)
	wantWithin(t, "epsilon of equal costs", must(Sinkhorn(t.Context(), Problem{Cost: dense(2, 2)}, nil)).Epsilon, 1, 0)
	if warm := must(Sinkhorn(t.Context(), Problem{Cost: c, Rebate: new(3.0)}, &SinkhornOptions{Start: res.TargetPotential})); warm.Sweeps != 1 {
		t.Errorf("%d sweeps from the answer, want 1", warm.Sweeps)
	}
}

func TestSinkhornPlanApply(t *testing.T) {
	p, c := pricedProblem(1, 9, 6)
	c.Set(2, 3, inf)
	right, left := random(6, 2, seeded(1).Float64), random(9, 3, seeded(2).Float64)
	for _, p.Cost = range everyForm(c) {
		plan := must(Sinkhorn(t.Context(), p, nil)).Plan
		var product, transposed mat.Dense
		product.Mul(plan, right)
		transposed.Mul(plan.T(), left)
		wantMatrix(t, "Apply", must(plan.Apply(t.Context(), right)), &product, 1e-12)
		wantMatrix(t, "ApplyTranspose", must(plan.ApplyTranspose(t.Context(), left)), &transposed, 1e-12)
	}
}

func TestDivergence(t *testing.T) {
	opts := &SinkhornOptions{Epsilon: new(1.0)}
	between := func(x, y mat.Matrix) *Divergence {
		return must(SinkhornDivergence(t.Context(), Problem{Cost: Points{Source: x, Target: y}}, opts))
	}
	wide, narrow := mat.NewDense(10, 1, floats.Span(make([]float64, 10), 0, 5)), mat.NewDense(20, 1, floats.Span(make([]float64, 20), 1, 3))
	wantWithin(t, "with its entropy terms", between(wide, narrow).Value, 1.2046816180, 1e-9)
	wantWithin(t, "reversed", between(narrow, wide).Value, 1.2046816180, 1e-9)

	opts.Epsilon = new(0.02)
	x := random(30, 2, seeded(1).Float64)
	wantWithin(t, "equal clouds", between(x, x).Value, 0, 1e-12)
	wantNear(t, "translate", between(x, centered(x, []float64{3, 4})).Value, 25, 1e-10)

	opts.MaxIterations = 3
	_, err := SinkhornDivergence(t.Context(), Problem{Cost: Points{Source: wide, Target: narrow}}, opts)
	if !errors.Is(err, quoin.ErrNotConverged) {
		t.Errorf("stopping early gave the error %v", err)
	}
}

func TestDivergenceGradient(t *testing.T) {
	rng := seeded(1)
	x := random(6, 2, rng.Float64)
	p := Problem{Cost: Points{Source: x, Target: random(8, 2, rng.NormFloat64), Weights: []float64{1, 0.5}}, SourceMass: []float64{0.1, 0.2, 0, 0.3, 0.15, 0.25}}
	at := func() *Divergence {
		return must(SinkhornDivergence(t.Context(), p, &SinkhornOptions{Epsilon: new(0.1)}))
	}
	const step = 1e-5
	for k, want := range at().Gradient.RawMatrix().Data {
		coordinate := &x.RawMatrix().Data[k]
		*coordinate += step
		above := at().Value
		*coordinate -= 2 * step
		wantWithin(t, "finite difference", (above-at().Value)/(2*step), want, 1e-7)
		*coordinate += step
	}
}
