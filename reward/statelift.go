package reward

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

const (
	liftThreshold = 0.10

	// The bootstrap does not refit, so its intervals are too narrow by about this factor.
	widening = 1.5
)

// LiftOptions are the settings of [StateLift].
type LiftOptions struct {
	// Folds gives each step a fold, numbered from 0. There must be 3 to 20, and
	// no trajectory may be split. Nil is five folds of about equal size.
	Folds []int

	// Permutations is the size of the permutation test, which takes most of the
	// time. It is at most 100,000. Nil is 199, and 0 skips the test.
	Permutations *int

	// Paper selects the published estimator, to compare with published figures:
	// unscaled components a against [a, s, s⊙a], a fixed penalty, and R² averaged
	// over folds. It gives no interval and no test, and misses most interactions.
	Paper bool

	// NoProduct leaves out the products of state and action components.
	NoProduct bool

	// These are as in [BootstrapOptions].
	Draws    *int
	Level    float64
	Workers  int
	Src      rand.Source
	Progress func(quoin.Progress)
}

// A LiftResult says how much knowing the state helps to predict a step's
// quality. Its String is a report for a person to read.
type LiftResult struct {
	// Decision is PRMSupported if Lift is over 0.10, and otherwise Escalate.
	// Warnings qualify it.
	Decision Decision
	Warnings []Warning

	// Lift is FullR2 − max(ActionR2, 0), and may be negative.
	Lift quoin.Estimate

	// Interaction is FullR2 − max(AdditiveR2, ActionR2, 0). It is only an
	// indication, since products can stand in for effects of the state alone.
	Interaction quoin.Estimate

	// WithinState is Interaction after labels and predictions are centered within
	// each state, which removes whatever the state does to all actions alike. It
	// is undefined if the data is Inadmissible.
	WithinState quoin.Estimate

	// EffectiveGap is √((1 − lift)/lift) of WithinState if that is defined, and
	// otherwise of Lift. It is +Inf for a lift of 0 or less. Under 1, state noise
	// dominates; over 3, the gap between actions does.
	EffectiveGap quoin.Estimate

	// StateNoise is √(lift × variance of the labels), for the same lift and in
	// the labels' units. See [BlindRegret].
	StateNoise float64

	// PValue tests that the state adds nothing, not that Lift is under 0.10. It is
	// at least 1/(Permutations + 1), and undefined if the test was not run.
	PValue quoin.Estimate

	// The out-of-fold R² of the action alone, of action and state added, and of
	// both with their products and their match.
	ActionR2, AdditiveR2, FullR2 float64

	// The audit of the data, and the shares that it rests on.
	Admissibility Admissibility
	Contrast      float64 // of distinct states, those with two actions and two labels that differ
	Recurrence    float64 // of distinct actions, those seen in two states
	BetweenStates float64 // of the labels' sum of squares, that between states (the ICC)

	Steps, Trajectories int

	// Each step's fold, and the full model's prediction when that was held out.
	Folds       []int
	Predictions []float64
}

// StateLift measures whether a process reward model, which sees the state, can
// beat an outcome reward model, which does not, before either is trained. It
// compares ridge regressions of the labels with and without the state:
//
//	lift = R²(state and action) − max(R²(action), 0)
//
// Text becomes hashed TF-IDF weights of tokens and their pairs, and stays sparse;
// Chinese and other scripts without spaces are read by character. States and
// actions are reduced to 16 principal components. Errors are measured on held-out
// trajectories, with the penalty chosen by a nested search.
//
// The probe is linear, so a low lift does not show that the state is useless;
// see [CompareCurves]. Intervals are a cluster bootstrap widened by half, an
// empirical rule. Only they and the p-value depend on Src.
//
// Time and memory are linear in the input. It takes from 20 to 2²² steps, with at
// most 2³⁰ bytes of text or 2²⁹ numbers in each matrix. If opts is nil, defaults
// are used.
func StateLift(ctx context.Context, steps Steps, opts *LiftOptions) (*LiftResult, error) {
	o := option.OrZero(opts)
	permutations := *cmp.Or(o.Permutations, new(199))
	if err := cmp.Or(check.Context(ctx, pkg), steps.check(), check.Within(pkg, "Permutations", permutations, 0, 100_000)); err != nil {
		return nil, err
	}
	bootstrap, err := newResampler(BootstrapOptions{o.Draws, o.Level, o.Workers, o.Src, o.Progress})
	if err != nil {
		return nil, err
	}
	s, err := newStudy(ctx, &steps, &o)
	if err != nil {
		return nil, err
	}
	regression, err := s.observe(ctx, o.Workers)
	if err != nil {
		return nil, err
	}
	fits := s.fitModels(regression, o.Paper)
	residuals, err := s.residuals(ctx, fits, o.Workers)
	if err != nil {
		return nil, err
	}
	res := s.newResult(residuals)
	s.audit(res, steps.Labels)
	if o.Paper {
		err = s.scoreAsPaper(res, residuals)
	} else {
		err = s.score(ctx, res, residuals, bootstrap)
	}
	if err == nil && permutations > 0 && !o.Paper {
		res.PValue.Defined = true
		res.PValue.Value, err = s.permute(ctx, fits[fullModel].squaredError, permutations, bootstrap.Seed.Sub(-1), bootstrap.Loop)
	}
	if err != nil {
		return nil, err
	}
	res.decide(steps.Constructed, math.IsInf(slices.Min(fits[fullModel].penalties), 1), s.span)
	return res, nil
}

func (s *study) newResult(residuals [][modelCount]float64) *LiftResult {
	n := len(s.labels)
	res := &LiftResult{Steps: n, Trajectories: len(s.members), Folds: make([]int, n), Predictions: make([]float64, n)}
	for fold, steps := range s.steps {
		for _, i := range steps {
			res.Folds[i], res.Predictions[i] = fold, s.center+s.span*(s.labels[i]+residuals[i][fullModel])
		}
	}
	return res
}

// liftsOf returns the lift and the interaction lift of R² by model.
func liftsOf(r2 [modelCount]float64) (lift, interaction float64) {
	return r2[fullModel] - max(r2[actionModel], 0), r2[fullModel] - max(r2[additiveModel], r2[actionModel], 0)
}

// explained turns squared errors by model into R² against the mean model's.
func explained(losses []float64) (r2 [modelCount]float64) {
	for model := range r2 {
		r2[model] = 1 - ratio(losses[model], losses[meanModel])
	}
	return r2
}

// score pools the squared errors, and resamples them by trajectory.
func (s *study) score(ctx context.Context, res *LiftResult, residuals [][modelCount]float64, bootstrap resampler) error {
	// The first rows are pooled, and the rest within states.
	losses := linalg.NewMatrix[float64](2*modelCount, len(s.members))
	column := make([]float64, len(residuals))
	for model := range modelCount {
		for i := range column {
			column[i] = residuals[i][model]
		}
		within := column
		if model == meanModel {
			within = s.labels
		}
		for i, centered := range s.withinStates(within) {
			losses.Row(model)[s.trajectory[i]] += column[i] * column[i]
			losses.Row(modelCount + model)[s.trajectory[i]] += centered * centered
		}
	}
	draws, err := bootstrap.replicate(ctx, losses.Cols, 3+modelCount, func() statistic {
		sums := make([]float64, losses.Rows)
		return func(dst, counts []float64) {
			linalg.Gemv(sums, losses, counts)
			r2 := explained(sums)
			dst[0], dst[1] = liftsOf(r2)
			_, dst[2] = liftsOf(explained(sums[modelCount:]))
			copy(dst[3:], r2[:])
		}
	})
	if err != nil {
		return err
	}
	widened := func(row int) quoin.Estimate {
		e := draws.figure(draws.Row(row), 0, "").Estimate
		if e.Level > 0 {
			e.Lower, e.Upper = e.Value-widening*(e.Value-e.Lower), min(1, e.Value+widening*(e.Upper-e.Value))
		}
		return e
	}
	if res.Lift, res.Interaction = widened(0), widened(1); res.Admissibility != Inadmissible {
		res.WithinState = widened(2)
	}
	res.ActionR2, res.AdditiveR2, res.FullR2 = draws.At(3+actionModel, 0), draws.At(3+additiveModel, 0), draws.At(3+fullModel, 0)
	return nil
}

// scoreAsPaper averages R² over the folds, each about its own mean.
func (s *study) scoreAsPaper(res *LiftResult, residuals [][modelCount]float64) error {
	var r2 [modelCount]float64
	for fold, steps := range s.steps {
		var losses [modelCount]float64
		labels := make([]float64, len(steps))
		for k, i := range steps {
			labels[k] = s.labels[i]
			for model, residual := range residuals[i] {
				losses[model] += residual * residual
			}
		}
		if losses[meanModel] = stat.PopVariance(labels, nil) * float64(len(steps)); !varies(s.labels, steps) || losses[meanModel] <= 0 {
			return check.Errorf(pkg, quoin.ErrOutOfRange,
				"the labels of fold %d are all equal, so the paper's R² is undefined; collect more steps of the rarer quality, or leave Paper unset", fold)
		}
		for model, share := range explained(losses[:]) {
			r2[model] += share / float64(len(s.steps))
		}
	}
	lift, interaction := liftsOf(r2)
	res.Lift, res.Interaction = estimateOf(lift), estimateOf(interaction)
	res.ActionR2, res.AdditiveR2, res.FullR2 = r2[actionModel], r2[additiveModel], r2[fullModel]
	return nil
}
