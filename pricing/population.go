package pricing

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A Population is a sample of the people whom a [Program] might serve. No result
// depends on the order of its rows, of which there may be 10⁷. The methods only
// read it, so they may run concurrently.
type Population struct {
	// Outcomes holds each person's true state, such as her income, and
	// Predictions what the program knows of it.
	Outcomes, Predictions []float64

	// Weights are survey weights, at least 0. Nil means equal.
	Weights []float64

	// Subgroup marks the rows for Program.SubgroupOnly. It may be nil.
	Subgroup []bool

	// HighIsNeedy serves the highest predictions first, not the lowest.
	HighIsNeedy bool
}

// AllocationOptions are the settings of the methods of [Population].
type AllocationOptions struct {
	// Resamples is how many bootstrap samples make the intervals. Every program in
	// a call meets the same ones. They take a byte a row each, 10⁹ at most, and
	// there may be 10⁵. The default is 200, and 0 gives no intervals.
	Resamples *int

	// Level is the confidence of the intervals. The default is 0.95.
	Level float64

	// MaxSpend is how far Compare looks for Tradeoff.Equivalent. The default is
	// ten times the spend.
	MaxSpend float64

	// Grid is how many parts SplitBudget cuts the budget in. The default is 20.
	Grid int

	// Src drives the bootstrap and Program.Missing. Nil means a fresh source.
	Src rand.Source

	// Workers is how many samples are evaluated at once. The default is GOMAXPROCS.
	Workers int

	// Progress, if not nil, is called as samples are drawn and programs tried.
	Progress func(quoin.Progress)
}

const maxPeople = 10_000_000

type person struct {
	need, predicted float64 // low is needy, whatever the caller's direction
	weight          float64
	row             int32
	subgroup        bool
}

// A study is a population made ready to try programs on. Sample 0 is the
// population itself, and the others are its bootstrap samples.
type study struct {
	opts        AllocationOptions
	seed        parallel.Seed
	sign        float64 // turns a need back into an outcome
	hasSubgroup bool
	people      []person // neediest first, in an order that only their values decide
	counts      [][]uint8
	totals      []float64 // of the weights, by sample

	places  []float64 // in the original queue; made on first use
	lottery []int     // decides who has no prediction; made on first use
	queue   *queue    // the latest, since sorting is the dear step
}

func (p *Population) check(o *AllocationOptions) error {
	if err := check.NotNil(pkg, "Population", p); err != nil {
		return err
	}
	rows := len(p.Outcomes)
	if p.Subgroup != nil && len(p.Subgroup) != rows {
		return check.Len(pkg, "Subgroup", len(p.Subgroup), rows)
	}
	return cmp.Or(
		check.NotEmpty(pkg, "Outcomes", rows),
		check.Limit(pkg, "the number of Outcomes", maxPeople, rows),
		check.Each(pkg, "Outcomes", p.Outcomes, checkNumber),
		check.Len(pkg, "Predictions", len(p.Predictions), rows),
		check.Each(pkg, "Predictions", p.Predictions, checkNumber),
		checkOptional("Weights", p.Weights, rows, checkAmount),
		check.NonNegative(pkg, "Resamples", *o.Resamples),
		check.Limit(pkg, "Resamples", 100_000, *o.Resamples),
		check.Limit(pkg, "rows × Resamples", 1e9, rows, *o.Resamples),
		checkLevel(o.Level),
		checkAmount(pkg, "MaxSpend", o.MaxSpend),
		check.NonNegative(pkg, "Grid", o.Grid),
		check.NonNegative(pkg, "Workers", o.Workers),
	)
}

func (p *Population) study(ctx context.Context, program *Program, opts *AllocationOptions) (*study, error) {
	s := &study{opts: option.OrZero(opts), sign: 1}
	s.opts.Resamples = cmp.Or(s.opts.Resamples, new(200))
	if err := cmp.Or(p.check(&s.opts), program.check(), ctx.Err()); err != nil {
		return nil, err
	}
	if s.seed, s.hasSubgroup = parallel.NewSeed(s.opts.Src), p.Subgroup != nil; p.HighIsNeedy {
		s.sign = -1
	}
	s.people = make([]person, 0, len(p.Outcomes))
	for row, weight := range orOnes(p.Weights, len(p.Outcomes)) {
		if weight > 0 {
			s.people = append(s.people, person{s.sign * p.Outcomes[row], s.sign * p.Predictions[row], weight, int32(row), s.hasSubgroup && p.Subgroup[row]})
		}
	}
	if len(s.people) == 0 {
		return nil, outOfRange("all Weights are 0")
	}
	if err := numeric.SortByKey(ctx, s.people, func(p *person) float64 { return p.need }, breakTie); err != nil {
		return nil, err
	}
	return s, s.resample(ctx)
}

func breakTie(a, b person) int {
	order := cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.predicted, b.predicted))
	switch {
	case order != 0 || a.subgroup == b.subgroup:
		return order
	case a.subgroup:
		return 1
	}
	return -1
}

func (s *study) resample(ctx context.Context) error {
	samples := 1 + *s.opts.Resamples
	s.counts, s.totals = make([][]uint8, samples), make([]float64, samples)
	loop := parallel.Loop{Workers: s.opts.Workers, Stage: "resample", Progress: s.opts.Progress}
	return loop.Run(ctx, samples, func(_, sample int) error {
		counts, rng := make([]uint8, len(s.people)), s.seed.Stream(sample)
		for i := range counts {
			if sample > 0 {
				i = rng.IntN(len(counts))
			}
			counts[i]++
		}
		var total float64
		for i, count := range counts {
			total += float64(count) * s.people[i].weight
		}
		s.counts[sample], s.totals[sample] = counts, total
		return nil
	})
}

// estimate returns a statistic of sample 0, with a percentile interval from the
// other samples. Those in which it is NaN are left out.
func (s *study) estimate(statistic func(sample int) float64) quoin.Estimate {
	e := quoin.Estimate{Value: statistic(0), Defined: true}
	if !check.IsFinite(e.Value) {
		return quoin.Estimate{}
	}
	var draws []float64
	for sample := 1; sample < len(s.counts); sample++ {
		if x := statistic(sample); !math.IsNaN(x) {
			draws = append(draws, x)
		}
	}
	if len(draws) > 0 {
		slices.Sort(draws)
		e.Level = cmp.Or(s.opts.Level, defaultLevel)
		tail := int((1 - e.Level) / 2 * float64(len(draws)-1))
		e.Lower, e.Upper = min(draws[tail], e.Value), max(draws[len(draws)-1-tail], e.Value)
	}
	return e
}
