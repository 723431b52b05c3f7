package privacy

import (
	"math"
	"math/bits"

	"gonum.org/v1/gonum/mat"
)

// The Toeplitz counters add w = C⁻¹z to each step's sum and release the running
// total. C has real entries, so w is lifted to the integers:
//
//	p = Σ c[k]·w[t−k] over k ≥ 1,   w[t] = z[t] − round(p),   total += x[t] + w[t].
//
// Given the past, each output is then a discrete Gaussian about an integer, and
// floats touch nothing but noise. Products are wrapped in float64() to keep the
// compiler from fusing them, so that the bound on the rounding holds on every CPU.

// noiseBound is M, which the running sums of w exceed only on a 23σ event.
func noiseBound(mu float64) float64 { return (64 + mu) * noiseScale }

// buffered is the BLT counter: c[k] = Σ weight[j]·decay[j]^(k−1). Its memory is
// the noisy total (ints) and the buffers of each coordinate (floats). One more
// set of buffers, and two sums, follow the response to a unit impulse.
type buffered struct {
	horizon       int64
	decay, weight []float64
}

func newBuffered(horizon int64) buffered {
	p := bltParameters[max(2, bits.Len64(uint64(horizon-1)))]
	return buffered{horizon, p.decay, p.weight}
}

// geometricSum returns the sum of exp(k·logRatio) over 0 ≤ k < horizon − 1.
func (b buffered) geometricSum(logRatio float64) float64 {
	return math.Expm1(float64(b.horizon-1)*logRatio) / math.Expm1(logRatio)
}

func (b buffered) columnSquare() float64 {
	logs := make([]float64, len(b.decay))
	for j, decay := range b.decay {
		logs[j] = math.Log(decay)
	}
	sum := 1.0
	for i := range logs {
		for j := range logs {
			sum += b.weight[i] * b.weight[j] * b.geometricSum(logs[i]+logs[j])
		}
	}
	return sum
}

func (b buffered) rows() int64 { return b.horizon }

func (b buffered) roundingError(mu float64) float64 {
	mass := 0.0
	for j, decay := range b.decay {
		mass += b.weight[j] * b.geometricSum(math.Log(decay))
	}
	return 0.5 + 0x1p-50*noiseBound(mu)*(mass+float64(len(b.decay)))
}

// rowSquare takes O(log t) time, by doubling the linear recurrence whose state
// is the impulse's buffers and its running sum.
func (b buffered) rowSquare(t int64) float64 {
	k := len(b.decay)
	power, state := mat.NewDense(k+1, k+1, nil), mat.NewVecDense(k+1, nil)
	for i := range k + 1 {
		state.SetVec(i, 1)
		for j, weight := range b.weight {
			power.Set(i, j, -weight)
		}
		if i < k {
			power.Set(i, i, b.decay[i]-b.weight[i])
		}
	}
	power.Set(k, k, 1)
	// As a quadratic form in the state, squares sums the next 2^i squared outputs.
	squares := mat.NewDense(k+1, k+1, nil)
	squares.Set(k, k, 1)
	sum := 0.0
	for ; t > 0; t >>= 1 {
		if t&1 == 1 {
			sum += mat.Inner(state, squares, state)
			state.MulVec(power, state)
		}
		var later mat.Dense
		later.Product(power.T(), squares, power)
		squares.Add(squares, &later)
		power.Mul(power, power)
	}
	return sum
}

func (b buffered) memorySize(width int, _ int64) (ints, floats int) {
	return width, (width+1)*len(b.decay) + 2
}

func (b buffered) advance(m *memory, noise *sampler, t int64, x []int64, out []float64) float64 {
	noise.fill(m.scratch)
	b.correlate(m.floats, m.scratch)
	for i, w := range m.scratch {
		m.ints[i] += x[i] + w
		out[i] = float64(m.ints[i])
	}
	return b.followImpulse(m.floats[len(x)*len(b.decay):], t)
}

// correlate turns the draws z into w, in place.
func (b buffered) correlate(buffers []float64, z []int64) {
	for i := range z {
		own := row(buffers, i, len(b.decay))
		z[i] -= int64(math.RoundToEven(b.predict(own)))
		b.push(own, float64(z[i]))
	}
}

func (b buffered) predict(buffers []float64) (p float64) {
	for j, weight := range b.weight[:len(buffers)] {
		p += float64(weight * buffers[j])
	}
	return p
}

func (b buffered) push(buffers []float64, w float64) {
	for j, decay := range b.decay[:len(buffers)] {
		buffers[j] = float64(decay*buffers[j]) + w
	}
}

// followImpulse feeds z = 1, 0, 0, ... to the unrounded recurrence. The running
// sums of its w are the entries of B.
func (b buffered) followImpulse(state []float64, t int64) float64 {
	k := len(b.decay)
	buffers, entry, squares := state[:k], &state[k], &state[k+1]
	w := -b.predict(buffers)
	if t == 1 {
		w = 1
	}
	b.push(buffers, w)
	*entry += w
	*squares += *entry * *entry
	return *squares
}

// squareRoot has B = C, with the coefficients of 1/√(1−x). Its memory is the
// noisy total (ints) and every past w (floats).
type squareRoot struct {
	coefficients []float64
	squares      []float64 // running sums of the squared coefficients
	mass         float64   // sum of the coefficients after the first
}

func newSquareRoot(horizon int64) squareRoot {
	s := squareRoot{coefficients: make([]float64, horizon), squares: make([]float64, horizon)}
	s.coefficients[0], s.squares[0] = 1, 1
	for k := 1; k < len(s.coefficients); k++ {
		c := s.coefficients[k-1] * (1 - 0.5/float64(k))
		s.coefficients[k], s.squares[k] = c, s.squares[k-1]+c*c
		s.mass += c
	}
	return s
}

func (s squareRoot) columnSquare() float64     { return s.rowSquare(s.rows()) }
func (s squareRoot) rowSquare(t int64) float64 { return s.squares[t-1] }
func (s squareRoot) rows() int64               { return int64(len(s.coefficients)) }

func (s squareRoot) roundingError(mu float64) float64 {
	return 0.5 + 0x1p-51*noiseBound(mu)*s.mass*float64(s.rows())
}

func (squareRoot) memorySize(width int, t int64) (ints, floats int) { return width, width * int(t) }

func (s squareRoot) advance(m *memory, noise *sampler, t int64, x []int64, out []float64) float64 {
	predicted, past := out, int(t-1)
	clear(predicted)
	for k := 1; k <= past; k++ {
		for i, w := range row(m.floats, past-k, len(x)) {
			predicted[i] += float64(s.coefficients[k] * w)
		}
	}
	noise.fill(m.scratch)
	for i, z := range m.scratch {
		w := z - int64(math.RoundToEven(predicted[i]))
		m.floats = append(m.floats, float64(w))
		m.ints[i] += x[i] + w
		out[i] = float64(m.ints[i])
	}
	return s.rowSquare(t)
}
