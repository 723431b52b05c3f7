package sampling

import (
	"cmp"
	"context"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/option"
)

const (
	maxHidden = 1 << 11
	maxBatch  = 1 << 12
)

// TrainOptions are the settings of [TrainTimeNetwork] and [TrainFlow], which fit
// a network of two hidden SiLU layers with Adam, on one goroutine.
type TrainOptions struct {
	// Steps of Adam, the examples in each (at most 4,096), and the width of the
	// hidden layers (at most 2,048). Zero means 3,000, 128 and 128 for a time
	// network, and 2,500, 32 and 64 for a flow.
	Steps, Batch, Hidden int

	// LearningRate is the first rate, which falls along a cosine. 0 means 0.003.
	LearningRate float64

	// Conditions, for a time network only, has a row of further inputs for each
	// row of data, such as a one-hot class.
	Conditions mat.Matrix

	// MinLength and MaxLength, for a flow only, bound the lengths that it gives
	// some chance. Nil means those of the shortest and the longest sequence.
	MinLength, MaxLength *int

	// Src seeds the weights and the batches. Nil means a fresh seed.
	Src rand.Source

	// Progress, if not nil, counts the steps.
	Progress func(quoin.Progress)
}

func (o *TrainOptions) resolve(steps, batch, hidden int) (TrainOptions, error) {
	r := option.OrZero(o)
	r.Steps, r.Batch, r.Hidden = cmp.Or(r.Steps, steps), cmp.Or(r.Batch, batch), cmp.Or(r.Hidden, hidden)
	r.LearningRate = cmp.Or(r.LearningRate, 3e-3)
	return r, cmp.Or(check.Positive(pkg, "Steps", r.Steps), checkCount("Batch", r.Batch, maxBatch),
		checkCount("Hidden", r.Hidden, maxHidden), check.Positive(pkg, "LearningRate", r.LearningRate))
}

// fit trains a network. batch adds the gradient of a fresh batch to its argument.
func (o TrainOptions) fit(ctx context.Context, network *nn.MLP[float32], clip float64, batch func(gradient []float32) error) error {
	adam, gradient := nn.NewAdam[float32](len(network.Params)), make([]float32, len(network.Params))
	adam.Clip = clip
	schedule := nn.Schedule{Peak: o.LearningRate, Steps: o.Steps}
	for step := range o.Steps {
		clear(gradient)
		if err := cmp.Or(batch(gradient), ctx.Err()); err != nil {
			return err
		}
		if !adam.Step(network.Params, gradient, schedule.Rate(step)) {
			return check.Errorf(pkg, quoin.ErrNotFinite, "the gradient overflowed at training step %d: scale the data down, or lower LearningRate", step)
		}
		option.Report(o.Progress, "train", step+1, o.Steps)
	}
	return check.Each(pkg, "the trained weights", network.Params, check.Finite)
}
