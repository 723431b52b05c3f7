package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func init() {
	register("gaps",
		kernel{"skipGaps", "func(x, y []FLOAT, bound FLOAT) int", skipGaps},
		kernel{"gapMinima", "func(dst, x, y []FLOAT)", gapMinima},
		kernel{"addSquaredGaps", "func(dst, x []FLOAT, origin, weight FLOAT)", addSquaredGaps},
	)
}

// skipGaps stops at the first gap below the bound, or before a partial vector.
func skipGaps(e *emitter) {
	const notAtLeast = 0x19 // true for NaN too
	x, y, bound, count := e.pointer("x"), e.pointer("y"), e.splat("bound"), e.length("x")
	index, bits, done := e.GP64(), e.GP64(), e.label("done")
	compare := by(e, e.VCMPPS, e.VCMPPD)
	e.XORQ(index, index)
	for _, vectors := range []int{2, 1} {
		found, next := e.label("found"), e.label("next")
		e.while(count, vectors*e.lanes(), func() {
			for i := range vectors {
				gaps, part := e.load(e.at(x, i), nil), bits
				if i > 0 {
					part = e.GP64()
				}
				e.sub(e.at(y, i), gaps, gaps)
				if e.wide {
					k := e.K()
					compare(operand.U8(notAtLeast), bound, gaps, k)
					e.KMOVW(k, part.As32())
				} else {
					compare(operand.U8(notAtLeast), bound, gaps, gaps)
					by(e, e.VMOVMSKPS, e.VMOVMSKPD)(gaps, part.As32())
				}
				if i > 0 {
					e.SHLL(operand.U8(i*e.lanes()), part.As32())
					e.ORL(part.As32(), bits.As32())
				}
			}
			e.TESTL(bits.As32(), bits.As32())
			e.JNZ(found)
			e.ADDQ(operand.U32(vectors*e.vectorBytes()), x)
			e.ADDQ(operand.U32(vectors*e.vectorBytes()), y)
			e.ADDQ(operand.U32(vectors*e.lanes()), index)
		})
		e.JMP(next)
		e.place(found)
		e.BSFL(bits.As32(), bits.As32())
		e.ADDQ(bits, index)
		e.JMP(done)
		e.place(next)
	}
	e.place(done)
	e.Store(index, e.ReturnIndex(0))
}

func gapMinima(e *emitter) {
	const classes = 32
	dst, x, y, highest := e.pointer("dst"), e.pointer("x"), e.pointer("y"), e.constant(math.Inf(1))
	minima := make([]vector, classes/e.lanes())
	for i := range minima {
		minima[i] = e.clone(highest)
	}
	e.while(e.length("x"), classes, func() {
		for i, least := range minima {
			gaps := e.load(e.at(x, i), nil)
			e.sub(e.at(y, i), gaps, gaps)
			e.min(least, gaps, least)
		}
		e.ADDQ(operand.U32(classes*e.size), x)
		e.ADDQ(operand.U32(classes*e.size), y)
	})
	for i, least := range minima {
		e.store(least, e.at(dst, i), nil)
	}
}

func addSquaredGaps(e *emitter) {
	dst, x, origin, weight := e.pointer("dst"), e.pointer("x"), e.splat("origin"), e.splat("weight")
	e.each(e.length("x"), []scalar{dst, x}, func(i int, m mask) {
		gaps, sums := e.load(e.at(x, i), m), e.load(e.at(dst, i), m)
		e.sub(origin, gaps, gaps)
		e.mul(weight, gaps, gaps)
		e.addProduct(gaps, gaps, sums)
		e.store(sums, e.at(dst, i), m)
	})
}
