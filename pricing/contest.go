package pricing

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/quoin/quoin/internal/check"
)

const (
	maxCreators     = 2000
	maxContestCells = 20_000 // creators × types
)

// A Contest is a page of search results that creators compete for. Each chooses
// an effort x, at a private cost g·x^Exponent, and the greatest effort ranks
// first. Rank i earns
//
//	Clicks[i] + Citations·CitationShares[i] + Pay[i].
//
// No slice by rank may increase. There may be 2 to 2000 creators, and creators
// times types of cost may be at most 20,000. The methods only read a Contest,
// so they may run concurrently.
type Contest struct {
	// Clicks holds what each rank earns from the ordinary results, best first.
	// There are as many creators as ranks.
	Clicks []float64

	// Citations is what the links in an AI overview earn in all. CitationShares
	// divides that among the ranks, and sums to 1. Nil means evenly.
	Citations      float64
	CitationShares []float64

	// Pay is what the platform pays each rank. Nil means nothing.
	Pay []float64

	// Costs lists the values of g, one for each type of creator, and
	// Probabilities how common each is. Nil means one type with g = 1, and equal
	// probabilities.
	Costs, Probabilities []float64

	// Exponent, in [1, 100], is how fast cost grows with effort. The default is 1.
	Exponent float64
}

func (c *Contest) check() error {
	if err := check.NotNil(pkg, "Contest", c); err != nil {
		return err
	}
	ranks, types := len(c.Clicks), len(orOnes(c.Costs, 1))
	byRank := func(name string, xs []float64) error {
		return cmp.Or(checkOptional(name, xs, ranks, checkAmount), checkNonincreasing(name, xs))
	}
	return cmp.Or(
		check.NotEmpty(pkg, "Clicks", ranks),
		check.AtLeast(pkg, "the number of Clicks", ranks, 2),
		check.Limit(pkg, "the number of Clicks", maxCreators, ranks),
		check.NotEmpty(pkg, "Costs", types),
		check.Limit(pkg, "creators × types", maxContestCells, ranks, types),
		byRank("Clicks", c.Clicks),
		checkAmount(pkg, "Citations", c.Citations),
		byRank("CitationShares", c.CitationShares),
		checkSumsToOne("CitationShares", c.CitationShares),
		byRank("Pay", c.Pay),
		check.Each(pkg, "Costs", c.Costs, checkScale),
		checkOptional("Probabilities", c.Probabilities, types, checkScale),
		checkSumsToOne("Probabilities", c.Probabilities),
		check.Within(pkg, "Exponent", c.exponent(), 1, 100),
	)
}

func (c *Contest) exponent() float64 { return cmp.Or(c.Exponent, 1) }

func (c *Contest) rewards() []float64 {
	rewards := slices.Clone(c.Clicks)
	floats.AddScaled(rewards, c.Citations, normalized(c.CitationShares, len(rewards)))
	if c.Pay != nil {
		floats.Add(rewards, c.Pay)
	}
	return rewards
}

// A stratum is the range of quantiles of effort that one type plays.
type stratum struct {
	index           int // in Contest.Costs
	cost, low, high float64
}

// strata lays the types along [0, 1], costliest first.
func (c *Contest) strata() []stratum {
	costs := orOnes(c.Costs, 1)
	strata := make([]stratum, len(costs))
	for i, probability := range normalized(c.Probabilities, len(costs)) {
		strata[i] = stratum{index: i, cost: costs[i], high: probability}
	}
	slices.SortStableFunc(strata, func(a, b stratum) int { return cmp.Compare(b.cost, a.cost) })
	for i := 1; i < len(strata); i++ {
		strata[i].low = strata[i-1].high
		strata[i].high = min(1, strata[i].low+strata[i].high)
	}
	strata[len(strata)-1].high = 1
	return strata
}

// A rankLaw knows how a quantile of effort turns into a rank, and how to
// integrate over quantiles.
type rankLaw struct {
	logWays        []float64 // log C(n−1, i)
	nodes, weights []float64 // on [0, 1]
}

func newRankLaw(creators int) *rankLaw {
	// A rank's law is about 1/√n wide.
	size := max(96, int(16*math.Sqrt(float64(creators))))
	r := &rankLaw{make([]float64, creators), make([]float64, size), make([]float64, size)}
	for i := range r.logWays {
		r.logWays[i] = combin.LogGeneralizedBinomial(float64(creators-1), float64(i))
	}
	// Effort rises like a root from a stratum's low end, which u = s² smooths out.
	quad.Legendre{}.FixedLocations(r.nodes, r.weights, 0, 1)
	for i, s := range r.nodes {
		r.nodes[i], r.weights[i] = s*s, 2*s*r.weights[i]
	}
	return r
}

// node returns the i-th quantile of a stratum, and its weight.
func (r *rankLaw) node(s stratum, i int) (quantile, weight float64) {
	return s.low + (s.high-s.low)*r.nodes[i], (s.high - s.low) * r.weights[i]
}

// chance returns how likely a creator at a quantile is to take a rank.
func (r *rankLaw) chance(rank int, logQuantile, logRest float64) float64 {
	logChance := r.logWays[rank]
	if rank > 0 {
		logChance += float64(rank) * logRest
	}
	if beaten := len(r.logWays) - 1 - rank; beaten > 0 {
		logChance += float64(beaten) * logQuantile
	}
	if logChance < -600 { // sums of these would turn subnormal
		return 0
	}
	return math.Exp(logChance)
}

// chances fills dst with the chance of each rank.
func (r *rankLaw) chances(dst []float64, quantile float64) {
	logQuantile, logRest := math.Log(quantile), math.Log1p(-quantile)
	for rank := range dst {
		dst[rank] = r.chance(rank, logQuantile, logRest)
	}
}

// expect returns the mean of a quantity by rank.
func (r *rankLaw) expect(byRank []float64, quantile float64) (mean float64) {
	logQuantile, logRest := math.Log(quantile), math.Log1p(-quantile)
	for rank, x := range byRank {
		mean += x * r.chance(rank, logQuantile, logRest)
	}
	return mean
}
