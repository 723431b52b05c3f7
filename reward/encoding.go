package reward

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

const (
	maxComponents     = 16
	crossedComponents = 8
)

// An encoding is what the models see of states and actions. It uses no labels.
type encoding struct {
	scores          linalg.Matrix[float64] // principal components of states and actions together, about 1 in size
	unit            float64                // what a score of 1 is in the input's units
	states, actions []int                  // each step's rows of scores

	// Equal states have one number, and so have equal actions.
	stateGroups, actionGroups []int

	newMatcher func() matcher
}

// A matcher compares two rows in the full space, which holds the match that the
// components discard. Coverage is the share of a text action's squared weights
// whose terms occur in the state. A matcher is not safe for concurrent use.
type matcher func(state, action int) (cosine, coverage float64)

// iterateComponents returns the principal scores of the rows of a matrix X, of
// which row i counts copies[i] times. X is known only by gram, which sets dst to
// XXᵀ*src, and is centered on the way in and out so that it can stay sparse.
func iterateComponents(ctx context.Context, copies []float64, rounds int, progress func(quoin.Progress), gram func(dst, src linalg.Matrix[float64]) error) (linalg.Matrix[float64], error) {
	roots, total := make([]float64, len(copies)), floats.Sum(copies)
	for i, count := range copies {
		roots[i] = math.Sqrt(count)
	}
	var centered linalg.Matrix[float64]
	var mean []float64
	var done int64
	values, scores, err := numeric.SubspaceEigen(ctx, len(copies), maxComponents, rounds, func(dst, src linalg.Matrix[float64]) error {
		if mean == nil {
			centered, mean = linalg.NewMatrix[float64](src.Rows, src.Cols), make([]float64, src.Cols)
		}
		linalg.Gemv(mean, src.T(), roots)
		for i, root := range roots {
			linalg.Scale(centered.Row(i), root, src.Row(i))
			linalg.Axpy(-copies[i]/total, mean, centered.Row(i))
		}
		if err := gram(dst, centered); err != nil {
			return err
		}
		linalg.Gemv(mean, dst.T(), copies)
		for i, root := range roots {
			linalg.Axpy(-1/total, mean, dst.Row(i))
			linalg.Scale(dst.Row(i), root, dst.Row(i))
		}
		done++
		option.Report(progress, "components", done, int64(rounds+1))
		return nil
	})
	if err != nil {
		return scores, err
	}
	// Rows are at most 1 long, so anything smaller is left over from rounding.
	for scores.Cols > 0 && values[scores.Cols-1] < 1e-13*total {
		scores.Cols--
	}
	for i, root := range roots {
		for j := range scores.Cols {
			scores.Row(i)[j] *= math.Sqrt(values[j]) / root
		}
	}
	return scores, nil
}

// A layout says where the blocks of features lie in a row. The action's scores
// come first and the state's next, so that each smaller model is a prefix.
type layout struct {
	components int
	crossed    int // the first so many components are multiplied pair by pair, and the others only with themselves
	products   int // how many products that makes
	matches    int // 2 with the cosine and the coverage, or else 0
}

func (l layout) width() int { return 2*l.components + l.products + l.matches }

// blocks returns the ends of the groups of features that are scaled together.
func (l layout) blocks() []int {
	products := 2*l.components + l.products
	return []int{l.components, 2 * l.components, products, products + 1, products + 2}[:3+l.matches]
}

// fill writes the features of a state and an action, which are rows of e.scores.
func (l layout) fill(dst []float64, e *encoding, match matcher, state, action int) {
	s, a := e.scores.Row(state), e.scores.Row(action)
	dst = dst[copy(dst, a):]
	dst = dst[copy(dst, s):]
	if l.products > 0 {
		for i, x := range s[:l.crossed] {
			products := dst[i*l.crossed:][:l.crossed]
			for j, y := range a[:l.crossed] {
				products[j] = x * y
			}
		}
		linalg.Mul(dst[l.crossed*l.crossed:l.products], s[l.crossed:], a[l.crossed:])
	}
	if l.matches > 0 {
		dst[l.products], dst[l.products+1] = match(state, action)
	}
}
