package attention_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/attention"
)

// random returns Gaussian numbers, in place of a model's activations.
func random(rng *rand.Rand, heads, tokens, width int) attention.Tensor[float32] {
	x := attention.HeadsFirst[float32](heads, tokens, width, nil)
	for i := range x.Data {
		x.Data[i] = float32(rng.NormFloat64())
	}
	return x
}

// Decode with a cache of 32 entries a head, however long the text grows.
func Example() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 1))
	rope := &attention.RoPE{Base: 10000}
	var cache attention.Cache[float32] = &attention.CompressedCache[float32]{Budget: 32, RoPE: rope}

	out := attention.HeadsFirst[float32](4, 1, 8, nil)
	for range 200 {
		// Four query heads share two KV heads.
		q, k, v := random(rng, 4, 1, 8), random(rng, 2, 1, 8), random(rng, 2, 1, 8)
		for _, x := range []attention.Tensor[float32]{q, k} {
			if err := attention.Rotate(x, cache.Seen(), rope); err != nil {
				log.Fatal(err)
			}
		}
		if err := cache.Step(ctx, out, q, k, v); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(cache.Seen(), "tokens in", cache.Bytes()/1000, "kB")
	// Output: 200 tokens in 26 kB
}

func ExampleExact() {
	// One head of three tokens. Each query matches its own key best.
	qk := attention.HeadsFirst(1, 3, 2, []float32{2, 0, 0, 2, -2, 0})
	v := attention.HeadsFirst(1, 3, 1, []float32{10, 20, 30})
	out := attention.HeadsFirst[float32](1, 3, 1, nil)
	if err := attention.Exact(context.Background(), out, qk, qk, v, &attention.ExactOptions{Causal: true}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", out.Data)
	// Output: [10.0 19.4 29.4]
}

func ExampleTokensFirst() {
	// A projection leaves the heads of each token side by side.
	x := attention.TokensFirst(3, 2, 1, []float32{1, -1, 2, -2, 3, -3})
	fmt.Println(x.Row(1, 0), x.Slice(2, 3).Row(0, 0))
	// Output: [-1] [3]
}

func ExampleMerge() {
	// Two shards of the keys, which could lie on different machines.
	q := attention.HeadsFirst(1, 1, 1, []float64{0})
	shard := func(values ...float64) (attention.Tensor[float64], []float64) {
		out, lse, pairs := attention.HeadsFirst[float64](1, 1, 1, nil), make([]float64, 1), attention.HeadsFirst(1, len(values), 1, values)
		if err := attention.Exact(context.Background(), out, q, pairs, pairs, &attention.ExactOptions{LSE: lse}); err != nil {
			log.Fatal(err)
		}
		return out, lse
	}
	out, lse := shard(1, 2, 3)
	other, otherLSE := shard(10)
	if err := attention.Merge(out, lse, other, otherLSE); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("mean %.2f of %.0f keys\n", out.Data[0], math.Exp(lse[0]))
	// Output: mean 4.00 of 4 keys
}

func ExampleRotate() {
	x := attention.HeadsFirst(1, 2, 2, []float32{1, 0, 1, 0})
	if err := attention.Rotate(x, 0, nil); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", x.Data)
	// Output: [1.000 0.000 0.540 0.841]
}

// Fit to example queries, and measure the error on others.
func ExampleCompress() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 1))
	k, v := random(rng, 1, 2000, 4), random(rng, 1, 2000, 4)
	opts := &attention.CoresetOptions[float32]{Probes: random(rng, 1, 400, 4)}
	coreset, err := attention.Compress(ctx, k, v, 50, opts)
	if err != nil {
		log.Fatal(err)
	}
	bound, err := coreset.Validate(ctx, random(rng, 1, 200, 4), k, v, opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d pairs; 95%% of new queries are within %.2g\n", len(coreset.Indices), bound.Upper)
	// Output: 50 pairs; 95% of new queries are within 0.056
}

func ExampleCompressWithin() {
	rng := rand.New(rand.NewPCG(1, 1))
	k, v := random(rng, 1, 500, 4), random(rng, 1, 500, 4)
	coreset, err := attention.CompressWithin(context.Background(), k, v, 0.01, &attention.CoresetOptions[float32]{QueryNorm: new(0.5)})
	if err != nil {
		log.Fatal(err)
	}
	proof := coreset.Certificate
	fmt.Printf("%d pairs are within %.2g for every query of norm %g\n", len(coreset.Indices), proof.Bound, proof.QueryNorm)
	// Output: 16 pairs are within 0.0098 for every query of norm 0.5
}

// The worst error lies between what a search finds and what can be proved.
func ExampleCoreset_Certify() {
	ctx, pairs := context.Background(), attention.HeadsFirst(1, 2, 1, []float64{1, -1})
	opts := &attention.CoresetOptions[float64]{Method: attention.Subset, QueryNorm: new(1.0)}
	coreset, err := attention.Compress(ctx, pairs, pairs, 1, opts)
	if err != nil {
		log.Fatal(err)
	}
	proof, err := coreset.Certify(ctx, pairs, pairs, opts)
	if err != nil {
		log.Fatal(err)
	}
	_, found, err := coreset.WorstQuery(ctx, pairs, pairs, opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("between %.3f and %.3f\n", found, proof.Bound)
	// Output: between 1.762 and 2.000
}

func ExampleCoresetStream() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 1))
	stream := attention.CoresetStream[float32]{Size: 16, QueryNorm: new(1.0)}
	for range 50 {
		if err := stream.Add(ctx, random(rng, 1, 100, 4), random(rng, 1, 100, 4)); err != nil {
			log.Fatal(err)
		}
	}
	coreset, err := stream.Coreset(ctx)
	if err != nil {
		log.Fatal(err)
	}
	var weight float64
	for _, logWeight := range coreset.LogWeights {
		weight += math.Exp(logWeight)
	}
	fmt.Printf("%d pairs stand for %.0f\n", len(coreset.Indices), weight)
	// Output: 15 pairs stand for 5000
}

func ExampleMiTA() {
	rng := rand.New(rand.NewPCG(1, 1))
	q, k, v := random(rng, 1, 1024, 8), random(rng, 1, 1024, 8), random(rng, 1, 1024, 8)
	out := attention.HeadsFirst[float32](1, 1024, 8, nil)
	res, err := attention.MiTA(context.Background(), out, q, k, v, &attention.MiTAOptions[float32]{Landmarks: 16, Top: 32})
	if err != nil {
		log.Fatal(err)
	}
	expert := res.Experts[0][res.Routes[0][0]]
	fmt.Printf("query 0 read %d keys; %.0f%% of the keys were only summarized\n", len(expert), 100*res.Unused[0])
	// Output: query 0 read 32 keys; 61% of the keys were only summarized
}

// Under the delta rule, writing a key again replaces its value.
func ExampleLinear() {
	keys := attention.HeadsFirst(1, 3, 2, []float32{1, 0, 0, 1, 1, 0})
	values := attention.HeadsFirst(1, 3, 1, []float32{5, 6, 7})
	out, state := attention.HeadsFirst[float32](1, 3, 1, nil), attention.HeadsFirst[float32](1, 2, 1, nil)
	if err := attention.Linear(context.Background(), out, state, keys, keys, values, &attention.LinearOptions[float32]{Scale: new(1.0)}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(out.Data, state.Data)
	// Output: [5 6 7] [7 6]
}

func ExampleShortConv() {
	mean := attention.ShortConv[float32]{Taps: 2, Weights: []float32{0.5, 0.5}}
	for _, tokens := range [][]float32{{2, 4}, {8}} {
		x := attention.HeadsFirst(1, len(tokens), 1, tokens)
		if err := mean.Step(x, x, nil); err != nil {
			log.Fatal(err)
		}
		fmt.Println(tokens)
	}
	// Output:
	// [1 3]
	// [6]
}
