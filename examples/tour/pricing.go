package main

import (
	"context"
	"fmt"
	"path/filepath"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/pricing"
)

type pricingResult struct {
	Source       string             `json:"source"`
	Buyers       int                `json:"buyers"`
	RevenueShare map[string]float64 `json:"revenue_share"`
}

func (r pricingResult) String() string {
	return fmt.Sprintf("%d buyers (%s) each game a seller for 10,000 rounds.\n"+
		"Menus earn %.1f%% of all value, the posted prices of PRRFES %.1f%%, and a search that trusts refusals %.1f%%.",
		r.Buyers, r.Source, 100*r.RevenueShare["phased"], 100*r.RevenueShare["prrfes"], 100*r.RevenueShare["fast_search"])
}

func visitPricing(ctx context.Context, s setting) (fmt.Stringer, error) {
	const rounds = 10_000
	values, source, err := buyerValues(s)
	if err != nil {
		return nil, err
	}
	discount, err := pricing.NewGeometricDiscount(0.99, rounds)
	if err != nil {
		return nil, err
	}
	res := pricingResult{source, len(values), map[string]float64{}}
	for _, rule := range []pricing.Rule{pricing.Phased, pricing.PRRFES, pricing.FastSearch} {
		seller, err := pricing.NewMechanism(ctx, discount, &pricing.MechanismOptions{Rule: rule, MaxValue: 300})
		if err != nil {
			return nil, err
		}
		played, err := pricing.WorstRegret(ctx, seller, discount, values, nil)
		if err != nil {
			return nil, err
		}
		res.RevenueShare[rule.String()] = floats.Sum(played.Revenues) / floats.Sum(values) / rounds
	}
	return res, nil
}

func buyerValues(s setting) (values []float64, source string, err error) {
	if s.data == "" {
		for range 1000 {
			values = append(values, 300*s.rng.Float64())
		}
		return values, "generated", nil
	}
	t, err := table.Read(filepath.Join(s.data, "pricing", "ebay_max_bids.csv"))
	if err != nil {
		return nil, "", err
	}
	bids, err := t.Floats("max_bid")
	if err != nil {
		return nil, "", err
	}
	items, err := t.Strings("item")
	for i, item := range items {
		if item == "palm" {
			values = append(values, bids[i])
		}
	}
	return values, "eBay bids for a Palm Pilot", err
}
