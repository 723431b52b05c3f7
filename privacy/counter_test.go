package privacy

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type counterReference struct {
	Cases []struct {
		Mechanism    string
		N            int64
		KappaSquared float64 `json:"kappa_squared"`
		V            []float64
	}
	Lifting struct {
		Log2n int
		Z, W  []int64
	}
	Scale []struct {
		N            int64
		M            int
		Delta, Sigma float64
	}
}

func TestVariancesMatchExplicitMatrices(t *testing.T) {
	names := map[string]Counter{"tree": Tree, "honaker": Honaker, "smooth": SmoothBinary, "sqrt": SquareRoot, "blt": BLT}
	for _, c := range testenv.JSON[counterReference](t, "testdata/counters.json").Cases {
		counter, known := names[c.Mechanism]
		if !known {
			t.Fatalf("unknown counter %q", c.Mechanism)
		}
		name := fmt.Sprintf("%v of %d steps", counter, c.N)
		wantRelative(t, name+": kappa squared", must(counter.factorize(c.N)).columnSquare(), c.KappaSquared, 1e-8)
		sum := must(NewSum(usual, unit, &Options{Horizon: c.N, Counter: counter}))
		for i, want := range c.V {
			wantRelative(t, name+": Variance", must(counter.Variance(int64(i+1), c.N)), want, 1e-8)
			wantRelative(t, name+": StdErr", must(sum.EndStep(nil)).StdErr, 2/usualMu*math.Sqrt(want), 1e-5)
		}
		wantError(t, name+": one step more", errorOf(sum.EndStep(nil)), quoin.ErrOutOfRange)
		wantError(t, name+": one record more", sum.Add(0), quoin.ErrOutOfRange)
	}
}

func TestBufferedParameters(t *testing.T) {
	reference := testenv.JSON[struct {
		Table []struct {
			Log2n        int
			Theta, Omega []float64
			KappaSquared float64 `json:"kappa_squared"`
			V            float64 `json:"V_at_n"`
		}
	}](t, "testdata/blt.json")
	for _, c := range reference.Table {
		n := int64(1) << c.Log2n
		for _, b := range []buffered{newBuffered(n), newBuffered(n/2 + 1)} {
			if !slices.Equal(b.decay, c.Theta) || !slices.Equal(b.weight, c.Omega) {
				t.Errorf("horizon %d has other parameters than row %d", b.horizon, c.Log2n)
			}
		}
		wantRelative(t, fmt.Sprint("kappa squared of row ", c.Log2n), newBuffered(n).columnSquare(), c.KappaSquared, 1e-12)
		if c.Log2n <= 20 {
			wantRelative(t, fmt.Sprint("V of row ", c.Log2n), must(BLT.Variance(n, n)), c.V, 1e-6)
			continue
		}
		// The reference stops here, so compare with the square root, whose κ² has a known limit.
		root := (math.Log(16*float64(n)) + 0.5772156649) / math.Pi
		wantRelative(t, fmt.Sprint("V of row ", c.Log2n), must(BLT.Variance(n, n)), 1.0025*root*root, 0.0025)
	}
}

func TestLargestVariances(t *testing.T) {
	for counter, want := range map[Counter][2]float64{Tree: {110, 420}, Honaker: {63.8, 226.9}, SmoothBinary: {49, 144}, BLT: {10.712, 30.037}} {
		for i, n := range []int64{1 << 10, 1 << 20} {
			wantRelative(t, fmt.Sprint(counter, " at ", n), max(must(counter.Variance(n-1, n)), must(counter.Variance(n, n))), want[i], 1e-3)
		}
	}
	wantWithin(t, "the square root", must(SquareRoot.Variance(1024, 1024)), 10.710, 1e-3)
	wantWithin(t, "an unknown horizon, early", must(BLT.Variance(1<<10, 1<<30)), 25.2, 0.05)
	wantWithin(t, "an unknown horizon, late", must(BLT.Variance(1<<20, 1<<30)), 42.1, 0.05)
}

func TestLiftingAndGrid(t *testing.T) {
	reference := testenv.JSON[counterReference](t, "testdata/counters.json")
	b := newBuffered(1 << reference.Lifting.Log2n)
	buffers, w := make([]float64, len(b.decay)), slices.Clone(reference.Lifting.Z)
	for i := range w {
		b.correlate(buffers, w[i:i+1])
	}
	if !slices.Equal(w, reference.Lifting.W) {
		t.Errorf("w is %v, want %v", w, reference.Lifting.W)
	}
	for _, c := range reference.Scale {
		s := must(NewVectorSum(usual, c.M, c.Delta/2, &Options{Horizon: c.N})).hidden()
		wantRelative(t, fmt.Sprint("sigma of ", c), noiseScale/s.scale, c.Sigma, 1e-11)
	}
}

// The proof needs Cw = z up to E. Here C is applied as a plain convolution.
func TestLiftedNoiseStaysWithinItsRoundingBound(t *testing.T) {
	const n = 1500
	b, root := newBuffered(n), newSquareRoot(n)
	coefficients := append([]float64{1}, make([]float64, n-1)...)
	for k := 1; k < n; k++ {
		for j, decay := range b.decay {
			coefficients[k] += b.weight[j] * math.Pow(decay, float64(k-1))
		}
	}
	for name, c := range map[string]struct {
		f factorization
		c []float64
	}{"BLT": {b, coefficients}, "square root": {root, root.coefficients}} {
		z, w := make([]int64, n), make([]float64, n)
		newSampler(seeded(1)).fill(z)
		m, noise, total := newMemory(c.f, 1), newSampler(seeded(1)), []float64{0}
		for step := range n {
			before := total[0]
			c.f.advance(&m, noise, int64(step+1), []int64{0}, total)
			w[n-1-step] = total[0] - before
			wantWithin(t, name+": Cw", floats.Dot(c.c[:step+1], w[n-1-step:]), float64(z[step]), c.f.roundingError(usualMu))
		}
	}
}

// Each coordinate of a wide sum is one sample of a counter's noise. With Σ its
// covariance over the steps and g the shift that a record makes, the μ that the
// releases really have is √(gᵀΣ⁻¹g).
func TestMeasuredNoiseGivesTheClaimedPrivacy(t *testing.T) {
	width := effort(100_000)
	for _, counter := range allCounters {
		for _, n := range []int{1, 8, 13} {
			name := fmt.Sprintf("%v of %d steps", counter, n)
			sum := must(NewVectorSum(usual, width, 1, &Options{Horizon: int64(n), Counter: counter, InsecureSrc: seeded(n)}))
			noise := mat.NewDense(n, width, nil)
			for step := range n {
				release := must(sum.EndStep(noise.RawRowView(step)))
				wantNoise(t, name, release.Total, release.StdErr)
			}
			var covariance mat.SymDense
			covariance.SymOuterK(1/float64(width), noise)
			var precision mat.Dense
			ok(precision.Inverse(&covariance))
			worst, shift := 0.0, mat.NewVecDense(n, nil)
			for step := n - 1; step >= 0; step-- {
				shift.SetVec(step, 2)
				worst = max(worst, math.Sqrt(mat.Inner(shift, &precision, shift)))
			}
			// Only the Toeplitz counters and Rerun release all that they pay for.
			tolerance, tight := 6/math.Sqrt(2*float64(width)), counter == BLT || counter == SquareRoot || counter == Rerun
			if worst > usualMu*(1+tolerance) || tight && worst < usualMu*(1-tolerance) {
				t.Errorf("%s: mu is %v, want %v", name, worst, usualMu)
			}
		}
	}
}

func TestRecordsMoveReleasesByThemselves(t *testing.T) {
	const n = 300
	for _, counter := range allCounters {
		start := func(noiseless bool) *Sum {
			return must(NewSum(usual, Range{0, 9}, &Options{Horizon: n, Counter: counter, InsecureSrc: seeded(1), InsecureNoNoise: noiseless}))
		}
		fed, empty, exact := start(false), start(false), start(true)
		rng, total := seeded(2), 0.0
		for range n {
			for range rng.IntN(4) {
				x := float64(rng.IntN(10))
				ok(fed.Add(x))
				ok(exact.Add(x))
				total += x
			}
			wantWithin(t, counter.String()+" less its noise", must(fed.EndStep(nil)).Total[0]-must(empty.EndStep(nil)).Total[0], total, 1e-3)
			wantWithin(t, counter.String()+" without noise", must(exact.EndStep(nil)).Total[0], total, 1e-9)
		}
	}
}

// The calibration pays for rows() draws, so no counter may make more.
func TestDrawsAreWithinTheirBound(t *testing.T) {
	for _, counter := range allCounters {
		for n := int64(1); n <= 72; n++ {
			f, noise, twin := must(counter.factorize(n)), newSampler(seeded(1)), newSampler(seeded(1))
			m := newMemory(f, 1)
			for step := range n {
				f.advance(&m, noise, step+1, []int64{0}, []float64{0})
			}
			next, all := make([]int64, 1), make([]int64, f.rows()+1)
			noise.fill(next)
			twin.fill(all)
			if !slices.Contains(all, next[0]) {
				t.Errorf("%v of %d steps made over %d draws", counter, n, f.rows())
			}
		}
	}
}
