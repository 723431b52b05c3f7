package pricing

import "math"

const (
	// A few more epochs, and the contracts would not be exact in float64.
	phasedEpochs = 11
	phasedSteps  = 16
)

// phased runs epochs k = 0, 1, … Each starts knowing that the value lies within
// 8⁻ᵏ above a floor. Its menu has 16 contracts, whose quantities climb to 1 in
// steps of 2⁻ᵏ/16, each step dearer per unit than the last. The buyer stops
// climbing near her value, and that step's price becomes the new floor, but
// only after a rest at the old one so long that stopping two steps early would
// lose more now than it could gain later.
//
// In its state, stage is the epoch, level the floor, and count the step chosen.
type phased struct {
	*design
	epochs [phasedEpochs]epoch
}

type epoch struct {
	quantityStep, priceStep float64
	rest                    int64
}

func newPhased(d *design) *phased {
	p := &phased{design: d}
	log2Factor := math.Log2(d.factor)
	for k := range p.epochs {
		spread := math.Ldexp(1, -k)
		rest := firstTrue(maxRounds, func(rest int64) bool {
			return power(d.factor, log2Factor, rest+1)/(1-d.factor) < spread/(2*phasedSteps)
		})
		p.epochs[k] = epoch{spread / phasedSteps, math.Ldexp(1, -3*k) / phasedSteps, rest}
	}
	return p
}

// offer returns the quantity of a step, and what it costs beyond the floor price.
func (e *epoch) offer(step int) (quantity, premium float64) {
	return 1 - e.quantityStep*float64(phasedSteps-1-step), e.quantityStep * e.priceStep * float64(step*(step+1)/2)
}

func (p *phased) contract(k int, floor float64, step int) Contract {
	quantity, premium := p.epochs[k].offer(step)
	return Contract{quantity, (floor*quantity + premium) * p.maxValue}
}

func (p *phased) width() int { return phasedSteps }

func (p *phased) menu(s state, dst []Contract) Menu {
	if s.resting > 0 || s.stage == phasedEpochs {
		return Menu{Contracts: append(dst, p.posted(s.level))}
	}
	for step := range phasedSteps {
		dst = append(dst, p.contract(int(s.stage), s.level, step))
	}
	return Menu{Contracts: dst}
}

func (p *phased) next(s state, c Contract) state {
	if s.stage == phasedEpochs {
		return s
	}
	e := &p.epochs[s.stage]
	if s.resting > 0 {
		s.resting--
	} else {
		s.count = max(0, phasedSteps-1-int64((1-c.Quantity)/e.quantityStep)) // a refusal counts as step 0
		s.resting = e.rest
	}
	if s.resting > 0 {
		return s
	}
	return state{stage: s.stage + 1, level: s.level + float64(s.count)*e.priceStep}
}

func (p *phased) plausible(s state) bool {
	return s.stage <= phasedEpochs && s.count < phasedSteps && s.level < 2
}

func (p *phased) regretBound() float64 {
	rounds := float64(p.assumed.rounds)
	bound := rounds * math.Ldexp(1, -3*phasedEpochs)
	for _, e := range p.epochs {
		bound += phasedSteps * (e.quantityStep + float64(e.rest+1)*e.priceStep)
	}
	return min(bound, rounds)
}

func (p *phased) respond(b *buyer) (*Response, error) {
	step, result, err := p.solve(b, 0, 0, 0)
	if err != nil || !b.wantPath {
		return result.response(p.maxValue, nil), err
	}
	var path []Run
	var t int64
	var floor float64
	for k := 0; k < phasedEpochs && t < b.rounds; k++ {
		e := &p.epochs[k]
		path = extend(path, p.contract(k, floor, step), 1)
		path = extend(path, p.posted(floor), b.clip(t+1, e.rest))
		t, floor = t+b.clip(t, 1+e.rest), floor+float64(step)*e.priceStep
		b.used = 0 // the first solve has already paid for this one
		if step, _, err = p.solve(b, k+1, t, floor); err != nil {
			return nil, err
		}
	}
	return result.response(p.maxValue, extend(path, p.posted(floor), b.rounds-t)), nil
}

// solve returns the best step of epoch k, which starts in round t. She never
// takes a step priced above her value, as nothing later would be worth buying.
func (p *phased) solve(b *buyer, k int, t int64, floor float64) (int, outcome, error) {
	if k == phasedEpochs || t == b.rounds {
		return 0, b.buys(floor, t, b.rounds), nil
	}
	e, gap := &p.epochs[k], b.unitValue-floor
	steps := 1 + int(min(gap/e.priceStep, phasedSteps-1))
	branches, err := b.branches(k, int64(steps))
	if err != nil {
		return 0, outcome{}, err
	}
	for step := range steps {
		quantity, premium := e.offer(step)
		payment := floor*quantity + premium
		now := outcome{gap*quantity - premium, payment, b.unitValue - payment}
		branches = append(branches, b.newBranch(now, t, 1+e.rest, floor+float64(step)*e.priceStep))
	}
	step, result, err := b.choose(branches, func(t int64, floor float64) (outcome, error) {
		_, result, err := p.solve(b, k+1, t, floor)
		return result, err
	})
	return step, result.then(b.decay(t, 1), b.buys(floor, t+1, e.rest)), err
}
