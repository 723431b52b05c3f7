package main

import (
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/pricing"
)

// A surveyFile says where the people come from.
type surveyFile struct {
	path, outcome, prediction, weight string
	highIsNeedy                       bool
}

func (f *surveyFile) declare(p *cli.Program) {
	p.Flags.StringVar(&f.path, "data", "", "`table` with one person a row (default: generated)")
	p.Flags.StringVar(&f.outcome, "outcome", "outcome", "`column` of true outcomes")
	p.Flags.StringVar(&f.prediction, "prediction", "prediction", "`column` of their predictions")
	p.Flags.StringVar(&f.weight, "weight", "", "`column` of survey weights")
	p.Flags.BoolVar(&f.highIsNeedy, "high", false, "high outcomes are the needy ones")
}

// read also returns a name for where they came from.
func (f *surveyFile) read(rng *rand.Rand) (*pricing.Population, string, error) {
	people := &pricing.Population{HighIsNeedy: f.highIsNeedy}
	if f.path == "" {
		for range 3000 {
			logIncome := 8 + 0.4*rng.NormFloat64()
			people.Predictions = append(people.Predictions, logIncome)
			people.Outcomes = append(people.Outcomes, logIncome+0.45*rng.NormFloat64())
		}
		return people, "generated", nil
	}
	t, err := table.Read(f.path)
	if err == nil {
		people.Outcomes, err = t.Floats(f.outcome)
	}
	if err == nil {
		people.Predictions, err = t.Floats(f.prediction)
	}
	if err == nil && f.weight != "" {
		people.Weights, err = t.Floats(f.weight)
	}
	if row := slices.IndexFunc(people.Weights, func(w float64) bool { return w < 0 }); row >= 0 && err == nil {
		err = t.Errorf(row, "the weight %v is negative", people.Weights[row])
	}
	return people, f.path, err
}
