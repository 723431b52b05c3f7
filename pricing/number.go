package pricing

import (
	"cmp"
	"math/big"
)

// number lets one algorithm run in floating point or in rationals. Its methods
// from and stretch ignore their receiver.
type number[N any] interface {
	from(x float64) N
	plus(y N) N
	times(y N) N
	compare(y N) int
	float() float64
	// rat returns nil unless the number is exact.
	rat() *big.Rat
	// stretch returns Discount.span and Discount.decay.
	stretch(d *Discount, t, n int64) (span, decay N)
}

// gain returns value·quantity − payment.
func gain[N number[N]](value N, c Contract) N {
	return value.times(value.from(c.Quantity)).plus(value.from(-c.Payment))
}

type rounded float64

func (rounded) from(x float64) rounded    { return rounded(x) }
func (x rounded) plus(y rounded) rounded  { return x + y }
func (x rounded) times(y rounded) rounded { return x * y }
func (x rounded) compare(y rounded) int   { return cmp.Compare(x, y) }
func (x rounded) float() float64          { return float64(x) }
func (rounded) rat() *big.Rat             { return nil }

func (rounded) stretch(d *Discount, t, n int64) (span, decay rounded) {
	return rounded(d.span(t, n)), rounded(d.decay(t, n))
}

// An exact number is never changed once made.
type exact struct{ r *big.Rat }

func exactly(x float64) exact { return exact{new(big.Rat).SetFloat64(x)} }

func (exact) from(x float64) exact  { return exactly(x) }
func (x exact) plus(y exact) exact  { return exact{new(big.Rat).Add(x.r, y.r)} }
func (x exact) minus(y exact) exact { return exact{new(big.Rat).Sub(x.r, y.r)} }
func (x exact) times(y exact) exact { return exact{new(big.Rat).Mul(x.r, y.r)} }
func (x exact) over(y exact) exact  { return exact{new(big.Rat).Quo(x.r, y.r)} }
func (x exact) compare(y exact) int { return x.r.Cmp(y.r) }
func (x exact) rat() *big.Rat       { return x.r }

func (x exact) float() float64 {
	f, _ := x.r.Float64()
	return f
}

func (exact) stretch(d *Discount, t, n int64) (span, decay exact) {
	span, decay = exactly(0), exactly(1)
	for s := t; s < t+n; s++ {
		span, decay = span.plus(decay), decay.times(exactDecay(d, s))
	}
	return span, decay
}

// exactDecay returns γ_{t+1}/γ_t.
func exactDecay(d *Discount, t int64) exact {
	switch {
	case t+1 >= d.rounds:
		return exactly(0)
	case d.rate > 0:
		now := exactly(d.rate).times(exactly(float64(t))).plus(exactly(1))
		return now.over(now.plus(exactly(d.rate)))
	case d.listed():
		return exactly(d.weights[t+1]).over(exactly(d.weights[t]))
	case t == 0:
		return exactly(d.bias).times(exactly(d.factor))
	}
	return exactly(d.factor)
}
