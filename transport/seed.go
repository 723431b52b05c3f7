package transport

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// seed builds the first pool, the working prices and the star.
func (e *engine) seed(targetGuess []float64) error {
	lead, other := e.lead, e.lead.other()
	guess, err := e.guess(targetGuess)
	if err != nil {
		return err
	}
	e.layOut()

	var potentials bySide
	caps := e.in.price
	var gaps []float64 // between a point's best partner and its ninth best
	potentials[lead] = slices.Clone(caps[lead])
	err = e.admit(lead, guess, caps[lead], e.seedArcs(), func(p int, found []candidate) {
		potentials[lead][p] = found[0].value
		if gap := found[min(8, len(found)-1)].value - found[0].value; gap > 0 {
			gaps = append(gaps, gap)
		}
	})
	if err != nil {
		return err
	}
	if e.in.budget != nil {
		caps = e.budgetCaps(potentials[lead], guess)
	}
	capAt(potentials[lead], caps[lead])
	settle(potentials[lead])
	if len(gaps) > 0 {
		e.step = 4 * lowest(gaps, len(gaps)/4)
	}

	potentials[other] = slices.Clone(caps[other])
	err = e.admit(other, potentials[lead], caps[other], 2, func(p int, found []candidate) { potentials[other][p] = found[0].value })
	if err != nil {
		return err
	}
	settle(potentials[other])

	if e.mode == cautious {
		e.step = min(e.step, max(largestFinite(potentials[sources]), largestFinite(potentials[targets])))
	}
	if e.step == 0 || math.IsInf(e.step, 1) {
		e.step = smallestCost(e.pool[e.fixed:])
	}
	for v := range e.root {
		s, p := e.point(v)
		potential := -caps[s.other()][0] // of a spare node, which takes what the other side leaves
		if p < e.in.size(s) {
			potential = potentials[s][p]
		}
		e.pool[v].cost = min(e.truePrice[v], potential+e.step)
	}
	return nil
}

// seedArcs is how many arcs each leading point starts with. More save rounds of
// pricing, but they are most of the memory of a large problem.
func (e *engine) seedArcs() int {
	if e.in.size(e.lead) > 1<<16 {
		return 12
	}
	return 20
}

// guess returns first potentials for the side that does not lead.
func (e *engine) guess(targetGuess []float64) (guess []float64, err error) {
	other := e.lead.other()
	switch {
	case targetGuess != nil && other == targets:
		guess = slices.Clone(targetGuess)
	case targetGuess != nil:
		guess, err = e.transform(e.in.cost, sources, targetGuess, e.in.price[sources])
	case e.mode != cautious:
		guess, err = e.coarseStart(e.in, other)
	}
	if guess == nil {
		guess = make([]float64, e.in.size(other))
	}
	capAt(settle(guess), e.in.price[other])
	return guess, err
}

func capAt(potentials, caps []float64) {
	for p, limit := range caps {
		potentials[p] = min(potentials[p], limit)
	}
}

// layOut makes the star and the arcs that never leave the pool.
//
// A budget becomes a balanced problem: each side gains a spare node, which
// takes for free the mass that the other side does not move.
func (e *engine) layOut() {
	in := e.in
	mass, price := in.mass, in.price
	for _, s := range bothSides {
		if in.budget != nil && in.total[s.other()] > *in.budget {
			mass[s] = append(slices.Clip(mass[s]), in.total[s.other()]-*in.budget)
			price[s] = append(slices.Clip(price[s]), math.Inf(1))
		}
	}
	e.basis, e.truePrice = newStar(mass), slices.Concat(price[sources], price[targets])
	e.pool = make([]arc, e.root, 4*int(e.root)+e.seedArcs()*in.size(e.lead))
	for v := range e.root {
		if e.pool[v] = (arc{tail: v, head: e.root}); v >= e.firstTarget {
			e.pool[v] = arc{tail: e.root, head: v}
		}
	}
	for _, s := range bothSides {
		if spare := in.size(s); len(mass[s]) > spare {
			for partner := range in.size(s.other()) {
				e.pool = append(e.pool, e.arc(s, spare, partner, 0))
			}
		}
	}
	e.fixed = len(e.pool)
}

// budgetCaps guesses constant prices at which the budget's mass would move.
func (e *engine) budgetCaps(leadPotentials, otherPotentials []float64) (caps bySide) {
	var items []keyed
	for p, potential := range leadPotentials {
		if !math.IsInf(potential, 0) {
			items = append(items, keyed{potential, int32(p)})
		}
	}
	slices.SortFunc(items, compareKeyed)
	threshold, left := 0.0, *e.in.budget
	for _, item := range items {
		threshold, left = item.key, left-e.in.mass[e.lead][item.index]
		if left <= massRounding*e.in.total[e.lead] {
			break
		}
	}
	caps[e.lead] = filled(len(leadPotentials), threshold)
	caps[e.lead.other()] = filled(len(otherPotentials), floats.Max(otherPotentials))
	return caps
}

// smallestCost returns the least |cost| that is not 0, or 1 if there is none.
func smallestCost(arcs []arc) float64 {
	smallest := math.Inf(1)
	for _, a := range arcs {
		if a.cost != 0 {
			smallest = min(smallest, math.Abs(a.cost))
		}
	}
	if math.IsInf(smallest, 1) {
		return 1
	}
	return smallest
}
