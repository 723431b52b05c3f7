package numeric

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/linalg"
)

func TestTopEigenOfLargeMatrices(t *testing.T) {
	const n, count = 203, 6
	rng := rand.New(rand.NewPCG(5, 6))
	random := mat.NewDense(n, n, nil)
	random.Apply(func(_, _ int, _ float64) float64 { return rng.NormFloat64() }, random)
	var qr mat.QR
	var rotation mat.Dense
	qr.Factorize(random)
	qr.QTo(&rotation)
	for name, c := range map[string]struct {
		value     func(k float64) float64
		byLanczos bool // must be, not may be
	}{
		"decaying":      {func(k float64) float64 { return 1 / (k + 1) }, true},
		"huge":          {func(k float64) float64 { return 1e99 / (k + 1) }, true},
		"tiny":          {func(k float64) float64 { return 1e-99 / (k + 1) }, true},
		"indefinite":    {func(k float64) float64 { return 1/(k+1) - 0.1 }, true},
		"last repeated": {func(k float64) float64 { return 1 / (k + 1 - min(1, max(0, k-4))) }, false},
		"triples":       {func(k float64) float64 { return 1 / (math.Floor(k/3) + 1) }, false},
		"nearly flat":   {func(k float64) float64 { return 1 - k*k/(n*n) }, false},
		"graded":        {func(k float64) float64 { return math.Pow(0.1, k) }, false},
		"rank 3":        {func(k float64) float64 { return max(0, 3-k) }, false},
		"zero":          {func(float64) float64 { return 0 }, false},
	} {
		want := make([]float64, n)
		for k := range want {
			want[k] = c.value(float64(k))
		}
		var a mat.Dense
		a.Product(&rotation, mat.NewDiagDense(n, want), rotation.T())
		if got, _, _ := lanczos(t.Context(), linalg.FromDense(&a), count); c.byLanczos && got == nil {
			t.Errorf("%s: Lanczos gave up", name)
		}
		got, vectors, err := TopEigen(t.Context(), linalg.FromDense(mat.DenseCopyOf(&a)), count)
		if err != nil || !(floats.Distance(got, want[:count], math.Inf(1)) <= 1e-14*want[0]) {
			t.Fatalf("%s: got %v, %v, want %v", name, got, err, want[:count])
		}
		requireMaps(t, name, &a, vectors, vectors, want, 1e-13)

		if c.byLanczos {
			skipping := linalg.FromDense(mat.DenseCopyOf(rotation.T())).RowRange(1, count)
			if areLargest(t.Context(), linalg.FromDense(&a), want[1:count], skipping) {
				t.Errorf("%s: the largest value was not missed", name)
			}
		}
	}
}
