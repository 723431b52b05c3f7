package pricing

import (
	"math"
	"slices"
)

// Phased and the searching sellers work in stages. In each the buyer settles on
// a floor below which no later price falls, and what follows depends only on
// the round and on her gap, value − floor. Call its best utility V(gap).
//
// V is a maximum of lines in the gap whose slopes lie between 0 and the weight
// that is left, and V(0) = 0. So one solved branch bounds all its siblings:
//
//	V(g′) ≤ V(g)·g′/g          for g′ ≤ g
//	V(g′) ≤ V(g) + (g′−g)·left  for g′ ≥ g
//
// choose solves only the branch that looks best under these bounds, until the
// best is one that it has solved. That is exact, and seldom takes more than two.

// A branch is one floor that a stage can end on.
type branch struct {
	// Taking the branch yields now, and rest from the given round on.
	now   outcome
	decay float64
	round int64
	floor float64
	left  float64 // the weight left in that round

	// Until solved, rest is an upper bound. Its revenue is infinite, to win ties.
	rest   outcome
	solved bool

	// Passing on to the next branch yields toll, and scales the future by tollDecay.
	toll      outcome
	tollDecay float64
}

// boundSlack keeps rounding from pushing a bound below an exact tie.
const boundSlack = 1 + 1e-14

// newBranch returns a branch taken in round t, whose next stage starts delay rounds later.
func (b *buyer) newBranch(now outcome, t, delay int64, floor float64) branch {
	round := t + b.clip(t, delay)
	left := b.tail(round)
	return branch{
		now: now, decay: b.decay(t, delay), round: round, floor: floor, left: left,
		rest: outcome{utility: (b.unitValue - floor) * left * boundSlack, revenue: math.Inf(1)}, tollDecay: 1,
	}
}

// branches returns room for n branches, which deeper stages leave alone.
func (b *buyer) branches(depth int, n int64) ([]branch, error) {
	if err := b.spend(n); err != nil {
		return nil, err
	}
	b.scratch[depth] = slices.Grow(b.scratch[depth][:0], int(n))
	return b.scratch[depth], nil
}

// choose returns the best branch, and the outcome as seen from the first.
func (b *buyer) choose(branches []branch, solve func(round int64, floor float64) (outcome, error)) (int, outcome, error) {
	for {
		best, result := bestBranch(branches)
		chosen := &branches[best]
		if chosen.solved {
			return best, result, nil
		}
		// A pass over a branch costs far less than making one.
		if err := b.spend(int64(len(branches) / 16)); err != nil {
			return 0, outcome{}, err
		}
		rest, err := solve(chosen.round, chosen.floor)
		if err != nil {
			return 0, outcome{}, err
		}
		chosen.rest, chosen.solved = rest, true
		b.tighten(branches, chosen)
	}
}

func bestBranch(branches []branch) (best int, result outcome) {
	for i := len(branches) - 1; i >= 0; i-- {
		br := &branches[i]
		take := br.now.then(br.decay, br.rest)
		if result = br.toll.then(br.tollDecay, result); i == len(branches)-1 || take.beats(result) {
			best, result = i, take
		}
	}
	return best, result
}

// tighten bounds the unsolved branches by a solved one.
func (b *buyer) tighten(branches []branch, solved *branch) {
	gap := b.unitValue - solved.floor
	for i := range branches {
		br := &branches[i]
		// Under geometric weights a different round only moves the horizon.
		if br.solved || br.round != solved.round && !b.stationary(min(br.round, solved.round)) {
			continue
		}
		bound := solved.rest.utility + gap*max(0, br.left-solved.left)
		if other := b.unitValue - br.floor; other < gap {
			bound *= other / gap
		} else {
			bound += (other - gap) * br.left
		}
		br.rest.utility = min(br.rest.utility, bound*boundSlack)
	}
}
