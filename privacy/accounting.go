package privacy

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/check"
)

// GDP is the parameter μ of Gaussian differential privacy: telling two
// neighboring streams apart is as hard as telling N(0, 1) from N(μ, 1).
// Gaussian noise σ at sensitivity Δ has μ = Δ/σ, and is also μ²/2-[ZCDP].
//
// The conversions hold for ideal noise. [Ledger.Epsilon] also counts the
// precision of the sampler.
type GDP float64

// Delta returns the least δ for which μ-GDP implies (ε, δ)-privacy:
//
//	δ = Φ(μ/2 − ε/μ) − exp(ε)·Φ(−μ/2 − ε/μ).
func (mu GDP) Delta(epsilon float64) (float64, error) {
	if err := cmp.Or(check.NonNegative(pkg, "mu", mu), check.NonNegative(pkg, "epsilon", epsilon)); err != nil {
		return 0, err
	}
	return gaussianDelta(float64(mu), epsilon), nil
}

// Epsilon returns the least ε for which μ-GDP implies (ε, δ)-privacy.
func (mu GDP) Epsilon(delta float64) (float64, error) {
	if err := cmp.Or(check.NonNegative(pkg, "mu", mu), checkDelta(delta)); err != nil {
		return 0, err
	}
	return finiteEpsilon(gaussianEpsilon(float64(mu), delta))
}

// ZCDP is the parameter ρ of zero-concentrated differential privacy. The ρ of
// mechanisms that see the same records add up.
type ZCDP float64

// Epsilon returns an ε for which ρ-zCDP implies (ε, δ)-privacy: the minimum
// over α > 1, or 0 if that is negative, of
//
//	αρ + (ln(1/δ) − ln α)/(α − 1) + ln(1 − 1/α).
func (rho ZCDP) Epsilon(delta float64) (float64, error) {
	if err := cmp.Or(check.NonNegative(pkg, "rho", rho), checkDelta(delta)); err != nil {
		return 0, err
	}
	return finiteEpsilon(concentratedEpsilon(float64(rho), delta))
}

func finiteEpsilon(epsilon float64) (float64, error) {
	if err := check.Finite(pkg, "the resulting epsilon", epsilon); err != nil {
		return 0, err
	}
	return epsilon, nil
}

// gaussianDelta uses exp(ε)·Φ(−x−μ) = φ(x)·R(x+μ), with x = ε/μ − μ/2 and R the
// Mills ratio, so that exp(ε) is never formed and cannot overflow.
func gaussianDelta(mu, epsilon float64) float64 {
	if epsilon == 0 {
		return math.Erf(mu / math.Sqrt(8))
	}
	x := epsilon/mu - mu/2
	if x > 40 {
		return 0 // below the smallest float64
	}
	density := distuv.UnitNormal.Prob(x)
	if mu < 0.01 {
		// The two terms would cancel, so integrate −R′ from x to x+μ by Simpson's rule.
		slope := func(t float64) float64 { return 1 - t*millsRatio(t) }
		return density * mu * (slope(x) + 4*slope(x+mu/2) + slope(x+mu)) / 6
	}
	return max(0, math.Erfc(x/math.Sqrt2)/2-density*millsRatio(epsilon/mu+mu/2))
}

// millsRatio returns Φ(−x)/φ(x) for x > −1.
func millsRatio(x float64) float64 {
	if x < 20 {
		return math.Erfc(x/math.Sqrt2) / 2 / distuv.UnitNormal.Prob(x)
	}
	sum, term := 0.0, 1/x
	for k := range 12 { // the asymptotic series, by now exact to the last bit
		sum += term
		term *= -float64(2*k+1) / (x * x)
	}
	return sum
}

func gaussianMu(epsilon, delta float64) float64 {
	mu, _ := boundary(func(mu float64) bool { return gaussianDelta(mu, epsilon) <= delta })
	return mu
}

func gaussianEpsilon(mu, delta float64) float64 {
	if gaussianDelta(mu, 0) <= delta {
		return 0
	}
	_, epsilon := boundary(func(epsilon float64) bool { return gaussianDelta(mu, epsilon) > delta })
	return epsilon
}

func concentratedEpsilon(rho, delta float64) float64 {
	if rho == 0 {
		return 0
	}
	// With a = α − 1 the minimum lies where ρa² + ln(1+a) = ln(1/δ).
	// Every a gives a valid bound, so an inexact root is safe.
	surprise := -math.Log(delta)
	a, _ := boundary(func(a float64) bool { return rho*a*a+math.Log1p(a) <= surprise })
	return max(0, (1+a)*rho+(surprise-math.Log1p(a))/a-math.Log1p(1/a))
}

func concentratedRho(epsilon, delta float64) float64 {
	rho, _ := boundary(func(rho float64) bool { return concentratedEpsilon(rho, delta) <= epsilon })
	return rho
}

// boundary returns the adjacent floats in [0, +Inf] between which holds turns
// false. It bisects their bit patterns, which are ordered as the numbers are,
// and so ends within 63 rounds at any scale.
func boundary(holds func(float64) bool) (lastTrue, firstFalse float64) {
	low, high := uint64(0), math.Float64bits(math.Inf(1))
	for high-low > 1 {
		if middle := low + (high-low)/2; holds(math.Float64frombits(middle)) {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Float64frombits(low), math.Float64frombits(high)
}
