package bed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// Robustness ties an order of Sibson's information to the doubt it expresses.
type Robustness struct {
	// Alpha is the order. It is 0 if the radius is so large that no gain is sure.
	Alpha float64

	// Radius is how far the true distribution of theta and outcomes may be from
	// the model's, as a Kullback–Leibler divergence in nats.
	Radius float64

	// Gain is the information that the experiment gains in the worst such case.
	Gain quoin.Estimate
}

func newPlainExperiment(caller string, model *Model, designs mat.Matrix, opts *GainOptions) (*estimator, []float64, error) {
	e, flat, err := newExperiment(model, designs, opts)
	if err != nil {
		return nil, nil, err
	}
	return e, flat, e.plain(caller)
}

// RadiusForOrder returns the radius ρ = (1−α)²·dI/dα to which the order α in
// opts.Criterion.Alpha answers, for the experiment that runs every row of designs.
func RadiusForOrder(ctx context.Context, model *Model, designs mat.Matrix, opts *GainOptions) (*Robustness, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	e, flat, err := newPlainExperiment("RadiusForOrder", model, designs, opts)
	if err != nil {
		return nil, err
	}
	radius, err := e.radius(ctx, flat, e.Alpha)
	if err != nil {
		return nil, err
	}
	return e.guarantee(ctx, flat, e.Alpha, radius)
}

// OrderForRadius returns the order α that maximizes I − radius·α/(1−α), which is
// the gain that is sure if the truth lies within the radius of the model. It
// does not use opts.Criterion.Alpha.
func OrderForRadius(ctx context.Context, model *Model, designs mat.Matrix, radius float64, opts *GainOptions) (*Robustness, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	e, flat, err := newPlainExperiment("OrderForRadius", model, designs, opts)
	if err := cmp.Or(err, check.NonNegative(pkg, "radius", radius)); err != nil {
		return nil, err
	}
	if radius == 0 {
		return e.guarantee(ctx, flat, 1, 0)
	}
	least := 1e-4 // below this, differences in the order are mostly rounding
	if _, ok := e.closed().(*linearForm); ok {
		least = 1e-30
	}
	// Orders span many decades, so the search is on 1 + log(α/least).
	orderAt := func(x float64) float64 { return min(1, least*math.Exp(x-1)) }
	x := numeric.Crossing(func(x float64) (reached float64) {
		if err == nil {
			reached, err = e.radius(ctx, flat, orderAt(x))
		}
		return reached - radius
	}, 1, 1-math.Log(least), 1e-12)
	if err != nil {
		return nil, err
	}
	if x == 1 {
		return &Robustness{Radius: radius, Gain: quoin.Estimate{Defined: true}}, nil
	}
	return e.guarantee(ctx, flat, orderAt(x), radius)
}

func (e *estimator) atOrder(alpha float64) *estimator {
	changed := *e
	changed.Alpha = alpha
	return &changed
}

func (e *estimator) radius(ctx context.Context, designs []float64, alpha float64) (float64, error) {
	if form, ok := e.closed().(*linearForm); ok {
		s, err := form.decompose(designs, nil)
		if err != nil {
			return 0, err
		}
		return (1 - alpha) * (1 - alpha) * s.slope(alpha), nil
	}
	low, high := alpha*0.999, min(alpha*1.001, 1)
	below, errBelow := e.atOrder(low).value(ctx, designs, e.draws)
	above, errAbove := e.atOrder(high).value(ctx, designs, e.draws)
	return (1 - alpha) * (1 - alpha) * max(above-below, 0) / (high - low), cmp.Or(errBelow, errAbove)
}

func (e *estimator) guarantee(ctx context.Context, designs []float64, alpha, radius float64) (*Robustness, error) {
	scores, err := e.atOrder(alpha).score(ctx, query{designs: designs}, e.draws)
	if err != nil {
		return nil, err
	}
	gain := scores[0].gain
	if alpha < 1 {
		gain.value = max(0, gain.value-radius*alpha/(1-alpha))
	}
	return &Robustness{alpha, radius, gain.estimate(e.level)}, nil
}

// RealizedGain returns what an experiment did gain: the Rényi divergence, of order
// opts.Criterion.Alpha, of the ordinary posterior from the prior. Outcomes has
// a row for each row of designs. The result is exact for [LinearGaussian] and for
// a prior of [Samples]. Otherwise it weights opts.Outer draws from the prior, and
// cannot pass the log of their number.
func RealizedGain(ctx context.Context, model *Model, designs, outcomes mat.Matrix, opts *GainOptions) (quoin.Estimate, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return quoin.Estimate{}, err
	}
	e, flat, err := newPlainExperiment("RealizedGain", model, designs, opts)
	if err != nil {
		return quoin.Estimate{}, err
	}
	seen, err := flatten("outcomes", outcomes, e.OutcomeDim, maxRounds)
	if err := cmp.Or(err, check.Len(pkg, "outcomes", len(seen)/e.OutcomeDim, len(flat)/e.designDim)); err != nil {
		return quoin.Estimate{}, err
	}
	if form, ok := e.closed().(*linearForm); ok {
		s, err := form.decompose(flat, seen)
		if err != nil {
			return quoin.Estimate{}, err
		}
		return statistic{value: s.realized(e.Alpha)}.estimate(e.level), nil
	}
	prior, exact, err := e.support(ctx, e.draws.seed, e.draws.outer)
	if err != nil {
		return quoin.Estimate{}, err
	}
	ratios, scratch := make([]float64, len(prior.weights)), make([]float64, len(prior.weights))
	if err := e.newProbe().logHistory(ctx, ratios, scratch, prior.points, flat, seen); err != nil {
		return quoin.Estimate{}, err
	}
	logEvidence := softMean(ratios, prior.weights, 1)
	if !check.IsFinite(logEvidence) {
		return quoin.Estimate{}, check.Errorf(pkg, quoin.ErrInfeasible, "outcomes %v at designs %v are impossible under every draw of theta", seen, flat)
	}
	for i := range ratios {
		ratios[i] -= logEvidence
	}
	gain := statistic{value: max(0, divergence(ratios, prior.Weights(), e.Alpha))}
	for i := 0; i < len(ratios) && !exact; i++ {
		ratio := math.Exp(ratios[i]) // the delta method, for a ratio of two means
		influence := 1 - ratio + timesLog(ratio, expm1Over(e.Alpha-1, ratios[i]-gain.value))
		gain.parts = append(gain.parts, influence*prior.weights[i])
	}
	return gain.estimate(e.level), nil
}

// logHistory sets dst to the log-likelihood of all the outcomes under each of thetas.
func (p *probe) logHistory(ctx context.Context, dst, scratch, thetas, designs, outcomes []float64) error {
	clear(dst)
	for t := range len(designs) / p.designDim {
		if err := cmp.Or(ctx.Err(), p.logLikelihoods(scratch, thetas, row(designs, t, p.designDim), row(outcomes, t, p.OutcomeDim))); err != nil {
			return err
		}
		linalg.Axpy(1, scratch, dst)
	}
	return nil
}

// WorstCase returns the world that Sibson's information of order
// opts.Criterion.Alpha guards against: the outcomes follow the tilted marginal,
// in proportion to E[p(outcomes|theta)^α]^(1/α), and theta follows the tilted
// posterior. Each point is theta and then the outcome of each row of designs.
//
// The result is exact for one design under Probabilities and a prior of
// [Samples]. Otherwise it has opts.Outer points, each chosen among opts.Inner+1.
func WorstCase(ctx context.Context, model *Model, designs mat.Matrix, opts *GainOptions) (*Samples, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	e, flat, err := newPlainExperiment("WorstCase", model, designs, opts)
	if err != nil {
		return nil, err
	}
	count, d := len(flat)/e.designDim, e.draws
	if prior, ok := e.Prior.(*Samples); ok && e.sums(count) {
		return e.worstChannel(ctx, prior, flat)
	}
	dim := e.params + count*e.OutcomeDim
	if err := check.Limit(pkg, "the worst case's points", maxNumbers, d.outer, dim); err != nil {
		return nil, err
	}
	points, logWeights := make([]float64, d.outer*dim), make([]float64, d.outer)
	team := newCrew(parallel.Workers(e.workers, d.outer), func() *historian { return e.newHistorian(0, d.inner+1) })
	loop := parallel.Loop{Workers: len(team.members), Stage: "draws", Progress: e.progress}
	err = loop.Run(ctx, d.outer, func(worker, item int) (err error) {
		h := team.member(worker)
		h.restart(d.seed, item)
		logWeights[item], err = h.tilt(ctx, row(points, item, dim), flat)
		return err
	})
	if err != nil {
		return nil, err
	}
	return newSamples(points, dim, linalg.Softmax(logWeights, logWeights)), nil
}

// tilt sets one point of the worst case, and returns its log weight.
func (h *historian) tilt(ctx context.Context, point, designs []float64) (float64, error) {
	count, outcomes := len(h.contrasts)/h.params, point[h.params:]
	if err := h.drawAll(ctx, h.contrasts); err != nil {
		return 0, err
	}
	for t := range len(designs) / h.designDim {
		truth, design, outcome := row(h.contrasts, count-1, h.params), row(designs, t, h.designDim), row(outcomes, t, h.OutcomeDim)
		if err := h.simulate(outcome, truth, design); err != nil {
			return 0, err
		}
		if _, err := h.ownLikelihood(h.logs, truth, design, outcome); err != nil {
			return 0, err
		}
	}
	h.survivors = slices.Grow(h.survivors[:0], 2*count)[:2*count]
	logs, tilted := h.survivors[:count], h.survivors[count:]
	if err := h.logHistory(ctx, logs, tilted, h.contrasts, designs, outcomes); err != nil {
		return 0, err
	}
	linalg.Scale(tilted, h.alpha, logs)
	copy(point, row(h.contrasts, pick(linalg.Softmax(tilted, tilted), h.rng.Float64()), h.params))
	return tiltOf(h.alpha) * h.reduce(logs, count-1).gain, nil
}

func (e *estimator) worstChannel(ctx context.Context, prior *Samples, design []float64) (*Samples, error) {
	if err := check.Limit(pkg, "the worst case's points", maxNumbers, len(prior.weights), e.Outcomes, e.params+1); err != nil {
		return nil, err
	}
	c := e.newChannel(prior)
	if err := c.fill(ctx, design); err != nil {
		return nil, err
	}
	information, err := c.information(ctx, e.Alpha, false)
	if err != nil {
		return nil, err
	}
	var points, weights []float64
	for y, chance := range c.marginal {
		if chance == 0 {
			continue
		}
		for i, ratio := range c.logRatios(y) {
			points = append(append(points, prior.point(i)...), float64(y))
			weights = append(weights, c.tilted(y, e.Alpha, information.value)*prior.weights[i]*math.Exp(e.Alpha*ratio-(e.Alpha-1)*c.gains[y]))
		}
	}
	return newSamples(points, e.params+1, weights), nil
}
