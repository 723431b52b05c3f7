package pricing_test

import (
	"fmt"
	"math"
	"math/big"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

var allRules = []pricing.Rule{pricing.Tariff, pricing.Phased, pricing.PRRFES, pricing.PFS, pricing.Monotone, pricing.FastSearch, pricing.Minimax}

func geometric(factor float64, rounds int64) *pricing.Discount {
	return must(pricing.NewGeometricDiscount(factor, rounds))
}

func build(t *testing.T, d *pricing.Discount, opts pricing.MechanismOptions) *pricing.Mechanism {
	return must(pricing.NewMechanism(t.Context(), d, &opts))
}

func goldenValues() []float64 {
	values := []float64{1}
	for i := range 200 {
		values = append(values, math.Mod(float64(i+1)*0.6180339887498949, 1))
	}
	return values
}

func TestRegretTable(t *testing.T) {
	rows := testenv.JSON[struct{ Rows []map[string]float64 }](t, "testdata/regret_table.json").Rows
	if len(rows) != 25 {
		t.Fatalf("%d rows, want 25", len(rows))
	}
	var worst float64
	for i, row := range rows {
		if testing.Short() && i%6 != 0 {
			continue
		}
		d := geometric(row["gamma"], int64(row["T"]))
		row["minimax"] = row["minimax_grid100"]
		for _, rule := range allRules {
			values := goldenValues()
			if rule == pricing.Minimax {
				values = evenly(100)
			}
			seller := build(t, d, pricing.MechanismOptions{Rule: rule, Strictness: new(0.0)})
			got, want := must(pricing.WorstRegret(t.Context(), seller, d, values, nil)).Regret, row[rule.String()]
			near(t, fmt.Sprint(rule, ", ", d), got, want, 1e-6*want)
			worst = max(worst, math.Abs(got/want-1))
			if bound, ok := seller.RegretBound(); ok && got > bound*(1+1e-9) {
				t.Errorf("%v, %v: regret %v is over its bound %v", rule, d, got, bound)
			}
		}
	}
	t.Logf("greatest relative error %.2g", worst)
}

func TestRevenueOnAuctionBids(t *testing.T) {
	var values []float64
	for _, row := range realRows(t, "ebay_max_bids.csv") {
		if row[0] == "palm" {
			values = append(values, parse(row[2]))
		}
	}
	for factor, shares := range map[float64][]float64{
		0.9:  {0.9985, 0.9936, 0.9846, 0.9702, 0.9537, 0.0948},
		0.99: {0.9848, 0.9076, 0.7353, 0.6909, 0.8528, 0.0058},
	} {
		d := geometric(factor, 1e4)
		for i, want := range shares {
			seller := build(t, d, pricing.MechanismOptions{Rule: allRules[i], MaxValue: 300, Strictness: new(0.0)})
			res := must(pricing.WorstRegret(t.Context(), seller, d, values, nil))
			near(t, fmt.Sprint(allRules[i], ", ", d), floats.Sum(res.Revenues)/floats.Sum(values)/1e4, want, 5e-5)
		}
	}
}

func TestWorstRegretBetweenValues(t *testing.T) {
	for _, c := range []struct {
		opts   pricing.MechanismOptions
		rounds int64
		want   *big.Rat
	}{
		{pricing.MechanismOptions{}, 10, big.NewRat(7113, 1024)},
		{pricing.MechanismOptions{Rule: pricing.PRRFES, Penalty: 2}, 12, big.NewRat(439, 64)},
		{pricing.MechanismOptions{Rule: pricing.PFS, Penalty: 3}, 16, big.NewRat(4551, 896)},
	} {
		if testing.Short() && c.opts.Rule != pricing.PRRFES {
			continue
		}
		d := geometric(0.5, c.rounds)
		res := must(pricing.WorstRegret(t.Context(), build(t, d, c.opts), d, []float64{0, 1}, &pricing.BuyerOptions{Between: true}))
		if res.ExactRegret.Cmp(c.want) != 0 || c.opts.Rule == pricing.PRRFES && res.Value != 233.0/256 {
			t.Errorf("%v: regret %v at %v, want %v", c.opts.Rule, res.ExactRegret, res.ExactValue, c.want)
		}
	}
}

func TestWrongDiscount(t *testing.T) {
	phased := build(t, geometric(0.9, 1e4), pricing.MechanismOptions{})
	for _, c := range []struct{ factor, want, tolerance float64 }{{0.5, 59.07, 0.005}, {0.8, 59.50, 0.005}, {0.93, 1969, 0.5}} {
		got := must(pricing.WorstRegret(t.Context(), phased, geometric(c.factor, 1e4), goldenValues(), nil)).Regret
		near(t, fmt.Sprint("phased against ", c.factor), got, c.want, c.tolerance)
	}
	prrfes := build(t, geometric(0.9, 1e4), pricing.MechanismOptions{Rule: pricing.PRRFES})
	near(t, "PRRFES against 0.93", must(pricing.WorstRegret(t.Context(), prrfes, geometric(0.93, 1e4), goldenValues(), nil)).Regret, 161, 0.5)

	tariff := build(t, geometric(0.9, 1000), pricing.MechanismOptions{Rule: pricing.Tariff, Strictness: new(0.0)})
	near(t, "tariff against 0.89", must(pricing.BestResponse(t.Context(), tariff, geometric(0.89, 1000), 0.7, nil)).Regret, 695.5, 0.05)
}

func TestPhasedBound(t *testing.T) {
	for factor, want := range map[float64]float64{0.5: 10.16, 0.8: 28.78, 0.9: 65.98, 0.95: 148.27, 0.99: 932.10} {
		bound, _ := build(t, geometric(factor, 1e4), pricing.MechanismOptions{}).RegretBound()
		near(t, fmt.Sprint("bound at ", factor), bound, want, 0.005)
	}
}

func TestLongestHorizon(t *testing.T) {
	d := geometric(0.9, 1e12)
	for _, rule := range allRules {
		seller := build(t, d, pricing.MechanismOptions{Rule: rule, Values: evenly(10)})
		res := must(pricing.WorstRegret(t.Context(), seller, d, evenly(10), nil))
		if bound, ok := seller.RegretBound(); res.Regret <= 0 || ok && res.Regret > bound*(1+1e-9) {
			t.Errorf("%v: regret %v, bound %v", rule, res.Regret, bound)
		}
	}
}

func TestMinimaxMatchesLinearProgram(t *testing.T) {
	type reference struct {
		Name                  string
		Discounts, Valuations []float64
		Regret                float64 `json:"minimax_regret"`
	}
	var worst float64
	for _, c := range testenv.JSON[struct{ Cases []reference }](t, "testdata/minimax_lp.json").Cases {
		d := must(pricing.NewDiscount(c.Discounts))
		seller := build(t, d, pricing.MechanismOptions{Rule: pricing.Minimax, Values: c.Valuations})
		got, _ := seller.RegretBound()
		near(t, c.Name, got, c.Regret, 1e-8)
		worst = max(worst, math.Abs(got-c.Regret))
		direct := must(pricing.Reveal(t.Context(), seller, d, c.Valuations, nil))
		if in := must(direct.Check(t.Context(), d, nil)); !in.Compatible {
			t.Errorf("%s: %+v", c.Name, in)
		}
		for _, value := range c.Valuations {
			r := must(pricing.BestResponse(t.Context(), seller, d, value, nil))
			replay(t, seller, d, value, r)
			searched := must(pricing.BestResponse(t.Context(), seller, d, value, &pricing.BuyerOptions{Exhaustive: true}))
			near(t, c.Name+" utility", r.Utility, searched.Utility, 1e-12)
		}
	}
	t.Logf("greatest error %.2g", worst)
}

func TestMinimaxOnLargeGrids(t *testing.T) {
	regret := func(d *pricing.Discount, values int) float64 {
		bound, _ := build(t, d, pricing.MechanismOptions{Rule: pricing.Minimax, Values: evenly(values)}).RegretBound()
		return bound
	}
	near(t, "no discount", regret(geometric(1, 100), 100), 36.474, 5e-4)
	near(t, "10 values", regret(geometric(0.9, 5000), 10), 6.0725, 5e-5)
	if got := regret(must(pricing.NewHyperbolicDiscount(1, 1e4)), 20); got < 700 {
		t.Errorf("hyperbolic regret %v, want hundreds although the total weight is under 10", got)
	}
	testenv.Long(t)
	near(t, "200 values", regret(geometric(0.9, 5000), 200), 7.4559, 5e-5)
	near(t, "400 values", regret(geometric(0.9, 5000), 400), 7.5209, 5e-5)
	if got := regret(geometric(0.9, 20000), 1200); got < 7.5209 || got > 9.5 {
		t.Errorf("regret %v where the lowest quantity underflows, want between 7.52 and 9.5", got)
	}
}
