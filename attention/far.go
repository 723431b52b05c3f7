package attention

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// A farState summarizes the tokens that have left a [HybridCache]'s slots: their
// decayed count, means and spread, and a linear map from centered keys to
// centered values.
type farState struct {
	numbers                       []float64 // all that follow, with the count first
	keyMean, valueMean, keySpread []float64
	matrix                        linalg.Matrix[float64]

	key, value, direction []float64 // scratch
}

func farStateSize(keyWidth, valueWidth int) int {
	return 1 + 2*keyWidth + valueWidth + keyWidth*valueWidth
}

func newFarState(keyWidth, valueWidth int) farState {
	numbers := make([]float64, farStateSize(keyWidth, valueWidth))
	rest := numbers[1:]
	take := func(n int) (taken []float64) {
		taken, rest = rest[:n], rest[n:]
		return taken
	}
	return farState{
		numbers: numbers, keyMean: take(keyWidth), valueMean: take(valueWidth), keySpread: take(keyWidth),
		matrix: linalg.RowMajor(keyWidth, valueWidth, take(keyWidth*valueWidth)),
		key:    make([]float64, keyWidth), value: make([]float64, valueWidth), direction: make([]float64, keyWidth+1),
	}
}

func (f *farState) count() float64 { return f.numbers[0] }

func (f *farState) write(key, value []float64, rule Rule, decay, strength float64) {
	f.numbers[0] = decay*f.count() + 1
	step := 1 / f.count()
	for c, x := range key {
		before := x - f.keyMean[c]
		f.keyMean[c] += step * before
		f.key[c] = x - f.keyMean[c]
		f.keySpread[c] = decay*f.keySpread[c] + before*f.key[c]
	}
	for c, x := range value {
		f.valueMean[c] += step * (x - f.valueMean[c])
		f.value[c] = x - f.valueMean[c]
	}
	normalize(f.key, f.key)
	if rule == Accumulate {
		strength = 1
	}
	writeState(f.matrix, f.key, f.value, rule, decay, strength)
}

// shareFeatures is the number of inputs to the model of the state's share.
const shareFeatures = 5

// features describes the far tokens' LSE by their count and by the mean and the
// spread of their scores, beside the LSE of the slots.
func (f *farState) features(query []float64, scale, lse float64) [shareFeatures]float64 {
	var spread float64
	for c, x := range query {
		spread += x * x * f.keySpread[c]
	}
	return [...]float64{1, math.Log(f.count()), scale * linalg.Dot(query, f.keyMean), scale * math.Sqrt(max(spread, 0)/f.count()), lse}
}

// gain is what the matrix is multiplied by when read.
func (f *farState) gain(rule Rule) float64 {
	if rule == Accumulate {
		return 1 / f.count()
	}
	return 1
}

// read writes the state's answer to a query.
func (f *farState) read(dst, query []float64, rule Rule, readout []float64) {
	setDirection(f.direction, query)
	f.correction(dst, f.direction, rule, readout)
	linalg.Axpy(1, f.valueMean, dst)
}

// correction writes the part of the answer that is linear in the read-out.
func (f *farState) correction(dst, direction []float64, rule Rule, readout []float64) {
	linalg.Gemv(f.key, linalg.RowMajor(len(f.key), len(direction), readout), direction)
	linalg.GemmInPlace(f.gain(rule), linalg.RowMajor(1, len(f.key), f.key), f.matrix, 0, linalg.RowMajor(1, len(dst), dst))
}

// setDirection writes the unit query, then 1.
func setDirection(dst, query []float64) {
	normalize(dst[:len(query)], query)
	dst[len(query)] = 1
}
