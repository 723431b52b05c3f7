package reward

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const (
	minSteps     = 20
	maxSteps     = 1 << 22
	maxTextBytes = 1 << 30
)

// Steps are the input of [StateLift]: one row for each action taken in a state.
// States and actions are both text, or both vectors of one width.
type Steps struct {
	// IDs names each step's trajectory. Steps with one ID are held out together,
	// so give one ID to all that share a problem, such as two views of a dialogue.
	IDs []string

	// Labels is the quality of each step, on any scale.
	Labels []float64

	States, Actions             []string
	StateVectors, ActionVectors mat.Matrix // a row for each step

	// Constructed marks labels that were made up from the pairing of states and
	// actions, and not observed.
	Constructed bool
}

// A Trajectory is a problem and the steps taken on it.
type Trajectory struct {
	ID      string // as in [Steps]; several trajectories may share one
	Context string // what was known before the first step; may be empty
	Steps   []string
	Labels  []float64 // one a step
}

// ObservedSteps makes a row of each step of labeled trajectories. Its state is
// the context and all earlier steps, joined by newlines. A positive window keeps
// only that many of the latest of these, the context counting as one.
func ObservedSteps(trajectories []Trajectory, window int) (Steps, error) {
	if err := cmp.Or(checkTrajectories(trajectories), check.NonNegative(pkg, "window", window)); err != nil {
		return Steps{}, err
	}
	var steps Steps
	for j, t := range trajectories {
		name := fmt.Sprintf("trajectories[%d].Labels", j)
		if err := cmp.Or(check.Len(pkg, name, len(t.Labels), len(t.Steps)), check.Each(pkg, name, t.Labels, bounded)); err != nil {
			return Steps{}, err
		}
		// Every state is a substring of one text, so memory stays linear.
		pieces := t.pieces()
		text, starts := strings.Join(pieces, "\n"), []int{0}
		for i, piece := range pieces {
			starts = append(starts, starts[i]+len(piece)+1)
		}
		for i, action := range t.Steps {
			before, begin := i+len(pieces)-len(t.Steps), 0
			if window > 0 {
				begin = starts[max(0, before-window)]
			}
			steps.add(t.ID, text[begin:max(begin, starts[before]-1)], action, t.Labels[i])
		}
	}
	return steps, nil
}

// ConstructedSteps makes rows of trajectories that have no labels. Each step
// appears twice: with the step before it (or the context) as its state and a
// label of 1, and with a state from the next trajectory and a label of 0. A first
// step with no context is left out.
//
// These labels depend on the state by construction. Their lift is an upper
// bound: it shows that a fit between state and action can be detected, and not
// that real quality depends on it.
func ConstructedSteps(trajectories []Trajectory) (Steps, error) {
	if err := checkTrajectories(trajectories); err != nil {
		return Steps{}, err
	}
	usable := slices.DeleteFunc(slices.Clone(trajectories), func(t Trajectory) bool { return len(t.pieces()) < 2 })
	if len(usable) < 2 {
		return Steps{}, check.Errorf(pkg, quoin.ErrShape,
			"%d trajectories have two steps, or a context and a step; collect at least 2 of them", len(usable))
	}
	steps := Steps{Constructed: true}
	for j, t := range usable {
		own, other := t.pieces(), usable[(j+1)%len(usable)].pieces()
		for i, action := range own[1:] {
			steps.add(t.ID, own[i], action, 1)
			steps.add(t.ID, other[i%(len(other)-1)], action, 0)
		}
	}
	return steps, nil
}

func checkTrajectories(trajectories []Trajectory) error {
	var steps, size int64
	for _, t := range trajectories {
		steps, size = steps+int64(len(t.Steps)), size+int64(len(t.Context))
		for _, step := range t.Steps {
			size += int64(len(step))
		}
		if err := checkVolume(steps, size); err != nil {
			return err
		}
	}
	return check.NotEmpty(pkg, "the list of steps", int(steps))
}

func checkVolume(steps, textBytes int64) error {
	switch {
	case steps > maxSteps:
		return check.Errorf(pkg, quoin.ErrTooLarge, "there are over %d steps; use a sample", maxSteps)
	case textBytes > maxTextBytes:
		return check.Errorf(pkg, quoin.ErrTooLarge, "the steps hold over %d bytes of text; use a sample, or a window on the state", maxTextBytes)
	}
	return nil
}

// pieces returns the context, if there is one, and the steps.
func (t Trajectory) pieces() []string {
	if t.Context == "" {
		return t.Steps
	}
	return append([]string{t.Context}, t.Steps...)
}

func (s *Steps) add(id, state, action string, label float64) {
	s.IDs, s.Labels = append(s.IDs, id), append(s.Labels, label)
	s.States, s.Actions = append(s.States, state), append(s.Actions, action)
}

func (s *Steps) isText() bool { return s.StateVectors == nil && s.ActionVectors == nil }

// check leaves the elements of vectors to the pass that first reads them.
func (s *Steps) check() error {
	n := len(s.Labels)
	if err := cmp.Or(checkVolume(int64(n), 0), check.Len(pkg, "IDs", len(s.IDs), n)); err != nil {
		return err
	}
	if n < minSteps {
		return check.Errorf(pkg, quoin.ErrShape, "there are %d labeled steps, want at least %d; collect about 500, from 30 or more trajectories", n, minSteps)
	}
	if err := check.Each(pkg, "Labels", s.Labels, bounded); err != nil {
		return err
	}
	if slices.Min(s.Labels) == slices.Max(s.Labels) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "every label is %v; collect steps of differing quality, good and bad", s.Labels[0])
	}
	if s.isText() {
		if err := cmp.Or(check.Len(pkg, "States", len(s.States), n), check.Len(pkg, "Actions", len(s.Actions), n)); err != nil {
			return err
		}
		var size int64
		for i := range n {
			size += int64(len(s.States[i])) + int64(len(s.Actions[i]))
		}
		return checkVolume(0, size)
	}
	if len(s.States)+len(s.Actions) > 0 {
		return check.Errorf(pkg, quoin.ErrShape, "the steps mix text and vectors; give states and actions both as text, or both as vectors")
	}
	stateRows, stateWidth, stateErr := shape("StateVectors", s.StateVectors, 1<<29)
	actionRows, actionWidth, actionErr := shape("ActionVectors", s.ActionVectors, 1<<29)
	return cmp.Or(stateErr, actionErr,
		check.Len(pkg, "a column of StateVectors", stateRows, n), check.Len(pkg, "a column of ActionVectors", actionRows, n),
		check.Len(pkg, "a row of ActionVectors", actionWidth, stateWidth))
}
