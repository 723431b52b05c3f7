package bed

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/optimize"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// checkedLoss is the loss where a value that is not finite is an error.
func (j *judge) checkedLoss(action, theta []float64) (float64, error) {
	loss := j.loss(nil, action, theta)
	if !check.IsFinite(loss) {
		return 0, check.Errorf(pkg, quoin.ErrNotFinite, "the loss is %v for action %v and theta %v, want a finite number", loss, action, theta)
	}
	return loss, nil
}

// pointsPerCheck is few enough losses for a loop to notice cancellation promptly.
const pointsPerCheck = 64

// risk returns the expected loss of an action.
func (j *judge) risk(ctx context.Context, action, thetas, weights []float64) (float64, error) {
	var sum float64
	for i, w := range weights {
		if i%pointsPerCheck == 0 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if w > 0 {
			loss, err := j.checkedLoss(action, row(thetas, i, j.params))
			if err != nil {
				return 0, err
			}
			sum += w * loss
		}
	}
	return sum, nil
}

// decide returns the action of least risk, under weights that sum to 1 and make
// the theta at index best the most probable.
func (j *judge) decide(ctx context.Context, thetas, weights []float64, best int) ([]float64, error) {
	if j.Actions > 0 {
		return j.enumerate(ctx, thetas, weights)
	}
	action := make([]float64, j.actionDim)
	if j.Func == nil || j.Dim == j.params {
		var err error
		if action, err = j.summarize(ctx, thetas, weights, best); err != nil {
			return nil, err
		}
	}
	if j.Func == nil && j.Kind != LogSquared && j.Kind != SquaredPlusLog {
		return action, ctx.Err()
	}
	return minimize(action, &optimize.NelderMead{}, 200*len(action),
		func(action []float64) (float64, error) { return j.risk(ctx, action, thetas, weights) }, nil)
}

func (j *judge) enumerate(ctx context.Context, thetas, weights []float64) ([]float64, error) {
	var best []float64
	least := math.Inf(1)
	for a := range j.Actions {
		action := []float64{float64(a)}
		risk, err := j.risk(ctx, action, thetas, weights)
		if err != nil {
			return nil, err
		}
		if a == 0 || risk < least {
			best, least = action, risk
		}
	}
	return best, nil
}

// summarize returns the mean or quantile of the targets. Exchangeable objects
// are first ordered to match the estimate, a few times over.
func (j *judge) summarize(ctx context.Context, thetas, weights []float64, best int) ([]float64, error) {
	targets := thetas
	if j.Target != nil || j.Objects > 1 {
		targets = make([]float64, len(weights)*j.Dim)
		for i, w := range weights {
			if i%pointsPerCheck == 0 && ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if w > 0 || i == best {
				copy(row(targets, i, j.Dim), j.target(row(thetas, i, j.params)))
			}
		}
	}
	if j.Objects == 1 {
		return j.center(targets, weights), nil
	}
	const relabelings = 5
	action := slices.Clone(row(targets, best, j.Dim))
	for range relabelings {
		for i := range weights {
			if i%pointsPerCheck == 0 && ctx.Err() != nil {
				return nil, ctx.Err()
			}
			target := row(targets, i, j.Dim)
			copy(j.scratch, target)
			ordering, _ := j.match(action, target)
			for k, at := range ordering {
				target[k] = j.scratch[at]
			}
		}
		action = j.center(targets, weights)
	}
	return action, nil
}

func (j *judge) center(targets, weights []float64) []float64 {
	switch j.Kind {
	case Absolute:
		return weightedQuantile(targets, j.Dim, weights, 0.5)
	case Pinball:
		return weightedQuantile(targets, j.Dim, weights, j.Quantile)
	}
	action := weightedMean(targets, j.Dim, weights)
	if j.Kind == LogScore {
		for k, mean := range action {
			variance := 1e-100 // keeps the score of a single point finite
			for i, w := range weights {
				variance += w * (targets[i*j.Dim+k] - mean) * (targets[i*j.Dim+k] - mean)
			}
			action = append(action, math.Log(variance)/2)
		}
	}
	return action
}

// minimize returns the best point that one of gonum's methods reaches. Those
// run on goroutines of their own, so errors and panics are carried back here.
func minimize(start []float64, method optimize.Method, iterations int,
	f func(x []float64) (float64, error), gradient func(dst, x []float64) error,
) ([]float64, error) {
	var failure error
	var rethrow func()
	guard := func(call func() error) {
		defer func() {
			if r := recover(); r != nil {
				failure, rethrow = quoin.ErrNotConverged, func() { panic(r) }
			}
		}()
		if failure == nil {
			failure = call()
		}
	}
	best, least := slices.Clone(start), math.Inf(1)
	problem := optimize.Problem{
		Func: func(x []float64) (value float64) {
			guard(func() (err error) { value, err = f(x); return err })
			if failure == nil && value < least {
				least = value
				copy(best, x)
			}
			return value
		},
		Status: func() (optimize.Status, error) { return optimize.NotTerminated, failure },
	}
	if gradient != nil {
		problem.Grad = func(dst, x []float64) {
			clear(dst)
			guard(func() error { return gradient(dst, x) })
		}
	}
	// A line search that stalls at the limit of precision is an error to gonum, but not here.
	_, _ = optimize.Minimize(problem, start, &optimize.Settings{
		MajorIterations: iterations,
		FuncEvaluations: 10 * iterations,
		Converger:       &optimize.FunctionConverge{Relative: 1e-10, Iterations: 10 + 5*len(start)},
	}, method)
	if rethrow != nil {
		rethrow()
	}
	return best, failure
}
