package transport

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// The exact engine is a network simplex on a small pool of arcs:
//
//  1. Guess potentials, from a coarser copy of the problem (coarse.go).
//  2. Pool each point's most promising arcs under that guess (seed.go).
//  3. Pivot until no pooled arc improves the plan (simplex.go, tree.go).
//  4. Price all pairs (search.go), pool the best of those that would improve
//     the plan, and go back to 3.
//
// Prices are elastic. Each point's working price starts just above its guessed
// potential, and rises toward the true price only while mass is left unmatched
// at working prices. So the first basis is nearly optimal, no artificial cost
// dwarfs the real ones, and a huge cost that no plan needs never enters a
// potential. Beyond the costs, memory is O(n+m).

const (
	addedPerPoint = 6    // arcs, by one round of pricing
	pooledPerNode = 20   // arcs, beyond which the pool is pruned
	roughShare    = 0.02 // new arcs per node at which a guess is good enough
)

// A mode says how an engine starts and when it stops.
type mode int

const (
	exact    mode = iota
	rough         // for a guess: stop when nearly optimal, and give up early
	cautious      // take no guess, and raise prices only when nothing else helps
)

// errNoGuess ends a rough solve that may have no solution.
var errNoGuess = errors.New("transport: the coarse problem gave no guess")

type engine struct {
	simplex
	*job
	in   *instance
	mode mode
	lead side // the side whose points each look for their best arcs

	truePrice []float64 // by node
	fixed     int       // how many arcs at the front of the pool always stay
	step      float64   // how far above a potential its working price is set
	raises    int
	ceiling   float64 // a working price that only infeasible mass would pay; 0 until needed
}

// solve returns an optimal basis for an instance whose masses are all positive.
// The guess of the targets' potentials may be nil.
func (j *job) solve(in *instance, guess []float64) (*engine, error) {
	e, err := j.run(in, guess, exact)
	if errors.Is(err, errOverflow) || err == nil && e.swamped() {
		e, err = j.run(in, nil, cautious)
	}
	if errors.Is(err, errOverflow) {
		// Prices may have overflowed on their way to proving that there is no plan.
		if _, err := j.run(in.costless(), nil, cautious); err != nil {
			return nil, err
		}
	}
	return e, err
}

func (j *job) run(in *instance, guess []float64, m mode) (*engine, error) {
	e := &engine{job: j, in: in, mode: m}
	if in.size(targets) > 4*in.size(sources) {
		e.lead = targets
	}
	if err := e.seed(guess); err != nil {
		return nil, err
	}
	for round := 0; ; round++ {
		if err := e.optimize(j); err != nil {
			return nil, err
		}
		stranded := e.stranded()
		added, err := e.generate(round, stranded)
		if err != nil {
			return nil, err
		}
		switch {
		case !stranded && (added == 0 || m == rough && float64(added) < roughShare*float64(e.root)):
			if !e.recenter() {
				return e, nil
			}
		case stranded && added == 0:
			if err := e.checkHope(); err != nil {
				return nil, err
			}
			e.raise()
		case stranded && m != cautious && e.raises < 4:
			e.raise()
		}
	}
}

// node returns the node of a side's point.
func (e *engine) node(s side, p int) int32 { return int32(s)*e.firstTarget + int32(p) }

// point is the inverse of node. A budget's spare nodes follow their side's points.
func (e *engine) point(v int32) (side, int) {
	if v < e.firstTarget {
		return sources, int(v)
	}
	return targets, int(v - e.firstTarget)
}

func (e *engine) potential(v int32) float64 {
	if v < e.firstTarget {
		return e.height[v]
	}
	return 0 - e.height[v] // never −0
}

func (e *engine) potentials() (out bySide) {
	for _, s := range bothSides {
		out[s] = make([]float64, e.in.size(s))
		for p := range out[s] {
			out[s][p] = e.potential(e.node(s, p))
		}
	}
	return out
}

// generate prices all pairs, pools the best, and returns how many those were.
func (e *engine) generate(round int, stranded bool) (int, error) {
	e.rounds++
	e.prune(e.fixed, pooledPerNode*int(e.root))
	before, potentials := len(e.pool), e.potentials()
	if err := e.price(e.lead, potentials, addedPerPoint); err != nil {
		return 0, err
	}
	// A heavy point needs more arcs than it can find for itself in a few
	// rounds, so when rounds drag on its partners look for it too.
	if len(e.pool) > before && (stranded && round >= 2 || round >= 12) {
		if err := e.price(e.lead.other(), potentials, 2); err != nil {
			return 0, err
		}
	}
	added := len(e.pool) - before
	if added > 0 && stranded && round == 7 {
		return added, e.poolScarceArcs()
	}
	return added, nil
}

func (e *engine) price(s side, potentials bySide, keep int) error {
	bounds := slices.Clone(potentials[s])
	floats.AddConst(-2*e.tolerance, bounds) // twice, so that what is pooled can enter
	return e.admit(s, potentials[s.other()], bounds, keep, nil)
}

// admit pools the arcs that [job.search] finds for a side. If visit is not nil,
// it is shown each list that has any.
func (e *engine) admit(s side, potentials, bounds []float64, keep int, visit func(p int, found []candidate)) error {
	// The lists of a whole large cloud would take as much memory as the pool.
	partSize := len(bounds)
	if _, points := e.in.cost.(*pointCosts); points {
		partSize = min(partSize, 1<<13)
	}
	for first := 0; first < len(bounds); first += partSize {
		c, end := e.in.cost, min(first+partSize, len(bounds))
		if partSize < len(bounds) {
			c = c.(*pointCosts).part(s, first, end)
		}
		lists, err := e.search(c, s, potentials, bounds[first:end], keep)
		if err != nil {
			return err
		}
		for k, list := range lists {
			for _, found := range list.items {
				e.pool = append(e.pool, e.arc(s, first+k, int(found.partner), found.cost))
			}
			if visit != nil && len(list.items) > 0 {
				visit(first+k, list.items)
			}
		}
	}
	return nil
}

func (e *engine) arc(s side, p, partner int, cost float64) arc {
	if s == targets {
		p, partner = partner, p
	}
	return arc{e.node(sources, p), e.node(targets, partner), cost}
}

// lowered reports whether a node's working price is below its true one.
func (e *engine) lowered(v int32) bool { return e.pool[v].cost < e.truePrice[v] }

// stranded reports whether more mass than rounding explains is unmatched at
// lowered prices.
func (e *engine) stranded() bool {
	var mass [2]float64
	for v := e.next[e.root]; v != e.root; v = e.next[e.last[v]] {
		if s, _ := e.point(v); e.lowered(v) {
			mass[s] += e.nodes[v].flow
		}
	}
	totals := e.in.total
	if e.in.budget != nil {
		totals[sources] += totals[targets]
		totals[targets] = totals[sources]
	}
	return mass[sources] > massRounding*totals[sources] || mass[targets] > massRounding*totals[targets]
}

// raise lifts the working prices. The basis stays feasible.
func (e *engine) raise() {
	e.raises++
	e.step *= 4
	for v, limit := range e.truePrice {
		e.pool[v].cost = min(limit, max(e.pool[v].cost, e.potential(int32(v))+e.step))
	}
}

// recenter moves the working prices of a problem with no true ones, if an
// offset between the sides costs the potentials their precision.
func (e *engine) recenter() bool {
	if e.mode == rough || !e.in.balanced && e.in.budget == nil {
		return false
	}
	low, high := floats.Min(e.height[:e.root]), floats.Max(e.height[:e.root])
	if low == high || e.largest <= 16*(high-low) {
		return false
	}
	for v := range e.root {
		s, _ := e.point(v)
		e.pool[v].cost += float64(2*s-1) * (low/2 + high/2)
	}
	return true
}

// swamped reports whether the potentials are far larger than the costs in use
// can account for. A guess drawn from huge, unneeded costs does that, and the
// tolerance then hides real differences.
func (e *engine) swamped() bool {
	used := 0.02
	for v := range e.root {
		if n := e.nodes[v]; n.flow > 0 && (n.parent != e.root || !e.lowered(v)) && e.significant(v) {
			used = max(used, math.Abs(e.cost[v]))
		}
	}
	return e.largest/max(1024, float64(e.root)) > used
}

// significant reports whether the flow above a node is more than rounding.
func (e *engine) significant(v int32) bool {
	s, p := e.point(v)
	return p < e.in.size(s) && e.nodes[v].flow > massRounding*e.in.mass[s][p]
}
