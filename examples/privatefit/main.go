// Privatefit streams the rows of a table into a linear model that could be
// published after every row, under one privacy budget for the whole stream.
//
//	go run ./examples/privatefit -plot error.png
//	go run ./examples/privatefit -data power.csv -target output_mw \
//		-bounds 0:40,25:85,990:1035,20:105,420:500
package main

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/privacy"
)

// A report holds the last release. All of it but Comparison is safe to publish.
type report struct {
	Features     []string  `json:"features"`
	Coefficients []float64 `json:"coefficients"`
	Intercept    float64   `json:"intercept"`
	Steps        int64     `json:"steps"`
	Epsilon      float64   `json:"epsilon"`
	Delta        float64   `json:"delta"`
	Generated    bool      `json:"generated"`
	InsecureSeed bool      `json:"insecure_seed"`

	Comparison []curve `json:"comparison,omitempty"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	var budget privacy.Budget
	path := p.Flags.String("data", "", "`file` with one record a row: a table with a header, or .npy; without it, data is generated")
	target := p.Flags.String("target", "", "the `column` to predict, by name or by index from 0 (default the last)")
	ranges := p.Flags.String("bounds", "", "public `lo:hi,...` of every column, in file order; never read them off the data")
	norm := p.Flags.Float64("norm", 0, "bound on a row's norm, with each column mapped to [-1, 1] (default the longest possible; 1 often fits better)")
	p.Flags.Float64Var(&budget.Epsilon, "epsilon", 1, "privacy budget of the whole stream")
	p.Flags.Float64Var(&budget.Delta, "delta", 1e-6, "probability with which the budget may fail")
	seed := p.Flags.Int64("insecure-seed", 0, "make the noise repeatable, and so removable (default off)")
	compared := p.Flags.Bool("compare", false, "also score least squares and the baselines on the rows, which is not private (on with -plot or generated data)")
	plot := p.PlotFlag("the error over time")
	if err := p.Parse("Privatefit refits a linear model after every row of a table, under one privacy budget."); err != nil {
		return err
	}
	data, err := load(*path, *target, *ranges)
	if err != nil {
		return err
	}
	data.bounds.Norm = *norm
	var src rand.Source // nil keeps the noise cryptographic
	if p.IsSet("insecure-seed") {
		src = rand.NewPCG(uint64(*seed), 0)
	}

	// One row is one step. Knowing their number lowers the noise.
	regression, err := privacy.NewRegression(budget, data.bounds, &privacy.Options{Horizon: int64(len(data.y)), InsecureSrc: src})
	if err != nil {
		return err
	}
	var comparison *comparison
	if *compared || *plot != "" || *path == "" {
		comparison = newComparison(data, budget, regression, src)
	}
	for i, y := range data.y {
		x := data.x.RawRowView(i)
		if err := cmp.Or(ctx.Err(), regression.Add(x, y), regression.EndStep()); err != nil {
			return err
		}
		// A service would now publish regression.Fit(), which costs no more privacy.
		if comparison != nil {
			if err := comparison.observe(i); err != nil {
				return err
			}
		}
		if done := i + 1; done%1024 == 0 || done == len(data.y) {
			p.Progress(quoin.Progress{Stage: "rows", Done: int64(done), Total: int64(len(data.y))})
		}
	}
	model, err := regression.Fit()
	if err != nil {
		return err
	}

	result := report{
		Features: data.features, Coefficients: model.Coefficients, Intercept: model.Intercept, Steps: model.Step,
		Epsilon: model.Spent.Epsilon, Delta: model.Spent.Delta, Generated: *path == "", InsecureSeed: src != nil,
	}
	result.print(p, data.target)
	if comparison != nil {
		result.Comparison = comparison.curves()
		if err := comparison.show(p, *plot); err != nil {
			return err
		}
	}
	return p.Emit(result)
}

func (r report) print(p *cli.Program, target string) {
	if r.Generated {
		p.Printf("Generated data: %s. Give your own with -data.\n", generatedLaw)
	}
	if r.InsecureSeed {
		p.Printf("The noise is seeded, so this run is NOT private.\n")
	}
	p.Printf("Model of %s after %d steps, all under epsilon %g and delta %g:\n", target, r.Steps, r.Epsilon, r.Delta)
	for i, name := range r.Features {
		p.Printf("  %-28s %12.5g\n", name, r.Coefficients[i])
	}
	p.Printf("  %-28s %12.5g\n", "intercept", r.Intercept)
}
