package bed

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/check"
)

// A Prior is what is believed of theta before an experiment. [Independent] and
// [Joint] make one from gonum's distributions, and [Samples] is one.
//
// A [Loop] also needs the log-density of a continuous prior, as a method
//
//	LogProb(theta []float64) float64
//
// A Prior must be safe for concurrent use.
type Prior interface {
	// Dim returns the length of theta.
	Dim() int

	// Draw sets theta to a random value, using only rng.
	Draw(theta []float64, rng *rand.Rand)
}

// The further abilities of a prior.
type (
	density interface{ LogProb(theta []float64) float64 }

	// A transform maps standard normal values to a draw.
	transform interface{ fromNormal(theta, z []float64) }

	// A conditioner gives a function that turns a draw into a draw given that
	// the target coordinates are those of given.
	conditioner interface {
		condition(targets []int) func(draw, given []float64)
	}
)

// A badPrior holds the fault in a constructor's arguments until the prior is used.
type badPrior struct{ err error }

func (badPrior) Dim() int                   { return 0 }
func (badPrior) Draw([]float64, *rand.Rand) {}

func checkPrior(prior Prior) error {
	if bad, ok := prior.(badPrior); ok {
		return bad.err
	}
	if err := check.NotNil(pkg, "Prior", prior); err != nil {
		return err
	}
	return size("Prior.Dim()", prior.Dim(), 1, maxDim)
}

// A Marginal is the distribution of one number, such as [distuv.Normal],
// [distuv.LogNormal], [distuv.Uniform], [distuv.Beta], [distuv.Gamma] or
// [TruncatedNormal]. Its own source of randomness is never used.
type Marginal interface {
	Quantile(p float64) float64
	LogProb(x float64) float64
}

// Independent returns the prior under which each element of theta follows its
// own distribution. A fault in one is reported by the call that uses the prior.
func Independent(marginals ...Marginal) Prior {
	for i, m := range marginals {
		if err := checkMarginal(fmt.Sprintf("marginals[%d]", i), m); err != nil {
			return badPrior{err}
		}
	}
	return &product{slices.Clone(marginals)}
}

// checkMarginal refuses the parameters on which gonum panics or gives NaN.
func checkMarginal(name string, m Marginal) error {
	if err := check.NotNil(pkg, name, m); err != nil {
		return err
	}
	positive := func(field string, x float64) error { return check.Positive(pkg, name+"."+field, x) }
	switch d := m.(type) {
	case distuv.Normal:
		return cmp.Or(check.Finite(pkg, name+".Mu", d.Mu), positive("Sigma", d.Sigma))
	case distuv.LogNormal:
		return cmp.Or(check.Finite(pkg, name+".Mu", d.Mu), positive("Sigma", d.Sigma))
	case distuv.Uniform:
		return positive("Max - Min", d.Max-d.Min)
	case distuv.Beta:
		return cmp.Or(positive("Alpha", d.Alpha), positive("Beta", d.Beta))
	case distuv.Gamma:
		return cmp.Or(positive("Alpha", d.Alpha), positive("Beta", d.Beta))
	case TruncatedNormal:
		_, mass, _ := d.window()
		return cmp.Or(check.Finite(pkg, name+".Mu", d.Mu), positive("Sigma", d.Sigma), positive("Min to Max: the mass", mass))
	}
	return nil
}

type product struct{ marginals []Marginal }

func (p *product) Dim() int { return len(p.marginals) }

func (p *product) Draw(theta []float64, rng *rand.Rand) {
	for k, m := range p.marginals {
		// gonum's beta and gamma quantiles are slow, and the first fails in the far tails.
		switch d := m.(type) {
		case distuv.Normal, distuv.LogNormal:
			theta[k] = normalScore(m, rng.NormFloat64())
		case distuv.Beta:
			d.Src = rng
			theta[k] = d.Rand()
		case distuv.Gamma:
			d.Src = rng
			theta[k] = d.Rand()
		default:
			theta[k] = m.Quantile(openUniform(rng))
		}
	}
}

func (p *product) LogProb(theta []float64) float64 {
	var sum float64
	for k, m := range p.marginals {
		if _, ok := m.(distuv.LogNormal); ok && theta[k] <= 0 {
			return math.Inf(-1) // gonum gives NaN at 0
		}
		sum += m.LogProb(theta[k])
	}
	return sum
}

func (p *product) fromNormal(theta, z []float64) {
	for k, m := range p.marginals {
		theta[k] = normalScore(m, z[k])
	}
}

func (p *product) condition(targets []int) func(draw, given []float64) {
	return func(draw, given []float64) {
		for _, k := range targets {
			draw[k] = given[k]
		}
	}
}

// normalScore returns the value whose rank under m is that of z under N(0, 1).
func normalScore(m Marginal, z float64) float64 {
	switch d := m.(type) {
	case distuv.Normal:
		return d.Mu + d.Sigma*z
	case distuv.LogNormal:
		return math.Exp(d.Mu + d.Sigma*z)
	}
	return m.Quantile(distuv.UnitNormal.CDF(z))
}

// openUniform avoids 0 and 1, where quantiles are infinite.
func openUniform(rng *rand.Rand) float64 { return (float64(rng.Uint64()>>12) + 0.5) / (1 << 52) }

// Joint returns the prior of a multivariate distribution, such as a
// [distmv.Normal] or a [distmv.Uniform]. A fault in it is reported by the call
// that uses the prior.
func Joint(distribution interface {
	Dim() int
	distmv.Quantiler
	distmv.LogProber
},
) Prior {
	if err := check.NotNil(pkg, "distribution", distribution); err != nil {
		return badPrior{err}
	}
	if err := size("distribution.Dim()", distribution.Dim(), 1, maxDim); err != nil {
		return badPrior{err}
	}
	if d, ok := distribution.(*distmv.Normal); ok {
		var covariance mat.SymDense
		d.CovarianceMatrix(&covariance)
		prior, err := newNormal(d.Mean(nil), &covariance)
		if err != nil {
			return badPrior{err}
		}
		return prior
	}
	return &joint{distribution, distribution, distribution.Dim()}
}

type joint struct {
	distmv.Quantiler
	distmv.LogProber
	dim int
}

func (j *joint) Dim() int { return j.dim }

func (j *joint) Draw(theta []float64, rng *rand.Rand) {
	ranks := make([]float64, j.dim)
	for k := range ranks {
		ranks[k] = openUniform(rng)
	}
	j.Quantile(theta, ranks)
}
