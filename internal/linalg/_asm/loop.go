package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// unroll is how many vectors a loop takes at once, to hide latency.
const unroll = 4

func (e *emitter) label(name string) operand.LabelRef {
	e.labels++
	return operand.LabelRef(fmt.Sprint(name, e.labels))
}

func (e *emitter) place(l operand.LabelRef) { e.Label(string(l)) }

// while repeats body, taking step from count, as long as count >= step.
func (e *emitter) while(count scalar, step int, body func()) {
	loop, done := e.label("loop"), e.label("done")
	e.SUBQ(operand.U32(step), count)
	e.JL(done)
	e.place(loop)
	body()
	e.SUBQ(operand.U32(step), count)
	e.JGE(loop)
	e.place(done)
	e.ADDQ(operand.U32(step), count)
}

// cases runs body(n) for the n in [1, most] that equals count, if there is one.
func (e *emitter) cases(count op, most int, body func(n int)) {
	done := e.label("done")
	for n := most; n >= 1; n-- {
		next := e.label("next")
		e.CMPQ(count, operand.U8(n))
		e.JNE(next)
		body(n)
		e.JMP(done)
		e.place(next)
	}
	e.place(done)
}

// A lookahead prefetches as many bytes as its kernel reads, from the parameter
// ahead elements on. It goes in address order, whatever the kernel's own order,
// because only that brings in the hardware's prefetcher, which is twice as fast.
type lookahead struct {
	*emitter
	next scalar
}

func (e *emitter) lookahead(from scalar) lookahead {
	next := e.stride("ahead")
	e.ADDQ(from, next)
	return lookahead{e, next}
}

func (l lookahead) advance(vectors int) {
	for line := 0; line < vectors*l.vectorBytes(); line += 64 {
		l.PREFETCHT1(operand.Mem{Base: l.next, Disp: line})
	}
	l.ADDQ(operand.U32(vectors*l.vectorBytes()), l.next)
}

// A mask selects the first lanes of a vector. The nil mask selects them all.
type mask op

// firstLanes returns the mask of n lanes, for 0 <= n <= e.lanes().
func (e *emitter) firstLanes(n scalar) mask {
	bits := e.GP64()
	if e.wide {
		k := e.K()
		e.MOVQ(operand.I32(-1), bits)
		e.BZHIQ(n, bits, bits)
		e.KMOVW(bits.As32(), k)
		return k
	}
	const ones = math.MaxUint64
	e.LEAQ(e.table("lanemask", ones, ones, ones, ones, 0, 0, 0, 0), bits)
	back, v := e.copyOf(n), e.vector()
	e.NEGQ(back)
	e.VMOVUPS(operand.Mem{Base: bits, Index: back, Scale: uint8(e.size), Disp: 32}, v)
	return v
}

// load reads the lanes in m and zeroes the others.
func (e *emitter) load(from operand.Mem, m mask) vector {
	v := e.vector()
	switch {
	case m == nil:
		e.VMOVUPS(from, v)
	case e.wide:
		by(e, e.VMOVUPS_Z, e.VMOVUPD_Z)(from, m, v)
	default:
		by(e, e.VMASKMOVPS, e.VMASKMOVPD)(from, m, v)
	}
	return v
}

func (e *emitter) store(v vector, to operand.Mem, m mask) {
	switch {
	case m == nil:
		e.VMOVUPS(v, to)
	case e.wide:
		by(e, e.VMOVUPS, e.VMOVUPD)(v, m, to)
	default:
		by(e, e.VMASKMOVPS, e.VMASKMOVPD)(v, m, to)
	}
}

// pad returns v in the lanes of m and filler in the others.
func (e *emitter) pad(v vector, filler op, m mask) vector {
	if m == nil {
		return v
	}
	padded := e.clone(filler)
	if e.wide {
		by(e, e.VMOVUPS, e.VMOVUPD)(v, m, padded)
	} else {
		e.VBLENDVPS(m, v, padded, padded)
	}
	return padded
}

// each walks count elements of every pointer. The body handles vector i after
// the pointers, with i < unroll, under a mask for the last few elements.
func (e *emitter) each(count scalar, pointers []scalar, body func(i int, m mask)) {
	for _, vectors := range []int{unroll, 1} {
		e.while(count, vectors*e.lanes(), func() {
			for i := range vectors {
				body(i, nil)
			}
			for _, p := range pointers {
				e.ADDQ(operand.U32(vectors*e.vectorBytes()), p)
			}
		})
	}
	done := e.label("done")
	e.JZ(done)
	body(0, e.firstLanes(count))
	e.place(done)
}
