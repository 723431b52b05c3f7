package sampling

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/parallel"
)

const timeNetworkKind = "sampling.TimeNetwork"

// A TimeNetwork is a learned [TimePredictor]. It classifies the step from x and
// the squares of x, which let it see the size of the noise. It is safe for
// concurrent use, except for UnmarshalBinary.
type TimeNetwork struct {
	dim       int
	alphaBar  []float64
	network   *nn.MLP[float32] // from x, x² and the condition to a logit for each step
	condition []float64
}

// TrainTimeNetwork learns to tell the steps of a grid apart from freshly noised
// rows of data, which should have about unit scale. If opts is nil, defaults are used.
func TrainTimeNetwork(ctx context.Context, grid NoiseGrid, data mat.Matrix, opts *TrainOptions) (*TimeNetwork, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	_, alphaBar, gridErr := grid.Resolve()
	o, err := opts.resolve(3000, 128, 128)
	if err = cmp.Or(err, gridErr, check.Matrix(pkg, "data", data)); err != nil {
		return nil, err
	}
	if o.MinLength != nil || o.MaxLength != nil {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "MinLength and MaxLength are for a flow, want nil")
	}
	rows, dim := data.Dims()
	var condition []float64
	if o.Conditions != nil {
		if err := check.Matrix(pkg, "Conditions", o.Conditions); err != nil {
			return nil, err
		}
		count, width := o.Conditions.Dims()
		if err := check.Len(pkg, "Conditions", count, rows); err != nil {
			return nil, err
		}
		condition = make([]float64, width)
	}
	inputs := 2*dim + len(condition)
	if err := check.Limit(pkg, "the network and its batch", maxElements, o.Hidden+o.Batch, inputs+len(alphaBar)); err != nil {
		return nil, err
	}

	t := &TimeNetwork{dim: dim, alphaBar: alphaBar, network: nn.NewMLP[float32](nn.SiLU, inputs, o.Hidden, o.Hidden, len(alphaBar))}
	rng := parallel.NewSeed(o.Src).Stream(0)
	t.network.InitUniform(rng)
	tape, batch, steps, x := t.network.NewTape(o.Batch), linalg.NewMatrix[float32](o.Batch, inputs), make([]int, o.Batch), make([]float64, dim)
	err = o.fit(ctx, t.network, 0, func(gradient []float32) error {
		for r := range steps {
			row := rng.IntN(rows)
			steps[r] = rng.IntN(len(alphaBar))
			linalg.Scale(x, math.Sqrt(alphaBar[steps[r]]), mat.Row(x, row, data))
			addNoise(x, math.Sqrt(1-alphaBar[steps[r]]), rng)
			if condition != nil {
				mat.Row(condition, row, o.Conditions)
			}
			timeFeatures(batch.Row(r), x, condition)
		}
		logits := tape.Forward(batch)
		for r, step := range steps {
			crossEntropySlope(logits.Row(r), step, 1/float32(o.Batch))
		}
		tape.Backward(logits, gradient, linalg.Matrix[float32]{})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func timeFeatures(dst []float32, x, condition []float64) {
	for i, value := range x {
		dst[i], dst[len(x)+i] = float32(value), float32(value*value)
	}
	for i, value := range condition {
		dst[2*len(x)+i] = float32(value)
	}
}

// crossEntropySlope replaces logits with the derivative of −weight·log softmax[label].
func crossEntropySlope(logits []float32, label int, weight float32) {
	linalg.Softmax(logits, logits)
	logits[label]--
	linalg.Scale(logits, weight, logits)
}

func (t *TimeNetwork) ready() error {
	if t == nil || t.network == nil {
		return notMade("TrainTimeNetwork or UnmarshalBinary")
	}
	return nil
}

// Given returns the predictor for one condition. A network that was trained with
// [TrainOptions.Conditions] cannot predict without one.
func (t *TimeNetwork) Given(condition []float64) (*TimeNetwork, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	if err := cmp.Or(check.Len(pkg, "condition", len(condition), t.network.Inputs()-2*t.dim), check.Each(pkg, "condition", condition, check.Finite)); err != nil {
		return nil, err
	}
	return &TimeNetwork{t.dim, t.alphaBar, t.network, slices.Clone(condition)}, nil
}

// AlphaBar implements [TimePredictor].
func (t *TimeNetwork) AlphaBar() []float64 {
	if t == nil {
		return nil
	}
	return slices.Clone(t.alphaBar)
}

// forward visits x in blocks of rows, with their logits.
func (t *TimeNetwork) forward(dst, x *mat.Dense, outputs int, visit func(top int, logits linalg.Matrix[float32], tape *nn.Tape[float32])) error {
	err := cmp.Or(checkBatch(dst, x, outputs, t.dim), check.Len(pkg, "the condition from Given", len(t.condition), t.network.Inputs()-2*t.dim))
	if err != nil {
		return err
	}
	rows, _ := x.Dims()
	block := min(rows, 64)
	tape, inputs := t.network.NewTape(block), linalg.NewMatrix[float32](block, t.network.Inputs())
	for top := 0; top < rows; top += block {
		inputs = inputs.RowRange(0, min(block, rows-top))
		for r := range inputs.Rows {
			timeFeatures(inputs.Row(r), x.RawRowView(top+r), t.condition)
		}
		visit(top, tape.Forward(inputs), tape)
	}
	return checkOutput("the time network's output", dst)
}

// LogPosterior implements [TimePredictor].
func (t *TimeNetwork) LogPosterior(dst, x *mat.Dense) error {
	if err := t.ready(); err != nil {
		return err
	}
	return t.forward(dst, x, len(t.alphaBar), func(top int, logits linalg.Matrix[float32], _ *nn.Tape[float32]) {
		for r := range logits.Rows {
			linalg.Widen(dst.RawRowView(top+r), logits.Row(r), float64(linalg.LogSumExp(logits.Row(r))), 1)
		}
	})
}

// LinkedScore implements [TimePredictor], by backpropagation to the input.
func (t *TimeNetwork) LinkedScore(dst, x *mat.Dense, step int) error {
	if err := t.ready(); err != nil {
		return err
	}
	if err := check.Within(pkg, "step", step, 0, len(t.alphaBar)-1); err != nil {
		return err
	}
	return t.forward(dst, x, t.dim, func(top int, logits linalg.Matrix[float32], tape *nn.Tape[float32]) {
		for r := range logits.Rows {
			crossEntropySlope(logits.Row(r), step, -1)
		}
		slopes := linalg.NewMatrix[float32](logits.Rows, t.network.Inputs())
		tape.Backward(logits, nil, slopes)
		for r := range logits.Rows {
			out, slope := dst.RawRowView(top+r), slopes.Row(r)
			for i, value := range x.RawRowView(top + r) {
				out[i] = float64(slope[i]) + 2*value*float64(slope[t.dim+i])
			}
		}
	})
}

// MarshalBinary stores the network, its grid and any condition.
func (t *TimeNetwork) MarshalBinary() ([]byte, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	w := codec.NewWriter(timeNetworkKind, 1)
	w.Int(t.dim)
	codec.WriteSlice(w, t.alphaBar)
	codec.WriteSlice(w, t.condition)
	t.network.Write(w)
	return w.Finish(), nil
}

// UnmarshalBinary restores what [TimeNetwork.MarshalBinary] stored.
func (t *TimeNetwork) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "the receiver", t); err != nil {
		return err
	}
	r := codec.NewReader(data, timeNetworkKind, 1)
	read := TimeNetwork{dim: r.Int(), alphaBar: codec.ReadSlice[float64](r), condition: codec.ReadSlice[float64](r), network: nn.ReadMLP[float32](r)}
	if r.Err() == nil {
		schedule := slices.Clone(read.alphaBar)
		slices.Reverse(schedule)
		err := cmp.Or(checkSchedule(schedule), check.Len(pkg, "the grid", len(schedule), read.network.Outputs()),
			check.Within(pkg, "the dimension", read.dim, 1, read.network.Inputs()/2))
		if err == nil && len(read.condition) > 0 {
			_, err = read.Given(read.condition)
		}
		if err != nil {
			r.Failf("%v", err)
		}
	}
	if err := r.Close(); err != nil {
		return err
	}
	*t = read
	return nil
}
