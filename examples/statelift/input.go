package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/examples/internal/trajectories"
	"github.com/quoin/quoin/reward"
)

// An input is the flags that say where the steps come from.
type input struct {
	path, states, actions string
	constructed           bool
	window                int
}

func (in input) name() string { return cmp.Or(in.path, "generated errands") }

func (in input) steps(rng *rand.Rand) (steps reward.Steps, err error) {
	embedded := in.states != "" || in.actions != ""
	switch {
	case embedded && (in.states == "" || in.actions == "" || in.path == ""):
		return steps, errors.New("-states and -actions go together, and need -data for the ids and labels")
	case embedded && in.constructed, in.window != 0 && (embedded || in.constructed):
		return steps, errors.New("give at most one of -constructed, -window and -states")
	}
	all := trajectories.Generate(rng, 150)
	if in.path != "" {
		if all, err = trajectories.Read(in.path, !in.constructed); err != nil {
			return steps, err
		}
	}
	if in.constructed {
		steps, err = reward.ConstructedSteps(all)
	} else {
		steps, err = reward.ObservedSteps(all, in.window)
	}
	if err != nil {
		return steps, fmt.Errorf("%s: %w", in.name(), err)
	}
	if embedded {
		states, stateErr := table.ReadMatrix(in.states)
		actions, actionErr := table.ReadMatrix(in.actions)
		return reward.Steps{IDs: steps.IDs, Labels: steps.Labels, StateVectors: states, ActionVectors: actions}, cmp.Or(stateErr, actionErr)
	}
	return steps, nil
}
