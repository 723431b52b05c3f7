package reward

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Decision is the choice between a process reward model (PRM), which sees the
// state, and an outcome reward model (ORM), which does not.
type Decision int

// [StateLift] decides PRMSupported or Escalate. [CompareCurves] takes over from
// Escalate, and decides any of the others.
const (
	Undecided Decision = iota
	PRMSupported
	Escalate
	ORMSufficient
)

// String returns the decision in a word or two.
func (d Decision) String() string {
	return option.Name(d, "undecided", "PRM supported", "escalate", "ORM sufficient")
}

// decide derives the rest of a result from its lifts. Deviation is that of the labels.
func (r *LiftResult) decide(constructed, noSignal bool, deviation float64) {
	supported := r.Lift.Value > liftThreshold
	if r.Decision = Escalate; supported {
		r.Decision = PRMSupported
	}
	interaction := r.Interaction.Value
	if r.Interaction.Level > 0 {
		interaction = r.Interaction.Lower
	}
	r.Warnings = raised(map[Warning]bool{
		FewSteps:          r.Steps < 500,
		FewTrajectories:   r.Trajectories < 30,
		ConstructedLabels: constructed,
		NoSignal:          noSignal,
		Borderline:        supported && r.Lift.Level > 0 && r.Lift.Lower <= liftThreshold,
		PossiblyLevelOnly: supported && interaction <= 0,
	})
	// Models that agree everywhere give an interval of no width, which is no certainty.
	for _, e := range []*quoin.Estimate{&r.Lift, &r.Interaction, &r.WithinState} {
		if e.Upper-e.Lower < 1e-12 {
			e.Lower, e.Upper, e.Level = 0, 0, 0
		}
	}
	lift := r.Lift
	if r.WithinState.Defined {
		lift, deviation = r.WithinState, deviation*math.Sqrt(1-r.BetweenStates)
	}
	r.StateNoise = deviation * math.Sqrt(max(lift.Value, 0))
	if r.EffectiveGap = estimateOf(effectiveGap(lift.Value)); lift.Level > 0 {
		r.EffectiveGap.Lower, r.EffectiveGap.Upper, r.EffectiveGap.Level = effectiveGap(lift.Upper), effectiveGap(lift.Lower), lift.Level
	}
}

func effectiveGap(lift float64) float64 {
	if lift <= 0 {
		return math.Inf(1)
	}
	return math.Sqrt(max(0, 1-lift) / lift)
}

// String returns a report of the decision and its reasons.
func (r *LiftResult) String() string {
	if r == nil || !r.Lift.Defined {
		return "no result"
	}
	var b strings.Builder
	line := func(name, format string, args ...any) {
		fmt.Fprintf(&b, "%-15s%s\n", name, fmt.Sprintf(format, args...))
	}
	line("State-lift", "%s, on %d steps of %d trajectories", brief(r.Lift), r.Steps, r.Trajectories)
	line("Interaction", "%s", brief(r.Interaction))
	line("Within states", "%s", brief(r.WithinState))
	line("Held-out R²", "action %.3f, with the state added %.3f, full %.3f", r.ActionR2, r.AdditiveR2, r.FullR2)
	if r.PValue.Defined {
		line("Test", "p = %.3g against shuffled states", r.PValue.Value)
	}
	basis, regime := "pooled", "hybrid"
	if r.WithinState.Defined {
		basis = "within-state"
	}
	if r.EffectiveGap.Value < 1 {
		regime = "state noise dominates"
	} else if r.EffectiveGap.Value > 3 {
		regime = "the gap between actions dominates"
	}
	line("Effective gap", "%s, from the %s lift: %s", brief(r.EffectiveGap), basis, regime)
	line("Audit", "%v: %.1f%% of states have contrasting actions, %.1f%% of actions recur, ICC %.3f",
		r.Admissibility, 100*r.Contrast, 100*r.Recurrence, r.BetweenStates)
	if r.Admissibility == Inadmissible {
		line("", "To separate level from interaction, label several actions in each state.")
	}
	if r.Decision == PRMSupported {
		line("Decision", "%v: the lift is over 0.10.", r.Decision)
	} else {
		line("Decision", "%v: the lift is at most 0.10, but a linear probe misses dependence that needs", r.Decision)
		line("", "computation. Train both models briefly, twice or more, and compare their curves.")
	}
	for _, w := range r.Warnings {
		line("Warning", "%v", w)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

// brief formats an estimate to three decimals.
func brief(e quoin.Estimate) string {
	switch {
	case !e.Defined:
		return e.String()
	case e.Level > 0:
		return fmt.Sprintf("%.3f [%.3f, %.3f]", e.Value, e.Lower, e.Upper)
	}
	return fmt.Sprintf("%.3f", e.Value)
}

// BlindRegret bounds the reward lost in a step by choosing among actions without
// seeing the state, when the state adds independent N(0, noise²) to each. The lead
// is that of the best action's mean over the next. With z = lead/(noise·√2),
//
//	noise·√2·φ(z) − lead·Φ(−z)  ≤  regret  ≤  noise·√(2 ln actions).
//
// For two actions the lower bound is exact, and a [LiftResult] gives the rest:
// noise is StateNoise, and lead is 2·StateNoise·EffectiveGap.
func BlindRegret(noise, lead float64, actions int) (lower, upper float64, err error) {
	if err := cmp.Or(
		check.Within(pkg, "noise", noise, 0, maxMagnitude),
		check.NonNegative(pkg, "lead", lead),
		check.AtLeast(pkg, "actions", actions, 2),
	); err != nil || noise == 0 {
		return 0, 0, err
	}
	z := lead / (noise * math.Sqrt2)
	lower = noise*math.Sqrt2*distuv.UnitNormal.Prob(z) - lead*distuv.UnitNormal.CDF(-z)
	return max(lower, 0), noise * math.Sqrt(2*math.Log(float64(actions))), nil
}
