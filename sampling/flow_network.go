package sampling

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
)

const (
	flowNetworkKind = "sampling.FlowNetwork"
	neighbors       = 3 // on each side of a gap
	placeFeatures   = 7
)

// A FlowNetwork is a small trained model for a [Flow]. One network, shared by all
// gaps, sees three elements on each side, the counts of the symbols and the
// gap's place, and corrects the exact rates of the training lengths. It learns
// local patterns and composition, not structure at a distance. It is safe for
// concurrent use, except for UnmarshalBinary.
//
// The network's outputs for a gap are the logarithm of the correction, the logits
// of the symbols, the means and then the log deviations of a new vector for each
// symbol, and the velocity of the element after the gap.
type FlowNetwork struct {
	elements Flow      // with no model
	lengths  []float64 // the weight of each
	scale    float64   // a typical length
	prior    lengthPrior
	network  *nn.MLP[float32]
}

func (n *FlowNetwork) inputs() int {
	kinds, dim := n.elements.kinds(), n.elements.Dim
	return 2*neighbors*(kinds+1+dim) + kinds + placeFeatures + dim + min(dim, 1)
}

func (n *FlowNetwork) outputs() int {
	return 1 + n.elements.kinds()*(1+2*n.elements.Dim) + n.elements.Dim
}

// parts divides a gap's outputs after the first.
func (n *FlowNetwork) parts(row []float32) (logits, means, logDeviations, velocity []float32) {
	kinds, width := n.elements.kinds(), n.elements.kinds()*n.elements.Dim
	return row[1:][:kinds], row[1+kinds:][:width], row[1+kinds+width:][:width], row[1+kinds+2*width:]
}

// A flowPass runs the network on the gaps of several states at once.
type flowPass struct {
	*FlowNetwork
	tape    *nn.Tape[float32]
	rows    []float32
	scratch []float64
}

func (n *FlowNetwork) newPass() *flowPass {
	return &flowPass{FlowNetwork: n, tape: n.network.NewTape(1), scratch: make([]float64, len(n.lengths))}
}

// add appends the features of each gap of a state.
func (p *flowPass) add(state Sequence, t, s float64) {
	kinds, dim, length, width := p.elements.kinds(), p.elements.Dim, state.Len(), p.inputs()
	start := len(p.rows)
	p.rows = slices.Grow(p.rows, (length+1)*width)[:start+(length+1)*width]
	clear(p.rows[start:])

	// The features of the whole state come first, and are the same for every gap.
	whole := p.rows[start:][:kinds+dim+min(dim, 1)]
	for i := range length {
		whole[state.symbol(i)] += float32(min(5, kinds)) / float32(length+2)
		for d := range dim {
			whole[kinds+d] += float32(state.Vectors[i][d]) / float32(length)
		}
	}
	if dim > 0 {
		whole[kinds+dim] = float32(t)
	}
	n, expected := float64(length), p.scale*(s+0.035)
	for gap := range length + 1 {
		row, g := p.rows[start+gap*width:][:width], float64(gap)
		row = row[copy(row, whole):]
		for i, value := range [placeFeatures]float64{
			s, n / p.scale, math.Log1p(n) / 3, (g + 0.5) / (n + 1),
			min((n+1)/expected, 4), min(2*g/expected, 2), min(2*(n-g)/expected, 2),
		} {
			row[i] = float32(value)
		}
		for k := range 2 * neighbors {
			slot, i := row[placeFeatures+k*(kinds+1+dim):], gap-neighbors+k
			if i < 0 || i >= length {
				slot[kinds] = 1
				continue
			}
			slot[state.symbol(i)] = 1
			for d := range dim {
				slot[kinds+1+d] = float32(state.Vectors[i][d])
			}
		}
	}
}

// forward returns the outputs for the gaps added since the last call.
func (p *flowPass) forward() linalg.Matrix[float32] {
	inputs := linalg.RowMajor(len(p.rows)/p.inputs(), p.inputs(), p.rows)
	p.rows = p.rows[:0]
	return p.tape.Forward(inputs)
}

// baseRate is the rate of each gap before the network's correction.
func (p *flowPass) baseRate(length int, s float64) float64 {
	return p.prior.rate(length, s, p.scratch) / float64(length+1)
}

// Flow returns the network as a model to sample from and to score.
func (n *FlowNetwork) Flow() Flow {
	if n == nil || n.network == nil {
		return Flow{}
	}
	frozen := *n
	passes := &sync.Pool{New: func() any { return frozen.newPass() }}
	return n.elements.builtIn(func(batch []FlowQuery) {
		p := passes.Get().(*flowPass)
		defer passes.Put(p)
		for _, q := range batch {
			p.answer(q)
		}
	})
}

func (p *flowPass) answer(q FlowQuery) {
	p.add(q.State, q.Time, q.Birth)
	outputs, base := p.forward(), p.baseRate(q.State.Len(), q.Birth)
	for gap := range q.Rate {
		logits, means, logDeviations, velocity := p.parts(outputs.Row(gap))
		if base > 0 {
			q.Rate[gap] = base * math.Exp(float64(outputs.At(gap, 0)))
		}
		if p.elements.Symbols > 0 {
			softmax{float64(linalg.Max(logits)), 1}.weigh(q.Weight[gap], logits)
		}
		if p.elements.Dim > 0 {
			linalg.Widen(q.Mean[gap], means, 0, 1)
			softmax{0, 1}.weigh(q.StdDev[gap], logDeviations)
		}
		if gap < len(q.Velocity) {
			linalg.Widen(q.Velocity[gap], velocity, 0, 1)
		}
	}
}

// MarshalBinary stores the network and its distribution of lengths.
func (n *FlowNetwork) MarshalBinary() ([]byte, error) {
	if n == nil || n.network == nil {
		return nil, notMade("TrainFlow or UnmarshalBinary")
	}
	w := codec.NewWriter(flowNetworkKind, 1)
	w.Int(n.elements.Symbols)
	w.Int(n.elements.Dim)
	codec.WriteSlice(w, n.lengths)
	w.Float64(n.scale)
	n.network.Write(w)
	return w.Finish(), nil
}

// UnmarshalBinary restores what [FlowNetwork.MarshalBinary] stored.
func (n *FlowNetwork) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "the receiver", n); err != nil {
		return err
	}
	r := codec.NewReader(data, flowNetworkKind, 1)
	read := FlowNetwork{elements: Flow{Symbols: r.Int(), Dim: r.Int()}, lengths: codec.ReadSlice[float64](r), scale: r.Float64(), network: nn.ReadMLP[float32](r)}
	if r.Err() == nil {
		if err := cmp.Or(read.elements.checkElements(), checkWeights("lengths", read.lengths), check.AtLeast(pkg, "the scale", read.scale, 1),
			check.Limit(pkg, "lengths", maxLength+1, len(read.lengths)),
			check.Len(pkg, "the inputs", read.network.Inputs(), read.inputs()), check.Len(pkg, "the outputs", read.network.Outputs(), read.outputs())); err != nil {
			r.Failf("%v", err)
		}
	}
	if err := r.Close(); err != nil {
		return err
	}
	read.prior = newLengthPrior(read.lengths)
	*n = read
	return nil
}
