package bed

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// fisherStep is the step of central differences, in standard deviations of the prior.
const fisherStep = 1e-4

// A fisher computes the Fisher information at one draw, in coordinates where the
// prior has unit variance: normal scores if the prior gives them, which also
// frees bounded parameters, and otherwise theta whitened.
type fisher struct {
	*probe
	axes          *mat.Dense // a root of the prior's covariance, if it has no normal scores
	z             []float64
	stencil       []float64 // the draw, then a step up and down each axis
	center        []float64
	slopes        linalg.Matrix[float64] // for each axis and feature
	slots         []float64              // each design's information
	total, factor []float64
}

func (e *estimator) laplace(ctx context.Context, q query, d draws) ([]score, error) {
	count, square, features := len(q.designs)/e.designDim, e.params*e.params, cmp.Or(e.Outcomes, 2*e.OutcomeDim)
	if err := check.Limit(pkg, "the Fisher information", maxNumbers, e.params, (count+1)*e.params+features); err != nil {
		return nil, err
	}
	axes, err := e.priorAxes(ctx, d.seed.Sub(-1))
	if err != nil {
		return nil, err
	}
	values := make([]float64, q.variants()*d.outer)
	team := newCrew(parallel.Workers(e.workers, d.outer), func() *fisher {
		return &fisher{
			e.newProbe(), axes, floats64(e.params), floats64(e.params + 2*square), floats64(features),
			linalg.NewMatrix[float64](e.params, features), floats64((count + 1) * square), floats64(square), floats64(square),
		}
	})
	loop := parallel.Loop{Workers: len(team.members), Stage: "draws", Progress: e.progress}
	err = loop.Run(ctx, d.outer, func(worker, item int) error {
		f := team.member(worker)
		f.restart(d.seed, item)
		return f.answer(ctx, q, e.Alpha, func(variant int, gain float64) { values[variant*d.outer+item] = gain })
	})
	scores := make([]score, q.variants())
	for i := range scores {
		scores[i] = score{gain: meanOf(row(values, i, d.outer), 1), outer: d.outer, effective: float64(d.outer)}
	}
	return scores, err
}

func (p *problem) priorAxes(ctx context.Context, seed parallel.Seed) (*mat.Dense, error) {
	if _, ok := p.Prior.(transform); ok {
		return nil, nil
	}
	prior, _, err := p.support(ctx, seed, 8192)
	if err != nil {
		return nil, err
	}
	fitted, err := newNormal(prior.Mean(), prior.Covariance())
	if err != nil {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "the method Laplace needs a prior that varies in every direction")
	}
	return mat.DenseCopyOf(fitted.factor), nil
}

func (f *fisher) answer(ctx context.Context, q query, alpha float64, emit func(variant int, gain float64)) error {
	if err := f.place(); err != nil {
		return err
	}
	count, square := len(q.designs)/f.designDim, len(f.total)
	clear(f.total)
	for slot := range count {
		if err := f.inform(row(f.slots, slot, square), row(q.designs, slot, f.designDim)); err != nil {
			return err
		}
		linalg.Axpy(1, row(f.slots, slot, square), f.total)
	}
	if q.changes == nil {
		copy(f.factor, f.total)
		emit(0, f.gain(alpha))
	}
	for variant, c := range q.changes {
		if err := cmp.Or(ctx.Err(), f.inform(f.factor, c.design)); err != nil {
			return err
		}
		linalg.Axpy(1, f.total, f.factor)
		linalg.Axpy(-1, row(f.slots, c.slot, square), f.factor) // zero for the slot after the last
		emit(variant, f.gain(alpha))
	}
	return nil
}

// place draws theta and sets the stencil around it.
func (f *fisher) place() error {
	theta := row(f.stencil, 0, f.params)
	prior, scored := f.Prior.(transform)
	if scored {
		for k := range f.z {
			f.z[k] = min(max(f.rng.NormFloat64(), -5), 5) // quantiles lose their digits further out
		}
		prior.fromNormal(theta, f.z)
	} else if err := f.draw(theta); err != nil {
		return err
	}
	for i := range 2 * f.params {
		moved, axis, step := row(f.stencil, 1+i, f.params), i/2, fisherStep*float64(1-i%2*2)
		if scored {
			center := f.z[axis]
			f.z[axis] += step
			prior.fromNormal(moved, f.z)
			f.z[axis] = center
			continue
		}
		for k := range moved {
			moved[k] = theta[k] + step*f.axes.At(k, axis)
		}
	}
	return nil
}

// inform sets dst to the information of one design, as a product of scaled slopes.
func (f *fisher) inform(dst, design []float64) error {
	clear(f.slopes.Data)
	for i := range 1 + 2*f.params {
		theta := row(f.stencil, i, f.params)
		var err error
		if f.Gaussian != nil {
			err = f.moments(theta, design)
		} else {
			err = f.probabilities(theta, design)
		}
		if err != nil {
			return err
		}
		if i == 0 {
			copy(f.center, f.sd)
			copy(f.center, f.chances)
			continue
		}
		slopes, weight := f.slopes.Row((i-1)/2), float64(i%2*2-1)/(2*fisherStep)
		for y, chance := range f.chances {
			if f.center[y] > 0 {
				slopes[y] += weight * chance / math.Sqrt(f.center[y])
			}
		}
		if f.Gaussian != nil {
			for k, mean := range f.mean {
				slopes[2*k] += weight * mean / f.center[k]
				slopes[2*k+1] += weight * math.Sqrt2 * f.sd[k] / f.center[k]
			}
		}
	}
	linalg.Gemm(1, f.slopes, f.slopes.T(), 0, linalg.RowMajor(f.params, f.params, dst), 1)
	return nil
}

// gain returns ½ log det(I + α·factor), and overwrites factor.
func (f *fisher) gain(alpha float64) (sum float64) {
	linalg.Scale(f.factor, alpha, f.factor)
	for k := range f.params {
		f.factor[k*(f.params+1)]++
	}
	if _, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Lower, N: f.params, Stride: f.params, Data: f.factor}); !ok {
		return math.NaN()
	}
	for k := range f.params {
		sum += math.Log(f.factor[k*(f.params+1)])
	}
	return sum
}
