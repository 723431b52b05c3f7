package attention

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// A Calibration is what one query head of a [HybridCache] has learned. With n the
// decayed count of the far tokens, k̄ and v̄ their means, σ the spread of their
// scores and S their state, the output is
//
//	π = sigmoid(Share · [1, ln n, scale ⟨q, k̄⟩, σ, LSE over the slots])
//	(1 − π) · (attention over the slots) + π · (v̄ + Sᵀ Readout [q/|q|; 1])
//
// It is plain data, which marshals as JSON.
type Calibration struct {
	// Decay, in [0, 1], multiplies the state at each write.
	Decay float64

	// Strength, in [0, 2], is that of a write by the Delta rule.
	Strength float64

	// Share weighs the features above.
	Share [5]float64

	// Readout is a matrix of width rows and width+1 columns, row by row.
	Readout []float64
}

func (c *Calibration) check(width int) error {
	if !(linalg.Dot(c.Share[:], c.Share[:])+linalg.Dot(c.Readout, c.Readout) <= maxNorm*maxNorm) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "a Calibration's Share and Readout must be finite, with a norm of at most %g", maxNorm)
	}
	return cmp.Or(check.Within(pkg, "Calibration.Decay", c.Decay, 0, 1), check.Within(pkg, "Calibration.Strength", c.Strength, 0, 2),
		check.Len(pkg, "Calibration.Readout", len(c.Readout), width*(width+1)))
}

// Calibrate sets c.Calibration so that c follows exact attention on some
// sequences, given as the q, k and v that the exact model computed for this
// layer. Those longer than the slots count. Call it before the first step.
//
// For each head it tries a grid of decays and strengths, and fits Share by
// logistic regression and Readout by ridge regression. It needs no gradients.
// Time grows as tokens × width², and tokens × width is limited to 2²⁵.
func (c *HybridCache[T]) Calibrate(ctx context.Context, q, k, v []Tensor[T]) error {
	if err := check.Context(ctx, pkg); err != nil {
		return err
	}
	if err := cmp.Or(c.check(), check.NotEmpty(pkg, "q", len(q)), check.Len(pkg, "k", len(k), len(q)), check.Len(pkg, "v", len(v), len(q))); err != nil {
		return err
	}
	if c.Seen() > 0 {
		return errChanged("Calibration")
	}
	blank := *c
	blank.Calibration = nil
	counts := blank.counts()
	slots := counts.sinks + counts.window + counts.routed
	var common shape
	var steps int
	for i := range q {
		if err := cmp.Or(checkInputs(q[i], k[i], v[i]), q[i].checkShape("q", q[0].Heads, k[i].Tokens, q[i].Width)); err != nil {
			return err
		}
		if err := cmp.Or(checkAppend(common, k[i], v[i]), q[i].checkBounded("q")); err != nil {
			return err
		}
		common, steps = shape{q[i].Heads, k[i].Heads, k[i].Width, v[i].Width}, steps+max(k[i].Tokens-slots, 0)
	}
	if steps == 0 {
		return check.Errorf(pkg, quoin.ErrShape, "no sequence is longer than the %d slots, so none shows what the state should do", slots)
	}
	if err := cmp.Or(blank.checkFit(common), check.Limit(pkg, "tokens × width", 1<<25, steps, max(common.keyWidth, common.valueWidth))); err != nil {
		return err
	}
	fits := make([]Calibration, common.heads)
	loop := parallel.Loop{Workers: c.Workers, Stage: "calibrate", Progress: c.Progress}
	err := loop.Run(ctx, common.heads, func(_, h int) (err error) {
		l := &lesson{rule: c.Rule, scale: scaleOr(c.Scale, common.keyWidth), far: newFarState(common.keyWidth, common.valueWidth)}
		for i := range q {
			kvHead := h / common.group()
			if err := l.record(ctx, counts, widen(q[i].Head(h)), widen(k[i].Head(kvHead)), widen(v[i].Head(kvHead))); err != nil {
				return err
			}
		}
		fits[h], err = l.fit(ctx)
		return err
	})
	if err == nil {
		c.Calibration = fits
	}
	return err
}

// A lesson is what one head's state should do, at each step where it holds anything.
type lesson struct {
	rule    Rule
	scale   float64
	far     farState
	moments []moment
}

type moment struct {
	first                    bool // of its sequence
	evictedKey, evictedValue []float64
	query, direction         []float64
	slotOutput, trueOutput   []float64
	slotLSE, trueShare       float64
	share                    float64 // as fitted
}

// record runs a sequence through the slots. Routing does not depend on what is fitted.
func (l *lesson) record(ctx context.Context, counts slotCounts, q, k, v Tensor[float64]) error {
	truth, lse := HeadsFirst[float64](1, q.Tokens, v.Width, nil), make([]float64, q.Tokens)
	if err := Exact(ctx, truth, q, k, v, &ExactOptions{Scale: &l.scale, Causal: true, LSE: lse, Workers: 1}); err != nil {
		return err
	}
	slots, first := newHybridState[float64](shape{1, 1, k.Width, v.Width}, counts), true
	for t := 0; t < q.Tokens && ctx.Err() == nil; t++ {
		m := moment{first: first, query: q.row(0, t), direction: make([]float64, q.Width+1), slotOutput: make([]float64, v.Width), trueOutput: truth.row(0, t)}
		evicted, slotLSE := slots.stepSlots(0, m.slotOutput, m.query, k.row(0, t), v.row(0, t), l.scale)
		if slots.seen++; evicted < 0 {
			continue
		}
		m.evictedKey, m.evictedValue = k.row(0, int(evicted)), v.row(0, int(evicted))
		m.slotLSE, m.trueShare = slotLSE, max(-math.Expm1(slotLSE-lse[t]), 0)
		setDirection(m.direction, m.query)
		l.moments, first = append(l.moments, m), false
	}
	return ctx.Err()
}

// replay visits each moment with l.far as it would then be. That is cheaper than
// keeping a state for each.
func (l *lesson) replay(ctx context.Context, fit *Calibration, visit func(m *moment)) error {
	for i := 0; i < len(l.moments) && ctx.Err() == nil; i++ {
		m := &l.moments[i]
		if m.first {
			clear(l.far.numbers)
		}
		l.far.write(m.evictedKey, m.evictedValue, l.rule, fit.Decay, fit.Strength)
		visit(m)
	}
	return ctx.Err()
}

func (l *lesson) fit(ctx context.Context) (Calibration, error) {
	strengths := []float64{0.03, 0.1, 0.3}
	if l.rule == Accumulate {
		strengths = []float64{1}
	}
	best, lowest := Calibration{}, math.Inf(1)
	for _, decay := range []float64{0.9, 0.97, 0.99, 1} {
		fit := Calibration{Decay: decay}
		if err := l.fitShare(ctx, &fit); err != nil {
			return best, err
		}
		for _, fit.Strength = range strengths {
			loss, err := l.fitReadout(ctx, &fit)
			if err != nil {
				return best, err
			}
			if loss < lowest {
				best, lowest = fit, loss
			}
		}
	}
	return best, best.check(len(l.far.key))
}

// fitShare is Newton's method on the mean cross-entropy with the true shares.
func (l *lesson) fitShare(ctx context.Context, fit *Calibration) error {
	const penalty, iterations, halvings = 5e-5, 30, 40
	var inputs [][shareFeatures]float64
	if err := l.replay(ctx, fit, func(m *moment) { inputs = append(inputs, l.far.features(m.query, l.scale, m.slotLSE)) }); err != nil {
		return err
	}
	mean := 1 / float64(len(inputs))
	loss := func(weights []float64) float64 {
		sum := penalty * linalg.Dot(weights, weights)
		for i := range inputs {
			logit := linalg.Dot(inputs[i][:], weights)
			sum += mean * (numeric.LogAdd(0, logit) - l.moments[i].trueShare*logit)
		}
		return sum
	}
	weights := fit.Share[:]
	current := loss(weights)
	for range iterations {
		system := linalg.NewMatrix[float64](shareFeatures, shareFeatures+1) // the Hessian and the gradient
		for i := range inputs {
			share := numeric.Sigmoid(linalg.Dot(inputs[i][:], weights))
			for a, x := range inputs[i] {
				linalg.Axpy(mean*share*(1-share)*x, inputs[i][:], system.Row(a)[:shareFeatures])
				system.Row(a)[shareFeatures] += mean * (share - l.moments[i].trueShare) * x
			}
		}
		for a, weight := range weights {
			system.Row(a)[a] += 2*penalty + 1e-12*system.At(a, a) // features can be collinear and huge
			system.Row(a)[shareFeatures] += 2 * penalty * weight
		}
		if err := solvePositive(ctx, system); err != nil {
			return err
		}
		before := current
		for halving := 0; halving < halvings && current == before; halving++ {
			trial := slices.Clone(weights)
			for a := range trial {
				trial[a] -= math.Ldexp(system.At(a, shareFeatures), -halving)
			}
			if value := loss(trial); value < current {
				current = value
				copy(weights, trial)
			}
		}
		if before-current < 1e-12*before {
			break
		}
	}
	for i := range inputs {
		l.moments[i].share = numeric.Sigmoid(linalg.Dot(inputs[i][:], weights))
	}
	return nil
}
