// Kvcache runs a language model on every kind of cache, and measures how far each
// moves its predictions and how many bytes it holds.
//
//	go run ./examples/kvcache -model stories260K.bin -stories stories_eval.json -budget 32
//	go run ./examples/kvcache -model stories260K.bin -stories stories_eval.json -budget 48 -prompt 384
//
// caches.go makes the caches. Each is one line.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/llama"
)

type report struct {
	Generated  bool               `json:"generated"`
	KL         map[string]float64 `json:"kl"`
	Perplexity map[string]float64 `json:"perplexity"`
	Bytes      map[string]int64   `json:"bytes"`
}

// An experiment scores caches on one model and its stories.
type experiment struct {
	*llama.Trial
	prompt  int
	teacher []llama.Activations // on the model's own text, never on the stories
	rng     *rand.Rand
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	modelPath := p.Flags.String("model", "", "`file` of weights in llama2.c's format; without it they are random")
	storiesPath := p.Flags.String("stories", "", "JSON `file` of token ids; without it the model tells its own stories")
	budget := p.Flags.Int("budget", 32, "`entries` that a head may keep")
	prompt := p.Flags.Int("prompt", 0, "compress only a prompt of this many `tokens`, once, and score what follows")
	picture := p.PlotFlag("KL against entries and bytes")
	seeded := p.SeedFlag()
	if err := p.Parse("Kvcache compares KV caches on a language model."); err != nil {
		return err
	}
	if *budget < 1 || *prompt < 0 {
		return errors.New("-budget must be at least 1, and -prompt at least 0")
	}
	e, err := setUp(ctx, *modelPath, *storiesPath, *prompt, seeded())
	if err != nil {
		return err
	}
	out := report{*modelPath == "", map[string]float64{}, map[string]float64{}, map[string]int64{}}
	if out.Generated {
		p.Printf("Generated data: a model with random weights, so the ranking says little. Give -model for a real one.\n")
	}

	contenders, err := e.withBudget(ctx, *budget)
	if err != nil {
		return err
	}
	for _, bits := range []int{4, 8} {
		c, err := quantized(ctx, bits, e.teacher, e.rng)
		if err != nil {
			return err
		}
		contenders = append(contenders, c)
	}
	contenders = append(contenders, contender{name: "full"})
	for i, c := range contenders {
		p.Progress(quoin.Progress{Stage: "caches", Done: int64(i), Total: int64(len(contenders))})
		score, err := e.Score(ctx, c.newCache)
		if err != nil {
			return err
		}
		out.KL[c.name], out.Perplexity[c.name], out.Bytes[c.name] = score.KL, score.Perplexity, score.Bytes
	}
	p.Printf("%-20s %9s %11s %9s\n", "cache", "KL", "perplexity", "bytes")
	for _, c := range contenders {
		p.Printf("%-20s %9.5f %11.3f %9d\n", c.name, out.KL[c.name], out.Perplexity[c.name], out.Bytes[c.name])
	}
	if *picture != "" {
		if err := e.draw(ctx, *picture, p.Progress); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

// withBudget returns the caches that keep so many entries a head.
func (e *experiment) withBudget(ctx context.Context, budget int) ([]contender, error) {
	var contenders []contender
	for _, method := range []attention.Method{
		attention.Refit, attention.Subset, attention.TopAttention, attention.ObservationWindow,
		attention.SinkRecent, attention.HeavyHitters, attention.Uniform,
	} {
		contenders = append(contenders, compressed(method, budget, e.prompt, e.rng))
	}
	if e.prompt > 0 || budget >= e.teacher[0].K[0].Tokens {
		return contenders, nil // a hybrid cache has no use here
	}
	sinks, routed := min(budget-1, 1), budget/4
	c, err := hybrid(ctx, &attention.HybridCache[float32]{Sinks: &sinks, Window: budget - sinks - routed, Routed: &routed}, e.teacher)
	return append(contenders, c), err
}

func setUp(ctx context.Context, modelPath, storiesPath string, prompt int, rng *rand.Rand) (e *experiment, err error) {
	model := llama.Random(llama.Config{Width: 32, Hidden: 64, Layers: 2, Heads: 4, KVHeads: 2, Vocabulary: 512, Context: 256}, rng)
	if modelPath != "" {
		if model, err = llama.Load(modelPath); err != nil {
			return nil, err
		}
	}
	const forTeaching, forScoring = 4, 2
	told := make([][]int, forTeaching+forScoring)
	for i := range told {
		if told[i], err = model.Tell(ctx, min(model.Context, 512), rng); err != nil {
			return nil, err
		}
	}
	stories := told[forTeaching:]
	if storiesPath != "" {
		if stories, err = model.ReadStories(storiesPath); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(stories, func(story []int) bool { return len(story)-1 > prompt }) {
		return nil, fmt.Errorf("no story has tokens to score after a prompt of %d", prompt)
	}
	e = &experiment{prompt: prompt, rng: rng}
	if e.teacher, err = model.Record(ctx, told[:forTeaching]); err != nil {
		return nil, err
	}
	e.Trial, err = model.NewTrial(ctx, stories, prompt)
	return e, err
}
