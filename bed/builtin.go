package bed

import (
	"cmp"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/combin"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// A closedForm gives exact scores.
type closedForm interface {
	covers(e *estimator) bool
	score(e *estimator, designs []float64) (score, error)
}

// builtin ties a closed form to the prior and functions that it was derived for.
type builtin struct {
	form      closedForm
	prior     Prior // a pointer, and so comparable
	functions [3]uintptr

	// batch, if set, is a scalar Gaussian for many thetas at once. Scratch has five numbers for each.
	batch func(means, sds, scratch, thetas, design []float64)
}

func (m *Model) functions() [3]uintptr {
	return [3]uintptr{reflect.ValueOf(m.Gaussian).Pointer(), reflect.ValueOf(m.Simulate).Pointer(), reflect.ValueOf(m.LogLikelihood).Pointer()}
}

func (m *Model) withClosedForm(form closedForm) *Model {
	m.builtin = builtin{form: form, prior: m.Prior, functions: m.functions()}
	return m
}

// closedForm returns nil once the user has changed what the form describes.
func (m *Model) closedForm() closedForm {
	if m.builtin.form == nil || m.builtin.prior != m.Prior || m.builtin.functions != m.functions() {
		return nil
	}
	return m.builtin.form
}

// checked returns a built-in model unless it or its constants are at fault.
func checked(m *Model, faults ...error) (*Model, error) {
	if err := cmp.Or(faults...); err != nil {
		return nil, err
	}
	if _, err := newProblem(m, likelihood); err != nil {
		return nil, err
	}
	return m, nil
}

// priorOr returns the user's prior, which must have dim elements, or else the usual one.
func priorOr(prior Prior, usual ...Marginal) (Prior, error) {
	if prior == nil {
		return Independent(usual...), nil
	}
	if err := checkPrior(prior); err != nil {
		return nil, err
	}
	return prior, check.Len(pkg, "a draw from Prior", prior.Dim(), len(usual))
}

// LocationFinding is the search for hidden sources with a noisy sensor of their
// total intensity. Theta lists the sources' positions, and a design is where to measure:
//
//	outcome ~ N( log(Background + Σ 1/(Softening + ‖design − source‖²)), Noise² )
//
// Zero fields mean the constants of the Deep Adaptive Design benchmark.
type LocationFinding struct {
	Sources, Dim                 int     // default 2 sources in 2 dimensions
	Background, Softening, Noise float64 // default 0.1, 1e-4 and 0.5
	Prior                        Prior   // default N(0, I)
}

// Model returns the model, which proposes to measure at likely sources.
func (l LocationFinding) Model() (*Model, error) {
	l.Sources, l.Dim = cmp.Or(l.Sources, 2), cmp.Or(l.Dim, 2)
	l.Background, l.Softening, l.Noise = cmp.Or(l.Background, 0.1), cmp.Or(l.Softening, 1e-4), cmp.Or(l.Noise, 0.5)
	if err := cmp.Or(size("Sources", l.Sources, 1, 32), size("Dim", l.Dim, 1, 32)); err != nil {
		return nil, err
	}
	prior, err := priorOr(l.Prior, slices.Repeat([]Marginal{distuv.UnitNormal}, l.Sources*l.Dim)...)
	peak := -math.Log(l.Noise) - logRoot2Pi
	return checked(&Model{
		Prior: prior, DesignDim: l.Dim, MaxLogLikelihood: &peak, Pullback: l.pullback, Propose: l.propose,
		Gaussian: func(mean, sd, theta, design []float64) {
			mean[0], sd[0] = math.Log(l.intensity(theta, design)), l.Noise
		},
		LogLikelihood: func(dst []float64, thetas *mat.Dense, design, outcome []float64) {
			l.intensities(dst, thetas, design)
			for i, intensity := range dst {
				z := (outcome[0] - math.Log(intensity)) / l.Noise
				dst[i] = peak - z*z/2
			}
		},
	}, err, check.Positive(pkg, "Background", l.Background), check.Positive(pkg, "Softening", l.Softening), check.Positive(pkg, "Noise", l.Noise))
}

// softDistance is Softening plus the squared distance to the first source in theta.
func (l *LocationFinding) softDistance(theta, design []float64) float64 {
	sum := l.Softening
	for k, x := range design {
		sum += (x - theta[k]) * (x - theta[k])
	}
	return sum
}

func (l *LocationFinding) intensity(theta, design []float64) float64 {
	total := l.Background
	for at := 0; at < len(theta); at += len(design) {
		total += 1 / l.softDistance(theta[at:], design)
	}
	return total
}

func (l *LocationFinding) intensities(dst []float64, thetas *mat.Dense, design []float64) {
	raw := thetas.RawMatrix()
	if len(design) != 2 {
		for i := range dst {
			dst[i] = l.intensity(thetas.RawRowView(i), design)
		}
		return
	}
	// The plane is the usual case, and without the inner loop it is twice as fast.
	x, y := design[0], design[1]
	for i := range dst {
		total := l.Background
		for theta := raw.Data[i*raw.Stride:][:raw.Cols]; len(theta) >= 2; theta = theta[2:] {
			total += 1 / (l.Softening + (x-theta[0])*(x-theta[0]) + (y-theta[1])*(y-theta[1]))
		}
		dst[i] = total
	}
}

func (l *LocationFinding) pullback(dDesign, dOutcome, theta, design []float64, _ *rand.Rand) {
	clear(dDesign)
	factor := -2 * dOutcome[0] / l.intensity(theta, design)
	for at := 0; at < len(theta); at += len(design) {
		distance := l.softDistance(theta[at:], design)
		for k, x := range design {
			dDesign[k] += factor * (x - theta[at+k]) / (distance * distance)
		}
	}
}

// propose offers sources of posterior draws, and a few points of N(0, I) in case those are wrong.
func (l *LocationFinding) propose(posterior *Samples, rng *rand.Rand) mat.Matrix {
	const likely, blind = 40, 8
	candidates, theta := mat.NewDense(likely+blind, l.Dim, nil), make([]float64, l.Sources*l.Dim)
	for i := range likely {
		posterior.Draw(theta, rng)
		candidates.SetRow(i, row(theta, rng.IntN(l.Sources), l.Dim))
	}
	for i := range blind * l.Dim {
		candidates.Set(likely+i/l.Dim, i%l.Dim, rng.NormFloat64())
	}
	return candidates
}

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
	m.builtin = builtin{functions: m.functions(), batch: func(means, sds, scratch, thetas, design []float64) {
		concentrations(means, scratch, thetas, design[0])
		for i := range means {
			means[i] *= dose
			sds[i] = spread(means[i])
		}
	}}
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
			p[1] = lapse + (1-2*lapse)*sigmoid(math.Exp(theta[1])*(design[0]-theta[0]))
			p[0] = 1 - p[1]
		},
	}, err, check.Within(pkg, "Lapse", lapse, 0, 0.5), check.Positive(pkg, "Range", reach))
}
