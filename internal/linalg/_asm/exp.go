package main

import (
	"math"
	"math/big"
	"slices"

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
	vanishing       float64 // an argument for which that exponent field is 0
}

func expConstantsFor(size int) expConstants {
	if size == 4 {
		const high = float64(float32(math.Ln2))
		return expConstants{0x1.8p23 + 126, high, math.Ln2 - high, -86, 89, -126 * math.Ln2}
	}
	return expConstants{0x1.8p52 + 1022, math.Ln2, 2.319046813846299558e-17, -707, 710, -1022 * math.Ln2}
}

// exponential loads the constants of exp and returns a function that emits it,
// overwriting its argument. With x = n ln 2 + r, exp(x) is 2^n times a
// polynomial in r. If mayOverflow is false, the argument must be at most 0.
func (e *emitter) exponential(mayOverflow bool) func(x vector) vector {
	if !e.wide {
		return func(x vector) vector { return e.narrowExponentials(mayOverflow, x)[0] }
	}
	c := expConstantsFor(e.size)
	rounder := e.constant(c.rounder)
	var coefficients []op
	for _, c := range expPolynomial(by(e, 6, 11)) {
		coefficients = append(coefficients, e.constant(c))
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
		keep := e.K()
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
		by(e, e.VSCALEFPS_Z, e.VSCALEFPD_Z)(n, y, keep, y)
		return y
	}
}

// abreast is how many exponentials AVX2 takes in step. Each is a long chain of
// multiply-adds, and CPUs without AVX-512 look too little ahead to overlap them.
const abreast = 6

// narrowExponentials is exponential for AVX2, on up to abreast vectors. It
// multiplies by 2^(n-1) and doubles the polynomial, since 2^n itself can
// overflow where exp(x) does not.
func (e *emitter) narrowExponentials(mayOverflow bool, xs ...vector) []vector {
	const less = operand.U8(0x11) // and so false of NaN, which must spread
	c, ys, powers := expConstantsFor(e.size), make([]vector, len(xs)), make([]op, len(xs))
	stage := func(constant float64, emit func(i int, x vector, constant op)) {
		shared := e.constant(constant)
		if len(xs) > 1 {
			shared = e.clone(shared)
		}
		for i, x := range xs {
			emit(i, x, shared)
		}
	}
	if mayOverflow {
		ceiling := e.clone(e.constant(c.ceiling))
		for _, x := range xs {
			e.min(x, ceiling, x)
		}
	}
	stage(c.floor, func(_ int, x vector, floor op) {
		below := e.vector()
		by(e, e.VCMPPS, e.VCMPPD)(less, floor, x, below)
		by(e, e.VBLENDVPS, e.VBLENDVPD)(below, e.constant(c.vanishing), x, x)
	})
	stage(math.Log2E, func(i int, x vector, log2e op) {
		ys[i] = e.clone(e.constant(c.rounder))
		e.addProduct(log2e, x, ys[i])
	})
	stage(c.rounder, func(i int, _ vector, rounder op) {
		powers[i] = e.vector()
		by(e, e.VPSLLD, e.VPSLLQ)(operand.U8(by(e, 23, 52)), ys[i], powers[i])
		e.sub(rounder, ys[i], ys[i])
		if len(xs) > 1 { // there are two registers for each
			spilled := e.AllocLocal(e.vectorBytes())
			e.VMOVUPS(powers[i], spilled)
			powers[i] = spilled
		}
	})
	for _, part := range []float64{c.ln2High, c.ln2Low} {
		stage(-part, func(i int, x vector, part op) { e.addProduct(part, ys[i], x) })
	}
	for k, coefficient := range slices.Backward(expPolynomial(by(e, 6, 11))) {
		stage(2*coefficient, func(i int, x vector, coefficient op) {
			if k == by(e, 6, 11) {
				ys[i] = e.clone(coefficient)
			} else {
				e.horner(coefficient, x, ys[i])
			}
		})
	}
	for i, y := range ys {
		e.mul(powers[i], y, y)
	}
	return ys
}

// addExponentials adds exp(cell - shift) of abreast cells to sum, and keeps the terms.
func (e *emitter) addExponentials(mayOverflow bool, cell func(i int) operand.Mem, shift, sum vector, keep func(i int, term vector)) {
	xs := make([]vector, abreast)
	for i := range xs {
		xs[i] = e.clone(cell(i))
		e.sub(shift, xs[i], xs[i])
	}
	terms := e.narrowExponentials(mayOverflow, xs...)
	for i, term := range terms {
		keep(i, term)
	}
	for ; len(terms) > 1; terms = append(terms[2:], terms[0]) {
		e.add(terms[1], terms[0], terms[0])
	}
	e.add(terms[0], sum, sum)
}

func sumExp(e *emitter, keepTerms bool) {
	pointers := []scalar{e.pointer("x")}
	if keepTerms {
		pointers = append(pointers, e.pointer("dst"))
	}
	keep := func(i int, term vector, m mask) {
		if keepTerms {
			e.store(term, e.at(pointers[1], i), m)
		}
	}
	shift, sums := e.splat("shift"), e.zeros(1)
	var count scalar
	if !e.wide {
		count = e.length("x")
		e.while(count, abreast*e.lanes(), func() {
			e.addExponentials(true, func(i int) operand.Mem { return e.at(pointers[0], i) }, shift, sums[0],
				func(i int, term vector) { keep(i, term, nil) })
			for _, p := range pointers {
				e.ADDQ(operand.U32(abreast*e.vectorBytes()), p)
			}
		})
	}
	sums = append(sums, e.zeros(unroll-1)...)
	exp := e.exponential(true)
	if e.wide {
		count = e.length("x")
	}
	e.each(count, pointers, func(i int, m mask) {
		v := e.load(e.at(pointers[0], i), m)
		e.sub(shift, v, v)
		v = exp(v)
		keep(i, v, m)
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
	down := func(row, count scalar, body func(i int, cell operand.Mem)) {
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
		down(e.copyOf(scores), e.integer("scoreRows"), func(i int, cell operand.Mem) { e.max(tops[i], e.clone(cell), tops[i]) })
		peak, mass := tops[0], e.zero()
		for _, top := range tops[1:] {
			e.max(top, peak, peak)
		}
		row, count := e.copyOf(scores), e.integer("scoreRows")
		if !e.wide {
			e.while(count, abreast, func() {
				next := e.copyOf(row)
				visit := func(p scalar) operand.Mem {
					cell := e.at(e.copyOf(p), 0)
					e.ADDQ(stride, p)
					return cell
				}
				e.addExponentials(false, func(int) operand.Mem { return visit(next) }, peak, mass,
					func(_ int, term vector) { e.VMOVUPS(term, visit(row)) })
			})
		}
		down(row, count, func(_ int, cell operand.Mem) {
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
		down(e.copyOf(totals), e.integer("totalRows"), func(_ int, cell operand.Mem) {
			v := e.vector()
			e.mul(cell, factor, v)
			e.VMOVUPS(v, cell)
		})
		for _, p := range []scalar{scores, totals, peaks, masses} {
			e.ADDQ(operand.U8(e.vectorBytes()), p)
		}
	})
}
