package pricing_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/pricing"
)

func oneOf[T any](t *rapid.T, name string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, name)
}

func TestExtremeNegotiationsStayFinite(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		rounds := oneOf[int64](t, "rounds", 1, 2, 1000, 1e12)
		discount := func() *pricing.Discount {
			return must(pricing.NewQuasiHyperbolicDiscount(oneOf(t, "bias", 1, 0.5, 1e-300), oneOf(t, "factor", 0.5, 0, 1e-300, 1e-9, 1-1e-9, 1-1e-16, 1), rounds))
		}
		d, scale := discount(), oneOf(t, "scale", 1, 1e-40, 1e50)
		opts := &pricing.MechanismOptions{Rule: oneOf(t, "rule", allRules...), MaxValue: scale, Values: []float64{1e-9 * scale, scale / 2, scale}}
		seller, err := pricing.NewMechanism(ctx, d, opts)
		if errors.Is(err, quoin.ErrOutOfRange) && d.Weight(1) == 0 {
			return
		}
		if rapid.Bool().Draw(t, "wrong") {
			d = discount()
		}
		value := scale * oneOf(t, "value", 1, 0.37, 1e-17, 1e-300)
		r, err := pricing.BestResponse(ctx, must(seller, err), d, value, &pricing.BuyerOptions{MaxNodes: 20000})
		if errors.Is(err, quoin.ErrNotConverged) {
			return
		}
		whole := float64(rounds) * value
		near(t, "utility", must(r, err).Utility, whole/2, whole/2+1e-9*scale)
		near(t, "revenue and regret", r.Revenue+r.Regret, whole, 1e-9*(whole+scale))
		if rounds <= 1000 && scale == 1 {
			replay(t, seller, d, value, r)
		}
		if err := new(pricing.Mechanism).UnmarshalBinary(must(seller.MarshalBinary())); err != nil {
			t.Error(err)
		}
	})
}

func TestExtremeContestsStayFinite(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		amount := func(name string) float64 { return oneOf(t, name, 1, 0, 1e-40, 1e40) }
		c := pricing.Contest{
			Clicks: harmonic(4, amount("clicks")), Citations: amount("citations"),
			Costs: []float64{1, oneOf(t, "cost", 1, 1e-50, 1e50)}, Exponent: oneOf(t, "exponent", 1, 1.001, 2, 100),
		}
		if e := must(c.Equilibrium(ctx)); math.IsNaN(0 * (floats.Sum(e.Efforts) + floats.Sum(e.Utilities) + e.DeviationGain)) {
			t.Errorf("got %+v", e)
		}
		d, err := c.Design(ctx, harmonic(4, amount("worth")), &pricing.ContestOptions{MaxIterations: 30})
		if !errors.Is(err, quoin.ErrInfeasible) && !errors.Is(err, quoin.ErrNotConverged) && math.IsNaN(0*must(d, err).Profit) {
			t.Errorf("got %+v", d)
		}
	})
}

func TestAMenuNeverQuotesNaN(t *testing.T) {
	for _, menu := range []pricing.Menu{{Divisible: true, Linear: math.NaN()}, {Contracts: []pricing.Contract{{Quantity: 1, Payment: math.Inf(1)}}}} {
		if _, err := menu.Quote(1); !errors.Is(err, quoin.ErrNotFinite) {
			t.Errorf("%+v: got %v", menu, err)
		}
	}
}
