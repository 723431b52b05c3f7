package reward

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
)

// penalties are the candidates of the nested search, largest first so that it wins ties.
var penalties = [...]float64{math.Inf(1), 10, 1, 0.1, 0.01, 1e-3, 1e-4}

// Ridge regression needs only the moments of its rows: the sum of the outer
// products of (features, 1, label). Those of a training set are the sum of its
// folds', and those of a held-out fold give its squared error, so the nested
// search never returns to the rows.
type moments = linalg.Matrix[float64]

// A ridge fits models to sums of folds. It is not safe for concurrent use.
type ridge struct {
	folds      []moments
	one, label int // their columns in the moments

	training, factor moments // training is centered, but for its row of sums
	scratch          []float64
}

func newRidge(folds, features int) *ridge {
	size := features + 2
	r := &ridge{one: features, label: features + 1, training: linalg.NewMatrix[float64](size, size), factor: linalg.NewMatrix[float64](size, size), scratch: make([]float64, size)}
	for range folds {
		r.folds = append(r.folds, linalg.NewMatrix[float64](size, size))
	}
	return r
}

func (r *ridge) count() float64 { return r.training.At(r.one, r.one) }

// train makes all folds but the two named, which may be one or none, the training set.
func (r *ridge) train(without, alsoWithout int) {
	clear(r.training.Data)
	for f, fold := range r.folds {
		if f != without && f != alsoWithout {
			linalg.Axpy(1, fold.Data, r.training.Data)
		}
	}
	sums := r.training.Row(r.one)
	for i, sum := range sums {
		if i != r.one {
			linalg.Axpy(-sum/r.count(), sums, r.training.Row(i))
		}
	}
}

// blockScales returns the factors that give each block of features a total
// variance of 1, or 0 for a block that is constant but for rounding.
func (r *ridge) blockScales(ends []int) []float64 {
	r.train(-1, -1)
	scales, begin := make([]float64, r.one), 0
	for _, end := range ends {
		variance := 0.0
		for j := begin; j < end; j++ {
			variance += r.training.At(j, j) / r.count()
		}
		if variance > 1e-26 {
			linalg.Fill(scales[begin:end], 1/math.Sqrt(variance))
		}
		begin = end
	}
	return scales
}

// solve sets model to the coefficients of (features, 1, label) that give the
// residual of a fit. Only the first len(scales) features are used, each times
// its scale. The fit minimizes the mean squared error plus penalty·|weights|².
func (r *ridge) solve(model, scales []float64, penalty float64) {
	clear(model)
	weights, sums := model[:len(scales)], r.training.Row(r.one)
	if shift := penalty * r.count(); !math.IsInf(penalty, 1) {
		factor := r.factor.Slice(0, len(scales), 0, len(scales))
		for i, scale := range scales {
			row := factor.Row(i)[:i+1]
			linalg.Mul(row, r.training.Row(i)[:i+1], scales[:i+1])
			linalg.Scale(row, scale, row)
			row[i] += shift
		}
		for j := range scales {
			// No pivot is below the shift, nor known to more than 13 digits.
			numeric.CholeskyColumn(factor, j, max(shift, 1e-13*factor.At(j, j)), r.scratch)
		}
		linalg.Mul(weights, r.training.Row(r.label)[:len(scales)], scales)
		numeric.CholeskySolve(factor, weights)
		linalg.Mul(weights, weights, scales)
	}
	model[r.one], model[r.label] = (sums[r.label]-linalg.Dot(weights, sums[:len(scales)]))/r.count(), -1
}

func (r *ridge) squaredError(model []float64, fold int) float64 {
	linalg.Gemv(r.scratch, r.folds[fold], model)
	return linalg.Dot(r.scratch, model)
}

// A fit holds, for each fold, a model that has not seen it.
type fit struct {
	models       linalg.Matrix[float64]
	penalties    []float64
	squaredError float64
}

// fitWith fits each fold's model with the penalty for that fold and size of training set.
func (r *ridge) fitWith(scales []float64, penalty func(fold int, count float64) float64) fit {
	out := fit{models: linalg.NewMatrix[float64](len(r.folds), r.training.Cols)}
	for f := range r.folds {
		r.train(f, f)
		out.penalties = append(out.penalties, penalty(f, r.count()))
		r.solve(out.models.Row(f), scales, out.penalties[f])
		out.squaredError += r.squaredError(out.models.Row(f), f)
	}
	return out
}

// fitNested picks each fold's penalty by leaving out each other fold in turn.
// Leaving out f and g serves the searches of both.
func (r *ridge) fitNested(scales []float64) fit {
	losses, model := linalg.NewMatrix[float64](len(r.folds), len(penalties)), make([]float64, r.training.Cols)
	for f := range r.folds {
		for g := range f {
			r.train(f, g)
			for k, penalty := range penalties {
				r.solve(model, scales, penalty)
				losses.Row(f)[k] += r.squaredError(model, g)
				losses.Row(g)[k] += r.squaredError(model, f)
			}
		}
	}
	return r.fitWith(scales, func(fold int, _ float64) float64 { return penalties[floats.MinIdx(losses.Row(fold))] })
}
