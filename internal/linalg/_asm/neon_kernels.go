package main

import (
	"math"
	"slices"
)

// neonKernels follow their amd64 namesakes. The other kernels run as plain Go.
var neonKernels = []struct {
	name string
	emit func(*neon)
}{
	{"panel", (*neon).panel}, {"dots", (*neon).dots},
	{"expSum", func(n *neon) { n.sumExp(true) }}, {"sumExp", func(n *neon) { n.sumExp(false) }}, {"softmax", (*neon).softmax},
	{"dot", (*neon).dot}, {"axpy", (*neon).axpy}, {"scale", (*neon).scale}, {"mul", (*neon).multiply},
	{"sum", (*neon).sum}, {"max", (*neon).maximum}, {"residue", (*neon).residue},
}

func (n *neon) panel() {
	b, c := n.integer("b_base"), n.integer("c_base")
	rowStride, colStride, bStride, cStride := n.stride("rowStride"), n.stride("colStride"), n.stride("bStride"), n.stride("cStride")
	n.across(n.integer("cols"), []general{b, c}, []int{4, 1}, func(vectors int, whole bool) {
		a, out, count := n.integer("a_base"), n.copyOf(c), n.integer("rows")
		for _, rows := range []int{tileRows, 4, 2, 1} {
			n.while(count, rows, func() {
				sums := slices.Collect(slices.Chunk(n.zeros(rows*vectors), vectors))
				elements, right := n.rowsOf(a, rowStride, rows), n.copyOf(b)
				n.emit("ADD %v, %v, %v", rowStride, elements[rows-1], a)
				n.while(n.integer("depth"), 1, func() {
					var row []simd
					for j := range vectors {
						row = append(row, n.load(right, j, whole))
					}
					for i, element := range elements {
						n.scope(func() {
							x := n.broadcast(element)
							n.emit("ADD %v, %v", colStride, element)
							for j := range row {
								n.op("fmla", sums[i][j], row[j], x)
							}
						})
					}
					n.emit("ADD %v, %v", bStride, right)
				})
				n.writeTile(sums, out, cStride, whole)
			})
		}
	})
}

// writeTile stores alpha*sums + beta*c, without reading c if beta is 0, and moves
// out past them.
func (n *neon) writeTile(sums [][]simd, out, stride general, whole bool) {
	alpha, beta := n.splat("alpha"), n.splat("beta")
	n.emit("%s $(0.0), F%d", choose(n, "FCMPS", "FCMPD"), beta)
	for _, row := range sums {
		for _, s := range row {
			n.op("fmul", s, s, alpha)
		}
		store := n.label("store")
		n.emit("BEQ %s", store)
		for j, s := range row {
			n.scope(func() { n.op("fmla", s, n.load(out, j, whole), beta) })
		}
		n.place(store)
		for j, s := range row {
			n.store(s, out, j, whole)
		}
		n.emit("ADD %v, %v", stride, out)
	}
}

func (n *neon) dots() {
	dst, x, count := n.integer("dst_base"), n.integer("x_base"), n.integer("xRows")
	for _, xRows := range []int{4, 2, 1} {
		n.while(count, xRows, func() {
			out, a := n.copyOf(dst), n.integer("a_base")
			dstStride, xStride, aStride := n.stride("dstStride"), n.stride("xStride"), n.stride("aStride")
			n.while(n.integer("aRows"), 4, func() {
				sums := slices.Collect(slices.Chunk(n.zeros(4*xRows), 4))
				left, right := n.rowsOf(x, xStride, xRows), n.rowsOf(a, aStride, 4)
				n.emit("ADD %v, %v, %v", aStride, right[3], a)
				n.across(n.integer("depth"), slices.Concat(left, right), []int{1}, func(_ int, whole bool) {
					var xs []simd
					for _, row := range left {
						xs = append(xs, n.load(row, 0, whole))
					}
					for j, row := range right {
						v := n.load(row, 0, whole)
						for i := range xs {
							n.op("fmla", sums[i][j], v, xs[i])
						}
					}
				})
				cell := left[0]
				n.emit("MOVD %v, %v", out, cell)
				for _, row := range sums {
					n.storeTotals(row, cell)
					n.emit("ADD %v, %v", dstStride, cell)
				}
				n.emit("ADD $%d, %v", 4*n.size, out)
			})
			for range xRows {
				n.emit("ADD %v, %v", dstStride, dst)
				n.emit("ADD %v, %v", xStride, x)
			}
		})
	}
}

// storeTotals writes the sum of the lanes of each of four vectors.
func (n *neon) storeTotals(vs []simd, out general) {
	n.op("faddp", vs[0], vs[0], vs[1])
	n.op("faddp", vs[2], vs[2], vs[3])
	if n.size == 4 {
		n.op("faddp", vs[0], vs[0], vs[2])
	} else {
		n.store(vs[2], out, 1, true)
	}
	n.store(vs[0], out, 0, true)
}

// exponential is that of AVX2. It returns a function that emits exp in place.
func (n *neon) exponential() func(x simd) {
	var coefficients []simd
	for _, c := range expPolynomial(choose(n, 6, 11)) {
		coefficients = append(coefficients, n.constant(2*c))
	}
	c := expConstantsFor(n.size)
	rounder, ln2High, ln2Low := n.constant(c.rounder), n.constant(-c.ln2High), n.constant(-c.ln2Low)
	log2e, floor, ceiling := n.constant(math.Log2E), n.constant(c.floor), n.constant(c.ceiling)
	return func(x simd) {
		n.scope(func() {
			n.op("fmin", x, x, ceiling)
			drop, rounded, y, next := n.vector(), n.clone(rounder), n.vector(), n.vector()
			n.op("fcmgt", drop, floor, x)
			n.op("fmla", rounded, log2e, x)
			n.op("fsub", y, rounded, rounder)
			n.op("fmla", x, ln2High, y)
			n.op("fmla", x, ln2Low, y)
			n.move(y, coefficients[len(coefficients)-1])
			for _, coefficient := range slices.Backward(coefficients[:len(coefficients)-1]) {
				n.move(next, coefficient)
				n.op("fmla", next, y, x)
				y, next = next, y
			}
			n.emit("VSHL $%d, V%d.%s, V%[2]d.%[3]s", choose(n, 23, 52), rounded, n.shape())
			n.op("fmul", x, y, rounded)
			n.op("bic", x, x, drop)
		})
	}
}

func (n *neon) sumExp(keepTerms bool) {
	pointers := []general{n.integer("x_base")}
	if keepTerms {
		pointers = append(pointers, n.integer("dst_base"))
	}
	shift, sums, exp := n.splat("shift"), n.zeros(unroll), n.exponential()
	n.each(n.integer("x_len"), pointers, func(i int, whole bool) {
		v := n.load(pointers[0], i, whole)
		n.op("fsub", v, v, shift)
		if exp(v); keepTerms {
			n.store(v, pointers[1], i, whole)
		}
		if !whole {
			n.emit("%s F%d, F%[2]d", n.mover(false), v) // zeroes the other lanes
		}
		n.op("fadd", sums[i], sums[i], v)
	})
	n.result("fadd", sums...)
}

func (n *neon) softmax() {
	scores, totals, peaks, masses := n.integer("scores_base"), n.integer("totals_base"), n.integer("peaks_base"), n.integer("masses_base")
	stride, exp := n.stride("stride"), n.exponential()
	down := func(top general, rows string, body func(v simd, cell general)) {
		cell := n.copyOf(top)
		n.while(n.integer(rows), 1, func() {
			body(n.load(cell, 0, true), cell)
			n.emit("ADD %v, %v", stride, cell)
		})
	}
	n.while(n.integer("peaks_len"), n.lanes(), func() {
		factor, mass := n.load(peaks, 0, true), n.zeros(1)[0]
		peak := n.clone(factor)
		down(scores, "scoreRows", func(v simd, _ general) { n.op("fmaxnm", peak, peak, v) })
		down(scores, "scoreRows", func(v simd, cell general) {
			n.op("fsub", v, v, peak)
			exp(v)
			n.store(v, cell, 0, true)
			n.op("fadd", mass, mass, v)
		})
		n.op("fsub", factor, factor, peak)
		exp(factor)
		n.op("fmla", mass, n.load(masses, 0, true), factor)
		n.store(mass, masses, 0, true)
		n.store(peak, peaks, 0, true)
		down(totals, "totalRows", func(v simd, cell general) {
			n.op("fmul", v, v, factor)
			n.store(v, cell, 0, true)
		})
		for _, p := range []general{scores, totals, peaks, masses} {
			n.emit("ADD $16, %v", p)
		}
	})
}

func (n *neon) dot() {
	x, y, sums := n.integer("x_base"), n.integer("y_base"), n.zeros(unroll)
	n.each(n.integer("x_len"), []general{x, y}, func(i int, whole bool) { n.op("fmla", sums[i], n.load(x, i, whole), n.load(y, i, whole)) })
	n.result("fadd", sums...)
}

func (n *neon) axpy() {
	x, y, alpha := n.integer("x_base"), n.integer("y_base"), n.splat("alpha")
	n.each(n.integer("x_len"), []general{x, y}, func(i int, whole bool) {
		v := n.load(y, i, whole)
		n.op("fmla", v, n.load(x, i, whole), alpha)
		n.store(v, y, i, whole)
	})
}

func (n *neon) scale() {
	dst, x, alpha := n.integer("dst_base"), n.integer("x_base"), n.splat("alpha")
	n.each(n.integer("x_len"), []general{dst, x}, func(i int, whole bool) {
		v := n.load(x, i, whole)
		n.op("fmul", v, v, alpha)
		n.store(v, dst, i, whole)
	})
}

func (n *neon) multiply() {
	dst, x, y := n.integer("dst_base"), n.integer("x_base"), n.integer("y_base")
	n.each(n.integer("x_len"), []general{dst, x, y}, func(i int, whole bool) {
		v := n.load(x, i, whole)
		n.op("fmul", v, v, n.load(y, i, whole))
		n.store(v, dst, i, whole)
	})
}

func (n *neon) sum() {
	x, sums := n.integer("x_base"), n.zeros(unroll)
	n.each(n.integer("x_len"), []general{x}, func(i int, whole bool) { n.op("fadd", sums[i], sums[i], n.load(x, i, whole)) })
	n.result("fadd", sums...)
}

// maximum needs no care for NaN, which fmax spreads.
func (n *neon) maximum() {
	x, tops := n.integer("x_base"), make([]simd, unroll)
	for i := range tops {
		tops[i] = n.constant(math.Inf(-1))
	}
	n.each(n.integer("x_len"), []general{x}, func(i int, whole bool) {
		if whole {
			n.op("fmax", tops[i], tops[i], n.load(x, i, true))
		} else {
			n.op("fmax", tops[i], tops[i], n.broadcast(x))
		}
	})
	n.result("fmax", tops...)
}

func (n *neon) residue() {
	x, sums, zero := n.integer("x_base"), n.zeros(unroll), n.zeros(1)[0]
	n.each(n.integer("x_len"), []general{x}, func(i int, whole bool) { n.op("fmla", sums[i], n.load(x, i, whole), zero) })
	n.result("fadd", sums...)
}
