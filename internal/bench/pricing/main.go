// This program shows how the cost of pricing grows with the horizon and with the
// rows. No peer implements these methods, so each ratio is to a smaller size.
package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/pricing"
)

func main() {
	bench.Main("pricing", func(r *bench.Run) error {
		var err error
		for _, rule := range []pricing.Rule{pricing.Phased, pricing.Tariff, pricing.Minimax} {
			err = cmp.Or(err, growth(r, fmt.Sprintf("%v regret, rounds", rule), 1e6, 1e9, 2, regret(rule)), online(r, rule))
		}
		steps := map[int]int64{}
		err = cmp.Or(err,
			growth(r, "Misranking, rows", 2e4, 2e5, 15, misranking),
			growth(r, "Scales.Misranking, levels", 1e3, 1e4, 15, exactMisranking),
			growth(r, "Equilibrium, creators", 100, 1000, 15, equilibrium),
			growth(r, "Welfare, rows", 1e4, 1e5, 15, welfare),
			growth(r, "SplitBudget, rows", 3e3, 3e4, 15, splitBudget),
			growth(r, "Fit of 10 steps, rows", 1e4, 1e5, 15, fit(10, steps)),
			growth(r, "Fit to the end, rows", 1e4, 1e5, 15, fit(0, steps)))
		if r.Wants("Fit to the end") {
			r.Report("Fit to the end, steps", "%d at 1e+04\t%d at 1e+05", steps[1e4], steps[1e5])
		}
		return err
	})
}

// A job prepares the inputs of one size, and returns the call to time.
type job func(size int) func() error

func growth(r *bench.Run, work string, small, large int, target float64, prepare job) error {
	if !r.Wants(work) {
		return nil
	}
	var before, after float64
	var err error
	if large == 10*small {
		var seconds [2]float64
		seconds, err = r.Tenfold(prepare(small), prepare(large))
		before, after = seconds[0], seconds[1]
	} else if before, err = r.Time(prepare(small)); err == nil {
		after, err = r.Time(prepare(large))
	}
	r.Report(work, "%s at %.0e\t%s at %.0e\t%.2fx, target %vx", bench.Duration(before), float64(small), bench.Duration(after), float64(large), after/before, target)
	return err
}

func failure[T any](_ T, err error) error { return err }

func newSeller(rule pricing.Rule, rounds int64) (*pricing.Mechanism, *pricing.Discount, error) {
	discount, err := pricing.NewGeometricDiscount(0.9, rounds)
	if err != nil {
		return nil, nil, err
	}
	seller, err := pricing.NewMechanism(context.Background(), discount, &pricing.MechanismOptions{Rule: rule})
	return seller, discount, err
}

func regret(rule pricing.Rule) job {
	values := []float64{1}
	for i := range 200 {
		values = append(values, math.Mod(float64(i+1)*math.Phi, 1))
	}
	return func(rounds int) func() error {
		return func() error {
			seller, discount, err := newSeller(rule, int64(rounds))
			return cmp.Or(err, failure(pricing.WorstRegret(context.Background(), seller, discount, values, &pricing.BuyerOptions{Workers: 1})))
		}
	}
}

func online(r *bench.Run, rule pricing.Rule) error {
	const rounds = 1000
	work := fmt.Sprintf("%v online round", rule)
	if !r.Wants(work) {
		return nil
	}
	seller, _, err := newSeller(rule, 1e12)
	if err != nil {
		return err
	}
	play := func() error {
		for range rounds {
			menu, err := seller.Menu()
			if err != nil {
				return err
			}
			var choice pricing.Contract
			if len(menu.Contracts) > 0 {
				choice = menu.Contracts[0]
			} else if menu.Divisible {
				choice, _ = menu.Quote(1) // a divisible menu offers every quantity
			}
			if err := seller.Choose(choice); err != nil {
				return err
			}
		}
		return nil
	}
	allocations := testing.AllocsPerRun(1, func() { err = play() })
	seconds, timeErr := r.Time(play)
	r.Report(work, "%.0f ns\t\t%v allocations, target 0", seconds/rounds*1e9, allocations)
	return cmp.Or(err, timeErr)
}

func people(rows int) *pricing.Population {
	p, rng := &pricing.Population{}, rand.New(rand.NewPCG(1, 1))
	for range rows {
		predicted := 100 + rng.NormFloat64()
		p.Predictions, p.Outcomes = append(p.Predictions, predicted), append(p.Outcomes, predicted+rng.NormFloat64())
	}
	return p
}

func misranking(rows int) func() error {
	p := people(rows)
	return func() error { return failure(pricing.Misranking(p.Outcomes, p.Predictions)) }
}

func exactMisranking(levels int) func() error {
	scales, err := pricing.NewScales(context.Background(), levels, 100, &pricing.ScaleOptions{Design: pricing.BestSingle})
	return func() error { return cmp.Or(err, failure(scales.Misranking(context.Background()))) }
}

func equilibrium(creators int) func() error {
	contest := pricing.Contest{Exponent: 2}
	for rank := range creators {
		contest.Clicks = append(contest.Clicks, 1/float64(rank+1))
	}
	return func() error { return failure(contest.Equilibrium(context.Background())) }
}

func welfare(rows int) func() error {
	p := people(rows)
	return func() error { return failure(p.Welfare(context.Background(), pricing.Program{Capacity: 0.2}, nil)) }
}

func splitBudget(rows int) func() error {
	p, levers := people(rows), []pricing.Lever{
		func(p pricing.Program, spend float64) pricing.Program { p.Improvement += 4 * spend; return p },
		func(p pricing.Program, spend float64) pricing.Program { p.Capacity += spend; return p },
	}
	return func() error {
		return failure(p.SplitBudget(context.Background(), pricing.Program{Capacity: 0.1}, levers, 0.2, nil))
	}
}

// fit records in steps how many each size took: more rows support more corrections.
func fit(limit int, steps map[int]int64) job {
	return func(rows int) func() error {
		rng, features := rand.New(rand.NewPCG(1, 1)), mat.NewDense(rows, 2, nil)
		log := &pricing.Consultations{Features: features}
		for i := range rows {
			signal, skill := rng.Float64(), rng.Float64()
			features.SetRow(i, []float64{signal, skill})
			outcome := int(signal + rng.Float64())
			log.Arms, log.Propensities = append(log.Arms, i%2), append(log.Propensities, 0.5)
			log.Outcomes, log.Answers = append(log.Outcomes, outcome), append(log.Answers, outcome^int(0.4*(1-skill)+rng.Float64()))
		}
		count := func(p quoin.Progress) { steps[rows] = p.Done }
		return func() error {
			return failure(log.Fit(context.Background(), &pricing.OmnimechanismOptions{MaxIterations: limit, Progress: count}))
		}
	}
}
