package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	register("activation",
		kernel{"silu", "func(x, slopes []FLOAT)", silu},
		kernel{"relu", "func(x, slopes []FLOAT)", relu},
		kernel{"logistic", "func(dst, x []FLOAT)", logistic},
	)
}

// sigmoid returns a function that emits 1/(1 + exp(-x)) and keeps x.
func (e *emitter) sigmoid(one op) func(x vector) vector {
	exp := e.exponential(true)
	return func(x vector) vector {
		v := e.zero()
		e.sub(x, v, v)
		v = exp(v)
		e.add(one, v, v)
		by(e, e.VDIVPS, e.VDIVPD)(v, e.clone(one), v)
		return v
	}
}

func logistic(e *emitter) {
	dst, x, sigmoid := e.pointer("dst"), e.pointer("x"), e.sigmoid(e.constant(1))
	e.each(e.length("x"), []scalar{dst, x}, func(i int, m mask) {
		e.store(sigmoid(e.load(e.at(x, i), m)), e.at(dst, i), m)
	})
}

func silu(e *emitter) {
	x, slopes, one := e.pointer("x"), e.pointer("slopes"), e.constant(1)
	sigmoid := e.sigmoid(one)
	e.each(e.length("x"), []scalar{x, slopes}, func(i int, m mask) {
		v := e.load(e.at(x, i), m)
		gate, rest := sigmoid(v), e.clone(one)
		e.mul(gate, v, v)
		e.store(v, e.at(x, i), m)
		e.sub(gate, rest, rest)
		e.addProduct(v, rest, gate)
		e.store(gate, e.at(slopes, i), m)
	})
}

func relu(e *emitter) {
	x, slopes, one, zero := e.pointer("x"), e.pointer("slopes"), e.constant(1), e.zero()
	const greater = operand.U8(0x1e)
	e.each(e.length("x"), []scalar{x, slopes}, func(i int, m mask) {
		v, slope := e.load(e.at(x, i), m), e.vector()
		if e.wide {
			positive := e.K()
			by(e, e.VCMPPS, e.VCMPPD)(greater, zero, v, positive)
			by(e, e.VMOVUPS_Z, e.VMOVUPD_Z)(one, positive, slope)
		} else {
			by(e, e.VCMPPS, e.VCMPPD)(greater, zero, v, slope)
			e.VANDPS(one, slope, slope)
		}
		e.max(v, zero, v)
		e.store(v, e.at(x, i), m)
		e.store(slope, e.at(slopes, i), m)
	})
}
