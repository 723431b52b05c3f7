package bed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/parallel"
)

// An estimator scores experiments by one criterion.
type estimator struct {
	*problem
	Criterion
	rule      *rule                       // of the Loss
	condition func(draw, given []float64) // on the Targets
	draws     draws                       // as the user asked
	level     float64
	workers   int
	progress  func(quoin.Progress)
}

// draws fixes the random numbers of an estimate.
type draws struct {
	seed         parallel.Seed
	outer, inner int

	// search marks draws that only steer a search. They need no standard error,
	// and so take as few pools as possible.
	search bool
}

// A query asks for the score of an experiment, or of each of several changes to
// it. All are scored on the same thetas and the same noise.
type query struct {
	designs []float64
	changes []change // sorted by slot

	// slight marks changes so small that they can share their outcomes with the
	// designs they replace, and be reweighted by likelihood.
	slight bool
}

// A change replaces the design in a slot, or adds one in the slot after the last.
type change struct {
	slot   int
	design []float64
}

// offers returns a change to each of the candidates.
func offers(slot int, candidates []float64, designDim int) []change {
	changes := make([]change, len(candidates)/designDim)
	for i := range changes {
		changes[i] = change{slot, row(candidates, i, designDim)}
	}
	return changes
}

func (q query) variants() int { return max(1, len(q.changes)) }

// variant returns the designs of the i-th experiment that q asks about.
func (q query) variant(i int) []float64 {
	if q.changes == nil {
		return q.designs
	}
	c := q.changes[i]
	start := c.slot * len(c.design)
	return slices.Concat(q.designs[:start], c.design, q.designs[min(start+len(c.design), len(q.designs)):])
}

// A score is a Gain before it is rounded off into estimates.
type score struct {
	gain, risk   statistic
	bounds       []statistic // contrastive and upper, where there are such
	accuracy     Accuracy
	outer, inner int
	effective    float64
	cost         float64 // 0 if there is none
	ignored      int64
}

func newEstimator(model *Model, o GainOptions) (*estimator, error) {
	p, err := newProblem(model, likelihood)
	if err != nil {
		return nil, err
	}
	e := &estimator{problem: p, Criterion: o.Criterion, level: cmp.Or(o.Level, 0.95), workers: o.Workers, progress: o.Progress}
	e.Alpha, e.draws = cmp.Or(e.Alpha, 1), draws{outer: cmp.Or(o.Outer, 2000), inner: cmp.Or(o.Inner, 1000)}
	if err := cmp.Or(order(e.Alpha), e.checkDraws(e.draws), check.Within(pkg, "Method", e.Method, AutoMethod, Laplace),
		check.Between(pkg, "Level", e.level, 0, 1), check.NonNegative(pkg, "Workers", o.Workers), e.prepareCriterion()); err != nil {
		return nil, err
	}
	e.draws.seed = parallel.NewSeed(o.Src)
	return e, nil
}

func (e *estimator) checkDraws(d draws) error {
	if err := cmp.Or(size("Outer", d.outer, 2, maxDraws), size("Inner", d.inner, 1, maxDraws)); err != nil {
		return err
	}
	return check.Limit(pkg, "the draws of theta", maxNumbers, max(d.outer, d.inner), e.params)
}

func (e *estimator) prepareCriterion() (err error) {
	e.Targets = append([]int(nil), e.Targets...)
	switch {
	case e.Method == Laplace && e.Gaussian == nil && e.Probabilities == nil:
		return missing("the method Laplace needs Gaussian or Probabilities")
	case e.Loss == nil && e.Targets == nil:
		return nil
	case e.Alpha != 1 || e.Method == Laplace || e.OmitTruth || e.Loss != nil && e.Targets != nil:
		return unsupported("a Criterion with Loss or Targets takes neither the other, nor Alpha, OmitTruth or the method Laplace")
	case e.Loss != nil:
		e.rule, err = newRule(e.Loss, e.params)
		return err
	}
	for i, k := range e.Targets {
		if k < 0 || k >= e.params || slices.Index(e.Targets, k) != i {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "Targets[%d] is %d, want distinct indices below %d", i, k, e.params)
		}
	}
	prior, ok := e.Prior.(conditioner)
	if !ok {
		return missing("Targets needs a prior from Independent, or from Joint of a normal")
	}
	e.condition = prior.condition(e.Targets)
	return nil
}

// plain requires a criterion that is only an order.
func (e *estimator) plain(caller string) error {
	if e.Loss != nil || e.Targets != nil || e.Cost != nil || e.Method == Laplace {
		return unsupported(caller + " takes no Loss, Targets, Cost or method Laplace")
	}
	return nil
}

func (e *estimator) newContraster() contraster {
	return contraster{alpha: e.Alpha, omitTruth: e.OmitTruth}
}

// quiet returns an estimator for work within a work item.
func (e *estimator) quiet(workers int) *estimator {
	inner := *e
	inner.workers, inner.progress = workers, nil
	return &inner
}

// closed returns the closed form of the criterion, or nil if none applies.
func (e *estimator) closed() closedForm {
	if form := e.closedForm(); e.Method == AutoMethod && form != nil && form.covers(e) {
		return form
	}
	return nil
}

// sums reports whether an experiment of count designs is scored by a sum over its outcomes.
func (e *estimator) sums(count int) bool {
	return e.Method == AutoMethod && e.Probabilities != nil && count == 1 && e.Targets == nil && !e.NaNIsImpossible
}

// smooth reports whether, on fixed draws, the score is a smooth and precise function of the designs.
func (e *estimator) smooth(count int) bool {
	return e.closed() != nil || e.Method == Laplace || e.sums(count)
}

func (e *estimator) score(ctx context.Context, q query, d draws) (scores []score, err error) {
	switch count := len(q.variant(0)) / e.designDim; {
	case e.closed() != nil:
		scores = make([]score, q.variants())
		err = parallel.For(ctx, e.workers, len(scores), func(_, i int) (err error) {
			scores[i], err = e.closed().score(e, q.variant(i))
			return err
		})
	case check.Limit(pkg, "", maxNumbers, q.variants(), d.outer) != nil:
		err = check.Limit(pkg, "the candidates times Outer", maxNumbers, q.variants(), d.outer)
	case e.Method == Laplace:
		scores, err = e.laplace(ctx, q, d)
	case e.sums(count):
		scores, err = e.sumOutcomes(ctx, q, d)
	default:
		scores, err = e.nested(ctx, q, d)
	}
	for i := 0; i < len(scores) && err == nil; i++ {
		if e.Cost != nil {
			err = e.charge(&scores[i], q.variant(i))
		}
		if err == nil && !check.IsFinite(scores[i].gain.value) {
			err = check.Errorf(pkg, quoin.ErrNotFinite, "the gain of designs %v is %v: the model overflows, or Inner is too small", q.variant(i), scores[i].gain.value)
		}
	}
	return scores, err
}

// charge divides a score by the cost of its designs.
func (e *estimator) charge(s *score, designs []float64) error {
	for design := range slices.Chunk(designs, e.designDim) {
		cost := e.Cost(design)
		if err := check.Positive(pkg, "Cost", cost); err != nil {
			return check.Errorf(pkg, err, "Cost is %v at design %v, want a finite number > 0", cost, design)
		}
		s.cost += cost
	}
	s.gain = s.gain.times(1 / s.cost)
	for i, bound := range s.bounds {
		s.bounds[i] = bound.times(1 / s.cost)
	}
	return nil
}

// A tally holds the terms of each outer draw. Under a loss, the gain is the fall
// in the loss and upper is the loss itself.
type tally struct{ gain, contrastive, upper []float64 }

func newTally(outer int, detailed bool) tally {
	t := tally{gain: make([]float64, outer)}
	if detailed {
		t.contrastive, t.upper = make([]float64, outer), make([]float64, outer)
	}
	return t
}

func (t tally) set(i int, value terms) {
	if t.gain[i] = value.gain; t.upper != nil {
		t.contrastive[i], t.upper[i] = value.contrastive, value.upper
	}
}

// summarize averages a tally whose draws are independent between groups.
func (e *estimator) summarize(t tally, group int, d draws) score {
	tilt := tiltOf(e.Alpha)
	s := score{gain: softMeanOf(t.gain, group, tilt), accuracy: LowerBound, outer: d.outer, inner: d.inner, effective: float64(d.outer)}
	if e.OmitTruth || e.Targets != nil {
		s.accuracy = Approximate
	}
	if tilt != 0 {
		var squares float64
		for _, gain := range t.gain {
			squares += math.Exp(2 * tilt * (gain - s.gain.value))
		}
		s.effective *= float64(d.outer) / squares
	}
	switch {
	case t.upper == nil:
	case e.rule != nil:
		s.risk = meanOf(t.upper, group)
	case e.Alpha == 1 && e.Targets == nil:
		s.bounds = []statistic{meanOf(t.contrastive, group), meanOf(t.upper, group)}
	}
	return s
}
