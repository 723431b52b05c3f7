package bed

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Method is a way to estimate a gain.
type Method int

const (
	// AutoMethod is a built-in model's closed form, a sum over the outcomes of
	// one design under Probabilities, and otherwise Pooled.
	AutoMethod Method = iota

	// Pooled is nested Monte Carlo in which the outer draws share 16 or more
	// independent pools of inner draws, across which the standard error is
	// taken. Under Gaussian noise its work is one matrix product a pool.
	Pooled

	// Nested gives each outer draw inner draws of its own.
	Nested

	// Laplace averages ½ log det(I + α·Fisher information) over outer draws, in
	// coordinates where the prior has unit variance. It needs Gaussian or
	// Probabilities. It is smooth, fast and exact for a linear model, but
	// unreliable if the posterior has several modes.
	Laplace
)

// String returns the name of the constant, in lower case with underscores.
func (m Method) String() string {
	return option.Name(m, "auto_method", "pooled", "nested", "laplace")
}

// An Accuracy says how an estimate relates to the truth.
type Accuracy int

// The accuracies. Apart from Exact, each comes with Monte Carlo error.
const (
	Approximate Accuracy = iota // biased in an unknown direction
	LowerBound                  // at most the truth in expectation
	Exact
)

// String returns the name of the constant, in lower case with underscores.
func (a Accuracy) String() string {
	return option.Name(a, "approximate", "lower_bound", "exact")
}

// A Criterion says what an experiment gains. The zero Criterion is the expected
// information about theta, in nats.
type Criterion struct {
	// Alpha, in (0, 1], is the order of Sibson's information. Zero means 1, which
	// is Shannon's; less is for a model that may be wrong. See [OrderForRadius].
	Alpha float64

	// Loss, if set, makes the gain the fall in the expected loss of the best action.
	Loss *Loss

	// Targets, if set, lists the elements of theta to learn about. The rest are
	// nuisances. The prior must be [Independent], or [Joint] of a normal.
	Targets []int

	// Cost, if set, divides the gain by the total over the designs. It must be positive.
	Cost func(design []float64) float64

	Method Method

	// OmitTruth leaves the theta behind an outcome out of its inner draws, as
	// the code of the robust design paper does. The result is then no bound.
	OmitTruth bool
}

// GainOptions are the settings of the calls that estimate a gain. Zero fields
// mean the defaults.
type GainOptions struct {
	Criterion Criterion

	// Outer is how many experiments are simulated; default 2000, at least 2.
	// Inner is how many other values of theta each is contrasted with; default 1000.
	Outer, Inner int

	// Tolerance, if positive, doubles Inner until the two bounds are this close,
	// and Outer until the standard error is this small, while Outer×Inner stays
	// within MaxPairs (default 2³⁰). See [Gain.Converged].
	Tolerance float64
	MaxPairs  int64

	Level    float64     // of the intervals; default 0.95
	Workers  int         // 0 is GOMAXPROCS
	Src      rand.Source // nil is fresh
	Progress func(quoin.Progress)
}

// A Gain is what an experiment is expected to gain, with the evidence.
type Gain struct {
	// Value estimates the criterion. By nested Monte Carlo at order 1, it is the
	// prior contrastive estimate averaged over which draw is taken as the truth.
	Value    quoin.Estimate
	Accuracy Accuracy

	// Contrastive is the plain prior contrastive estimate (PCE), a lower bound in
	// expectation. Upper is the nested Monte Carlo estimate (NMC), an upper
	// one, which is +Inf if some outcome was impossible under every inner draw.
	// Both are defined only for Shannon's information by Pooled or Nested.
	Contrastive, Upper quoin.Estimate

	// Risk is the expected loss after the experiment, under a Criterion.Loss.
	Risk quoin.Estimate

	// Outer and Inner count the draws that were used.
	Outer, Inner int

	// Saturated reports that the information is within 1 nat of log(Inner+1),
	// which it cannot pass: raise Inner.
	Saturated bool

	// EffectiveDraws is how many outer draws carry the estimate, which falls with
	// Alpha. Degenerate reports that it is under 30, too few to trust the
	// standard error: raise Outer.
	EffectiveDraws float64
	Degenerate     bool

	// Converged is false if MaxPairs was reached before a Tolerance was met.
	Converged bool

	// Ignored counts the likelihoods dropped under [Model.NaNIsImpossible].
	Ignored int64
}

// EstimateGain estimates what is gained by running every row of designs on the
// same unknown theta. By default that is the expected information gain
//
//	E[ log p(outcomes | theta, designs) − log p(outcomes | designs) ]
//
// in nats. Nested Monte Carlo takes time in proportion to Outer×Inner, and
// stores only one pool of that table at a time. If opts is nil, defaults are used.
func EstimateGain(ctx context.Context, model *Model, designs mat.Matrix, opts *GainOptions) (*Gain, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	e, flat, err := newExperiment(model, designs, opts)
	if err != nil {
		return nil, err
	}
	return e.refine(option.OrZero(opts), func(d draws) (*Gain, error) { return e.gain(ctx, flat, d) })
}

func newExperiment(model *Model, designs mat.Matrix, opts *GainOptions) (*estimator, []float64, error) {
	e, err := newEstimator(model, option.OrZero(opts))
	if err != nil {
		return nil, nil, err
	}
	flat, err := e.experiment(designs)
	return e, flat, err
}

func (e *estimator) gain(ctx context.Context, designs []float64, d draws) (*Gain, error) {
	scores, err := e.score(ctx, query{designs: designs}, d)
	if err != nil {
		return nil, err
	}
	return e.report(scores[0]), nil
}

// refine repeats an estimate with more draws until it meets the tolerance.
func (e *estimator) refine(o GainOptions, estimate func(draws) (*Gain, error)) (*Gain, error) {
	if err := cmp.Or(check.NonNegative(pkg, "Tolerance", o.Tolerance), check.NonNegative(pkg, "MaxPairs", o.MaxPairs)); err != nil {
		return nil, err
	}
	for d := e.draws; ; d.seed = d.seed.Sub(-1) {
		g, err := estimate(d)
		if err != nil || o.Tolerance == 0 {
			return g, err
		}
		wide := g.Saturated || g.Upper.Defined && g.Upper.Value-g.Contrastive.Value > o.Tolerance
		if !wide && g.Value.StdErr <= o.Tolerance {
			return g, nil
		}
		if wide {
			d.inner *= 2
		} else {
			d.outer *= 2
		}
		if int64(d.outer)*int64(d.inner) > cmp.Or(o.MaxPairs, 1<<30) || e.checkDraws(d) != nil {
			g.Converged = false
			return g, nil //nolint:nilerr // a size limit ends the doubling as the budget does
		}
	}
}

func (e *estimator) report(s score) *Gain {
	g := &Gain{
		Value: s.gain.estimate(e.level), Accuracy: s.accuracy, Outer: s.outer, Inner: s.inner,
		EffectiveDraws: s.effective, Degenerate: s.outer > 0 && s.effective < 30, Converged: true, Ignored: s.ignored,
	}
	if s.bounds != nil {
		g.Contrastive, g.Upper = s.bounds[0].estimate(e.level), s.bounds[1].estimate(e.level)
	}
	if e.rule != nil {
		g.Risk = s.risk.estimate(e.level)
	} else if s.inner > 0 {
		g.Saturated = s.gain.value*cmp.Or(s.cost, 1) > math.Log(float64(s.inner+1))-1
	}
	return g
}
