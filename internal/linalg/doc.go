// Package linalg holds the hot loops: matrix products, vector maths and
// reductions, in float32 and float64.
//
// Each kernel is defined by a plain Go function. Versions for AVX-512, for AVX2
// with FMA and for NEON are generated from _asm and chosen at start-up. The
// purego build tag turns them off, and GODEBUG=cpu.avx512f=off selects AVX2.
// The paths add in different orders, so they differ in the last bits.
//
// Shapes are the caller's to check: a mismatch is a bug in Quoin, and panics.
// Nothing here allocates with one worker, once its scratch pool is warm. A
// slice passed to a kernel escapes to the heap, so keep buffers in a struct
// and not on the stack.
package linalg

//go:generate go run -C _asm .
