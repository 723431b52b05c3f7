package transport

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// Options are the settings of the exact solver.
type Options struct {
	// Start is a guess at the targets' potentials, such as Target.Potential of
	// the result of a similar problem. It changes the time taken and not the
	// objective. By default the solver makes its own guess.
	Start []float64

	// MaxIterations limits the pivots. By default there is no limit.
	MaxIterations int

	// Workers is how many goroutines read the costs; 0 means GOMAXPROCS.
	// The result does not depend on it.
	Workers int

	// Progress, if not nil, is told the pivots so far. Their total is unknown.
	Progress func(quoin.Progress)
}

// A Result is an optimal plan, with the potentials that prove it optimal.
type Result struct {
	Plan           *Plan
	Source, Target Side

	// Objective is Cost + Source.Penalty + Target.Penalty, less Rebate·Mass if
	// the problem has a rebate.
	Objective float64

	// Cost is ⟨C, P⟩, and Mass is the total of P.
	Cost, Mass float64

	// Rebate is the problem's rebate. For a budget it is the multiplier: the
	// marginal cost of moving mass, and a rebate at which Plan is optimal.
	Rebate float64

	// Gap is the distance between the primal and dual objectives, and
	// MarginalError the mass that rounding left unaccounted for. Both are the
	// solver's own figures; [Certify] gives independent ones.
	Gap, MarginalError float64

	// Pivots, Rounds and Evaluations count simplex pivots, passes that price
	// all pairs, and costs read or computed, those of coarse problems included.
	Pivots, Rounds, Evaluations int64
}

// A Side describes each source, or each target, of a [Result].
type Side struct {
	// Unmatched is the mass that a point keeps. Matched is the fraction of its
	// mass that moves, and 0 if it has none.
	Unmatched, Matched []float64

	// Potential is the dual variable: what a little more mass here would cost.
	// The two potentials of a pair add up to at most its cost, with equality if
	// it carries mass. In a balanced problem both sides have the same
	// mass-weighted total.
	Potential []float64

	// Margin is a point's price less its potential: how far the price could
	// fall with no change to the plan. A point with a positive margin is fully
	// matched. An infinite price gives [math.MaxFloat64], which JSON can hold.
	// Under a budget or a rebate, every price is half of [Result.Rebate].
	Margin []float64

	// Penalty is what the unmatched mass pays.
	Penalty float64
}

// Solve finds the cheapest way to move masses a at the sources to masses b at
// the targets, when any point may instead leave mass unmatched at a price, s or
// t, of its own:
//
//	minimize  ⟨C, P⟩ + ⟨s, a − P1⟩ + ⟨t, b − Pᵀ1⟩   over P ≥ 0, P1 ≤ a, Pᵀ1 ≤ b.
//
// Balanced, budget and rebate problems are solved too; see [Problem]. The
// result is exact and deterministic. Beyond the costs, memory is O(n+m), and
// for a [Dense] a coarse copy of about a sixteenth of the matrix.
//
// If no plan exists the error wraps [quoin.ErrInfeasible], and at the pivot
// limit [quoin.ErrNotConverged]. If opts is nil, defaults are used.
func Solve(ctx context.Context, problem Problem, opts *Options) (*Result, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	in, err := problem.open()
	if err != nil {
		return nil, err
	}
	return solveInstance(ctx, in, option.OrZero(opts))
}

func (o Options) check(targets int) error {
	if o.Start != nil {
		if err := cmp.Or(check.Len(pkg, "start", len(o.Start), targets), check.Each(pkg, "start", o.Start, check.Finite)); err != nil {
			return err
		}
	}
	return cmp.Or(check.NonNegative(pkg, "max iterations", o.MaxIterations), check.NonNegative(pkg, "workers", o.Workers))
}

func solveInstance(ctx context.Context, in *instance, opts Options) (*Result, error) {
	if err := cmp.Or(opts.check(in.size(targets)), ctx.Err(), in.checkSupply()); err != nil {
		return nil, err
	}
	j := &job{ctx: ctx, workers: opts.Workers, maxPivots: int64(opts.MaxIterations), progress: opts.Progress}
	res := newResult(in)
	merged, families := in.mergeTwins()
	if err := j.solveSupport(merged, opts.Start, res); err != nil {
		return nil, locateBadCost(ctx, in.cost, err)
	}
	for s, family := range families {
		family.shareOut(side(s), in.mass[s], res)
	}
	prices := res.normalize(in)
	if err := j.coverMassless(in, prices, res.potentials()); err != nil {
		return nil, locateBadCost(ctx, in.cost, err)
	}
	res.Pivots, res.Rounds, res.Evaluations = j.pivots, j.rounds, j.evaluations
	if err := res.summarize(in, prices); err != nil {
		return nil, err
	}
	return res, nil
}

// solveSupport sets the plan, and the potentials of the points that have mass.
func (j *job) solveSupport(in *instance, start []float64, res *Result) error {
	if min(in.total[sources], in.total[targets]) == 0 {
		for s, out := range res.sides() {
			copy(out.Unmatched, in.mass[s])
			copy(out.Potential, in.price[s])
			settle(out.Potential)
		}
		return nil
	}
	kept := in.support()
	core := in.subset(kept)
	if points, ok := core.cost.(*pointCosts); ok && points.searchable() {
		// Neighbors in space become neighbors in memory.
		var order [2][]int32
		err := parallel.For(j.ctx, j.workers, 2, func(_, s int) error {
			order[s] = newKDTree(j.ctx, [2]*cloud{points.from, points.to}[s], points.weights).index
			return j.ctx.Err()
		})
		if err != nil {
			return err
		}
		core = core.subset(order)
		for s := range kept {
			if kept[s] != nil {
				order[s] = gather(kept[s], order[s])
			}
		}
		kept = order
	}
	offset := core.shiftPrices()
	if start != nil {
		start = slices.Clone(gather(start, kept[targets]))
		floats.AddConst(offset, start)
	}
	e, err := j.solve(core, start)
	if err != nil {
		return err
	}
	e.export(res, kept, offset)
	return nil
}

// shiftPrices takes an offset from the source prices and adds it to the target
// prices, which changes no plan. The heavier side leaves mass unmatched at its
// lowest price or more; bringing that to 0 keeps it from swamping the costs.
func (in *instance) shiftPrices() (offset float64) {
	excess := in.total[sources] - in.total[targets]
	switch {
	case excess > massRounding*in.total[sources]:
		offset = max(0, floats.Min(in.price[sources]))
	case -excess > massRounding*in.total[targets]:
		offset = -max(0, floats.Min(in.price[targets]))
	}
	if offset == 0 || math.IsInf(offset, 0) {
		return 0
	}
	for s, change := range [2]float64{-offset, offset} {
		in.price[s] = slices.Clone(in.price[s])
		floats.AddConst(change, in.price[s])
	}
	return offset
}

// coverMassless gives the points with no mass the largest feasible potentials:
// sources against the targets that have mass, then targets against all sources.
func (j *job) coverMassless(in *instance, prices, potentials bySide) error {
	partners := in.support()[targets]
	for _, s := range bothSides {
		var kept [2][]int32
		kept[s], kept[s.other()] = pointsWhere(in.mass[s], func(x float64) bool { return x == 0 }), partners
		partners = nil
		if len(kept[s]) == 0 {
			continue
		}
		values, err := j.transform(in.subset(kept).cost, s, gather(potentials[s.other()], kept[s.other()]), gather(prices[s], kept[s]))
		if err != nil {
			return err
		}
		for k, value := range settle(values) {
			potentials[s][kept[s][k]] = value
		}
	}
	return nil
}
