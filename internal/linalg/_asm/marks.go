package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func init() {
	register("marks",
		kernel{"markAtLeast", "func(marks []uint64, x []FLOAT, bound FLOAT)", markAtLeast},
		kernel{"keepMarked", "func(dst, x []FLOAT, marks []uint64)", keepMarked},
		kernel{"widen", "func(dst []float64, x []FLOAT, shift, scale float64)", widen},
	)
}

// wordBits is how many elements one word of marks covers.
const wordBits = 64

func markAtLeast(e *emitter) {
	const atLeast = 0x1d
	marks, x, bound := e.pointer("marks"), e.pointer("x"), e.splat("bound")
	compare := by(e, e.VCMPPS, e.VCMPPD)
	e.while(e.length("x"), wordBits, func() {
		word := e.GP64()
		e.XORQ(word, word)
		for i := range wordBits / e.lanes() {
			v, part := e.load(e.at(x, i), nil), e.GP64()
			if e.wide {
				k := e.K()
				compare(operand.U8(atLeast), bound, v, k)
				e.KMOVW(k, part.As32())
			} else {
				compare(operand.U8(atLeast), bound, v, v)
				by(e, e.VMOVMSKPS, e.VMOVMSKPD)(v, part.As32())
			}
			e.SHLQ(operand.U8(i*e.lanes()), part)
			e.ORQ(part, word)
		}
		e.MOVQ(word, operand.Mem{Base: marks})
		e.ADDQ(operand.U32(8), marks)
		e.ADDQ(operand.U32(wordBits*e.size), x)
	})
}

func keepMarked(e *emitter) {
	dst, x, marks, lowest := e.pointer("dst"), e.pointer("x"), e.pointer("marks"), e.constant(math.Inf(-1))
	// AVX2 blends by the sign of a lane, so each lane shifts its own bit there.
	var shifts vector
	if !e.wide && e.size == 4 {
		shifts = e.clone(e.table("signshifts32", 30<<32|31, 28<<32|29, 26<<32|27, 24<<32|25))
	} else if !e.wide {
		shifts = e.clone(e.table("signshifts64", 63, 62, 61, 60))
	}
	e.while(e.length("x"), wordBits, func() {
		word := e.GP64()
		e.MOVQ(operand.Mem{Base: marks}, word)
		for i := range wordBits / e.lanes() {
			var m mask
			if e.wide {
				m = e.K()
				e.KMOVW(word.As32(), m)
			} else {
				signs := e.vector()
				e.VMOVQ(word, signs.AsX())
				by(e, e.VPBROADCASTD, e.VPBROADCASTQ)(signs.AsX(), signs)
				by(e, e.VPSLLVD, e.VPSLLVQ)(shifts, signs, signs)
				if e.size == 8 {
					e.VPSHUFD(operand.U8(0xf5), signs, signs) // pad blends by halves
				}
				m = signs
			}
			e.store(e.pad(e.load(e.at(x, i), nil), lowest, m), e.at(dst, i), nil)
			e.SHRQ(operand.U8(e.lanes()), word)
		}
		e.ADDQ(operand.U32(8), marks)
		e.ADDQ(operand.U32(wordBits*e.size), x)
		e.ADDQ(operand.U32(wordBits*e.size), dst)
	})
}

func widen(e *emitter) {
	double := *e
	double.size = 8
	dst, x, shift, scale := e.pointer("dst"), e.pointer("x"), double.splat("shift"), double.splat("scale")
	e.while(e.length("x"), wordBits, func() {
		for i := range wordBits / double.lanes() {
			v := e.vector()
			by(e, e.VCVTPS2PD, e.VMOVUPD)(operand.Mem{Base: x, Disp: i * double.lanes() * e.size}, v)
			double.sub(shift, v, v)
			double.mul(scale, v, v)
			e.store(v, e.at(dst, i), nil)
		}
		e.ADDQ(operand.U32(wordBits*e.size), x)
		e.ADDQ(operand.U32(wordBits*8), dst)
	})
}
