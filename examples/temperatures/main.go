// Temperatures decides how to spend K samples on a question: all at one
// temperature, or spread over several temperatures or models.
//
//	go run ./examples/temperatures -counts bigcodebench_counts.csv -k 16 -plot pass.png
package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/counts"
	"github.com/quoin/quoin/sampling"
)

type report struct {
	Generated   bool           `json:"generated"`
	Settings    []string       `json:"settings"`
	Allocation  []int          `json:"allocation"`
	PlugInRate  float64        `json:"plug_in_rate"`
	UpperBound  float64        `json:"upper_bound"`
	Single      int            `json:"single"`
	SingleRate  float64        `json:"single_plug_in_rate"`
	OracleRate  float64        `json:"oracle_plug_in_rate"`
	HeldOutGain quoin.Estimate `json:"held_out_gain"`
	Mix         bool           `json:"mix"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("counts", "", "`file` with the columns question, n and correct, and others that name the setting; without it, counts are generated")
	budget := p.Flags.Int("k", 16, "the `number` of samples for each question")
	seeded, picture := p.SeedFlag(), p.PlotFlag("pass@K for the best single setting, the mix and an oracle")
	err := p.Parse("Temperatures finds the best mix of settings for pass@K, and tests whether it beats the best one alone.")
	if err != nil {
		return err
	}
	if *budget < 1 {
		return fmt.Errorf("-k is %d, want at least 1", *budget)
	}
	set := counts.Generate(seeded())
	if *path == "" {
		p.Printf("Generated data: two imitated models at three temperatures.\n")
	} else if set, err = counts.Read(*path); err != nil {
		return err
	}

	fit, err := set.Allocate(ctx, *budget, &sampling.AllocateOptions{Progress: p.Progress})
	if err != nil {
		return err
	}
	out := report{
		Generated: *path == "", Settings: set.Settings, Allocation: fit.Counts, PlugInRate: fit.PlugInRate, UpperBound: fit.UpperBound,
		Single: fit.Single, SingleRate: fit.SinglePlugInRate, OracleRate: fit.Dulling.Oracle,
	}
	describe(p, set, fit)

	// The fitted mix can never look worse than one setting, so only held-out questions can say if it pays.
	switch {
	case len(set.Samples) < 5:
		p.Printf("No held-out gain: it needs at least 5 questions.\n")
	case *budget > set.LeastSamples():
		p.Printf("No held-out gain: some cell has only %d samples, too few to score %d without bias.\n", set.LeastSamples(), *budget)
	default:
		curve, err := set.Recommend(ctx, []int{*budget}, &sampling.AllocateOptions{Progress: p.Progress})
		if err != nil {
			return err
		}
		out.HeldOutGain, out.Mix = curve[0].Gain, curve[0].Mix
		advice := map[bool]string{true: "use the mix", false: "stay with " + set.Settings[fit.Single]}[out.Mix]
		p.Printf("Held-out gain of the mix, unbiased: %v, so %s.\n", out.HeldOutGain, advice)
	}
	if *picture != "" {
		if err := draw(ctx, *picture, set, *budget); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func describe(p *cli.Program, set counts.Set, fit *sampling.Allocation) {
	d := fit.Dulling
	p.Printf("%d questions, of which %d were never solved and %.0f%% depend on the choice.\n\n", len(set.Samples), d.Unsolved, 100*d.Active)
	p.Printf("%-24s %7s %14s\n", "setting", "samples", "plug-in alone")
	for j, name := range set.Settings {
		p.Printf("%-24s %7d %14.4f\n", name, fit.Counts[j], d.SettingRates[j])
	}
	p.Printf("\nPlug-in rates: single %.4f, mix %.4f (none is above %.4f), oracle %.4f.\n", fit.SinglePlugInRate, fit.PlugInRate, fit.UpperBound, d.Oracle)
	p.Printf("The single setting needs %.3g times the samples to equal the mix.\n", d.Multiplier.Value)
}

func draw(ctx context.Context, path string, set counts.Set, chosen int) error {
	var budgets []int
	for budget := 1; budget <= min(max(set.LeastSamples(), chosen), 1<<20); budget *= 2 {
		budgets = append(budgets, budget)
	}
	var ks, single, mixed, oracle []float64
	for _, budget := range budgets {
		fit, err := set.Allocate(ctx, budget, nil)
		if err != nil {
			return err
		}
		ks, single, mixed, oracle = append(ks, float64(budget)), append(single, fit.SinglePlugInRate), append(mixed, fit.PlugInRate), append(oracle, fit.Dulling.Oracle)
	}
	rates := chart.New("Fitted pass rates", "K", "plug-in pass@K").LogX()
	rates.Line("oracle", ks, oracle)
	rates.Line("best mix", ks, mixed)
	rates.Line("best single", ks, single)
	if len(set.Samples) < 5 {
		return rates.Save(path)
	}

	budgets = slices.DeleteFunc(budgets, func(budget int) bool { return budget > set.LeastSamples() })
	curve, err := set.Recommend(ctx, budgets, nil)
	if err != nil {
		return err
	}
	var gain, lower, upper []float64
	for _, r := range curve {
		gain, lower, upper = append(gain, r.Gain.Value), append(lower, r.Gain.Lower), append(upper, r.Gain.Upper)
	}
	gains := chart.New("Held-out gain of the mix, with its 95% interval", "K", "gain in pass@K").LogX()
	gains.Line("upper end", ks[:len(curve)], upper)
	gains.Line("gain", ks[:len(curve)], gain)
	gains.Line("lower end", ks[:len(curve)], lower)
	return chart.Save(path, rates, gains)
}
