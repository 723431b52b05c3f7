package bed

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A normal is a multivariate normal prior that, unlike gonum's, draws without allocating.
type normal struct {
	mean       []float64
	covariance *mat.SymDense
	factor     *mat.TriDense // lower; factor·factorᵀ is the covariance
	logPeak    float64
}

func newNormal(mean []float64, covariance mat.Symmetric) (*normal, error) {
	if _, err := flatten("the covariance", covariance, 0, maxDim); err != nil {
		return nil, err
	}
	dim := covariance.SymmetricDim()
	if err := vector("the mean", mean, dim); err != nil {
		return nil, err
	}
	var cholesky mat.Cholesky
	if !cholesky.Factorize(covariance) {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "the covariance is not positive definite")
	}
	n := &normal{slices.Clone(mean), mat.NewSymDense(dim, nil), new(mat.TriDense), -cholesky.LogDet()/2 - float64(dim)*logRoot2Pi}
	n.covariance.CopySym(covariance)
	cholesky.LTo(n.factor)
	return n, nil
}

func (n *normal) Dim() int { return len(n.mean) }

func (n *normal) Draw(theta []float64, rng *rand.Rand) {
	for k := range theta {
		theta[k] = rng.NormFloat64()
	}
	n.fromNormal(theta, theta)
}

func (n *normal) fromNormal(theta, z []float64) {
	factor := n.factor.RawTriangular()
	for i := len(theta) - 1; i >= 0; i-- { // downward, so that theta may be z
		sum := n.mean[i]
		for j, f := range factor.Data[i*factor.Stride:][:i+1] {
			sum += f * z[j]
		}
		theta[i] = sum
	}
}

func (n *normal) LogProb(theta []float64) float64 {
	factor, sum := n.factor.RawTriangular(), n.logPeak
	z := make([]float64, 0, 16)
	for i, x := range theta {
		x -= n.mean[i]
		for j, earlier := range z {
			x -= factor.Data[i*factor.Stride+j] * earlier
		}
		x /= factor.Data[i*factor.Stride+i]
		z, sum = append(z, x), sum-x*x/2
	}
	return sum
}

// condition corrects a draw by regression on one target after another.
func (n *normal) condition(targets []int) func(draw, given []float64) {
	rest := mat.NewSymDense(n.Dim(), nil)
	rest.CopySym(n.covariance)
	slopes := make([][]float64, len(targets))
	for t, k := range targets {
		column, variance := mat.NewVecDense(n.Dim(), mat.Col(nil, k, rest)), rest.At(k, k)
		rest.SymRankOne(rest, -1/variance, column)
		column.ScaleVec(1/variance, column)
		slopes[t] = column.RawVector().Data
	}
	return func(draw, given []float64) {
		for t, k := range targets {
			gap := given[k] - draw[k]
			for j, slope := range slopes[t] {
				draw[j] += slope * gap
			}
		}
	}
}

// TruncatedNormal is N(Mu, Sigma²) restricted to [Min, Max]. Either end may be infinite.
type TruncatedNormal struct{ Mu, Sigma, Min, Max float64 }

// window mirrors the interval into the lower tail, where probabilities keep
// their digits, and returns the mass below it and in it.
func (t TruncatedNormal) window() (below, mass float64, mirrored bool) {
	low, high := (t.Min-t.Mu)/t.Sigma, (t.Max-t.Mu)/t.Sigma
	if mirrored = low > -high; mirrored {
		low, high = -high, -low
	}
	below = math.Erfc(-low/math.Sqrt2) / 2
	return below, math.Erfc(-high/math.Sqrt2)/2 - below, mirrored
}

// Quantile returns the value below which a share p of the mass lies. As in
// gonum, parameters that describe no distribution give NaN.
func (t TruncatedNormal) Quantile(p float64) float64 {
	below, mass, mirrored := t.window()
	if !(mass > 0 && p >= 0 && p <= 1) {
		return math.NaN()
	}
	sigma := t.Sigma
	if mirrored {
		p, sigma = 1-p, -sigma
	}
	return min(max(t.Mu+sigma*distuv.UnitNormal.Quantile(min(below+p*mass, 1)), t.Min), t.Max)
}

// LogProb returns the log-density at x, or NaN where Quantile would.
func (t TruncatedNormal) LogProb(x float64) float64 {
	if x < t.Min || x > t.Max {
		return math.Inf(-1)
	}
	_, mass, _ := t.window()
	return distuv.Normal{Mu: t.Mu, Sigma: t.Sigma}.LogProb(x) - math.Log(mass)
}
