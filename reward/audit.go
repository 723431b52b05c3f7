package reward

import (
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// Admissibility says whether data can tell a state that changes which action is
// best from one that only raises or lowers them all.
type Admissibility int

// The verdicts of the audit.
const (
	Inadmissible        Admissibility = iota // at most half the states have contrasting actions
	PartiallyAdmissible                      // most do, but at most 5% of actions recur in another state
	Admissible                               // most do, and more actions recur
)

// String returns the verdict in a word.
func (a Admissibility) String() string {
	return option.Name(a, "inadmissible", "partial", "admissible")
}

// audit fills in what the design of the data allows, before any model is fitted.
func (s *study) audit(res *LiftResult, labels []float64) {
	res.Contrast = shareOfGroups(s.stateGroups, labels, s.actionGroups)
	res.Recurrence = shareOfGroups(s.actionGroups, s.stateGroups, s.stateGroups)
	within := s.withinStates(s.labels)
	res.BetweenStates = max(0, 1-linalg.Dot(within, within)/linalg.Dot(s.labels, s.labels))
	switch {
	case res.Contrast > 0.5 && res.Recurrence > 0.05:
		res.Admissibility = Admissible
	case res.Contrast > 0.5:
		res.Admissibility = PartiallyAdmissible
	}
}

func varies[T comparable](values []T, steps []int) bool {
	return slices.ContainsFunc(steps, func(i int) bool { return values[i] != values[steps[0]] })
}

// shareOfGroups returns the share of groups within which both x and y vary.
func shareOfGroups[X, Y comparable](groups []int, x []X, y []Y) float64 {
	type state struct {
		first                  int32
		seen, xVaries, yVaries bool
	}
	states := make([]state, slices.Max(groups)+1)
	for i, group := range groups {
		if s := &states[group]; s.seen {
			s.xVaries, s.yVaries = s.xVaries || x[i] != x[s.first], s.yVaries || y[i] != y[s.first]
		} else {
			s.first, s.seen = int32(i), true
		}
	}
	var passed, total float64
	for _, s := range states {
		passed, total = passed+indicator(s.xVaries && s.yVaries), total+indicator(s.seen)
	}
	return passed / total
}

func indicator(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// withinStates returns values less the mean of the steps that share their state.
func (s *study) withinStates(values []float64) []float64 {
	groups := slices.Max(s.stateGroups) + 1
	sums, counts, centered := make([]float64, groups), make([]float64, groups), make([]float64, len(values))
	for i, group := range s.stateGroups {
		sums[group] += values[i]
		counts[group]++
	}
	for i, group := range s.stateGroups {
		centered[i] = values[i] - sums[group]/counts[group]
	}
	return centered
}
