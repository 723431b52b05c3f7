package main

import "math"

func init() {
	register("vector",
		kernel{"dot", "func(x, y []FLOAT) FLOAT", dot},
		kernel{"axpy", "func(alpha FLOAT, x, y []FLOAT)", axpy},
		kernel{"scale", "func(dst []FLOAT, alpha FLOAT, x []FLOAT)", scale},
		kernel{"mul", "func(dst, x, y []FLOAT)", multiply},
		kernel{"sum", "func(x []FLOAT) FLOAT", sum},
		kernel{"max", "func(x []FLOAT) FLOAT", maximum},
		kernel{"residue", "func(x []FLOAT) FLOAT", residue},
		kernel{"spin", "func(rounds int) FLOAT", spin},
	)
}

func dot(e *emitter) {
	x, y, sums := e.pointer("x"), e.pointer("y"), e.zeros(unroll)
	e.each(e.length("x"), []scalar{x, y}, func(i int, m mask) {
		e.addProduct(e.load(e.at(x, i), m), e.load(e.at(y, i), m), sums[i])
	})
	e.result(e.fold(sums, e.add))
}

func axpy(e *emitter) {
	x, y, alpha := e.pointer("x"), e.pointer("y"), e.splat("alpha")
	e.each(e.length("x"), []scalar{x, y}, func(i int, m mask) {
		v := e.load(e.at(y, i), m)
		e.addProduct(e.load(e.at(x, i), m), alpha, v)
		e.store(v, e.at(y, i), m)
	})
}

func scale(e *emitter) {
	dst, x, alpha := e.pointer("dst"), e.pointer("x"), e.splat("alpha")
	e.each(e.length("x"), []scalar{dst, x}, func(i int, m mask) {
		v := e.load(e.at(x, i), m)
		e.mul(alpha, v, v)
		e.store(v, e.at(dst, i), m)
	})
}

func multiply(e *emitter) {
	dst, x, y := e.pointer("dst"), e.pointer("x"), e.pointer("y")
	e.each(e.length("x"), []scalar{dst, x, y}, func(i int, m mask) {
		v := e.load(e.at(x, i), m)
		e.mul(e.load(e.at(y, i), m), v, v)
		e.store(v, e.at(dst, i), m)
	})
}

func sum(e *emitter) {
	x, sums := e.pointer("x"), e.zeros(unroll)
	e.each(e.length("x"), []scalar{x}, func(i int, m mask) {
		e.add(e.load(e.at(x, i), m), sums[i], sums[i])
	})
	e.result(e.fold(sums, e.add))
}

// maximum keeps a witness beside the peaks, since the max instruction drops a
// NaN: the sum of min(x, 0) is NaN only if some x is.
func maximum(e *emitter) {
	x, zero, lowest := e.pointer("x"), e.zero(), e.constant(math.Inf(-1))
	witnesses, peaks := e.zeros(unroll), make([]vector, unroll)
	for i := range peaks {
		peaks[i] = e.clone(lowest)
	}
	e.each(e.length("x"), []scalar{x}, func(i int, m mask) {
		v := e.pad(e.load(e.at(x, i), m), lowest, m)
		e.max(peaks[i], v, peaks[i])
		e.min(v, zero, v)
		e.add(v, witnesses[i], witnesses[i])
	})
	peak, witness := e.fold(peaks, e.max), e.fold(witnesses, e.add)
	e.max(witness, zero, witness)
	e.add(witness, peak, peak)
	e.result(peak)
}

func residue(e *emitter) {
	x, zero, sums := e.pointer("x"), e.zero(), e.zeros(unroll)
	e.each(e.length("x"), []scalar{x}, func(i int, m mask) {
		e.addProduct(e.load(e.at(x, i), m), zero, sums[i])
	})
	e.result(e.fold(sums, e.add))
}

func spin(e *emitter) {
	const chains = 12
	sums, factor := e.zeros(chains), e.clone(e.constant(0.7))
	e.while(e.integer("rounds"), 1, func() {
		for _, s := range sums {
			e.addProduct(factor, factor, s)
		}
	})
	e.result(e.fold(sums, e.add))
}
