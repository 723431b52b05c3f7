package attention

import (
	"cmp"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

// Moments accumulates the kurtosis of numbers in one pass. It keeps central
// moments, so a large offset does no harm, and two of them merge. Numbers may be
// up to 10⁶⁰ in size. The zero value is empty and ready to use. A failed call
// changes nothing. It is not safe for concurrent use.
type Moments struct {
	count, mean           float64
	second, third, fourth float64 // sums of powers of the deviations
}

// maxSample keeps sums of fourth powers finite.
const maxSample = 1e60

func checkSample(pkg, name string, x float64) error {
	return check.Within(pkg, name, x, -maxSample, maxSample)
}

// Add takes some numbers.
func (m *Moments) Add(xs ...float64) error {
	if err := cmp.Or(check.NotNil(pkg, "moments", m), check.Each(pkg, "xs", xs, checkSample)); err != nil {
		return err
	}
	m.merge(momentsOf(xs))
	return nil
}

// momentsOf works relative to the first number, so that equal ones have no variance at all.
func momentsOf(xs []float64) Moments {
	if len(xs) == 0 {
		return Moments{}
	}
	var shift float64
	for _, x := range xs {
		shift += x - xs[0]
	}
	shift /= float64(len(xs))
	m := Moments{count: float64(len(xs)), mean: xs[0] + shift}
	for _, x := range xs {
		d := x - xs[0] - shift
		m.second, m.third, m.fourth = m.second+d*d, m.third+d*d*d, m.fourth+d*d*d*d
	}
	return m
}

// Merge takes the numbers that other has taken.
func (m *Moments) Merge(other *Moments) error {
	if err := cmp.Or(check.NotNil(pkg, "moments", m), check.NotNil(pkg, "other", other)); err != nil {
		return err
	}
	m.merge(*other)
	return nil
}

// merge moves both sets of sums to the joint mean by the binomial theorem.
func (m *Moments) merge(other Moments) {
	if other.count == 0 {
		return
	}
	joint, gap := Moments{count: m.count + other.count}, other.mean-m.mean
	offsets := [2]float64{-gap * (other.count / joint.count), gap * (m.count / joint.count)}
	joint.mean = m.mean - offsets[0]
	for i, part := range [2]Moments{*m, other} {
		d := offsets[i]
		joint.second += part.second + part.count*d*d
		joint.third += part.third + 3*d*part.second + part.count*d*d*d
		joint.fourth += part.fourth + 4*d*part.third + 6*d*d*part.second + part.count*d*d*d*d
	}
	*m = joint
}

// Kurtosis returns the excess kurtosis m₄/m₂² − 3, with moments divided by the
// count. It is 0 for a Gaussian. It is undefined if the numbers do not vary, or
// by so little that their fourth powers underflow.
func (m *Moments) Kurtosis() quoin.Estimate {
	const leastVariance = 1e-140
	if m == nil || !(m.second > leastVariance*m.count) {
		return quoin.Estimate{}
	}
	return quoin.Estimate{Value: m.fourth/m.second/m.second*m.count - 3, Defined: true}
}

const momentsKind = "attention.Moments"

// MarshalBinary stores m.
func (m *Moments) MarshalBinary() ([]byte, error) {
	if err := check.NotNil(pkg, "moments", m); err != nil {
		return nil, err
	}
	w := newWriter[float64](momentsKind)
	codec.WriteSlice(w, []float64{m.count, m.mean, m.second, m.third, m.fourth})
	return w.Finish(), nil
}

// UnmarshalBinary replaces m by stored moments.
func (m *Moments) UnmarshalBinary(data []byte) error {
	return restore[float64](m, momentsKind, data, func(r *codec.Reader) (*Moments, error) {
		x := readExactly[float64](r, 5)
		if err := r.Err(); err != nil {
			return nil, err
		}
		stored := &Moments{x[0], x[1], x[2], x[3], x[4]}
		const widest = 4 * maxSample // deviation, with room for rounding
		return stored, cmp.Or(check.Within(pkg, "the count", stored.count, 0, 1<<63), checkSample(pkg, "the mean", stored.mean),
			check.Within(pkg, "the second moment", stored.second, 0, stored.count*widest*widest),
			check.Within(pkg, "the third moment", max(stored.third, -stored.third), 0, stored.second*widest),
			check.Within(pkg, "the fourth moment", stored.fourth, 0, 2*stored.second*stored.second))
	})
}
