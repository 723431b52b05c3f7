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
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// LoopOptions are the settings of [NewLoop]. Zero fields mean the defaults.
type LoopOptions struct {
	// Criterion picks each design, and takes no Targets. Its Alpha is also the
	// power to which each likelihood is raised, which gives the tilted posterior.
	Criterion Criterion

	Particles int // default 2000, at least 4
	Sweeps    int // of Metropolis moves after each resampling; default 10

	// Outer and Inner are the draws that score the candidates; default 32 and 128.
	Outer, Inner int

	Workers  int         // 0 is GOMAXPROCS
	Src      rand.Source // nil is fresh
	Progress func(quoin.Progress)
}

// A Loop runs an adaptive experiment: it holds the posterior as weighted
// particles, and picks each design for its own immediate gain. A call that fails
// leaves it as it was. It is not safe for concurrent use.
type Loop struct {
	estimator *estimator
	density   density // nil if the prior is discrete, and the particles never move
	sweeps    int
	belief
}

// A belief is the part of a Loop that changes, and is stored.
type belief struct {
	seed              parallel.Seed
	designs, outcomes []float64
	thetas            []float64
	logWeights        []float64 // normalized
	logPast           []float64 // each particle's log-likelihood of the history
	status            LoopStatus
}

// LoopStatus says how far a [Loop] has come and how well it is mixing.
type LoopStatus struct {
	Rounds int64

	// LogEvidence estimates the log of the prior mean of the likelihood, raised
	// to Alpha. It runs low when moves mix poorly.
	LogEvidence float64

	// Stages counts the tempering steps of the last observation, and Acceptance
	// is the share of moves accepted in the last one that made any. If that is
	// under about 0.05, raise Sweeps.
	Stages     int
	Acceptance float64

	// Ignored counts the likelihoods that observations have dropped under [Model.NaNIsImpossible].
	Ignored int64
}

// NewLoop starts an experiment on a model with a likelihood. The prior needs a
// LogProb method, unless it is [Samples], whose points are then reweighted
// exactly. If opts is nil, defaults are used.
func NewLoop(model *Model, opts *LoopOptions) (*Loop, error) {
	o := option.OrZero(opts)
	if len(o.Criterion.Targets) > 0 {
		return nil, unsupported("a Loop takes no Targets: use a Loss with a Target")
	}
	e, err := newEstimator(model, GainOptions{Criterion: o.Criterion, Outer: cmp.Or(o.Outer, 32), Inner: cmp.Or(o.Inner, 128), Workers: o.Workers, Src: o.Src, Progress: o.Progress})
	if err != nil {
		return nil, err
	}
	particles, l := cmp.Or(o.Particles, 2000), &Loop{estimator: e, sweeps: cmp.Or(o.Sweeps, 10), belief: belief{seed: e.draws.seed}}
	if err := cmp.Or(size("Particles", particles, 4, maxDraws/e.params), size("Sweeps", l.sweeps, 1, 1<<16)); err != nil {
		return nil, err
	}
	prior, discrete, err := e.support(context.Background(), l.seed.Sub(-1), particles)
	if err != nil {
		return nil, err
	}
	if l.density, _ = e.Prior.(density); l.density == nil && !discrete {
		return nil, missing("a Loop needs a prior with a LogProb method, or Samples")
	}
	l.thetas, l.logPast = prior.points, make([]float64, len(prior.weights))
	for _, w := range prior.weights {
		l.logWeights = append(l.logWeights, math.Log(w))
	}
	return l, nil
}

func (l *Loop) ready() error {
	if l == nil || l.estimator == nil {
		return missing("the Loop is empty: call NewLoop")
	}
	return nil
}

// Status returns the loop's diagnostics.
func (l *Loop) Status() LoopStatus {
	if l == nil {
		return LoopStatus{}
	}
	return l.status
}

// Posterior returns the present beliefs, which later observations do not change.
func (l *Loop) Posterior() *Samples {
	if l.ready() != nil {
		return nil
	}
	s := newSamples(l.thetas, l.estimator.params, linalg.Softmax(make([]float64, len(l.logWeights)), l.logWeights))
	if l.density != nil {
		// Resampling evens the weights, so the most probable particle is found by density.
		heights := make([]float64, len(l.logPast))
		for i, past := range l.logPast {
			heights[i] = l.density.LogProb(s.point(i)) + l.estimator.Alpha*past
		}
		s.best = floats.MaxIdx(heights)
	}
	return s
}

// Next returns the candidate that gains most under the posterior. It does not
// change the loop. The candidates are what the model's Propose gives, or else
// its Candidates, or else 61 points: evenly spaced if the box is an interval,
// and otherwise random.
func (l *Loop) Next(ctx context.Context) ([]float64, error) {
	if err := cmp.Or(check.Context(ctx, pkg), l.ready()); err != nil {
		return nil, err
	}
	e, posterior := l.estimator.quiet(l.estimator.workers), l.Posterior()
	e.problem = e.withPrior(posterior)
	d := e.draws
	d.seed, d.search = l.seed.Sub(int(l.status.Rounds)).Sub(0), true
	candidates, err := e.propose(posterior, d.seed.Stream(-2))
	if err != nil {
		return nil, err
	}
	scores, err := e.score(ctx, query{changes: offers(0, candidates, e.designDim)}, d)
	if err != nil {
		return nil, err
	}
	return slices.Clone(row(candidates, bestScore(scores), e.designDim)), nil
}

func (p *problem) propose(posterior *Samples, rng *rand.Rand) ([]float64, error) {
	if p.Propose != nil {
		return p.experiment(p.Propose(posterior, rng))
	}
	if p.candidates != nil {
		return p.candidates, nil
	}
	const count = 61
	candidates := make([]float64, count*p.designDim)
	for i := range count {
		if p.random(row(candidates, i, p.designDim), rng); len(p.lower) == 1 {
			candidates[i] = p.clamp(0, p.lower[0]+(p.upper[0]-p.lower[0])*(float64(i)/(count-1)))
		}
	}
	return candidates, nil
}

// Observe updates the posterior with the outcome of any valid design. An outcome
// that is impossible under every particle gives an error that wraps
// [quoin.ErrInfeasible].
//
// The likelihood is brought in by steps that each keep half the effective
// sample, with resampling and Metropolis moves between them. A move takes time
// in proportion to the particles times the rounds so far.
func (l *Loop) Observe(ctx context.Context, design, outcome []float64) error {
	if err := cmp.Or(check.Context(ctx, pkg), l.ready()); err != nil {
		return err
	}
	e := l.estimator
	if err := cmp.Or(e.checkDesign(design), vector("outcome", outcome, e.OutcomeDim), size("the number of rounds", l.status.Rounds+1, 0, 1<<20)); err != nil {
		return err
	}
	u := l.newUpdate(design, outcome)
	if err := u.run(ctx); err != nil {
		return err
	}
	linalg.Axpy(1, u.logNew, u.logPast)
	u.designs, u.outcomes = append(u.designs, design...), append(u.outcomes, outcome...)
	u.status.Rounds++
	if !check.IsFinite(u.status.LogEvidence) {
		return check.Errorf(pkg, quoin.ErrNotFinite, "the log evidence overflows with outcome %v at design %v", outcome, design)
	}
	l.belief = u.belief
	return nil
}
