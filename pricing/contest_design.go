package pricing

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// ContestOptions are the settings of [Contest.Design].
type ContestOptions struct {
	// KeepCitations and KeepPay leave the contest's CitationShares or Pay as they
	// are. By default both are chosen afresh. With both set, Design only values
	// the contest.
	KeepCitations, KeepPay bool

	// MaxPay caps the sum of the pay that is chosen. Nil means no cap.
	MaxPay *float64

	// Tolerance is the ContestDesign.Residual to reach. The default is 1e-7.
	Tolerance float64

	// MaxIterations limits the steps. The default is 10,000.
	MaxIterations int

	// Progress, if not nil, is called after each step.
	Progress func(quoin.Progress)
}

// A ContestDesign says whom a platform should cite and pay.
type ContestDesign struct {
	// CitationShares and Pay are as in Contest, and are never nil.
	CitationShares, Pay []float64

	// Profit is what the creators' efforts are worth, less their pay.
	Profit float64

	// Residual measures how far the KKT conditions are from holding. No design
	// that pays at most twice as much gains more than this share of what the
	// efforts are worth.
	Residual float64

	// Equilibrium is how creators play under this design.
	Equilibrium *Equilibrium
}

// Design finds the citation shares and pay that earn the platform most, when a
// unit of effort at rank i is worth worth[i] to it, and creators respond in
// equilibrium:
//
//	maximize  Σ worth[i]·Efforts[i] − Σ Pay[i].
//
// The problem is concave, so the optimum is global. If more pay always earns
// more, as it can when Exponent is 1, the error wraps [quoin.ErrInfeasible].
// If opts is nil, defaults are used.
func (c *Contest) Design(ctx context.Context, worth []float64, opts *ContestOptions) (*ContestDesign, error) {
	o := option.OrZero(opts)
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return nil, err
	}
	if err := cmp.Or(
		check.Len(pkg, "worth", len(worth), len(c.Clicks)),
		check.Each(pkg, "worth", worth, checkAmount),
		checkAmount(pkg, "MaxPay", option.OrZero(o.MaxPay)),
		checkShare(pkg, "Tolerance", o.Tolerance),
		check.NonNegative(pkg, "MaxIterations", o.MaxIterations),
	); err != nil {
		return nil, err
	}
	p := newPrizeProblem(c, &o)
	if err := p.tabulate(ctx, c, worth); err != nil {
		return nil, err
	}
	residual, err := p.maximize(ctx, &o)
	if err != nil {
		return nil, err
	}
	ranks, best := len(worth), *c
	best.CitationShares, best.Pay = normalized(c.CitationShares, ranks), append(slices.Clone(c.Pay), make([]float64, ranks-len(c.Pay))...)
	if !o.KeepPay {
		clear(best.Pay)
	}
	if floats.Sum(p.budgets) > 0 {
		shares := normalized(spreadOverTop(p.budgets), ranks)
		floats.AddScaled(best.Pay, p.pay, shares)
		if p.citations > 0 {
			best.CitationShares = shares
		}
	}
	e, err := best.Equilibrium(ctx)
	if err != nil {
		return nil, err
	}
	return &ContestDesign{best.CitationShares, best.Pay, floats.Dot(worth, e.Efforts) - floats.Sum(best.Pay), residual, e}, nil
}

// spreadOverTop returns what each rank gets if budgets[k] is shared evenly by ranks 0 to k.
func spreadOverTop(budgets []float64) []float64 {
	amounts, sum := make([]float64, len(budgets)), 0.0
	for k, budget := range slices.Backward(budgets) {
		sum += budget / float64(k+1)
		amounts[k] = sum
	}
	return amounts
}
