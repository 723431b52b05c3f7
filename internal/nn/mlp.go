package nn

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
)

// An Activation follows every layer but the last. Its values are stored.
type Activation int

// The activations.
const (
	SiLU Activation = iota
	ReLU
)

// An MLP is a stack of dense layers. Any number of [Tape]s may run it at once
// while nobody changes Params.
type MLP[T linalg.Float] struct {
	// Params holds, for each layer in turn, its weights (inputs × outputs, by
	// rows) and then its biases. A gradient has the same layout.
	Params []T

	sizes      []int
	activation Activation
}

// ParamCount returns how many parameters a network of these widths has.
func ParamCount(sizes ...int) int {
	count := 0
	for i, outputs := range sizes[1:] {
		count += (sizes[i] + 1) * outputs
	}
	return count
}

// NewMLP returns a network whose parameters are all zero. Sizes are the widths
// of the input, of each hidden layer and of the output.
func NewMLP[T linalg.Float](activation Activation, sizes ...int) *MLP[T] {
	return View(linalg.Aligned[T](ParamCount(sizes...)), activation, sizes...)
}

// View returns a network whose parameters are the start of params, so that
// several networks can share one vector and one optimizer.
func View[T linalg.Float](params []T, activation Activation, sizes ...int) *MLP[T] {
	count := ParamCount(sizes...)
	return &MLP[T]{params[:count:count], slices.Clone(sizes), activation}
}

// Clone returns a copy that shares nothing that can change.
func (m *MLP[T]) Clone() *MLP[T] {
	c := NewMLP[T](m.activation, m.sizes...)
	copy(c.Params, m.Params)
	return c
}

// Sizes returns the widths of the input and of each layer. Do not change them.
func (m *MLP[T]) Sizes() []int { return m.sizes }

// Inputs returns the width of the input.
func (m *MLP[T]) Inputs() int { return m.sizes[0] }

// Outputs returns the width of the output.
func (m *MLP[T]) Outputs() int { return m.sizes[m.Layers()] }

// Layers returns the number of weight matrices.
func (m *MLP[T]) Layers() int { return len(m.sizes) - 1 }

// Layer views the parameters of layer i, which maps x to x*weights + biases.
func (m *MLP[T]) Layer(i int) (weights linalg.Matrix[T], biases []T) { return m.layerOf(m.Params, i) }

func (m *MLP[T]) layerOf(params []T, i int) (weights linalg.Matrix[T], biases []T) {
	inputs, outputs := m.sizes[i], m.sizes[i+1]
	params = params[ParamCount(m.sizes[:i+1]...):]
	return linalg.RowMajor(inputs, outputs, params), params[inputs*outputs:][:outputs]
}

// InitUniform draws weights and biases uniformly from ±1/√inputs.
func (m *MLP[T]) InitUniform(rng *rand.Rand) {
	for i := range m.Layers() {
		weights, biases := m.Layer(i)
		bound := 1 / math.Sqrt(float64(weights.Rows))
		for _, values := range [][]T{weights.Data, biases} {
			for j := range values {
				values[j] = T(bound * (2*rng.Float64() - 1))
			}
		}
	}
}

// InitHe draws weights from N(0, 2/inputs), those of the last layer from
// N(0, 1/inputs), and zeroes the biases.
func (m *MLP[T]) InitHe(rng *rand.Rand) {
	for i := range m.Layers() {
		weights, biases := m.Layer(i)
		variance := 2 / float64(weights.Rows)
		if i == m.Layers()-1 {
			variance /= 2
		}
		for j := range weights.Data {
			weights.Data[j] = T(math.Sqrt(variance) * rng.NormFloat64())
		}
		clear(biases)
	}
}
