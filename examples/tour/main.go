// Tour shows the headline of each package in a few lines. Each stop is one file
// here, and is the shortest way to see a package at work.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/quoin/quoin/examples/internal/cli"
)

// A setting is what each stop is given.
type setting struct {
	data string // the folder of real data, or "" to generate some
	rng  *rand.Rand
}

// A stop returns what it found: a value that prints as a few lines and marshals to JSON.
type stop struct {
	name  string
	visit func(context.Context, setting) (fmt.Stringer, error)
}

var stops = []stop{
	{"attention", visitAttention},
	{"transport", visitTransport},
	{"pricing", visitPricing},
	{"privacy", visitPrivacy},
	{"bed", visitBed},
	{"reward", visitReward},
	{"sampling", visitSampling},
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	data := p.Flags.String("data", "", "`folder` of real data, laid out as docs/data.md describes; without it, data is generated")
	seeded := p.SeedFlag()
	if err := p.Parse("Tour shows the headline of each package."); err != nil {
		return err
	}
	if *data != "" {
		if _, err := os.ReadDir(*data); err != nil {
			return err
		}
	}
	results := map[string]fmt.Stringer{}
	for _, s := range stops {
		result, err := s.visit(ctx, setting{*data, seeded()})
		if err != nil {
			return err
		}
		p.Printf("== %s ==\n%v\n\n", s.name, result)
		results[s.name] = result
	}
	return p.Emit(results)
}
