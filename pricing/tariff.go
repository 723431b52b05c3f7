package pricing

import "math"

// tariff charges A²/(2S) in all for a discounted quantity A, where S is the
// total weight, and sells only from some round to the end. The buyer's first
// purchase thus declares a quantity X, and the value X/S at which X is her best
// choice. A buyer who leaves at A < X has paid ηA(X−A)²/S² more, for the
// strictness η, so honesty is her only optimum.
//
// In its state, stage is one of the three below, and level is X.
type tariff struct {
	*design
	total float64
}

const (
	tariffWaiting = iota
	tariffSelling
	tariffEnded
)

// A declaration is a buyer's first purchase.
type declaration struct {
	round    int64
	quantity float64
}

// declared returns X.
func (f *tariff) declared(d declaration) float64 {
	return float64(f.assumed.Weight(d.round)*d.quantity) + f.assumed.left(d.round+1)
}

// opening returns the unit-scale curve for a first purchase in round t.
func (f *tariff) opening(t int64) Menu {
	later := f.assumed.left(t+1) / f.total
	return Menu{Divisible: true, Linear: f.strictness * later * later, Quadratic: f.assumed.Weight(t) / (2 * f.total)}
}

// priceLine returns the price of a later round t as slope·X/S + intercept.
// Differencing the cumulative payment would drown it in rounding.
func (f *tariff) priceLine(t int64) (slope, intercept float64) {
	before, after := f.assumed.left(t)/f.total, f.assumed.left(t+1)/f.total
	return 1 - f.strictness*(before+after), f.strictness*(before*before+before*after+after*after) - (before+after)/2
}

func (f *tariff) price(declared float64, t int64) float64 {
	slope, intercept := f.priceLine(t)
	return max(0, float64(slope*(declared/f.total))+intercept)
}

// steadyFrom returns a round from which the price is X/S to the last bit.
func (f *tariff) steadyFrom(declared float64, t, rounds int64) int64 {
	if declared == 0 {
		return t
	}
	return min(rounds, max(t, f.assumed.roundAt(math.Log(declared)-57*math.Ln2)+2))
}

func (f *tariff) width() int { return 1 }

func (f *tariff) menu(s state, dst []Contract) Menu {
	switch s.stage {
	case tariffWaiting:
		m := f.opening(s.round)
		m.Linear, m.Quadratic = m.Linear*f.maxValue, m.Quadratic*f.maxValue
		return m
	case tariffSelling:
		return Menu{Contracts: append(dst, f.posted(f.price(s.level, s.round)))}
	}
	return Menu{}
}

func (f *tariff) next(s state, c Contract) state {
	switch {
	case s.stage == tariffWaiting && !c.null():
		return state{stage: tariffSelling, level: f.declared(declaration{s.round, c.Quantity})}
	case s.stage == tariffSelling && c.null():
		return state{stage: tariffEnded}
	}
	return s
}

func (f *tariff) plausible(s state) bool { return s.stage <= tariffEnded && s.level <= 2*f.total }

// declare returns the honest first purchase of a buyer with a positive unit value.
func (f *tariff) declare(value float64) declaration {
	d, logWanted := f.assumed, math.Log(f.total*value)
	t := d.roundAt(logWanted)
	quantity := math.Exp(logWanted-d.logWeight(t)) - d.decay(t, 1)*d.tail(t+1)
	// Rounding may leave it just outside (0, 1], and 0 would be a refusal.
	return declaration{t, min(max(quantity, math.SmallestNonzeroFloat64), 1)}
}

// honestRegret sums X/S − payment over all rounds, in closed form.
func (f *tariff) honestRegret(d declaration) float64 {
	t, value := d.round+1, f.declared(d)/f.total
	sums, unit := f.assumed.block(t, f.assumed.rounds-t), f.assumed.Weight(t)/f.total
	// With z and z′ the shares of the weight left before and after each round:
	linear := unit * (2*sums.first - sums.weight)                                             // Σ z + z′
	quadratic := unit * unit * (3*(2*sums.second-sums.weight*sums.weight) - sums.squares) / 2 // Σ z² + zz′ + z′²
	opening := value*float64(t) - f.opening(d.round).onCurve(d.quantity).Payment
	return opening + linear/2 - f.strictness*(quadratic-value*linear)
}

func (f *tariff) respond(b *buyer) (*Response, error) {
	if b.unitValue == 0 {
		return b.staysAway(), nil
	}
	if !b.equal(f.assumed) {
		return f.exploit(b)
	}
	v, d := b.unitValue, f.declare(b.unitValue)
	regret := f.honestRegret(d)
	return f.finish(b, outcome{f.total * v * v / 2, float64(b.rounds)*v - regret, regret}, d, b.rounds)
}

// finish adds the path of a buyer who declares d and leaves in round quit.
func (f *tariff) finish(b *buyer, result outcome, d declaration, quit int64) (*Response, error) {
	if !b.wantPath {
		return result.response(f.maxValue, nil), nil
	}
	declared := f.declared(d)
	steady := f.steadyFrom(declared, d.round+1, quit)
	if err := b.spend(steady - d.round); err != nil {
		return nil, err
	}
	path := extend(nil, Contract{}, d.round)
	path = extend(path, f.menu(state{round: d.round}, nil).onCurve(d.quantity), 1)
	for t := d.round + 1; t < steady; t++ {
		if err := b.spend(0); err != nil {
			return nil, err
		}
		path = extend(path, f.posted(f.price(declared, t)), 1)
	}
	path = extend(path, f.posted(declared/f.total), quit-steady)
	return result.response(f.maxValue, extend(path, Contract{}, b.rounds-quit)), nil
}

// exploit is the best response of a buyer whose discount is not the assumed
// one. She picks a round to start in, a quantity, and a round to leave in.
func (f *tariff) exploit(b *buyer) (*Response, error) {
	var best declaration
	var bestUtility float64 // in units of round t
	for t := int64(0); t < b.rounds && bestUtility < b.unitValue*b.tail(t); t++ {
		quantity, utility, err := f.bestOpening(b, t)
		if err != nil {
			return nil, err
		}
		if utility > bestUtility {
			best, bestUtility = declaration{t, quantity}, utility
		}
		if bestUtility > 0 {
			bestUtility /= b.decay(t, 1)
		}
	}
	if best.quantity == 0 {
		return b.staysAway(), nil
	}
	rest, quit := f.bestExit(b, best)
	opening := f.opening(best.round).onCurve(best.quantity)
	first := outcome{b.unitValue*opening.Quantity - opening.Payment, opening.Payment, b.unitValue - opening.Payment}
	result := first.then(b.decay(best.round, 1), rest)
	return f.finish(b, b.refuses(0, best.round).then(b.decay(0, best.round), result), best, quit)
}

// bestOpening returns the best first purchase in round start. For each round
// that she might leave in, her utility is a concave parabola in its quantity a:
// constant + linear·a − Quadratic·a².
func (f *tariff) bestOpening(b *buyer, start int64) (quantity, utility float64, err error) {
	curve, least := f.opening(start), f.assumed.left(start+1)
	steady := f.steadyFrom(least, start+1, b.rounds)
	if err := b.spend(1 + (steady-start)/4); err != nil {
		return 0, 0, err
	}
	constant, linear := 0.0, b.unitValue-curve.Linear
	consider := func() {
		a := math.SmallestNonzeroFloat64 // the least that opens trade
		if linear > 0 {
			a = min(1, linear/(2*curve.Quadratic))
		}
		if u := constant + a*(linear-curve.Quadratic*a); u > utility {
			quantity, utility = a, u
		}
	}
	stay := func(weight, slope, intercept float64) {
		constant += weight * (b.unitValue - slope*least/f.total - intercept)
		linear -= weight * slope * 2 * curve.Quadratic
		consider()
	}
	consider()
	for t := start + 1; t < steady && err == nil; t++ {
		slope, intercept := f.priceLine(t)
		stay(b.decay(start, t-start), slope, intercept)
		err = b.spend(0)
	}
	stay(b.decay(start, steady-start)*b.tail(steady), 1, 0)
	return quantity, utility, err
}

// bestExit returns what follows a declaration, and the round she leaves in.
func (f *tariff) bestExit(b *buyer, d declaration) (rest outcome, quit int64) {
	declared := f.declared(d)
	quit = f.steadyFrom(declared, d.round+1, b.rounds)
	t, rest := quit, b.refuses(quit, b.rounds)
	if price := declared / f.total; price <= b.unitValue {
		rest, quit = b.buys(price, t, b.rounds), b.rounds
	}
	for t--; t > d.round; t-- {
		if rest = b.buys(f.price(declared, t), t, 1).then(b.decay(t, 1), rest); rest.utility < 0 {
			rest, quit = b.refuses(t, b.rounds), t
		}
	}
	return rest, quit
}
