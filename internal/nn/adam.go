package nn

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// Adam is the optimizer of Kingma and Ba, with the decoupled weight decay of
// Loshchilov and Hutter. It is not safe for concurrent use.
type Adam[T linalg.Float] struct {
	Beta1, Beta2, Epsilon float64
	WeightDecay           float64 // a step also subtracts rate·WeightDecay·parameter
	Clip                  float64 // the largest norm of a gradient; 0 is no limit

	steps        int64
	mean, square []T
}

// NewAdam returns an optimizer of count parameters, with betas of 0.9 and
// 0.999, an epsilon of 1e-8, no decay and no clipping.
func NewAdam[T linalg.Float](count int) *Adam[T] {
	return &Adam[T]{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, mean: make([]T, count), square: make([]T, count)}
}

// Steps returns how many steps have been taken.
func (a *Adam[T]) Steps() int64 { return a.steps }

// Step moves params against gradient. If the gradient's squared norm is not
// finite in T, it changes nothing and returns false.
func (a *Adam[T]) Step(params, gradient []T, rate float64) bool {
	norm := math.Sqrt(float64(linalg.Dot(gradient, gradient)))
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		return false
	}
	shrink := T(1)
	if a.Clip > 0 && norm > a.Clip {
		shrink = T(a.Clip / norm)
	}
	a.steps++
	correction := math.Sqrt(1 - math.Pow(a.Beta2, float64(a.steps)))
	stride := T(rate * correction / (1 - math.Pow(a.Beta1, float64(a.steps))))
	epsilon, keep := T(a.Epsilon*correction), T(1-rate*a.WeightDecay)
	gain1, gain2 := T(1-a.Beta1), T(1-a.Beta2)

	// The moments of a dead unit would decay into slow subnormal numbers.
	const negligible = 1e-30
	means, squares, gradient := a.mean[:len(params)], a.square[:len(params)], gradient[:len(params)]
	for i, p := range params {
		g := shrink * gradient[i]
		mean, square := means[i]+gain1*(g-means[i]), squares[i]+gain2*(g*g-squares[i])
		if g == 0 {
			if -negligible < mean && mean < negligible {
				mean = 0
			}
			if mean == 0 && square < negligible {
				square = 0
			}
		}
		means[i], squares[i] = mean, square
		params[i] = keep*p - stride*mean/(T(math.Sqrt(float64(square)))+epsilon)
	}
	return true
}

// A Schedule is a learning rate that rises in a line and then falls along half a cosine.
type Schedule struct {
	Peak   float64
	Warmup int     // steps until the peak
	Steps  int     // in all; 0 holds the peak for ever
	Floor  float64 // the last rate, as a share of Peak
}

// Rate returns the rate of a step, counted from 0.
func (s Schedule) Rate(step int) float64 {
	if step < s.Warmup {
		return s.Peak * float64(step+1) / float64(s.Warmup)
	}
	if s.Steps <= s.Warmup {
		return s.Peak
	}
	done := min(1, float64(step-s.Warmup)/float64(s.Steps-s.Warmup))
	return s.Peak * (s.Floor + (1-s.Floor)*(1+math.Cos(math.Pi*done))/2)
}
