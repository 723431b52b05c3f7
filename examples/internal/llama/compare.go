package llama

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/internal/linalg"
)

// Tell samples a text of so many tokens, the start token included.
func (m *Model) Tell(ctx context.Context, length int, rng *rand.Rand) ([]int, error) {
	sequence, tokens := m.Start(nil), []int{min(StartToken, m.Vocabulary-1)}
	for len(tokens) < length {
		logits, err := sequence.Feed(ctx, tokens[len(tokens)-1])
		if err != nil {
			return nil, err
		}
		weights := logSoftmax(logits)
		linalg.Exp(weights, weights)
		tokens = append(tokens, int(distuv.NewCategorical(weights, rng).Rand()))
	}
	return tokens, nil
}

func logSoftmax(logits []float32) []float64 {
	logs := make([]float64, len(logits))
	for i, x := range logits {
		logs[i] = float64(x)
	}
	total := linalg.LogSumExp(logs)
	for i := range logs {
		logs[i] -= total
	}
	return logs
}

// A Trial is some stories with the model's predictions under exact caches, for
// other caches to be scored against.
type Trial struct {
	model   *Model
	stories [][]int
	prompt  int
	logits  [][]float32
}

// A Score is how a kind of cache did in a [Trial].
type Score struct {
	KL         float64 // from the exact predictions, in nats a token
	Perplexity float64
	Bytes      int64 // the most that the caches of all layers held at the end of a story
}

// NewTrial runs the stories. Their first prompt tokens are later fed as one step,
// and are not scored.
func (m *Model) NewTrial(ctx context.Context, stories [][]int, prompt int) (*Trial, error) {
	t := &Trial{model: m, stories: stories, prompt: prompt}
	for _, story := range stories {
		logits, err := m.Start(nil).Feed(ctx, story...)
		if err != nil {
			return nil, err
		}
		t.logits = append(t.logits, logits)
	}
	return t, nil
}

// Score feeds each story 16 tokens at a time. newCache is as for [Model.Start].
func (t *Trial) Score(ctx context.Context, newCache func(layer int) attention.Cache[float32]) (Score, error) {
	const chunk = 16
	var score Score
	var loss, count float64
	vocabulary := t.model.Vocabulary
	for i, story := range t.stories {
		sequence, position := t.model.Start(newCache), min(t.prompt, len(story))
		if _, err := sequence.Feed(ctx, story[:position]...); err != nil {
			return score, err
		}
		for tokens := range slices.Chunk(story[position:], chunk) {
			logits, err := sequence.Feed(ctx, tokens...)
			if err != nil {
				return score, err
			}
			for row := range slices.Chunk(logits, vocabulary) {
				if position++; position == len(story) {
					break
				}
				got, want := logSoftmax(row), logSoftmax(t.logits[i][(position-1)*vocabulary:][:vocabulary])
				loss, count = loss-got[story[position]], count+1
				linalg.Axpy(-1, want, got)
				linalg.Exp(want, want)
				score.KL -= linalg.Dot(want, got)
			}
		}
		var bytes int64
		for _, cache := range sequence.Caches {
			bytes += cache.Bytes()
		}
		score.Bytes = max(score.Bytes, bytes)
	}
	score.KL, score.Perplexity = max(score.KL/count, 0), math.Exp(loss/count)
	return score, nil
}

// Activations are the inputs of one layer's attention, on each of some texts.
type Activations struct{ Q, K, V []attention.Tensor[float32] }

// Record runs the texts, and returns what each layer attended with.
func (m *Model) Record(ctx context.Context, texts [][]int) ([]Activations, error) {
	layers := make([]Activations, m.Layers)
	for _, text := range texts {
		sequence := m.Start(func(layer int) attention.Cache[float32] { return &recorder{into: &layers[layer]} })
		if _, err := sequence.Feed(ctx, text...); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

// A recorder is an exact cache that keeps a copy of each step.
type recorder struct {
	attention.ExactCache[float32]
	into *Activations
}

func (r *recorder) Step(ctx context.Context, dst, q, k, v attention.Tensor[float32]) error {
	keep := func(list *[]attention.Tensor[float32], x attention.Tensor[float32]) {
		x.Data = slices.Clone(x.Data)
		*list = append(*list, x)
	}
	keep(&r.into.Q, q)
	keep(&r.into.K, k)
	keep(&r.into.V, v)
	return r.ExactCache.Step(ctx, dst, q, k, v)
}
