// Judgeaudit compares an automatic judge with human labels, overall and for each
// system that it judged.
//
//	go run ./examples/judgeaudit -data labels.csv -judge judge_raw -cluster question
//	go run ./examples/judgeaudit -data counts.csv -human count1,count2,count3,count4 \
//		-judge count5 -cluster caption -system generator -slices tag
//
// A label is a count, a word for pass or fail such as "correct" or "no", or
// "invalid" or "reject". Anything else that the judge says is malformed.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/reward"
)

type result struct {
	Data    string          `json:"data"`
	Profile *reward.Profile `json:"profile"`
	Change  *reward.Profile `json:"judge_minus_rival,omitempty"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`table` with one judged item a row (default: generated)")
	var c columns
	p.Flags.StringVar(&c.human, "human", "human", "`columns` of human labels; with several, an item with no majority is invalid")
	p.Flags.StringVar(&c.judge, "judge", "", "`column` of the judge's labels (default: judge, judge_raw or verifier)")
	p.Flags.StringVar(&c.target, "target", "", "`column` of the count that passes (default: target, or else 1 passes)")
	p.Flags.StringVar(&c.cluster, "cluster", "", "`column` naming the task that items share (default: cluster or question, or else none)")
	p.Flags.StringVar(&c.system, "system", "", "`column` naming what produced the item (default: system, or else none)")
	p.Flags.StringVar(&c.slices, "slices", "", "`columns` to break the figures down by")
	rival := p.Flags.String("rival", "", "`column` of a second judge, to compare with the first")
	seeded, plot := p.SeedFlag(), p.PlotFlag("the gap and kappa of each system")
	if err := p.Parse("Judgeaudit compares an automatic judge with human labels."); err != nil {
		return err
	}
	if *path == "" && (*rival != "" || c != columns{human: "human"}) {
		return errors.New("the flags that name columns need -data")
	}
	res := result{Data: cmp.Or(*path, "generated labels")}
	audit := func(c columns) (*reward.Profile, error) {
		items, err := c.read(p, *path, seeded())
		if err != nil {
			return nil, err
		}
		profile, err := reward.ProfileVerifier(ctx, items, &reward.BootstrapOptions{Src: seeded(), Progress: p.Progress})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", res.Data, err)
		}
		return profile, nil
	}

	var err error
	if res.Profile, err = audit(c); err != nil {
		return err
	}
	p.Printf("All items, from %s\n%v\n", res.Data, res.Profile)
	names, gaps, kappas := breakDown(p, res.Profile)
	if c.judge = *rival; *rival != "" {
		other, err := audit(c)
		if err != nil {
			return err
		}
		if res.Change, err = res.Profile.Minus(ctx, other); err != nil {
			return err
		}
		p.Printf("\nThe judge less its rival, paired\n%v\n", res.Change)
	}

	if *plot != "" {
		if err := chart.Save(*plot, chart.Intervals("Gap", "judge's score less people's", names, gaps, 0), chart.Intervals("Agreement", "Cohen's kappa", names, kappas, 1)); err != nil {
			return err
		}
	}
	return p.Emit(res)
}

// breakDown prints the systems, the slices and the distortions, and returns what to draw.
func breakDown(p *cli.Program, all *reward.Profile) (names []string, gaps, kappas []quoin.Estimate) {
	for _, group := range []map[string]*reward.Profile{{"all": all}, all.Systems, all.Slices} {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			profile := group[name]
			names, gaps, kappas = append(names, name), append(gaps, profile.Gap.Estimate), append(kappas, profile.Kappa.Estimate)
			if profile != all {
				p.Printf("\n%s: gap %v; kappa %v", name, profile.Gap, profile.Kappa.Estimate)
			}
		}
	}
	p.Printf("\n")
	for _, d := range all.Distortions {
		p.Printf("\n%s less %s: people %+.3f, the judge %+.3f, a distortion of %v", d.A, d.B, d.Human.Value, d.Verifier.Value, d.Gap.Estimate)
		if d.Reversed {
			p.Printf(". The order is REVERSED")
		}
	}
	p.Printf("\n")
	return names, gaps, kappas
}
