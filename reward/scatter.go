package reward

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// A triangle is the upper half of a symmetric matrix, as panels of columns that
// each end at the diagonal.
type triangle[T linalg.Float] []linalg.Matrix[T]

func newTriangle[T linalg.Float](width int) (t triangle[T]) {
	for left := 0; left < width; left += linalg.PanelWidth[T]() {
		right := min(left+linalg.PanelWidth[T](), width)
		t = append(t, linalg.RowMajor(right, right-left, linalg.Aligned[T](right*(right-left))))
	}
	return t
}

// addOuterProducts adds tileᵀ·tile. It follows the diagonal in steps of one
// vector, and takes rows in the sixes that the product's kernel prefers.
// Each panel prefetches a share of next in proportion to its work.
func (t triangle[T]) addOuterProducts(tile linalg.Matrix[T], next []float64) {
	for _, panel := range t {
		right, left := panel.Rows, panel.Rows-panel.Cols
		share := len(next) / tile.Cols
		ahead := next[left*left/tile.Cols*share : right*right/tile.Cols*share]
		for top, from := 0, left; top < right; from += linalg.Lanes[T]() {
			bottom := min((from+linalg.Lanes[T]()+5)/6*6, right)
			linalg.GemmAhead(1, tile.Slice(0, tile.Rows, top, bottom).T(), tile.Slice(0, tile.Rows, from, right),
				1, panel.Slice(top, bottom, from-left, panel.Cols), ahead)
			top, ahead = bottom, nil
		}
	}
}

// sumOuterProducts returns the sum of xxᵀ over the rows x that fill puts in
// tiles, starting from row top of a part of the stack.
func sumOuterProducts[T linalg.Float](ctx context.Context, s *stack, loop parallel.Loop, fill func(part, top int, tile linalg.Matrix[T])) (linalg.Matrix[float64], error) {
	const depth = 96
	width := s.states.Cols
	stride := (width+15)&^15 | 16 // not a power of two, which would crowd a column into a few sets of the cache
	sums := make([]triangle[T], s.parts())
	loop.Stage = "components"
	if err := loop.Run(ctx, s.parts(), func(_, k int) error {
		top, end := s.part(k)
		height := min(depth, end-top)
		space := linalg.NewMatrix[T](height, stride)
		for sums[k] = newTriangle[T](width); top < end && ctx.Err() == nil; top += depth {
			tile := space.Slice(0, min(depth, end-top), 0, width)
			fill(k, top, tile)
			sums[k].addOuterProducts(tile, s.upcoming(top+depth, depth))
		}
		return ctx.Err()
	}); err != nil {
		return linalg.Matrix[float64]{}, err
	}
	total := linalg.NewMatrix[float64](width, width)
	for p, panel := range sums[0] {
		for _, sum := range sums[1:] {
			linalg.Axpy(1, sum[p].Data, panel.Data)
		}
		left := panel.Rows - panel.Cols
		for i := range panel.Rows {
			for j := max(i, left); j < panel.Rows; j++ {
				x := float64(panel.Data[i*panel.Cols+j-left])
				total.Data[i*width+j], total.Data[j*width+i] = x, x
			}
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
			e.scores = linalg.NewMatrix[float64](s.rows(), maxComponents) // cleared while the other task runs
			return s.group(ctx, e)
		}
		values, axes, err = numeric.TopEigen(ctx, scatter, maxComponents)
		return err
	}); err != nil || values[maxComponents-1] < 1e-4*values[0] {
		return false, err
	}
	s.unit = math.Sqrt(trace / rows)
	e.unit = s.unit
	loadings, offset := linalg.NewMatrix[float64](width, maxComponents), make([]float64, maxComponents)
	linalg.Copy(loadings, axes.T())
	linalg.Gemv(offset, axes, s.mean)
	const lead = 16 // rows between the product and its prefetches
	return true, forRows(ctx, parallel.Loop{Workers: loop.Workers}, s.states.Rows, func(_, begin, end int) error {
		for half, vectors := range [...]linalg.Matrix[float64]{s.states, s.actions} {
			scores := e.scores.RowRange(half*vectors.Rows+begin, half*vectors.Rows+end)
			for i := range scores.Rows {
				copy(scores.Row(i), offset)
			}
			linalg.GemmAhead(1/s.unit, vectors.RowRange(begin, end), loadings, -1/s.unit, scores, s.upcoming(half*vectors.Rows+begin+lead, end-begin))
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
			linalg.Narrow(row, s.row(top+i), s.mean)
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
