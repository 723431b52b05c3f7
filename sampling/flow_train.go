package sampling

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	// lastBirth keeps training away from s = 1, where the loss's weight is unbounded.
	lastBirth = 0.999

	// passGaps is about how many gaps go through the network together.
	passGaps = 256
)

// TrainFlow fits a [FlowNetwork] to sequences by minimizing [Flow.Loss]. symbols
// is the size of the alphabet, or 0 for plain vectors. Vectors should have about
// unit scale. If opts is nil, defaults are used.
func TrainFlow(ctx context.Context, data []Sequence, symbols int, opts *TrainOptions) (*FlowNetwork, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o, err := opts.resolve(2500, 32, 64)
	if err != nil {
		return nil, err
	}
	n, err := newFlowNetwork(data, symbols, o)
	if err != nil {
		return nil, err
	}
	rng := parallel.NewSeed(o.Src).Stream(0)
	n.network.InitUniform(rng)

	// The network starts as the exact model of lengths with independent symbols.
	weights, biases := n.network.Layer(n.network.Layers() - 1)
	clear(weights.Data[:weights.Rows*weights.Cols])
	clear(biases)
	for symbol, share := range n.elements.symbolShares(data) {
		biases[1+symbol] = float32(math.Log(share))
	}

	pass, lastTime := n.newPass(), 1.0
	if n.elements.Dim == 0 {
		lastTime = lastBirth
	}
	var pending []thinning
	err = o.fit(ctx, n.network, 10, func(gradient []float32) error {
		for k := range o.Batch {
			th := n.elements.thin(data[rng.IntN(len(data))], lastTime*(float64(k)+rng.Float64())/float64(o.Batch), rng)
			pass.add(th.state, th.time, th.birth)
			if pending = append(pending, th); len(pass.rows) >= passGaps*n.inputs() || k == o.Batch-1 {
				pass.backward(pending, gradient, 1/float32(o.Batch))
				if pending = pending[:0]; ctx.Err() != nil {
					break
				}
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

func newFlowNetwork(data []Sequence, symbols int, o TrainOptions) (*FlowNetwork, error) {
	if o.Conditions != nil {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Conditions are for a time network, want nil")
	}
	n := &FlowNetwork{elements: Flow{Symbols: symbols}}
	shortest, longest := math.MaxInt, 0
	for _, s := range data {
		if len(s.Vectors) > 0 && n.elements.Dim == 0 {
			n.elements.Dim = len(s.Vectors[0])
		}
		shortest, longest = min(shortest, s.Len()), max(longest, s.Len())
		n.scale += 1.11 * float64(s.Len()) / float64(len(data))
	}
	least, most := valueOr(o.MinLength, shortest), valueOr(o.MaxLength, longest)
	if err := cmp.Or(n.elements.checkData(data), n.elements.checkElements(),
		check.Within(pkg, "MinLength", least, 0, shortest), check.Within(pkg, "MaxLength", most, longest, maxLength)); err != nil {
		return nil, err
	}
	if err := check.Limit(pkg, "the network and its batch", maxElements, o.Hidden+passGaps+longest, n.inputs()+n.outputs()); err != nil {
		return nil, err
	}
	n.scale, n.lengths = max(n.scale, 1), make([]float64, most+1)
	linalg.Fill(n.lengths[least:], 0.5)
	for _, s := range data {
		n.lengths[s.Len()]++
	}
	n.prior, n.network = newLengthPrior(n.lengths), nn.NewMLP[float32](nn.SiLU, n.inputs(), o.Hidden, o.Hidden, n.outputs())
	return n, nil
}

// backward adds to gradient that of weight times the loss of the thinnings, whose
// states have been added to the pass.
func (p *flowPass) backward(thinnings []thinning, gradient []float32, weight float32) {
	outputs, top := p.forward(), 0
	slope := make([]float32, p.outputs())
	for _, th := range thinnings {
		missing, base := th.missing, p.baseRate(th.state.Len(), th.birth)
		for gap := range th.state.Len() + 1 {
			row, count := outputs.Row(top+gap), 0
			for count < len(missing) && missing[count].gap == gap {
				count++
			}
			clear(slope)
			if th.birth < lastBirth {
				p.birthSlope(slope, row, missing[:count], base, th.birth)
			}
			if missing = missing[count:]; gap < len(th.velocities) {
				at := len(row) - p.elements.Dim
				for d, target := range th.velocities[gap] {
					slope[at+d] = 2 * (row[at+d] - float32(target))
				}
			}
			linalg.Scale(row, weight, slope)
		}
		top += th.state.Len() + 1
	}
	p.tape.Backward(outputs, gradient, linalg.Matrix[float32]{})
}

// birthSlope sets the derivative of one gap's loss of births by its outputs.
func (p *flowPass) birthSlope(slope, outputs []float32, missing []birth, base, s float64) {
	speed := p.elements.birthSpeed()
	each := float32(speed / (1 - s))
	slope[0] = float32(speed*base*math.Exp(float64(outputs[0]))) - each*float32(len(missing))
	if len(missing) == 0 {
		return
	}
	logits, means, logDeviations, _ := p.parts(outputs)
	byLogit, byMean, byLogDeviation, _ := p.parts(slope)
	linalg.Softmax(logits, logits)
	linalg.Scale(byLogit, each*float32(len(missing)), logits)
	for _, e := range missing {
		byLogit[e.symbol] -= each
		for d, value := range e.vector {
			at := e.symbol*p.elements.Dim + d
			precision := float32(math.Exp(-float64(logDeviations[at])))
			z := (float32(value) - means[at]) * precision
			byMean[at] -= each * z * precision
			byLogDeviation[at] += each * (1 - z*z)
		}
	}
}
