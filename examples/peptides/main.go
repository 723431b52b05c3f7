// Peptides trains a generalized Poisson flow on sequences of amino acids, and
// generates new ones whose lengths are drawn along with their residues.
//
//	go run ./examples/peptides -data peptides.csv -motif KWK -plot lengths.png
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/sampling"
)

type report struct {
	Generated      bool           `json:"generated"`
	Bound          quoin.Estimate `json:"bound"`    // held-out nats a sequence
	Baseline       quoin.Estimate `json:"baseline"` // the same with independent residues
	LengthDistance float64        `json:"length_distance"`
	Sequences      []string       `json:"sequences"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`file` with a column sequence, and perhaps split (train or test); without it, sequences are generated")
	count := p.Flags.Int("count", 1000, "the `number` of sequences to generate")
	steps := p.Flags.Int("steps", 2500, "the `number` of training steps")
	motifText := p.Flags.String("motif", "", "`residues` that every sample must contain, side by side")
	save, load := p.Flags.String("save", "", "`file` to save the model in"), p.Flags.String("load", "", "`file` of a saved model, to skip training")
	seeded, picture := p.SeedFlag(), p.PlotFlag("the lengths of the samples beside the data's")
	if err := p.Parse("Peptides learns to generate sequences of varying length."); err != nil {
		return err
	}
	motif, err := encode(*motifText)
	if err != nil {
		return fmt.Errorf("-motif: %w", err)
	}
	rng := seeded()
	train, test := generate(rng, 1000), generate(rng, 200)
	if *path == "" {
		p.Printf("Generated data: short helices and longer chains rich in cysteine.\n")
	} else if train, test, err = read(*path); err != nil {
		return err
	}

	// Held-out lengths must be possible, or their likelihood is zero.
	all := lengthsOf(slices.Concat(train, test))
	shortest, longest := int(all[0]), int(all[len(all)-1])
	var network *sampling.FlowNetwork
	if *load != "" {
		network, err = loadNetwork(*load)
	} else {
		network, err = sampling.TrainFlow(ctx, train, len(residues), &sampling.TrainOptions{
			Steps: *steps, MinLength: &shortest, MaxLength: &longest, Src: rng, Progress: p.Progress,
		})
	}
	if err != nil {
		return err
	}
	if *save != "" {
		if err := saveNetwork(*save, network); err != nil {
			return err
		}
	}

	independent, err := sampling.NewLengthFlow(tally(train, shortest, longest))
	if err != nil {
		return err
	}
	var bounds []quoin.Estimate
	for _, flow := range []sampling.Flow{network.Flow(), independent} {
		loss, err := flow.Loss(ctx, test, &sampling.LossOptions{Src: rng, Progress: p.Progress})
		if err != nil {
			return err
		}
		bounds = append(bounds, loss.Mean)
	}
	out := report{Generated: *path == "", Bound: bounds[0], Baseline: bounds[1]}

	opts := &sampling.FlowOptions{Motif: motif, Src: rng, Progress: p.Progress}
	for gap := 1; gap < motif.Len(); gap++ {
		opts.Closed = append(opts.Closed, gap)
	}
	samples, err := network.Flow().Sample(ctx, *count, opts)
	if err != nil {
		return err
	}
	out.LengthDistance = stat.KolmogorovSmirnov(lengthsOf(samples.Sequences), nil, lengthsOf(train), nil)
	for _, s := range samples.Sequences {
		out.Sequences = append(out.Sequences, decode(s))
	}

	p.Printf("Held-out nats a sequence: at most %v, against %v with independent residues.\n", out.Bound, out.Baseline)
	p.Printf("Kolmogorov distance of the lengths from the data's: %.3f. Some samples:\n", out.LengthDistance)
	for _, s := range out.Sequences[:min(*count, 8)] {
		p.Printf("  %s\n", s)
	}
	if *picture != "" {
		c := chart.New("Lengths, in bins of four", "residues", "share of sequences")
		addHistogram(c, "data", train, longest)
		addHistogram(c, "generated", samples.Sequences, longest)
		if err := c.Save(*picture); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func addHistogram(c *chart.Chart, name string, data []sampling.Sequence, longest int) {
	const width = 4
	counts := make([]float64, longest/width+2)
	for _, s := range data {
		counts[min(s.Len()/width, len(counts)-1)]++
	}
	var xs, ys []float64
	for bin, count := range counts {
		share := count / float64(len(data))
		xs, ys = append(xs, float64(width*bin), float64(width*(bin+1))), append(ys, share, share)
	}
	c.Line(name, xs, ys)
}

func loadNetwork(path string) (*sampling.FlowNetwork, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	network := new(sampling.FlowNetwork)
	if err := network.UnmarshalBinary(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if flow := network.Flow(); flow.Symbols != len(residues) || flow.Dim != 0 {
		return nil, fmt.Errorf("%s: not a model of peptides", path)
	}
	return network, nil
}

func saveNetwork(path string, network *sampling.FlowNetwork) error {
	data, err := network.MarshalBinary()
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
