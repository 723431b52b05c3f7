package pricing_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

// The second case has tied rewards.
func TestEquilibriumMatchesReference(t *testing.T) {
	type reference struct {
		Rewards   []float64
		Types     [][2]float64 `json:"types_prob_cost"`
		Beta      float64
		Quantiles map[string]float64 `json:"effort_at_quantile"`
		Efforts   []float64          `json:"expected_effort_by_rank"`
	}
	for _, c := range testenv.JSON[struct{ Cases []reference }](t, "testdata/creators.json").Cases {
		contest := pricing.Contest{Clicks: c.Rewards, Exponent: c.Beta}
		for _, kind := range slices.Backward(c.Types) {
			contest.Probabilities, contest.Costs = append(contest.Probabilities, kind[0]), append(contest.Costs, kind[1])
		}
		e := must(contest.Equilibrium(t.Context()))
		near(t, "efforts", floats.Distance(e.Efforts, c.Efforts, math.Inf(1)), 0, 1e-10)
		near(t, "deviation gain", e.DeviationGain, 0, 1e-12)
		near(t, "utility of the costliest", e.Utilities[len(c.Types)-1], c.Rewards[len(c.Rewards)-1], 1e-15)
		t.Logf("error %.2g, deviation gain %.2g", floats.Distance(e.Efforts, c.Efforts, math.Inf(1)), e.DeviationGain)
		for p, effort := range c.Quantiles {
			near(t, "quantile "+p, must(e.Quantile(parse(p))), effort, 1e-12)
			near(t, "CDF", must(e.CDF(effort)), parse(p), 1e-9)
		}
		var mean float64
		draws := make([]float64, 20000)
		for kind, probability := range contest.Probabilities {
			if err := e.Sample(draws, kind, rand.NewPCG(1, 1)); err != nil {
				t.Fatal(err)
			}
			mean += probability * stat.Mean(draws, nil)
		}
		near(t, "mean of samples", mean, stat.Mean(c.Efforts, nil), 0.008)
	}
}

func TestEqualRewardsGiveNoEffort(t *testing.T) {
	e := must((&pricing.Contest{Clicks: []float64{2, 2, 2}, Costs: []float64{1, 3}, Exponent: 2}).Equilibrium(t.Context()))
	near(t, "effort", floats.Sum(e.Efforts), 0, 0)
	near(t, "CDF at 0", must(e.CDF(0)), 1, 0)
	near(t, "deviation gain", e.DeviationGain, 0, 1e-15)
}

func harmonic(n int, total float64) []float64 {
	shares := make([]float64, n)
	for i := range shares {
		shares[i] = 1 / float64(i+1)
	}
	return floats.ScaleTo(shares, total/floats.Sum(shares), shares)
}

func TestManyCreatorsSpendAllPrizes(t *testing.T) {
	clicks := harmonic(2000, 1)
	e := must((&pricing.Contest{Clicks: clicks}).Equilibrium(t.Context()))
	near(t, "total cost", floats.Sum(e.Efforts), 1-2000*clicks[1999], 1e-9)
	near(t, "deviation gain", e.DeviationGain, 0, 1e-8)
}

func TestContestTable(t *testing.T) {
	for _, row := range []struct {
		costs, probabilities []float64
		value                float64
		want                 []float64
	}{
		{nil, nil, 2, []float64{0.036719, 0.028654, 0.032052, 0.028654, 0.032052}},
		{nil, nil, 10, []float64{0.183595, 0.143268, 0.160258, 0.165702, 0.175702}},
		{[]float64{2, 0.5}, []float64{0.7, 0.3}, 10, []float64{0.193282, 0.160645, 0.186178, 0.244024, 0.254024}},
	} {
		c := pricing.Contest{Clicks: harmonic(10, 0.15), Costs: row.costs, Probabilities: row.probabilities, Exponent: 2}
		worth := harmonic(10, 0.15*row.value)
		neither := pricing.ContestOptions{KeepCitations: true, KeepPay: true}
		for i, opts := range []pricing.ContestOptions{neither, neither, {KeepPay: true}, {KeepCitations: true}, {}} {
			d := must(c.Design(t.Context(), worth, &opts))
			near(t, fmt.Sprint("profit in column ", i), d.Profit, row.want[i], 1e-6)
			if i == 4 && row.costs != nil {
				near(t, "top share", d.CitationShares[0], 1, 1e-6)
				near(t, "top pay", d.Pay[0], 0.1687, 5e-5)
			}
			c.Clicks, c.Citations, worth = harmonic(10, 0.08), 0.01, harmonic(10, 0.08*row.value)
			worth[0] += 0.056 * row.value
		}
	}
}

func TestDesignBeatsRandomDesigns(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		n, rng := rapid.IntRange(2, 20).Draw(t, "creators"), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
		falling := func(total float64) []float64 {
			xs, steepness := make([]float64, n), 6*rng.Float64()
			for i := range xs {
				xs[i] = math.Pow(rng.Float64(), steepness)
			}
			slices.Sort(xs)
			slices.Reverse(xs)
			return floats.ScaleTo(xs, total/floats.Sum(xs), xs)
		}
		amount := func(name string) float64 { return rapid.SampledFrom([]float64{1, 0, 0.01, 300}).Draw(t, name) }
		c := pricing.Contest{
			Clicks: falling(amount("clicks")), Citations: amount("citations"), Costs: []float64{1, 0.1 + rng.Float64()},
			Exponent: rapid.SampledFrom([]float64{2, 1, 1.3, 5}).Draw(t, "exponent"),
		}
		worth, opts := falling(amount("worth")), &pricing.ContestOptions{}
		if c.Exponent == 1 || rapid.Bool().Draw(t, "capped") {
			opts.MaxPay = new(amount("cap"))
		}
		d, err := c.Design(ctx, worth, opts)
		if err != nil {
			t.Fatal(err)
		}
		spend := 2 * rng.Float64() * (floats.Sum(d.Pay) + 0.01)
		if opts.MaxPay != nil {
			near(t, "pay over the cap", max(0, floats.Sum(d.Pay)-*opts.MaxPay), 0, 1e-9)
			spend = min(spend, *opts.MaxPay)
		}
		c.CitationShares, c.Pay = falling(1), falling(spend)
		for _, share := range []float64{0, 0.99} {
			for i := range n {
				c.CitationShares[i] = (1-share)*c.CitationShares[i] + share*d.CitationShares[i]
				c.Pay[i] = (1-share)*c.Pay[i] + share*d.Pay[i]
			}
			if other := floats.Dot(worth, must(c.Equilibrium(ctx)).Efforts) - floats.Sum(c.Pay); other > d.Profit+1e-6*(1e-9+d.Profit+spend) {
				t.Errorf("profit %v is beaten by %v", d.Profit, other)
			}
		}
	})
}

func TestDesignNeedNotBeWinnerTakeAll(t *testing.T) {
	c := pricing.Contest{Clicks: make([]float64, 60), Citations: 1, Exponent: 3}
	if d := must(c.Design(t.Context(), slices.Repeat([]float64{1}, 60), &pricing.ContestOptions{KeepPay: true})); d.CitationShares[0] > 0.5 {
		t.Errorf("the top rank gets %v, though all effort counts and is ever dearer", d.CitationShares[0])
	}
	c.Exponent = 1
	if _, err := c.Design(t.Context(), harmonic(60, 100), nil); !errors.Is(err, quoin.ErrInfeasible) {
		t.Errorf("got %v, want pay to be unbounded", err)
	}
}
