package linalg

import "unsafe"

// Float is an element type that has kernels.
type Float interface{ float32 | float64 }

// A path is an instruction set that kernels are written for.
type path int

const (
	plain path = iota
	avx2
	avx512
	neon
	pathCount
)

// paths describes the registers of each path.
var paths = [pathCount]struct {
	name         string
	vectorBytes  int
	panelVectors int // across one tile of a product
	dotRows      int // vectors that one call of the dots kernel takes
}{
	plain:  {"Go", 16, 4, 1},
	avx2:   {"AVX2", 32, 2, 2},
	avx512: {"AVX-512", 64, 4, 4},
	neon:   {"NEON", 16, 4, 4},
}

// active is the best path on offer. Only this package's tests change it.
var active = offered()[len(offered())-1]

// Path names the instruction set in use.
func Path() string { return paths[active].name }

// Lanes returns how many elements fill one vector register.
func Lanes[T Float]() int { return paths[active].vectorBytes / sizeOf[T]() }

// PanelWidth returns how many columns of a product are computed together.
// Widths that are multiples of it run fastest.
func PanelWidth[T Float]() int { return paths[active].panelVectors * Lanes[T]() }

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

// A kernel holds the versions of one function. Generated code adds its own at
// start-up; a path that has none runs the plain one.
type kernel[F32, F64 any] struct {
	single [pathCount]F32
	double [pathCount]F64
}

func newKernel[F32, F64 any](single F32, double F64) *kernel[F32, F64] {
	k := new(kernel[F32, F64])
	for p := range pathCount {
		k.set(p, single, double)
	}
	return k
}

func (k *kernel[F32, F64]) set(p path, single F32, double F64) {
	k.single[p], k.double[p] = single, double
}

// pick returns the active version of k that has type F.
func pick[F, F32, F64 any](k *kernel[F32, F64]) F {
	if f, ok := any(&k.single[active]).(*F); ok {
		return *f
	}
	return *any(&k.double[active]).(*F)
}

// require guards the assembly, which checks no bounds.
func require(ok bool) {
	if !ok {
		panic("linalg: shapes do not match")
	}
}
