package sampling

import (
	"cmp"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A MaskSchedule gives m(t), the chance that a token is masked at time t, which
// rises from 0 to 1. The zero value is m = t. Set at most one of the variants.
// Its method only reads it.
type MaskSchedule struct {
	// Cosine selects m = 1 − cos(πt/2).
	Cosine bool

	// Power, from 0.1 to 10, selects m = t^Power.
	Power float64

	// SigmaMin and SigmaMax select the geometric schedule
	// 1 − exp(−SigmaMin^(1−t)·SigmaMax^t), rescaled to run from 0 to 1. They need
	// 1e-12 ≤ SigmaMin < SigmaMax ≤ 100.
	SigmaMin, SigmaMax float64
}

func (s MaskSchedule) geometric() bool { return s.SigmaMin != 0 || s.SigmaMax != 0 }

func (s MaskSchedule) validate() error {
	if s.Cosine && s.Power != 0 || s.geometric() && (s.Cosine || s.Power != 0) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Schedule is %+v, want at most one variant", s)
	}
	if s.geometric() {
		return cmp.Or(check.Within(pkg, "SigmaMax", s.SigmaMax, 1e-12, 100), check.AtLeast(pkg, "SigmaMin", s.SigmaMin, 1e-12),
			check.Between(pkg, "SigmaMin", s.SigmaMin, 0, s.SigmaMax))
	}
	return check.Within(pkg, "Power", cmp.Or(s.Power, 1), 0.1, 10)
}

// At returns m(t), for t in [0, 1].
func (s MaskSchedule) At(t float64) (float64, error) {
	if err := cmp.Or(s.validate(), check.Within(pkg, "t", t, 0, 1)); err != nil {
		return 0, err
	}
	return s.share(t), nil
}

func (s MaskSchedule) share(t float64) float64 {
	switch {
	case t == 1:
		return 1
	case s.Cosine:
		return 2 * math.Pow(math.Sin(math.Pi*t/4), 2)
	case s.geometric():
		return min(math.Expm1(s.SigmaMin-s.sigma(t))/s.span(), 1)
	}
	return math.Pow(t, cmp.Or(s.Power, 1))
}

func (s MaskSchedule) slope(t float64) float64 {
	switch {
	case s.Cosine:
		return math.Pi / 2 * math.Sin(math.Pi*t/2)
	case s.geometric():
		return -math.Exp(s.SigmaMin-s.sigma(t)) * s.sigma(t) * math.Log(s.SigmaMax/s.SigmaMin) / s.span()
	}
	power := cmp.Or(s.Power, 1)
	return power * math.Pow(t, power-1)
}

// time is the inverse of share.
func (s MaskSchedule) time(share float64) float64 {
	switch {
	case s.Cosine:
		return min(4/math.Pi*math.Asin(math.Sqrt(share/2)), 1)
	case s.geometric():
		return min(math.Log1p(-math.Log1p(share*s.span())/s.SigmaMin)/math.Log(s.SigmaMax/s.SigmaMin), 1)
	}
	return math.Pow(share, 1/cmp.Or(s.Power, 1))
}

func (s MaskSchedule) sigma(t float64) float64 {
	return s.SigmaMin * math.Pow(s.SigmaMax/s.SigmaMin, t)
}
func (s MaskSchedule) span() float64 { return math.Expm1(s.SigmaMin - s.SigmaMax) }
