package transport

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// A Metric turns two points into a cost.
type Metric int

// The metrics of [Points].
const (
	SquaredEuclidean Metric = iota // Σ (x − y)²
	Euclidean                      // √Σ (x − y)²
	Manhattan                      // Σ |x − y|
	Cosine                         // 1 − x·y / (|x| |y|)
)

// String returns the metric's name.
func (m Metric) String() string {
	return option.Name(m, "squared_euclidean", "euclidean", "manhattan", "cosine")
}

// Points are two clouds, whose distances are the costs. They are computed on
// demand from coordinate differences, so clouds far from the origin lose no
// precision. [SquaredEuclidean] and [Cosine] on up to four axes, none periodic,
// are searched through a k-d tree, which skips most pairs.
type Points struct {
	// Source and Target hold one point a row, and have the same columns.
	Source, Target mat.Matrix

	// Metric is SquaredEuclidean by default.
	Metric Metric

	// Weights multiply each axis's differences, or under Cosine its
	// coordinates. They are not negative; nil means all 1.
	Weights []float64

	// Periods make axes wrap around, as angles do. An axis whose period is 0
	// does not wrap; nil means none does. Cosine allows no period.
	Periods []float64
}

// A cloud holds points axis by axis, so that a row of costs is vector work.
type cloud struct {
	axes [][]float64
	tree *kdTree // built on first use
}

func (c *cloud) size() int { return len(c.axes[0]) }

func (c *cloud) subset(points []int32) *cloud {
	if points == nil {
		return c
	}
	sub := &cloud{axes: make([][]float64, len(c.axes))}
	for k, axis := range c.axes {
		sub.axes[k] = gather(axis, points)
	}
	return sub
}

// pointCosts are the distances from one cloud to another.
type pointCosts struct {
	from, to         *cloud
	metric           Metric // never Cosine, which is half a squared distance on the sphere
	weights, periods []float64
	unit             float64 // a power of two that keeps Euclidean squares in range
}

// checkCloud requires finite points within the size limits.
func checkCloud(name string, points mat.Matrix) error {
	if err := check.NotNil(pkg, name, points); err != nil {
		return err
	}
	n, d := points.Dims()
	if err := cmp.Or(
		check.NotEmpty(pkg, name, min(n, d)),
		check.Limit(pkg, "number of "+name, maxPoints, max(n, 0)),
		check.Limit(pkg, "size of "+name, maxElements, max(n, 0), max(d, 0)),
	); err != nil {
		return err
	}
	return check.Matrix(pkg, name, points)
}

// checkClouds requires two clouds in one space, and returns their sizes.
func checkClouds(source, target mat.Matrix) (n, m, axes int, err error) {
	if err := cmp.Or(checkCloud("source points", source), checkCloud("target points", target)); err != nil {
		return 0, 0, 0, err
	}
	n, axes = source.Dims()
	m, targetAxes := target.Dims()
	return n, m, axes, check.Len(pkg, "a target point", targetAxes, axes)
}

func newCloud(points mat.Matrix) *cloud {
	_, d := points.Dims()
	c := &cloud{axes: make([][]float64, d)}
	for k := range c.axes {
		c.axes[k] = mat.Col(nil, k, points)
	}
	return c
}

// perAxis returns a checked copy of a setting, or its default.
func perAxis(name string, values []float64, axes int, otherwise float64) ([]float64, error) {
	if values == nil {
		return filled(axes, otherwise), nil
	}
	return slices.Clone(values), cmp.Or(check.Len(pkg, name, len(values), axes), check.Each(pkg, name, values, check.NonNegative))
}

func (p Points) open() (costs, error) {
	_, _, axes, err := checkClouds(p.Source, p.Target)
	if err != nil {
		return nil, err
	}
	weights, weightErr := perAxis("weights", p.Weights, axes, 1)
	periods, periodErr := perAxis("periods", p.Periods, axes, 0)
	if err := cmp.Or(weightErr, periodErr, check.Within(pkg, "metric", p.Metric, SquaredEuclidean, Cosine)); err != nil {
		return nil, err
	}
	c := &pointCosts{from: newCloud(p.Source), to: newCloud(p.Target), metric: p.Metric, weights: weights, periods: periods, unit: 1}
	if p.Metric != Cosine {
		return c, c.fitRange()
	}
	if floats.Max(periods) > 0 {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "periods are set, want none under the cosine metric")
	}
	c.metric, c.weights = SquaredEuclidean, filled(axes, math.Sqrt2/2)
	return c, cmp.Or(c.from.normalize("source", weights), c.to.normalize("target", weights))
}

// normalize weights the axes and puts every point on the unit sphere.
func (c *cloud) normalize(side string, weights []float64) error {
	point, heaviest := make([]float64, len(c.axes)), floats.Max(weights)
	for i := range c.size() {
		for k, axis := range c.axes {
			point[k] = axis[i] * (weights[k] / heaviest)
		}
		if !makeUnit(point) {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "%s point[%d] is zero, want a direction under the cosine metric", side, i)
		}
		for k, axis := range c.axes {
			axis[i] = point[k]
		}
	}
	return nil
}

// fitRange wraps periodic axes, and refuses clouds so wide that a distance
// could overflow and pass for a forbidden pair.
func (c *pointCosts) fitRange() error {
	spans := make([]float64, len(c.weights))
	for k, period := range c.periods {
		x, y := c.from.axes[k], c.to.axes[k]
		if period > 0 {
			wrap(x, period)
			wrap(y, period)
		}
		spans[k] = c.weights[k] * (max(floats.Max(x), floats.Max(y)) - min(floats.Min(x), floats.Min(y)))
	}
	widest := floats.Norm(spans, 1)
	if c.metric == SquaredEuclidean {
		widest = floats.Dot(spans, spans)
	}
	if !check.IsFinite(2 * widest) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the points lie so far apart that their distances overflow")
	}
	if c.metric == Euclidean && widest > 0x1p-1000 {
		c.unit = math.Ldexp(1, math.Ilogb(widest))
		for k, span := range spans {
			if span > 0 {
				c.weights[k] /= c.unit
			}
		}
	}
	return nil
}

func wrap(xs []float64, period float64) {
	for i, x := range xs {
		if xs[i] = math.Mod(x, period); xs[i] < 0 {
			xs[i] += period
		}
	}
}

func (c *pointCosts) dims() (n, m int) { return c.from.size(), c.to.size() }
func (c *pointCosts) bufferLen() int   { return c.to.size() }

func (c *pointCosts) row(buf []float64, i int) ([]int32, []float64) {
	clear(buf)
	for k, ys := range c.to.axes {
		x, weight := c.from.axes[k][i], c.weights[k]
		switch {
		case c.periods[k] > 0:
			c.addPeriodic(buf, k, x)
		case c.metric == Manhattan:
			for j, y := range ys {
				buf[j] += math.Abs(y-x) * weight
			}
		default:
			linalg.AddSquaredGaps(buf, ys, x, weight)
		}
	}
	if c.metric == Euclidean {
		for j, square := range buf {
			buf[j] = math.Sqrt(square) * c.unit
		}
	}
	return nil, buf
}

func (c *pointCosts) addPeriodic(sums []float64, axis int, x float64) {
	period, weight := c.periods[axis], c.weights[axis]
	for j, y := range c.to.axes[axis] {
		gap := math.Abs(y - x)
		gap = min(gap, period-gap) * weight
		if c.metric != Manhattan {
			gap *= gap
		}
		sums[j] += gap
	}
}

// subset also accepts lists that do not ascend.
func (c *pointCosts) subset(sources, targets []int32) costs {
	return c.between(c.from.subset(sources), c.to.subset(targets))
}

// part keeps a run of one side's points, in place.
func (c *pointCosts) part(s side, first, end int) costs {
	clouds, run := [2]*cloud{c.from, c.to}, &cloud{}
	for _, axis := range clouds[s].axes {
		run.axes = append(run.axes, axis[first:end])
	}
	clouds[s] = run
	return c.between(clouds[sources], clouds[targets])
}

func (c *pointCosts) transposed() costs { return c.between(c.to, c.from) }

func (c *pointCosts) between(from, to *cloud) *pointCosts {
	other := *c
	other.from, other.to = from, to
	return &other
}

// searchable reports whether a k-d tree over the targets beats reading rows.
func (c *pointCosts) searchable() bool {
	return c.metric == SquaredEuclidean && len(c.weights) <= treeAxes && floats.Max(c.periods) == 0 && c.to.size() >= treeMinPoints
}
