package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
)

type search struct {
	rounds                 int64
	method                 string
	steps, runs, contrasts int
}

type searchReport struct {
	Design    [][]float64    `json:"design"`  // the path of one search
	Sources   []float64      `json:"sources"` // that it looked for
	Gain      float64        `json:"gain"`    // the sPCE
	StdErr    float64        `json:"std_err"`
	Upper     quoin.Estimate `json:"upper"`
	Saturated bool           `json:"saturated"`
}

func (s search) run(ctx context.Context, p *cli.Program, rng *rand.Rand, picture string) error {
	model, err := bed.LocationFinding{}.Model()
	if err != nil {
		return err
	}
	start := func(src rand.Source) (bed.Designer, error) {
		return bed.NewLoop(model, &bed.LoopOptions{Workers: 1, Src: src})
	}
	if s.method == "policy" {
		loss := &bed.Loss{Kind: bed.LogSquared, Epsilon: 1e-4, Objects: 2}
		trained, err := bed.Train(ctx, model, loss, s.rounds, &bed.TrainOptions{Steps: s.steps, Src: rng, Progress: p.Progress})
		if err != nil {
			return err
		}
		start = func(src rand.Source) (bed.Designer, error) { return trained.Policy.Start(src) }
	} else if s.method != "greedy" {
		return fmt.Errorf("-method is %q, want greedy or policy", s.method)
	}
	gain, err := bed.EstimateSequential(ctx, model, s.rounds, start, &bed.GainOptions{Outer: s.runs, Inner: s.contrasts, Src: rng, Progress: p.Progress})
	if err != nil {
		return err
	}
	out := searchReport{Gain: gain.Value.Value, StdErr: gain.Value.StdErr, Upper: gain.Upper, Saturated: gain.Saturated}
	p.Printf("Generated searches of %d rounds gain at least %v nats.\n", s.rounds, gain.Value)
	if gain.Saturated {
		p.Printf("That is near the most that %d contrasts can show: raise -contrasts.\n", s.contrasts)
	}

	// One more search, which a loop watches to give the posterior.
	designer, errDesigner := start(rng)
	watcher, errWatcher := bed.NewLoop(model, &bed.LoopOptions{Src: rng})
	if err := cmp.Or(errDesigner, errWatcher); err != nil {
		return err
	}
	out.Sources = make([]float64, model.Prior.Dim())
	model.Prior.Draw(out.Sources, rng)
	for range s.rounds {
		design, err := designer.Next(ctx)
		if err != nil {
			return err
		}
		reading, sd := make([]float64, 1), make([]float64, 1)
		model.Gaussian(reading, sd, out.Sources, design)
		reading[0] += sd[0] * rng.NormFloat64()
		if err := cmp.Or(designer.Observe(ctx, design, reading), watcher.Observe(ctx, design, reading)); err != nil {
			return err
		}
		out.Design = append(out.Design, design)
	}
	found, _, err := watcher.Posterior().BestAction(ctx, &bed.Loss{Objects: 2})
	if err != nil {
		return err
	}
	p.Printf("One search put the sources at %.2f; they were at %.2f, in either order.\n", found, out.Sources)
	if picture != "" {
		if err := drawSearch(out, watcher.Posterior(), rng).Save(picture); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func drawSearch(out searchReport, posterior *bed.Samples, rng *rand.Rand) *chart.Chart {
	draws := make([]float64, 300*posterior.Dim())
	for theta := range slices.Chunk(draws, posterior.Dim()) {
		posterior.Draw(theta, rng)
	}
	c := chart.New("A generated search for two sources", "x", "y")
	add := func(series func(string, []float64, []float64), name string, pairs []float64) {
		var xs, ys []float64
		for pair := range slices.Chunk(pairs, 2) {
			xs, ys = append(xs, pair[0]), append(ys, pair[1])
		}
		series(name, xs, ys)
	}
	add(c.Points, "posterior", draws)
	add(c.Line, "measurements", slices.Concat(out.Design...))
	add(c.Points, "sources", out.Sources)
	return c
}
