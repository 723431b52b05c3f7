package transport

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

var inf = math.Inf(1)

// A number is a float64 for which JSON's null is +Inf.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		*n = number(inf)
		return nil
	}
	_, err := fmt.Sscan(string(text), (*float64)(n))
	return err
}

func vec(xs []number) []float64 {
	var out []float64
	for _, x := range xs {
		out = append(out, float64(x))
	}
	return out
}

func matrix(rows [][]number) *mat.Dense {
	return mat.NewDense(len(rows), len(rows[0]), vec(slices.Concat(rows...)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantNear(t *testing.T, name string, got, want, relative float64) {
	t.Helper()
	if !(math.Abs(got-want) <= relative*math.Abs(want)) {
		t.Errorf("%s = %.15g, want %.15g", name, got, want)
	}
}

func wantWithin(t *testing.T, name string, got, want, absolute float64) {
	t.Helper()
	if !(math.Abs(got-want) <= absolute) {
		t.Errorf("%s = %.15g, want %.15g", name, got, want)
	}
}

func wantMatrix(t *testing.T, name string, got, want mat.Matrix, tolerance float64) {
	t.Helper()
	if !mat.EqualApprox(got, want, tolerance) {
		t.Errorf("%s is\n%.6g\nwant\n%.6g", name, mat.Formatted(got, mat.Excerpt(4)), mat.Formatted(want, mat.Excerpt(4)))
	}
}

func wantError(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("error is %v, want %v", err, kind)
	}
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 3)) }

func random(rows, cols int, next func() float64) *mat.Dense {
	out := mat.NewDense(rows, cols, nil)
	out.Apply(func(_, _ int, _ float64) float64 { return next() }, out)
	return out
}

// everyForm gives the same costs in each form that is not a cloud.
func everyForm(c *mat.Dense) []Cost {
	n, m := c.Dims()
	sparse := Sparse{Sources: n, Targets: m}
	for j := range m {
		for i := range n {
			if c.At(i, j) < inf {
				sparse.Entries = append(sparse.Entries, Entry{i, j, c.At(i, j)})
			}
		}
	}
	fill := func(dst []float64, i int) { copy(dst, c.RawRowView(i)) }
	return []Cost{Dense{c}, sparse, RowFunc{Sources: n, Targets: m, Fill: fill}, Dense{mat.DenseCopyOf(c.T()).T()}}
}

// certified solves a problem, and requires a sound result and a passing certificate.
func certified(t *testing.T, p Problem, opts *Options) *Result {
	t.Helper()
	res, err := Solve(t.Context(), p, opts)
	if err != nil {
		t.Fatalf("%T: %v", p.Cost, err)
	}
	proof, err := Certify(t.Context(), p, res.Plan, res.Source.Potential, res.Target.Potential, nil)
	if err != nil || !proof.Optimal {
		t.Fatalf("%T: certificate %+v, error %v", p.Cost, proof, err)
	}
	entries := res.Plan.Entries
	if len(entries) >= res.Plan.Sources+res.Plan.Targets || !slices.IsSortedFunc(entries, compareEntries) ||
		slices.ContainsFunc(entries, func(e Entry) bool { return !(e.Value > 0) }) {
		t.Fatalf("%T: the plan is not a sorted, positive vertex: %v", p.Cost, entries)
	}
	return res
}

// wantObjective checks every form of the costs. An infinite objective means infeasible.
func wantObjective(t *testing.T, p Problem, c *mat.Dense, want float64) {
	t.Helper()
	for _, p.Cost = range everyForm(c) {
		if want == inf {
			_, err := Solve(t.Context(), p, nil)
			wantError(t, err, quoin.ErrInfeasible)
		} else {
			wantNear(t, fmt.Sprintf("%T objective", p.Cost), certified(t, p, nil).Objective, want, 1e-10)
		}
	}
}

type referenceCase struct {
	Name            string
	A, B            []number
	C, Plan         [][]number
	SourcePrice     []number `json:"c_source"`
	TargetPrice     []number `json:"c_target"`
	Cost, Objective number
	Budget          []struct{ Mass, Cost number }
	Rebate          []struct{ Rebate, Objective number }
}

func (c referenceCase) problem() Problem {
	return Problem{Cost: Dense{matrix(c.C)}, SourceMass: vec(c.A), TargetMass: vec(c.B), SourcePrice: vec(c.SourcePrice), TargetPrice: vec(c.TargetPrice)}
}

func eachReference(t *testing.T, file string, test func(*testing.T, referenceCase)) {
	for _, c := range testenv.JSON[struct{ Cases []referenceCase }](t, "testdata/"+file).Cases {
		t.Run(c.Name, func(t *testing.T) { test(t, c) })
	}
}

// The cases include unused costs of 1e32, which spoil POT's plan.
func TestBalancedReference(t *testing.T) {
	eachReference(t, "exact.json", func(t *testing.T, c referenceCase) {
		wantObjective(t, c.problem(), matrix(c.C), float64(c.Cost))
	})
}

func TestPricedReference(t *testing.T) {
	eachReference(t, "icpot.json", func(t *testing.T, c referenceCase) {
		p := c.problem()
		wantObjective(t, p, matrix(c.C), float64(c.Objective))
		if c.Plan != nil {
			wantMatrix(t, "plan", certified(t, p, nil).Plan, matrix(c.Plan), 1e-10)
		}
		if float64(c.Objective) < inf {
			p.Cost = must(p.Admissible(t.Context()))
			wantNear(t, "objective on the admissible pairs", certified(t, p, nil).Objective, float64(c.Objective), 1e-10)
		}
	})
}

func TestPartialReference(t *testing.T) {
	eachReference(t, "partial.json", func(t *testing.T, c referenceCase) {
		for _, want := range c.Budget {
			p := c.problem()
			p.Budget = new(float64(want.Mass))
			if wantObjective(t, p, matrix(c.C), float64(want.Cost)); float64(want.Cost) == inf {
				continue
			}
			res := certified(t, p, nil)
			p.Budget, p.Rebate = nil, &res.Rebate
			wantWithin(t, "objective at the multiplier", certified(t, p, nil).Objective, res.Cost-res.Rebate*res.Mass, 1e-12)
		}
		for _, want := range c.Rebate {
			p := c.problem()
			p.Rebate = new(float64(want.Rebate))
			wantObjective(t, p, matrix(c.C), float64(want.Objective))
		}
	})
}
