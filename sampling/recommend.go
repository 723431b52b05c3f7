package sampling

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

const foldCount = 5

// A Recommendation says whether mixing settings pays at one budget.
type Recommendation struct {
	Budget int

	// Gain is the unbiased pass rate of the mix less that of the best single
	// setting, on questions that neither was fitted to.
	Gain quoin.Estimate

	// Mix reports whether the whole interval of Gain is above zero. Counts is
	// what to draw: Fit.Counts if so, and else the whole budget on Fit.Single.
	Mix    bool
	Counts []int

	// Fit is the allocation for all the questions.
	Fit *Allocation
}

// Recommend says for each budget whether to mix settings or to use the best one
// alone. It fits both on some questions, and scores them on the others.
//
// With [AllocateOptions.Test] the interval is the paired t interval. With folds it
// is that interval widened by √2, an empirical allowance for the folds sharing
// their training questions. A budget above any cell's Samples cannot be scored
// without bias, and is an error. If opts is nil, defaults are used.
func (t Trials) Recommend(ctx context.Context, budgets []int, opts *AllocateOptions) ([]Recommendation, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	questions, settings, err := t.dims(1)
	if err != nil {
		return nil, err
	}
	o, err := opts.resolve(settings)
	err = cmp.Or(err, check.NotEmpty(pkg, "budgets", len(budgets)), check.Limit(pkg, "budgets × questions", maxElements, len(budgets), questions))
	for _, budget := range budgets {
		err = cmp.Or(err, o.checkBudget(budget))
	}
	if err != nil {
		return nil, err
	}
	folds, err := heldOutFolds(questions, o.Test)
	if err = cmp.Or(err, t.checkScorable(slices.Repeat([]int{slices.Max(budgets)}, settings))); err != nil {
		return nil, err
	}

	curve, gains := make([]Recommendation, len(budgets)), make([][]float64, len(budgets)*len(folds))
	loop, fits := parallel.Loop{Workers: o.Workers, Stage: "fit", Progress: o.Progress}, len(folds)+1
	o.Progress = nil
	err = loop.Run(ctx, len(budgets)*fits, func(_, item int) (err error) {
		b, fold := item/fits, item%fits
		if fold == len(folds) {
			curve[b].Fit, err = t.allocate(ctx, questions, budgets[b], o)
		} else {
			gains[b*len(folds)+fold], err = t.heldOutGains(ctx, questions, folds[fold], budgets[b], o)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for b, budget := range budgets {
		r := &curve[b]
		r.Budget, r.Gain = budget, gainInterval(gains[b*len(folds):][:len(folds)], o.Level)
		r.Counts = allIn(r.Fit.Single, settings, budget)
		if r.Mix = r.Gain.Lower > 0; r.Mix {
			copy(r.Counts, r.Fit.Counts)
		}
	}
	return curve, nil
}

// heldOutFolds returns the sets of questions to hold out, each in rising order.
func heldOutFolds(questions int, test []int) ([][]int, error) {
	if test == nil {
		folds := make([][]int, foldCount)
		for q := range questions {
			folds[q%foldCount] = append(folds[q%foldCount], q)
		}
		return folds, check.AtLeast(pkg, "the number of questions", questions, foldCount)
	}
	fold := slices.Compact(slices.Sorted(slices.Values(test)))
	if len(fold) < len(test) {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Test lists a question twice")
	}
	return [][]int{fold}, cmp.Or(
		check.Each(pkg, "Test", test, func(pkg, name string, q int) error { return check.Within(pkg, name, q, 0, questions-1) }),
		check.Within(pkg, "the length of Test", len(test), 2, questions-1))
}

func (t Trials) heldOutGains(ctx context.Context, questions int, held []int, budget int, o AllocateOptions) ([]float64, error) {
	training := t.failure(questions, len(o.Limits), func(q int) bool {
		_, isHeld := slices.BinarySearch(held, q)
		return !isHeld
	})
	found, err := training.search(ctx, budget, o)
	if err != nil {
		return nil, err
	}
	mix, single := found.counts(), allIn(found.single, len(o.Limits), budget)
	gains := make([]float64, len(held))
	for i, q := range held {
		gains[i] = t.pass(q, mix) - t.pass(q, single)
	}
	return gains, nil
}

func gainInterval(folds [][]float64, level float64) quoin.Estimate {
	gains := slices.Concat(folds...)
	gain := numeric.Mean(gains)
	if len(folds) > 1 {
		gain.StdErr *= math.Sqrt2
	}
	reach := -gain.StdErr * distuv.StudentsT{Sigma: 1, Nu: float64(len(gains) - 1)}.Quantile((1-level)/2)
	gain.Lower, gain.Upper, gain.Level = gain.Value-reach, gain.Value+reach, level
	return gain
}
