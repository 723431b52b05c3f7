package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/heads"
)

type tensor = attention.Tensor[float64]

type inputs struct {
	name                string
	generated           bool
	keys, values, tests tensor
	opts                attention.CoresetOptions[float64]
}

// declareInputs returns a function to call after Parse.
func declareInputs(p *cli.Program) func() (inputs, error) {
	keys, values := p.Flags.String("k", "", "`file` of keys, tokens × width"), p.Flags.String("v", "", "`file` of values")
	probes := p.Flags.String("probes", "", "`file` of example queries to fit to")
	tests := p.Flags.String("test", "", "`file` of other queries, to measure the error on")
	scale := p.Flags.Float64("scale", 0, "`factor` of each inner product (default 1/√width)")
	zeta := p.Flags.Float64("zeta", 0, "largest `norm` of a query, to certify for and, without -probes, to fit to")
	seeded := p.SeedFlag()
	return func() (inputs, error) {
		rng := seeded()
		in := inputs{name: *keys, generated: *keys+*values == "", opts: attention.CoresetOptions[float64]{Src: rng, Progress: p.Progress}}
		if in.generated {
			in.name, in.opts.Scale, in.opts.QueryNorm = "Generated pairs on a sphere", new(1.0), new(1.0)
			in.keys, in.values = spherePairs(rng, 2048, 16)
		} else if *keys == "" || *values == "" {
			return in, errors.New("give both -k and -v")
		}
		if p.IsSet("scale") {
			in.opts.Scale = scale
		}
		if p.IsSet("zeta") {
			in.opts.QueryNorm = zeta
		}
		for _, file := range []struct {
			path string
			dst  *tensor
		}{{*keys, &in.keys}, {*values, &in.values}, {*probes, &in.opts.Probes}, {*tests, &in.tests}} {
			if file.path == "" {
				continue
			}
			a, err := heads.Read(file.path)
			if err != nil {
				return in, err
			}
			*file.dst = heads.View[float64](a)
			if file.dst != &in.values && file.dst.Width != in.keys.Width || file.dst == &in.values && in.values.Tokens != in.keys.Tokens {
				return in, fmt.Errorf("%s: its shape %v does not go with %d keys of width %d", file.path, a.Shape, in.keys.Tokens, in.keys.Width)
			}
		}
		return in, nil
	}
}

// spherePairs returns unit keys, and unit values that lean toward them.
func spherePairs(rng *rand.Rand, tokens, width int) (k, v tensor) {
	k, v = attention.HeadsFirst[float64](1, tokens, width, nil), attention.HeadsFirst[float64](1, tokens, width, nil)
	unit := func(x []float64) { floats.Scale(1/floats.Norm(x, 2), x) }
	for t := range tokens {
		key, value := k.Row(0, t), v.Row(0, t)
		for c := range key {
			key[c], value[c] = rng.NormFloat64(), rng.NormFloat64()
		}
		floats.Add(value, key)
		unit(key)
		unit(value)
	}
	return k, v
}
