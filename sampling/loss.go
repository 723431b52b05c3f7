package sampling

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

// LossOptions are the settings of [Flow.Loss] and [Masked.Loss].
type LossOptions struct {
	// Draws is how many random corruptions of each sequence are scored, at least
	// 2 and at most 2²⁴. 0 means 32.
	Draws int

	// Estimator is for masked models only.
	Estimator Estimator

	// Src seeds the corruptions. Nil means a fresh seed.
	Src rand.Source

	// Progress, if not nil, counts the sequences.
	Progress func(quoin.Progress)
}

func (o *LossOptions) resolve() (LossOptions, error) {
	r := option.OrZero(o)
	r.Draws = cmp.Or(r.Draws, 32)
	return r, cmp.Or(check.AtLeast(pkg, "Draws", r.Draws, 2), checkCount("Draws", r.Draws, 1<<24))
}

// A Loss is a model's loss on some data, in nats a sequence. For symbols and
// tokens its expectation is an upper bound on the negative log-likelihood. It is
// +Inf if the model rules out something that happened.
type Loss struct {
	// Mean has the standard error over sequences, which says how far fresh data
	// would differ. MonteCarloError is the part of it that more draws remove.
	Mean            quoin.Estimate
	MonteCarloError float64

	// BySequence holds the loss of each sequence, with its Monte Carlo error.
	BySequence []quoin.Estimate

	// ByModality splits Mean, for a masked model.
	ByModality []quoin.Estimate
}

func newLoss(bySequence []quoin.Estimate) *Loss {
	l, values := &Loss{BySequence: bySequence}, make([]float64, len(bySequence))
	for i, e := range bySequence {
		values[i], l.MonteCarloError = e.Value, math.Hypot(l.MonteCarloError, e.StdErr/float64(len(values)))
	}
	if l.Mean = numeric.Mean(values); len(values) == 1 {
		l.Mean = bySequence[0]
	}
	return l
}
