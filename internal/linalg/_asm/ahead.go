package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("ahead", kernel{"panelAhead",
		"func(a []FLOAT, rowStride, colStride int, b []FLOAT, bStride int, c []FLOAT, cStride, rows, cols, depth int, next []float64, pace int, alpha, beta FLOAT)",
		panelAhead})
}

// panelAhead is panel for whole tiles of whole vectors. At each step of a tile it
// prefetches from next, and moves on by pace bytes.
func panelAhead(e *emitter) {
	p := panelEmitter{e, e.pointer("a"), e.pointer("c"), e.stride("rowStride"), e.stride("colStride"), e.stride("bStride"), e.stride("cStride")}
	next, vectors := e.pointer("next"), e.stride("cols")
	most, shift := 2, 5
	if e.wide {
		most, shift = 4, 6
	}
	e.SHRQ(operand.U8(shift), vectors)
	e.cases(vectors, most, func(vectors int) {
		e.while(e.integer("rows"), tileRows, func() { p.tileAhead(vectors, next) })
	})
}

func (p panelEmitter) tileAhead(vectors int, next scalar) {
	sums := make([][]vector, tileRows)
	for i := range sums {
		sums[i] = p.zeros(vectors)
	}
	b, pace := p.pointer("b"), p.address("pace")
	// One pointer reaches three rows through scaled indices.
	var thirds [tileRows / 3]scalar
	for i := range thirds {
		thirds[i] = p.copyOf(p.a)
		p.LEAQ(operand.Mem{Base: p.a, Index: p.rowStride, Scale: 2}, p.a)
		p.ADDQ(p.rowStride, p.a)
	}
	p.while(p.integer("depth"), 1, func() {
		p.PREFETCHT1(operand.Mem{Base: next})
		p.ADDQ(pace, next)
		var row []vector
		for j := range vectors {
			row = append(row, p.load(p.at(b, j), nil))
		}
		p.ADDQ(p.bStride, b)
		for i, third := range thirds {
			for k, element := range []operand.Mem{{Base: third}, {Base: third, Index: p.rowStride, Scale: 1}, {Base: third, Index: p.rowStride, Scale: 2}} {
				x := p.broadcast(element)
				for j, v := range row {
					p.addProduct(v, x, sums[3*i+k][j])
				}
			}
			p.ADDQ(p.colStride, third)
		}
	})
	p.write(sums, make([]mask, vectors))
}
