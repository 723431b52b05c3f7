package pricing

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/distuv"
)

// GaussianRecall returns the share of the worst off whom p would reach if
// outcomes and predictions were jointly normal with the given R². It reads only
// Capacity and WorstOffShare. It needs no data, but real data can differ much:
// prefer [Population.Welfare].
func (p Program) GaussianRecall(rSquared float64) (float64, error) {
	if err := cmp.Or(p.check(), checkShare(pkg, "rSquared", rSquared)); err != nil {
		return 0, err
	}
	served, needy := p.Capacity, p.worstOffShare()
	most := min(served, needy) / needy
	if rSquared == 1 || served == 0 || served == 1 || needy == 1 {
		return most, nil
	}
	a, b := distuv.UnitNormal.Quantile(served), distuv.UnitNormal.Quantile(needy)
	// The bivariate normal CDF, as an integral over the angle whose cosine is the correlation.
	density := func(angle float64) float64 {
		sin, cos := math.Sincos(angle)
		return math.Exp(-(a-b)*(a-b)/(2*sin*sin)-a*b/(1+cos)) / (2 * math.Pi)
	}
	// It changes fastest at small angles, so the panels double in width from there.
	recall := served
	for low := math.Atan2(math.Sqrt(1-rSquared), math.Sqrt(rSquared)); low < math.Pi/2; low *= 2 {
		recall += quad.Fixed(density, low, min(2*low, math.Pi/2), 32, quad.Legendre{}, 0) / needy
	}
	return min(recall, most), nil
}
