package attention

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

// logs reads JSON's null as -Inf.
func logs(heads [][]*float64) []float64 {
	var xs []float64
	for _, x := range slices.Concat(heads...) {
		if xs = append(xs, math.Inf(-1)); x != nil {
			xs[len(xs)-1] = *x
		}
	}
	return xs
}

func TestExactReference(t *testing.T) {
	type result struct {
		Out []rows
		LSE [][]*float64
	}
	for _, c := range cases[struct {
		result
		Name       string
		Q, K, V    []rows
		Scale      float64
		Causal     bool
		Window     int64
		QPos       []int64      `json:"q_pos"`
		KPos       []int64      `json:"k_pos"`
		LogWeights [][]*float64 `json:"log_weights"`
		SplitAt    int          `json:"split_at"`
		Parts      []result
	}](t, "exact_attention.json") {
		q, k, v := stack(c.Q...), stack(c.K...), stack(c.V...)
		run := func(from, to int, want result) (tensor, []float64) {
			o := ExactOptions{
				Scale: &c.Scale, Causal: c.Causal, Window: c.Window, QueryPositions: c.QPos, KeyPositions: c.KPos[from:to],
				LogWeights: logs(c.LogWeights), LSE: make([]float64, q.Heads*q.Tokens),
			}
			out := exact(q, k.Slice(from, to), v.Slice(from, to), &o)
			near(t, c.Name, out.Data, stack(want.Out...).Data, 1e-11)
			near(t, c.Name+" LSE", o.LSE, logs(want.LSE), 1e-11)
			return out, o.LSE
		}
		whole, wholeLSE := run(0, k.Tokens, c.result)
		if c.Parts != nil {
			out, lse := run(0, c.SplitAt, c.Parts[0])
			other, otherLSE := run(c.SplitAt, k.Tokens, c.Parts[1])
			ok(t, Merge(out, lse, other, otherLSE))
			near(t, "merged", out.Data, whole.Data, 1e-12)
			near(t, "merged LSE", lse, wholeLSE, 1e-12)
		}
	}
}

func TestExactAgainstDefinition(t *testing.T) {
	t.Run("float32", func(t *testing.T) { testAgainstDefinition[float32](t, 1e-5) })
	t.Run("float64", func(t *testing.T) { testAgainstDefinition[float64](t, 1e-12) })
}

func testAgainstDefinition[T Float](t *testing.T, tolerance float64) {
	rng := seeded(1)
	choose := func(sizes ...int) int { return sizes[rng.IntN(len(sizes))] }
	positions := func(n int) []int64 {
		xs := make([]int64, n)
		for i := range xs {
			xs[i] = rng.Int64N(300) - 50
		}
		switch rng.IntN(4) {
		case 0:
			return xs
		case 1:
			return slices.Sorted(slices.Values(xs))
		}
		return nil
	}
	for range 150 {
		kvHeads, group, width, valueWidth := choose(1, 2), choose(1, 1, 3), choose(1, 5, 16, 33), choose(1, 8, 70)
		queries, keys := choose(0, 1, 2, 9, 65, 130), choose(0, 1, 7, 97, 200)
		if queries < 10 && rng.IntN(6) == 0 {
			keys = 4200 // enough to be cut into parts
		}
		q, k := gaussian[T](rng, kvHeads*group, queries, width), TokensFirst(keys, kvHeads, width, gaussian[T](rng, kvHeads, keys, width).Data)
		v := gaussian[T](rng, kvHeads, keys+3, valueWidth).Slice(2, keys+2)
		o := ExactOptions{
			Causal: rng.IntN(2) == 0, Window: int64(choose(0, 0, 1, 40, 150)), QueryPositions: positions(queries), KeyPositions: positions(keys),
			LSE: make([]float64, q.Heads*queries), Workers: 1,
		}
		if rng.IntN(3) == 0 {
			o.LogWeights = gaussian[float64](rng, 1, 1, kvHeads*keys+1).Data[1:]
			for i := range o.LogWeights {
				if rng.IntN(3) == 0 {
					o.LogWeights[i] = math.Inf(-1)
				}
			}
		}
		dst := TokensFirst[T](queries, q.Heads, valueWidth, nil)
		ok(t, Exact(t.Context(), dst, q, k, v, &o))
		want, wantLSE := naive(widen(q), widen(k), widen(v), o)
		near(t, "output", flat(dst), want, tolerance)
		near(t, "LSE", o.LSE, wantLSE, tolerance)
		o.Workers, o.LSE = 8, nil
		near(t, "with other workers", flat(exact(q, k, v, &o)), flat(dst), 0)
	}
}

func TestExactIdentities(t *testing.T) {
	rng := seeded(2)
	q, k, v := gaussian[float64](rng, 1, 20, 6), gaussian[float64](rng, 1, 20, 6), gaussian[float64](rng, 1, 20, 3)
	near(t, "a window of 1", exact(q, k, v, &ExactOptions{Causal: true, Window: 1}).Data, v.Data, 1e-15)

	twice := func(x tensor) tensor { return HeadsFirst(1, 21, x.Width, slices.Concat(x.Data, x.Row(0, 0))) }
	weights := make([]float64, 20)
	weights[0] = math.Ln2
	near(t, "weight 2", exact(q, k, v, &ExactOptions{LogWeights: weights}).Data, exact(q, twice(k), twice(v), nil).Data, 1e-13)

	before, after := make([]float64, 20), make([]float64, 20)
	shifted := mapped(k, func(x float64, _ int) float64 { return x + 3 })
	near(t, "shifted keys", exact(q, shifted, v, &ExactOptions{LSE: after}).Data, exact(q, k, v, &ExactOptions{LSE: before}).Data, 1e-12)
	for i := range before {
		before[i] += 3 * floats.Sum(q.Row(0, i)) / math.Sqrt(6)
	}
	near(t, "their LSE", after, before, 1e-12)
}

// seenBy returns which keys each query sees.
func seenBy(queries, keys int, opts ExactOptions) (seen [][]int) {
	v := HeadsFirst[float64](1, keys, keys, nil)
	for j := range keys {
		v.Row(0, j)[j] = 1
	}
	out := exact(HeadsFirst[float64](1, queries, 1, nil), HeadsFirst[float64](1, keys, 1, nil), v, &opts)
	for i := range queries {
		seen = append(seen, slices.DeleteFunc(sequence(0, keys), func(j int) bool { return out.Row(0, i)[j] == 0 }))
	}
	return seen
}

func TestMaskedRowsAreZeroWithLSEOfMinusInfinity(t *testing.T) {
	lse, none := make([]float64, 5), math.Inf(-1)
	out := exact(column(0, 0, 0, 0, 0), column(1, 1), column(2, 4), &ExactOptions{Causal: true, LSE: lse})
	near(t, "output", out.Data, []float64{0, 0, 0, 2, 3}, 0)
	near(t, "LSE", lse, []float64{none, none, none, 0, math.Ln2}, 1e-15)
}

func TestMergeOfEmptyResults(t *testing.T) {
	none := math.Inf(-1)
	out, lse := column(0, 0, 5), []float64{none, none, 1}
	ok(t, Merge(out, lse, column(0, 7, 0), []float64{none, 2, none}))
	near(t, "output", out.Data, []float64{0, 7, 5}, 0)
	near(t, "LSE", lse, []float64{none, 2, 1}, 0)
}

func TestMasksAlignAtTheEnd(t *testing.T) {
	if seen := seenBy(2, 5, ExactOptions{Causal: true}); len(seen[0]) != 4 || len(seen[1]) != 5 {
		t.Errorf("2 queries on 5 keys see %v", seen)
	}
	if seen := seenBy(1, 11, ExactOptions{Causal: true, Window: 4}); !slices.Equal(seen[0], []int{7, 8, 9, 10}) {
		t.Errorf("a window of 4 at position 10 sees %v", seen)
	}
	extremes := ExactOptions{Window: math.MaxInt64, QueryPositions: []int64{math.MinInt64}, KeyPositions: []int64{math.MinInt64, -2, -1, math.MaxInt64}}
	if seen := seenBy(1, 4, extremes); !slices.Equal(seen[0], []int{0, 1}) {
		t.Errorf("the widest window at the lowest position sees %v", seen)
	}
}

func TestHiddenKeysMayHoldAnything(t *testing.T) {
	for _, junk := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for _, queries := range []int{1, 40} {
			q, k, v := gaussian[float64](seeded(3), 1, queries, 1), column(1, junk), column(7, junk)
			want := slices.Repeat([]float64{7}, queries)
			near(t, "removed", exact(q, k, v, &ExactOptions{LogWeights: []float64{0, math.Inf(-1)}}).Data, want, 1e-15)
			later := ExactOptions{Causal: true, QueryPositions: make([]int64, queries), KeyPositions: []int64{0, 1}}
			near(t, "later", exact(q, k, v, &later).Data, want, 1e-15)
			fails(t, Exact(t.Context(), outputFor(q, v), q, column(1, 1), v, nil), quoin.ErrNotFinite, "v[0][1][0]")
			fails(t, Exact(t.Context(), outputFor(q, v), q, k, column(7, 7), &ExactOptions{Scale: new(0.0)}), quoin.ErrNotFinite, "k[0][1][0]")
		}
	}
}

func TestConsecutiveQueryHeadsShareAKVHead(t *testing.T) {
	k, v := HeadsFirst(2, 1, 1, []float64{0, 0}), HeadsFirst(2, 1, 1, []float64{10, 20})
	near(t, "4 on 2", exact(HeadsFirst[float64](4, 1, 1, nil), k, v, nil).Data, []float64{10, 10, 20, 20}, 0)
	q := HeadsFirst[float64](3, 1, 1, nil)
	fails(t, Exact(t.Context(), outputFor(q, v), q, k, v, nil), quoin.ErrShape, "multiple")
}

func TestFloat32OverflowIsRescued(t *testing.T) {
	q, k := HeadsFirst(1, 3, 1, []float32{1e30, -1e30, 0}), HeadsFirst(1, 2, 1, []float32{1e30, 2e30})
	near(t, "output", flat(exact(q, k, HeadsFirst(1, 2, 1, []float32{3e38, 2e38}), nil)), []float64{2e38, 3e38, 2.5e38}, 1e-6)
	fails(t, Exact(t.Context(), column(0), column(1e200), column(1e200), column(1), nil), quoin.ErrNotFinite, "overflows")
}

func TestExactDoesNotAllocate(t *testing.T) {
	rng := seeded(4)
	k, v := gaussian[float32](rng, 2, 5000, 8), gaussian[float32](rng, 2, 5000, 8)
	for _, queries := range []int{1, 20} {
		q := gaussian[float32](rng, 4, queries, 8)
		dst := outputFor(q, v)
		testenv.NoAllocs(t, func() { ok(t, Exact(t.Context(), dst, q, k, v, &ExactOptions{Causal: true, Workers: 1})) })
	}
}

func TestRotateReference(t *testing.T) {
	for _, c := range cases[struct {
		Layout    string
		Base      float64
		RotaryDim int `json:"rotary_dim"`
		Positions []int64
		X, Out    rows
	}](t, "exact_rope.json") {
		own := RoPE{HalfSplit: c.Layout == "half"}
		for j := range c.RotaryDim / 2 {
			own.Frequencies = append(own.Frequencies, math.Pow(c.Base, -2*float64(j)/float64(c.RotaryDim)))
		}
		for _, rope := range []RoPE{{Base: c.Base, Width: c.RotaryDim, HalfSplit: own.HalfSplit}, own} {
			x := stack(c.X)
			for i, position := range c.Positions {
				ok(t, Rotate(x.Slice(i, i+1), position, &rope))
			}
			near(t, c.Layout, x.Data, stack(c.Out).Data, 1e-8)
		}
	}
}

func TestRotationsAdd(t *testing.T) {
	for _, rope := range []*RoPE{nil, {HalfSplit: true}} {
		once := gaussian[float64](seeded(5), 2, 1, 150) // more pairs than one batch
		twice, original := widen(once), widen(once)
		ok(t, Rotate(once, 70, rope))
		ok(t, Rotate(twice, 100, rope))
		ok(t, Rotate(twice, -30, rope))
		near(t, "R(100)R(-30)", twice.Data, once.Data, 1e-12)
		for i, x := range once.Data {
			if x == original.Data[i] {
				t.Fatalf("coordinate %d did not turn", i)
			}
		}
	}
}

func TestRotateKeepsLargePositionsApart(t *testing.T) {
	x := HeadsFirst(1, 2, 2, []float32{1, 0, 1, 0})
	ok(t, Rotate(x, 1<<24, nil))
	near(t, "the cosine between them", []float64{floats.Dot(flat(x)[:2], flat(x)[2:])}, []float64{math.Cos(1)}, 1e-6)
	testenv.NoAllocs(t, func() { ok(t, Rotate(x, 1, nil)) })
}
