package attention_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/attention"
)

func ExampleLayer() {
	rng := rand.New(rand.NewPCG(1, 1))
	layer := attention.Layer[float32]{
		Heads: 4, KVHeads: 2, RoPE: &attention.RoPE{HalfSplit: true},
		Query: random(rng, 1, 16, 4*8), Key: random(rng, 1, 16, 2*8), Value: random(rng, 1, 16, 2*8), Output: random(rng, 1, 4*8, 16),
	}
	cache := &attention.QuantizedCache[float32]{KeyBits: 8} // or any other
	for _, tokens := range []int{100, 1, 1} {
		if err := layer.Step(context.Background(), attention.HeadsFirst[float32](1, tokens, 16, nil), random(rng, 1, tokens, 16), cache); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(cache.Seen())
	// Output: 102
}

func ExampleVirtualLayer_Fold() {
	rng := rand.New(rand.NewPCG(1, 1))
	virtual, err := attention.NewVirtualLayer[float32](attention.Model{Width: 16, Heads: 8, HeadWidth: 4}, rng)
	if err != nil {
		log.Fatal(err)
	}
	plain, err := virtual.Fold()
	if err != nil {
		log.Fatal(err)
	}
	x, out := random(rng, 1, 5, 16), attention.HeadsFirst[float32](2, 5, 16, nil)
	if err := virtual.Forward(context.Background(), out.Head(0), x, nil); err != nil {
		log.Fatal(err)
	}
	if err := plain.Forward(context.Background(), out.Head(1), x, nil); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d query columns give %.3f\n%d query columns give %.3f\n",
		virtual.Physical.Query.Width, out.Row(0, 4)[:2], plain.Query.Width, out.Row(1, 4)[:2])
	// Output:
	// 16 query columns give [-0.590 0.119]
	// 32 query columns give [-0.590 0.119]
}

func ExampleModel_Account() {
	model := attention.Model{Width: 2048, Layers: 28, Heads: 16, HeadWidth: 128, Hidden: 6144, Virtual: true}
	counts, err := model.Account(4096)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(counts.CacheBytesPerToken, "cache bytes a token,", counts.AttentionWeights, "attention weights a layer")
	// Output: 28672 cache bytes a token, 7372928 attention weights a layer
}

var gpu = attention.Hardware{FLOPs: 312e12, Bandwidth: 2039e9, Capacity: 80e9}

func ExampleRoofline_Predict() {
	model := attention.Model{Width: 4096, Layers: 32, Heads: 32, HeadWidth: 128, Hidden: 11008, Vocabulary: 32000}
	_, decode, err := attention.Design{Model: model, Hardware: gpu, Prompt: 2048}.Operators()
	if err != nil {
		log.Fatal(err)
	}
	var roofline attention.Roofline
	forecast, err := roofline.Predict(gpu, decode...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f ms a token; twice the bandwidth gives %.2fx, twice the FLOP/s %.2fx\n", 1000*forecast.Seconds, forecast.DoubleMemory, forecast.DoubleCompute)
	// Output: 11.0 ms a token; twice the bandwidth gives 1.84x, twice the FLOP/s 1.00x
}

// Find the batch of highest throughput within 10 ms, on a kernel that runs at
// half the speed that the model first assumes.
func ExampleRoofline_Search() {
	var candidates []attention.Candidate
	for batch := 1.0; batch <= 100; batch++ {
		candidates = append(candidates, attention.Candidate{
			Hardware: gpu, Operators: []attention.Operator{{Kind: "mine", FLOPs: 3e10 * batch, Bytes: 2e9}},
			Objective: func(seconds float64) float64 { return (seconds + 0.01) / batch * math.Pow(max(1, seconds/0.01), 4) },
		})
	}
	benchmark := func(_ context.Context, i int) ([]float64, error) {
		op := candidates[i].Operators[0]
		return []float64{max(op.FLOPs/gpu.FLOPs, op.Bytes/gpu.Bandwidth) / 0.35}, nil
	}
	var roofline attention.Roofline
	res, err := roofline.Search(context.Background(), candidates, benchmark)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("batch %d takes %.1f ms; measured %d of 100\n", res.Best+1, 1000*res.Seconds, res.Calls)
	// Output: batch 36 takes 9.9 ms; measured 11 of 100
}
