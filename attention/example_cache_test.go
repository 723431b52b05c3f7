package attention_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/attention"
)

// Speculative decoding takes back the tokens of a rejected draft.
func ExampleExactCache() {
	x := random(rand.New(rand.NewPCG(1, 1)), 2, 10, 8)
	var cache attention.ExactCache[float32]
	if err := cache.Step(context.Background(), attention.HeadsFirst[float32](2, 10, 8, nil), x, x, x); err != nil {
		log.Fatal(err)
	}
	if err := cache.Truncate(7); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cache.Seen(), "tokens in", cache.Bytes(), "bytes")
	// Output: 7 tokens in 896 bytes
}

// A prompt attends exactly, and is then compressed. The result can be stored.
func ExampleCompressedCache() {
	prompt := random(rand.New(rand.NewPCG(1, 1)), 1, 500, 8)
	cache := attention.CompressedCache[float32]{Budget: 20}
	if err := cache.Step(context.Background(), attention.HeadsFirst[float32](1, 500, 8, nil), prompt, prompt, prompt); err != nil {
		log.Fatal(err)
	}
	stored, err := cache.MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}
	var later attention.CompressedCache[float32]
	if err := later.UnmarshalBinary(stored); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(later.Head(0).Indices), "entries for", later.Seen(), "tokens")
	// Output: 20 entries for 500 tokens
}

func ExampleHybridCache() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 1))
	sample := func() []attention.Tensor[float32] { return []attention.Tensor[float32]{random(rng, 1, 400, 4)} }
	var cache attention.HybridCache[float32]
	if err := cache.Calibrate(ctx, sample(), sample(), sample()); err != nil {
		log.Fatal(err)
	}
	for range 2 {
		if err := cache.Step(ctx, attention.HeadsFirst[float32](1, 200, 4, nil), random(rng, 1, 200, 4), random(rng, 1, 200, 4), random(rng, 1, 200, 4)); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d tokens in %d bytes; the state gives %.1f of the output\n", cache.Seen(), cache.Bytes(), cache.MeanShare().Value)
	}
	// Output:
	// 200 tokens in 2912 bytes; the state gives 0.4 of the output
	// 400 tokens in 2912 bytes; the state gives 0.6 of the output
}

// One channel of the keys is far larger than the others.
func ExampleQuantizedCache() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 1))
	q, k, v := random(rng, 1, 256, 32), random(rng, 1, 256, 32), random(rng, 1, 256, 32)
	for t := range k.Tokens {
		k.Row(0, t)[0] += 40
	}
	cache := attention.QuantizedCache[float32]{Src: rng}
	errors, err := cache.ChooseLayout(ctx, q, k, v)
	if err != nil {
		log.Fatal(err)
	}
	if err := cache.Append(ctx, k, v); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("error %.1f against %.1f per token, at %.1f bits a number\n", errors[cache.Layout], errors[attention.PerToken], float64(cache.Bytes())*8/(2*256*32))
	// Output: error 0.1 against 0.9 per token, at 6.0 bits a number
}

func ExampleKurtosis() {
	x := random(rand.New(rand.NewPCG(1, 1)), 1, 4000, 32)
	for t := range x.Tokens {
		x.Row(0, t)[5] *= 20
	}
	res, err := attention.Kurtosis(x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("pooled %.0f, but within the channel %.1f\n", res.Pooled.Value, res.Channels[5].Value)
	// Output: pooled 80, but within the channel 0.0
}

func ExampleMoments() {
	var left, right attention.Moments
	for _, err := range []error{left.Add(0, 0, 0, 0), right.Add(0, 0, -5, 5), left.Merge(&right)} {
		if err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(left.Kurtosis())
	// Output: 1
}

// Mixing four heavy-tailed inputs evenly divides their kurtosis by four.
func ExamplePropagateKurtosis() {
	weights := mat.NewDense(2, 4, []float64{1, 0, 0, 0, 1, -1, 1, -1})
	fmt.Println(attention.PropagateKurtosis(weights, []float64{1, 1, 1, 1}, []float64{3, 3, 3, 3}))
	// Output: [3 0.75] <nil>
}

// The branch fires only where the stream is large, so the cross terms matter.
func ExampleResidualCumulants() {
	stream, branch := []float64{-2, 0, 0, 0, 0, 0, 0, 2}, []float64{-2, 0, 0, 0, 0, 0, 0, 2}
	fmt.Println(attention.ResidualCumulants(stream, branch))
	// Output: [1 4 6 4 1] <nil>
}
