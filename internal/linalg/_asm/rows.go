package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("rows", kernel{"addRows",
		"func(dst []FLOAT, dstStride int, x []FLOAT, xStride, cols int, targets, sources []int32, weights []FLOAT)", addRows})
}

// addRows prefetches the first two cache lines of each source, some terms early.
func addRows(e *emitter) {
	const lead = 24
	dst, x, dstStride, xStride := e.pointer("dst"), e.pointer("x"), e.stride("dstStride"), e.stride("xStride")
	row := func(base, stride, indices, term scalar) scalar {
		r := e.GP64()
		e.MOVLQSX(operand.Mem{Base: indices, Index: term, Scale: 4}, r)
		e.IMULQ(stride, r)
		e.ADDQ(base, r)
		return r
	}
	sources, count, term := e.pointer("sources"), e.length("sources"), e.GP64()
	loop, add, next, done := e.label("loop"), e.label("add"), e.label("next"), e.label("done")
	e.MOVQ(operand.I32(-lead), term)
	e.place(loop)
	e.CMPQ(term, count)
	e.JGE(done)
	early := e.GP64()
	e.LEAQ(operand.Mem{Base: term, Disp: lead}, early)
	e.CMPQ(early, count)
	e.JGE(add)
	upcoming := row(x, xStride, sources, early)
	e.PREFETCHT0(operand.Mem{Base: upcoming})
	e.PREFETCHT0(operand.Mem{Base: upcoming, Disp: 64})

	e.place(add)
	e.TESTQ(term, term)
	e.JS(next)
	weight := e.broadcast(operand.Mem{Base: e.pointer("weights"), Index: term, Scale: uint8(e.size)})
	from, to := row(x, xStride, sources, term), row(dst, dstStride, e.pointer("targets"), term)
	e.each(e.integer("cols"), []scalar{from, to}, func(i int, m mask) {
		v := e.load(e.at(to, i), m)
		e.addProduct(e.load(e.at(from, i), m), weight, v)
		e.store(v, e.at(to, i), m)
	})
	e.place(next)
	e.INCQ(term)
	e.JMP(loop)
	e.place(done)
}
