// Novelty shows why the target of random network distillation matters. An agent
// explores four rooms by always stepping to the most novel cell: with the classic
// target it stalls, and with a Fourier target it goes on. With -data it also
// scores held-out rows of a table against the classes that it has seen.
//
//	go run ./examples/novelty -data digits.csv -class digit -familiar 5 -plot rooms.png
package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/reward"
)

type result struct {
	Cells map[string]float64 `json:"cells"`           // the mean number seen, by explorer
	AUROC map[string]scores  `json:"auroc,omitempty"` // by target
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	runs := p.Flags.Int("runs", 3, "how many times each explorer sets out; 0 skips the rooms")
	steps := p.Flags.Int("steps", 1000, "steps in a run")
	ridge := p.Flags.Bool("ridge", false, "use the ridge predictor, and not the network")
	path := p.Flags.String("data", "", "`table` of features and a class, to score for novelty")
	class := p.Flags.String("class", "digit", "its `column` of classes, which count from 0")
	familiar := p.Flags.Int("familiar", 5, "how many of the first classes are familiar")
	seeded, plot := p.SeedFlag(), p.PlotFlag("the cells that each explorer visited")
	if err := p.Parse("Novelty explores a grid of rooms with a novelty bonus, and scores a table for novelty."); err != nil {
		return err
	}
	if *runs < 0 || *runs == 0 && *plot != "" || *steps < 1 || *steps > 1e7 {
		return errors.New("want -steps from 1 to 1e7, and -runs at least 0, or 1 with -plot")
	}
	rng, res := seeded(), result{Cells: map[string]float64{}}
	if *path != "" {
		var err error
		if res.AUROC, err = scoreTable(ctx, p, *path, *class, *familiar, reward.NoveltyOptions{RidgePredictor: *ridge, Src: rng}); err != nil {
			return err
		}
	}
	if *runs == 0 {
		return p.Emit(res)
	}

	p.Printf("Cells seen, of 404, in %d steps through generated rooms (mean of %d runs)\n", *steps, *runs)
	var pictures []*chart.Chart
	for _, e := range []struct {
		name string
		opts *reward.NoveltyOptions
	}{{"random walk", nil}, {"network target", &reward.NoveltyOptions{NetworkTarget: true}}, {"Fourier target", &reward.NoveltyOptions{Bandwidth: 4 / cellsPerUnit}}} {
		if e.opts != nil {
			e.opts.Scaling, e.opts.Src = reward.Unscaled, rng
			e.opts.RidgePredictor, e.opts.Features, e.opts.Penalty = *ridge, 256, 1e-4
		}
		for k := range *runs {
			seen, err := explore(ctx, e.opts, *steps, rng)
			if err != nil {
				return err
			}
			if res.Cells[e.name] += float64(len(seen)) / float64(*runs); k == 0 {
				pictures = append(pictures, seen.heatMap(e.name))
			}
			p.Progress(quoin.Progress{Stage: e.name, Done: int64(k + 1), Total: int64(*runs)})
		}
		p.Printf("  %-16s%4.0f\n", e.name, res.Cells[e.name])
	}
	if *plot != "" {
		if err := chart.Save(*plot, pictures...); err != nil {
			return err
		}
	}
	return p.Emit(res)
}

// explore learns the cell that it is in, and steps to the neighbor of most energy.
// One step in ten is random, and with no options every step is.
func explore(ctx context.Context, opts *reward.NoveltyOptions, steps int, rng *rand.Rand) (visits, error) {
	at, seen := cell{}, visits{{}: 1}
	if opts == nil {
		for range steps {
			at = at.neighbors()[rng.IntN(4)]
			seen[at]++
		}
		return seen, nil
	}
	novelty, err := reward.NewNovelty(ctx, inputs(at), opts)
	if err != nil {
		return nil, err
	}
	var history []cell
	energies := make([]float64, 4)
	for range steps {
		history = append(history, at)
		// A network forgets, so it also rehearses some of the past.
		batch := []cell{at}
		for !opts.RidgePredictor && len(batch) < 16 {
			batch = append(batch, history[rng.IntN(len(history))])
		}
		next := at.neighbors()
		if err := cmp.Or(novelty.ObserveBatch(nil, inputs(batch...)), novelty.Energies(energies, inputs(next...)), ctx.Err()); err != nil {
			return nil, err
		}
		if at = next[floats.MaxIdx(energies)]; rng.IntN(10) == 0 {
			at = next[rng.IntN(4)]
		}
		seen[at]++
	}
	return seen, nil
}
