package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("narrow", kernel{"narrow", "func(dst []FLOAT, x, origin []float64, ahead int)", narrow})
}

// narrow takes a multiple of 8 elements, which is a cache line of x.
func narrow(e *emitter) {
	const line = 8
	double := *e
	double.size = 8
	dst, x, origin := e.pointer("dst"), e.pointer("x"), e.pointer("origin")
	vectors, prefetch := line/double.lanes(), double.lookahead(x)
	e.while(e.length("dst"), line, func() {
		prefetch.advance(vectors)
		for i := range vectors {
			v, to := double.load(double.at(x, i), nil), operand.Mem{Base: dst, Disp: i * double.lanes() * e.size}
			double.sub(double.at(origin, i), v, v)
			switch {
			case e.size == 8:
				e.VMOVUPS(v, to)
			case e.wide:
				e.VCVTPD2PS(v, v.AsY())
				e.VMOVUPS(v.AsY(), to)
			default:
				e.VCVTPD2PSY(v, v.AsX())
				e.VMOVUPS(v.AsX(), to)
			}
		}
		e.ADDQ(operand.U8(line*e.size), dst)
		e.ADDQ(operand.U8(line*double.size), x)
		e.ADDQ(operand.U8(line*double.size), origin)
	})
}
