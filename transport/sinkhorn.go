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
)

// SinkhornOptions are the settings of the entropic solver.
type SinkhornOptions struct {
	// Epsilon is the weight of the entropy, in the units of the costs, and is
	// positive. By default it is 0.05 times the standard deviation of the finite
	// costs between points that have mass, or 1 if that is 0.
	Epsilon *float64

	// SourceRelaxation and TargetRelaxation make the problem unbalanced: the
	// side may send or receive masses p other than its own a, and pays
	// ρ·KL(p | a) for it. Each is a positive ρ; nil or +Inf holds the side to
	// its masses. They cannot be combined with prices or a rebate.
	SourceRelaxation, TargetRelaxation *float64

	// Start is a guess at the targets' potentials, such as TargetPotential of
	// the result of a similar problem. A poor guess is dropped after one sweep.
	Start []float64

	// Tolerance is the Residual at which to stop, as a share of the total mass.
	// The default is 1e-9.
	Tolerance float64

	// MaxIterations limits the sweeps. The default is 10,000.
	MaxIterations int

	// Workers is how many goroutines share a sweep; 0 means GOMAXPROCS.
	// The result does not depend on it.
	Workers int

	// Progress, if not nil, is told the sweeps so far. Their total is unknown.
	Progress func(quoin.Progress)
}

// A SinkhornResult is the solution of an entropic problem.
type SinkhornResult struct {
	// Plan is computed on demand, and so is left out of JSON.
	Plan *SinkhornPlan `json:"-"`

	// Objective is the whole objective, with the entropy and all penalties.
	// Cost is ⟨C, P⟩, Penalty is what prices or relaxations charge, and Mass is
	// the total of P.
	Objective, Cost, Penalty, Mass float64

	// The plan is P[i,j] = a[i]·b[j]·exp((f[i] + g[j] − C[i,j]) / Epsilon) for
	// these potentials f and g.
	SourcePotential, TargetPotential []float64
	Epsilon                          float64

	// Residual is the L1 distance by which the last update moved the plan. It
	// bounds the marginal error of a balanced problem.
	Residual float64

	// Sweeps counts the updates of both sides, those at larger ε included.
	Sweeps int
}

// Sinkhorn solves the problem of [Solve] with ε·KL(P | a⊗b) added to its
// objective, which makes the plan dense, and smooth in the costs and masses.
// The problem may be balanced, priced or have a rebate, or be made unbalanced
// by opts. It may not have a budget.
//
// The iteration is stable for any ε, and accelerated. It keeps a working array
// the size of a [Dense] or [Sparse] cost, and streams the other kinds in O(n+m)
// memory. At the limit of sweeps the error wraps [quoin.ErrNotConverged]. If
// opts is nil, defaults are used.
func Sinkhorn(ctx context.Context, problem Problem, opts *SinkhornOptions) (*SinkhornResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	in, err := problem.openUnbalanced()
	if err != nil {
		return nil, err
	}
	e, err := newEntropic(ctx, in, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	return e.solve(e.opts.Start)
}

// An entropic is a checked entropic problem.
type entropic struct {
	ctx        context.Context
	in         *instance
	opts       SinkhornOptions // with its defaults filled in
	relaxation [2]float64
	epsilon    float64
	spread     float64    // of the finite costs
	active     [2][]int32 // the points that can carry mass; nil for a whole side
	stranded   float64    // what the other points with mass pay
}

// smallestEpsilon has a finite reciprocal.
const smallestEpsilon = 0x1p-1022

func (o SinkhornOptions) check(in *instance) error {
	if in.budget != nil {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "a budget is set, want none for an entropic problem; give a rebate, or use Solve")
	}
	if o.Epsilon != nil {
		if err := cmp.Or(check.Positive(pkg, "epsilon", *o.Epsilon), check.AtLeast(pkg, "epsilon", *o.Epsilon, smallestEpsilon)); err != nil {
			return err
		}
	}
	shared := Options{Start: o.Start, MaxIterations: o.MaxIterations, Workers: o.Workers}
	return cmp.Or(shared.check(in.size(targets)), check.NonNegative(pkg, "tolerance", o.Tolerance))
}

func newEntropic(ctx context.Context, in *instance, opts SinkhornOptions) (*entropic, error) {
	if err := opts.check(in); err != nil {
		return nil, err
	}
	opts.Tolerance, opts.MaxIterations = cmp.Or(opts.Tolerance, 1e-9), cmp.Or(opts.MaxIterations, 10_000)
	e := &entropic{ctx: ctx, in: in, opts: opts, relaxation: [2]float64{math.Inf(1), math.Inf(1)}}
	relaxed := false
	for s, weight := range [2]*float64{opts.SourceRelaxation, opts.TargetRelaxation} {
		if weight == nil || math.IsInf(*weight, 1) {
			continue
		}
		if err := check.Positive(pkg, side(s).String()+" relaxation", *weight); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(slices.Concat(in.price[:]...), check.IsFinite) {
			return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "a relaxation is set with prices or a rebate, want only one of them")
		}
		e.relaxation[s], relaxed = *weight, true
	}
	if !relaxed {
		if err := in.balance(); err != nil {
			return nil, err
		}
		if err := in.checkSupply(); err != nil {
			return nil, err
		}
	}
	return e, locateBadCost(ctx, in.cost, e.survey(relaxed))
}

// survey reads the costs once, to set ε and to find the points that take part.
func (e *entropic) survey(relaxed bool) error {
	in, support := e.in, e.in.support()
	if support[sources] != nil || support[targets] != nil { // the survey reads the rest
		if err := validateCosts(e.ctx, in.cost); err != nil {
			return err
		}
	}
	weighted := in.subset(support)
	found, err := surveyCosts(e.ctx, weighted.cost, e.opts.Workers)
	if err != nil {
		return err
	}
	if e.spread = min(found.high-found.low, math.MaxFloat64/4); e.opts.Epsilon != nil {
		e.epsilon = *e.opts.Epsilon
	} else if e.epsilon, err = defaultEpsilon(e.ctx, weighted.cost, found); err != nil {
		return err
	}
	for s, linked := range found.linked {
		active := make([]int32, 0, len(linked))
		for k, ok := range linked {
			p := pointAt(support[s], k)
			if ok {
				active = append(active, int32(p))
			} else if price := min(in.price[s][p], e.relaxation[s]); check.IsFinite(price) {
				e.stranded += in.mass[s][p] * price
			} else {
				return check.Errorf(pkg, quoin.ErrInfeasible, "%v[%d] must be matched, but has no allowed pair", side(s), p)
			}
		}
		if len(active) < in.size(side(s)) {
			e.active[s] = active
		}
	}
	mandatory := slices.Contains(slices.Concat(weighted.price[:]...), math.Inf(1))
	if found.forbidden && mandatory && !relaxed {
		// Sweeps cannot tell a problem with no solution from a slow one.
		_, err = solveInstance(e.ctx, in, Options{Workers: e.opts.Workers})
	}
	return err
}

// core returns the iteration on the active points, and how it shifted the prices.
func (e *entropic) core() (it *iteration, offset float64) {
	core := e.in.subset(e.active)
	for s, points := range e.active {
		if points != nil {
			core.total[s] = total(core.mass[s])
		}
	}
	offset = core.shiftPrices()
	return newIteration(e, core), offset
}

func (e *entropic) solve(start []float64) (*SinkhornResult, error) {
	it, offset := e.core()
	if start != nil {
		start = slices.Clone(gather(start, e.active[targets]))
		floats.AddConst(offset, start)
	}
	if it.in.size(sources) > 0 {
		if err := it.anneal(start); err != nil {
			return nil, err
		}
	}
	return e.result(it, offset)
}

func (e *entropic) result(it *iteration, offset float64) (*SinkhornResult, error) {
	it.finish()
	in := e.in
	res := &SinkhornResult{Epsilon: e.epsilon, Residual: it.residual, Sweeps: it.sweeps, Mass: it.mass}
	var potentials bySide
	res.Plan = &SinkhornPlan{cost: in.cost, epsilon: e.epsilon, unit: it.unit, workers: e.opts.Workers}
	for s, values := range it.potentials {
		potentials[s], res.Plan.levels[s] = filled(in.size(side(s)), math.Inf(1)), filled(in.size(side(s)), math.Inf(-1))
		for k, value := range values {
			p := pointAt(e.active[s], k)
			potentials[s][p] = value + float64(1-2*s)*offset
			res.Plan.levels[s][p] = value/e.epsilon + it.logMass[s][k]
		}
	}
	if err := e.coverIdle(potentials); err != nil {
		return nil, err
	}
	if in.balanced && in.total[sources] > 0 {
		shift := (weightedMean(in.mass[sources], potentials[sources]) - weightedMean(in.mass[targets], potentials[targets])) / 2
		floats.AddConst(-shift, potentials[sources])
		floats.AddConst(shift, potentials[targets])
	}
	res.SourcePotential, res.TargetPotential = potentials[sources], potentials[targets]

	// The dual value is off by the square of the residual, the primal by the residual.
	res.Objective = it.dual + e.stranded + offset*(it.in.total[sources]-it.in.total[targets]) + e.epsilon*in.total[sources]*in.total[targets]
	if in.rebate != nil {
		res.Objective -= *in.rebate / 2 * (in.total[sources] + in.total[targets])
	} else {
		res.Penalty = e.stranded + e.penalty(it)
	}
	var err error
	if res.Cost, err = res.Plan.linearCost(e.ctx); err != nil {
		return nil, err
	}
	if !check.IsFinite(res.Objective) || !check.IsFinite(res.Cost) || !check.IsFinite(res.Penalty) {
		return nil, errOverflow
	}
	return res, nil
}

// penalty returns what the active points pay for marginals other than their masses.
func (e *entropic) penalty(it *iteration) float64 {
	var paid sum
	for s, potentials := range it.potentials {
		for k, ratio := range it.ratios[s] {
			mass := it.in.mass[s][k]
			if relaxation := e.relaxation[s]; relaxation < math.Inf(1) {
				paid.add(relaxation * mass * (math.Exp(ratio)*ratio - math.Expm1(ratio)))
			} else if potentials[k] == it.in.price[s][k] && ratio < 0 {
				paid.add(-math.Expm1(ratio) * mass * e.in.price[s][pointAt(e.active[s], k)])
			}
		}
	}
	return paid.value()
}

// coverIdle gives the points that carry no mass, whose potentials are +Inf so
// far, those that one update would give them.
func (e *entropic) coverIdle(potentials bySide) error {
	for _, s := range bothSides {
		kept, other := e.active, s.other()
		if kept[s] = pointsWhere(potentials[s], func(x float64) bool { return math.IsInf(x, 1) }); len(kept[s]) == 0 {
			continue
		}
		idle := e.in.subset(kept)
		levels := logs(idle.mass[other])
		floats.AddScaled(levels, 1/e.epsilon, gather(potentials[other], kept[other]))
		sums, err := logSums(e.ctx, idle.cost, s, levels, e.epsilon)
		if err != nil {
			return err
		}
		for k, p := range kept[s] {
			potentials[s][p] = min(idle.price[s][k], -e.epsilon*sums[k]/(1+e.epsilon/e.relaxation[s]))
		}
		settle(potentials[s])
	}
	return nil
}

func logs(xs []float64) []float64 {
	out := make([]float64, len(xs))
	for i, x := range xs {
		out[i] = math.Log(x)
	}
	return out
}
