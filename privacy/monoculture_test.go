package privacy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func TestConjunctiveBoundMatchesReference(t *testing.T) {
	for _, c := range testenv.JSON[auditReference](t, "testdata/audit.json").Conjunctive {
		wantRelative(t, fmt.Sprint(c), conjunctiveBound(c.P, c.Rho, c.K), c.Bound, 1e-12)
	}
	wantWithin(t, "the bound where all fail", conjunctiveBound(1, 0.5, 3), 1, 0)
	wantWithin(t, "the bound where none do", conjunctiveBound(0, 0.5, 3), 0, 0)
}

// The learner fails everyone on a quarter of the samples, whatever its seed, and
// on the others with probability 0.4. So every figure has a closed form.
func TestMonocultureOfAKnownLearner(t *testing.T) {
	const k, samples = 3, 20_000
	learn := func(x mat.Matrix, _ []bool, src rand.Source) (func([]float64) bool, error) {
		fails := rand.New(src).Float64() < 0.4 || x.At(0, 0) == 0
		return func([]float64) bool { return fails }, nil
	}
	for _, runs := range []int{k, 6} {
		r := must(Monoculture(t.Context(), learn, mat.NewDense(4, 1, []float64{0, 1, 2, 3}), make([]bool, 4), k,
			&MonocultureOptions{Samples: samples, Runs: runs, Level: 1 - 1e-6, Src: seeded(1)}))
		p, conjunctive, rho := 0.25+0.75*0.4, 0.25+0.75*math.Pow(0.4, k), 2*0.25*0.75*0.6
		tolerance := 6 * 0.5 / math.Sqrt(samples)
		wantVector(t, "the figures", []float64{r.Error.Value, r.RowError[2], r.Conjunctive.Value, r.MaxConjunctive, r.Ideal, r.Disagreement.Value},
			[]float64{p, p, conjunctive, conjunctive, p * p * p, rho}, tolerance)
		wantWithin(t, "Conjunctive, by its own error", r.Conjunctive.Value, conjunctive, 6*r.Conjunctive.StdErr)
		if r.Disagreement.Lower > rho || r.Disagreement.Upper < rho || r.RowBound[0] < conjunctive {
			t.Errorf("the disagreement is %v and the bound %v", r.Disagreement, r.RowBound[0])
		}
	}
}

func TestMonocultureIgnoresRowOrder(t *testing.T) {
	x, labels, grid := labeledData(300)
	measure := func(x *mat.Dense, labels []bool) *MonocultureResult {
		return must(Monoculture(t.Context(), stumpLearner(grid, 0.05), x, labels, 3, &MonocultureOptions{Samples: 20, Src: seeded(1)}))
	}
	want, got := measure(x, labels), measure(reversed(x, labels))
	for _, rows := range [][]float64{got.RowError, got.RowConjunctive, got.RowIdeal, got.RowBound} {
		slices.Reverse(rows)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMonocultureRefusesBadLearners(t *testing.T) {
	x, labels, _ := labeledData(10)
	for returned, want := range map[error]error{errDisk: errDisk, nil: quoin.ErrShape} {
		learn := func(mat.Matrix, []bool, rand.Source) (func([]float64) bool, error) { return nil, returned }
		wantError(t, "the learner", errorOf(Monoculture(t.Context(), learn, x, labels, 2, nil)), want)
	}
}

func TestMonocultureInCalifornia(t *testing.T) {
	x, y := readData(t, "california")
	_, cols := x.Dims()
	labels, middle, grid := make([]bool, len(y)), median(y), make([][]float64, cols)
	for i := range y {
		labels[i] = y[i] > middle
	}
	for j := range grid {
		column := slices.Sorted(slices.Values(mat.Col(nil, j, x)))
		for i := 1; i < 32; i++ {
			grid[j] = append(grid[j], stat.Quantile(float64(i)/32, stat.LinInterp, column, nil))
		}
	}
	// The figures are from simulations in NumPy, the disagreements from one of 4000 samples.
	for temperature, want := range map[float64][4]float64{0: {0.257, 0.257, 0.221, 0.70}, 0.02: {0.265, 0.148, 0.148, 0.06}, 0.04: {0.293, 0.096, 0.096, 0.04}} {
		t.Run(fmt.Sprint(temperature), func(t *testing.T) {
			samples := 200
			if temperature != 0.02 {
				testenv.Long(t)
				samples = 1000
			}
			r := must(Monoculture(t.Context(), stumpLearner(grid, temperature), x, labels, 5, &MonocultureOptions{Samples: samples, SampleSize: 20_000, Src: seeded(1)}))
			t.Logf("error %v, conjunctive %v, ideal %.4f, disagreement %v", r.Error, r.Conjunctive, r.Ideal, r.Disagreement)
			wantVector(t, "the error rates", []float64{r.Error.Value, r.Conjunctive.Value, r.Ideal}, want[:3], 0.01)
			wantWithin(t, "the disagreement", r.Disagreement.Value, want[3], 0.05)
		})
	}
}
