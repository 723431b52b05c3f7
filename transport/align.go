package transport

import (
	"cmp"
	"context"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// AlignOptions are the settings of [Align] and [AlignPlan].
type AlignOptions struct {
	// Reflect allows mirror images as well as rotations.
	Reflect bool

	// Local starts only from the clouds as they lie, which is enough when they
	// are nearly aligned.
	Local bool

	// Starts is how many random rotations to start from when there are more than
	// five axes, at most 2²⁴. The default is 32.
	Starts int

	// Src draws those rotations; nil means a fresh source.
	Src rand.Source

	// Tolerance is the relative fall of the objective at which a start has
	// stalled. The default is 1e-9.
	Tolerance float64

	// MaxIterations limits the solves of each start. By default there is no limit.
	MaxIterations int

	// Workers is as in [Options].
	Workers int

	// Progress, if not nil, is told how many starts are done.
	Progress func(quoin.Progress)
}

// maxPrincipalAxes is the most axes whose choices of sign are all tried.
const maxPrincipalAxes = 5

// Align finds a rigid motion of the sources, and a plan, when it is not known
// which point corresponds to which. It alternates [Solve] and [AlignPlan], which
// never raises the objective but ends in a local minimum. So it returns the best
// of several starts: the clouds as they lie, and each way to line up their
// principal axes, or random rotations beyond five axes.
//
// The cost must be [Points] with the default metric and no weights or periods.
// Prices, a budget or a rebate let outliers go unmatched. If opts is nil,
// defaults are used.
func Align(ctx context.Context, problem Problem, opts *AlignOptions) (*Alignment, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	a, err := newAligner(problem, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	var best *Alignment
	for k := range a.starts {
		start, err := a.start(k)
		if err != nil {
			return nil, err
		}
		found, err := a.descend(ctx, start)
		if err != nil {
			return nil, err
		}
		if best == nil || found.Objective < best.Objective {
			best = found
		}
		option.Report(a.Progress, "align", int64(k+1), int64(a.starts))
	}
	best.Iterations = a.solves
	return best, nil
}

type aligner struct {
	AlignOptions
	problem        Problem
	clouds         [2]*mat.Dense
	centers        bySide
	principal      [2]*mat.Dense // axes as columns; nil if starts are random
	seed           parallel.Seed
	starts, solves int
}

func newAligner(problem Problem, o AlignOptions) (*aligner, error) {
	points, err := problem.points()
	if err != nil {
		return nil, err
	}
	if points.Metric != SquaredEuclidean || points.Weights != nil || points.Periods != nil {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "a metric, weights or periods are set, want plain squared distances to align by")
	}
	in, err := problem.open()
	if err != nil {
		return nil, err
	}
	_, axes := points.Source.Dims()
	if err := cmp.Or(
		check.Limit(pkg, "number of axes", maxAxes, axes), check.Positive(pkg, "smaller total mass", min(in.total[sources], in.total[targets])),
		check.NonNegative(pkg, "starts", o.Starts), check.Limit(pkg, "starts", maxPoints, max(o.Starts, 0)),
		check.NonNegative(pkg, "tolerance", o.Tolerance), check.NonNegative(pkg, "max iterations", o.MaxIterations),
	); err != nil {
		return nil, err
	}
	a := &aligner{AlignOptions: o, problem: problem, starts: 1, clouds: [2]*mat.Dense{mat.DenseCopyOf(points.Source), mat.DenseCopyOf(points.Target)}}
	for s, cloud := range a.clouds {
		a.centers[s] = centroid(cloud, in.mass[s])
	}
	switch {
	case o.Local:
	case axes > maxPrincipalAxes:
		a.starts, a.seed = 1+cmp.Or(o.Starts, 32), parallel.NewSeed(o.Src)
	default:
		if a.starts += 1 << (axes - 1); o.Reflect {
			a.starts += 1 << (axes - 1)
		}
		for s, cloud := range a.clouds {
			var weighted, covariance mat.Dense
			offsets := centered(cloud, a.centers[s])
			weighted.Apply(func(i, _ int, x float64) float64 { return x * (in.mass[s][i] / in.total[s]) }, offsets)
			covariance.Mul(offsets.T(), &weighted)
			if a.principal[s], _, err = singularVectors(&covariance); err != nil {
				return nil, err
			}
		}
	}
	return a, nil
}

// start returns the k-th motion to descend from.
func (a *aligner) start(k int) (*Alignment, error) {
	x, axes := a.clouds[sources], len(a.centers[sources])
	if k == 0 {
		return move(x, mat.DenseCopyOf(mat.NewDiagDense(axes, filled(axes, 1))), a.centers[sources], a.centers[sources]), nil
	}
	rotation := mat.NewDense(axes, axes, nil)
	if a.principal[sources] == nil {
		drawNormals(rotation.RawMatrix().Data, a.seed.Stream(k))
		var err error
		if rotation, err = nearestOrthogonal(rotation, a.Reflect); err != nil {
			return nil, err
		}
		return move(x, rotation, a.centers[sources], a.centers[targets]), nil
	}
	signed := mat.DenseCopyOf(a.principal[sources])
	for axis := range axes {
		if (k-1)>>axis&1 == 1 {
			negateColumn(signed, axis)
		}
	}
	if !a.Reflect && mat.Det(signed)*mat.Det(a.principal[targets]) < 0 {
		negateColumn(signed, axes-1)
	}
	rotation.Mul(signed, a.principal[targets].T())
	return move(x, rotation, a.centers[sources], a.centers[targets]), nil
}

// descend alternates plans and motions until the objective stalls.
func (a *aligner) descend(ctx context.Context, now *Alignment) (*Alignment, error) {
	var last *Alignment
	problem, opts := a.problem, Options{Workers: a.Workers}
	for solves := 0; a.MaxIterations == 0 || solves < a.MaxIterations; solves++ {
		problem.Cost = Points{Source: now.Moved, Target: a.clouds[targets]}
		res, err := Solve(ctx, problem, &opts)
		if err != nil {
			return nil, err
		}
		a.solves++
		now.Transport, now.Objective, opts.Start = res, res.Objective, res.Target.Potential
		switch {
		case last != nil && last.Objective <= now.Objective:
			return last, nil
		case res.Mass == 0, last != nil && last.Objective-now.Objective <= cmp.Or(a.Tolerance, 1e-9)*res.Cost:
			return now, nil
		}
		last = now
		if now, err = procrustes(ctx, a.clouds[sources], a.clouds[targets], res.Plan, a.Reflect); err != nil {
			return nil, err
		}
	}
	return nil, check.Errorf(pkg, quoin.ErrNotConverged, "the alignment had not stalled after the limit of %d solves", a.MaxIterations)
}
