package sampling

import (
	"cmp"
	"math"

	"github.com/quoin/quoin/internal/check"
)

// AdamW holds the settings of a training run with the AdamW optimizer, in which a
// step subtracts LearningRate·WeightDecay·θ. Its methods only read it.
type AdamW struct {
	LearningRate, Beta1, Beta2, Epsilon, WeightDecay float64

	// Batch is in sequences, and Tokens is the budget of the whole run.
	Batch, Tokens float64

	// SequenceLength and CriticalSteps, the fewest steps in which training still
	// works, are needed only by PastCritical.
	SequenceLength, CriticalSteps float64
}

func (a AdamW) validate() error {
	return cmp.Or(check.Positive(pkg, "LearningRate", a.LearningRate),
		check.Within(pkg, "Beta1", a.Beta1, 0, math.Nextafter(1, 0)), check.Within(pkg, "Beta2", a.Beta2, 0, math.Nextafter(1, 0)),
		check.NonNegative(pkg, "Epsilon", a.Epsilon), check.NonNegative(pkg, "WeightDecay", a.WeightDecay),
		check.Positive(pkg, "Batch", a.Batch), check.Positive(pkg, "Tokens", a.Tokens),
		check.NonNegative(pkg, "SequenceLength", a.SequenceLength), check.NonNegative(pkg, "CriticalSteps", a.CriticalSteps))
}

// Rescale carries tuned settings over to another batch and budget of tokens. With
//
//	κ = (a.Tokens/tokens)^gamma · batch/a.Batch,
//
// the learning rate and the decay are multiplied by √κ, Epsilon is divided by it,
// and the betas are raised to the power κ. A gamma of 0 spends extra tokens on a
// longer horizon, and 1 on less noise. The rule holds only up to the critical
// batch, so check the result with [AdamW.PastCritical].
func (a AdamW) Rescale(batch, tokens, gamma float64) (AdamW, error) {
	if err := cmp.Or(a.validate(), check.Positive(pkg, "batch", batch), check.Positive(pkg, "tokens", tokens), check.Within(pkg, "gamma", gamma, 0, 1)); err != nil {
		return AdamW{}, err
	}
	kappa := math.Pow(a.Tokens/tokens, gamma) * batch / a.Batch
	root := math.Sqrt(kappa)
	a.LearningRate, a.WeightDecay, a.Epsilon = a.LearningRate*root, a.WeightDecay*root, a.Epsilon/root
	a.Beta1, a.Beta2, a.Batch, a.Tokens = math.Pow(a.Beta1, kappa), math.Pow(a.Beta2, kappa), batch, tokens
	if err := a.validate(); err != nil {
		return AdamW{}, during(err, "after rescaling by %v", kappa)
	}
	return a, nil
}

// PastCritical reports whether Batch is above Tokens/(SequenceLength·CriticalSteps),
// which leaves too few steps for any settings to keep the loss.
func (a AdamW) PastCritical() (bool, error) {
	if err := cmp.Or(a.validate(), check.Positive(pkg, "SequenceLength", a.SequenceLength), check.Positive(pkg, "CriticalSteps", a.CriticalSteps)); err != nil {
		return false, err
	}
	return a.Batch > a.Tokens/(a.SequenceLength*a.CriticalSteps), nil
}
