package pricing_test

import (
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoin/quoin/pricing"
)

func TestTariffFigures(t *testing.T) {
	d := geometric(0.5, 3)
	r := must(pricing.BestResponse(t.Context(), build(t, d, pricing.MechanismOptions{Rule: pricing.Tariff, Strictness: new(0.0)}), d, 0.6, nil))
	for i, want := range []pricing.Contract{{Quantity: 0.3, Payment: 0.0257143}, {Quantity: 1, Payment: 0.3142857}, {Quantity: 1, Payment: 0.5285714}} {
		near(t, "quantity", r.Path[i].Quantity, want.Quantity, 1e-12)
		near(t, "payment", r.Path[i].Payment, want.Payment, 5e-8)
	}
	for strictness, want := range map[float64]float64{0: 4.49468, 0.01: 4.51682, 0.5: 5.60137} {
		bound, _ := build(t, geometric(0.8, 40), pricing.MechanismOptions{Rule: pricing.Tariff, Strictness: &strictness}).RegretBound()
		near(t, fmt.Sprint("regret at strictness ", strictness), bound, want, 5e-6)
	}
}

func TestNoDiscount(t *testing.T) {
	d := geometric(1, 8)
	near(t, "total", d.Total(), 8, 0)
	near(t, "patience", d.Patience(), 8, 0)
	seller := build(t, d, pricing.MechanismOptions{Rule: pricing.Tariff, Strictness: new(0.0)})
	near(t, "regret", must(pricing.WorstRegret(t.Context(), seller, d, evenly(10), nil)).Regret, 4, 1e-12)
}

func TestTariffPricesSurviveUnderflow(t *testing.T) {
	d := geometric(0.5, 5000)
	seller := build(t, d, pricing.MechanismOptions{Rule: pricing.Tariff, MaxValue: 300})
	for _, value := range []float64{1e-9, 37, 300} {
		r := must(pricing.BestResponse(t.Context(), seller, d, value, nil))
		replay(t, seller, d, value, r)
		near(t, "last price", r.Path[len(r.Path)-1].Payment, value, 1e-12*value)
	}
}

// No start, quantity and exit that is played online may beat the best response.
func TestTariffResponseBeatsEveryPlan(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		rounds := rapid.Int64Range(1, 9).Draw(t, "rounds")
		d := drawDiscount(t, rounds)
		opts := &pricing.MechanismOptions{Rule: pricing.Tariff, Strictness: new(rapid.SampledFrom([]float64{0, 0.01, 0.5}).Draw(t, "strictness"))}
		seller := must(pricing.NewMechanism(ctx, d, opts))
		if rapid.Bool().Draw(t, "wrong") {
			d = drawDiscount(t, rounds)
		}
		value := math.Mod(float64(rapid.IntRange(1, 1000).Draw(t, "value"))*math.Phi, 1)
		r := must(pricing.BestResponse(ctx, seller, d, value, nil))
		replay(t, seller, d, value, r)
		for start := range rounds {
			for _, quantity := range evenly(20) {
				s, utility := seller.Clone(), 0.0
				for round := range rounds {
					wanted := 0.0
					if round == start {
						wanted = quantity
					} else if round > start {
						wanted = 1
					}
					c := must(must(s.Menu()).Quote(wanted))
					utility += d.Weight(round) * (value*c.Quantity - c.Payment)
					if err := s.Choose(c); err != nil || utility > r.Utility+1e-12 {
						t.Fatalf("buying %v in round %d gives %v, over %v (%v)", quantity, start, utility, r.Utility, err)
					}
				}
			}
		}
	})
}
