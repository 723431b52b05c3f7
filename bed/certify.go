package bed

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// CertifyOptions are the settings of [Certify]. Zero fields mean the defaults.
type CertifyOptions struct {
	Alpha float64 // the order of Sibson's information, in (0, 1]; default 1
	Level float64 // the least chance that the bound holds; default 0.95

	// Lambda is how sharply the policy prefers high scores. By default it is the
	// power of two up to 2²⁰ with the best bound, or for a box √Outer.
	Lambda float64

	// Reference weights the candidates, and must be fixed beforehand. Nil is uniform.
	Reference []float64

	// Outer is at least 8; default 2000. Each outer draw has Inner draws of its own; default 127.
	Outer, Inner int

	Workers  int         // 0 is GOMAXPROCS
	Src      rand.Source // nil is fresh
	Progress func(quoin.Progress)
}

// A Certificate is a random choice of design, with a bound on what it gains.
// Goroutines may share one that none changes.
type Certificate struct {
	// Bound is below the policy's mean information with probability Level.
	// Estimate is the same quantity as measured, with no allowance for chance.
	Bound, Estimate, Level float64

	// Design is the policy's mode. For candidates, DesignBound is the bound for
	// always running it, which holds together with Bound.
	Design      []float64
	DesignBound quoin.Estimate

	// Weights is the policy's chance of each candidate. For a box, the policy is
	// instead N(Mean, Scale²) in coordinates that a sigmoid maps into the box.
	Weights     []float64
	Mean, Scale []float64

	Lambda     float64
	Divergence float64 // of the policy from the reference, in nats

	space space
}

// Certify returns a policy over single designs that trades estimated information
// against divergence from a reference, and a PAC-Bayes lower bound on its true
// mean information. The best of many noisy scores overstates; the bound allows
// for that. It cannot pass log(Inner+1), nor at a small order about
// α/(1−α)·log(Outer). If opts is nil, defaults are used.
func Certify(ctx context.Context, model *Model, opts *CertifyOptions) (*Certificate, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	e, err := newEstimator(model, GainOptions{
		Criterion: Criterion{Alpha: o.Alpha, Method: Nested}, Outer: o.Outer, Inner: cmp.Or(o.Inner, 127),
		Level: o.Level, Workers: o.Workers, Src: o.Src, Progress: o.Progress,
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(check.AtLeast(pkg, "Outer", e.draws.outer, 8), check.Within(pkg, "Lambda", o.Lambda, 0, 1e100)); err != nil {
		return nil, err
	}
	if o.Reference == nil {
		o.Reference = slices.Repeat([]float64{1}, e.candidateCount())
	}
	if err := cmp.Or(check.Len(pkg, "Reference", len(o.Reference), e.candidateCount()), check.Each(pkg, "Reference", o.Reference, check.Positive),
		check.Finite(pkg, "the sum of Reference", floats.Sum(o.Reference))); err != nil {
		return nil, err
	}
	if e.candidates == nil {
		return e.certifyBox(ctx, cmp.Or(o.Lambda, math.Sqrt(float64(e.draws.outer))))
	}
	return e.certifyCandidates(ctx, o)
}

// Draw returns a design from the policy. A nil src means fresh randomness.
func (c *Certificate) Draw(src rand.Source) ([]float64, error) {
	if c == nil || c.space.designDim == 0 || len(c.Weights) != c.space.candidateCount() || len(c.Mean) != len(c.Scale) || len(c.Mean) > c.space.designDim {
		return nil, missing("the Certificate is not as Certify returned it")
	}
	return c.draw(parallel.NewSeed(src).Stream(0)), nil
}

func (c *Certificate) draw(rng *rand.Rand) []float64 {
	if c.space.candidates != nil {
		return slices.Clone(c.space.candidate(pick(c.Weights, rng.Float64())))
	}
	free := slices.Clone(c.Mean)
	for k, scale := range c.Scale {
		free[k] += scale * rng.NormFloat64()
	}
	return c.space.squashAll(free)
}

// bound turns a soft mean of gains into a lower bound. exp(tilt·gain) lies
// between its value at log(Inner+1) and 1, so rescaled it is a loss in [0, 1].
func (e *estimator) bound(gain, slack float64) float64 {
	tilt := tiltOf(e.Alpha)
	span := expm1Over(tilt, math.Log(float64(e.draws.inner+1)))
	share := 1 - invertBernoulli(min(max(1-expm1Over(tilt, gain)/span, 0), 1), slack)
	if tilt == 0 {
		return share * span
	}
	return max(0, math.Log1p(tilt*share*span)/tilt)
}

// invertBernoulli returns, rounded up, the largest p >= q with KL(q ‖ p) <= slack.
func invertBernoulli(q, slack float64) float64 {
	low, high := q, 1.0
	for range 60 {
		p := (low + high) / 2
		if timesLog(q, math.Log(q/p))+timesLog(1-q, math.Log((1-q)/(1-p))) <= slack {
			low = p
		} else {
			high = p
		}
	}
	return high
}

func (e *estimator) certifyCandidates(ctx context.Context, o CertifyOptions) (*Certificate, error) {
	scores, err := e.score(ctx, query{changes: offers(0, e.candidates, e.designDim)}, e.draws)
	if err != nil {
		return nil, err
	}
	gains, logReference := make([]float64, len(scores)), make([]float64, len(scores))
	logTotal := math.Log(floats.Sum(o.Reference))
	for i, s := range scores {
		gains[i], logReference[i] = s.gain.value, math.Log(o.Reference[i])-logTotal
	}
	outer := float64(e.draws.outer)
	slack := func(divergence float64) float64 {
		return (divergence + math.Log(2*math.Sqrt(outer)/(1-e.level))) / outer
	}
	var best *Certificate
	for power := 0; power <= 20 && (power == 0 || o.Lambda == 0); power++ {
		c := &Certificate{Level: e.level, Lambda: cmp.Or(o.Lambda, math.Ldexp(1, power)), Weights: slices.Clone(logReference), space: e.space}
		floats.AddScaled(c.Weights, c.Lambda, gains)
		for i, w := range linalg.Softmax(c.Weights, c.Weights) {
			c.Divergence += timesLog(w, math.Log(w)-logReference[i])
		}
		c.Divergence = max(c.Divergence, 0)
		c.Estimate, c.Bound = floats.Dot(c.Weights, gains), e.bound(softMean(gains, c.Weights, tiltOf(e.Alpha)), slack(c.Divergence))
		if best == nil || c.Bound > best.Bound {
			best = c
		}
	}
	mode := floats.MaxIdx(best.Weights)
	best.Design = slices.Clone(e.candidate(mode))
	best.DesignBound = quoin.Estimate{Value: e.bound(gains[mode], slack(-logReference[mode])), Defined: true}
	return best, nil
}

// referenceScale is the standard deviation of the reference policy on a box.
const referenceScale = 1.5

// certifyBox fits a policy and then tests it on fresh draws, which costs no divergence.
func (e *estimator) certifyBox(ctx context.Context, lambda float64) (*Certificate, error) {
	c := &Certificate{Level: e.level, Lambda: lambda, space: e.space}
	if err := e.fitGaussian(ctx, c); err != nil {
		return nil, err
	}
	gains, seed := make([]float64, e.draws.outer), e.draws.seed.Sub(1)
	team := newCrew(parallel.Workers(e.workers, len(gains)), func() *pool { return e.newPool(1, e.draws.inner, 0, false) })
	loop := parallel.Loop{Workers: len(team.members), Stage: "certify", Progress: e.progress}
	err := loop.Run(ctx, len(gains), func(worker, item int) error {
		p := team.member(worker)
		if err := p.refill(ctx, seed.Sub(item), 1); err != nil {
			return err
		}
		return p.answer(ctx, query{designs: c.draw(p.rng)}, func(_, _ int, t terms) { gains[item] = t.gain })
	})
	if err != nil {
		return nil, err
	}
	c.Design, c.Estimate = e.squashAll(c.Mean), softMean(gains, nil, tiltOf(e.Alpha))
	c.Bound = e.bound(c.Estimate, -math.Log(1-e.level)/float64(len(gains)))
	return c, nil
}

// fitGaussian maximizes the mean score less divergence/λ, through the draw mean + scale·noise.
func (e *estimator) fitGaussian(ctx context.Context, c *Certificate) error {
	const steps, variance = 400, referenceScale * referenceScale
	dim, seed, search := e.designDim, e.draws.seed.Sub(0), e.quiet(1)
	search.Method = Pooled
	params, gradient, free := make([]float64, 2*dim), make([]float64, 2*dim), make([]float64, dim)
	mean, logScale := params[:dim:dim], params[dim:]
	adam, schedule, rng := nn.NewAdam[float64](2*dim), nn.Schedule{Peak: 0.1, Steps: steps, Floor: 0.02}, seed.Stream(-1)
	adam.Beta2 = 0.99
	for step := range steps {
		for k := range free {
			free[k] = mean[k] + math.Exp(logScale[k])*rng.NormFloat64()
		}
		if err := search.descent(ctx, gradient[:dim], free, e.stepDraws(seed.Sub(step))); err != nil {
			return err
		}
		for k := range free {
			gradient[dim+k] = gradient[k]*(free[k]-mean[k]) + (math.Exp(2*logScale[k])/variance-1)/c.Lambda
			gradient[k] += mean[k] / variance / c.Lambda
		}
		adam.Step(params, gradient, schedule.Rate(step))
	}
	c.Mean = mean
	for k, log := range logScale {
		c.Scale = append(c.Scale, math.Exp(log))
		c.Divergence += (c.Scale[k]*c.Scale[k]+mean[k]*mean[k])/variance/2 - 0.5 - log + math.Log(referenceScale)
	}
	return nil
}
