package bed

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A Route is the way a gradient gets from an outcome back to its design.
type Route int

const (
	// AutoRoute is PolicyScore for a model with Candidates, ScoreFunction or
	// PolicyScore for discrete outcomes with or without a likelihood, Supplied
	// if there is a Pullback, and otherwise Differences.
	AutoRoute Route = iota

	// Supplied calls the model's Pullback.
	Supplied

	// Differences replays the simulator's random numbers at nearby designs, at
	// two more calls for each coordinate. A sampler that rejects draws defeats
	// the replay, so simulate by inverting a distribution function.
	Differences

	// ScoreFunction holds the outcome fixed and differentiates its likelihood.
	ScoreFunction

	// PolicyScore adds noise to the designs and differentiates their density.
	// It asks nothing of the model, but learns slowest, and in a box often stops
	// at a local optimum.
	PolicyScore
)

// String returns the name of the constant, in lower case with underscores.
func (r Route) String() string {
	return option.Name(r, "auto_route", "supplied", "differences", "score_function", "policy_score")
}

// route resolves AutoRoute, and requires that the model offer what the route needs.
func (p *problem) route(r Route) (Route, error) {
	switch {
	case r == AutoRoute && (p.candidates != nil || p.Discrete && !p.hasLikelihood()):
		return PolicyScore, nil
	case r == AutoRoute && p.Discrete:
		return ScoreFunction, nil
	case r == AutoRoute && p.Pullback != nil:
		return Supplied, nil
	case r == AutoRoute:
		return Differences, nil
	case r != PolicyScore && p.candidates != nil:
		return r, unsupported("a model with Candidates trains only by the route PolicyScore")
	case r == Supplied && p.Pullback == nil:
		return r, missing("the route Supplied needs the model's Pullback")
	case r == ScoreFunction:
		return r, p.checkFunctions(likelihood)
	}
	return r, check.Within(pkg, "Route", r, AutoRoute, PolicyScore)
}

// fineStep differentiates a smooth function, in standard deviations of its argument.
const fineStep = 1e-5

// straddle returns points a step to each side of x, or as far as the box allows.
func (s *space) straddle(k int, x, step float64) (low, high float64) {
	return s.clamp(k, x-step), s.clamp(k, x+step)
}

// pullback calls the model's Pullback on the probe's current stream.
func (p *probe) pullback(dInput, dOutput, theta, input []float64) error {
	clear(dInput)
	p.Pullback(dInput, dOutput, theta, input, p.rng)
	for k, d := range dInput {
		if d-d != 0 && check.Each(pkg, "", dOutput, check.Finite) == nil {
			return fault("Pullback: dDesign", k, d, "a finite number", theta, input)
		}
	}
	return nil
}

// A differencer differentiates a model by its design.
type differencer struct {
	*probe
	moved, above, below []float64
}

func (p *probe) newDifferencer() *differencer {
	outputs := p.OutcomeDim + p.StateDim
	return &differencer{p, floats64(p.designDim + p.StateDim), floats64(outputs), floats64(outputs)}
}

// pullback does what Model.Pullback does, by replaying the probe's current stream.
func (d *differencer) pullback(dInput, dOutput, theta, input, steps []float64) error {
	start := d.source
	copy(d.moved, input)
	for k, center := range input {
		low, high := d.straddle(k, center, steps[k])
		d.source, d.moved[k] = start, high
		if err := d.simulate(d.above, theta, d.moved); err != nil {
			return err
		}
		d.source, d.moved[k] = start, low
		if err := d.simulate(d.below, theta, d.moved); err != nil {
			return err
		}
		d.moved[k], dInput[k] = center, 0
		for j, weight := range dOutput {
			dInput[k] += weight * (d.above[j] - d.below[j]) / (high - low)
		}
	}
	return nil
}

// score sets dDesign to weight·∂log p(outcome)/∂design.
func (d *differencer) score(dDesign []float64, weight float64, theta, design, outcome, scales []float64) error {
	copy(d.moved, design)
	for k, center := range design {
		low, high := d.straddle(k, center, fineStep*scales[k])
		d.moved[k] = high
		if err := d.logLikelihoods(d.above[:1], theta, d.moved, outcome); err != nil {
			return err
		}
		d.moved[k] = low
		if err := d.logLikelihoods(d.below[:1], theta, d.moved, outcome); err != nil {
			return err
		}
		d.moved[k], dDesign[k] = center, 0
		// On the edge of the outcome's support there is no slope to follow.
		if rise := d.above[0] - d.below[0]; check.IsFinite(rise) {
			dDesign[k] = weight * rise / (high - low)
		}
	}
	return nil
}

// replay simulates twice from the probe's current stream, leaves the stream
// where it was, and requires the same output both times.
func (d *differencer) replay(theta, input []float64) error {
	start := d.source
	for _, output := range [][]float64{d.above, d.below} {
		if err := d.simulate(output, theta, input); err != nil {
			return err
		}
		d.source = start
	}
	if !slices.Equal(d.above, d.below) {
		return check.Errorf(pkg, quoin.ErrInfeasible, "the same random numbers gave outcomes %v and %v at theta %v and design %v: Simulate must draw only from its rng",
			d.above, d.below, theta, input)
	}
	return nil
}

// CheckPullback compares the model's Pullback with central differences of its
// simulator at 100 random points, and returns the largest error relative to the
// larger of the derivative and 1. A correct Pullback of a smooth model gives
// less than about 1e-4. A nil src means fresh randomness.
func (m *Model) CheckPullback(src rand.Source) (float64, error) {
	p, err := newProblem(m, simulator)
	if err != nil {
		return 0, err
	}
	if err := check.NotNil(pkg, "Pullback", m.Pullback); err != nil {
		return 0, err
	}
	d, seed, worst := p.newProbe().newDifferencer(), parallel.NewSeed(src), 0.0
	theta, dOutput := make([]float64, p.params), make([]float64, len(d.above))
	input, supplied, numeric := slices.Clone(d.moved), slices.Clone(d.moved), slices.Clone(d.moved)
	steps := slices.Repeat([]float64{fineStep}, len(input))
	for k, low := range p.lower {
		steps[k] *= min(1, p.upper[k]-low)
	}
	for trial := range 100 {
		d.restart(seed, trial)
		for _, values := range [][]float64{input, dOutput} {
			for k := range values {
				values[k] = d.rng.NormFloat64()
			}
		}
		p.random(input[:p.designDim], d.rng)
		if err := d.draw(theta); err != nil {
			return 0, err
		}
		start := d.source
		err := cmp.Or(d.replay(theta, input), d.pullback(numeric, dOutput, theta, input, steps))
		d.source = start
		if err := cmp.Or(err, d.probe.pullback(supplied, dOutput, theta, input)); err != nil {
			return 0, err
		}
		if err := check.Each(pkg, "the simulator's central difference", numeric, check.Finite); err != nil {
			return 0, err
		}
		for k, want := range numeric {
			worst = max(worst, math.Abs(supplied[k]-want)/max(1, math.Abs(want)))
		}
	}
	return worst, nil
}
