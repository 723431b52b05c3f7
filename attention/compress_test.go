package attention

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
)

type coresetOptions = CoresetOptions[float64]

func nearRelative(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	got, want = slices.Clone(got), slices.Clone(want)
	unit := 1 / floats.Norm(want, math.Inf(1))
	floats.Scale(unit, got)
	floats.Scale(unit, want)
	near(t, what, got, want, tolerance/2)
}

func TestCompressReference(t *testing.T) {
	for _, c := range cases[struct {
		Kernel       string
		K, V, Probes rows
		LogWeights   []float64 `json:"log_weights"`
		OutsideLSE   []float64 `json:"outside_lse"`
		Scale, Zeta  float64
		Size         int
		Diagonal     []float64 `json:"gram_diag"`
		Row0         []float64 `json:"gram_row0"`
		RowSums      []float64 `json:"gram_row_sums"`
		Order        []int
		Multipliers  []float64
		RefitValues  rows `json:"refit_values"`
	}](t, "coreset_select.json") {
		opts := coresetOptions{Scale: &c.Scale, LogWeights: c.LogWeights, QueryNorm: &c.Zeta, OutsideLSE: c.OutsideLSE}
		if c.Probes != nil {
			opts.Probes = stack(c.Probes)
		}
		input, o, err := prepare(stack(c.K), stack(c.V), &opts)
		ok(t, err)
		b := newBuilder(input, o)
		coreset := must(b.build(t.Context(), c.Size))

		row0 := linalg.NewMatrix[float64](1, len(c.K))
		ok(t, b.gram.columns(t.Context(), row0, []int{0}))
		got := slices.Concat(b.gram.diagonal, row0.Data, b.gram.rowSums)
		unit := b.pairs.valueUnit
		if c.OutsideLSE != nil { // the reference does not divide the probes' shares by the largest
			_, lse := naive(opts.Probes, input.Keys, input.Values, ExactOptions{Scale: &c.Scale, LogWeights: c.LogWeights})
			floats.Sub(lse, c.OutsideLSE)
			unit *= numeric.Sigmoid(floats.Max(lse))
		}
		floats.Scale(unit*unit, got)
		nearRelative(t, c.Kernel+" Gram matrix", got, slices.Concat(c.Diagonal, c.Row0, c.RowSums), 1e-9)
		if !slices.Equal(b.greedy.order, c.Order) {
			t.Fatalf("%s: order %v, want %v", c.Kernel, b.greedy.order, c.Order)
		}

		var total, keptTotal float64
		for _, l := range c.LogWeights {
			total += math.Exp(l)
		}
		for j, i := range c.Order {
			keptTotal += c.Multipliers[j] * math.Exp(c.LogWeights[i])
		}
		if c.Kernel == "ball" {
			floats.Scale(total/keptTotal, c.Multipliers)
		}
		var gotWeights, wantWeights, values []float64
		for j, i := range c.Order {
			if entry := slices.Index(coreset.Indices, int64(i)); entry >= 0 {
				gotWeights, values = append(gotWeights, coreset.LogWeights[entry]), append(values, coreset.Values.Row(0, entry)...)
			}
			if c.Multipliers[j] > 0 {
				wantWeights = append(wantWeights, c.LogWeights[i]+math.Log(c.Multipliers[j]))
			}
		}
		near(t, c.Kernel+" log-weights", gotWeights, wantWeights, 1e-6)
		near(t, c.Kernel+" values", values, stack(c.RefitValues).Data, 1e-6)
	}
}

func TestCompressInvariances(t *testing.T) {
	rng := seeded(1)
	k, v, probes := gaussian[float64](rng, 1, 300, 4), gaussian[float64](rng, 1, 300, 3), gaussian[float64](rng, 2, 60, 4)
	turned := func(x tensor) tensor {
		x = widen(x)
		for i := range x.Tokens {
			ok(t, Rotate(x.Slice(i, i+1), 5, nil))
		}
		return x
	}
	affine := func(x tensor, gain, offset float64) tensor {
		return mapped(x, func(x float64, c int) float64 { return gain*x + offset*float64(c+1) })
	}
	for _, withProbes := range []bool{false, true} {
		build := func(k, v, probes tensor, logWeight float64, workers int) (indices []int64, logMultipliers []float64) {
			o := coresetOptions{QueryNorm: new(2.0), LogWeights: slices.Repeat([]float64{logWeight}, 300), Workers: workers}
			if withProbes {
				o.Probes = probes
			}
			c := must(Compress(t.Context(), k, v, 150, &o)) // more columns than the cache holds
			floats.AddConst(-logWeight, c.LogWeights)
			return c.Indices, c.LogWeights
		}
		wantIndices, want := build(k, v, probes, 0, 1)
		same := func(what string, tolerance float64, k, v, probes tensor, logWeight float64) {
			indices, got := build(k, v, probes, logWeight, 0)
			if !slices.Equal(indices, wantIndices) {
				t.Fatalf("%s: the choice changed", what)
			}
			near(t, what, got, want, tolerance)
		}
		same("other workers", 0, k, v, probes, 0)
		same("shifted keys", 1e-5, affine(k, 1, 10), v, probes, 0)
		same("shifted values", 1e-5, k, affine(v, 1, 10), probes, 0)
		same("huge values", 1e-5, k, affine(v, 1e200, 0), probes, 0)
		same("tiny values", 1e-5, k, affine(v, 1e-200, 0), probes, 0)
		same("scaled weights", 1e-5, k, v, probes, 900)
		same("rotated", 1e-5, turned(k), v, turned(probes), 0)
	}
}

func TestCompressRecoversRepeatedPairs(t *testing.T) {
	distinct := gaussian[float64](seeded(2), 2, 3, 4)
	repeats := slices.Concat(slices.Repeat([]int{0}, 500), slices.Repeat([]int{1}, 30), []int{2})
	k, v := tensorOf(gather(distinct.matrix(0), repeats)), tensorOf(gather(distinct.matrix(1), repeats))
	c := must(Compress(t.Context(), k, v, 3, &coresetOptions{QueryNorm: new(2.0)}))
	near(t, "log-weights", c.LogWeights, []float64{math.Log(500), math.Log(30), 0}, 1e-4/8)
}

func TestCompressEdges(t *testing.T) {
	rng := seeded(3)
	k, v, q := gaussian[float64](rng, 1, 64, 4), gaussian[float64](rng, 1, 64, 3), gaussian[float64](rng, 1, 50, 4)
	constant := mapped(v, func(_ float64, c int) float64 { return 0.1 + float64(c) })
	equalKeys := mapped(k, func(float64, int) float64 { return 0.3 })
	for _, o := range []coresetOptions{
		{}, {Method: Subset}, {Probes: q}, {Method: Herding}, {Method: Halving}, {Method: Uniform}, {Method: TopAttention, Probes: q},
		{QueryNorm: new(0.0)}, {Scale: new(0.0)}, {QueryNorm: new(1e300)},
	} {
		near(t, "constant values", attendTo(q, must(Compress(t.Context(), k, constant, 8, &o)), nil).Data, constant.Slice(0, 50).Data[:150], 1e-14)
		ok(t, must(Compress(t.Context(), equalKeys, v, 8, &o)).check())
		whole := must(Compress(t.Context(), k, v, 64, &o))
		near(t, "size n", slices.Concat(whole.Values.Data, whole.LogWeights), slices.Concat(v.Data, make([]float64, 64)), 0)
		if one := must(Compress(t.Context(), k.Slice(0, 1), v.Slice(0, 1), 1, &o)); one.len() != 1 {
			t.Errorf("%v kept %d of 1", o.Method, one.len())
		}
	}

	logWeights := make([]float64, 64)
	logWeights[5], logWeights[6], logWeights[7] = math.Inf(-1), -800, -300
	for _, o := range []coresetOptions{{}, {Probes: q}} {
		o.LogWeights, o.Protect = logWeights, []int{63, 0, 0, 5}
		for _, size := range []int{2, 10, 62} {
			c := must(Compress(t.Context(), k, v, size, &o))
			ok(t, c.check())
			last := c.len() - 1
			if c.len() > size || slices.Contains(c.Indices, 5) || c.Indices[0] != 0 || c.Indices[last] != 63 || c.LogWeights[last] != 0 {
				t.Errorf("size %d kept %v", size, c.Indices)
			}
			near(t, "a protected value", c.Values.Row(0, last), v.Row(0, 63), 0)
		}
	}
}

func TestProtectedKeysCountAsOutsideMass(t *testing.T) {
	rng := seeded(4)
	k, v, q := gaussian[float64](rng, 1, 60, 4), gaussian[float64](rng, 1, 60, 3), gaussian[float64](rng, 1, 80, 4)
	_, outside := naive(q, k.Slice(50, 60), v.Slice(50, 60), ExactOptions{})
	want := must(Compress(t.Context(), k.Slice(0, 50), v.Slice(0, 50), 8, &coresetOptions{Probes: q, OutsideLSE: outside}))
	got := must(Compress(t.Context(), k, v, 18, &coresetOptions{Probes: q, Protect: sequence(50, 60)}))
	near(t, "values", got.Values.Data[:len(want.Values.Data)], want.Values.Data, 1e-9)
}

// TestNonNegativeLeastSquares checks the conditions that define the optimum.
func TestNonNegativeLeastSquares(t *testing.T) {
	rng := seeded(5)
	var zeros int
	for range 300 {
		size := 1 + rng.IntN(12)
		system := gaussian[float64](rng, 1, size, size+1).matrix(0)
		for i := range size {
			clear(system.Row(i)[:i])
			system.Row(i)[i] = 0.3 + rng.Float64()
		}
		original := mat.NewDense(size, size+1, slices.Clone(system.Data))
		x := must(solveNonNegative(t.Context(), system))
		var residual, slope mat.VecDense
		residual.MulVec(original, mat.NewVecDense(size+1, append(x, -1)))
		slope.MulVec(original.T(), &residual)
		for j, value := range x {
			if value < 0 || slope.AtVec(j) < -1e-8 || value > 0 && slope.AtVec(j) > 1e-8 {
				t.Fatalf("x[%d] = %v with slope %v", j, value, slope.AtVec(j))
			}
			if value == 0 {
				zeros++
			}
		}
	}
	within(t, "active constraints", float64(zeros), 300, math.Inf(1))
}

func TestSolvePositive(t *testing.T) {
	const size = 61 // more than two blocks
	rng := seeded(6)
	root, want := gaussian[float64](rng, 1, 2*size, size).matrix(0), gaussian[float64](rng, 1, size, 3).matrix(0)
	system := linalg.NewMatrix[float64](size, size+3)
	matrix, solution := system.Slice(0, size, 0, size), system.Slice(0, size, size, size+3)
	linalg.Gemm(1, root.T(), root, 0, matrix, 1)
	linalg.Gemm(1, matrix, want, 0, solution, 1)
	ok(t, solvePositive(t.Context(), system))
	near(t, "solution", flat(tensorOf(solution)), want.Data, 1e-12)
}

func TestTopIndices(t *testing.T) {
	rng := seeded(7)
	for range 200 {
		scores := make([]float64, 1+rng.IntN(40))
		for i := range scores {
			scores[i] = float64(rng.IntN(6))
		}
		order, count := sequence(0, len(scores)), rng.IntN(len(scores)+1)
		slices.SortStableFunc(order, func(a, b int) int { return int(scores[b] - scores[a]) })
		if got, want := topIndices(scores, count), slices.Sorted(slices.Values(order[:count])); !slices.Equal(got, want) {
			t.Fatalf("top %d of %v = %v, want %v", count, scores, got, want)
		}
	}
}
