package nn

import (
	"slices"

	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
)

// These layouts are part of the stored formats of several packages, and so cannot change.

// Write appends the network to a frame.
func (m *MLP[T]) Write(w *codec.Writer) {
	w.Int(int(m.activation))
	w.Ints(m.sizes)
	codec.WriteSlice(w, m.Params)
}

// ReadMLP reads what [MLP.Write] wrote. After a fault, which r records, it returns nil.
func ReadMLP[T linalg.Float](r *codec.Reader) *MLP[T] {
	activation, sizes, params := Activation(r.Int()), r.Ints(), codec.ReadSlice[T](r)
	count := 0.0 // exact wherever it can equal a length, and cannot overflow
	for i := 1; i < len(sizes); i++ {
		count += (float64(sizes[i-1]) + 1) * float64(sizes[i])
	}
	switch {
	case activation != SiLU && activation != ReLU:
		r.Failf("unknown activation %d", activation)
	case len(sizes) < 2 || slices.Min(sizes) < 1 || count != float64(len(params)):
		r.Failf("a network's widths do not match its %d parameters", len(params))
	case !linalg.AllFinite(params):
		r.Failf("a network's parameters are not finite")
	}
	if r.Err() != nil {
		return nil
	}
	return View(params, activation, sizes...).Clone()
}

// Write appends the optimizer's settings and state to a frame.
func (a *Adam[T]) Write(w *codec.Writer) {
	for _, x := range []float64{a.Beta1, a.Beta2, a.Epsilon, a.WeightDecay, a.Clip} {
		w.Float64(x)
	}
	w.Int64(a.steps)
	codec.WriteSlice(w, a.mean)
	codec.WriteSlice(w, a.square)
}

// ReadAdam reads what [Adam.Write] wrote for count parameters. After a fault,
// which r records, it returns nil.
func ReadAdam[T linalg.Float](r *codec.Reader, count int) *Adam[T] {
	a := &Adam[T]{r.Float64(), r.Float64(), r.Float64(), r.Float64(), r.Float64(), r.Int64(), codec.ReadSlice[T](r), codec.ReadSlice[T](r)}
	settings := []float64{a.Beta1, a.Beta2, a.Epsilon, a.WeightDecay, a.Clip}
	switch {
	case !linalg.AllFinite(settings) || slices.Min(settings) < 0 || max(a.Beta1, a.Beta2) >= 1 || a.Epsilon == 0 || a.steps < 0 || a.steps > 1<<62:
		r.Failf("an optimizer's settings are out of range")
	case len(a.mean) != count || len(a.square) != count:
		r.Failf("an optimizer does not match its %d parameters", count)
	case !linalg.AllFinite(a.mean) || !linalg.AllFinite(a.square) || count > 0 && slices.Min(a.square) < 0:
		r.Failf("an optimizer's moments are out of range")
	}
	if r.Err() != nil {
		return nil
	}
	return a
}
