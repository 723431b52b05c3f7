package bed

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/parallel"
)

// searchBox climbs in free coordinates, which a sigmoid maps into the box.
func (e *estimator) searchBox(ctx context.Context, o ChooseOptions, d draws) ([]float64, error) {
	found, values := make([][]float64, o.Starts), make([]float64, o.Starts)
	d.search = true
	loop := parallel.Loop{Workers: e.workers, Stage: "starts", Progress: e.progress}
	err := loop.Run(ctx, o.Starts, func(_, start int) (err error) {
		single, rng, free := e.quiet(1), d.seed.Stream(-3-start), make([]float64, o.Count*e.designDim)
		for i := range free {
			free[i] = 1.5 * rng.NormFloat64()
		}
		if e.smooth(o.Count) {
			free, err = single.climbSmooth(ctx, free, o.MaxIterations, d)
		} else {
			err = single.climbNoisy(ctx, free, o.MaxIterations, d.seed.Sub(-3-start))
		}
		if err != nil {
			return err
		}
		found[start] = e.squashAll(free)
		values[start], err = single.value(ctx, found[start], d)
		return err
	})
	if err != nil {
		return nil, err
	}
	designs, err := e.snap(ctx, found[floats.MaxIdx(values)], floats.Max(values), d)
	if err != nil {
		return nil, err
	}
	return slices.Concat(slices.SortedFunc(slices.Chunk(designs, e.designDim), slices.Compare)...), nil
}

func (e *estimator) value(ctx context.Context, designs []float64, d draws) (float64, error) {
	scores, err := e.score(ctx, query{designs: designs}, d)
	if err != nil {
		return 0, err
	}
	return scores[0].gain.value, nil
}

// descent sets dst to minus the gradient of the score by the free coordinates.
// The draws are replayed on both sides of each, so noise cancels in the difference.
func (e *estimator) descent(ctx context.Context, dst, free []float64, d draws) error {
	q, step := query{designs: e.squashAll(free), slight: true}, 0.02
	if e.Discrete || e.smooth(len(free)/e.designDim) {
		step = 1e-4
	}
	for i, z := range free {
		slot, k := i/e.designDim, i%e.designDim
		for _, side := range []float64{-step, step} {
			design := slices.Clone(row(q.designs, slot, e.designDim))
			design[k], _ = e.squash(k, z+side)
			q.changes = append(q.changes, change{slot, design})
		}
	}
	scores, err := e.score(ctx, q, d)
	for i := 0; i < len(dst) && err == nil; i++ {
		dst[i] = (scores[2*i].gain.value - scores[2*i+1].gain.value) / (2 * step)
	}
	return err
}

func (e *estimator) climbSmooth(ctx context.Context, free []float64, iterations int, d draws) ([]float64, error) {
	return minimize(free, &optimize.LBFGS{Linesearcher: &optimize.MoreThuente{}, GradStopThreshold: 1e-6}, iterations,
		func(free []float64) (float64, error) {
			value, err := e.value(ctx, e.squashAll(free), d)
			return -value, err
		},
		func(dst, free []float64) error { return e.descent(ctx, dst, free, d) })
}

// stepDraws are the fresh draws of one step of Adam.
func (e *estimator) stepDraws(seed parallel.Seed) draws {
	return draws{seed: seed, outer: min(e.draws.outer, 64), inner: min(e.draws.inner, 256), search: true}
}

// clampFree stops where the sigmoid has no slope left to climb back by.
func (s *space) clampFree(free []float64) {
	for i := range free {
		if s.lower != nil {
			free[i] = min(max(free[i], -12), 12)
		}
	}
}

func (e *estimator) climbNoisy(ctx context.Context, free []float64, steps int, seed parallel.Seed) error {
	adam, gradient := nn.NewAdam[float64](len(free)), make([]float64, len(free))
	adam.Beta2 = 0.99
	schedule := nn.Schedule{Peak: 0.2, Steps: steps, Floor: 0.02}
	for step := range steps {
		if err := e.descent(ctx, gradient, free, e.stepDraws(seed.Sub(step))); err != nil {
			return err
		}
		adam.Step(free, gradient, schedule.Rate(step))
		e.clampFree(free)
	}
	return nil
}

// snap moves coordinates to their nearer bound where that is no worse, since
// optima often lie there and the sigmoid only approaches them.
func (e *estimator) snap(ctx context.Context, designs []float64, best float64, d draws) ([]float64, error) {
	if e.lower == nil {
		return designs, nil
	}
	for i, x := range designs {
		low, high := e.lower[i%e.designDim], e.upper[i%e.designDim]
		if designs[i] = low; high-x < x-low {
			designs[i] = high
		}
		value, err := e.quiet(e.workers).value(ctx, designs, d)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		// A model may be undefined on the bound itself, which is no reason to lose the search.
		if err != nil || value < best-1e-12*math.Abs(best) {
			designs[i] = x
		} else {
			best = value
		}
	}
	return designs, nil
}
