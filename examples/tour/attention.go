package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/heads"
	"github.com/quoin/quoin/examples/internal/llama"
)

type attentionResult struct {
	Data    string  `json:"data"`
	Tokens  int     `json:"tokens"`
	Kept    int     `json:"kept"`
	Measure string  `json:"measure"`
	Coreset float64 `json:"coreset"`
	Rival   string  `json:"rival"`
	Theirs  float64 `json:"rival_value"`
}

func (r attentionResult) String() string {
	return fmt.Sprintf("%s: %d keys and values cut to a coreset of %d.\n%s is %.2g, against %.2g for %s.",
		r.Data, r.Tokens, r.Kept, r.Measure, r.Coreset, r.Theirs, r.Rival)
}

func visitAttention(ctx context.Context, s setting) (fmt.Stringer, error) {
	if s.data != "" {
		return compressPrompt(ctx, filepath.Join(s.data, "attention"))
	}
	queries, keys, values := heads.Generate(s.rng, 1, 2048, 16)
	q, k, v := heads.View[float32](queries), heads.View[float32](keys), heads.View[float32](values)
	var bounds [2]float64
	for i, method := range []attention.Method{attention.Refit, attention.Uniform} {
		opts := &attention.CoresetOptions[float32]{Method: method, Probes: q.Slice(0, 512), Src: s.rng}
		coreset, err := attention.Compress(ctx, k, v, 64, opts)
		if err != nil {
			return nil, err
		}
		measured, err := coreset.Validate(ctx, q.Slice(512, q.Tokens), k, v, opts)
		if err != nil {
			return nil, err
		}
		bounds[i] = measured.Upper
	}
	return attentionResult{"Generated data", k.Tokens, 64, "The 95% bound on a new query's error", bounds[0], "a random sample", bounds[1]}, nil
}

// compressPrompt cuts the prompt of a real model, and scores what it predicts next.
func compressPrompt(ctx context.Context, folder string) (fmt.Stringer, error) {
	const prompt, budget = 384, 48
	model, err := llama.Load(filepath.Join(folder, "stories260K.bin"))
	if err != nil {
		return nil, err
	}
	stories, err := model.ReadStories(filepath.Join(folder, "stories_eval.json"))
	if err != nil {
		return nil, err
	}
	trial, err := model.NewTrial(ctx, stories[:min(len(stories), 2)], prompt)
	if err != nil {
		return nil, err
	}
	var divergences [2]float64
	for i, method := range []attention.Method{attention.Refit, attention.SinkRecent} {
		score, err := trial.Score(ctx, func(int) attention.Cache[float32] {
			return &attention.CompressedCache[float32]{Budget: budget, Chunk: 256, Method: method, RoPE: &attention.RoPE{}}
		})
		if err != nil {
			return nil, err
		}
		divergences[i] = score.KL
	}
	return attentionResult{"A small story model", prompt, budget, "The KL of its next predictions", divergences[0], "the first and newest tokens", divergences[1]}, nil
}
