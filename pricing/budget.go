package pricing

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

const maxBudgetSplits = 100_000

// A BudgetSplit is the best way found to share a budget among levers.
type BudgetSplit struct {
	// Shares holds each lever's share of the budget. The intervals cover the best
	// grid point of each bootstrap sample, and are often wide: welfare is flat
	// near its peak.
	Shares []quoin.Estimate

	// Program is what those shares buy, and Welfare its Welfare.Mean.
	Program Program
	Welfare float64

	// Gain is Welfare less that of the program before. It was chosen on the same
	// rows, so it errs on the high side.
	Gain quoin.Estimate

	// GridShares and GridWelfare are the best grid point, before refining.
	GridShares  []float64
	GridWelfare float64

	// Alone holds the welfare if each lever gets the whole budget.
	Alone []float64
}

// SplitBudget finds the shares of a budget that raise a program's welfare most.
// It tries every split on a grid, of which there may be 10⁵, and then trades
// ever smaller amounts between pairs of levers. The peak it finds is local.
//
// Levers are pulled in order, so a later one sees what the earlier ones bought.
// That is how costs interact: a larger transfer must be paid to every place.
// If opts is nil, defaults are used.
func (p *Population) SplitBudget(ctx context.Context, program Program, levers []Lever, budget float64, opts *AllocationOptions) (*BudgetSplit, error) {
	parts := cmp.Or(option.OrZero(opts).Grid, 20)
	if err := cmp.Or(
		check.Context(ctx, pkg),
		check.NotEmpty(pkg, "levers", len(levers)),
		check.Limit(pkg, "the number of levers", 32, len(levers)),
		checkAmount(pkg, "budget", budget),
		check.Positive(pkg, "Grid", parts),
	); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(levers, func(l Lever) bool { return l == nil }); i >= 0 {
		return nil, check.Errorf(pkg, quoin.ErrShape, "levers[%d] is nil", i)
	}
	others := float64(len(levers) - 1)
	if parts > maxBudgetSplits || combin.LogGeneralizedBinomial(float64(parts)+others, others) > math.Log(maxBudgetSplits) {
		return nil, check.Errorf(pkg, quoin.ErrTooLarge, "Grid = %d among %d levers makes over %d splits", parts, len(levers), maxBudgetSplits)
	}
	s, err := p.study(ctx, &program, opts)
	if err != nil {
		return nil, err
	}
	b := &budgeting{s, program, levers, budget}
	split, bySample, err := b.searchGrid(ctx, parts)
	if err != nil {
		return nil, err
	}
	if bySample[0], err = b.refine(ctx, split.GridShares, split.GridWelfare, 0.5/float64(parts)); err != nil {
		return nil, err
	}
	split.Program = b.buy(bySample[0])
	all, err := s.welfares(ctx, split.Program, program)
	if err != nil {
		return nil, err
	}
	split.Welfare, split.Gain = all[0][0], s.estimate(func(i int) float64 { return all[0][i] - all[1][i] })
	for lever := range levers {
		split.Shares = append(split.Shares, s.estimate(func(i int) float64 { return bySample[i][lever] }))
	}
	return split, nil
}

type budgeting struct {
	*study
	base   Program
	levers []Lever
	budget float64
}

func (b *budgeting) buy(shares []float64) Program {
	p := b.base
	for i, lever := range b.levers {
		p = lever.pull(p, shares[i]*b.budget)
	}
	return p
}

// simplexGrid appends every way of sharing what is left among the levers after those in taken.
func simplexGrid(grid [][]float64, taken []float64, levers, left, parts int) [][]float64 {
	if len(taken) == levers-1 {
		return append(grid, append(slices.Clone(taken), float64(left)/float64(parts)))
	}
	for part := range left + 1 {
		grid = simplexGrid(grid, append(taken, float64(part)/float64(parts)), levers, left-part, parts)
	}
	return grid
}

// searchGrid also returns the best shares in each sample.
func (b *budgeting) searchGrid(ctx context.Context, parts int) (*BudgetSplit, [][]float64, error) {
	type candidate struct {
		shares  []float64
		program Program
	}
	var candidates []candidate
	for _, shares := range simplexGrid(nil, nil, len(b.levers), parts, parts) {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		candidates = append(candidates, candidate{shares, b.buy(shares)})
	}
	// Programs with one queue follow each other, so that it is sorted once.
	slices.SortStableFunc(candidates, func(x, y candidate) int {
		return cmp.Or(cmp.Compare(x.program.Improvement, y.program.Improvement), cmp.Compare(x.program.Missing, y.program.Missing))
	})
	split := &BudgetSplit{Alone: make([]float64, len(b.levers))}
	best, bySample := make([]float64, len(b.counts)), make([][]float64, len(b.counts))
	for i, c := range candidates {
		welfares, err := b.welfare(ctx, c.program, len(b.counts))
		if err != nil {
			return nil, nil, err
		}
		for sample, welfare := range welfares {
			if i == 0 || welfare > best[sample] {
				best[sample], bySample[sample] = welfare, c.shares
			}
		}
		if lever := slices.Index(c.shares, 1); lever >= 0 {
			split.Alone[lever] = welfares[0]
		}
		option.Report(b.opts.Progress, "split", i+1, len(candidates))
	}
	split.GridShares, split.GridWelfare = bySample[0], best[0]
	return split, bySample, nil
}

// refine halves its step six times, and sweeps all pairs at most four times with each.
func (b *budgeting) refine(ctx context.Context, shares []float64, welfare, step float64) ([]float64, error) {
	for range 7 {
		for sweep, improved := 0, true; improved && sweep < 4; sweep++ {
			improved = false
			for pair := range len(shares) * len(shares) {
				from, to := pair/len(shares), pair%len(shares)
				if from == to || shares[from] == 0 {
					continue
				}
				trial, moved := slices.Clone(shares), min(step, shares[from])
				trial[from], trial[to] = trial[from]-moved, trial[to]+moved
				got, err := b.welfare(ctx, b.buy(trial), 1)
				if err != nil {
					return nil, err
				}
				if got[0] > welfare {
					shares, welfare, improved = trial, got[0], true
				}
			}
		}
		step /= 2
	}
	return shares, nil
}
