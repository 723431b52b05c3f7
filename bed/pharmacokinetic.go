package bed

import (
	"cmp"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// Pharmacokinetic is the concentration of a drug in the blood after one dose by
// mouth. Theta holds the logarithms of the absorption rate kₐ, the elimination
// rate kₑ and the volume V, and a design is a time t:
//
//	m = Dose/V · kₐ/(kₐ−kₑ) · (exp(−kₑt) − exp(−kₐt))
//	outcome ~ N(m, (RelativeNoise·m)² + Noise²)
//
// Zero fields mean the constants of the Deep Adaptive Design benchmark.
type Pharmacokinetic struct {
	Dose, MaxTime float64  // default 400 and 24
	Noise         float64  // default √0.1
	RelativeNoise *float64 // default 0.1
	Prior         Prior    // default N(log(1, 0.1, 20), 0.05·I)
}

// Model returns the model. Its mean stays accurate where the two rates meet.
func (p Pharmacokinetic) Model() (*Model, error) {
	dose, noise, relative := cmp.Or(p.Dose, 400), cmp.Or(p.Noise, math.Sqrt(0.1)), *cmp.Or(p.RelativeNoise, new(0.1))
	around := func(median float64) Marginal { return distuv.Normal{Mu: math.Log(median), Sigma: math.Sqrt(0.05)} }
	prior, err := priorOr(p.Prior, around(1), around(0.1), around(20))
	spread := func(mean float64) float64 { return math.Sqrt(relative*relative*mean*mean + noise*noise) }
	m := &Model{
		Prior: prior, Lower: []float64{0}, Upper: []float64{cmp.Or(p.MaxTime, 24)}, MaxLogLikelihood: new(-math.Log(noise) - logRoot2Pi),
		Gaussian: func(mean, sd, theta, design []float64) {
			mean[0] = dose * concentration(theta, design[0])
			sd[0] = spread(mean[0])
		},
		Pullback: func(dDesign, dOutcome, theta, design []float64, rng *rand.Rand) {
			mean := dose * concentration(theta, design[0])
			rise := dose*math.Exp(theta[0]-theta[2]-math.Exp(theta[0])*design[0]) - math.Exp(theta[1])*mean
			dDesign[0] = dOutcome[0] * rise * (1 + rng.NormFloat64()*relative*relative*mean/spread(mean))
		},
	}
	m.withBatch(3, func(means, sds, scratch, thetas, design []float64) {
		concentrations(means, scratch, thetas, design[0])
		for i := range means {
			means[i] *= dose
			sds[i] = spread(means[i])
		}
	})
	return checked(m, err, check.Positive(pkg, "Dose", dose), check.Positive(pkg, "Noise", noise), check.NonNegative(pkg, "RelativeNoise", relative))
}

// concentration is the mean for a unit dose.
func concentration(theta []float64, time float64) float64 {
	absorption, elimination := math.Exp(theta[0]), math.Exp(theta[1])
	gap, share := math.Abs(absorption-elimination)*time, 1.0
	if gap > 0.1 {
		share = (1 - math.Exp(-gap)) / gap // Exp is the faster, and loses no digit that matters here
	} else if gap > 0 {
		share = -math.Expm1(-gap) / gap
	}
	return absorption * time * math.Exp(-theta[2]-min(absorption, elimination)*time) * share
}

// concentrations is concentration for many thetas, on vector exponentials.
func concentrations(dst, scratch, thetas []float64, time float64) {
	natural, decays := scratch[:3*len(dst)], scratch[3*len(dst):5*len(dst)]
	linalg.Exp(natural, thetas)
	for i := range dst {
		decays[2*i], decays[2*i+1] = -natural[3*i]*time, -natural[3*i+1]*time
	}
	linalg.Exp(decays, decays)
	for i := range dst {
		absorption, gap := natural[3*i], natural[3*i]-natural[3*i+1]
		if math.Abs(gap*time) > 0.01 {
			dst[i] = absorption * (decays[2*i+1] - decays[2*i]) / (gap * natural[3*i+2])
		} else {
			dst[i] = concentration(row(thetas, i, 3), time)
		}
	}
}
