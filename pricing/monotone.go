package pricing

// monotone starts at the top price, and marks it down after each refusal. Its
// state counts those in refused.
type monotone struct {
	*design
	log2Markdown float64
}

func (m *monotone) price(refusals int64) float64 { return power(m.markdown, m.log2Markdown, refusals) }

func (m *monotone) width() int { return 1 }

func (m *monotone) menu(s state, dst []Contract) Menu {
	return Menu{Contracts: append(dst, m.posted(m.price(s.refused)))}
}

func (m *monotone) next(s state, c Contract) state {
	if c.null() {
		s.refused++
	}
	return s
}

func (m *monotone) plausible(s state) bool { return s.refused <= s.round }

// respond needs weights that are geometric after the first round. Then she
// refuses for a while and buys ever after, and her utility is log-concave in
// the length of the wait.
func (m *monotone) respond(b *buyer) (*Response, error) {
	startAt := func(t int64) outcome { return b.buys(m.price(t), t, b.rounds) }
	wait := firstTrue(b.rounds, func(t int64) bool {
		now := startAt(t).utility
		return now >= 0 && now >= b.decay(t, 1)*startAt(t+1).utility
	})
	path := extend(extend(nil, Contract{}, wait), m.posted(m.price(wait)), b.rounds-wait)
	return b.refuses(0, wait).then(b.decay(0, wait), startAt(wait)).response(m.maxValue, path), nil
}
