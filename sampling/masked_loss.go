package sampling

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// An Estimator is a way to draw the masks of a [Masked] model's loss. All have the
// same expectation, the negative ELBO. They are listed by rising variance.
type Estimator int

// The estimators, for L free positions and a schedule m(t).
const (
	// EstimatorCount masks exactly k positions, for k uniform on 1 to L, and
	// weighs them by L/k.
	EstimatorCount Estimator = iota

	// EstimatorAntiMask averages EstimatorIndependent with its complement, which
	// has the weight m′/(1 − m). It calls the model twice.
	EstimatorAntiMask

	// EstimatorIndependent masks each position with chance m(t), for a uniform t,
	// and weighs them by m′/m.
	EstimatorIndependent
)

// String returns the name of the estimator.
func (e Estimator) String() string { return option.Name(e, "count", "anti_mask", "independent") }

func (e Estimator) validate() error {
	return check.Within(pkg, "Estimator", e, EstimatorCount, EstimatorIndependent)
}

// A Corruption is one input for training a denoiser elsewhere. Its loss is the sum
// over positions of Weights times the cross-entropy of the original token.
type Corruption struct {
	Tokens  []int     // with masks
	Weights []float64 // 0 where nothing is masked
	Time    float64   // to show the denoiser
}

// Corrupt draws masks for one sequence. The sum of the losses of the results is
// an unbiased estimate of the negative ELBO. There are two of them with
// [EstimatorAntiMask], and otherwise one. It does not call Denoise. A nil src means
// a fresh seed.
func (m Masked) Corrupt(tokens []int, estimator Estimator, src rand.Source) ([]Corruption, error) {
	free, err := m.free()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(m.checkTokens(tokens, true), estimator.validate()); err != nil {
		return nil, err
	}
	return m.corrupt(tokens, free, estimator, parallel.NewSeed(src).Stream(0)), nil
}

func (m Masked) corrupt(tokens, free []int, estimator Estimator, rng *rand.Rand) []Corruption {
	draws := make([]float64, len(free))
	for k := range draws {
		draws[k] = rng.Float64()
	}
	// mask hides the positions whose draws lie in [low, high).
	mask := func(low, high, weight, t float64) Corruption {
		c := Corruption{slices.Clone(tokens), make([]float64, len(tokens)), t}
		for k, i := range free {
			if low <= draws[k] && draws[k] < high {
				c.Tokens[i], c.Weights[i] = m.modality(i).Mask, weight
			}
		}
		return c
	}
	if estimator == EstimatorCount {
		// Given k masks, the ELBO weighs m(t) as the k-th least of L uniforms, so
		// this time keeps the estimate unbiased for a denoiser that uses it.
		k := 1 + rng.IntN(len(free))
		share := slices.Sorted(slices.Values(draws))[k-1]
		return []Corruption{mask(0, math.Nextafter(share, 1), float64(len(free))/float64(k), m.Schedule.time(share))}
	}
	t := 1 - rng.Float64()
	share, slope := m.Schedule.share(t), m.Schedule.slope(t)
	if estimator == EstimatorIndependent {
		return []Corruption{mask(0, share, slope/share, t)}
	}
	return []Corruption{mask(0, share, slope/share/2, t), mask(share, 1, slope/(1-share)/2, m.Schedule.time(1-share))}
}

// Loss estimates the negative ELBO of the free positions of each sequence, given
// its prompt. That bounds their negative log-likelihood from above, and equals it
// for an exact denoiser. If opts is nil, defaults are used.
func (m Masked) Loss(ctx context.Context, data [][]int, opts *LossOptions) (*Loss, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	free, layoutErr := m.free()
	o, err := opts.resolve()
	if err = cmp.Or(layoutErr, err, o.Estimator.validate(), check.NotNil(pkg, "Denoise", m.Denoise), check.NotEmpty(pkg, "data", len(data))); err != nil {
		return nil, err
	}
	for s, tokens := range data {
		if err := m.checkTokens(tokens, true); err != nil {
			return nil, during(err, "sequence %d", s)
		}
	}
	if err := check.Limit(pkg, "Draws × Modalities", maxElements, o.Draws, len(m.Modalities)); err != nil {
		return nil, err
	}
	seed, d := parallel.NewSeed(o.Src), denoiser{Masked: m}
	// Both have a row for each modality, and a last one for their sum.
	draws, estimates := linalg.NewMatrix[float64](len(m.Modalities)+1, o.Draws), make([][]quoin.Estimate, len(m.Modalities)+1)
	for s, tokens := range data {
		clear(draws.Data)
		rng := seed.Stream(s)
		for draw := range o.Draws {
			for _, c := range m.corrupt(tokens, free, o.Estimator, rng) {
				err := d.score(c, tokens, func(i int, loss float64) {
					draws.Row(m.Layout[i])[draw] += loss
					draws.Row(len(m.Modalities))[draw] += loss
				})
				if err = cmp.Or(during(err, "sequence %d, draw %d", s, draw), ctx.Err()); err != nil {
					return nil, err
				}
			}
		}
		for k := range estimates {
			estimates[k] = append(estimates[k], numeric.Mean(draws.Row(k)))
		}
		option.Report(o.Progress, "score", s+1, len(data))
	}
	loss := newLoss(estimates[len(m.Modalities)])
	for k := range m.Modalities {
		loss.ByModality = append(loss.ByModality, newLoss(estimates[k]).Mean)
	}
	return loss, nil
}

// score calls add with the weighted cross-entropy of each masked position.
func (d *denoiser) score(c Corruption, original []int, add func(position int, loss float64)) error {
	var masked []int
	for i, weight := range c.Weights {
		if weight > 0 {
			masked = append(masked, i)
		}
	}
	if masked == nil {
		return nil
	}
	if err := d.ask(c.Tokens, masked, c.Time); err != nil {
		return err
	}
	for _, i := range masked {
		row := d.logits[i]
		_, total := d.weigh(row)
		add(i, c.Weights[i]*(math.Log(total)+float64(linalg.Max(row))-float64(row[original[i]-d.modality(i).First])))
	}
	return nil
}

// weigh returns exp(logit − greatest) for a row of logits, and the sum of that.
func (d *denoiser) weigh(row []float32) (weights []float64, total float64) {
	d.weights = slices.Grow(d.weights[:0], len(row))[:len(row)]
	return d.weights, softmax{float64(linalg.Max(row)), 1}.weigh(d.weights, row)
}
