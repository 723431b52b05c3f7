package attention

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
)

// A rotation spreads outlying channels over a row, in O(d log d). It is random
// signs and a Walsh–Hadamard transform of the longest power of two that fits,
// and if that leaves some coordinates out, the same again from the other end.
// The zero rotation does nothing.
type rotation[T Float] struct{ signs, secondSigns []T }

func newRotation[T Float](width int, rng *rand.Rand) rotation[T] {
	signs := make([]T, 2*width)
	for i := range signs {
		signs[i] = T(2*rng.IntN(2) - 1)
	}
	return rotation[T]{signs[:width], signs[width:]}
}

func (r rotation[T]) span() int { return 1 << (bits.Len(uint(len(r.signs))) - 1) }

func (r rotation[T]) apply(x []T) {
	if len(r.signs) == 0 {
		return
	}
	linalg.Mul(x, x, r.signs)
	if hadamard(x[:r.span()]); r.span() < len(x) {
		linalg.Mul(x, x, r.secondSigns)
		hadamard(x[len(x)-r.span():])
	}
}

func (r rotation[T]) undo(x []T) {
	if len(r.signs) == 0 {
		return
	}
	if r.span() < len(x) {
		hadamard(x[len(x)-r.span():])
		linalg.Mul(x, x, r.secondSigns)
	}
	hadamard(x[:r.span()])
	linalg.Mul(x, x, r.signs)
}

// hadamard is the orthonormal transform in Sylvester's order, and its own inverse.
func hadamard[T Float](x []T) {
	for half := 1; half < len(x); half *= 2 {
		for start := 0; start < len(x); start += 2 * half {
			for i := start; i < start+half; i++ {
				x[i], x[i+half] = x[i]+x[i+half], x[i]-x[i+half]
			}
		}
	}
	linalg.Scale(x, T(1/math.Sqrt(float64(len(x)))), x)
}
