package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/trajectories"
	"github.com/quoin/quoin/reward"
)

type rewardResult struct {
	Data        string         `json:"data"`
	Steps       int            `json:"steps"`
	StateLift   quoin.Estimate `json:"state_lift"`
	Interaction quoin.Estimate `json:"interaction"`
	Decision    string         `json:"decision"`
	Warnings    []string       `json:"warnings"`
}

func (r rewardResult) String() string {
	headline := fmt.Sprintf("%s: on %d labeled steps, seeing the state raises held-out R² by %v.\nOf that, %v is interaction. Decision: %s.",
		r.Data, r.Steps, r.StateLift, r.Interaction, r.Decision)
	return strings.Join(append([]string{headline}, r.Warnings...), "\nWarning: ")
}

func visitReward(ctx context.Context, s setting) (fmt.Stringer, error) {
	name, all := "Generated data", trajectories.Generate(s.rng, 150)
	if s.data != "" {
		traces, err := trajectories.Read(filepath.Join(s.data, "reward", "mistake_tracking.jsonl"), true)
		if err != nil {
			return nil, err
		}
		name, all = "BIG-Bench Mistake, tracking", traces
	}
	steps, err := reward.ObservedSteps(all, 0)
	if err != nil {
		return nil, err
	}
	lift, err := reward.StateLift(ctx, steps, &reward.LiftOptions{Permutations: new(0), Src: s.rng})
	if err != nil {
		return nil, err
	}
	res := rewardResult{name, lift.Steps, lift.Lift, lift.Interaction, lift.Decision.String(), []string{}}
	for _, warning := range lift.Warnings {
		res.Warnings = append(res.Warnings, warning.String())
	}
	return res, nil
}
