package sampling

import "cmp"

// penalties counts the tokens of a sliding window, so that applying them costs
// one step for each distinct token.
type penalties struct {
	repeat, frequency, presence float32

	window []int32 // a ring; it has no capacity if the window is unbounded
	oldest int
	seen   []tokenCount
	slots  []int32 // by token: 1 + its index in seen, or 0
}

type tokenCount struct {
	token int32
	count int64
}

func newPenalties(size int, o TokenOptions) *penalties {
	repeat := cmp.Or(o.RepeatPenalty, 1)
	if repeat == 1 && o.FrequencyPenalty == 0 && o.PresencePenalty == 0 {
		return nil
	}
	return &penalties{
		repeat: float32(repeat), frequency: float32(o.FrequencyPenalty), presence: float32(o.PresencePenalty),
		window: make([]int32, 0, o.Window),
		seen:   make([]tokenCount, 0, min(size, cmp.Or(o.Window, size))),
		slots:  make([]int32, size),
	}
}

func (p *penalties) accept(token int32) {
	if len(p.window) < cap(p.window) {
		p.window = append(p.window, token)
	} else if len(p.window) > 0 {
		p.forget(p.window[p.oldest])
		p.window[p.oldest] = token
		p.oldest = (p.oldest + 1) % len(p.window)
	}
	if p.slots[token] == 0 {
		p.seen = append(p.seen, tokenCount{token: token})
		p.slots[token] = int32(len(p.seen))
	}
	p.seen[p.slots[token]-1].count++
}

func (p *penalties) forget(token int32) {
	slot := p.slots[token]
	if p.seen[slot-1].count--; p.seen[slot-1].count > 0 {
		return
	}
	last := p.seen[len(p.seen)-1]
	p.seen[slot-1], p.slots[last.token] = last, slot
	p.seen, p.slots[token] = p.seen[:len(p.seen)-1], 0
}

func (p *penalties) reset() {
	for _, s := range p.seen {
		p.slots[s.token] = 0
	}
	p.window, p.oldest, p.seen = p.window[:0], 0, p.seen[:0]
}

func (p *penalties) apply(logits []float32) {
	for _, s := range p.seen {
		logit := logits[s.token]
		if logit > 0 {
			logit /= p.repeat
		} else {
			logit *= p.repeat
		}
		logits[s.token] = float32(logit) - (float32(float32(s.count)*p.frequency) + p.presence)
	}
}
