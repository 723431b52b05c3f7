package pricing

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

// Welfare is what a [Program] achieves. A ratio is undefined where its
// denominator is 0.
type Welfare struct {
	// Mean is the benefit delivered, per head of the whole population.
	Mean quoin.Estimate

	// Recall is Mean as a share of what serving everybody delivers. For WorstOff
	// it is the share of the worst off who are served.
	Recall quoin.Estimate

	// OverRandom and OverPerfect are Mean over that of a lottery for the same
	// places, and of a program that knows every outcome.
	OverRandom, OverPerfect quoin.Estimate

	// RSquared is 1 − Σ(outcome − prediction)²/Σ(outcome − mean)², after
	// Improvement and counting rows that Missing hides.
	RSquared quoin.Estimate

	// At the capacity Capacities[i], Mean would be Curve[i]. They run from 0 to 1,
	// and the curve is straight in between.
	Capacities, Curve []float64
}

// Welfare evaluates a program, at its own capacity and at every other, in time
// linear in the rows. If opts is nil, defaults are used.
func (p *Population) Welfare(ctx context.Context, program Program, opts *AllocationOptions) (*Welfare, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	s, err := p.study(ctx, &program, opts)
	if err != nil {
		return nil, err
	}
	perfect, everybody, unlimited := program, program, program
	perfect.Improvement, perfect.Missing, perfect.SubgroupOnly, perfect.Band = 1, 0, false, [2]float64{}
	everybody.Capacity, everybody.AvoidHarm, unlimited.Capacity = 1, false, 1
	all, err := s.welfares(ctx, perfect, everybody, program)
	if err != nil {
		return nil, err
	}
	errs, _, deviations := s.fit(program.knowledge())
	w := &Welfare{
		Mean:        s.estimate(func(i int) float64 { return all[2][i] }),
		Recall:      s.estimate(func(i int) float64 { return all[2][i] / all[1][i] }),
		OverRandom:  s.estimate(func(i int) float64 { return all[2][i] / (program.Capacity * all[1][i]) }),
		OverPerfect: s.estimate(func(i int) float64 { return all[2][i] / all[0][i] }),
		RSquared:    ratio(deviations-errs, deviations),
		Capacities:  make([]float64, 1, len(s.people)+1), Curve: make([]float64, 1, len(s.people)+1),
	}
	s.serve(&unlimited, s.queue.entries, 0, func(served, welfare float64) {
		w.Capacities, w.Curve = append(w.Capacities, min(served, 1)), append(w.Curve, welfare)
	})
	w.Capacities[len(w.Capacities)-1] = 1
	return w, nil
}

// A Tradeoff compares two ways of improving a [Program].
type Tradeoff struct {
	// FirstGain and SecondGain are what each adds to Welfare.Mean.
	FirstGain, SecondGain quoin.Estimate

	// Ratio is FirstGain over SecondGain. Unstable reports that the interval of
	// SecondGain covers 0, so that Ratio says little.
	Ratio    quoin.Estimate
	Unstable bool

	// Equivalent is the least spend on the first that gains as much as the
	// second, and is undefined if none within reach does. Welfare need not rise
	// steadily on a sample, so the range is scanned in 64 steps and the first
	// crossing refined.
	Equivalent quoin.Estimate
}

// Compare spends the same amount on each of two levers in turn. If opts is nil,
// defaults are used.
func (p *Population) Compare(ctx context.Context, program Program, first, second Lever, spend float64, opts *AllocationOptions) (*Tradeoff, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if err := cmp.Or(check.NotNil(pkg, "first", first), check.NotNil(pkg, "second", second), checkScale(pkg, "spend", spend)); err != nil {
		return nil, err
	}
	s, err := p.study(ctx, &program, opts)
	if err != nil {
		return nil, err
	}
	return s.compare(ctx, program, second.pull(program, spend), first, spend, cmp.Or(s.opts.MaxSpend, 10*spend))
}

// AccessRatio compares adding to a program's Capacity, the first lever, with
// adding to the R² of its predictions, the second. Tradeoff.Ratio is then the
// prediction-access ratio: places are the better buy if it exceeds their cost
// over that of the predictions. Tradeoff.Equivalent is in units of capacity.
//
// The Improvement that adds moreRSquared is found once, and held fixed in the
// bootstrap. If there is none, the error wraps [quoin.ErrInfeasible].
// If opts is nil, defaults are used.
func (p *Population) AccessRatio(ctx context.Context, program Program, moreCapacity, moreRSquared float64, opts *AllocationOptions) (*Tradeoff, error) {
	if err := cmp.Or(
		check.Context(ctx, pkg),
		program.check(),
		check.Within(pkg, "moreCapacity", moreCapacity, 0, shareSlack-program.Capacity),
		checkAmount(pkg, "moreRSquared", moreRSquared),
	); err != nil {
		return nil, err
	}
	s, err := p.study(ctx, &program, opts)
	if err == nil {
		_, err = s.lineUp(ctx, program.knowledge())
	}
	if err != nil {
		return nil, err
	}
	_, improvable, deviations := s.fit(program.knowledge())
	removed := moreRSquared * deviations / improvable
	if deviations == 0 {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "all Outcomes are equal, so R² is undefined")
	} else if !(removed <= shareSlack) {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "moreRSquared is %v, and perfect predictions add only %.4g", moreRSquared, improvable/deviations)
	}
	better := program
	better.Improvement = 1 - (1-program.Improvement)*math.Sqrt(max(0, 1-removed))
	widen := func(p Program, more float64) Program { p.Capacity += more; return p }
	return s.compare(ctx, program, better, widen, moreCapacity, 1-program.Capacity)
}

func (s *study) compare(ctx context.Context, base, rival Program, lever Lever, spend, reach float64) (*Tradeoff, error) {
	all, err := s.welfares(ctx, rival, base, lever.pull(base, spend))
	if err != nil {
		return nil, err
	}
	first := func(i int) float64 { return all[2][i] - all[1][i] }
	second := func(i int) float64 { return all[0][i] - all[1][i] }
	t := &Tradeoff{FirstGain: s.estimate(first), SecondGain: s.estimate(second), Ratio: s.estimate(func(i int) float64 { return first(i) / second(i) })}
	t.Unstable = !t.Ratio.Defined || t.SecondGain.Level > 0 && t.SecondGain.Lower <= 0 && t.SecondGain.Upper >= 0
	if t.Equivalent, err = s.leastSpend(ctx, base, lever, reach, all[0][0]); err != nil {
		return nil, err
	}
	return t, nil
}

// leastSpend returns how much of a lever it takes to reach a welfare.
func (s *study) leastSpend(ctx context.Context, base Program, lever Lever, reach, target float64) (quoin.Estimate, error) {
	var err error
	shortfall := func(spend float64) float64 {
		var welfare []float64
		if err == nil {
			welfare, err = s.welfare(ctx, lever.pull(base, spend), 1)
		}
		if err != nil {
			return 0
		}
		return target - 1e-12*math.Abs(target) - welfare[0] // the same people, summed in another order, tie
	}
	const steps = 64
	for step := range steps + 1 {
		if spend := reach * float64(step) / steps; shortfall(spend) <= 0 {
			least := numeric.Crossing(shortfall, max(0, spend-reach/steps), spend, 1e-9)
			return quoin.Estimate{Value: least, Defined: true}, err
		}
	}
	return quoin.Estimate{}, nil
}
