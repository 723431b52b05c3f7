package numeric

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/linalg"
)

// awkwardMatrices have flat, repeated, graded and zero singular values.
func awkwardMatrices() map[string]*mat.Dense {
	rng := rand.New(rand.NewPCG(3, 4))
	fill := func(rows, cols int, at func(i, j int) float64) *mat.Dense {
		m := mat.NewDense(rows, cols, nil)
		m.Apply(func(i, j int, _ float64) float64 { return at(i, j) }, m)
		return m
	}
	normal := func(_, _ int) float64 { return rng.NormFloat64() }
	var qr mat.QR
	var orthogonal, thin mat.Dense
	qr.Factorize(fill(30, 30, normal))
	qr.QTo(&orthogonal)
	thin.Mul(fill(25, 3, normal), fill(3, 40, normal))
	return map[string]*mat.Dense{
		"tall": fill(90, 45, normal), "wide": fill(20, 70, normal), "one": fill(1, 1, normal), "column": fill(5, 1, normal),
		"orthogonal": &orthogonal, "rank 3": &thin, "zero": mat.NewDense(6, 5, nil),
		"ones":     fill(12, 9, func(_, _ int) float64 { return 1 }),
		"identity": fill(20, 20, func(i, j int) float64 { return 1 - min(1, math.Abs(float64(i-j))) }),
		"graded":   fill(30, 20, func(_, j int) float64 { return rng.NormFloat64() * math.Pow(0.1, float64(j)) }),
	}
}

// requireMaps checks that the rows of from are orthonormal, and that m takes each to its value times the row of to.
func requireMaps(t *testing.T, name string, m mat.Matrix, from, to linalg.Matrix[float64], values []float64, tolerance float64) {
	t.Helper()
	for k := range from.Rows {
		var image mat.VecDense
		image.MulVec(m, mat.NewVecDense(from.Cols, from.Row(k)))
		floats.AddScaled(image.RawVector().Data, -values[k], to.Row(k))
		if residual := image.Norm(2); !(residual <= tolerance*values[0]) {
			t.Errorf("%s: vector %d has a residual of %g", name, k, residual)
		}
		for j := range k + 1 {
			if got := floats.Dot(from.Row(j), from.Row(k)); !(math.Abs(got-float64((j+1)/(k+1))) <= tolerance) {
				t.Errorf("%s: vectors %d and %d have a product of %g", name, j, k, got)
			}
		}
	}
}

func TestTopSingular(t *testing.T) {
	matrices := awkwardMatrices()
	// Stacked and scaled copies span several blocks of the tall path.
	for name, m := range awkwardMatrices() {
		rows, cols := m.Dims()
		for _, scale := range []float64{1, 1e-200, 1e200} {
			tall := mat.NewDense(1700, cols, nil)
			tall.Apply(func(i, j int, _ float64) float64 { return scale * math.Cos(float64(i/rows)) * m.At(i%rows, j) }, tall)
			matrices[fmt.Sprint(name, " stacked, times ", scale)] = tall
		}
	}
	for name, m := range matrices {
		var want mat.SVD
		want.Factorize(m, mat.SVDNone)
		values := want.Values(nil)
		got, err := TopSingular(t.Context(), linalg.FromDense(m), min(8, len(values)))
		if err != nil || !(floats.Distance(got.Values, values, math.Inf(1)) <= 1e-14*values[0]) {
			t.Fatalf("%s: got %v, %v, want %v", name, got.Values, err, values)
		}
		requireMaps(t, name, m, got.Right, got.Left, values, 1e-12)
		requireMaps(t, name, m.T(), got.Left, got.Right, values, 1e-12)
	}
}

func TestEigen(t *testing.T) {
	for name, m := range awkwardMatrices() {
		var gram mat.SymDense
		gram.SymOuterK(1, m)
		var want mat.EigenSym
		want.Factorize(&gram, false)
		values := want.Values(nil)
		slices.Reverse(values)
		n, count := len(values), min(16, len(values))
		got, vectors, err := TopEigen(t.Context(), linalg.FromDense(mat.DenseCopyOf(&gram)), count)
		if err != nil || !(floats.Distance(got, values[:count], math.Inf(1)) <= 1e-14*values[0]) {
			t.Fatalf("%s: got %v, %v, want %v", name, got, err, values)
		}
		requireMaps(t, name, &gram, vectors, vectors, values, 1e-12)

		got, columns, err := SubspaceEigen(t.Context(), n, 3, 40, func(dst, src linalg.Matrix[float64]) error {
			linalg.Gemm(1, linalg.FromDense(mat.DenseCopyOf(&gram)), src, 0, dst, 1)
			return nil
		})
		rank := floats.Count(func(x float64) bool { return x > 1e-6*values[0] }, values)
		if err != nil || len(got) != min(3, rank) {
			t.Fatalf("%s: subspace iteration gives %v, %v, at rank %d", name, got, err, rank)
		}
		vectors = linalg.RowMajor(len(got), n, make([]float64, len(got)*n))
		linalg.Copy(vectors, columns.T())
		requireMaps(t, name+" by iteration", &gram, vectors, vectors, values, 1e-8)
	}
}

func TestDecompositionsStop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	m := linalg.FromDense(awkwardMatrices()["identity"])
	_, singularErr := TopSingular(ctx, m, 2)
	if _, _, err := TopEigen(ctx, m, 2); !errors.Is(err, context.Canceled) || !errors.Is(singularErr, context.Canceled) {
		t.Errorf("got %v and %v", err, singularErr)
	}
}

func TestCholesky(t *testing.T) {
	var gram mat.Dense
	tall := awkwardMatrices()["tall"]
	gram.Mul(tall.T(), tall)
	want := tall.RawRowView(0)
	var b mat.VecDense
	b.MulVec(&gram, mat.NewVecDense(len(want), want))
	factor := linalg.FromDense(&gram)
	for j := range want {
		CholeskyColumn(factor, j, 0, make([]float64, len(want)))
	}
	if CholeskySolve(factor, b.RawVector().Data); !floats.EqualApprox(b.RawVector().Data, want, 1e-12) {
		t.Errorf("got %v, want %v", b.RawVector().Data, want)
	}
}
