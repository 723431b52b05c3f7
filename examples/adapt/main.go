// Adapt carries labels to a shifted domain when each domain has classes that the
// other lacks, and calls the target's own classes unknown. It compares ways to
// price a target's staying unknown.
//
//	go run ./examples/adapt -data digits.csv -plot scores.png
//
// Sources are the table's even rows. Targets are the odd rows, smeared to the
// right as if they were images. Four tenths of the classes are shared, three
// tenths are the source's own and the rest the target's, in every rotation.
package main

import (
	"context"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/labeled"
	"github.com/quoin/quoin/transport"
)

// A report's scores are by pricing and then by price. Each is the harmonic mean
// of the shared classes' accuracy and the recall of unknowns.
type report struct {
	Generated bool                 `json:"generated"`
	Prices    []float64            `json:"prices"`
	Scores    map[string][]float64 `json:"scores"`
}

var pricings = []transport.Pricing{transport.ConstantPricing, transport.EntropyPricing, transport.NeighborhoodPricing}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`file` of features and a class; without it, data is generated")
	column := p.Flags.String("label", "label", "the `column` of classes, which are whole numbers")
	width := p.Flags.Int("width", 8, "how many `features` make a row of the image")
	price := p.Flags.Float64("price", 0, "try only this base `price` (default 0.2, 0.3, 0.35, 0.4 and 0.5)")
	seeded, picture := p.SeedFlag(), p.PlotFlag("the score of each pricing")
	err := p.Parse("Adapt compares constant and per-point prices at open-partial domain adaptation.")
	if err != nil {
		return err
	}
	set := labeled.Generate(seeded(), 400, 24, 10, 1.6)
	if *path == "" {
		p.Printf("Generated data: ten Gaussian classes.\n")
	} else if set, err = labeled.Read(*path, *column); err != nil {
		return err
	}
	splits, err := makeSplits(set, *width)
	if err != nil {
		return err
	}
	out := report{Generated: *path == "", Prices: []float64{0.2, 0.3, 0.35, 0.4, 0.5}, Scores: map[string][]float64{}}
	if p.IsSet("price") {
		out.Prices = []float64{*price}
	}

	progress := quoin.Progress{Stage: "adapt", Total: int64(len(pricings) * len(out.Prices) * len(splits))}
	for _, pricing := range pricings {
		scores := make([]float64, len(out.Prices))
		for k, price := range out.Prices {
			for _, s := range splits {
				found, err := transport.Adapt(ctx, s.source.Points, s.target.Points, s.source.Labels, &transport.AdaptOptions{Pricing: pricing, Price: &price})
				if err != nil {
					return err
				}
				scores[k] += s.score(found.Labels) / float64(len(splits))
				progress.Done++
				p.Progress(progress)
			}
		}
		out.Scores[pricing.String()] = scores
	}

	c := chart.New("Open-partial adaptation", "base price", "harmonic mean of accuracy and unknown recall")
	p.Printf("%-12s %.3f\n", "base price", out.Prices)
	for _, pricing := range pricings {
		p.Printf("%-12v %.3f\n", pricing, out.Scores[pricing.String()])
		c.Line(pricing.String(), out.Prices, out.Scores[pricing.String()])
	}
	if *picture != "" {
		if err := c.Save(*picture); err != nil {
			return err
		}
	}
	return p.Emit(out)
}
