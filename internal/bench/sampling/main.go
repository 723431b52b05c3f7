// This program times the token sampler beside llama.cpp's, and the masks of
// constraints beside a greedy scan.
package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/sampling"
)

// A chain is a sampler's settings, and how steeply its logits fall with rank.
type chain struct {
	name                    string
	exponent                float64
	temperature, topP, minP float64
	topK                    int
}

var chains = []chain{
	{name: "greedy", exponent: 1.5, topP: 1},
	{name: "top-k 40", exponent: 1.5, temperature: 0.8, topP: 1, topK: 40},
	{name: "min-p 0.05", exponent: 1.5, temperature: 0.8, topP: 1, minP: 0.05},
	{name: "top-p 0.9, peaked", exponent: 1.5, temperature: 1, topP: 0.9},
	{name: "top-p 0.9, flat", exponent: 1, temperature: 1, topP: 0.9},
	{name: "top-k 40, top-p 0.95, min-p 0.05", exponent: 1.5, temperature: 0.8, topP: 0.95, minP: 0.05, topK: 40},
	{name: "temperature alone", exponent: 1.5, temperature: 0.8, topP: 1},
}

func main() {
	bench.Main("sampling", func(r *bench.Run) error {
		for _, size := range []int{128256, 262144} {
			for _, c := range chains {
				if err := compare(r, size, c); err != nil {
					return err
				}
			}
		}
		return masks(r)
	})
}

// zipfLogits puts the ranks in random order.
func zipfLogits(size int, exponent float64) []float32 {
	logits := make([]float32, size)
	for id, rank := range rand.New(rand.NewPCG(1, 1)).Perm(size) {
		logits[id] = float32(12 - exponent*math.Log1p(float64(rank)))
	}
	return logits
}

// timeSampler returns the seconds and the allocations of a draw, and how many tokens it kept.
func timeSampler(r *bench.Run, logits []float32, c chain) (seconds, allocations, kept float64, err error) {
	s, err := sampling.NewTokenSampler(len(logits), &sampling.TokenOptions{
		Temperature: &c.temperature, TopK: c.topK, TopP: &c.topP, MinP: c.minP, Order: sampling.OrderLlamaCpp,
	})
	if err != nil {
		return 0, 0, 0, err
	}
	draw := func() error { _, err := s.Sample(logits, nil); return err }
	seconds, err = r.Time(draw)
	allocations = testing.AllocsPerRun(10, func() { err = cmp.Or(err, draw()) })
	chances := make([]float64, len(logits))
	err = cmp.Or(err, s.Distribution(chances))
	return seconds, allocations, float64(floats.Count(func(p float64) bool { return p > 0 }, chances)), err
}

func compare(r *bench.Run, size int, c chain) error {
	work := fmt.Sprintf("%d tokens, %s", size, c.name)
	if !r.Wants(work) {
		return nil
	}
	logits := zipfLogits(size, c.exponent)
	seconds, allocations, kept, err := timeSampler(r, logits, c)
	if err != nil {
		return err
	}
	theirs, err := r.Peer(bench.Call{
		Function: "chain", Threads: 1, Arrays: map[string]bench.Array{"logits": bench.NewArray(logits, size)},
		Numbers: map[string]float64{"temperature": c.temperature, "top_k": float64(c.topK), "top_p": c.topP, "min_p": c.minP},
	})
	if err != nil {
		return err
	}
	r.Compare(work, seconds, "llama.cpp", theirs.Seconds, fmt.Sprintf("%.0f kept (peer %.0f), %.0f allocations", kept, theirs.Values[0], allocations))
	return bench.Agree(work, []float64{kept}, theirs.Values, 0.02) // the peer sums in float32
}
