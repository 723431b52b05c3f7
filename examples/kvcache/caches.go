package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/llama"
)

type cache = attention.Cache[float32]

// A contender makes one kind of cache for each layer of a model.
type contender struct {
	name     string
	newCache func(layer int) cache
}

// compressed keeps budget entries a head. With a prompt, it reduces that once and
// keeps the rest.
func compressed(method attention.Method, budget, prompt int, rng *rand.Rand) contender {
	name := method.String()
	if method == attention.Refit {
		name = "coreset"
	}
	return contender{name, func(int) cache {
		c := &attention.CompressedCache[float32]{Budget: budget, Method: method, RoPE: &attention.RoPE{}, Src: rng}
		if prompt > 0 {
			return &promptCache{c, prompt}
		}
		return c
	}}
}

// A promptCache sets Chunk so that only its first step reduces.
type promptCache struct {
	*attention.CompressedCache[float32]
	prompt int
}

func (c *promptCache) Step(ctx context.Context, dst, q, k, v attention.Tensor[float32]) error {
	if c.Chunk = 1; c.Seen() >= int64(c.prompt) {
		c.Chunk = 1 << 20
	}
	return c.CompressedCache.Step(ctx, dst, q, k, v)
}

// hybrid calibrates a cache like the given one for each layer.
func hybrid(ctx context.Context, like *attention.HybridCache[float32], teacher []llama.Activations) (contender, error) {
	calibrated := make([]*attention.HybridCache[float32], len(teacher))
	for layer, a := range teacher {
		calibrated[layer] = like.Clone()
		if err := calibrated[layer].Calibrate(ctx, a.Q, a.K, a.V); err != nil {
			return contender{}, err
		}
	}
	return contender{"hybrid", func(layer int) cache { return calibrated[layer].Clone() }}, nil
}

// quantized picks the best layout for each layer.
func quantized(ctx context.Context, bits int, teacher []llama.Activations, rng *rand.Rand) (contender, error) {
	chosen := make([]attention.QuantizedCache[float32], len(teacher))
	for layer, a := range teacher {
		chosen[layer] = attention.QuantizedCache[float32]{KeyBits: bits, ValueBits: bits, Src: rng}
		if _, err := chosen[layer].ChooseLayout(ctx, a.Q[0], a.K[0], a.V[0]); err != nil {
			return contender{}, err
		}
	}
	return contender{fmt.Sprintf("quantized_%d", bits), func(layer int) cache { return new(chosen[layer]) }}, nil
}
