package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	op     = operand.Op
	vector = reg.VecVirtual
	scalar = reg.GPVirtual
)

// An emitter writes one function for one instruction set and precision. As in
// Go's assembler, the destination is the last operand.
type emitter struct {
	*build.Context
	wide   bool // AVX-512, not AVX2
	size   int  // bytes in an element
	labels int
	tables map[string]operand.Mem // read-only data of the whole file
}

// by chooses between what float32 and float64 need.
func by[T any](e *emitter, single, double T) T {
	if e.size == 4 {
		return single
	}
	return double
}

func (e *emitter) vectorBytes() int {
	if e.wide {
		return 64
	}
	return 32
}

func (e *emitter) lanes() int { return e.vectorBytes() / e.size }

func (e *emitter) vector() vector {
	if e.wide {
		return e.ZMM()
	}
	return e.YMM()
}

func (e *emitter) zero() vector {
	v := e.vector()
	e.VXORPS(v, v, v)
	return v
}

func (e *emitter) zeros(n int) []vector {
	vs := make([]vector, n)
	for i := range vs {
		vs[i] = e.zero()
	}
	return vs
}

func (e *emitter) add(ops ...op) { by(e, e.VADDPS, e.VADDPD)(ops...) }
func (e *emitter) mul(ops ...op) { by(e, e.VMULPS, e.VMULPD)(ops...) }

// sub(a, b, dst) is b - a.
func (e *emitter) sub(ops ...op) { by(e, e.VSUBPS, e.VSUBPD)(ops...) }

// max and min give their first operand if either is NaN.
func (e *emitter) max(ops ...op) { by(e, e.VMAXPS, e.VMAXPD)(ops...) }
func (e *emitter) min(ops ...op) { by(e, e.VMINPS, e.VMINPD)(ops...) }

// addProduct(a, b, dst) is dst += a*b.
func (e *emitter) addProduct(ops ...op) { by(e, e.VFMADD231PS, e.VFMADD231PD)(ops...) }

// horner(a, b, dst) is dst = dst*b + a.
func (e *emitter) horner(ops ...op) { by(e, e.VFMADD213PS, e.VFMADD213PD)(ops...) }

func (e *emitter) broadcast(from op) vector {
	v := e.vector()
	by(e, e.VBROADCASTSS, e.VBROADCASTSD)(from, v)
	return v
}

func (e *emitter) clone(from op) vector {
	v := e.vector()
	e.VMOVUPS(from, v)
	return v
}

// table returns read-only words, stored once a file.
func (e *emitter) table(name string, words ...uint64) operand.Mem {
	if _, ok := e.tables[name]; !ok {
		e.tables[name] = e.StaticGlobal(name)
		e.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, w := range words {
			e.AppendDatum(operand.U64(w))
		}
	}
	return e.tables[name]
}

// constant returns x in every lane: in a register with AVX-512, and in memory
// with AVX2, which has half as many registers.
func (e *emitter) constant(x float64) op {
	bits := by(e, uint64(math.Float32bits(float32(x)))*(1<<32+1), math.Float64bits(x))
	memory := e.table(fmt.Sprintf("x%016x", bits), bits, bits, bits, bits)
	if e.wide {
		return e.broadcast(memory)
	}
	return memory
}

// The next methods load a parameter by its name.

func (e *emitter) pointer(name string) scalar {
	r := e.GP64()
	e.Load(e.Param(name).Base(), r)
	return r
}

func (e *emitter) length(name string) scalar {
	r := e.GP64()
	e.Load(e.Param(name).Len(), r)
	return r
}

func (e *emitter) integer(name string) scalar {
	r := e.GP64()
	e.Load(e.Param(name), r)
	return r
}

// stride loads a count of elements as a count of bytes.
func (e *emitter) stride(name string) scalar {
	r := e.integer(name)
	e.SHLQ(operand.U8(by(e, 2, 3)), r)
	return r
}

// address returns where a parameter lies, for instructions to read it there.
func (e *emitter) address(name string) operand.Mem {
	basic, err := e.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

// splat loads a floating-point parameter into every lane.
func (e *emitter) splat(name string) vector { return e.broadcast(e.address(name)) }

// result returns the first lane of v.
func (e *emitter) result(v vector) {
	basic, err := e.ReturnIndex(0).Resolve()
	if err != nil {
		panic(err)
	}
	by(e, e.VMOVSS, e.VMOVSD)(v.AsX(), basic.Addr)
}

func (e *emitter) copyOf(r scalar) scalar {
	c := e.GP64()
	e.MOVQ(r, c)
	return c
}

// at addresses the i-th vector after base.
func (e *emitter) at(base scalar, i int) operand.Mem {
	return operand.Mem{Base: base, Disp: i * e.vectorBytes()}
}

// foldLanes combines the 128-bit parts of v into its first.
func (e *emitter) foldLanes(v vector, combine func(...op)) {
	upper := e.vector()
	if e.wide {
		e.VEXTRACTF64X4(operand.U8(1), v, upper.AsY())
		combine(upper.AsY(), v.AsY(), v.AsY())
		e.VEXTRACTF32X4(operand.U8(1), v.AsY(), upper.AsX())
	} else {
		e.VEXTRACTF128(operand.U8(1), v, upper.AsX())
	}
	combine(upper.AsX(), v.AsX(), v.AsX())
}

// fold combines every element of vs into the first lane of the one it returns.
func (e *emitter) fold(vs []vector, combine func(...op)) vector {
	v, rest := vs[0], e.vector()
	for _, other := range vs[1:] {
		combine(other, v, v)
	}
	e.foldLanes(v, combine)
	e.VUNPCKHPD(v.AsX(), v.AsX(), rest.AsX())
	combine(rest.AsX(), v.AsX(), v.AsX())
	if e.size == 4 {
		e.VMOVSHDUP(v.AsX(), rest.AsX())
		combine(rest.AsX(), v.AsX(), v.AsX())
	}
	return v
}
