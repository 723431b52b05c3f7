package attention

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
)

func TestVirtualLayerReference(t *testing.T) {
	for _, c := range cases[struct {
		Name                       string
		Heads                      int
		KVHeads                    int `json:"kv_heads"`
		X, Y, Wq, Wk, Wv, Wo, A, B rows
		P                          []rows
		Bq                         []float64
		QueryGain                  []float64 `json:"q_norm"`
		KeyGain                    []float64 `json:"k_norm"`
		RoPE                       bool
		FoldedWq                   rows      `json:"Wq_folded"`
		FoldedBq                   []float64 `json:"bq_folded"`
		FoldedWo                   rows      `json:"Wo_folded"`
	}](t, "vha_layer.json") {
		layer := &VirtualLayer[float64]{
			Physical: Layer[float64]{
				Heads: c.Heads, KVHeads: c.KVHeads, Query: stack(c.Wq), Key: stack(c.Wk), Value: stack(c.Wv), Output: stack(c.Wo),
				QueryBias: c.Bq, QueryGain: c.QueryGain, KeyGain: c.KeyGain,
			},
			Premix: stack(c.P...), PostmixA: stack(c.A), PostmixB: stack(c.B),
		}
		if c.RoPE {
			layer.Physical.RoPE = &RoPE{HalfSplit: true}
		}
		x := stack(c.X)
		want, got := outputFor(x, x), outputFor(x, x)
		ok(t, layer.Forward(t.Context(), want, x, &ExactOptions{Causal: true}))
		near(t, c.Name, want.Data, stack(c.Y).Data, 1e-9)

		folded := must(layer.Fold())
		near(t, "folded weights", slices.Concat(folded.Query.Data, folded.QueryBias, folded.Output.Data),
			slices.Concat(stack(c.FoldedWq).Data, c.FoldedBq, stack(c.FoldedWo).Data), 1e-9)
		folded.Offset = 1000 // only differences of position matter
		ok(t, folded.Forward(t.Context(), got, x, &ExactOptions{Causal: true}))
		near(t, "folded", got.Data, want.Data, 1e-12)

		for split := range x.Tokens {
			cache := new(ExactCache[float64])
			ok(t, layer.Step(t.Context(), got.Slice(0, split), x.Slice(0, split), cache))
			for i := split; i < x.Tokens; i++ {
				ok(t, layer.Step(t.Context(), got.Slice(i, i+1), x.Slice(i, i+1), cache))
			}
			near(t, "decoded", got.Data, want.Data, 1e-12)
		}
	}
}

func TestNewVirtualLayer(t *testing.T) {
	for _, physical := range []int{3, 12} {
		layer := must(NewVirtualLayer[float64](Model{Width: 10, Heads: 8, HeadWidth: 6, PhysicalWidth: physical}, seeded(1)))
		short := layer.Premix.matrix(1)
		if physical > 6 {
			short = transposed(short)
		}
		near(t, "a semi-orthogonal premix", []float64{floats.Dot(short.Row(0), short.Row(0)), floats.Dot(short.Row(0), short.Row(2))}, []float64{6 / float64(physical), 0}, 1e-12)
	}

	layer := must(NewVirtualLayer[float64](Model{Width: 10, Heads: 4, HeadWidth: 6}, seeded(1)))
	for i, x := range layer.Premix.Data {
		layer.Premix.Data[i] = math.Round(x) // the identity
	}
	folded := must(layer.Fold())
	near(t, "repeated query weights", folded.Query.Row(0, 3), slices.Repeat(layer.Physical.Query.Row(0, 3), 2), 0)
	near(t, "no postmix", folded.Output.Data, layer.Physical.Output.Data, 0)
}

func TestLayerBiasesAndFailures(t *testing.T) {
	layer := &Layer[float64]{Heads: 1, KVHeads: 1, Query: column(1), Key: column(1), Value: column(2), Output: column(3), ValueBias: []float64{1}, OutputBias: []float64{10}}
	out, cache := column(0), new(ExactCache[float64])
	ok(t, layer.Step(t.Context(), out, column(5), cache))
	near(t, "output", out.Data, []float64{(5*2+1)*3 + 10}, 0)
	for _, weights := range []tensor{layer.Query, layer.Key, layer.Value, layer.Output} {
		weights.Data[0] = math.NaN()
		fails(t, layer.Step(t.Context(), out, column(5), cache), quoin.ErrNotFinite, "NaN")
		weights.Data[0] = 1
	}
	layer.RoPE = new(RoPE)
	if fails(t, layer.Step(t.Context(), out, column(5), cache), quoin.ErrOutOfRange, "even"); cache.Seen() != 1 {
		t.Errorf("failed steps left the cache at %d tokens", cache.Seen())
	}
}

func TestAccounting(t *testing.T) {
	grouped := Model{Width: 2048, Layers: 28, Heads: 16, KVHeads: 8, HeadWidth: 128, Hidden: 6144}
	virtual, folded := grouped, grouped
	virtual.Virtual, virtual.KVHeads, folded.KVHeads = true, 0, 2
	for model, want := range map[Model][3]float64{grouped: {114688, 12582912, 0}, virtual: {28672, 7372928, 8.45}, folded: {28672, 9437184, 5.36}} {
		got := must(model.Account(4096))
		saved := math.Round(1e4*(1-float64(got.PrefillFLOPs)/float64(must(grouped.Account(4096)).PrefillFLOPs))) / 100
		near(t, "bytes, weights, percent saved", []float64{float64(got.CacheBytesPerToken), float64(got.AttentionWeights), saved}, want[:], 0)
	}
	grouped.Vocabulary, virtual.Vocabulary = 151936, 151936
	within(t, "saved with the head", 1-float64(must(virtual.Account(4096)).PrefillFLOPs)/float64(must(grouped.Account(4096)).PrefillFLOPs), 0.07105, 0.07115)
	fails(t, second(grouped.Account(math.MaxInt64)), quoin.ErrTooLarge, "overflows")
}

func TestHeadWidthIsNeverGuessed(t *testing.T) {
	model := Model{Width: 5120, Layers: 64, Heads: 64, KVHeads: 8}
	fails(t, second(model.Account(1)), quoin.ErrOutOfRange, "HeadWidth")
	if model.HeadWidth = 128; must(model.Account(1)).CacheBytesPerToken != 262144 {
		t.Errorf("got %+v", must(model.Account(1)))
	}
}

func TestFoldRefusesAHugeRank(t *testing.T) {
	layer := must(NewVirtualLayer[float32](Model{Width: 1024, Heads: 2, HeadWidth: 8, PostmixRank: 1 << 16}, nil))
	_, err := layer.Fold()
	fails(t, err, quoin.ErrTooLarge, "rank")
}
