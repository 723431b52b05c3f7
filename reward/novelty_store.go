package reward

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
)

const noveltyKind = "reward.Novelty"

// MarshalBinary saves everything, so that a restored Novelty goes on identically.
func (n *Novelty) MarshalBinary() ([]byte, error) {
	if err := n.ready(); err != nil {
		return nil, err
	}
	w := codec.NewWriter(noveltyKind, 1)
	for _, list := range [][]float64{n.mean, n.gain, n.tried, n.heldOut, n.returns.byEnvironment} {
		codec.WriteSlice(w, list)
	}
	for _, x := range []float64{n.bandwidth, n.returns.discount, n.returns.count, n.returns.mean, n.returns.squares} {
		w.Float64(x)
	}
	w.Bool(n.clip)
	n.target.Write(w)
	n.predictor.network().Write(w)
	n.predictor.write(w)
	return w.Finish(), nil
}

func (p *networkPredictor) write(w *codec.Writer) {
	w.Bool(false)
	w.Float64(p.rate)
	p.adam.Write(w)
}

func (p *ridgePredictor) write(w *codec.Writer) {
	w.Bool(true)
	codec.WriteSlice(w, p.inverse.Data)
	codec.WriteSlice(w, p.weights.Data)
}

// UnmarshalBinary restores what [Novelty.MarshalBinary] saved.
func (n *Novelty) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "the Novelty", n); err != nil {
		return err
	}
	r, in := codec.NewReader(data, noveltyKind, 1), Novelty{spaces: new(sync.Pool)}
	for _, list := range []*[]float64{&in.mean, &in.gain, &in.tried, &in.heldOut, &in.returns.byEnvironment} {
		*list = readFinite(r)
	}
	for _, x := range []*float64{&in.bandwidth, &in.returns.discount, &in.returns.count, &in.returns.mean, &in.returns.squares} {
		if *x = r.Float64(); !(*x >= 0 && *x <= 1e300) {
			r.Failf("a setting or a running sum is %v", *x)
		}
	}
	in.clip, in.target = r.Bool(), nn.ReadMLP[float64](r)
	if net := nn.ReadMLP[float64](r); r.Err() == nil {
		width := len(in.mean)
		if len(in.gain) != width || in.target.Inputs() != width || net.Inputs() != width || len(in.tried) != len(in.heldOut) {
			r.Failf("the parts have different sizes")
		}
		if in.returns.discount > 1 || in.returns.mean > 1e150 || floats.Norm(in.returns.byEnvironment, math.Inf(1)) > 1e150 || slices.Contains(in.gain, 0) {
			r.Failf("the returns or the scaling are out of range")
		}
		in.predictor = readPredictor(r, net, in.target.Outputs())
	}
	if err := r.Close(); err != nil {
		return err
	}
	*n = in
	return nil
}

func readPredictor(r *codec.Reader, net *nn.MLP[float64], outputs int) predictor {
	if isRidge := r.Bool(); !isRidge {
		p := &networkPredictor{net: net, rate: r.Float64(), adam: nn.ReadAdam[float64](r, len(net.Params))}
		if net.Outputs() != outputs || !(p.rate > 0 && p.rate <= 1) {
			r.Failf("the predictor does not match its target")
		}
		return p
	}
	features, inverse, weights := net.Outputs(), readFinite(r), readFinite(r)
	if features > maxFeatures || outputs > maxOutputs || len(inverse) != features*features || len(weights) != features*outputs {
		r.Failf("the predictor does not match its features")
		return nil
	}
	p := newRidgePredictor(net, outputs, 1)
	copy(p.inverse.Data, inverse)
	copy(p.weights.Data, weights)
	return p
}

func readFinite(r *codec.Reader) []float64 {
	values := codec.ReadSlice[float64](r)
	if !linalg.AllFinite(values) {
		r.Failf("a number is not finite")
	}
	return values
}
