package reward

import (
	"maps"
	"slices"

	"github.com/quoin/quoin/internal/option"
)

// A Warning is a reason to read a result with care. Its String says what it means.
type Warning int

// The warnings of [StateLift].
const (
	FewSteps          Warning = iota + 1 // under 500
	FewTrajectories                      // under 30
	ConstructedLabels                    // the lift is an upper bound
	NoSignal                             // every fold's full model predicts the mean
	Borderline                           // the lift is over 0.10, but its interval contains 0.10
	PossiblyLevelOnly                    // the lift is over 0.10, but the interval of the interaction lift reaches 0
)

// The warnings of [Disagreement].
const (
	OptimizedJudge      Warning = iota + 101 // an oracle that was optimized against is on the panel
	SharedFamily                             // another judge is of its family
	NoIndependentFamily                      // every judge is
	SingleFamily                             // the panel has one family
	Uncalibrated                             // no calibration that holds supports the tiers
	OffPanel                                 // the calibration given is for other oracles or another pass mark
)

// SmallSpectralGap is the warning of [UpdateGeometry] that the singular values
// on both sides of the cut are within 1e-8 of the largest of each other.
const SmallSpectralGap Warning = 201

// String explains w in a line.
func (w Warning) String() string {
	switch w {
	case FewSteps:
		return "under 500 steps: the estimate is noisy and tends to be low"
	case FewTrajectories:
		return "under 30 trajectories: the interval is unreliable"
	case ConstructedLabels:
		return "constructed labels: the lift is an upper bound, not a result about real outcomes"
	case NoSignal:
		return "no signal found: no model beat the mean, which does not show that the lift is 0"
	case Borderline:
		return "borderline: the interval contains 0.10"
	case PossiblyLevelOnly:
		return "possibly level only: the state may shift every action's quality alike, which changes no choice"
	case OptimizedJudge:
		return "an oracle that was optimized against is also a judge"
	case SharedFamily:
		return "a judge shares a family with an oracle that was optimized against"
	case NoIndependentFamily:
		return "no independent family of oracles remains"
	case SingleFamily:
		return "the panel has only one family of oracles"
	case Uncalibrated:
		return "the tiers are uncalibrated: no measured outcomes support them"
	case OffPanel:
		return "the tiers were calibrated for another panel"
	case SmallSpectralGap:
		return "singular values tie at the cut, so the principal subspaces are arbitrary"
	}
	return option.Name(w)
}

// raised returns the warnings whose conditions hold, in order.
func raised(conditions map[Warning]bool) []Warning {
	maps.DeleteFunc(conditions, func(_ Warning, holds bool) bool { return !holds })
	return slices.Sorted(maps.Keys(conditions))
}
