package transport

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// SlicedOptions are the settings of [Sliced].
type SlicedOptions struct {
	// Directions holds the directions to project on, one a row, each of any
	// length but 0. By default they are drawn uniformly.
	Directions mat.Matrix

	// Slices is how many directions to draw, at most 2²⁴. The default is 128.
	Slices int

	// Src draws the directions; nil means a fresh source.
	Src rand.Source

	// Workers is how many goroutines share the directions; 0 means GOMAXPROCS.
	// The result does not depend on it.
	Workers int

	// Progress, if not nil, is told how many directions are done.
	Progress func(quoin.Progress)
}

// A SlicedResult is a sliced Wasserstein distance.
type SlicedResult struct {
	// Cost is the mean over the directions of [LineResult.Cost], with its Monte
	// Carlo standard error if there are at least two.
	Cost quoin.Estimate

	// Distance is the root of that mean.
	Distance float64
}

// Sliced compares two clouds, one point a row, by the mean cost of [Line] between
// their projections on many directions. Time and memory grow linearly with the
// points. Masses may be nil. If opts is nil, defaults are used.
func Sliced(ctx context.Context, x, y mat.Matrix, xMass, yMass []float64, power float64, opts *SlicedOptions) (*SlicedResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	n, m, axes, err := checkClouds(x, y)
	if err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	prototype, err := newLine(n, m, bySide{xMass, yMass}, power)
	if err := cmp.Or(err, o.check(axes)); err != nil {
		return nil, err
	}
	count := cmp.Or(o.Slices, 128)
	var given *mat.Dense
	var seed parallel.Seed
	if o.Directions != nil {
		given = mat.DenseCopyOf(o.Directions)
		count, _ = given.Dims()
	} else {
		seed = parallel.NewSeed(o.Src)
	}
	origin := mat.Row(nil, 0, x)
	clouds := [2]*mat.Dense{centered(x, origin), centered(y, origin)}
	loop := parallel.Loop{Workers: parallel.Workers(o.Workers, count), Stage: "slice", Progress: o.Progress}
	slicers, costs := make([]slicer, loop.Workers), make([]powerSum, count)
	for w := range slicers {
		slicers[w] = slicer{line: *prototype, direction: make([]float64, axes), positions: bySide{make([]float64, n), make([]float64, m)}}
	}
	err = loop.Run(ctx, count, func(worker, slice int) (err error) {
		s := &slicers[worker]
		if given != nil {
			copy(s.direction, given.RawRowView(slice))
		} else {
			drawNormals(s.direction, seed.Stream(slice))
		}
		if !makeUnit(s.direction) {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "direction[%d] is zero, want a direction", slice)
		}
		costs[slice], err = s.slice(ctx, clouds)
		return err
	})
	if err != nil {
		return nil, err
	}
	return meanOfSlices(costs, power)
}

func (o SlicedOptions) check(axes int) error {
	if o.Directions != nil {
		if err := checkCloud("directions", o.Directions); err != nil {
			return err
		}
		if _, got := o.Directions.Dims(); got != axes {
			return check.Len(pkg, "a direction", got, axes)
		}
	}
	return cmp.Or(check.NonNegative(pkg, "workers", o.Workers), check.NonNegative(pkg, "slices", o.Slices), check.Limit(pkg, "slices", maxPoints, max(o.Slices, 0)))
}

// A slicer holds one worker's buffers.
type slicer struct {
	line
	direction []float64
	positions bySide
}

func (s *slicer) slice(ctx context.Context, clouds [2]*mat.Dense) (powerSum, error) {
	for side, points := range clouds {
		if linalg.Gemv(s.positions[side], linalg.FromDense(points), s.direction); !linalg.AllFinite(s.positions[side]) {
			return powerSum{}, errOverflow
		}
	}
	return s.solve(ctx, s.positions)
}

func drawNormals(dst []float64, rng *rand.Rand) {
	for k := range dst {
		dst[k] = rng.NormFloat64()
	}
}

// makeUnit scales x to length 1, and reports false if it is zero.
func makeUnit(x []float64) bool {
	largest := largestFinite(x)
	if largest == 0 {
		return false
	}
	for k := range x {
		x[k] /= largest
	}
	floats.Scale(1/floats.Norm(x, 2), x)
	return true
}

func meanOfSlices(costs []powerSum, power float64) (*SlicedResult, error) {
	longest := math.SmallestNonzeroFloat64
	for _, c := range costs {
		longest = max(longest, c.longest)
	}
	shares := make([]float64, len(costs))
	for k, c := range costs {
		shares[k] = c.share * math.Pow(c.longest/longest, power)
	}
	mean, deviation := stat.MeanStdDev(shares, nil)
	res := &SlicedResult{Distance: powerSum{mean, longest}.root(power)}
	res.Cost = quoin.Estimate{Value: powerSum{mean, longest}.value(power), Defined: true}
	if len(costs) > 1 {
		res.Cost.StdErr = powerSum{stat.StdErr(deviation, float64(len(costs))), longest}.value(power)
	}
	if !check.IsFinite(res.Cost.Value) || !check.IsFinite(res.Cost.StdErr) {
		return nil, errOverflow
	}
	return res, nil
}
