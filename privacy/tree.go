package privacy

import (
	"math"
	"math/bits"
)

// binaryTree gives each dyadic block of steps its own noise, and releases the
// sum of the blocks that the set bits of t name. Its memory is the latest noise
// of each height, then the exact total.
type binaryTree struct{ horizon int64 }

func (b binaryTree) levels() int                 { return bits.Len64(uint64(b.horizon)) }
func (b binaryTree) columnSquare() float64       { return float64(b.levels()) }
func (binaryTree) rowSquare(t int64) float64     { return float64(bits.OnesCount64(uint64(t))) }
func (b binaryTree) rows() int64                 { return 2*b.horizon - int64(bits.OnesCount64(uint64(b.horizon))) }
func (binaryTree) roundingError(float64) float64 { return 0 }

func (b binaryTree) memorySize(width int, _ int64) (ints, floats int) {
	return (b.levels() + 1) * width, 0
}

func (b binaryTree) advance(m *memory, noise *sampler, t int64, x []int64, out []float64) float64 {
	noise.fill(row(m.ints, bits.TrailingZeros64(uint64(t)), len(x)))
	releaseNodes(m, b.levels(), uint64(t), x, out)
	return b.rowSquare(t)
}

// releaseNodes adds x to the exact total, which follows the levels in m, and
// writes to out that total plus the noise of the levels set in mask.
func releaseNodes(m *memory, levels int, mask uint64, x []int64, out []float64) {
	total := row(m.ints, levels, len(x))
	addTo(total, x)
	copy(m.scratch, total)
	for ; mask != 0; mask &= mask - 1 {
		addTo(m.scratch, row(m.ints, bits.TrailingZeros64(mask), len(x)))
	}
	toFloats(out, m.scratch)
}

// honakerTree noises every block as it completes, and averages it with the
// estimates of its halves. Its memory is, for the latest block of each height,
// the exact sum (ints) and the estimate (floats).
type honakerTree struct{ binaryTree }

// ownWeight is the weight of a block's own noisy sum in its estimate, and also
// the variance of that estimate.
func ownWeight(height int) float64 { return 1 / (2 - math.Ldexp(1, -height)) }

func (honakerTree) rowSquare(t int64) float64 {
	sum := 0.0
	for mask := uint64(t); mask != 0; mask &= mask - 1 {
		sum += ownWeight(bits.TrailingZeros64(mask))
	}
	return sum
}

func (h honakerTree) memorySize(width int, _ int64) (ints, floats int) {
	return h.levels() * width, h.levels() * width
}

func (h honakerTree) advance(m *memory, noise *sampler, t int64, x []int64, out []float64) float64 {
	width, top := len(x), bits.TrailingZeros64(uint64(t))
	exact, estimate := row(m.ints, top, width), row(m.floats, top, width)
	copy(exact, x)
	clear(estimate)
	for height := range top + 1 {
		if height > 0 {
			addTo(exact, row(m.ints, height-1, width))
			addTo(estimate, row(m.floats, height-1, width))
		}
		noise.fill(m.scratch)
		own := ownWeight(height)
		for i, z := range m.scratch {
			estimate[i] = own*float64(exact[i]+z) + (1-own)*estimate[i]
		}
	}
	clear(out)
	for mask := uint64(t); mask != 0; mask &= mask - 1 {
		addTo(out, row(m.floats, bits.TrailingZeros64(mask), width))
	}
	return h.rowSquare(t)
}

// smoothTree is a binary tree that uses only the leaves whose address has as
// many ones as zeros. A record then lies in depth/2 nodes, and a release adds
// depth/2. Its memory is laid out as binaryTree's.
type smoothTree struct {
	depth  int
	leaves int64 // binom(depth, depth/2)
}

func newSmoothTree(horizon int64) smoothTree {
	s := smoothTree{depth: 2, leaves: 2}
	for s.leaves <= horizon {
		s.leaves = s.leaves * 4 * int64(s.depth+1) / int64(s.depth+2)
		s.depth += 2
	}
	return s
}

func (s smoothTree) columnSquare() float64       { return float64(s.depth / 2) }
func (s smoothTree) rowSquare(int64) float64     { return float64(s.depth / 2) }
func (smoothTree) roundingError(float64) float64 { return 0 }

// rows bounds the prefixes of addresses that end in a one, of which there are
// binom(depth+2, depth/2+1)/2 − 1.
func (s smoothTree) rows() int64 { return 2 * s.leaves }

func (s smoothTree) memorySize(width int, _ int64) (ints, floats int) {
	return (s.depth + 1) * width, 0
}

// address returns the balanced word of the given rank, counting from 0.
func (s smoothTree) address(rank int64) (word uint64) {
	ones, words := int64(s.depth/2), s.leaves
	for length := int64(s.depth); length > 0; length-- {
		withZero := words * (length - ones) / length
		if rank < withZero {
			words = withZero
			continue
		}
		word |= 1 << (length - 1)
		rank, words, ones = rank-withZero, words-withZero, ones-1
	}
	return word
}

func (s smoothTree) advance(m *memory, noise *sampler, t int64, x []int64, out []float64) float64 {
	word := s.address(t)
	fresh := word
	if t > 1 { // nodes above the highest bit that changed keep their noise
		fresh &= 1<<bits.Len64(word^s.address(t-1)) - 1
	}
	for ; fresh != 0; fresh &= fresh - 1 {
		noise.fill(row(m.ints, bits.TrailingZeros64(fresh), len(x)))
	}
	releaseNodes(m, s.depth, word, x, out)
	return s.rowSquare(t)
}
