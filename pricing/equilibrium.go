package pricing

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// An Equilibrium is how the creators in a [Contest] play. Each draws her effort
// at random, cheaper types above dearer ones, and none can do better. It is
// safe for concurrent use.
type Equilibrium struct {
	// Rewards and Efforts hold what each rank earns, and its expected effort.
	Rewards, Efforts []float64

	// Utilities holds the expected reward less cost, for each of Contest.Costs.
	Utilities []float64

	// DeviationGain is the most that any type gains by another effort, among 257
	// that were tried against CDF. It is 0 but for rounding.
	DeviationGain float64

	law      *rankLaw
	strata   []stratum
	exponent float64
	prizes   []float64 // rewards above the last rank's

	// The expected prize, and effort^exponent, at each stratum's low end and at 1.
	startPrizes, startPowers []float64
}

// Equilibrium returns the symmetric equilibrium, which is in closed form: within
// a type, the cost of more effort equals the reward that it is expected to add.
func (c *Contest) Equilibrium(ctx context.Context) (*Equilibrium, error) {
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return nil, err
	}
	ranks := len(c.Clicks)
	e := &Equilibrium{
		Rewards: c.rewards(), Efforts: make([]float64, ranks),
		law: newRankLaw(ranks), strata: c.strata(), exponent: c.exponent(),
		startPrizes: []float64{0}, startPowers: []float64{0},
	}
	e.prizes, e.Utilities = slices.Clone(e.Rewards), make([]float64, len(e.strata))
	floats.AddConst(-e.Rewards[ranks-1], e.prizes)
	chances := make([]float64, ranks)
	for j, s := range e.strata {
		e.Utilities[s.index] = e.Rewards[ranks-1] + e.startPrizes[j] - s.cost*e.startPowers[j]
		for i := range e.law.nodes {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			quantile, weight := e.law.node(s, i)
			e.law.chances(chances, quantile)
			effort := math.Pow(e.power(j, floats.Dot(chances, e.prizes)), 1/e.exponent)
			floats.AddScaled(e.Efforts, float64(ranks)*weight*effort, chances)
		}
		prize := e.law.expect(e.prizes, s.high)
		e.startPrizes, e.startPowers = append(e.startPrizes, prize), append(e.startPowers, e.power(j, prize))
	}
	if err := e.tryDeviations(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

// power returns the effort^exponent with which stratum j expects a prize.
func (e *Equilibrium) power(j int, prize float64) float64 {
	return e.startPowers[j] + max(0, prize-e.startPrizes[j])/e.strata[j].cost
}

func (e *Equilibrium) tryDeviations(ctx context.Context) error {
	const steps = 256
	for step := range steps + 1 {
		if err := ctx.Err(); err != nil {
			return err
		}
		effort := e.quantile(1) * float64(step) / steps
		reward := e.law.expect(e.Rewards, e.cdf(effort))
		for _, s := range e.strata {
			e.DeviationGain = max(e.DeviationGain, reward-s.cost*math.Pow(effort, e.exponent)-e.Utilities[s.index])
		}
	}
	return nil
}

func (e *Equilibrium) check() error {
	if e == nil || e.law == nil {
		return unbuilt("Equilibrium")
	}
	return nil
}

// Quantile returns the effort that a share p of all creators stay below.
func (e *Equilibrium) Quantile(p float64) (float64, error) {
	if err := cmp.Or(e.check(), checkShare(pkg, "p", p)); err != nil {
		return 0, err
	}
	return e.quantile(p), nil
}

func (e *Equilibrium) quantile(p float64) float64 {
	j := sort.Search(len(e.strata)-1, func(j int) bool { return e.strata[j].high >= p })
	return math.Pow(e.power(j, e.law.expect(e.prizes, p)), 1/e.exponent)
}

// CDF returns the share of all creators whose effort is at most the given one.
func (e *Equilibrium) CDF(effort float64) (float64, error) {
	if err := cmp.Or(e.check(), check.Finite(pkg, "effort", effort)); err != nil || effort < 0 {
		return 0, err
	}
	return e.cdf(effort), nil
}

func (e *Equilibrium) cdf(effort float64) float64 {
	power := math.Pow(effort, e.exponent)
	j := sort.Search(len(e.strata), func(j int) bool { return e.startPowers[j+1] > power })
	if j == len(e.strata) {
		return 1
	}
	shortfall := func(p float64) float64 { return power - e.power(j, e.law.expect(e.prizes, p)) }
	return numeric.Crossing(shortfall, e.strata[j].low, e.strata[j].high, 1e-15)
}

// Sample fills dst with efforts of the type whose cost is Contest.Costs[costType].
// If src is nil, a fresh source is used.
func (e *Equilibrium) Sample(dst []float64, costType int, src rand.Source) error {
	if err := e.check(); err != nil {
		return err
	}
	if err := check.Within(pkg, "costType", costType, 0, len(e.strata)-1); err != nil {
		return err
	}
	s := e.strata[slices.IndexFunc(e.strata, func(s stratum) bool { return s.index == costType })]
	rng := parallel.NewSeed(src).Stream(0)
	for i := range dst {
		dst[i] = e.quantile(s.low + (s.high-s.low)*rng.Float64())
	}
	return nil
}
