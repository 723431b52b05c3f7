package nn

import "github.com/quoin/quoin/internal/linalg"

// A Tape runs a network on a batch and remembers what backpropagation needs.
// It is not safe for concurrent use.
type Tape[T linalg.Float] struct {
	net    *MLP[T]
	input  linalg.Matrix[T]
	values [][]T // the output of each layer
	slopes [][]T // the activation's derivative, in each hidden layer
	shared *backSpace[T]
}

// backSpace is what Backward needs only while it runs.
type backSpace[T linalg.Float] struct {
	adjoints   [2][]T
	one        []T
	transposed []T // each layer's weights, laid out like Params
	current    bool
}

// NewTape returns a tape with room for a batch of rows. A larger batch makes it grow.
func (m *MLP[T]) NewTape(rows int) *Tape[T] { return m.NewTapes(1, rows)[0] }

// NewTapes returns tapes for a network that is applied several times before
// any gradient is known, as in a recurrence. They share scratch space, so one
// goroutine must run them all.
func (m *MLP[T]) NewTapes(count, rows int) []*Tape[T] {
	shared := &backSpace[T]{one: []T{1}}
	tapes := make([]*Tape[T], count)
	for i := range tapes {
		tapes[i] = &Tape[T]{net: m, values: make([][]T, m.Layers()), slopes: make([][]T, m.Layers()-1), shared: shared}
		for layer, width := range m.sizes[1:] {
			reserve(&tapes[i].values[layer], rows*width)
		}
	}
	return tapes
}

func reserve[T linalg.Float](buffer *[]T, n int) []T {
	if len(*buffer) < n {
		*buffer = linalg.Aligned[T](n)
	}
	return (*buffer)[:n]
}

// Forward returns the network's output for each row of x. The result belongs to
// the tape until the next Forward; the caller may overwrite it, for instance
// with the adjoints for Backward. x must not change before Backward.
func (t *Tape[T]) Forward(x linalg.Matrix[T]) linalg.Matrix[T] {
	t.input, t.shared.current = x, false
	for i := range t.values {
		weights, biases := t.net.Layer(i)
		out := linalg.RowMajor(x.Rows, weights.Cols, reserve(&t.values[i], x.Rows*weights.Cols))
		for filled := copy(out.Data, biases); filled < len(out.Data); filled *= 2 {
			copy(out.Data[filled:], out.Data[:filled])
		}
		linalg.Gemm(1, x, weights, 1, out, 1)
		if i < len(t.slopes) {
			if slopes := reserve(&t.slopes[i], len(out.Data)); t.net.activation == ReLU {
				linalg.ReLU(out.Data, slopes)
			} else {
				linalg.SiLU(out.Data, slopes)
			}
		}
		x = out
	}
	return x
}

// Backward takes dOut, the derivative of a loss by the last Forward's output,
// whose rows must be dense. It adds the derivative by the parameters to
// gradient, unless that is nil, and sets dIn to the derivative by the input,
// unless dIn is the zero Matrix. Params must not have changed since Forward.
func (t *Tape[T]) Backward(dOut linalg.Matrix[T], gradient []T, dIn linalg.Matrix[T]) {
	rows := t.input.Rows
	if rows == 0 {
		return
	}
	t.transpose()
	for i := t.net.Layers() - 1; i >= 0; i-- {
		x := t.input
		if i > 0 {
			x = linalg.RowMajor(rows, t.net.sizes[i], t.values[i-1])
		}
		if gradient != nil {
			dWeights, dBiases := t.net.layerOf(gradient, i)
			ones := linalg.Matrix[T]{Rows: 1, Cols: rows, Data: t.shared.one}
			linalg.Gemm(1, x.T(), dOut, 1, dWeights, 1)
			linalg.GemmInPlace(1, ones, dOut, 1, linalg.RowMajor(1, len(dBiases), dBiases))
		}
		if i > 0 {
			dx := linalg.RowMajor(rows, x.Cols, reserve(&t.shared.adjoints[i%2], rows*x.Cols))
			linalg.Gemm(1, dOut, t.transposed(i), 0, dx, 1)
			linalg.Mul(dx.Data, dx.Data, t.slopes[i-1][:len(dx.Data)])
			dOut = dx
		} else if dIn.Data != nil {
			linalg.Gemm(1, dOut, t.transposed(0), 0, dIn, 1)
		}
	}
}

// transpose lays the weights out for Backward, once for all the tapes of a recurrence.
func (t *Tape[T]) transpose() {
	if t.shared.current {
		return
	}
	reserve(&t.shared.transposed, len(t.net.Params))
	for i := range t.values {
		weights, _ := t.net.Layer(i)
		linalg.Copy(t.transposed(i), weights.T())
	}
	t.shared.current = true
}

func (t *Tape[T]) transposed(layer int) linalg.Matrix[T] {
	space, _ := t.net.layerOf(t.shared.transposed, layer)
	return linalg.RowMajor(space.Cols, space.Rows, space.Data)
}
