package privacy

import (
	"cmp"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Counter is a way to spread noise over the releases of a running sum. All
// give the same privacy. They differ in error (see [Counter.Variance]) and in
// the memory that a coordinate takes over a horizon of n steps.
type Counter int

const (
	// BLT is the buffered linear Toeplitz counter (arXiv 2404.16706). Its error
	// is within 0.5% of SquareRoot's when n is a power of two, and it keeps about
	// log₂(n)/3 numbers. It alone accepts an unknown horizon.
	BLT Counter = iota

	// Tree is the binary tree counter, which keeps log₂(n) numbers.
	Tree

	// Honaker is Tree with every block also estimated from its two halves.
	Honaker

	// SmoothBinary is a tree counter whose error is the same at every step.
	SmoothBinary

	// SquareRoot factors the prefix-sum matrix into two equal halves. It keeps
	// all its past noise, takes O(t) time at step t, and allows n ≤ 2^16.
	SquareRoot

	// Rerun is the baseline that adds fresh noise to every release and splits
	// the budget evenly among them.
	Rerun
)

const (
	maxHorizon           = 1 << 30
	maxSquareRootHorizon = 1 << 16
)

// String returns the name of the constant, in lower case with underscores.
func (c Counter) String() string {
	return option.Name(c, "blt", "tree", "honaker", "smooth_binary", "square_root", "rerun")
}

// Variance returns V(t), the factor by which releasing horizon times multiplies
// the variance of one release. At step t, each coordinate of a sum of
// sensitivity Δ under μ-[GDP] has an unbiased error of variance (Δ/μ)²·V(t).
// Use it to plan; [Release.StdErr] is exact. It needs 1 ≤ step ≤ horizon ≤ 2^30.
func (c Counter) Variance(step, horizon int64) (float64, error) {
	f, err := c.factorize(horizon)
	if err = cmp.Or(err, check.Within(pkg, "step", step, 1, horizon)); err != nil {
		return 0, err
	}
	return f.columnSquare() * f.rowSquare(step), nil
}

// A factorization writes the n×n prefix-sum matrix as BC and releases
// B(Cx + z), with z the sampler's noise. It is immutable.
type factorization interface {
	// columnSquare is κ², the largest squared norm of a column of C.
	columnSquare() float64

	// rowSquare is the squared norm of row t of B, counting from 1.
	rowSquare(t int64) float64

	// rows bounds the number of draws for one coordinate.
	rows() int64

	// roundingError is E, a bound on how far rounding moves the center of one
	// draw from where exact arithmetic would put it.
	roundingError(mu float64) float64

	// memorySize gives the lengths of the memory after t steps.
	memorySize(width int, t int64) (ints, floats int)

	// advance takes the integer sum x of step t, writes the noisy running total
	// to out in the same units, and returns rowSquare(t).
	advance(m *memory, noise *sampler, t int64, x []int64, out []float64) float64
}

// memory is what a factorization carries from step to step. All of it is secret.
type memory struct {
	ints    []int64
	floats  []float64
	scratch []int64 // of one row; not carried
}

func newMemory(f factorization, width int) memory {
	ints, floats := f.memorySize(width, 0)
	return memory{make([]int64, ints), make([]float64, floats), make([]int64, width)}
}

// row returns the i-th run of width elements.
func row[T int64 | float64](xs []T, i, width int) []T { return xs[i*width:][:width] }

// addTo adds src to dst. Integers wrap, which reveals nothing: a wrapped noisy
// total is a function of the unwrapped one.
func addTo[T int64 | float64](dst, src []T) {
	for i, x := range src {
		dst[i] += x
	}
}

func toFloats(dst []float64, src []int64) {
	for i, x := range src {
		dst[i] = float64(x)
	}
}

func (c Counter) factorize(horizon int64) (factorization, error) {
	limit := int64(maxHorizon)
	if c == SquareRoot {
		limit = maxSquareRootHorizon
	}
	if err := check.Positive(pkg, "horizon", horizon); err != nil {
		return nil, err
	}
	if horizon > limit {
		return nil, check.Errorf(pkg, quoin.ErrTooLarge, "horizon is %d, over the %v counter's limit of %d", horizon, c, limit)
	}
	switch c {
	case BLT:
		return newBuffered(horizon), nil
	case Tree:
		return binaryTree{horizon}, nil
	case Honaker:
		return honakerTree{binaryTree{horizon}}, nil
	case SmoothBinary:
		return newSmoothTree(horizon), nil
	case SquareRoot:
		return newSquareRoot(horizon), nil
	case Rerun:
		return rerun{horizon}, nil
	}
	return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "%v is not a known counter", c)
}

// clipMargin covers the relative error of clipping a record in floating point.
const clipMargin = 1 + 1e-9

// gridScale returns γ, the number of integer units per unit of data at which
// noise of the sampler's scale s gives μ-GDP. One record moves a step's integer
// sum by at most γΔ·clipMargin + 2√m, and the centers of all draws by κ times
// that plus 2E√(nm). Setting the last to μs gives γ.
func gridScale(f factorization, horizon int64, width int, sensitivity, mu float64) float64 {
	n, m := float64(horizon), float64(width)
	shift := mu * noiseScale
	if horizon > 1 { // a single release has no earlier noise to round
		shift -= 2 * f.roundingError(mu) * math.Sqrt(n*m)
	}
	return (shift/math.Sqrt(f.columnSquare()) - 2*math.Sqrt(m)) / (sensitivity * clipMargin)
}

// rerun has B = I. Its memory is the exact total.
type rerun struct{ horizon int64 }

func (r rerun) columnSquare() float64                          { return float64(r.horizon) }
func (rerun) rowSquare(int64) float64                          { return 1 }
func (r rerun) rows() int64                                    { return r.horizon }
func (rerun) roundingError(float64) float64                    { return 0 }
func (rerun) memorySize(width int, _ int64) (ints, floats int) { return width, 0 }

func (rerun) advance(m *memory, noise *sampler, _ int64, x []int64, out []float64) float64 {
	addTo(m.ints, x)
	noise.fill(m.scratch)
	addTo(m.scratch, m.ints)
	toFloats(out, m.scratch)
	return 1
}
