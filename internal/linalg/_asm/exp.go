package main

import (
	"math"
	"math/big"

	"github.com/mmcloughlin/avo/operand"
)

func init() {
	register("exp",
		kernel{"expSum", "func(dst, x []FLOAT, shift FLOAT) FLOAT", func(e *emitter) { sumExp(e, true) }},
		kernel{"sumExp", "func(x []FLOAT, shift FLOAT) FLOAT", func(e *emitter) { sumExp(e, false) }},
		kernel{"softmax", "func(scores []FLOAT, scoreRows int, totals []FLOAT, totalRows, stride int, peaks, masses []FLOAT)", softmax},
	)
}

// expPolynomial approximates exp on |r| <= ln(2)/2, lowest power first. It
// economizes the Taylor series of (exp(r) - 1)/r with Chebyshev polynomials, so
// exp(0) is exactly 1. Rational arithmetic gives every machine the same digits.
func expPolynomial(degree int) []float64 {
	const terms = 20
	series := make([]*big.Rat, terms)
	for k := range series {
		series[k] = new(big.Rat).SetFrac(big.NewInt(1), new(big.Int).MulRange(1, int64(k+1)))
	}
	radiusSquared := big.NewRat(347*347, 1000*1000)
	for n := terms - 1; n >= degree; n-- {
		// Subtract the multiple of T_n(r/radius) that cancels the power n.
		term := new(big.Rat).Set(series[n])
		for k := 0; 2*k <= n; k++ {
			series[n-2*k].Sub(series[n-2*k], term)
			if 2*k+2 <= n {
				term.Mul(term, radiusSquared)
				term.Mul(term, big.NewRat(int64(-(n-2*k)*(n-2*k-1)), int64(4*(k+1)*(n-k-1))))
			}
		}
	}
	coefficients := []float64{1}
	for _, c := range series[:degree] {
		f, _ := c.Float64()
		coefficients = append(coefficients, f)
	}
	return coefficients
}

type expConstants struct {
	// Adding rounder rounds to an integer n, and leaves the exponent field of
	// 2^(n-1) in the low bits.
	rounder         float64
	ln2High, ln2Low float64
	floor, ceiling  float64 // of the argument
}

func expConstantsFor(size int) expConstants {
	if size == 4 {
		const high = float64(float32(math.Ln2))
		return expConstants{0x1.8p23 + 126, high, math.Ln2 - high, -86, 89}
	}
	return expConstants{0x1.8p52 + 1022, math.Ln2, 2.319046813846299558e-17, -707, 710}
}

// exponential loads the constants of exp and returns a function that emits it,
// overwriting its argument. With x = n ln 2 + r, exp(x) is 2^n times a
// polynomial in r. If mayOverflow is false, the argument must be at most 0.
func (e *emitter) exponential(mayOverflow bool) func(x vector) vector {
	// AVX2 multiplies by 2^(n-1) and doubles the polynomial, since 2^n itself
	// can overflow where exp(x) does not.
	c := expConstantsFor(e.size)
	rounder, gain := e.constant(c.rounder), 2.0
	if e.wide {
		gain = 1
	}
	var coefficients []op
	for _, c := range expPolynomial(by(e, 6, 11)) {
		coefficients = append(coefficients, e.constant(gain*c))
	}
	ln2High, ln2Low := e.constant(-c.ln2High), e.constant(-c.ln2Low)
	log2e, floor := e.constant(math.Log2E), e.constant(c.floor)
	var ceiling op
	if mayOverflow {
		ceiling = e.constant(c.ceiling)
	}
	const notLess = operand.U8(0x15) // and so true of NaN, which must spread

	return func(x vector) vector {
		if mayOverflow {
			e.min(x, e.clone(ceiling), x)
		}
		keep := op(e.vector())
		if e.wide {
			keep = e.K()
		}
		by(e, e.VCMPPS, e.VCMPPD)(notLess, floor, x, keep)
		rounded, n := e.clone(rounder), e.vector()
		e.addProduct(log2e, x, rounded)
		e.sub(rounder, rounded, n)
		e.addProduct(ln2High, n, x)
		e.addProduct(ln2Low, n, x)
		y := e.clone(coefficients[len(coefficients)-1])
		for i := len(coefficients) - 2; i >= 0; i-- {
			e.horner(coefficients[i], x, y)
		}
		if e.wide {
			by(e, e.VSCALEFPS_Z, e.VSCALEFPD_Z)(n, y, keep, y)
			return y
		}
		by(e, e.VPSLLD, e.VPSLLQ)(operand.U8(by(e, 23, 52)), rounded, rounded)
		e.VANDPS(keep, y, y)
		e.VANDPS(keep, rounded, rounded)
		e.mul(rounded, y, y)
		return y
	}
}

func sumExp(e *emitter, keepTerms bool) {
	pointers := []scalar{e.pointer("x")}
	if keepTerms {
		pointers = append(pointers, e.pointer("dst"))
	}
	shift, sums, exp := e.splat("shift"), e.zeros(unroll), e.exponential(true)
	e.each(e.length("x"), pointers, func(i int, m mask) {
		v := e.load(e.at(pointers[0], i), m)
		e.sub(shift, v, v)
		v = exp(v)
		if keepTerms {
			e.store(v, e.at(pointers[1], i), m)
		}
		if m != nil {
			v = e.pad(v, e.zero(), m)
		}
		e.add(v, sums[i], sums[i])
	})
	e.result(e.fold(sums, e.add))
}

// softmax takes one vector of columns at a time, so it never reduces across lanes.
func softmax(e *emitter) {
	scores, totals, peaks, masses := e.pointer("scores"), e.pointer("totals"), e.pointer("peaks"), e.pointer("masses")
	stride, exp := e.stride("stride"), e.exponential(false)
	down := func(top scalar, rows string, body func(i int, cell operand.Mem)) {
		row, count := e.copyOf(top), e.integer(rows)
		for _, step := range []int{unroll, 1} {
			e.while(count, step, func() {
				for i := range step {
					body(i, e.at(row, 0))
					e.ADDQ(stride, row)
				}
			})
		}
	}
	e.while(e.length("peaks"), e.lanes(), func() {
		tops := make([]vector, unroll)
		for i := range tops {
			tops[i] = e.clone(e.at(peaks, 0))
		}
		down(scores, "scoreRows", func(i int, cell operand.Mem) { e.max(tops[i], e.clone(cell), tops[i]) })
		peak, mass := tops[0], e.zero()
		for _, top := range tops[1:] {
			e.max(top, peak, peak)
		}
		down(scores, "scoreRows", func(_ int, cell operand.Mem) {
			v := e.clone(cell)
			e.sub(peak, v, v)
			v = exp(v)
			e.VMOVUPS(v, cell)
			e.add(v, mass, mass)
		})
		factor := e.clone(e.at(peaks, 0))
		e.sub(peak, factor, factor)
		factor = exp(factor)
		e.addProduct(e.at(masses, 0), factor, mass)
		e.VMOVUPS(mass, e.at(masses, 0))
		e.VMOVUPS(peak, e.at(peaks, 0))
		down(totals, "totalRows", func(_ int, cell operand.Mem) {
			v := e.vector()
			e.mul(cell, factor, v)
			e.VMOVUPS(v, cell)
		})
		for _, p := range []scalar{scores, totals, peaks, masses} {
			e.ADDQ(operand.U8(e.vectorBytes()), p)
		}
	})
}
