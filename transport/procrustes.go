package transport

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// An Alignment is a rigid motion that lays the sources over the targets:
// y ≈ x·Rotation + Shift, for points as rows.
type Alignment struct {
	Rotation *mat.Dense
	Shift    []float64

	// Moved holds the sources after the motion.
	Moved *mat.Dense

	// Objective is Σ P[i,j]·|Moved[i] − y[j]|², plus any penalties.
	Objective float64

	// Transport is the optimal transport from Moved to the targets, and
	// Iterations counts the solves of all starts. Only [Align] sets them.
	Transport  *Result
	Iterations int
}

// AlignPlan solves the Procrustes problem: it returns the rigid motion with the
// least squared distance under a known plan between two clouds. Of opts, which
// may be nil, it uses only Reflect.
func AlignPlan(ctx context.Context, source, target, plan mat.Matrix, opts *AlignOptions) (*Alignment, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	n, m, axes, err := checkClouds(source, target)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkPlan(plan, n, m), check.Limit(pkg, "number of axes", maxAxes, axes)); err != nil {
		return nil, err
	}
	y := mat.DenseCopyOf(target)
	out, err := procrustes(ctx, mat.DenseCopyOf(source), y, plan, option.OrZero(opts).Reflect)
	if err != nil {
		return nil, err
	}
	var objective sum
	err = eachMass(ctx, plan, func(e Entry) {
		distance := floats.Distance(out.Moved.RawRowView(e.Source), y.RawRowView(e.Target), 2)
		objective.add(e.Value * distance * distance)
	})
	if err != nil {
		return nil, err
	}
	if out.Objective = objective.value(); !check.IsFinite(out.Objective) {
		return nil, errOverflow
	}
	return out, nil
}

func procrustes(ctx context.Context, x, y *mat.Dense, plan mat.Matrix, reflect bool) (*Alignment, error) {
	n, axes := x.Dims()
	m, _ := y.Dims()
	sent, received := make([]float64, n), make([]float64, m)
	err := eachMass(ctx, plan, func(e Entry) {
		sent[e.Source] += e.Value
		received[e.Target] += e.Value
	})
	if err != nil {
		return nil, err
	}
	mass := total(sent)
	if mass == 0 {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "plan moves no mass, want some to align by")
	}
	from, to := centroid(x, sent), centroid(y, received)
	pulled, places := mat.NewDense(n, axes, nil), centered(y, to)
	err = eachMass(ctx, plan, func(e Entry) {
		floats.AddScaled(pulled.RawRowView(e.Source), e.Value/mass, places.RawRowView(e.Target))
	})
	if err != nil {
		return nil, err
	}
	var covariance mat.Dense
	covariance.Mul(centered(x, from).T(), pulled)
	rotation, err := nearestOrthogonal(&covariance, reflect)
	if err != nil {
		return nil, err
	}
	return move(x, rotation, from, to), nil
}

// singularVectors returns U and V of the decomposition a = UΣVᵀ.
func singularVectors(a *mat.Dense) (u, v *mat.Dense, err error) {
	var svd mat.SVD
	if check.Matrix(pkg, "covariance", a) != nil || !svd.Factorize(a, mat.SVDFull) {
		return nil, nil, errOverflow
	}
	u, v = new(mat.Dense), new(mat.Dense)
	svd.UTo(u)
	svd.VTo(v)
	return u, v, nil
}

// nearestOrthogonal returns UVᵀ, turned into a rotation unless it may reflect.
func nearestOrthogonal(a *mat.Dense, reflect bool) (*mat.Dense, error) {
	u, v, err := singularVectors(a)
	if err != nil {
		return nil, err
	}
	if _, axes := a.Dims(); !reflect && math.Signbit(mat.Det(u)*mat.Det(v)) {
		negateColumn(u, axes-1)
	}
	var q mat.Dense
	q.Mul(u, v.T())
	return &q, nil
}

func negateColumn(a *mat.Dense, k int) {
	column := mat.Col(nil, k, a)
	floats.Scale(-1, column)
	a.SetCol(k, column)
}

func centroid(points *mat.Dense, mass []float64) []float64 {
	_, axes := points.Dims()
	center := make([]float64, axes)
	for k := range center {
		center[k] = weightedMean(mass, mat.Col(nil, k, points))
	}
	return center
}

// move turns the points about from, and carries that point to to.
func move(points, rotation *mat.Dense, from, to []float64) *Alignment {
	out := &Alignment{Rotation: rotation, Shift: make([]float64, len(to)), Moved: new(mat.Dense)}
	out.Moved.Mul(centered(points, from), rotation)
	for i := range out.Moved.RawMatrix().Rows {
		floats.Add(out.Moved.RawRowView(i), to)
	}
	for k := range to {
		out.Shift[k] = to[k] - floats.Dot(from, mat.Col(nil, k, rotation))
	}
	return out
}
