// Coreset replaces one head's keys and values by a few weighted pairs, and says
// how far their attention can be from the original's.
//
//	go run ./examples/coreset -plot error.png
//	go run ./examples/coreset -k k.npy -v v.npy -probes q.npy -size 64
//	go run ./examples/coreset -k k.npy -v v.npy -zeta 1 -epsilon 0.02
package main

import (
	"context"
	"fmt"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
)

type report struct {
	Generated bool        `json:"generated"`
	Indices   []int64     `json:"indices"`
	Weights   []float64   `json:"weights"`
	Values    [][]float64 `json:"values"`
	Seconds   float64     `json:"seconds"`

	// With -zeta.
	Certificate *float64 `json:"certificate,omitempty"`
	Rho         float64  `json:"rho,omitempty"`
	Trivial     bool     `json:"trivial,omitempty"`

	// With -test.
	Error *quoin.Estimate `json:"error,omitempty"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	load := declareInputs(p)
	size := p.Flags.Int("size", 64, "`number` of pairs to keep; with -epsilon, the most")
	epsilon := p.Flags.Float64("epsilon", 0, "find a size whose certified `error` is at most this, for -zeta")
	picture := p.PlotFlag("the worst error found against the size")
	p.RepeatFlag()
	if err := p.Parse("Coreset compresses one head's keys and values. With no files it generates some on a sphere."); err != nil {
		return err
	}
	in, err := load()
	if err != nil {
		return err
	}
	k, v, opts := in.keys, in.values, &in.opts
	if p.IsSet("size") {
		opts.MaxSize = *size
	}

	var coreset *attention.Coreset[float64]
	seconds, err := p.Timed(func() (err error) {
		if p.IsSet("epsilon") {
			coreset, err = attention.CompressWithin(ctx, k, v, *epsilon, opts)
		} else {
			coreset, err = attention.Compress(ctx, k, v, *size, opts)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	out := report{Generated: in.generated, Indices: coreset.Indices, Seconds: seconds}
	for j, logWeight := range coreset.LogWeights {
		out.Weights, out.Values = append(out.Weights, math.Exp(logWeight)), append(out.Values, coreset.Values.Row(0, j))
	}
	p.Printf("%s: kept %d of %d pairs in %.3g s\n", in.name, len(out.Indices), k.Tokens, seconds)

	// A certificate covers every query up to a norm, but only a modest one.
	proof := coreset.Certificate
	if proof == nil && opts.QueryNorm != nil {
		if proof, err = coreset.Certify(ctx, k, v, opts); err != nil {
			return err
		}
	}
	if proof != nil {
		out.Certificate, out.Rho, out.Trivial = &proof.Bound, proof.Rho, proof.Trivial
		p.Printf("no query of norm up to %.3g is off by more than %.3g (rho %.3g)\n", proof.QueryNorm, proof.Bound, proof.Rho)
	}
	if out.Trivial {
		p.Printf("that bound is trivial at this rho: measure the error on real queries with -test\n")
	}

	// Held-out queries give a bound for real heads.
	if in.tests.Tokens > 0 {
		measured, err := coreset.Validate(ctx, in.tests, k, v, opts)
		if err != nil {
			return err
		}
		out.Error = &measured
		p.Printf("the median error is %.3g, and a new query is within %.3g with probability 0.95\n", measured.Value, measured.Upper)
	}
	if *picture != "" {
		if err := draw(ctx, *picture, in); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func draw(ctx context.Context, path string, in inputs) error {
	c := chart.New(in.name, "pairs kept", "worst error found").LogX().LogY()
	for _, in.opts.Method = range []attention.Method{attention.Refit, attention.Subset, attention.Uniform} {
		var sizes, errors []float64
		for size := 1; size < min(in.keys.Tokens, 1024); size *= 2 {
			coreset, err := attention.Compress(ctx, in.keys, in.values, size, &in.opts)
			if err != nil {
				return err
			}
			_, worst, err := coreset.WorstQuery(ctx, in.keys, in.values, &in.opts)
			if err != nil {
				return err
			}
			sizes, errors = append(sizes, float64(size)), append(errors, worst)
		}
		c.Line(in.opts.Method.String(), sizes, errors)
	}
	return c.Save(path)
}
