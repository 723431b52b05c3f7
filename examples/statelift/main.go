// Statelift tells whether a process reward model, which sees the state, is worth
// training, from a few hundred labeled steps.
//
//	go run ./examples/statelift -data steps.jsonl
//
// Each line of the file is a trajectory:
//
//	{"id": "q1", "context": "What is 2+3×4?", "steps": ["3×4 = 12", "2+12 = 15"], "labels": [1, 0]}
package main

import (
	"context"
	"fmt"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/reward"
)

type result struct {
	Data          string         `json:"data"`
	StateLift     float64        `json:"state_lift"`
	Interval      *[2]float64    `json:"interval"` // null if there is none
	Decision      string         `json:"decision"`
	Warnings      []string       `json:"warnings"`
	Interaction   quoin.Estimate `json:"interaction"`
	WithinState   quoin.Estimate `json:"within_state"`
	EffectiveGap  quoin.Estimate `json:"effective_gap"`
	PValue        quoin.Estimate `json:"p_value"`
	Admissibility string         `json:"admissibility"`
	Rows          int            `json:"rows"`
	Seconds       float64        `json:"seconds"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	var in input
	p.Flags.StringVar(&in.path, "data", "", "JSON Lines `file` of trajectories, with id, context, steps and labels (default: generated)")
	p.Flags.BoolVar(&in.constructed, "constructed", false, "ignore labels, and ask whether a step fits its own state better than another's")
	p.Flags.IntVar(&in.window, "window", 0, "how many earlier steps make a state; 0 is all")
	p.Flags.StringVar(&in.states, "states", "", "`array` of state embeddings, a row for each step in file order, in place of the text")
	p.Flags.StringVar(&in.actions, "actions", "", "`array` of action embeddings, to go with -states")
	paper := p.Flags.Bool("paper", false, "use the published estimator, which has no interval and no test")
	permutations := p.Flags.Int("permutations", 199, "size of the permutation test; 0 skips it")
	seeded, plot := p.SeedFlag(), p.PlotFlag("the lifts and their intervals")
	p.RepeatFlag()
	if err := p.Parse("Statelift tells whether a reward model needs to see the state."); err != nil {
		return err
	}
	steps, err := in.steps(seeded())
	if err != nil {
		return err
	}

	var lift *reward.LiftResult
	seconds, err := p.Timed(func() (err error) {
		lift, err = reward.StateLift(ctx, steps, &reward.LiftOptions{Paper: *paper, Permutations: permutations, Src: seeded(), Progress: p.Progress})
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", in.name(), err)
	}
	p.Printf("%-15s%s\n%v\n", "Data", in.name(), lift)

	res := result{
		Data: in.name(), StateLift: lift.Lift.Value, Decision: lift.Decision.String(), Warnings: []string{},
		Interaction: lift.Interaction, WithinState: lift.WithinState, EffectiveGap: lift.EffectiveGap, PValue: lift.PValue,
		Admissibility: lift.Admissibility.String(), Rows: lift.Steps, Seconds: seconds,
	}
	if lift.Lift.Level > 0 {
		res.Interval = &[2]float64{lift.Lift.Lower, lift.Lift.Upper}
	}
	for _, warning := range lift.Warnings {
		res.Warnings = append(res.Warnings, warning.String())
	}
	if *plot != "" {
		picture := chart.Intervals("What the state adds; over 0.10 supports a PRM", "held-out R² gained",
			[]string{"state-lift", "interaction", "within states"}, []quoin.Estimate{lift.Lift, lift.Interaction, lift.WithinState}, 0.1)
		if err := picture.Save(*plot); err != nil {
			return err
		}
	}
	return p.Emit(res)
}
