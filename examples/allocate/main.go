// Allocate helps the planner of a targeted program choose among better
// predictions, more places and a larger transfer.
//
//	go run ./examples/allocate -data households.csv -outcome log_spend -prediction pred_log_spend -log -plot welfare.png
package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/pricing"
)

type result struct {
	RSquared           quoin.Estimate            `json:"r_squared"`
	Recall             quoin.Estimate            `json:"recall"`
	AccessRatio        quoin.Estimate            `json:"access_ratio"`
	Unstable           bool                      `json:"unstable"`
	EquivalentCapacity quoin.Estimate            `json:"equivalent_capacity"`
	Shares             map[string]quoin.Estimate `json:"shares,omitempty"`
	WelfareMultiple    float64                   `json:"welfare_multiple,omitempty"`
}

// A plan is the money to be split, and what it buys. Amounts are per head of the population.
type plan struct {
	budget, transfer, predictionCost, riskAversion float64
	logOutcomes                                    bool
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	var file surveyFile
	var program pricing.Program
	var money plan
	file.declare(p)
	p.Flags.Float64Var(&program.Capacity, "capacity", 0.1, "share of people who can be served")
	p.Flags.Float64Var(&program.WorstOffShare, "worst-off", 0.2, "share of people who count as worst off")
	moreCapacity := p.Flags.Float64("more-capacity", 0.1, "capacity to add, in the comparison")
	moreRSquared := p.Flags.Float64("more-r2", 0.1, "R² to add, in the comparison")
	p.Flags.Float64Var(&money.budget, "budget", 0, "money per head to split among the levers (default: 50 for generated data, else none)")
	p.Flags.Float64Var(&money.transfer, "transfer", 300, "cash that each person served now gets")
	p.Flags.Float64Var(&money.predictionCost, "prediction-cost", 100, "money per head that would make predictions perfect")
	p.Flags.Float64Var(&money.riskAversion, "risk-aversion", 2, "relative risk aversion of the utility of cash")
	p.Flags.BoolVar(&money.logOutcomes, "log", false, "outcomes are natural logs of money")
	seeded := p.SeedFlag()
	plot := p.PlotFlag("the welfare curves")
	if err := p.Parse("Allocate weighs better predictions against more places and a larger transfer."); err != nil {
		return err
	}
	if !(program.Capacity > 0 && program.WorstOffShare > 0) {
		return errors.New("-capacity and -worst-off must be positive")
	}
	rng := seeded()
	people, source, err := file.read(rng)
	if err != nil {
		return err
	}
	if file.path == "" {
		if money.logOutcomes = true; !p.IsSet("budget") {
			money.budget = 50
		}
	}
	opts := &pricing.AllocationOptions{Src: rng, Progress: p.Progress}

	welfare, err := people.Welfare(ctx, program, opts)
	if err != nil {
		return err
	}
	res := result{RSquared: welfare.RSquared, Recall: welfare.Recall}
	p.Printf("%d people (%s), predicted with R² %v\n", len(people.Outcomes), source, res.RSquared)
	p.Printf("Serving %v of them reaches %v of the worst off, %.3g times what a lottery would.\n\n", program.Capacity, res.Recall, welfare.OverRandom.Value)

	switch tradeoff, err := people.AccessRatio(ctx, program, *moreCapacity, *moreRSquared, opts); {
	case errors.Is(err, quoin.ErrInfeasible):
		p.Printf("No comparison with better predictions: %v\n\n", err)
	case err != nil:
		return err
	default:
		res.AccessRatio, res.Unstable, res.EquivalentCapacity = tradeoff.Ratio, tradeoff.Unstable, tradeoff.Equivalent
		p.Printf("%v more capacity does %v times as much as %v more R²,\n", *moreCapacity, tradeoff.Ratio, *moreRSquared)
		p.Printf("and %v more capacity does the same.\n", tradeoff.Equivalent)
		if tradeoff.Unstable {
			p.Printf("The gain from better predictions may be 0, so that ratio says little.\n")
		}
		p.Printf("\n")
	}

	if money.budget != 0 {
		if err := money.split(ctx, p, people, program.Capacity, opts, &res); err != nil {
			return err
		}
	}
	if *plot != "" {
		if err := draw(ctx, people, program, *plot); err != nil {
			return err
		}
	}
	return p.Emit(res)
}

func (m plan) split(ctx context.Context, p *cli.Program, people *pricing.Population, capacity float64, opts *pricing.AllocationOptions, res *result) error {
	if !(m.transfer > 0 && m.predictionCost > 0 && m.riskAversion >= 0) {
		return errors.New("-transfer and -prediction-cost must be positive, and -risk-aversion not negative")
	}
	program := pricing.Program{Capacity: capacity, Benefit: pricing.CashTransfer, Transfer: m.transfer, RiskAversion: m.riskAversion}
	if m.logOutcomes {
		// Predictions improve on the scale they were made on, so only the utility leaves it.
		program.Benefit, program.Utility = pricing.CustomBenefit, m.utilityOfLog
	}
	// The transfer comes last, since it must be paid to the new places too.
	names, levers := []string{"prediction", "capacity", "transfer"}, []pricing.Lever{
		func(p pricing.Program, spend float64) pricing.Program {
			p.Improvement += spend / m.predictionCost
			return p
		},
		func(p pricing.Program, spend float64) pricing.Program { p.Capacity += spend / p.Transfer; return p },
		func(p pricing.Program, spend float64) pricing.Program { p.Transfer += spend / p.Capacity; return p },
	}
	split, err := people.SplitBudget(ctx, program, levers, m.budget, opts)
	if err != nil {
		return err
	}
	before := split.Welfare - split.Gain.Value
	if !(before > 0) {
		return errors.New("the transfer adds no utility at this -risk-aversion")
	}
	res.Shares, res.WelfareMultiple = map[string]quoin.Estimate{}, split.Welfare/before
	p.Printf("The best split of %v a head multiplies the utility of the cash by %.4g:\n", m.budget, res.WelfareMultiple)
	for i, name := range names {
		res.Shares[name] = split.Shares[i]
		p.Printf("  %-10s %-22v alone, it multiplies it by %.4g\n", name, split.Shares[i], split.Alone[i]/before)
	}
	return nil
}

func (m plan) utilityOfLog(logMoney, transfer float64) float64 {
	growth, power := math.Log1p(transfer/math.Exp(logMoney)), 1-m.riskAversion
	if power == 0 {
		return growth
	}
	return math.Exp(power*logMoney) * math.Expm1(power*growth) / power
}

// draw plots recall against capacity, as predictions improve.
func draw(ctx context.Context, people *pricing.Population, program pricing.Program, path string) error {
	c := chart.New("Whom a program reaches", "share of people served", "share of the worst off reached")
	c.Line("lottery", []float64{0, 1}, []float64{0, 1})
	for _, program.Improvement = range []float64{0, 0.25, 0.5, 1} {
		w, err := people.Welfare(ctx, program, &pricing.AllocationOptions{Resamples: new(0)})
		if err != nil {
			return err
		}
		everybody := w.Curve[len(w.Curve)-1]
		for i := range w.Curve {
			w.Curve[i] /= everybody
		}
		c.Line(fmt.Sprintf("R² = %.2f", w.RSquared.Value), w.Capacities, w.Curve)
	}
	return c.Save(path)
}
