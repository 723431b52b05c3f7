package attention

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/quoin/quoin/internal/testenv"
)

// The expected figures here come from independent NumPy prototypes. Those on
// generated data were single random draws, and are allowed to be 25% higher.

func TestErrorOnTheSphere(t *testing.T) {
	skipIfShort(t)
	for i, row := range []struct {
		width                        int
		zeta                         float64
		errors, slopes, certificates [2]float64 // of Refit and Subset; a certificate of 0 is trivial
	}{
		{16, 2, [2]float64{0.0061, 0.018}, [2]float64{-1.22, -1.10}, [2]float64{0.067, 0.10}},
		{16, 1, [2]float64{0.0009, 0.0043}, [2]float64{-1.54, -1.26}, [2]float64{0.0058, 0.014}},
		{16, 4, [2]float64{0.046, 0.114}, [2]float64{-0.84, -0.95}, [2]float64{}},
		{64, 1, [2]float64{0.0018, 0.0099}, [2]float64{-1.18, -0.98}, [2]float64{0.0083, 0.020}},
		{64, 2, [2]float64{0.0092, 0.026}, [2]float64{-0.86, -0.98}, [2]float64{0.051, 0.084}},
		{64, 4, [2]float64{0.052, 0.158}, [2]float64{-0.40, -0.88}, [2]float64{0.93, 1.26}},
	} {
		t.Run(fmt.Sprintf("width %d, norm %g", row.width, row.zeta), func(t *testing.T) {
			if i > 0 {
				testenv.Long(t)
			}
			k, v := spherePairs(seeded(1), 4096, row.width)
			for m, method := range []Method{Refit, Subset} {
				o := ball(method, row.zeta)
				c := must(Compress(t.Context(), k, v, 256, o))
				within(t, method.String(), worstError(t, c, k, v, o), 0, 1.25*row.errors[m])
				if want := row.certificates[m]; want > 0 {
					about(t, "its certificate", must(c.Certify(t.Context(), k, v, o)).Bound, want, 0.25)
				}
				t.Run("slope", func(t *testing.T) {
					testenv.Long(t)
					within(t, "slope", errorSlope(t, k, v, o), math.Inf(-1), 0.75*row.slopes[m])
				})
			}
			o := ball(Uniform, row.zeta)
			within(t, "uniform", worstError(t, must(Compress(t.Context(), k, v, 256, o)), k, v, o), row.errors[1], 1)
		})
	}
}

// errorSlope is that of the logarithm of the worst error against that of the size.
func errorSlope(t *testing.T, k, v tensor, o *coresetOptions) float64 {
	at := func(size int) float64 { return worstError(t, must(Compress(t.Context(), k, v, size, o)), k, v, o) }
	return math.Log(at(1024)/at(64)) / math.Log(16)
}

func TestEqualWeightsOnTheSphere(t *testing.T) {
	skipIfShort(t)
	k, v := spherePairs(seeded(1), 4096, 16)
	for method, want := range map[Method][2]float64{Herding: {0.024, -0.87}, Halving: {0.031, -0.80}} {
		o := ball(method, 2)
		c := must(Compress(t.Context(), k, v, 256, o))
		near(t, "log-weights", c.LogWeights, slices.Repeat([]float64{math.Log(16)}, 256), 1e-15)
		within(t, method.String(), worstError(t, c, k, v, o), 0, 1.25*want[0])
		t.Run("slope", func(t *testing.T) {
			testenv.Long(t)
			within(t, "slope", errorSlope(t, k, v, o), math.Inf(-1), 0.75*want[1])
		})
	}
}

func TestCertifiedSizesOnTheSphere(t *testing.T) {
	testenv.Long(t)
	k, v := spherePairs(seeded(1), 4096, 16)
	for _, row := range []struct {
		zeta, tolerance float64
		sizes           [3]float64
	}{{1, 0.02, [3]float64{102, 190, 2752}}, {2, 0.05, [3]float64{360, 600, 2624}}} {
		for m, method := range []Method{Refit, Subset, Uniform} {
			about(t, method.String(), float64(must(CompressWithin(t.Context(), k, v, row.tolerance, ball(method, row.zeta))).len()), row.sizes[m], 0.25)
		}
	}
}

func TestMergeAndReduceOnTheSphere(t *testing.T) {
	skipIfShort(t)
	k, v := spherePairs(seeded(1), 16384, 16)
	o := ball(Refit, 2)
	s := &CoresetStream[float64]{Size: 256, Scale: o.Scale, QueryNorm: o.QueryNorm}
	ok(t, s.Add(t.Context(), k, v))
	within(t, "error", worstError(t, must(s.Coreset(t.Context())), k, v, o), 0, 1.25*0.0065)
}

type realFigures struct {
	File                    string
	Size48, Size64, Size256 map[string]float64
}

func realHeadFigures(t *testing.T) []realFigures {
	return testenv.JSON[struct{ Heads []realFigures }](t, "testdata/coreset_real_heads.json").Heads
}

func TestRealBidirectionalHeads(t *testing.T) {
	skipIfShort(t)
	for _, head := range realHeadFigures(t)[:len(ocrHeads)] {
		q, k, v := realHead(t, head.File)
		probes, tests := every(q, 3, 8), every(q, 0, 8)
		truth, norm := exact(tests, k, v, nil), largestNorm(q)
		run := func(t *testing.T, size int, want map[string]float64) {
			if size > 64 || head.File != ocrHeads[3] {
				testenv.Long(t)
			}
			for name, o := range map[string]coresetOptions{
				"probe_refit": {Probes: probes}, "probe_subset": {Probes: probes, Method: Subset}, "top_probe": {Probes: probes, Method: TopAttention},
				"ball_refit": {QueryNorm: &norm}, "ball_subset": {QueryNorm: &norm, Method: Subset},
			} {
				c := must(Compress(t.Context(), k, v, size, &o))
				about(t, fmt.Sprint(head.File, " ", name, " ", size), frobeniusError(attendTo(tests, c, nil), truth), want[name], 0.1)
			}
		}
		t.Run("64", func(t *testing.T) { run(t, 64, head.Size64) })
		t.Run("256", func(t *testing.T) { run(t, 256, head.Size256) })
	}
}

func TestRealCausalHeads(t *testing.T) {
	for _, head := range realHeadFigures(t)[len(ocrHeads):] {
		q, k, v := realHead(t, head.File)
		truth := exact(q, k, v, &ExactOptions{Causal: true}).Slice(384, 512)
		for name, method := range map[string]Method{
			"probe_refit": Refit, "probe_subset": Subset, "top_probe": TopAttention, "sink_recent": SinkRecent, "h2o": HeavyHitters, "snapkv": ObservationWindow,
		} {
			out := decode(t, &CompressedCache[float64]{Budget: 48, Chunk: 128, Method: method, RoPE: &RoPE{}}, q, k, v, 384)
			about(t, head.File+" "+name, frobeniusError(out.Slice(384, 512), truth), head.Size48[name], 0.1)
		}
	}
}
