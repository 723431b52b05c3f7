package reward

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/numeric"
)

// A networkPredictor takes a step of Adam on the mean energy of each batch.
type networkPredictor struct {
	net      *nn.MLP[float64]
	adam     *nn.Adam[float64]
	rate     float64
	gradient []float64
}

func (p *networkPredictor) network() *nn.MLP[float64] { return p.net }

func (p *networkPredictor) predict(w *workspace, inputs linalg.Matrix[float64]) linalg.Matrix[float64] {
	return w.predictor.Forward(inputs)
}

func (p *networkPredictor) observe(n *Novelty, w *workspace, energies []float64, inputs linalg.Matrix[float64]) error {
	if p.gradient == nil {
		p.gradient = linalg.Aligned[float64](len(p.net.Params))
	}
	clear(p.gradient)
	for top := 0; top < inputs.Rows; top += chunkRows {
		residuals := n.residuals(w, energies, inputs, top)
		linalg.Scale(residuals.Data, 2/float64(inputs.Rows*residuals.Cols), residuals.Data)
		w.predictor.Backward(residuals, p.gradient, linalg.Matrix[float64]{})
	}
	if !linalg.AllFinite(energies) || !p.adam.Step(p.net.Params, p.gradient, p.rate) {
		return diverged()
	}
	return nil
}

// A ridgePredictor is recursive least squares on fixed random features φ.
type ridgePredictor struct {
	layer   *nn.MLP[float64]
	inverse linalg.Matrix[float64] // of penalty·I + Σφφᵀ
	weights linalg.Matrix[float64] // features × outputs

	gains, overlaps linalg.Matrix[float64] // scratch, for a chunk
	column          []float64
}

func newRidgePredictor(layer *nn.MLP[float64], outputs int, penalty float64) *ridgePredictor {
	features := layer.Outputs()
	p := &ridgePredictor{layer: layer, inverse: linalg.NewMatrix[float64](features, features), weights: linalg.NewMatrix[float64](features, outputs)}
	for i := range features {
		p.inverse.Row(i)[i] = 1 / penalty
	}
	return p
}

func (p *ridgePredictor) network() *nn.MLP[float64] { return p.layer }

func (p *ridgePredictor) predict(w *workspace, inputs linalg.Matrix[float64]) linalg.Matrix[float64] {
	if w.outputs == nil {
		w.outputs, w.slopes = linalg.Aligned[float64](chunkRows*p.weights.Cols), linalg.Aligned[float64](chunkRows*p.weights.Rows)
	}
	w.features = w.predictor.Forward(inputs)
	linalg.ReLU(w.features.Data, w.slopes[:len(w.features.Data)])
	linalg.Scale(w.features.Data, math.Sqrt(2/float64(w.features.Cols)), w.features.Data)
	outputs := linalg.RowMajor(inputs.Rows, p.weights.Cols, w.outputs)
	linalg.Gemm(1, w.features, p.weights, 0, outputs, 1)
	return outputs
}

func (p *ridgePredictor) observe(n *Novelty, w *workspace, energies []float64, inputs linalg.Matrix[float64]) error {
	if energies != nil {
		if err := n.score(w, energies, inputs); err != nil {
			return err
		}
	}
	for top := 0; top < inputs.Rows; top += chunkRows {
		residuals := n.residuals(w, nil, inputs, top)
		p.update(w.features, residuals)
	}
	return nil
}

// update learns a chunk Φ at once. With P the inverse, LLᵀ = I + ΦPΦᵀ and G = L⁻¹ΦP,
// P loses GᵀG, which keeps it exactly symmetric, and the weights lose GᵀL⁻¹·residuals.
func (p *ridgePredictor) update(features, residuals linalg.Matrix[float64]) {
	if p.column == nil {
		p.gains, p.overlaps, p.column = linalg.NewMatrix[float64](chunkRows, features.Cols), linalg.NewMatrix[float64](chunkRows, chunkRows), make([]float64, chunkRows)
	}
	rows := features.Rows
	gains, factor := p.gains.RowRange(0, rows), p.overlaps.Slice(0, rows, 0, rows)
	if rows == 1 {
		linalg.Dots(gains, features, p.inverse)
	} else {
		linalg.Gemm(1, features, p.inverse, 0, gains, 1)
	}
	linalg.Dots(factor, gains, features)
	for i := range rows {
		factor.Row(i)[i]++
		// A pivot under 1 is rounding, which has used up all that is known along this row.
		if pivot := numeric.CholeskyColumn(factor, i, 1, p.column); !(pivot > 0.5 && pivot <= math.MaxFloat64) {
			clear(gains.Row(i))
			for below := i + 1; below < rows; below++ {
				factor.Row(below)[i] = 0
			}
			continue
		}
		for _, m := range [...]linalg.Matrix[float64]{gains, residuals} {
			for k, weight := range factor.Row(i)[:i] {
				linalg.Axpy(-weight, m.Row(k), m.Row(i))
			}
			linalg.Scale(m.Row(i), 1/factor.At(i, i), m.Row(i))
		}
	}
	if rows == 1 {
		for i, gain := range gains.Row(0) {
			linalg.Axpy(-gain, gains.Row(0), p.inverse.Row(i))
		}
	} else {
		linalg.Gemm(-1, gains.T(), gains, 1, p.inverse, 1)
	}
	linalg.Gemm(-1, gains.T(), residuals, 1, p.weights, 1)
}
