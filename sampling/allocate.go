package sampling

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// AllocateOptions are the settings of [Trials.Allocate] and [Trials.Recommend].
type AllocateOptions struct {
	// Limits caps the samples of each setting in the mix. Nil is no cap. To be
	// scored without bias, a mix needs limits no greater than the least Samples.
	Limits []int

	// Tolerance is how far below the optimum the plug-in rate may be. 0 means 1e-6.
	Tolerance float64

	// MaxIterations bounds the nodes of the search. 0 means 10,000. At the limit
	// the best mix so far is returned, with its true UpperBound.
	MaxIterations int

	// Test lists the questions that Recommend holds out. If it is nil, each of
	// five folds is held out in turn, and question q is in fold q mod 5.
	Test []int

	// Level is the coverage of Recommend's interval. 0 means 0.95.
	Level float64

	// Workers is how many fits Recommend runs at once. 0 is GOMAXPROCS.
	Workers int

	// Progress, if not nil, counts Allocate's nodes or Recommend's fits.
	Progress func(quoin.Progress)
}

func (o *AllocateOptions) resolve(settings int) (AllocateOptions, error) {
	r := option.OrZero(o)
	r.Tolerance, r.MaxIterations, r.Level = cmp.Or(r.Tolerance, 1e-6), cmp.Or(r.MaxIterations, 10_000), cmp.Or(r.Level, 0.95)
	if r.Limits == nil {
		r.Limits = slices.Repeat([]int{maxSamples}, settings)
	}
	return r, cmp.Or(
		check.Len(pkg, "Limits", len(r.Limits), settings), check.Each(pkg, "Limits", r.Limits, check.NonNegative),
		check.Positive(pkg, "Tolerance", r.Tolerance), check.Positive(pkg, "MaxIterations", r.MaxIterations),
		check.Between(pkg, "Level", r.Level, 0, 1), check.NonNegative(pkg, "Workers", r.Workers))
}

func (o AllocateOptions) checkBudget(budget int) error {
	if err := checkCount("budget", budget, maxSamples); err != nil {
		return err
	}
	room := int64(0)
	for _, limit := range o.Limits {
		room += int64(min(limit, budget))
	}
	if room < int64(budget) {
		return check.Errorf(pkg, quoin.ErrInfeasible, "Limits sum to %d, want at least the budget of %d", room, budget)
	}
	return nil
}

// An Allocation is the best way to spread a budget of samples over settings.
//
// Its plug-in rates take the observed shares for the true chances. Those and the
// unbiased rates come from the questions that chose the mix, so its lead over the
// single setting is no evidence that mixing pays. [Trials.Recommend] gives that.
type Allocation struct {
	// Counts holds the samples to draw under each setting.
	Counts []int

	// Weights is the optimum when samples may be split. It too sums to the budget.
	Weights []float64

	// PlugInRate is the pass rate of Counts. No allocation within the limits has
	// one above UpperBound, and Optimal reports that the two are within Tolerance.
	PlugInRate, UpperBound float64
	Optimal                bool

	// Single is the best setting to spend the whole budget on, whatever the
	// limits, and the first of them in a tie.
	Single           int
	SinglePlugInRate float64

	// UnbiasedRate and SingleUnbiasedRate are as from [Trials.PassRate]. Each is
	// undefined if it needs more samples than some cell has.
	UnbiasedRate, SingleUnbiasedRate quoin.Estimate

	Dulling Dulling

	// Nodes is how many relaxations the search solved.
	Nodes int
}

// Allocate spreads a budget of samples over the settings so as to solve the most
// questions. With p the chance that one sample is correct, it finds the integers k
// that sum to the budget and
//
//	maximize  1 − mean over q of Π_j (1 − p[q][j])^k[j].
//
// The search is branch and bound on a convex relaxation, whose steps cost
// O(questions·settings) whatever the budget, and [Allocation.UpperBound] certifies
// its answer. If opts is nil, defaults are used.
func (t Trials) Allocate(ctx context.Context, budget int, opts *AllocateOptions) (*Allocation, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	questions, settings, err := t.dims(1)
	if err != nil {
		return nil, err
	}
	o, err := opts.resolve(settings)
	if err = cmp.Or(err, o.checkBudget(budget)); err != nil {
		return nil, err
	}
	return t.allocate(ctx, questions, budget, o)
}

func (t Trials) allocate(ctx context.Context, questions, budget int, o AllocateOptions) (*Allocation, error) {
	f := t.failure(questions, len(o.Limits), func(int) bool { return true })
	found, err := f.search(ctx, budget, o)
	if err != nil {
		return nil, err
	}
	a := &Allocation{
		Counts: found.counts(), Weights: found.relaxed, Nodes: found.nodes,
		PlugInRate: f.passRate(found.best), Single: found.single,
	}
	gap := max(math.Exp(found.logFailure)-found.bound, 0)
	a.UpperBound, a.Optimal = min(a.PlugInRate+gap, 1), gap <= o.Tolerance
	a.Dulling = f.dulling(budget, a)
	a.SinglePlugInRate = a.Dulling.SettingRates[a.Single]
	a.UnbiasedRate = t.passRate(questions, a.Counts)
	a.SingleUnbiasedRate = t.passRate(questions, allIn(a.Single, len(a.Counts), budget))
	return a, nil
}

// allIn is the allocation that spends the whole budget on one setting.
func allIn[T int | float64](setting, settings int, budget T) []T {
	counts := make([]T, settings)
	counts[setting] = budget
	return counts
}
