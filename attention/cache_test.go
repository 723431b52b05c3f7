package attention

import (
	"context"
	"encoding"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type storable interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type storableCache[T Float] interface {
	Cache[T]
	storable
}

// decode feeds a cache in steps of the given length, and returns the outputs.
func decode[T Float](t testing.TB, cache Cache[T], q, k, v Tensor[T], step int) Tensor[T] {
	t.Helper()
	out := outputFor(q, v)
	for from := 0; from < q.Tokens; from += step {
		to := min(from+step, q.Tokens)
		ok(t, cache.Step(t.Context(), out.Slice(from, to), q.Slice(from, to), k.Slice(from, to), v.Slice(from, to)))
	}
	return out
}

// sequenceOf returns 4 query heads on 2 KV heads, with widths 6 and 5.
func sequenceOf[T Float](tokens int) (q, k, v Tensor[T]) {
	rng := seeded(1)
	return gaussian[T](rng, 4, tokens, 6), gaussian[T](rng, 2, tokens, 6), gaussian[T](rng, 2, tokens, 5)
}

// everyCache returns, for sequenceOf, a new cache of each kind and a zero one of the same type.
func everyCache[T Float]() map[string][2]storableCache[T] {
	fit := Calibration{Decay: 0.97, Strength: 0.3, Share: [5]float64{0.1, 0.9, 0.8, 0.6, -1}, Readout: gaussian[float64](seeded(2), 1, 6, 7).Data}
	caches := map[string][2]storableCache[T]{
		"exact":            {&ExactCache[T]{Workers: 1}, new(ExactCache[T])},
		"window":           {&ExactCache[T]{Window: 9, Scale: new(0.3), Workers: 1}, new(ExactCache[T])},
		"ball":             {&CompressedCache[T]{Budget: 12, QueryNorm: new(3.0), Workers: 1}, new(CompressedCache[T])},
		"hybrid-forgetful": {&HybridCache[T]{Window: 6, Routed: new(0)}, new(HybridCache[T])},
		"hybrid":           {&HybridCache[T]{Window: 6, Routed: new(3), Calibration: slices.Repeat([]Calibration{fit}, 4)}, new(HybridCache[T])},
	}
	for _, method := range []Method{Refit, Subset, Uniform, TopAttention, SinkRecent, HeavyHitters, ObservationWindow} {
		rope := &RoPE{Frequencies: []float64{1, 0.1}, HalfSplit: true}
		caches[method.String()] = [2]storableCache[T]{
			&CompressedCache[T]{Budget: 20, Chunk: 10, History: 24, Method: method, RoPE: rope, Src: seeded(3), Workers: 1}, new(CompressedCache[T]),
		}
	}
	for layout := range CenteredRotated + 1 {
		caches[layout.String()] = [2]storableCache[T]{
			&QuantizedCache[T]{Layout: layout, KeyBits: 5, ValueBits: 3, Group: 4, Src: seeded(3), Workers: 1}, new(QuantizedCache[T]),
		}
	}
	return caches
}

func TestCachesAreCausalHoweverTheyAreFed(t *testing.T) {
	q, k, v := sequenceOf[float64](300)
	for name, pair := range everyCache[float64]() {
		want := decode(t, pair[0], q, k, v, 1)
		steps := []int{2}
		if _, compressed := pair[0].(*CompressedCache[float64]); !compressed { // which reduces only between steps
			steps = []int{7, 300}
		}
		for _, step := range steps {
			cache := everyCache[float64]()[name][0]
			near(t, name, decode(t, cache, q, k, v, step).Data, want.Data, 1e-8)
			if cache.Seen() != 300 || cache.Bytes() != pair[0].Bytes() {
				t.Errorf("%s: has seen %d in %d bytes, want 300 in %d", name, cache.Seen(), cache.Bytes(), pair[0].Bytes())
			}
		}
	}
	near(t, "exact", decode(t, new(ExactCache[float64]), q, k, v, 1).Data, exact(q, k, v, &ExactOptions{Causal: true}).Data, 1e-12)
}

func TestCachesReturnConstantValues(t *testing.T) {
	q, k, v := sequenceOf[float64](100)
	v = mapped(v, func(float64, int) float64 { return 2.5 })
	for name, pair := range everyCache[float64]() {
		if name != Rotated.String() { // which quantizes a row that is no longer constant
			near(t, name, decode(t, pair[0], q, k, v, 3).Data, slices.Repeat([]float64{2.5}, 4*100*5), 1e-12)
		}
	}
}

func TestCachesResumeAfterBeingStored(t *testing.T) {
	q, k, v := sequenceOf[float32](120)
	for _, split := range []int{0, 13, 75} {
		for name, pair := range everyCache[float32]() {
			decode(t, pair[0], q.Slice(0, split), k.Slice(0, split), v.Slice(0, split), 1)
			switch c := pair[1].(type) { // an empty cache has not yet drawn its seed
			case *CompressedCache[float32]:
				c.Src = seeded(3)
			case *QuantizedCache[float32]:
				c.Src = seeded(3)
			}
			ok(t, pair[1].UnmarshalBinary(must(pair[0].MarshalBinary())))
			rest := func(c Cache[float32]) []float64 {
				return flat(decode(t, c, q.Slice(split, 120), k.Slice(split, 120), v.Slice(split, 120), 1))
			}
			near(t, name, rest(pair[1]), rest(pair[0]), 0)
		}
	}
}

// countdown is a context that is cancelled after it has been asked so often.
type countdown struct {
	context.Context
	left *int
}

func (c countdown) Err() error {
	if *c.left--; *c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestFailedStepsChangeNothing(t *testing.T) {
	q, k, v := sequenceOf[float64](330)
	for _, split := range []int{0, 45} {
		for name, pair := range everyCache[float64]() {
			cache := pair[0]
			decode(t, cache, q.Slice(0, split), k.Slice(0, split), v.Slice(0, split), 1)
			before := must(cache.MarshalBinary())
			q, k, v := q.Slice(split, 330), k.Slice(split, 330), v.Slice(split, 330)
			dst := outputFor(q, v)
			spoiled := func(x tensor, junk float64) tensor {
				x = widen(x)
				x.Data[len(x.Data)-1] = junk
				return x
			}
			fails(t, cache.Step(t.Context(), dst, spoiled(q, math.NaN()), k, v), quoin.ErrNotFinite, "q[3]")
			fails(t, cache.Step(t.Context(), dst, q, spoiled(k, math.Inf(1)), v), quoin.ErrNotFinite, "k[1]")
			fails(t, cache.Step(t.Context(), dst, q, k, spoiled(v, 1e100)), quoin.ErrOutOfRange, "v[1]")
			fails(t, cache.Step(t.Context(), dst, q, k.Slice(0, 5), v.Slice(0, 5)), quoin.ErrShape, "q is")
			if split > 0 {
				fails(t, cache.Step(t.Context(), dst, q, k.Head(0), v.Head(0)), quoin.ErrShape, "k is")
			}
			for patience := 0; ; patience += 1 + patience/3 {
				if !slices.Equal(must(cache.MarshalBinary()), before) {
					t.Fatalf("%s: a failed step changed the cache", name)
				}
				if err := cache.Step(countdown{t.Context(), new(patience)}, dst, q, k, v); !errors.Is(err, context.Canceled) {
					ok(t, err)
					within(t, name+" looks at the context", float64(patience), 3, math.Inf(1))
					break
				}
			}
		}
	}
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	q, k, v := sequenceOf[float32](200)
	dst := outputFor(q.Slice(0, 1), v)
	for _, cache := range []Cache[float32]{
		&ExactCache[float32]{Capacity: 1000, Workers: 1}, everyCache[float32]()["hybrid"][0],
		&CompressedCache[float32]{Budget: 8, Chunk: 190, Workers: 1},
	} {
		decode(t, cache, q, k, v, 1)
		testenv.NoAllocs(t, func() { ok(t, cache.Step(t.Context(), dst, q.Slice(0, 1), k.Slice(0, 1), v.Slice(0, 1))) })
	}
}

func TestExactCacheTruncateResetClone(t *testing.T) {
	q, k, v := sequenceOf[float64](40)
	want := flat(exact(q, k, v, &ExactOptions{Causal: true}).Slice(25, 40))
	rest := func(c Cache[float64]) []float64 {
		return decode(t, c, q.Slice(25, 40), k.Slice(25, 40), v.Slice(25, 40), 4).Data
	}
	var cache ExactCache[float64]
	ok(t, cache.Append(t.Context(), k.Slice(0, 25), v.Slice(0, 25)))
	clone := cache.Clone()
	decode(t, &cache, q, k, v, 3) // a draft to reject
	near(t, "the clone", rest(clone), want, 1e-12)
	ok(t, cache.Truncate(25))
	near(t, "truncated", rest(&cache), want, 1e-12)
	if cache.Bytes() != 2*40*(6+5)*8 {
		t.Errorf("Bytes = %d", cache.Bytes())
	}
	fails(t, cache.Truncate(41), quoin.ErrOutOfRange, "tokens")
	cache.Reset()
	near(t, "another shape", decode(t, &cache, column(1), column(1), column(3), 1).Data, []float64{3}, 0)
}

func TestCompressedCacheCountsTokensNotEntries(t *testing.T) {
	q, k, v := sequenceOf[float64](101)
	cache := &CompressedCache[float64]{Budget: 32}
	decode(t, cache, q, k, v, 100)
	kept := cache.Head(1)
	if cache.Seen() != 101 || kept.len() > 33 || kept.Indices[kept.len()-1] != 100 {
		t.Errorf("Seen is %d, and the positions are %v", cache.Seen(), kept.Indices)
	}
	for j, position := range kept.Indices {
		near(t, "a stored key", kept.Keys.Row(0, j), k.Row(1, int(position)), 0)
	}
	ring := int64(101 * 4 * (6 + 1) * 8)
	if want := int64(kept.len()+cache.Head(0).len())*(6+5+2)*8 + ring; cache.Bytes() != want {
		t.Errorf("Bytes = %d, want %d", cache.Bytes(), want)
	}
}

func TestSmallestBudgetKeepsOneEntry(t *testing.T) {
	q, k, v := sequenceOf[float64](20)
	for _, method := range []Method{Refit, Subset, Uniform, TopAttention, SinkRecent, HeavyHitters, ObservationWindow} {
		cache := &CompressedCache[float64]{Budget: 1, Chunk: 1, Method: method}
		if decode(t, cache, q, k, v, 1); cache.Head(0).len() != 1 {
			t.Errorf("%v kept %v", method, cache.Head(0).Indices)
		}
	}
}

func TestSettingsThatShapeTheStateCannotChange(t *testing.T) {
	q, k, v := sequenceOf[float64](2)
	compressed, hybrid, quantized := &CompressedCache[float64]{Budget: 4}, new(HybridCache[float64]), new(QuantizedCache[float64])
	for cache, change := range map[Cache[float64]]*int{compressed: &compressed.History, hybrid: &hybrid.Window, quantized: &quantized.KeyBits} {
		dst := decode(t, cache, q, k, v, 1)
		*change = 3
		fails(t, cache.Step(t.Context(), dst, q, k, v), quoin.ErrOutOfRange, "cannot change")
	}
}
