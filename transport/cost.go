package transport

import (
	"cmp"
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// Size limits, as the package comment states them.
const (
	maxPoints    = 1 << 24
	maxElements  = 1 << 30
	maxNeighbors = 1 << 26
	maxAxes      = 1 << 12 // of an alignment
)

// A Cost gives the cost of moving a unit of mass from each source to each
// target. It is a [Dense], [Sparse], [Points] or [RowFunc]. Costs may be
// negative, and +Inf forbids a pair; NaN and -Inf are errors.
//
// A Cost is only read, so calls may share one.
type Cost interface {
	// open checks all that it can without reading every pair.
	open() (costs, error)
}

// Dense is a matrix of costs with a row for each source and a column for each
// target. It is read in place, and fastest if it is a [*mat.Dense].
type Dense struct {
	Matrix mat.Matrix
}

// RowFunc computes costs on demand, a source at a time.
type RowFunc struct {
	Sources, Targets int

	// Fill sets dst[j] to the cost from the source to target j. It is called
	// many times for each source, must give the same values each time, and must
	// not keep dst.
	Fill func(dst []float64, source int)

	// Concurrent allows several goroutines to call Fill at once.
	Concurrent bool
}

// costs is how the solvers read a Cost.
type costs interface {
	dims() (n, m int)

	// row returns the costs of source i, to the listed targets or, if the list
	// is nil, to all. It may use buf, which has the length that bufferLen gives.
	row(buf []float64, i int) (targets []int32, values []float64)
	bufferLen() int

	// subset keeps the listed sources and targets, which ascend; nil keeps all.
	subset(sources, targets []int32) costs
}

// transposer is implemented by costs that can be read a target at a time.
type transposer interface {
	transposed() costs
}

func openCost(c Cost) (costs, error) {
	if err := check.NotNil(pkg, "cost", c); err != nil {
		return nil, err
	}
	return c.open()
}

func checkDims(n, m int) error {
	if n < 0 || m < 0 {
		return check.Errorf(pkg, quoin.ErrShape, "cost is %d×%d, want no negative size", n, m)
	}
	return cmp.Or(check.Limit(pkg, "number of sources", maxPoints, n), check.Limit(pkg, "number of targets", maxPoints, m))
}

func (d Dense) open() (costs, error) {
	if err := check.NotNil(pkg, "cost matrix", d.Matrix); err != nil {
		return nil, err
	}
	n, m := d.Matrix.Dims()
	if err := checkDims(n, m); err != nil {
		return nil, err
	}
	stored, ok := d.Matrix.(mat.RawMatrixer)
	if !ok {
		return RowFunc{Sources: n, Targets: m, Fill: func(dst []float64, i int) { mat.Row(dst, i, d.Matrix) }}.open()
	}
	raw := stored.RawMatrix()
	rows := make([][]float64, n)
	for i := range rows {
		rows[i] = raw.Data[i*raw.Stride:][:m]
	}
	return &storedCosts{rows: rows, m: m}, nil
}

func (f RowFunc) open() (costs, error) {
	if err := cmp.Or(check.NotNil(pkg, "cost function", f.Fill), checkDims(f.Sources, f.Targets)); err != nil {
		return nil, err
	}
	read := func(buf []float64, i int) []float64 {
		f.Fill(buf, i)
		return buf
	}
	return &lazyCosts{n: f.Sources, m: f.Targets, width: f.Targets, read: read, serial: !f.Concurrent}, nil
}

// storedCosts are rows in memory.
type storedCosts struct {
	rows [][]float64
	m    int
}

func (c *storedCosts) dims() (n, m int)                            { return len(c.rows), c.m }
func (c *storedCosts) bufferLen() int                              { return 0 }
func (c *storedCosts) row(_ []float64, i int) ([]int32, []float64) { return nil, c.rows[i] }

func (c *storedCosts) subset(sources, targets []int32) costs {
	rows := gather(c.rows, sources)
	if targets == nil {
		return &storedCosts{rows: rows, m: c.m}
	}
	read := func(buf []float64, i int) []float64 { return gatherInto(buf, rows[i], targets) }
	return &lazyCosts{n: len(rows), m: len(targets), width: len(targets), read: read, inMemory: true}
}

// lazyCosts are rows computed on demand.
type lazyCosts struct {
	n, m, width int
	read        func(buf []float64, i int) []float64
	serial      bool // read must stay on one goroutine
	inMemory    bool // read only picks from a stored matrix
}

func (c *lazyCosts) dims() (n, m int)                              { return c.n, c.m }
func (c *lazyCosts) bufferLen() int                                { return c.width }
func (c *lazyCosts) row(buf []float64, i int) ([]int32, []float64) { return nil, c.read(buf, i) }

func (c *lazyCosts) subset(sources, targets []int32) costs {
	sub := *c
	if sources != nil {
		sub.n = len(sources)
	}
	if targets != nil {
		sub.m = len(targets)
	}
	sub.read = func(buf []float64, i int) []float64 {
		values := c.read(buf, pointAt(sources, i))
		if targets == nil {
			return values
		}
		return gatherInto(buf, values, targets) // safe in place, as targets ascend
	}
	return &sub
}

// inMemory reports whether c is a stored matrix, or picks from one.
func inMemory(c costs) bool {
	lazy, isLazy := c.(*lazyCosts)
	_, stored := c.(*storedCosts)
	return stored || isLazy && lazy.inMemory
}

// errBadCost reports a NaN or -Inf that a pass met in some subset of the costs.
// [locateBadCost] words it for the caller.
var errBadCost = check.Errorf(pkg, quoin.ErrNotFinite, "a cost is NaN or -Inf")

func isBadCost(c float64) bool { return !(c >= -math.MaxFloat64) }

// locateBadCost replaces errBadCost by an error that names the first such cost.
func locateBadCost(ctx context.Context, c costs, err error) error {
	if !errors.Is(err, errBadCost) {
		return err
	}
	return cmp.Or(validateCosts(ctx, c), err)
}

func validateCosts(ctx context.Context, c costs) error {
	return eachRow(ctx, c, 1, func(_, i int, targets []int32, values []float64) error {
		for k, value := range values {
			if isBadCost(value) {
				return check.Errorf(pkg, quoin.ErrNotFinite, "cost[%d,%d] is %v, want a number or +Inf", i, pointAt(targets, k), value)
			}
		}
		return nil
	})
}

// pointAt returns element k of a list of points, where nil lists them all.
func pointAt(points []int32, k int) int {
	if points == nil {
		return k
	}
	return int(points[k])
}

// gather returns the listed elements of xs, or xs itself for the nil list.
func gather[T any](xs []T, points []int32) []T {
	if points == nil {
		return xs
	}
	return gatherInto(make([]T, len(points)), xs, points)
}

func gatherInto[T any](dst, xs []T, points []int32) []T {
	dst = dst[:len(points)]
	for k, p := range points {
		dst[k] = xs[p]
	}
	return dst
}
