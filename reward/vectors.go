package reward

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// Up to this width the covariance is formed and its eigenvectors are exact.
const maxCovarianceWidth = 1024

// A stack is the state vectors above the action vectors.
type stack struct {
	states, actions linalg.Matrix[float64]

	mean         []float64
	unit         float64   // about the length of a long centered row
	fingerprints []float64 // equal for equal rows
}

func (s *stack) rows() int { return 2 * s.states.Rows }

func (s *stack) row(i int) []float64 {
	if i < s.states.Rows {
		return s.states.Row(i)
	}
	return s.actions.Row(i - s.states.Rows)
}

// upcoming returns the memory of up to count rows from row i on, if it is dense.
func (s *stack) upcoming(i, count int) []float64 {
	m := s.states
	if i >= m.Rows {
		m, i = s.actions, i-m.Rows
	}
	if i >= m.Rows || m.RowStride != m.Cols {
		return nil
	}
	return m.Data[i*m.Cols : min(i+count, m.Rows)*m.Cols]
}

// center sets dst to row i less the mean, in units.
func (s *stack) center(dst []float64, i int) {
	linalg.Scale(dst, 1/s.unit, s.row(i))
	linalg.Axpy(-1/s.unit, s.mean, dst)
}

// parts is how many ranges of rows have sums of their own. It does not depend on
// the workers, so neither does the order of addition.
func (s *stack) parts() int { return 1 << min(3, bits.Len(uint(s.rows()/8192))) }

func (s *stack) part(k int) (begin, end int) {
	return k * s.rows() / s.parts(), (k + 1) * s.rows() / s.parts()
}

// encodeVectors finds the principal components of embeddings.
func encodeVectors(ctx context.Context, steps *Steps, loop parallel.Loop) (*encoding, error) {
	s := &stack{states: view(steps.StateVectors), actions: view(steps.ActionVectors)}
	n, rows := s.states.Rows, make([]int, s.rows())
	for i := range rows {
		rows[i] = i
	}
	s.fingerprints = make([]float64, s.rows())
	e := &encoding{states: rows[:n], actions: rows[n:], newMatcher: s.newMatcher}
	done, err := s.encodeQuickly(ctx, e, loop)
	if done || err != nil {
		return e, err
	}
	if err := s.survey(ctx, loop.Workers); err != nil {
		return nil, err
	}
	if e.unit = s.unit; s.states.Cols <= maxCovarianceWidth {
		e.scores, err = s.exactComponents(ctx, loop)
	} else {
		e.scores, err = s.iteratedComponents(ctx, loop)
	}
	return e, cmp.Or(err, s.group(ctx, e))
}

func (s *stack) group(ctx context.Context, e *encoding) error {
	var stateErr, actionErr error
	e.stateGroups, stateErr = groupRows(ctx, s.states, s.fingerprints[:s.states.Rows])
	e.actionGroups, actionErr = groupRows(ctx, s.actions, s.fingerprints[s.states.Rows:])
	return cmp.Or(stateErr, actionErr)
}

// newProbe returns the direction along which fingerprints are taken.
func newProbe[T linalg.Float](width int) []T {
	probe, rng := linalg.Aligned[T](width), rand.New(rand.NewPCG(1, 2))
	for j := range probe {
		probe[j] = T(rng.NormFloat64())
	}
	return probe
}

// survey checks the rows, and sets the mean, the unit and the fingerprints.
func (s *stack) survey(ctx context.Context, workers int) error {
	width, origin := s.states.Cols, s.row(0)
	probe, squares, sums := newProbe[float64](width), make([]float64, s.rows()), linalg.NewMatrix[float64](s.parts(), width)
	if err := parallel.For(ctx, workers, s.parts(), func(_, k int) error {
		offset := linalg.Aligned[float64](width)
		for i, end := s.part(k); i < end; i++ {
			copy(offset, s.row(i))
			linalg.Axpy(-1, origin, offset)
			linalg.Axpy(1, offset, sums.Row(k))
			s.fingerprints[i], squares[i] = linalg.Dot(offset, probe), linalg.Dot(offset, offset)
			if i == 0 || !(squares[i] <= maxMagnitude) {
				name := [2]string{"StateVectors", "ActionVectors"}[i/s.states.Rows]
				if err := checkRow(name, i%s.states.Rows, s.row(i), bounded); err != nil {
					return err
				}
			}
			if i%rowsPerTask == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
		}
		return nil
	}); err != nil {
		return err
	}
	s.mean = slices.Clone(origin)
	for k := range s.parts() {
		linalg.Axpy(1/float64(s.rows()), sums.Row(k), s.mean)
	}
	// A power of two scales without rounding.
	_, exponent := math.Frexp(2 * math.Sqrt(slices.Max(squares)))
	s.unit = math.Ldexp(1, exponent)
	return nil
}

// numberFingerprints is number for keys that are mostly distinct, for which a map
// would spend its time growing.
func numberFingerprints(keys []float64) (numbers []int, count int) {
	numbers = make([]int, len(keys))
	seed, size := maphash.MakeSeed(), uint64(2)<<bits.Len(uint(len(keys)))
	firsts := make([]int32, size) // one more than the index at which a key first appeared
	for i, key := range keys {
		slot := maphash.Comparable(seed, key) & (size - 1)
		for firsts[slot] > 0 && keys[firsts[slot]-1] != key {
			slot = (slot + 1) & (size - 1)
		}
		if first := firsts[slot]; first > 0 {
			numbers[i] = numbers[first-1]
		} else {
			numbers[i], firsts[slot] = count, int32(i+1)
			count++
		}
	}
	return numbers, count
}

// groupRows gives equal rows one number.
func groupRows(ctx context.Context, m linalg.Matrix[float64], fingerprints []float64) ([]int, error) {
	groups, count := numberFingerprints(fingerprints)
	first := slices.Repeat([]int{-1}, count)
	var collided []int
	for i, group := range groups {
		if first[group] < 0 {
			first[group] = i
		} else if !slices.Equal(m.Row(i), m.Row(first[group])) {
			collided = append(collided, i)
		}
		if i%rowsPerTask == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	slices.SortFunc(collided, func(i, j int) int { return slices.Compare(m.Row(i), m.Row(j)) })
	for k, i := range collided {
		if k == 0 || !slices.Equal(m.Row(i), m.Row(collided[k-1])) {
			count++
		}
		groups[i] = count - 1
	}
	return groups, nil
}

func (s *stack) exactComponents(ctx context.Context, loop parallel.Loop) (scores linalg.Matrix[float64], err error) {
	scatter, err := sumOuterProducts(ctx, s, loop, func(_, top int, tile linalg.Matrix[float64]) {
		for i := range tile.Rows {
			s.center(tile.Row(i), top+i)
		}
	})
	if err != nil {
		return scores, err
	}
	values, axes, err := numeric.TopEigen(ctx, scatter, min(maxComponents, scatter.Rows))
	if err != nil {
		return scores, err
	}
	for axes.Rows > 0 && values[axes.Rows-1] <= max(1e-12*values[0], 1e-24) {
		axes.Rows--
	}
	scores, loadings := linalg.NewMatrix[float64](s.rows(), axes.Rows), linalg.NewMatrix[float64](axes.Cols, axes.Rows)
	linalg.Copy(loadings, axes.T())
	return scores, s.forTiles(ctx, loop.Workers, func(top int, tile linalg.Matrix[float64]) {
		linalg.GemmInPlace(1, tile, loadings, 0, scores.RowRange(top, top+tile.Rows))
	})
}

// forTiles passes the centered rows to use a few at a time.
func (s *stack) forTiles(ctx context.Context, workers int, use func(top int, tile linalg.Matrix[float64])) error {
	const height = 12
	workers = parallel.Workers(workers, s.rows())
	spaces := linalg.NewMatrix[float64](workers*height, s.states.Cols)
	return forRows(ctx, parallel.Loop{Workers: workers}, s.rows(), func(worker, begin, end int) error {
		for top := begin; top < end; top += height {
			tile := spaces.RowRange(worker*height, worker*height+min(height, end-top))
			for i := range tile.Rows {
				s.center(tile.Row(i), top+i)
			}
			use(top, tile)
		}
		return nil
	})
}

// iteratedComponents serves embeddings whose covariance would take too long to decompose.
func (s *stack) iteratedComponents(ctx context.Context, loop parallel.Loop) (linalg.Matrix[float64], error) {
	const rounds, depth = 24, 96
	width := s.states.Cols
	return iterateComponents(ctx, slices.Repeat([]float64{1}, s.rows()), rounds, loop.Progress, func(dst, src linalg.Matrix[float64]) error {
		sums := linalg.NewMatrix[float64](s.parts(), width*src.Cols)
		if err := parallel.For(ctx, loop.Workers, s.parts(), func(_, k int) error {
			space := linalg.NewMatrix[float64](min(depth, s.rows()), width)
			for top, end := s.part(k); top < end && ctx.Err() == nil; top += depth {
				tile := space.RowRange(0, min(depth, end-top))
				for i := range tile.Rows {
					s.center(tile.Row(i), top+i)
				}
				linalg.Gemm(1, tile.T(), src.RowRange(top, top+tile.Rows), 1, linalg.RowMajor(width, src.Cols, sums.Row(k)), 1)
			}
			return ctx.Err()
		}); err != nil {
			return err
		}
		for k := 1; k < sums.Rows; k++ {
			linalg.Axpy(1, sums.Row(k), sums.Row(0))
		}
		return s.forTiles(ctx, loop.Workers, func(top int, tile linalg.Matrix[float64]) {
			linalg.GemmInPlace(1, tile, linalg.RowMajor(width, src.Cols, sums.Row(0)), 0, dst.RowRange(top, top+tile.Rows))
		})
	})
}

func (s *stack) newMatcher() matcher {
	space := linalg.NewMatrix[float64](2, s.states.Cols)
	return func(state, action int) (cosine, coverage float64) {
		x, y := space.Row(0), space.Row(1)
		s.center(x, state)
		s.center(y, action)
		// A row at the mean has no direction, whatever rounding has left of it.
		if xx, yy := linalg.Dot(x, x), linalg.Dot(y, y); min(xx, yy) > 1e-28 {
			return linalg.Dot(x, y) / math.Sqrt(xx*yy), 0
		}
		return 0, 0
	}
}
