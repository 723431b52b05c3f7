package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("dots", kernel{"dots",
		"func(dst []FLOAT, dstStride int, x []FLOAT, xStride, xRows int, a []FLOAT, aStride, aRows, depth, ahead int)", dots})
}

// dots takes four rows of a at a time against every row of x.
func dots(e *emitter) {
	dst, a, aStride, xStride := e.pointer("dst"), e.pointer("a"), e.stride("aStride"), e.stride("xStride")
	most := 2
	if e.wide {
		most = 4
	}
	e.cases(e.address("xRows"), most, func(xRows int) {
		e.while(e.integer("aRows"), 4, func() {
			sums := make([][]vector, xRows)
			for i := range sums {
				sums[i] = e.zeros(4)
			}
			left, right := e.fourRows(e.pointer("x"), xStride), e.fourRows(a, aStride)
			step := func(m mask) {
				xs := make([]vector, xRows)
				for i := range xs {
					xs[i] = e.load(left.row(i), m)
				}
				for j := range 4 {
					v := e.load(right.row(j), m)
					for i := range xs {
						e.addProduct(v, xs[i], sums[i][j])
					}
				}
			}
			depth, done, prefetch := e.integer("depth"), e.label("done"), e.lookahead(a)
			e.while(depth, e.lanes(), func() {
				prefetch.advance(4)
				step(nil)
				left.advance(e, e.vectorBytes())
				right.advance(e, e.vectorBytes())
			})
			e.JZ(done)
			step(e.firstLanes(depth))
			e.place(done)

			out, dstStride := e.copyOf(dst), e.stride("dstStride")
			for _, row := range sums {
				e.storeTotals(row, out)
				e.ADDQ(dstStride, out)
			}
			e.ADDQ(operand.U8(4*e.size), dst)
			e.LEAQ(operand.Mem{Base: a, Index: aStride, Scale: 4}, a)
		})
	})
}

// fourRows reaches four rows of a matrix with two pointers.
type fourRows struct {
	pairs  [2]scalar
	stride scalar
}

func (e *emitter) fourRows(first, stride scalar) fourRows {
	third := e.GP64()
	e.LEAQ(operand.Mem{Base: first, Index: stride, Scale: 2}, third)
	return fourRows{[2]scalar{e.copyOf(first), third}, stride}
}

func (f fourRows) row(i int) operand.Mem {
	if i%2 == 0 {
		return operand.Mem{Base: f.pairs[i/2]}
	}
	return operand.Mem{Base: f.pairs[i/2], Index: f.stride, Scale: 1}
}

func (f fourRows) advance(e *emitter, bytes int) {
	for _, p := range f.pairs {
		e.ADDQ(operand.U8(bytes), p)
	}
}

// storeTotals writes the sum of the lanes of each of four vectors. Interleaving
// two vectors and adding the halves does both sums at once.
func (e *emitter) storeTotals(vs []vector, out scalar) {
	interleave := func(low, high func(...op), a, b vector) vector {
		v := e.vector()
		low(b, a, v)
		high(b, a, a)
		e.add(a, v, v)
		return v
	}
	low, high := by(e, e.VUNPCKLPS, e.VUNPCKLPD), by(e, e.VUNPCKHPS, e.VUNPCKHPD)
	parts := []vector{interleave(low, high, vs[0], vs[1]), interleave(low, high, vs[2], vs[3])}
	if e.size == 4 {
		parts = []vector{interleave(e.VUNPCKLPD, e.VUNPCKHPD, parts[0], parts[1])}
	}
	for i, part := range parts {
		e.foldLanes(part, e.add)
		e.VMOVUPS(part.AsX(), operand.Mem{Base: out, Disp: 16 * i})
	}
}
