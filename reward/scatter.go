package reward

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// sumOuterProducts returns the sum of xxᵀ over the rows x that fill puts in
// tiles, starting from row top of a part of the stack.
func sumOuterProducts[T linalg.Float](ctx context.Context, s *stack, loop parallel.Loop, fill func(part, top int, tile linalg.Matrix[T])) (linalg.Matrix[float64], error) {
	const depth = 120
	width, panel := s.states.Cols, linalg.PanelWidth[T]()
	stride := (width+15)&^15 | 16 // not a power of two, which would crowd a column into a few sets of the cache
	padded := func(rows int) linalg.Matrix[T] {
		return linalg.RowMajor(rows, stride, linalg.Aligned[T](rows*stride)).Slice(0, rows, 0, width)
	}
	sums := make([]linalg.Matrix[T], s.parts())
	loop.Stage = "components"
	if err := loop.Run(ctx, s.parts(), func(_, k int) error {
		sum, space, packed := padded(width), padded(depth), linalg.Aligned[T](depth*panel)
		for top, end := s.part(k); top < end && ctx.Err() == nil; top += depth {
			tile := space.RowRange(0, min(depth, end-top))
			fill(k, top, tile)
			for left := 0; left < width; left += panel {
				right := min(left+panel, width)
				columns := linalg.RowMajor(tile.Rows, right-left, packed)
				linalg.Copy(columns, tile.Slice(0, tile.Rows, left, right))
				linalg.GemmInPlace(1, tile.Slice(0, tile.Rows, 0, right).T(), columns, 1, sum.Slice(0, right, left, right))
			}
		}
		sums[k] = sum
		return ctx.Err()
	}); err != nil {
		return linalg.Matrix[float64]{}, err
	}
	total := newMatrix(width, width)
	for i := range width {
		upper := sums[0].Row(i)[i:]
		for _, sum := range sums[1:] {
			linalg.Axpy(1, sum.Row(i)[i:], upper)
		}
		for k, x := range upper {
			total.Data[i*width+i+k], total.Data[(i+k)*width+i] = float64(x), float64(x)
		}
	}
	return total, nil
}

// From this many multiplications, the covariance is most of the time.
const quickWork = 1 << 29

// encodeQuickly reads large embeddings twice in all, and forms their covariance
// in float32, which is the precision that they come in. It reports whether that
// was enough: it is not for invalid or extreme numbers, or components that are
// too small beside the first or beside the mean.
func (s *stack) encodeQuickly(ctx context.Context, e *encoding, loop parallel.Loop) (done bool, err error) {
	width, rows := s.states.Cols, float64(s.rows())
	if width < maxComponents || width > maxCovarianceWidth || rows*float64(width*width) < quickWork {
		return false, nil
	}
	scatter, err := s.singleScatter(ctx, loop)
	if err != nil {
		return false, err
	}
	trace := 0.0
	for i := range width {
		trace += scatter.At(i, i)
	}
	if !linalg.AllFinite(scatter.Data) || trace < 1e-20*rows || trace < 1e-12*rows*linalg.Dot(s.mean, s.mean) {
		return false, nil
	}
	var values []float64
	var axes linalg.Matrix[float64]
	if err := parallel.For(ctx, loop.Workers, 2, func(_, task int) (err error) {
		if task == 1 {
			return s.group(ctx, e)
		}
		values, axes, err = numeric.TopEigen(ctx, scatter, maxComponents)
		return err
	}); err != nil || values[maxComponents-1] < 1e-4*values[0] {
		return false, err
	}
	s.unit = math.Sqrt(trace / rows)
	e.unit, e.scores = s.unit, newMatrix(s.rows(), maxComponents)
	loadings, offset := newMatrix(width, maxComponents), make([]float64, maxComponents)
	linalg.Copy(loadings, axes.T())
	linalg.Gemv(offset, axes, s.mean)
	return true, forRows(ctx, parallel.Loop{Workers: loop.Workers}, s.states.Rows, func(_, begin, end int) error {
		for half, vectors := range [...]linalg.Matrix[float64]{s.states, s.actions} {
			scores := e.scores.RowRange(half*vectors.Rows+begin, half*vectors.Rows+end)
			for i := range scores.Rows {
				copy(scores.Row(i), offset)
			}
			linalg.GemmInPlace(1/s.unit, vectors.RowRange(begin, end), loadings, -1/s.unit, scores)
		}
		return nil
	})
}

// singleScatter sets the mean and the fingerprints, and returns the sum of the
// centered rows' outer products. It centers on a sample's mean, and corrects afterward.
func (s *stack) singleScatter(ctx context.Context, loop parallel.Loop) (linalg.Matrix[float64], error) {
	const sample = 64
	width := s.states.Cols
	s.mean = make([]float64, width)
	for k := range sample {
		linalg.Axpy(1.0/sample, s.row(k*(s.rows()/sample)), s.mean)
	}
	probe, sums := newProbe[float32](width), make([][]float32, s.parts())
	for k := range sums {
		sums[k] = linalg.Aligned[float32](width)
	}
	scatter, err := sumOuterProducts(ctx, s, loop, func(part, top int, tile linalg.Matrix[float32]) {
		for i := range tile.Rows {
			row := tile.Row(i)
			narrow(row, s.row(top+i), s.mean)
			linalg.Axpy(1, row, sums[part])
			s.fingerprints[top+i] = float64(linalg.Dot(row, probe))
		}
	})
	if err != nil {
		return scatter, err
	}
	shift := make([]float64, width)
	for _, sum := range sums {
		for j, x := range sum {
			shift[j] += float64(x) / float64(s.rows())
		}
	}
	for i, x := range shift {
		linalg.Axpy(-x*float64(s.rows()), shift, scatter.Row(i))
	}
	floats.Add(s.mean, shift)
	return scatter, nil
}

// narrow sets dst to x − origin.
func narrow(dst []float32, x, origin []float64) {
	x, origin = x[:len(dst)], origin[:len(dst)]
	j := 0
	for ; j+4 <= len(dst); j += 4 {
		d, a, b := (*[4]float32)(dst[j:]), (*[4]float64)(x[j:]), (*[4]float64)(origin[j:])
		d[0], d[1], d[2], d[3] = float32(a[0]-b[0]), float32(a[1]-b[1]), float32(a[2]-b[2]), float32(a[3]-b[3])
	}
	for ; j < len(dst); j++ {
		dst[j] = float32(x[j] - origin[j])
	}
}
