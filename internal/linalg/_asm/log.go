package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func init() {
	register("log", kernel{"log", "func(dst, x []FLOAT) int", logarithm})
	onlyAVX2["log"] = true
}

// logarithm stops before a partial vector, or one that is not all positive, normal
// and finite. With x = 2^n (1+f) and s = f/(2+f), ln(1+f) is 2 atanh s, which is
// f - s(f - 2s²(1/3 + s²/5 + ...)).
func logarithm(e *emitter) {
	const atLeast, atMost = operand.U8(0x1d), operand.U8(0x12)
	dst, x, count, done := e.pointer("dst"), e.pointer("x"), e.length("x"), e.GP64()
	fractionBits, bias := by(e, 23, 52), by(e, 127, 1023)
	c, compare, stop := expConstantsFor(e.size), by(e, e.VCMPPS, e.VCMPPD), e.label("stop")
	e.XORQ(done, done)
	e.while(count, e.lanes(), func() {
		v, low, high, ordinary := e.load(e.at(x, 0), nil), e.vector(), e.vector(), e.GP32()
		compare(atLeast, e.constant(math.Ldexp(1, 1-bias)), v, low)
		compare(atMost, e.constant(by(e, math.MaxFloat32, math.MaxFloat64)), v, high)
		e.VANDPS(low, high, high)
		by(e, e.VMOVMSKPS, e.VMOVMSKPD)(high, ordinary)
		e.CMPL(ordinary, operand.U32(1<<e.lanes()-1))
		e.JNE(stop)

		// As integers, x - √½ + 1 has the exponent that puts 1+f between √½ and √2.
		n, f, integers := e.vector(), e.vector(), math.Ldexp(1, fractionBits)
		subtract, add := by(e, e.VPSUBD, e.VPSUBQ), by(e, e.VPADDD, e.VPADDQ)
		subtract(e.constant(math.Sqrt2/2), v, v)
		add(e.constant(1), v, n)
		by(e, e.VPSRLD, e.VPSRLQ)(operand.U8(fractionBits), n, n)
		e.VORPS(e.constant(integers), n, n)
		e.sub(e.constant(integers+float64(bias)), n, n)
		e.VANDPS(e.constant(math.Ldexp(integers-1, 1-bias-fractionBits)), v, f) // the largest subnormal, as a mask
		add(e.constant(math.Sqrt2/2), f, f)
		e.sub(e.constant(1), f, f)

		s, squared, terms := e.vector(), e.vector(), by(e, 4, 10)
		e.add(e.constant(2), f, s)
		by(e, e.VDIVPS, e.VDIVPD)(s, f, s)
		e.mul(s, s, squared)
		y := e.clone(e.constant(2 / float64(2*terms+1)))
		for k := terms - 1; k > 0; k-- {
			e.horner(e.constant(2/float64(2*k+1)), squared, y)
		}
		by(e, e.VFMSUB213PS, e.VFMSUB213PD)(f, squared, y)
		e.horner(f, s, y)
		e.addProduct(e.constant(c.ln2Low), n, y)
		e.addProduct(e.constant(c.ln2High), n, y)
		e.store(y, e.at(dst, 0), nil)
		e.ADDQ(operand.U8(e.vectorBytes()), x)
		e.ADDQ(operand.U8(e.vectorBytes()), dst)
		e.ADDQ(operand.U8(e.lanes()), done)
	})
	e.place(stop)
	e.Store(done, e.ReturnIndex(0))
}
