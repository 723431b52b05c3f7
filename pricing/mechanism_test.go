package pricing_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

// pick returns a refusal now and then, and otherwise any offer.
func pick(menu pricing.Menu, rng *rand.Rand) pricing.Contract {
	switch {
	case rng.IntN(8) == 0:
	case menu.Divisible:
		return must(menu.Quote(rng.Float64()))
	case len(menu.Contracts) > 0:
		return menu.Contracts[rng.IntN(len(menu.Contracts))]
	}
	return pricing.Contract{}
}

func TestRoundAllocatesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, rule := range allRules {
		seller := build(t, geometric(0.5, 1e6), pricing.MechanismOptions{Rule: rule, Values: evenly(5)})
		testenv.NoAllocs(t, func() {
			for range 50 {
				if err := seller.Choose(pick(must(seller.Menu()), rng)); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestSavedSellerPlaysOnAndFailuresChangeNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	discounts := []*pricing.Discount{
		geometric(0.5, 200), must(pricing.NewHyperbolicDiscount(2, 30)),
		must(pricing.NewDiscount([]float64{4, 2, 2, 1})), must(pricing.NewQuasiHyperbolicDiscount(0.6, 0.3, 90)),
	}
	for _, d := range discounts {
		for _, rule := range allRules {
			seller := build(t, d, pricing.MechanismOptions{Rule: rule, MaxValue: 7, Values: evenly(5)})
			for round := range d.Rounds() + 1 {
				saved := must(seller.MarshalBinary())
				invalid := []pricing.Contract{{Quantity: 1, Payment: 8}, {Quantity: 2}, {Quantity: math.NaN()}, {Payment: -1}}
				if round == d.Rounds() {
					invalid = append(invalid, pricing.Contract{})
				}
				for _, c := range invalid {
					if seller.Choose(c) == nil || !bytes.Equal(saved, must(seller.MarshalBinary())) {
						t.Fatalf("%v, %v: round %d accepted %v, or changed", rule, d, round, c)
					}
				}
				var restored pricing.Mechanism
				if err := restored.UnmarshalBinary(saved); err != nil {
					t.Fatalf("%v, %v, round %d: %v", rule, d, round, err)
				}
				if round < d.Rounds() {
					c := pick(must(seller.Menu()), rng)
					if err := errors.Join(seller.Choose(c), restored.Choose(c)); err != nil || seller.StateKey() != restored.StateKey() {
						t.Fatalf("%v, %v: the copy differs in round %d (%v)", rule, d, round, err)
					}
				}
			}
		}
	}
}

func TestSpentBudgetLeavesSellerUnchanged(t *testing.T) {
	seller := build(t, geometric(0.9, 1e4), pricing.MechanismOptions{})
	before := must(seller.MarshalBinary())
	for _, exhaustive := range []bool{false, true} {
		_, err := pricing.BestResponse(t.Context(), seller, geometric(0.95, 1e4), 0.7, &pricing.BuyerOptions{MaxNodes: 20, Exhaustive: exhaustive})
		if !errors.Is(err, quoin.ErrNotConverged) || !bytes.Equal(before, must(seller.MarshalBinary())) {
			t.Errorf("exhaustive %v: %v, want the budget to run out and nothing to change", exhaustive, err)
		}
	}
}

func TestDiscountSums(t *testing.T) {
	for _, d := range []*pricing.Discount{
		geometric(0.9, 70), geometric(1-1e-12, 500), must(pricing.NewQuasiHyperbolicDiscount(0.6, 0.9, 50)), must(pricing.NewHyperbolicDiscount(1, 1e4)),
	} {
		var left, patience float64
		for round := d.Rounds() - 1; round >= 0; round-- {
			left += d.Weight(round)
			patience = max(patience, left/d.Weight(round))
		}
		near(t, fmt.Sprint("total of ", d), d.Total(), left, 1e-11*left)
		near(t, fmt.Sprint("patience of ", d), d.Patience(), patience, 1e-11*patience)
	}
	near(t, "quasi-hyperbolic weight", must(pricing.NewQuasiHyperbolicDiscount(0.6, 0.9, 50)).Weight(2), 0.486, 1e-15)
}
