package privacy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

const maxFeatures = 1024

// Bounds is what is publicly known about the records of a regression. It must
// never be read off the data. Set either Features, for raw columns, or Dim and
// Norm, for rows that are already scaled. There may be 1024 features.
type Bounds struct {
	// Features has a range for each raw column. Values and the target are
	// clamped to their ranges, which are then mapped to [−1, 1].
	Features []Range

	// Dim is the number of features when they have no ranges and are used as
	// they are.
	Dim int

	// Target is the range of y. Its center is subtracted, so give a symmetric
	// range for a model through the origin.
	Target Range

	// Intercept appends a feature that is always 1, at no further cost in privacy.
	// Without it, the model passes through the centers of the ranges.
	Intercept bool

	// Norm bounds the Euclidean norm of a row of features, after the mapping and
	// with the intercept's 1. A longer row is scaled down together with its
	// target, which lowers its weight without bending the fit. With Features the
	// default is the longest possible row; a smaller Norm, such as 1, often
	// gives a better model.
	Norm float64
}

// regressionDomain turns a record into q = (x, y) with ‖x‖ ≤ 1 and |y| ≤ 1, and
// sums the upper triangle of qqᵀ by rows. Entries off the diagonal are scaled by
// √2, so that the Euclidean norm of the packed vector is the Frobenius norm.
type regressionDomain struct{ Bounds }

// newRegressionDomain copies b and fills in its defaults.
func newRegressionDomain(b Bounds) regressionDomain {
	d := regressionDomain{b}
	if len(b.Features) > 0 {
		d.Features, d.Dim = slices.Clone(b.Features), cmp.Or(b.Dim, len(b.Features))
		d.Norm = cmp.Or(b.Norm, math.Sqrt(float64(d.columns())))
	}
	return d
}

func (d regressionDomain) validate(Neighbors) error {
	if d.Dim == 0 {
		return check.Errorf(pkg, quoin.ErrShape, "the bounds have neither Features nor Dim")
	}
	if err := cmp.Or(check.Positive(pkg, "Dim", d.Dim), check.Limit(pkg, "the number of features", maxFeatures, max(d.Dim, 0))); err != nil {
		return err
	}
	if d.raw() && len(d.Features) != d.Dim {
		return check.Len(pkg, "Features", len(d.Features), d.Dim)
	}
	for i, r := range d.Features {
		if err := checkSpread(fmt.Sprintf("Features[%d]", i), r); err != nil {
			return err
		}
	}
	return cmp.Or(checkSpread("Target", d.Target), check.Positive(pkg, "Norm", d.Norm))
}

func checkSpread(name string, r Range) error {
	return cmp.Or(r.validate(name), check.Positive(pkg, "the width of "+name, r.radius()))
}

func (d regressionDomain) raw() bool { return len(d.Features) > 0 }

// columns counts the features and the intercept.
func (d regressionDomain) columns() int {
	if d.Intercept {
		return d.Dim + 1
	}
	return d.Dim
}

func triangle(n int) int { return n * (n + 1) / 2 }

func (d regressionDomain) width() int  { return triangle(d.columns() + 1) }
func (regressionDomain) peak() float64 { return math.Sqrt2 }
func (regressionDomain) kind() string  { return "privacy.Regression" }

// sensitivity follows from ‖qqᵀ − ppᵀ‖² = ‖q‖⁴ + ‖p‖⁴ − 2(q·p)² and ‖q‖² ≤ 2.
func (regressionDomain) sensitivity(neighbors Neighbors) float64 {
	if neighbors == Replace {
		return 2 * math.Sqrt2
	}
	return 2
}

func (d regressionDomain) encode(w *codec.Writer) {
	w.Int(len(d.Features))
	for _, r := range append(slices.Clip(d.Features), d.Target) {
		w.Float64(r.Low)
		w.Float64(r.High)
	}
	w.Int(d.Dim)
	w.Bool(d.Intercept)
	w.Float64(d.Norm)
}

func decodeRegressionDomain(r *codec.Reader) (d regressionDomain) {
	for range r.Count(16) {
		d.Features = append(d.Features, Range{r.Float64(), r.Float64()})
	}
	d.Target = Range{r.Float64(), r.Float64()}
	d.Dim, d.Intercept, d.Norm = r.Int(), r.Bool(), r.Float64()
	return d
}

func (d regressionDomain) checkRecord(x []float64, y float64) error {
	if !check.IsFinite(y) {
		return errNotFinite("y")
	}
	return checkRecord("x", x, d.Dim)
}

// clip writes the bounded form of a finite record to q, of length columns()+1.
func (d regressionDomain) clip(q, x []float64, y float64) {
	features := q[:len(q)-1]
	copy(features, x)
	for i, r := range d.Features {
		features[i] = (r.clamp(x[i]) - r.center()) / r.radius()
	}
	if d.Intercept {
		features[d.Dim] = 1
	}
	if d.raw() {
		y = d.Target.clamp(y)
	}
	halfOffset := y/2 - d.Target.center()/2
	y = 2 * (halfOffset / d.Target.radius())

	if largest, relative := splitNorm(features); largest > 0 {
		length := largest / d.Norm
		if length*relative > 1 {
			length = 1 / relative
			y = quotient(halfOffset, d.Target.radius(), largest, d.Norm) * (2 / relative)
		}
		for i, v := range features {
			features[i] = v / largest * length
		}
	}
	q[len(q)-1] = min(max(y, -1), 1)
}

// quotient returns (a/b)/(c/d), for positive b, c and d, even if a/b or c/d overflows.
func quotient(a, b, c, d float64) float64 {
	if top, bottom := a/b, c/d; check.IsFinite(top) && check.IsFinite(bottom) {
		return top / bottom
	}
	a, aExp := math.Frexp(a)
	b, bExp := math.Frexp(b)
	c, cExp := math.Frexp(c)
	d, dExp := math.Frexp(d)
	return math.Ldexp((a/b)/(c/d), aExp-bExp-cExp+dExp)
}

// addPacked adds qqᵀ, packed and at the given scale, to sum.
func addPacked(sum []int64, scale float64, q []float64) {
	for i, left := range q {
		rest := q[i+1:]
		sum[0] += toGrid(scale * left * left)
		factor, offDiagonal := scale*math.Sqrt2*left, sum[1:][:len(rest)]
		for j, right := range rest {
			offDiagonal[j] += toGrid(factor * right)
		}
		sum = sum[1+len(rest):]
	}
}

// unpack returns the symmetric n×n matrix, by rows, that packed stands for.
func unpack(packed []float64, n int) []float64 {
	full := make([]float64, n*n)
	for i := range n {
		full[i*n+i] = packed[0]
		for j := i + 1; j < n; j++ {
			entry := packed[j-i] / math.Sqrt2
			full[i*n+j], full[j*n+i] = entry, entry
		}
		packed = packed[n-i:]
	}
	return full
}

// model turns coefficients for clipped records into a model in original units.
func (d regressionDomain) model(theta []float64, step int64, spent Budget) (*Model, error) {
	m := &Model{Coefficients: make([]float64, d.Dim), Intercept: d.Target.center(), Step: step, Spent: spent}
	for i := range m.Coefficients {
		m.Coefficients[i] = theta[i] * d.Target.radius() / d.Norm
	}
	for i, r := range d.Features {
		m.Coefficients[i] /= r.radius()
		m.Intercept -= m.Coefficients[i] * r.center()
	}
	if d.Intercept {
		m.Intercept += theta[d.Dim] * d.Target.radius() / d.Norm
	}
	if err := m.validate(); err != nil {
		return nil, err
	}
	return m, nil
}
