package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/pricing"
)

type tableRow struct {
	Gamma  float64            `json:"gamma"`
	Rounds int64              `json:"rounds"`
	Regret map[string]float64 `json:"regret"`
}

// skipped reports a seller whose exact buyer ran out of nodes, so that the others still show.
func skipped(p *cli.Program, rule pricing.Rule, err error) bool {
	if !errors.Is(err, quoin.ErrNotConverged) {
		return false
	}
	p.Printf("  (%v is left out: %v)\n", rule, err)
	return true
}

func (m market) sweep(ctx context.Context, p *cli.Program, values, gammas []float64, horizons []int64) ([]tableRow, error) {
	var rows []tableRow
	for _, m.gamma = range gammas {
		if !p.IsSet("buyer-gamma") {
			m.buyerGamma = m.gamma
		}
		for _, m.rounds = range horizons {
			regrets, err := m.regrets(ctx, p, values)
			if err != nil {
				return nil, err
			}
			rows = append(rows, tableRow{m.gamma, m.rounds, regrets})
		}
	}
	return rows, nil
}

func printRows(p *cli.Program, rows []tableRow) {
	p.Printf("%7s %13s", "gamma", "rounds")
	for _, rule := range rules {
		p.Printf(" %11v", rule)
	}
	for _, row := range rows {
		p.Printf("\n%7v %13d", row.Gamma, row.Rounds)
		for _, rule := range rules {
			if regret, ok := row.Regret[rule.String()]; ok {
				p.Printf(" %11.6g", regret)
			} else {
				p.Printf(" %11s", "-")
			}
		}
	}
	p.Printf("\n\n")
}

// negotiate prints a buyer's best play, with rounds that repeat on one line.
func (m market) negotiate(ctx context.Context, p *cli.Program, name string, value float64) error {
	i := slices.IndexFunc(rules, func(r pricing.Rule) bool { return strings.EqualFold(r.String(), name) })
	if i < 0 {
		return fmt.Errorf("-trace is %q, want one of %v", name, rules)
	}
	seller, discount, err := m.open(ctx, rules[i])
	if err != nil {
		return err
	}
	response, err := pricing.BestResponse(ctx, seller, discount, value, nil)
	if skipped(p, rules[i], err) {
		return nil
	} else if err != nil {
		return err
	}
	p.Printf("A buyer with value %v against the %v seller\n%13s %13s %10s %10s\n", value, rules[i], "from round", "rounds", "quantity", "payment")
	var round int64
	for line, run := range response.Path {
		if line == 40 {
			p.Printf("  and %d more lines\n", len(response.Path)-line)
			break
		}
		p.Printf("%13d %13d %10.6f %10.6f\n", round, run.Rounds, run.Quantity, run.Payment)
		round += run.Rounds
	}
	p.Printf("She pays %.6g in all, for a regret of %.4g.\n\n", response.Revenue, response.Regret)
	return nil
}

func (m market) plot(ctx context.Context, p *cli.Program, values []float64, path string) error {
	rows, err := m.sweep(ctx, p, values, []float64{m.gamma}, []int64{10, 30, 100, 300, 1e3, 3e3, 1e4, 1e5, 1e6, 1e7})
	if err != nil {
		return err
	}
	c := chart.New(fmt.Sprintf("Regret against a strategic buyer, discount factor %v", m.gamma), "rounds", "regret").LogX().LogY()
	for _, rule := range rules {
		var rounds, regrets []float64
		for _, row := range rows {
			if regret := row.Regret[rule.String()]; regret > 0 {
				rounds, regrets = append(rounds, float64(row.Rounds)), append(regrets, regret)
			}
		}
		if len(rounds) > 0 {
			c.Line(rule.String(), rounds, regrets)
		}
	}
	return c.Save(path)
}
