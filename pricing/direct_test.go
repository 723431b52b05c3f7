package pricing_test

import (
	"errors"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/pricing"
)

func run(quantity, payment float64, rounds int64) pricing.Run {
	return pricing.Run{Contract: pricing.Contract{Quantity: quantity, Payment: payment}, Rounds: rounds}
}

func TestCheckFindsQuitting(t *testing.T) {
	direct := &pricing.Direct{Values: []float64{0.5, 1}, Paths: [][]pricing.Run{
		{run(0, 0, 1), run(1, 0.5, 1)}, {run(1, 0.25, 1), run(1, 2, 1)},
	}}
	for _, opts := range []*pricing.BuyerOptions{nil, {Exact: true}} {
		got := *must(direct.Check(t.Context(), geometric(0.5, 2), opts))
		if want := (pricing.Incentives{Gain: 0.5, Type: 1, Report: 1, Rounds: 1, Shortfall: 1, ShortfallType: 1, ShortfallRound: 1}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if _, err := direct.Mechanism(t.Context(), geometric(0.5, 2), opts); !errors.Is(err, quoin.ErrInfeasible) {
			t.Errorf("conversion: %v, want a refusal", err)
		}
	}
}

func TestCheckSeesLateRounds(t *testing.T) {
	direct := &pricing.Direct{Values: []float64{1}, Paths: [][]pricing.Run{{run(1, 0.5, 1e9), run(1, 2, 1)}}}
	if in := must(direct.Check(t.Context(), geometric(0.5, 1e9+1), nil)); in.Compatible || in.Shortfall != 1 || in.ShortfallRound != 1e9 {
		t.Errorf("got %+v, want a shortfall of 1 in the last round", in)
	}
}

func TestRoundTripIsExact(t *testing.T) {
	exact, values := &pricing.BuyerOptions{Exact: true}, append(evenly(20), 0)
	for _, rule := range allRules[1:] {
		if testing.Short() && rule != pricing.PFS {
			continue
		}
		d := geometric(0.5, 12)
		seller := build(t, d, pricing.MechanismOptions{Rule: rule, Values: evenly(5)})
		direct := must(pricing.Reveal(t.Context(), seller, d, values, exact))
		if in := must(direct.Check(t.Context(), d, exact)); *in != (pricing.Incentives{Compatible: true}) {
			t.Errorf("%v: %+v, want no violation", rule, in)
		}
		back := must(direct.Mechanism(t.Context(), d, exact))
		for _, value := range values {
			before := must(pricing.BestResponse(t.Context(), seller, d, value, exact))
			after := must(pricing.BestResponse(t.Context(), back, d, value, exact))
			if before.ExactUtility.Cmp(after.ExactUtility) != 0 || before.ExactRevenue.Cmp(after.ExactRevenue) != 0 {
				t.Errorf("%v at %v: %+v became %+v", rule, value, before, after)
			}
			replay(t, back, d, value, must(pricing.BestResponse(t.Context(), back, d, value, nil)))
		}
	}
}

func TestLongRevealedPathsAreCompatible(t *testing.T) {
	d := geometric(0.8, 1e4)
	for _, rule := range allRules {
		direct := must(pricing.Reveal(t.Context(), build(t, d, pricing.MechanismOptions{Rule: rule, Values: evenly(21)}), d, evenly(21), nil))
		if in := must(direct.Check(t.Context(), d, nil)); !in.Compatible {
			t.Errorf("%v: %+v", rule, in)
		}
	}
}
