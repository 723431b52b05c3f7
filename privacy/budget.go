package privacy

import (
	"cmp"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Budget is a guarantee of (ε, δ)-differential privacy. It needs a finite
// Epsilon ≥ 0 and 0 < Delta < 1.
//
// A mechanism that is given a Budget spends all of it. It keeps δ/100 to cover
// the finite precision of its sampler, and refuses a Budget for which that is
// not enough, as when Epsilon is above about 40.
type Budget struct {
	Epsilon, Delta float64
}

func (b Budget) validate() error {
	return cmp.Or(check.NonNegative(pkg, "epsilon", b.Epsilon), checkDelta(b.Delta))
}

func checkDelta(delta float64) error { return check.Between(pkg, "delta", delta, 0, 1) }

// GDP returns the largest μ at which ideal Gaussian noise meets b. The noise
// then has the standard deviation sensitivity/μ.
func (b Budget) GDP() (GDP, error) {
	if err := b.validate(); err != nil {
		return 0, err
	}
	return GDP(gaussianMu(b.Epsilon, b.Delta)), nil
}

// ZCDP returns the largest ρ that implies b.
func (b Budget) ZCDP() (ZCDP, error) {
	if err := b.validate(); err != nil {
		return 0, err
	}
	return ZCDP(concentratedRho(b.Epsilon, b.Delta)), nil
}

// Funding pays for a mechanism. It is either a [Budget], spent whole, or what
// [Ledger.Share] returns.
type Funding interface {
	// quote says what a mechanism with this many noise draws would get.
	quote(neighbors Neighbors, draws int64) (grant, error)

	// pay takes the cost. With again set, it only confirms an earlier payment.
	pay(draws int64, again bool) error
}

// A grant is the privacy that one mechanism may spend, in two forms.
type grant struct {
	mu    float64
	spent Budget
}

// noGuarantee is what a mechanism without noise spends.
var noGuarantee = grant{mu: math.Inf(1), spent: Budget{Delta: 1}}

func (b Budget) quote(_ Neighbors, draws int64) (grant, error) {
	mu, err := b.calibrate(draws)
	return grant{mu, b}, err
}

func (Budget) pay(int64, bool) error { return nil }

const (
	reserve = 0.01 // the part of δ that covers the sampler

	// Bounds on the total variation between one draw and ...
	fromRoundedGaussian  = 0x1p-67
	fromDiscreteGaussian = 0x1p-110
)

// covers reports whether b's reserve pays for treating the draws as ideal.
func (b Budget) covers(draws int64, variation float64) bool {
	return (1+math.Exp(b.Epsilon))*float64(draws)*variation <= reserve*b.Delta
}

// calibrate returns the μ that b allows a mechanism with that many draws. The
// exact Gaussian curve holds only for continuous noise, so where the reserve
// cannot pay for that fiction the looser zCDP conversion is used.
func (b Budget) calibrate(draws int64) (float64, error) {
	if err := b.validate(); err != nil {
		return 0, err
	}
	delta := (1 - reserve) * b.Delta
	switch {
	case b.covers(draws, fromRoundedGaussian):
		return gaussianMu(b.Epsilon, delta), nil
	case b.covers(draws, fromDiscreteGaussian):
		return math.Sqrt(2 * concentratedRho(b.Epsilon, delta)), nil
	}
	return 0, check.Errorf(pkg, quoin.ErrOutOfRange,
		"epsilon %v with delta %v is beyond what %d noise draws can guarantee; lower epsilon or raise delta", b.Epsilon, b.Delta, draws)
}

// calibratedEpsilon is the inverse of [Budget.calibrate].
func calibratedEpsilon(rho float64, draws int64, delta float64) (float64, error) {
	usable := (1 - reserve) * delta
	if b := (Budget{gaussianEpsilon(math.Sqrt(2*rho), usable), delta}); b.covers(draws, fromRoundedGaussian) {
		return b.Epsilon, nil
	}
	if b := (Budget{concentratedEpsilon(rho, usable), delta}); b.covers(draws, fromDiscreteGaussian) {
		return b.Epsilon, nil
	}
	return 0, check.Errorf(pkg, quoin.ErrOutOfRange, "delta is %v, too small for any guarantee after %d noise draws", delta, draws)
}
