package pricing_test

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

// replay plays a response through the online seller, and adds it up again.
func replay(t reporter, seller pricing.Seller, d *pricing.Discount, value float64, r *pricing.Response) {
	t.Helper()
	seller = seller.Clone()
	var utility, revenue float64
	var round int64
	for _, run := range r.Path {
		for range run.Rounds {
			if err := seller.Choose(run.Contract); err != nil {
				t.Errorf("replay: %v", err)
				return
			}
			utility += d.Weight(round) * (value*run.Quantity - run.Payment)
			revenue += run.Payment
			round++
		}
	}
	near(t, "replayed rounds", float64(round), float64(d.Rounds()), 0)
	near(t, "replayed utility", utility, r.Utility, 1e-9)
	near(t, "replayed regret", float64(round)*value-revenue, r.Regret, 1e-9*max(1, revenue))
	near(t, "replayed revenue", revenue, r.Revenue, 1e-9*max(1, revenue))
}

func TestBestResponseMatchesReference(t *testing.T) {
	type reference struct {
		Seller           string
		T, R             int64
		V, Beta, Revenue float64
		Factor           float64 `json:"buyer_gamma"`
		Bound            float64 `json:"seller_gamma_bound"`
		Utility          float64 `json:"buyer_utility"`
	}
	cases := testenv.JSON[struct{ Cases []reference }](t, "testdata/best_response.json").Cases
	if len(cases) != 43 {
		t.Fatalf("%d cases, want 43", len(cases))
	}
	var worst float64
	for i, c := range cases {
		d := geometric(c.Factor, c.T)
		if c.Factor == 0 {
			d = must(pricing.NewHyperbolicDiscount(1, c.T))
		}
		opts := pricing.MechanismOptions{Penalty: c.R, Markdown: c.Beta}
		for opts.Rule.String() != c.Seller {
			opts.Rule++
		}
		seller := build(t, geometric(c.Bound, c.T), opts)
		for _, route := range []pricing.BuyerOptions{{}, {Exhaustive: true}, {Exact: true}} {
			if route.Exact && i%8 != 1 || testing.Short() && (route.Exact || route.Exhaustive && i%4 != 1) {
				continue
			}
			r := must(pricing.BestResponse(t.Context(), seller, d, c.V, &route))
			what := fmt.Sprintf("case %d, exhaustive %v, exact %v: ", i, route.Exhaustive, route.Exact)
			near(t, what+"utility", r.Utility, c.Utility, 1e-9)
			near(t, what+"revenue", r.Revenue, c.Revenue, 1e-9)
			worst = max(worst, math.Abs(r.Utility-c.Utility), math.Abs(r.Revenue-c.Revenue))
			replay(t, seller, d, c.V, r)
		}
	}
	t.Logf("greatest error %.2g", worst)
}

func drawDiscount(t *rapid.T, rounds int64) *pricing.Discount {
	factor := rapid.SampledFrom([]float64{0.5, 0.1, 0.25, 0.3, 0.7, 0.75, 0.9, 1}).Draw(t, "factor")
	switch rapid.IntRange(0, 4).Draw(t, "kind") {
	case 1:
		return must(pricing.NewQuasiHyperbolicDiscount(rapid.SampledFrom([]float64{0.5, 0.125, 0.9}).Draw(t, "bias"), factor, rounds))
	case 2:
		return must(pricing.NewHyperbolicDiscount(factor*3, rounds))
	case 3:
		weights := []float64{3}
		for range rounds - 1 {
			weights = append(weights, weights[len(weights)-1]*rapid.SampledFrom([]float64{1, 0.9, 0.3}).Draw(t, "decay"))
		}
		return must(pricing.NewDiscount(weights))
	}
	return geometric(factor, rounds)
}

func TestFastRouteMatchesExhaustive(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		rounds := rapid.Int64Range(1, 22).Draw(t, "rounds")
		opts := &pricing.MechanismOptions{
			Rule:    rapid.SampledFrom(allRules[1:]).Draw(t, "rule"),
			Penalty: rapid.Int64Range(0, 4).Draw(t, "penalty"), Values: evenly(5), Patience: 2.5,
		}
		seller, d := must(pricing.NewMechanism(ctx, drawDiscount(t, rounds), opts)), drawDiscount(t, rounds)
		// Multiples of an irrational number keep clear of ties.
		value := math.Mod(float64(rapid.IntRange(1, 1000).Draw(t, "value"))*math.Phi, 1)
		fast := must(pricing.BestResponse(ctx, seller, d, value, nil))
		slow := must(pricing.BestResponse(ctx, seller, d, value, &pricing.BuyerOptions{Exhaustive: true}))
		near(t, "utility", fast.Utility, slow.Utility, 1e-12)
		if d.Weight(1) < 1 && d.Weight(rounds-1) > 1e-9 && d.String()[0] != 'l' { // equal weights make ties
			near(t, "revenue", fast.Revenue, slow.Revenue, 1e-9)
		}
		replay(t, seller, d, value, fast)
	})
}

func TestExactTiesGoToTheSeller(t *testing.T) {
	for _, rule := range []pricing.Rule{pricing.Phased, pricing.PRRFES, pricing.PFS, pricing.FastSearch, pricing.Monotone} {
		for _, factor := range []float64{0, 0.25, 0.5, 1} {
			d := geometric(factor, 12)
			seller := build(t, geometric(0.5, 12), pricing.MechanismOptions{Rule: rule, Markdown: 0.5})
			fast := must(pricing.WorstRegret(t.Context(), seller, d, evenly(16), nil))
			exact := must(pricing.WorstRegret(t.Context(), seller, d, evenly(16), &pricing.BuyerOptions{Exact: !testing.Short(), Exhaustive: true}))
			for i := range fast.Revenues {
				near(t, fmt.Sprintf("%v, %v, value %d/16", rule, d, i+1), fast.Revenues[i], exact.Revenues[i], 1e-12)
			}
		}
	}
}

// ratchet posts a price that each sale raises, up to a cap, and each refusal resets.
type ratchet struct{ sales int }

func (r *ratchet) Menu() (pricing.Menu, error) {
	return pricing.Menu{Contracts: []pricing.Contract{{Quantity: 1, Payment: 0.25 * float64(r.sales)}}}, nil
}

func (r *ratchet) Choose(c pricing.Contract) error {
	r.sales = min(r.sales+1, 3) * int(c.Quantity)
	return nil
}

func (r *ratchet) Clone() pricing.Seller { return &ratchet{r.sales} }

type keyedRatchet struct{ ratchet }

func (r *keyedRatchet) Clone() pricing.Seller { return &keyedRatchet{r.ratchet} }
func (r *keyedRatchet) StateKey() string      { return strconv.Itoa(r.sales) }

func TestOwnSeller(t *testing.T) {
	d := geometric(0.8, 12)
	var best float64
	for plan := range 1 << 12 {
		var seller ratchet
		var utility float64
		for round := range int64(12) {
			c := must(must(seller.Menu()).Quote(float64(plan >> round & 1)))
			utility += d.Weight(round) * (0.7*c.Quantity - c.Payment)
			_ = seller.Choose(c)
		}
		best = max(best, utility)
	}
	for _, seller := range []pricing.Seller{&ratchet{}, &keyedRatchet{}} {
		near(t, "utility", must(pricing.BestResponse(t.Context(), seller, d, 0.7, nil)).Utility, best, 1e-12)
	}

	// She buys twice and refuses once, also in rounds whose weight has underflowed.
	long := geometric(0.8, 30000)
	near(t, "revenue", must(pricing.BestResponse(t.Context(), &keyedRatchet{}, long, 0.7, nil)).Revenue, 2500, 1)
	if _, err := pricing.BestResponse(t.Context(), &ratchet{}, long, 0.7, &pricing.BuyerOptions{MaxNodes: 1000}); !errors.Is(err, quoin.ErrNotConverged) {
		t.Errorf("without a key: %v, want the budget to run out", err)
	}
}

func TestMyopicBuyerBuysInEveryRound(t *testing.T) {
	seller := build(t, geometric(0.5, 9), pricing.MechanismOptions{Rule: pricing.Monotone, Markdown: 0.5})
	for _, opts := range []*pricing.BuyerOptions{nil, {Exhaustive: true}, {Exact: true}} {
		near(t, "revenue", must(pricing.BestResponse(t.Context(), seller, geometric(0, 9), 0.6, opts)).Revenue, 8*0.5, 0)
	}
}

func TestWorthlessGood(t *testing.T) {
	for _, d := range []*pricing.Discount{geometric(0.9, 500), geometric(1, 8), geometric(0.5, 1), must(pricing.NewHyperbolicDiscount(1, 30))} {
		for _, rule := range allRules {
			seller := build(t, d, pricing.MechanismOptions{Rule: rule, Values: evenly(4)})
			r := must(pricing.BestResponse(t.Context(), seller, d, 0, nil))
			if r.Utility != 0 || r.Regret != 0 {
				t.Errorf("%v, %v: %+v, want no utility and no regret", rule, d, r)
			}
			replay(t, seller, d, 0, r)
		}
	}
}
