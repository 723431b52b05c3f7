package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("transpose", kernel{"transpose", "func(dst []FLOAT, dstStride int, src []FLOAT, srcStride, rows, cols int)", transpose})
}

// transpose loads 16 bytes from each of several rows of src, two rows to a
// 256-bit register, so that every shuffle stays within its half. Loads and
// stores bound it, so AVX-512 runs the same instructions.
func transpose(e *emitter) {
	dst, src, dstStride, srcStride := e.pointer("dst"), e.pointer("src"), e.stride("dstStride"), e.stride("srcStride")
	side := 16 / e.size
	interleave := func(low, high func(...op), a, b op) []op {
		first, second := e.YMM(), e.YMM()
		low(b, a, first)
		high(b, a, second)
		return []op{first, second}
	}
	e.while(e.integer("cols"), 2*side, func() {
		in, out := e.copyOf(src), e.copyOf(dst)
		e.while(e.integer("rows"), side, func() {
			row, vs := e.copyOf(in), make([]op, side)
			for i := range 2 * side {
				if i < side {
					v := e.YMM()
					e.VMOVUPS(operand.Mem{Base: row}, v.AsX())
					vs[i] = v
				} else if e.wide {
					e.VINSERTF32X4(operand.U8(1), operand.Mem{Base: row}, vs[i-side], vs[i-side])
				} else {
					e.VINSERTF128(operand.U8(1), operand.Mem{Base: row}, vs[i-side], vs[i-side])
				}
				e.ADDQ(srcStride, row)
			}
			if e.size == 4 {
				top, bottom := interleave(e.VUNPCKLPS, e.VUNPCKHPS, vs[0], vs[1]), interleave(e.VUNPCKLPS, e.VUNPCKHPS, vs[2], vs[3])
				vs = []op{top[0], bottom[0], top[1], bottom[1]}
			}
			for i := 0; i < side; i += 2 {
				for _, v := range interleave(e.VUNPCKLPD, e.VUNPCKHPD, vs[i], vs[i+1]) {
					e.VMOVUPS(v, operand.Mem{Base: out})
					e.ADDQ(dstStride, out)
				}
			}
			e.ADDQ(operand.U8(16), in)
		})
		e.LEAQ(operand.Mem{Base: src, Index: srcStride, Scale: uint8(2 * side)}, src)
		e.ADDQ(operand.U8(32), dst)
	})
}
