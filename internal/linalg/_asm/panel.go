package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("panel", kernel{"panel",
		"func(a []FLOAT, rowStride, colStride int, b []FLOAT, bStride int, c []FLOAT, cStride, rows, cols, depth, ahead int, alpha, beta FLOAT)",
		panel})
}

// tileRows by 4 vectors (2 with AVX2) of sums take three quarters of the registers.
const tileRows = 6

// So few rows finish with a row of b sooner than memory delivers the next.
const streamingRows = 4

// panel walks down c in tiles. Elements of a are broadcast, so a can have any
// strides and needs no packing; the rows of b are loaded as vectors.
func panel(e *emitter) {
	p := panelEmitter{e, e.pointer("a"), e.pointer("c"), e.stride("rowStride"), e.stride("colStride"), e.stride("bStride"), e.stride("cStride")}
	rows, cols, vectors := e.integer("rows"), e.integer("cols"), e.GP64()
	most, shift := 2, by(e, 3, 2)
	if e.wide {
		most, shift = 4, shift+1
	}
	walk := func(vectors int, last mask) {
		e.while(rows, tileRows, func() { p.tile(tileRows, vectors, last) })
		e.cases(rows, tileRows-1, func(rows int) { p.tile(rows, vectors, last) })
	}
	ragged, done := e.label("ragged"), e.label("done")
	e.CMPQ(cols, operand.U8(most*e.lanes()))
	e.JNE(ragged)
	walk(most, nil)
	e.JMP(done)

	e.place(ragged)
	e.DECQ(cols)
	e.MOVQ(cols, vectors)
	e.SHRQ(operand.U8(shift), vectors)
	e.INCQ(vectors)
	e.ANDQ(operand.U8(e.lanes()-1), cols)
	e.INCQ(cols)
	last := e.firstLanes(cols)
	e.cases(vectors, most, func(vectors int) { walk(vectors, last) })
	e.place(done)
}

type panelEmitter struct {
	*emitter
	a, c                                   scalar
	rowStride, colStride, bStride, cStride scalar
}

// tile computes rows by vectors of c, and moves a and c down past it.
func (p panelEmitter) tile(rows, vectors int, last mask) {
	masks := make([]mask, vectors)
	masks[vectors-1] = last
	sums := make([][]vector, rows)
	ahead := p.copyOf(p.c)
	for i := range sums {
		sums[i] = p.zeros(vectors)
		if rows == tileRows && last == nil {
			for line := 0; line < vectors*p.vectorBytes(); line += 64 {
				p.PREFETCHT0(operand.Mem{Base: ahead, Disp: line})
			}
			p.ADDQ(p.cStride, ahead)
		}
	}
	// Two pointers reach six rows through scaled indices.
	thirds := []scalar{p.copyOf(p.a)}
	if rows > 3 {
		thirds = append(thirds, p.GP64())
		p.LEAQ(operand.Mem{Base: p.a, Index: p.rowStride, Scale: 2}, thirds[1])
		p.ADDQ(p.rowStride, thirds[1])
		p.LEAQ(operand.Mem{Base: thirds[1], Index: p.rowStride, Scale: 2}, p.a)
		p.ADDQ(p.rowStride, p.a)
	}
	b := p.pointer("b")
	prefetch := func(int) {}
	if rows <= streamingRows {
		prefetch = p.lookahead(b).advance
	}
	step := func() {
		prefetch(vectors)
		row := make([]vector, vectors)
		for j := range row {
			row[j] = p.load(p.at(b, j), masks[j])
		}
		for i := range rows {
			element := operand.Mem{Base: thirds[i/3]}
			if i%3 > 0 {
				element.Index, element.Scale = p.rowStride, uint8(i%3)
			}
			x := p.broadcast(element)
			for j := range row {
				p.addProduct(row[j], x, sums[i][j])
			}
		}
		p.ADDQ(p.bStride, b)
		for _, third := range thirds {
			p.ADDQ(p.colStride, third)
		}
	}
	depth := p.integer("depth")
	if !p.wide && rows == tileRows && last == nil {
		// A step is half as long as with AVX-512, so the branch weighs twice as much.
		p.while(depth, unroll, func() {
			for range unroll {
				step()
			}
		})
	}
	p.while(depth, 1, step)
	p.write(sums, masks)
}

// write stores alpha*sums + beta*c, without reading c if beta is 0.
func (p panelEmitter) write(sums [][]vector, masks []mask) {
	alpha := p.splat("alpha")
	for _, row := range sums {
		for _, s := range row {
			p.mul(alpha, s, s)
		}
	}
	store, bits := p.label("store"), p.GP64()
	if p.size == 4 {
		p.MOVL(p.address("beta"), bits.As32())
		p.ADDL(bits.As32(), bits.As32()) // drops the sign
	} else {
		p.MOVQ(p.address("beta"), bits)
		p.ADDQ(bits, bits)
	}
	p.JZ(store)
	beta, old := p.splat("beta"), p.copyOf(p.c)
	for _, row := range sums {
		for j, s := range row {
			p.addProduct(p.load(p.at(old, j), masks[j]), beta, s)
		}
		p.ADDQ(p.cStride, old)
	}
	p.place(store)
	for _, row := range sums {
		for j, s := range row {
			p.store(s, p.at(p.c, j), masks[j])
		}
		p.ADDQ(p.cStride, p.c)
	}
}
