// Attend computes attention on arrays, exactly or by MiTA.
//
//	go run ./examples/attend -method mita
//	go run ./examples/attend -q q.npy -k k.npy -v v.npy -causal -out out.npy
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/array"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/heads"
)

type report struct {
	Generated bool    `json:"generated"`
	Shape     []int   `json:"shape"`
	Seconds   float64 `json:"seconds"`

	// Error is that of MiTA against exact attention, if it was measured.
	Error *float64 `json:"error,omitempty"`
}

type settings struct {
	exact          attention.ExactOptions
	method, out    string
	landmarks, top int
	compare        bool
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	s := settings{exact: attention.ExactOptions{Progress: p.Progress}}
	paths := [3]*string{
		p.Flags.String("q", "", "`file` of queries: heads × tokens × width, or one head"),
		p.Flags.String("k", "", "`file` of keys"),
		p.Flags.String("v", "", "`file` of values"),
	}
	p.Flags.BoolVar(&s.exact.Causal, "causal", false, "hide later keys; the last query meets the last key")
	p.Flags.Int64Var(&s.exact.Window, "window", 0, "hide keys this many `positions` away or more; 0 hides none")
	scale := p.Flags.Float64("scale", 0, "`factor` of each inner product (default 1/√width)")
	p.Flags.StringVar(&s.method, "method", "exact", "exact, or mita for its tail mode")
	p.Flags.IntVar(&s.landmarks, "landmarks", 25, "`number` of MiTA's landmarks")
	p.Flags.IntVar(&s.top, "top", 25, "`number` of keys in each of MiTA's experts")
	p.Flags.BoolVar(&s.compare, "compare", false, "also measure MiTA's error against exact attention")
	p.Flags.StringVar(&s.out, "out", "", "write the output to this .npy `file`")
	seeded := p.SeedFlag()
	p.RepeatFlag()
	if err := p.Parse("Attend computes attention on arrays. With no files it generates some."); err != nil {
		return err
	}
	if p.IsSet("scale") {
		s.exact.Scale = scale
	}
	if err := s.check(); err != nil {
		return err
	}

	var in [3]*array.Array
	out := report{Generated: *paths[0]+*paths[1]+*paths[2] == ""}
	if out.Generated {
		in[0], in[1], in[2] = heads.Generate(seeded(), 4, 4096, 64)
		s.compare = true
		p.Printf("Generated data: tokens on a dozen topics.\n")
	}
	for i := 0; i < len(in) && !out.Generated; i++ {
		if *paths[i] == "" {
			return errors.New("give all of -q, -k and -v")
		}
		var err error
		if in[i], err = heads.Read(*paths[i]); err != nil {
			return err
		}
	}
	compute := attend[float32]
	if slices.ContainsFunc(in[:], func(a *array.Array) bool { return a.Single == nil }) {
		compute = attend[float64]
	}
	if err := compute(ctx, p, s, in, &out); err != nil {
		return fmt.Errorf("%w (q is %s, k %s and v %s)", err, *paths[0], *paths[1], *paths[2])
	}
	p.Printf("%s attention gave an output of shape %v in %.3g s\n", s.method, out.Shape, out.Seconds)
	if out.Error != nil {
		p.Printf("its relative error is %.3g\n", *out.Error)
	}
	return p.Emit(out)
}

func (s settings) check() error {
	switch {
	case s.method != "exact" && s.method != "mita":
		return fmt.Errorf("-method is %q, want exact or mita", s.method)
	case s.method == "mita" && (s.exact.Causal || s.exact.Window != 0):
		return errors.New("MiTA's landmarks see every token, so it takes neither -causal nor -window")
	case min(s.landmarks, s.top) < 1:
		return errors.New("-landmarks and -top must be at least 1")
	}
	return nil
}

func attend[T attention.Float](ctx context.Context, p *cli.Program, s settings, in [3]*array.Array, out *report) (err error) {
	q, k, v := heads.View[T](in[0]), heads.View[T](in[1]), heads.View[T](in[2])
	dst := attention.HeadsFirst[T](q.Heads, q.Tokens, v.Width, nil)

	out.Seconds, err = p.Timed(func() error {
		if s.method == "exact" {
			return attention.Exact(ctx, dst, q, k, v, &s.exact)
		}
		_, err := attention.MiTA(ctx, dst, q, k, v, &attention.MiTAOptions[T]{Landmarks: s.landmarks, Top: s.top, Scale: s.exact.Scale, Progress: p.Progress})
		return err
	})
	if err != nil {
		return err
	}

	if s.method == "mita" && s.compare {
		truth := attention.HeadsFirst[T](q.Heads, q.Tokens, v.Width, nil)
		if err := attention.Exact(ctx, truth, q, k, v, &s.exact); err != nil {
			return err
		}
		out.Error = new(relativeError(dst.Data, truth.Data))
	}
	if out.Shape = []int{q.Heads, q.Tokens, v.Width}[3-len(in[0].Shape):]; s.out == "" {
		return nil
	}
	return array.Write(s.out, out.Shape, dst.Data)
}

func relativeError[T attention.Float](approximate, truth []T) float64 {
	differences, sizes := make([]float64, len(truth)), make([]float64, len(truth))
	for i, x := range truth {
		differences[i], sizes[i] = float64(approximate[i]-x), float64(x)
	}
	return floats.Norm(differences, 2) / max(floats.Norm(sizes, 2), 1e-300)
}
