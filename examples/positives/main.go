// Positives learns from positive and unlabeled rows when the labeling was biased:
// only positives with a high covariate were labeled. Pricing the unlabeled rows
// by that covariate protects the region that the labeling missed.
//
//	go run ./examples/positives -data digits.csv -label label
//	go run ./examples/positives -data breast_cancer.csv -label malignant -standardize -covariate each
//
// The table's labels are hidden from the method, and used to score it. Each class
// is positive in turn. The rows of one parity are unlabeled, and the labeled ones
// are the third of the other parity's positives with the highest covariate.
package main

import (
	"context"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/labeled"
	"github.com/quoin/quoin/transport"
)

// A report's means are over tasks, by pricing. Wins and losses compare the F1 of
// priced with that of uniform.
type report struct {
	Generated bool               `json:"generated"`
	F1        map[string]float64 `json:"f1"`
	Accuracy  map[string]float64 `json:"accuracy"`
	Tasks     int                `json:"tasks"`
	Wins      int                `json:"wins"`
	Losses    int                `json:"losses"`
}

var pricings = []string{"uniform", "priced", "reversed"}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`file` of features and a class; without it, data is generated")
	column := p.Flags.String("label", "label", "the `column` of classes, which are whole numbers")
	covariate := p.Flags.String("covariate", "total", "what biased the labeling: the `total` of a row's features, or each feature in turn")
	standardize := p.Flags.Bool("standardize", false, "give every feature the same spread")
	highest := p.Flags.Float64("price", 0.2, "the highest price, as a share of the median cost")
	seeded, picture := p.SeedFlag(), p.PlotFlag("each task's F1 with and without prices")
	err := p.Parse("Positives compares uniform and priced transport at finding positives under biased labeling.")
	if err != nil {
		return err
	}
	set := labeled.Generate(seeded(), 800, 4, 4, 1.5)
	if *path == "" {
		p.Printf("Generated data: four Gaussian classes.\n")
	} else if set, err = labeled.Read(*path, *column); err != nil {
		return err
	}
	tasks, err := makeTasks(set, *covariate, *standardize)
	if err != nil {
		return err
	}

	out := report{Generated: *path == "", F1: map[string]float64{}, Accuracy: map[string]float64{}, Tasks: len(tasks)}
	scores := map[string][]float64{}
	for done, t := range tasks {
		known, unlabeled := set.Pick(t.labeled), set.Pick(t.unlabeled)
		for _, pricing := range pricings {
			prices, err := t.prices(pricing, *highest)
			if err != nil {
				return err
			}
			found, err := transport.FindPositives(ctx, known.Points, unlabeled.Points, float64(t.positives), prices, nil)
			if err != nil {
				return err
			}
			f1, accuracy := t.score(found.Labels, unlabeled.Labels)
			scores[pricing] = append(scores[pricing], f1)
			out.F1[pricing] += f1 / float64(len(tasks))
			out.Accuracy[pricing] += accuracy / float64(len(tasks))
		}
		if gain := scores["priced"][done] - scores["uniform"][done]; gain > 0 {
			out.Wins++
		} else if gain < 0 {
			out.Losses++
		}
		p.Progress(quoin.Progress{Stage: "tasks", Done: int64(done + 1), Total: int64(len(tasks))})
	}

	for _, pricing := range pricings {
		p.Printf("%-8s  F1 %.3f  accuracy %.3f\n", pricing, out.F1[pricing], out.Accuracy[pricing])
	}
	p.Printf("Prices win %d and lose %d of %d tasks.\n", out.Wins, out.Losses, out.Tasks)
	if *picture != "" {
		c := chart.New("F1 of each task", "uniform", "with prices")
		c.Points("priced", scores["uniform"], scores["priced"])
		c.Points("reversed", scores["uniform"], scores["reversed"])
		ends := []float64{floats.Min(scores["uniform"]), 1}
		c.Line("no change", ends, ends)
		if err := c.Save(*picture); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

// prices are highest where the covariate is lowest, or the reverse as a control.
func (t task) prices(pricing string, highest float64) ([]float64, error) {
	if pricing == "uniform" {
		return nil, nil
	}
	values := make([]float64, len(t.unlabeled))
	for k, row := range t.unlabeled {
		if values[k] = t.covariate[row]; pricing == "priced" {
			values[k] = -values[k]
		}
	}
	scores, err := transport.ScoreRanks(values)
	if err != nil {
		return nil, err
	}
	return transport.ScorePrices(scores, 0, highest)
}
