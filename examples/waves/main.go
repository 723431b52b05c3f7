// Waves matches the directional wave spectra of two sensors, one of which is known
// to add noise in some directions. A price of 0 there keeps the noise out of the
// match far better than a mass budget that moves the same energy.
//
//	go run ./examples/waves -data ndbc_41010_spectra.csv -plot waves.png
//
// The sea states may be real buoy records. The two sensors are always simulated.
package main

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/transport"
)

// A report's shares are means over the records.
type report struct {
	Generated      bool      `json:"generated"`
	Objectives     []float64 `json:"objectives"`
	Admissible     float64   `json:"admissible"`
	Matched        float64   `json:"matched"`
	Spurious       float64   `json:"spurious"`
	BudgetSpurious float64   `json:"budget_spurious"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`file` with the columns time, freq_hz, density, alpha1, alpha2, r1 and r2; without it, seas are generated")
	every := p.Flags.Int("every", 15, "use one record in this `many`")
	seeded, picture := p.SeedFlag(), p.PlotFlag("the first record's matched energy by direction")
	err := p.Parse("Waves compares per-cell prices with a mass budget at matching noisy wave spectra.")
	if err != nil {
		return err
	}
	if *every < 1 {
		return fmt.Errorf("-every is %d, want at least 1", *every)
	}
	seas := generate(seeded())
	if *path == "" {
		p.Printf("Generated data: %d swells.\n", len(seas))
	} else if seas, err = read(*path, *every); err != nil {
		return err
	}

	out, count := report{Generated: *path == ""}, float64(len(seas))
	for k, sea := range seas {
		scene := observe(sea)
		problem := transport.Problem{
			// A step of 0.02 Hz counts as much as one of 20°, and directions wrap around.
			Cost:       transport.Points{Source: scene.cells, Target: scene.cells, Weights: []float64{1 / 0.02, 1.0 / 20}, Periods: []float64{0, 360}},
			SourceMass: scene.source, TargetMass: scene.target,
			SourcePrice: []float64{0.25}, TargetPrice: scene.prices(),
		}
		priced, err := transport.Solve(ctx, problem, nil)
		if err != nil {
			return err
		}
		pairs, err := problem.Admissible(ctx)
		if err != nil {
			return err
		}

		problem.SourcePrice, problem.TargetPrice, problem.Budget = nil, nil, &priced.Mass
		budgeted, err := transport.Solve(ctx, problem, nil)
		if err != nil {
			return err
		}

		out.Objectives = append(out.Objectives, priced.Objective)
		out.Admissible += float64(len(pairs.Entries)) / float64(pairs.Sources) / float64(pairs.Targets) / count
		out.Matched += priced.Mass / floats.Sum(scene.source) / count
		out.Spurious += scene.spurious(priced) / count
		out.BudgetSpurious += scene.spurious(budgeted) / count
		if k == 0 && *picture != "" {
			if err := draw(*picture, scene, priced, budgeted); err != nil {
				return err
			}
		}
	}
	p.Printf("%d records; %.1f%% of pairs are admissible\n", len(seas), 100*out.Admissible)
	p.Printf("prices match %.1f%% of the source's energy, and %.1f%% of the match is noise\n", 100*out.Matched, 100*out.Spurious)
	p.Printf("a budget moves the same energy, and %.1f%% of the match is noise\n", 100*out.BudgetSpurious)
	return p.Emit(out)
}

func draw(path string, s scene, priced, budgeted *transport.Result) error {
	c := chart.New("The noisy sensor's energy", "direction (degrees)", "energy")
	degrees := floats.Span(make([]float64, directions), 0, 360-step)
	add := func(name string, energy func(cell int) float64) {
		totals := make([]float64, directions)
		for cell := range s.target {
			totals[cell%directions] += energy(cell)
		}
		c.Line(name, degrees, totals)
	}
	add("observed", func(cell int) float64 { return s.target[cell] })
	add("matched by budget", func(cell int) float64 { return s.target[cell] * budgeted.Target.Matched[cell] })
	add("matched by prices", func(cell int) float64 { return s.target[cell] * priced.Target.Matched[cell] })
	return c.Save(path)
}
