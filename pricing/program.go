package pricing

import (
	"cmp"
	"math"
	"sort"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Benefit says what serving a person is worth.
type Benefit int

const (
	// WorstOff is 1 for the neediest Program.WorstOffShare of people, with any
	// who tie with them, and 0 for the rest.
	WorstOff Benefit = iota

	// Tiered looks the outcome up in Program.Thresholds and Values.
	Tiered

	// CashTransfer is the utility ((y+b)^(1−ρ) − y^(1−ρ))/(1−ρ) that a transfer b
	// adds to a positive outcome y, at the relative risk aversion ρ.
	CashTransfer

	// CustomBenefit calls Program.Utility.
	CustomBenefit
)

// String returns the benefit's name in lower case, as in "worst_off".
func (b Benefit) String() string {
	return option.Name(b, "worst_off", "tiered", "cash_transfer", "custom")
}

// A Program serves a [Population] in order of predicted need, until its places
// run out. People who tie at the cut-off share the last places equally.
// It is only read, so it is safe for concurrent use if Utility is.
type Program struct {
	// Capacity is the share of people who can be served, in [0, 1].
	Capacity float64

	// Benefit says what serving one is worth. The default is WorstOff.
	Benefit Benefit

	// WorstOffShare, in (0, 1], is the share who count as WorstOff, rounded down
	// to whole rows but at least one. The default is 0.2.
	WorstOffShare float64

	// Thresholds increase, and Values has one more element. Under Tiered, Values[i]
	// is for outcomes above Thresholds[i−1] and at most Thresholds[i].
	Thresholds, Values []float64

	// Transfer and RiskAversion are b and ρ for CashTransfer. At ρ = 1 utility is
	// logarithmic, and at 0 it is b.
	Transfer, RiskAversion float64

	// Utility is the CustomBenefit, and is passed Transfer.
	Utility func(outcome, transfer float64) float64

	// AvoidHarm leaves a place empty if, under Tiered or CustomBenefit, the
	// person's prediction has a negative benefit.
	AvoidHarm bool

	// Improvement, in [0, 1], moves each prediction that share of the way to its
	// outcome, which scales 1 − R² by (1 − Improvement)².
	Improvement float64

	// SubgroupOnly confines Improvement to Population.Subgroup. Band, if not
	// zero, confines it to those whose place in the original queue, from 0 to 1,
	// is in that range.
	SubgroupOnly bool
	Band         [2]float64

	// Missing is the share of rows, drawn at random, that have no prediction and
	// tie for last place. For one seed, a smaller share is a subset of a larger.
	Missing float64
}

// A Lever returns what a program becomes when an amount is spent on it: better
// predictions, more places or a better treatment. It is the inverse of a cost
// function. Capacity and Improvement stop at 1, and Missing at 0.
//
// A Lever must not change the slices of the program it is given.
type Lever func(p Program, spend float64) Program

func (l Lever) pull(p Program, spend float64) Program {
	p = l(p, spend)
	p.Capacity, p.Improvement, p.Missing = min(p.Capacity, 1), min(p.Improvement, 1), max(p.Missing, 0)
	return p
}

func (p *Program) worstOffShare() float64 { return cmp.Or(p.WorstOffShare, 0.2) }

func (p *Program) check() error {
	err := cmp.Or(
		checkShare(pkg, "Capacity", p.Capacity),
		check.Within(pkg, "Benefit", int(p.Benefit), int(WorstOff), int(CustomBenefit)),
		checkShare(pkg, "WorstOffShare", p.WorstOffShare),
		checkAmount(pkg, "Transfer", p.Transfer),
		checkAmount(pkg, "RiskAversion", p.RiskAversion),
		checkShare(pkg, "Improvement", p.Improvement),
		checkShare(pkg, "Band[0]", p.Band[0]),
		check.Within(pkg, "Band[1]", p.Band[1], p.Band[0], 1),
		checkShare(pkg, "Missing", p.Missing),
	)
	switch p.Benefit {
	case Tiered:
		return cmp.Or(err,
			check.Each(pkg, "Thresholds", p.Thresholds, check.Finite), checkIncreasing("Thresholds", p.Thresholds),
			check.Len(pkg, "Values", len(p.Values), len(p.Thresholds)+1), check.Each(pkg, "Values", p.Values, checkNumber))
	case CustomBenefit:
		return cmp.Or(err, check.NotNil(pkg, "Utility", p.Utility))
	}
	return err
}

// benefit is not for WorstOff, which depends on everybody's outcomes.
func (p *Program) benefit(outcome float64) float64 {
	switch p.Benefit {
	case Tiered:
		return p.Values[sort.SearchFloat64s(p.Thresholds, outcome)]
	case CustomBenefit:
		return p.Utility(outcome, p.Transfer)
	}
	growth, power := math.Log1p(p.Transfer/outcome), 1-p.RiskAversion
	if power == 0 {
		return growth
	}
	return math.Exp(power*math.Log(outcome)) * math.Expm1(power*growth) / power
}
