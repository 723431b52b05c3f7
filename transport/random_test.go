package transport

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// trials scales a count of random problems to the kind of run.
func trials(usual int) int {
	switch {
	case os.Getenv("QUOIN_LONG") == "1":
		return 30 * usual
	case testing.Short():
		return usual / 5
	}
	return usual
}

// shortestPaths is an independent solver for small problems of whole numbers: it
// augments the balanced reduction along Bellman–Ford paths. It returns +Inf if
// there is no plan.
func shortestPaths(p Problem, c *mat.Dense) float64 {
	n, m := c.Dims()
	supply, demand := append(slices.Clone(p.SourceMass), floats.Sum(p.TargetMass)), append(slices.Clone(p.TargetMass), floats.Sum(p.SourceMass))
	cost, flow := mat.DenseCopyOf(c).Grow(1, 1).(*mat.Dense), mat.NewDense(n+1, m+1, nil)
	if p.Budget != nil {
		supply[n], demand[m] = supply[n]-*p.Budget, demand[m]-*p.Budget
		cost.Set(n, m, inf)
	} else {
		cost.SetCol(m, append(must(openPrice(sources, p.SourcePrice, n)), 0))
		cost.SetRow(n, append(must(openPrice(targets, p.TargetPrice, m)), 0))
	}
	objective := 0.0
	for floats.Sum(supply) > 0 {
		toRow, toColumn, viaColumn, viaRow := filled(n+1, inf), filled(m+1, inf), unassigned(n+1), unassigned(m+1)
		for _, i := range pointsWhere(supply, func(x float64) bool { return x > 0 }) {
			toRow[i] = 0
		}
		for changed := true; changed; {
			changed = false
			for i := range n + 1 {
				for j, value := range cost.RawRowView(i) {
					if toRow[i]+value < toColumn[j] {
						toColumn[j], viaRow[j], changed = toRow[i]+value, i, true
					}
					if toColumn[j]-value < toRow[i] && flow.At(i, j) > 0 {
						toRow[i], viaColumn[i], changed = toColumn[j]-value, j, true
					}
				}
			}
		}
		end := slices.IndexFunc(demand, func(x float64) bool { return x > 0 })
		if toColumn[end] == inf {
			return inf
		}
		objective += toColumn[end]
		demand[end]--
		for j := end; j >= 0; {
			i := viaRow[j]
			flow.Set(i, j, flow.At(i, j)+1)
			if j = viaColumn[i]; j >= 0 {
				flow.Set(i, j, flow.At(i, j)-1)
			} else {
				supply[i]--
			}
		}
	}
	return objective
}

// wholeProblem draws a problem with ties, zero masses and forbidden pairs.
func wholeProblem(rng *rand.Rand, size int) (Problem, *mat.Dense) {
	n, m := 1+rng.IntN(size), 1+rng.IntN(size)
	levels, least, forbidden := []int{1, 2, 5, 1000}[rng.IntN(4)], float64(rng.IntN(3)*rng.IntN(2)), []float64{0, 0, 0.3, 0.8}[rng.IntN(4)]
	whole := func(infinite float64) func() float64 {
		return func() float64 {
			if rng.Float64() < infinite {
				return inf
			}
			return float64(rng.IntN(levels)) - least
		}
	}
	p := Problem{SourceMass: make([]float64, n), TargetMass: make([]float64, m)}
	for range rng.IntN(2 * (n + m)) {
		p.SourceMass[rng.IntN(n)]++
		p.TargetMass[rng.IntN(m)]++
	}
	kind := rng.IntN(4)
	if kind > 0 {
		p.SourceMass[rng.IntN(n)] += float64(rng.IntN(5))
		p.TargetMass[rng.IntN(m)] += float64(rng.IntN(5))
	}
	switch kind {
	case 1:
		p.Budget = new(float64(rng.IntN(1 + int(min(floats.Sum(p.SourceMass), floats.Sum(p.TargetMass))))))
	case 2, 3:
		mandatory := float64(kind-2) * rng.Float64()
		p.SourcePrice, p.TargetPrice = random(1, n, whole(mandatory)).RawRowView(0), random(1, m, whole(mandatory)).RawRowView(0)
	}
	return p, random(n, m, whole(forbidden))
}

func scaledBy(factor float64, xs []float64) []float64 {
	xs = slices.Clone(xs)
	floats.Scale(factor, xs)
	return xs
}

func TestRandomProblemsAtEveryScale(t *testing.T) {
	scales := [][2]float64{{1, 1}, {1e-300, 1}, {1e300, 1}, {1, 1e-300}, {1, 1e300}, {1e300, 1e-300}, {1e-300, 1e300}, {0.1, 1.0 / 3}}
	for seed := range trials(1000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			p, c := wholeProblem(rng, []int{3, 8, 8, 20, 20, 20, 20, 90}[rng.IntN(8)])
			want, mass := shortestPaths(p, c), floats.Sum(p.SourceMass)+floats.Sum(p.TargetMass)
			scale := scales[rng.IntN(len(scales))]
			c.Scale(scale[0], c)
			p.SourcePrice, p.TargetPrice = scaledBy(scale[0], p.SourcePrice), scaledBy(scale[0], p.TargetPrice)
			p.SourceMass, p.TargetMass = scaledBy(scale[1], p.SourceMass), scaledBy(scale[1], p.TargetMass)
			if p.Budget != nil {
				*p.Budget *= scale[1]
			}
			if want == inf {
				wantObjective(t, p, c, inf)
				return
			}
			for _, p.Cost = range everyForm(c)[:3] {
				wantWithin(t, "objective", certified(t, p, nil).Objective/(scale[0]*scale[1]), want, 1e-10*(mass+math.Abs(want)))
			}
		})
	}
}

// Costs too large to use must leave the optimum as it is when they are forbidden.
func TestHugeUnusedCosts(t *testing.T) {
	for seed := range trials(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			p, c := wholeProblem(rng, []int{6, 30, 200}[seed%3])
			p.Cost = Dense{c}
			want, err := Solve(t.Context(), p, nil)
			if err != nil {
				return // the test above covers infeasible problems
			}
			huge := []float64{1e15, 1e32, 1e300}[rng.IntN(3)]
			for _, values := range [][]float64{c.RawMatrix().Data, p.SourcePrice, p.TargetPrice} {
				for k, value := range values {
					values[k] = min(value, huge*(1+rng.Float64()))
				}
			}
			wantWithin(t, "objective", certified(t, p, nil).Objective, want.Objective, 1e-7)
		})
	}
}

// These are large enough for several coarse levels, and for the k-d tree.
func TestRandomClouds(t *testing.T) {
	for seed := range trials(21) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			sizes := [][2]int{{400, 500}, {30, 2500}, {2500, 30}, {2100, 300}, {300, 2100}, {8300, 40}, {40, 8300}}[seed%7]
			axes, grain, scale := 1+rng.IntN(5), []float64{2, 10, 1e9}[rng.IntN(3)], []float64{1, 1e-100, 1e100}[rng.IntN(3)]
			next := func() float64 { return scale * (math.Round(rng.NormFloat64()*grain) + 0.5) / grain }
			mass := func() float64 { return math.Pow(rng.Float64(), 4) * float64(min(1, rng.IntN(20))) }
			points := Points{Source: random(sizes[0], axes, next), Target: random(sizes[1], axes, next), Metric: Metric(rng.IntN(4) * rng.IntN(2))}
			p := Problem{Cost: points}
			if kind := rng.IntN(4); kind > 0 {
				p.SourceMass, p.TargetMass = random(1, sizes[0], mass).RawRowView(0), random(1, sizes[1], mass).RawRowView(0)
				typical := must(p.CostQuantile(t.Context(), 0.2))
				switch kind {
				case 1:
					p.Budget = new(rng.Float64() * min(floats.Sum(p.SourceMass), floats.Sum(p.TargetMass)))
				case 2:
					p.Rebate = &typical
				default:
					p.SourcePrice, p.TargetPrice = scaledBy(typical, random(1, sizes[0], rng.Float64).RawRowView(0)), []float64{typical}
				}
			}
			certified(t, p, nil)
		})
	}
}

// Only the diagonal is feasible, and pricing alone needs hundreds of rounds to find it.
func TestOnePlanAmongManyPairs(t *testing.T) {
	const n = 500
	c := random(n, n, seeded(1).Float64)
	for i := range n {
		copy(c.RawRowView(i)[i+1:], filled(n, inf))
	}
	want := c.Trace() / n
	c.PermuteCols(seeded(2).Perm(n), false)
	res := certified(t, Problem{Cost: Dense{c}}, nil)
	if wantNear(t, "objective", res.Objective, want, 1e-12); res.Rounds > 100 {
		t.Errorf("%d rounds", res.Rounds)
	}
}

// Any guess changes only the time taken.
func TestWarmStart(t *testing.T) {
	for seed := range trials(60) {
		rng := seeded(seed)
		n, m := 1+rng.IntN(150), 1+rng.IntN(150)
		p := Problem{Cost: Dense{random(n, m, rng.Float64)}}
		if seed%2 == 0 {
			p.SourcePrice, p.TargetPrice = []float64{0.02}, random(1, m, rng.Float64).RawRowView(0)
		}
		cold := certified(t, p, nil)
		for _, scale := range []float64{1, 1e6, 1e300} {
			start := scaledBy(scale, random(1, m, rng.NormFloat64).RawRowView(0))
			wantNear(t, "objective from a wild guess", certified(t, p, &Options{Start: start}).Objective, cold.Objective, 1e-10)
		}
	}
	rng := seeded(0)
	p := Problem{Cost: Points{Source: random(800, 2, rng.Float64), Target: random(800, 2, rng.NormFloat64)}, Rebate: new(1.0)}
	start := certified(t, p, nil).Target.Potential
	p.Rebate = new(1.01)
	if warm, cold := certified(t, p, &Options{Start: start}), certified(t, p, nil); warm.Pivots >= cold.Pivots {
		t.Errorf("a near guess took %d pivots, and none %d", warm.Pivots, cold.Pivots)
	}
}
