package bed

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/combin"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
)

// DeathProcess counts how many of a fresh population have died at rate theta by
// the time that the design gives:
//
//	outcome ~ Binomial(Population, 1 − exp(−theta·design))
//
// Zero fields mean the constants of the Deep Adaptive Design benchmark.
type DeathProcess struct {
	Population int     // default 50
	MaxTime    float64 // default 10
	Prior      Prior   // default N(1, 1) truncated to positive rates
}

// Model returns the model.
func (d DeathProcess) Model() (*Model, error) {
	population := cmp.Or(d.Population, 50)
	if err := size("Population", population, 1, 1<<16-1); err != nil {
		return nil, err
	}
	logWays := make([]float64, population+1)
	for dead := range logWays {
		logWays[dead] = logChoose(float64(population), float64(dead))
	}
	logChance := func(dead int, logDeath, hazard float64) float64 {
		return logWays[dead] + timesLog(float64(dead), logDeath) + timesLog(float64(population-dead), -hazard)
	}
	prior, err := priorOr(d.Prior, TruncatedNormal{Mu: 1, Sigma: 1, Max: math.Inf(1)})
	return checked(&Model{
		Prior: prior, Lower: []float64{0}, Upper: []float64{cmp.Or(d.MaxTime, 10)}, Outcomes: population + 1,
		Probabilities: func(p, theta, design []float64) {
			hazard := theta[0] * design[0]
			logDeath := math.Log(-math.Expm1(-hazard))
			for dead := range p {
				p[dead] = logChance(dead, logDeath, hazard)
			}
			linalg.Exp(p, p)
		},
		LogLikelihood: func(dst []float64, thetas *mat.Dense, design, outcome []float64) {
			for i := range dst {
				if dst[i] = math.Inf(-1); isCount(outcome[0], float64(population)) {
					hazard := thetas.At(i, 0) * design[0]
					dst[i] = logChance(int(outcome[0]), math.Log(-math.Expm1(-hazard)), hazard)
				}
			}
		},
	}, err)
}

func isCount(x, most float64) bool { return x >= 0 && x <= most && x == math.Floor(x) }

// timesLog returns count·log, where 0·log 0 is 0.
func timesLog(count, log float64) float64 {
	if count == 0 {
		return 0
	}
	return count * log
}

func logChoose(n, k float64) float64 { return combin.LogGeneralizedBinomial(n, k) }

// Psychometric is a yes-or-no response to a stimulus or dose. Theta holds the
// threshold and the logarithm of the slope:
//
//	P(outcome = 1) = Lapse + (1 − 2·Lapse)·sigmoid(slope·(design − threshold))
//
// Zero fields mean the defaults, which are our own.
type Psychometric struct {
	Lapse *float64 // default 0.02
	Range float64  // designs lie within ±Range; default 6
	Prior Prior    // default N(0, 2²) and N(0, 0.5²)
}

// Model returns the model.
func (p Psychometric) Model() (*Model, error) {
	lapse, reach := *cmp.Or(p.Lapse, new(0.02)), cmp.Or(p.Range, 6)
	prior, err := priorOr(p.Prior, distuv.Normal{Sigma: 2}, distuv.Normal{Sigma: 0.5})
	return checked(&Model{
		Prior: prior, Lower: []float64{-reach}, Upper: []float64{reach}, Outcomes: 2,
		Probabilities: func(p, theta, design []float64) {
			p[1] = lapse + (1-2*lapse)*numeric.Sigmoid(math.Exp(theta[1])*(design[0]-theta[0]))
			p[0] = 1 - p[1]
		},
	}, err, check.Within(pkg, "Lapse", lapse, 0, 0.5), check.Positive(pkg, "Range", reach))
}
