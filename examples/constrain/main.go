// Constrain lists the tokens that a pattern or a grammar allows after a prefix.
// With -model, a language model then finishes the text under that constraint.
//
//	go run ./examples/constrain -vocab cl100k_vocab.csv -regexp 'yes|no|not sure' -prefix no
//	go run ./examples/constrain -model stories260K.bin -tokenizer tok512.bin
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/sampling"
)

const storyPattern = ` Once upon a time, there was a (little|big) [a-z]{3,8} named [A-Z][a-z]+\.( [A-Z][a-z]*(,? [A-Za-z]+){4,14}\.){4} The end\.`

type report struct {
	Generated bool   `json:"generated"`
	Allowed   []int  `json:"allowed"`
	Complete  bool   `json:"complete"`
	Forced    string `json:"forced"`

	// Story is what -model wrote. It is not complete if the tokens ran out.
	Story         string `json:"story,omitempty"`
	StoryComplete bool   `json:"story_complete,omitempty"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	vocabPath := p.Flags.String("vocab", "", "`file` with a column token_base64, a row for each id; without it or -model, a vocabulary is generated")
	pattern := p.Flags.String("regexp", "", "`pattern` that the whole output must match; the default is JSON, or a story with -model")
	grammarPath := p.Flags.String("grammar", "", "`file` with an EBNF grammar, in place of -regexp")
	prefix := p.Flags.String("prefix", "", "the output so far")
	modelPath := p.Flags.String("model", "", "`file` of a llama2.c model, to finish the text")
	tokenizerPath := p.Flags.String("tokenizer", "", "`file` of the model's tokenizer; the default is tok512.bin beside it")
	temperature := p.Flags.Float64("temperature", 0.8, "the model's temperature")
	seeded := p.SeedFlag()
	if err := p.Parse("Constrain shows which tokens a regular expression or a grammar allows next."); err != nil {
		return err
	}
	if p.IsSet("regexp") && *grammarPath != "" {
		return errors.New("give -regexp or -grammar, not both")
	}
	source, err := load(*vocabPath, *modelPath, *tokenizerPath)
	if err != nil {
		return err
	}
	out := report{Generated: *vocabPath == "" && *modelPath == ""}
	if out.Generated {
		p.Printf("Generated vocabulary: every byte and a few words.\n")
	}

	vocabulary, err := sampling.NewVocabulary(source.tokens, source.end)
	if err != nil {
		return err
	}
	var constraint *sampling.Constraint
	switch {
	case *grammarPath != "":
		constraint, err = readGrammar(vocabulary, *grammarPath)
	case p.IsSet("regexp"):
		constraint, err = vocabulary.Regexp(*pattern)
	case source.model != nil:
		constraint, err = vocabulary.Regexp(storyPattern)
	default:
		constraint, err = vocabulary.Grammar(sampling.JSONGrammar)
	}
	if err != nil {
		return err
	}

	cursor := constraint.Start()
	if err := cursor.AcceptText(*prefix); err != nil {
		return fmt.Errorf("-prefix: %w", err)
	}
	mask, err := cursor.Mask(nil)
	if err != nil {
		return err
	}
	if out.Forced, err = cursor.Forced(); err != nil {
		return err
	}
	out.Complete = cursor.Complete()
	out.Allowed = slices.DeleteFunc(slices.Collect(mask.Tokens()), func(id int) bool { return id == source.end })
	p.Printf("After %q, %d tokens are allowed:", *prefix, len(out.Allowed))
	for _, id := range out.Allowed[:min(len(out.Allowed), 30)] {
		p.Printf(" %q", source.tokens[id])
	}
	p.Printf("\nComplete: %v. Forced next: %q.\n", out.Complete, out.Forced)

	if source.model != nil {
		if err := tell(ctx, source, *prefix, cursor, *temperature, seeded()); err != nil {
			return err
		}
		out.Story, err = cursor.Text()
		p.Printf("\n%s\n", out.Story)
		if out.StoryComplete = err == nil; err != nil {
			p.Printf("The model's context ran out: %v.\n", err)
		}
	}
	return p.Emit(out)
}

// tell is the usual loop: logits, mask, sample, accept.
func tell(ctx context.Context, source source, prefix string, cursor *sampling.Cursor, temperature float64, rng *rand.Rand) error {
	sampler, err := sampling.NewTokenSampler(len(source.tokens), &sampling.TokenOptions{
		Temperature: &temperature, TopP: new(0.9), RepeatPenalty: 1.1, Window: 64, Src: rng,
	})
	if err != nil {
		return err
	}
	sequence, unread := source.model.Start(nil), source.prompt(prefix)
	var mask sampling.Mask
	for length := len(unread); length <= source.model.Context && !cursor.Ended(); length++ {
		logits, err := sequence.Feed(ctx, unread...)
		if err != nil {
			return err
		}
		if mask, err = cursor.Mask(mask); err != nil {
			return err
		}
		token, err := sampler.Sample(logits[len(logits)-len(source.tokens):], mask)
		if err != nil {
			return err
		}
		if err := errors.Join(cursor.Accept(token), sampler.Accept(token)); err != nil {
			return err
		}
		unread = []int{token}
	}
	return nil
}

func readGrammar(vocabulary *sampling.Vocabulary, path string) (*sampling.Constraint, error) {
	text, err := table.ReadText(path)
	if err != nil {
		return nil, err
	}
	constraint, err := vocabulary.Grammar(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return constraint, nil
}
