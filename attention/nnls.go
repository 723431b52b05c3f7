package attention

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
)

// solveNonNegative takes [U | y] with U upper triangular, which it overwrites,
// and minimizes |Ux − y| over x ≥ 0 by Lawson and Hanson's active-set method.
// Few unknowns end at 0, so it starts from all of them and not from none.
func solveNonNegative(ctx context.Context, system linalg.Matrix[float64]) ([]float64, error) {
	size := system.Rows
	norms := make([]float64, size)
	for i := range size {
		for j, u := range system.Row(i)[i:size] {
			norms[i+j] += u * u
		}
	}
	for j, square := range norms {
		norms[j] = math.Sqrt(square)
	}
	for i := range size {
		floats.Div(system.Row(i)[:size], norms)
	}
	s := &activeSet{system: system, free: sequence(0, size)}

	// Drop negative unknowns until the start is feasible.
	x := s.solve()
	for ; slices.Min(x) < 0 && ctx.Err() == nil; x = s.solve() {
		s.fix(ctx, func(j int) bool { return x[j] < 0 })
	}
	// The limit only guards against cycling by rounding: x is always feasible.
	for range 3 * size {
		entering := s.steepest()
		if entering < 0 || ctx.Err() != nil {
			break
		}
		s.release(entering)
		goal := s.solve()
		if !(goal[entering] > 0) {
			break
		}
		for ; slices.Min(goal) < 0; goal = s.solve() {
			blocking := stepToward(x, goal)
			s.fix(ctx, func(j int) bool { return j == blocking })
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		x = goal
	}
	floats.Div(x, norms)
	return x, ctx.Err()
}

// stepToward moves x toward goal until an unknown reaches 0, and returns that one.
func stepToward(x, goal []float64) (blocking int) {
	step := math.Inf(1)
	for j, g := range goal {
		if g < 0 && x[j]/(x[j]-g) < step {
			step, blocking = x[j]/(x[j]-g), j
		}
	}
	for j, g := range goal {
		x[j] = max(x[j]+step*(g-x[j]), 0)
	}
	x[blocking] = 0
	return blocking
}

// An activeSet rotates the rows of a system so that the columns of the free
// unknowns, in order, stay upper triangular.
type activeSet struct {
	system linalg.Matrix[float64]
	free   []int
}

func (s *activeSet) solve() []float64 {
	size := s.system.Rows
	x := make([]float64, size)
	for i, j := range slices.Backward(s.free) {
		row := s.system.Row(i)
		x[j] = (row[size] - linalg.Dot(row[:size], x)) / row[j]
	}
	return x
}

// fix holds at 0 the free unknowns that drop selects.
func (s *activeSet) fix(ctx context.Context, drop func(j int) bool) {
	rows := len(s.free)
	s.free = slices.DeleteFunc(s.free, drop)
	for i := 0; i < len(s.free) && ctx.Err() == nil; i++ {
		s.eliminate(s.free[i], i, min(i+rows-len(s.free), rows-1))
	}
}

func (s *activeSet) release(j int) {
	s.eliminate(j, len(s.free), s.system.Rows-1)
	s.free = append(s.free, j)
}

// eliminate clears column j in the rows (top, bottom] by Givens rotations.
func (s *activeSet) eliminate(j, top, bottom int) {
	vector := func(i int) blas64.Vector { return blas64.Vector{N: s.system.Cols, Inc: 1, Data: s.system.Row(i)} }
	for i := bottom; i > top; i-- {
		if below := s.system.At(i, j); below != 0 {
			cos, sin, _, _ := blas64.Rotg(s.system.At(i-1, j), below)
			blas64.Rot(vector(i-1), vector(i), cos, sin)
			s.system.Row(i)[j] = 0
		}
	}
}

// steepest returns the fixed unknown whose rise would help most, or -1.
func (s *activeSet) steepest() int {
	size := s.system.Rows
	slopes := make([]float64, size+1) // and last, the squared residual
	for i := len(s.free); i < size; i++ {
		linalg.Axpy(s.system.At(i, size), s.system.Row(i), slopes)
	}
	if j := floats.MaxIdx(slopes[:size]); slopes[j] > 1e-10*math.Sqrt(slopes[size]) {
		return j
	}
	return -1
}
