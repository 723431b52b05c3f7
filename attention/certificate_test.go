package attention

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
)

// spherePairs returns unit keys, and unit values that depend on them.
func spherePairs(rng *rand.Rand, n, width int) (k, v tensor) {
	k, v = gaussian[float64](rng, 1, n, width), gaussian[float64](rng, 1, n, width)
	for i := range n {
		stretch(k.Row(0, i), 1)
		stretch(v.Row(0, i), 1)
		floats.Add(v.Row(0, i), k.Row(0, i))
		stretch(v.Row(0, i), 1)
	}
	return k, v
}

func ball(method Method, zeta float64) *coresetOptions {
	return &coresetOptions{Method: method, Scale: new(1.0), QueryNorm: &zeta, Src: seeded(99)}
}

func worstError(t *testing.T, c *Coreset[float64], k, v tensor, o *coresetOptions) float64 {
	t.Helper()
	_, distance, err := c.WorstQuery(t.Context(), k, v, o)
	ok(t, err)
	return distance
}

func TestCertificateReference(t *testing.T) {
	for _, c := range cases[struct {
		K, V             rows
		LogWeights       []float64 `json:"log_weights"`
		Scale, Zeta      float64
		Indices          []int
		Weights          []float64
		Values           rows `json:"coreset_values"`
		Certificate      float64
		LargestErrorSeen float64 `json:"largest_error_seen"`
	}](t, "coreset_certificate.json") {
		k, v := stack(c.K), stack(c.V)
		coreset := emptyCoreset[float64](k.Width, v.Width)
		for j, i := range c.Indices {
			coreset.push(c.K[i], c.Values[j], math.Log(c.Weights[j]), int64(i))
		}
		coreset = union(coreset)
		o := &coresetOptions{Scale: &c.Scale, QueryNorm: &c.Zeta, LogWeights: c.LogWeights, Src: seeded(1)}
		proof := must(coreset.Certify(t.Context(), k, v, o))
		about(t, "bound", proof.Bound, c.Certificate, 1e-6)
		if trivial := c.Certificate > 1; proof.Trivial != trivial {
			t.Errorf("a bound of %v has Trivial %v", proof.Bound, proof.Trivial)
		}
		if c.Zeta < 10 { // beyond, the error has no slope to climb
			within(t, "worst error", worstError(t, coreset, k, v, o), 0.99*c.LargestErrorSeen, proof.Bound)
		}
	}
}

func TestCertificateIsNeverBelowAnErrorFound(t *testing.T) {
	rng := seeded(2)
	var useful float64
	for trial := range 60 {
		n := 2 + rng.IntN(130)
		k, v := gaussian[float64](rng, 1, n, 1+rng.IntN(5)), gaussian[float64](rng, 1, n, 1+rng.IntN(4))
		o := ball([]Method{Refit, Subset, Uniform}[trial%3], math.Exp(-4*rng.Float64()))
		o.LogWeights, o.Scale = gaussian[float64](rng, 1, 1, n).Data, new(rng.NormFloat64())
		c := must(Compress(t.Context(), k, v, 1+rng.IntN(n-1), o))
		proof := must(c.Certify(t.Context(), k, v, o))
		query, distance, err := c.WorstQuery(t.Context(), k, v, o)
		ok(t, err)
		q := HeadsFirst(1, 1, k.Width, query)
		truth, _ := naive(q, k, v, ExactOptions{Scale: o.Scale, LogWeights: o.LogWeights})
		near(t, "the distance", []float64{distance}, []float64{floats.Distance(truth, attendTo(q, c, o.Scale).Data, 2)}, 1e-12)
		if distance > proof.Bound+1e-12 || floats.Norm(query, 2) > *o.QueryNorm*(1+1e-12) {
			t.Errorf("trial %d: error %v at %v, above %+v", trial, distance, query, proof)
		}
		if !proof.Trivial {
			useful++
		}
	}
	within(t, "certificates that were not trivial", useful, 40, 60)
}

func TestCompressWithin(t *testing.T) {
	k, v := spherePairs(seeded(3), 400, 6)
	for _, method := range []Method{Refit, Subset, Uniform, Herding} {
		o := ball(method, 1)
		c := must(CompressWithin(t.Context(), k, v, 0.1, o))
		within(t, "bound", c.Certificate.Bound, worstError(t, c, k, v, o), 0.1)
		about(t, "the bound, recomputed", must(c.Certify(t.Context(), k, v, o)).Bound, c.Certificate.Bound, 1e-9)
		within(t, method.String()+" size", float64(c.len()), 1, 399)
	}

	o := ball(Subset, 500)
	if c := must(CompressWithin(t.Context(), k, v, 0.01, o)); c.len() != 400 || c.Certificate.Bound != 0 {
		t.Errorf("with no useful bound, got %d pairs and %+v, want the input", c.len(), c.Certificate)
	}
	o = ball(Refit, 1)
	o.MaxSize = 20
	c, err := CompressWithin(t.Context(), k, v, 1e-6, o)
	if !errors.Is(err, quoin.ErrNotConverged) || c == nil || c.len() > 20 || c.Certificate.Trivial {
		t.Errorf("at the cap, got %+v and %v", c, err)
	}
}

func TestValidateCovers(t *testing.T) {
	rng := seeded(4)
	k, v := gaussian[float64](rng, 1, 100, 4), gaussian[float64](rng, 1, 100, 2)
	c := must(Compress(t.Context(), k, v, 10, nil))
	fresh := gaussian[float64](rng, 1, 2000, 4)
	truth, approximate := exact(fresh, k, v, nil), attendTo(fresh, c, nil)
	const repeats = 300
	var covered float64
	for range repeats {
		bound := must(c.Validate(t.Context(), gaussian[float64](rng, 1, 39, 4), k, v, nil))
		for i := range fresh.Tokens {
			if floats.Distance(truth.Row(0, i), approximate.Row(0, i), 2) <= bound.Upper {
				covered++
			}
		}
	}
	// The rank is 38 of 39, so coverage is 0.95; a rank off by one is 0.025 away.
	within(t, "coverage", covered/repeats/float64(fresh.Tokens), 0.938, 0.962)
	for queries, infinite := range map[int]bool{18: true, 19: false} {
		if bound := must(c.Validate(t.Context(), fresh.Slice(0, queries), k, v, nil)); math.IsInf(bound.Upper, 1) != infinite {
			t.Errorf("%d queries give %v", queries, bound)
		}
	}
}

func TestStream(t *testing.T) {
	k, v := spherePairs(seeded(5), 3000, 4)
	o := ball(Refit, 2)
	fresh := func() *CoresetStream[float64] {
		return &CoresetStream[float64]{Size: 32, Scale: o.Scale, QueryNorm: o.QueryNorm}
	}
	whole, pieces, left, right := fresh(), fresh(), fresh(), fresh()
	ok(t, whole.Add(t.Context(), k, v))
	for from := 0; from < 3000; from += 75 {
		ok(t, pieces.Add(t.Context(), k.Slice(from, from+75), v.Slice(from, from+75)))
	}
	near(t, "added in pieces", pieces.Union().Values.Data, whole.Union().Values.Data, 0)

	ok(t, left.Add(t.Context(), k.Slice(0, 1000), v.Slice(0, 1000)))
	ok(t, right.Add(t.Context(), k.Slice(1000, 3000), v.Slice(1000, 3000)))
	before := must(right.MarshalBinary())
	ok(t, left.Merge(t.Context(), right))
	if left.Seen() != 3000 || !slices.Equal(before, must(right.MarshalBinary())) {
		t.Errorf("after a merge, Seen is %d, or the other stream changed", left.Seen())
	}
	onePiece := worstError(t, must(Compress(t.Context(), k, v, 32, o)), k, v, o)
	for _, s := range []*CoresetStream[float64]{whole, left} {
		within(t, "pairs held", float64(s.Union().len()), 32, 4*32+3*3*32)
		c := must(s.Coreset(t.Context()))
		about(t, "total weight", math.Exp(floats.LogSumExp(c.LogWeights)), 3000, 1e-9)
		within(t, "error", worstError(t, c, k, v, o), 0, 3*onePiece)
	}
}

func TestLongInputGoesThroughAStream(t *testing.T) {
	skipIfShort(t)
	k, v := spherePairs(seeded(6), 2*onePieceKeys, 4)
	o := ball(Refit, 1)
	var stages []string
	o.Progress = func(p quoin.Progress) { stages = append(stages, p.Stage) }
	c := must(Compress(t.Context(), k, v, 32, o))
	if !slices.Equal(slices.Compact(stages), []string{"reduce"}) {
		t.Errorf("stages %v", slices.Compact(stages))
	}
	within(t, "error", worstError(t, c, k, v, o), 0, 0.01) // sampling 32 gives about 0.2
}
