package pricing

import (
	"math"
	"math/bits"
)

// search is PRRFES, PFS and fast search. In each phase it raises the price by a
// fixed step until one price has been refused penalty times, or the offers run
// out. It rests at the last accepted price, then goes on with a finer step.
// After the last phase it posts that price for ever.
//
// In its state, stage is the phase, level the last accepted price, and count
// the offers accepted in this phase.
type search struct {
	*design
	phases []phase
}

type phase struct {
	step         float64
	offers, rest int64
}

func newSearch(d *design) *search {
	s := &search{design: d}
	if d.kind == PRRFES {
		// The next step, 2⁻⁶⁴, would be lost in rounding, so that phase posts one price.
		for exponent := 1; exponent <= 32; exponent *= 2 {
			s.phases = append(s.phases, phase{math.Ldexp(1, -exponent), maxRounds, 1 << exponent})
		}
		return s
	}
	finest := math.Ldexp(1, -bits.Len64(uint64(d.assumed.rounds-1)))
	for width := 1.0; width > finest; {
		step := max(min(width*width, 0.5), finest)
		s.phases = append(s.phases, phase{step: step, offers: int64(width/step) - 1})
		width = step
	}
	return s
}

// restingPenalty returns the default penalty of PRRFES.
func restingPenalty(factor float64) int64 {
	log2Factor := math.Log2(factor)
	return 1 + firstTrue(maxRounds-1, func(r int64) bool { return power(factor, log2Factor, r+1) <= (1-factor)/2 })
}

// searchPenalty returns the default penalty of PFS, which minimizes a convex bound on its regret.
func searchPenalty(factor float64, rounds int64) int64 {
	log2Factor := math.Log2(factor)
	lies := func(r int64) float64 {
		decay := power(factor, log2Factor, r)
		return decay * float64(rounds) / ((1 - factor) * (1 - decay))
	}
	return 1 + firstTrue(maxRounds-1, func(r int64) bool { return lies(r+1)-lies(r+2) <= 1 })
}

func (s *search) width() int { return 1 }

func (s *search) exploring(st state) bool { return st.resting == 0 && st.stage < int64(len(s.phases)) }

func (s *search) price(st state) float64 {
	if s.exploring(st) {
		return min(1, st.level+s.phases[st.stage].step)
	}
	return st.level
}

func (s *search) menu(st state, dst []Contract) Menu {
	return Menu{Contracts: append(dst, s.posted(s.price(st)))}
}

func (s *search) next(st state, c Contract) state {
	if !s.exploring(st) {
		st.resting = max(0, st.resting-1)
		return st
	}
	if c.null() {
		st.refused++
	} else {
		st.level, st.refused = s.price(st), 0
		st.count++
	}
	if ph := s.phases[st.stage]; st.refused >= s.penalty || st.count >= ph.offers {
		return state{stage: st.stage + 1, level: st.level, resting: ph.rest}
	}
	return st
}

func (s *search) plausible(st state) bool {
	return st.stage <= int64(len(s.phases)) && st.level <= 1 && st.count <= st.round && st.refused < s.penalty
}

func (s *search) respond(b *buyer) (*Response, error) {
	accepted, result, err := s.solve(b, 0, 0, 0)
	if err != nil || !b.wantPath {
		return result.response(s.maxValue, nil), err
	}
	var path []Run
	var t int64
	var floor float64
	for k := 0; !s.settled(b, k, t, floor); k++ {
		b.used = 0 // the first solve has already paid for the later ones
		if err := b.spend(accepted); err != nil {
			return nil, err
		}
		ph := s.phases[k]
		for range accepted {
			floor += ph.step
			path = extend(path, s.posted(floor), 1)
		}
		t += accepted
		refusals := b.clip(t, s.refusals(ph, accepted, floor))
		path = extend(path, Contract{}, refusals)
		path = extend(path, s.posted(floor), b.clip(t+refusals, ph.rest))
		t += b.clip(t, refusals+ph.rest)
		b.used = 0
		if accepted, _, err = s.solve(b, k+1, t, floor); err != nil {
			return nil, err
		}
	}
	return result.response(s.maxValue, extend(path, s.posted(floor), b.rounds-t)), nil
}

// settled reports whether the price can no longer change.
func (s *search) settled(b *buyer, k int, t int64, floor float64) bool {
	return k == len(s.phases) || t == b.rounds || floor == 1
}

// refusals returns how many rounds it costs to end a phase on floor.
func (s *search) refusals(ph phase, accepted int64, floor float64) int64 {
	if accepted == ph.offers || floor == 1 {
		return 0
	}
	return s.penalty
}

// solve returns how many offers she accepts in phase k, which starts in round t.
// She accepts none above her value, and none in the middle of a penalty, since
// accepting it at once would bring every later gain forward.
func (s *search) solve(b *buyer, k int, t int64, floor float64) (int64, outcome, error) {
	if s.settled(b, k, t, floor) {
		return 0, b.buys(floor, t, b.rounds), nil
	}
	ph, gap := s.phases[k], b.unitValue-floor
	last := b.clip(t, min(int64(gap/ph.step), ph.offers))
	first := min(last, s.surelyAccepted(b, ph, t, gap))
	branches, err := b.branches(k, last-first+1)
	if err != nil {
		return 0, outcome{}, err
	}
	for n := first; n <= last; n++ {
		price := floor + float64(n)*ph.step
		refusals := s.refusals(ph, n, price)
		br := b.newBranch(b.refuses(t+n, refusals), t+n, refusals, price)
		br.toll, br.tollDecay = b.buys(price+ph.step, t+n, 1), b.decay(t+n, 1)
		branches = append(branches, br)
	}
	best, result, err := b.choose(branches, func(t int64, floor float64) (outcome, error) {
		_, later, err := s.solve(b, k+1, t+b.clip(t, ph.rest), floor)
		return b.buys(floor, t, ph.rest).then(b.decay(t, ph.rest), later), err
	})
	sums, n := b.block(t, first), float64(first)
	meanRise := ph.step * (n + 1) / 2
	climb := outcome{gap*sums.weight - ph.step*sums.first, n * (floor + meanRise), n * (gap - meanRise)}
	return first + int64(best), climb.then(b.decay(t, first), result), err
}

// surelyAccepted returns a number of offers so far below her value that she
// accepts them whatever follows. A fine phase has billions, too many to visit.
func (s *search) surelyAccepted(b *buyer, ph phase, t int64, gap float64) int64 {
	if !b.stationary(t) || b.factor == 1 {
		return 0
	}
	steps, sure := gap/ph.step, 0.0
	// One more sale beats a refusal if little weight is left after the penalty.
	if after := b.decay(t, s.penalty) * b.tail(t+s.penalty); after < 1 {
		sure = steps - 1/(1-after) - 1
	}
	// A refusal forgoes a whole round. Accepting so many offers that under half a
	// round is left beats it, if together they raise the price by little.
	patience := b.tail(t)
	many := 1 + math.Ceil(-math.Log2(2*patience)/b.log2Factor)
	return int64(max(0, sure, min(steps-2*many*patience, float64(ph.offers)-many)-1))
}
