package attention

import (
	"fmt"
	"testing"
)

// These benchmarks are for profiling. internal/bench times the same work beside PyTorch.

func BenchmarkPrefill(b *testing.B) {
	for _, width := range []int{64, 128} {
		b.Run(fmt.Sprint(width), func(b *testing.B) {
			rng := seeded(1)
			q, k, v := gaussian[float32](rng, 2, 4096, width), gaussian[float32](rng, 2, 4096, width), gaussian[float32](rng, 2, 4096, width)
			for dst := outputFor(q, v); b.Loop(); {
				ok(b, Exact(b.Context(), dst, q, k, v, nil))
			}
			b.ReportMetric(4e-9*2*4096*4096*float64(width*b.N)/b.Elapsed().Seconds(), "GFLOP/s")
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	rng := seeded(1)
	q, k, v := gaussian[float32](rng, 32, 1, 128), gaussian[float32](rng, 8, 16384, 128), gaussian[float32](rng, 8, 16384, 128)
	b.SetBytes(bytesOf(k.Data) + bytesOf(v.Data))
	for dst := outputFor(q, v); b.Loop(); {
		ok(b, Exact(b.Context(), dst, q, k, v, nil))
	}
}

func BenchmarkLinear(b *testing.B) {
	rng := seeded(1)
	q, k, v := gaussian[float32](rng, 1, 4096, 128), gaussian[float32](rng, 1, 4096, 128), gaussian[float32](rng, 1, 4096, 128)
	dst, state := outputFor(q, v), HeadsFirst[float32](1, 128, 128, nil)
	for _, chunk := range []int{1, 32, 64} {
		b.Run(fmt.Sprint(chunk), func(b *testing.B) {
			for b.Loop() {
				ok(b, Linear(b.Context(), dst, state, q, k, v, &LinearOptions[float32]{Normalize: true, Chunk: chunk}))
			}
		})
	}
}
