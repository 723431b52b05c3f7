package transport

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
)

func newResult(in *instance) *Result {
	res := &Result{Plan: &Plan{Sources: in.size(sources), Targets: in.size(targets), Entries: []Entry{}}}
	for s, out := range res.sides() {
		n := in.size(side(s))
		*out = Side{Unmatched: make([]float64, n), Matched: make([]float64, n), Potential: make([]float64, n), Margin: make([]float64, n)}
	}
	return res
}

func (r *Result) sides() [2]*Side    { return [2]*Side{&r.Source, &r.Target} }
func (r *Result) potentials() bySide { return bySide{r.Source.Potential, r.Target.Potential} }

// export reads an optimal basis into a result. kept maps the engine's points to
// the caller's, and offset undoes the shift of the prices.
func (e *engine) export(res *Result, kept [2][]int32, offset float64) {
	var cost, gap sum
	sides := res.sides()
	// locate gives -1 for the root and a budget's spare nodes.
	locate := func(v int32) (side, int) {
		s, p := e.point(v)
		if p >= e.in.size(s) {
			return s, -1
		}
		return s, pointAt(kept[s], p)
	}
	allowance := massRounding * max(e.in.total[sources], e.in.total[targets])
	res.Plan.Entries = slices.Grow(res.Plan.Entries, int(e.root))
	for v, n := range e.nodes[:e.root] {
		v := int32(v)
		s, p := locate(v)
		if p >= 0 {
			sides[s].Potential[p] = e.potential(v) + float64(1-2*s)*offset
		}
		if n.flow == 0 || n.parent == e.root && e.lowered(v) {
			continue // what little is stranded counts as marginal error
		}
		if n.flow < allowance && e.dust(v) {
			allowance -= n.flow
			continue
		}
		switch _, q := locate(n.parent); {
		case p >= 0 && q >= 0:
			if s == targets {
				p, q = q, p
			}
			res.Plan.Entries = append(res.Plan.Entries, Entry{p, q, n.flow})
			cost.addProduct(n.flow, e.cost[v])
			gap.addProduct(n.flow, e.cost[v]-e.potential(v)-e.potential(n.parent))
		case p >= 0:
			sides[s].Unmatched[p] += n.flow
		case q >= 0:
			sides[s.other()].Unmatched[q] += n.flow
		}
	}
	slices.SortFunc(res.Plan.Entries, compareEntries)
	res.Cost, res.Gap = cost.value(), math.Abs(gap.value())
}

// dust reports whether the flow above a node is a trace that rounding left,
// which would make an unmatched point look matched.
func (e *engine) dust(v int32) bool {
	flow, least := e.nodes[v].flow, math.Inf(1)
	for _, end := range [2]int32{v, e.nodes[v].parent} {
		if s, p := e.point(end); p < e.in.size(s) {
			least = min(least, e.in.mass[s][p])
		}
	}
	if budget := e.in.budget; budget != nil && *budget > 0 {
		least = min(least, *budget)
	}
	return flow < 1e-6*least && flow < massRounding/8*max(e.in.total[sources], e.in.total[targets])
}

// normalize fixes the offset between the sides' potentials where the problem
// leaves it free, and returns the prices that cap them.
func (r *Result) normalize(in *instance) bySide {
	f, g, prices, offset := r.Source.Potential, r.Target.Potential, in.price, 0.0
	switch {
	case in.rebate != nil:
		r.Rebate = *in.rebate
	case in.budget != nil:
		highest := highestPotentials(in, r.potentials())
		r.Rebate, offset = highest[sources]+highest[targets], (highest[sources]-highest[targets])/2
		prices = bySide{filled(len(f), r.Rebate/2), filled(len(g), r.Rebate/2)}
	case in.balanced && in.total[sources] > 0:
		offset = (weightedMean(in.mass[sources], f) - weightedMean(in.mass[targets], g)) / 2
	}
	floats.AddConst(-offset, f)
	floats.AddConst(offset, g)
	capAt(f, prices[sources])
	capAt(g, prices[targets])
	return prices
}

// highestPotentials returns each side's largest potential at a point with mass.
// Under a budget these are the constant prices at which the plan is optimal.
func highestPotentials(in *instance, potentials bySide) (highest [2]float64) {
	for s, points := range in.support() {
		if values := gather(potentials[s], points); len(values) > 0 {
			highest[s] = floats.Max(values)
		}
	}
	return highest
}

func weightedMean(mass, values []float64) float64 {
	var mean sum
	all := total(mass)
	for p, x := range mass {
		mean.addProduct(x/all, values[p])
	}
	return mean.value()
}

// summarize fills in all that follows from the plan and the potentials.
func (r *Result) summarize(in *instance, prices bySide) error {
	var mass sum
	for _, e := range r.Plan.Entries {
		mass.add(e.Value)
		r.Source.Matched[e.Source] += e.Value
		r.Target.Matched[e.Target] += e.Value
	}
	r.Mass = mass.value()
	for s, out := range r.sides() {
		for p, own := range in.mass[s] {
			r.MarginalError += math.Abs(own - out.Matched[p] - out.Unmatched[p])
			if moved := out.Matched[p]; moved > 0 {
				out.Matched[p] = moved / (moved + out.Unmatched[p])
			}
			if out.Unmatched[p] == 0 {
				out.Margin[p] = min(prices[s][p]-out.Potential[p], math.MaxFloat64)
			}
		}
		if in.budget == nil && in.rebate == nil {
			out.Penalty = weightedTotal(out.Unmatched, prices[s])
		}
	}
	r.Objective = total([]float64{r.Cost, r.Source.Penalty, r.Target.Penalty})
	if in.rebate != nil {
		r.Objective -= r.Rebate * r.Mass
	}
	if !check.IsFinite(r.Objective) || !check.IsFinite(r.Gap) {
		return errOverflow
	}
	return nil
}
