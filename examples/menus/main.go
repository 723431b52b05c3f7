// Menus sells to a buyer who games the seller, by menus and by posted prices,
// and shows how much each seller loses.
//
//	go run ./examples/menus -gamma 0.9 -rounds 10000 -plot regret.png
//	go run ./examples/menus -value 0.6 -gamma 0.5 -rounds 20 -trace phased
//	go run ./examples/menus -values bids.csv -column max_bid -where item=palm -cap 300
package main

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/pricing"
)

var rules = []pricing.Rule{
	pricing.Minimax, pricing.Tariff, pricing.Phased,
	pricing.PRRFES, pricing.PFS, pricing.Monotone, pricing.FastSearch,
}

// A market is the terms that every seller faces.
type market struct {
	gamma, buyerGamma float64
	rounds            int64
	cap, strictness   float64
}

type result struct {
	Regret       map[string]float64 `json:"regret"`
	Table        []tableRow         `json:"table,omitempty"`
	RevenueShare map[string]float64 `json:"revenue_share"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	var m market
	p.Flags.Float64Var(&m.gamma, "gamma", 0.9, "discount factor that the seller assumes, in (0, 1]")
	p.Flags.Float64Var(&m.buyerGamma, "buyer-gamma", 0, "the buyer's true discount factor (default: -gamma)")
	rounds := p.Flags.Float64("rounds", 1e4, "number of rounds, up to 1e12")
	p.Flags.Float64Var(&m.strictness, "strictness", 0, "what the tariff charges for leaving early, in [0, 0.5]")
	value := p.Flags.Float64("value", 0, "the buyer's value, in [0, 1] (default: the worst of 201 values)")
	trace := p.Flags.String("trace", "phased", "`seller` whose negotiation is shown")
	wholeTable := p.Flags.Bool("table", false, "also tabulate five discount factors by five horizons")
	var file valueFile
	file.declare(p)
	seeded := p.SeedFlag()
	plot := p.PlotFlag("regret against the number of rounds")
	if err := p.Parse("Menus sells to a buyer who games the seller, and shows how much each seller loses."); err != nil {
		return err
	}
	if *rounds != math.Trunc(*rounds) || *rounds < 1 || *rounds > 1e12 {
		return errors.New("-rounds must be a whole number from 1 to 1e12")
	}
	if m.rounds, m.cap = int64(*rounds), 1; !p.IsSet("buyer-gamma") {
		m.buyerGamma = m.gamma
	}
	population, limit, err := file.read(seeded())
	if err != nil {
		return err
	}

	var res result
	var only []float64
	traced := 0.6
	if p.IsSet("value") {
		only, traced = []float64{*value}, *value
	}
	if res.Regret, err = m.regrets(ctx, p, only); err != nil {
		return err
	}
	p.Printf("Regret: revenue lost against knowing the value, in units of the greatest value\n")
	printRows(p, []tableRow{{m.gamma, m.rounds, res.Regret}})
	if *wholeTable {
		if res.Table, err = m.sweep(ctx, p, only, []float64{0.5, 0.8, 0.9, 0.95, 0.99}, []int64{1e2, 1e3, 1e4, 1e5, 1e6}); err != nil {
			return err
		}
		printRows(p, res.Table)
	}
	if err := m.negotiate(ctx, p, *trace, traced); err != nil {
		return err
	}
	if *plot != "" {
		if err := m.plot(ctx, p, only, *plot); err != nil {
			return err
		}
	}
	m.cap = limit
	p.Printf("Revenue as a share of all value, from %d buyers (%s) worth up to %.4g\n", len(population), file.name(), limit)
	if res.RevenueShare, err = m.revenueShares(ctx, p, population); err != nil {
		return err
	}
	return p.Emit(res)
}

// open builds a seller, and the discount of the buyer whom it meets.
func (m market) open(ctx context.Context, rule pricing.Rule) (*pricing.Mechanism, *pricing.Discount, error) {
	assumed, err := pricing.NewGeometricDiscount(m.gamma, m.rounds)
	if err != nil {
		return nil, nil, err
	}
	seller, err := pricing.NewMechanism(ctx, assumed, &pricing.MechanismOptions{Rule: rule, MaxValue: m.cap, Strictness: &m.strictness})
	if err != nil {
		return nil, nil, err
	}
	actual, err := pricing.NewGeometricDiscount(m.buyerGamma, m.rounds)
	return seller, actual, err
}

// play has a buyer with each value do her best against a seller.
func (m market) play(ctx context.Context, p *cli.Program, rule pricing.Rule, values []float64) (*pricing.WorstCase, error) {
	seller, discount, err := m.open(ctx, rule)
	if err != nil {
		return nil, err
	}
	return pricing.WorstRegret(ctx, seller, discount, values, &pricing.BuyerOptions{Progress: p.Progress})
}

// regrets returns each seller's worst regret over the values, or over a grid if
// they are nil. Minimax is a yardstick for its own grid, so it plays only that.
func (m market) regrets(ctx context.Context, p *cli.Program, values []float64) (map[string]float64, error) {
	regrets := map[string]float64{}
	for _, rule := range rules {
		tried := values
		if values == nil {
			tried = grid(rule)
		} else if rule == pricing.Minimax {
			continue
		}
		worst, err := m.play(ctx, p, rule, tried)
		if skipped(p, rule, err) {
			continue
		} else if err != nil {
			return nil, err
		}
		regrets[rule.String()] = worst.Regret
	}
	return regrets, nil
}

// grid avoids round numbers, where the searches are lucky, except for Minimax.
func grid(rule pricing.Rule) []float64 {
	values := []float64{1}
	for i := 1.0; i <= 200; i++ {
		if rule != pricing.Minimax {
			values = append(values, math.Mod(i*(math.Phi-1), 1))
		} else if i < 100 {
			values = append(values, i/100)
		}
	}
	return values
}

func (m market) revenueShares(ctx context.Context, p *cli.Program, values []float64) (map[string]float64, error) {
	shares := map[string]float64{"best_single_price": bestSinglePrice(values)}
	for _, rule := range rules[1:] {
		played, err := m.play(ctx, p, rule, values)
		if skipped(p, rule, err) {
			continue
		} else if err != nil {
			return nil, err
		}
		shares[rule.String()] = floats.Sum(played.Revenues) / floats.Sum(values) / float64(m.rounds)
		p.Printf("  %-12v %.4f\n", rule, shares[rule.String()])
	}
	p.Printf("  the best single price in hindsight gets %.4f\n", shares["best_single_price"])
	return shares, nil
}
