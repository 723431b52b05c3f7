package bed

import (
	"cmp"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// ABTest splits subjects between two groups. Theta holds each group's rate of
// success, a design is the size of group A, and an outcome is each group's count
// of successes. Its information has a closed form.
type ABTest struct {
	Subjects       int         // at most 65,536
	PriorA, PriorB distuv.Beta // the zero value is uniform
}

func (t *ABTest) prepare() error {
	for _, prior := range []*distuv.Beta{&t.PriorA, &t.PriorB} {
		if prior.Alpha == 0 && prior.Beta == 0 {
			prior.Alpha, prior.Beta = 1, 1
		}
	}
	// Past this, differences of log-gammas have no digits left.
	const mostCounts = 1e8
	return cmp.Or(size("Subjects", t.Subjects, 1, 1<<16), checkMarginal("PriorA", t.PriorA), checkMarginal("PriorB", t.PriorB),
		check.Within(pkg, "the largest count in a prior", max(t.PriorA.Alpha, t.PriorA.Beta, t.PriorB.Alpha, t.PriorB.Beta), 0, mostCounts))
}

// sizes rounds a design to the sizes of the two groups.
func (t *ABTest) sizes(design float64) [2]float64 {
	inA := min(max(math.Round(design), 0), float64(t.Subjects))
	return [2]float64{inA, float64(t.Subjects) - inA}
}

// Model returns the model, whose candidates are every split.
func (t ABTest) Model() (*Model, error) {
	if err := t.prepare(); err != nil {
		return nil, err
	}
	splits := floats.Span(make([]float64, t.Subjects+1), 0, float64(t.Subjects))
	m := &Model{
		Prior: Independent(t.PriorA, t.PriorB), OutcomeDim: 2, Discrete: true, MaxLogLikelihood: new(0.0),
		Candidates: mat.NewDense(len(splits), 1, splits), Lower: []float64{0}, Upper: []float64{float64(t.Subjects)},
		Simulate: func(outcome, theta, design []float64, rng *rand.Rand) {
			// Each subject has one draw under every split, which pairs the comparisons of splits.
			outcome[0], outcome[1] = 0, 0
			inA := int(t.sizes(design[0])[0])
			for subject := range t.Subjects {
				if group := min(max(subject-inA+1, 0), 1); rng.Float64() < theta[group] {
					outcome[group]++
				}
			}
		},
		LogLikelihood: t.logLikelihood,
	}
	return checked(m.withClosedForm(&t))
}

func (t *ABTest) logLikelihood(dst []float64, thetas *mat.Dense, design, outcome []float64) {
	clear(dst)
	for group, n := range t.sizes(design[0]) {
		successes := outcome[group]
		if !isCount(successes, n) {
			floats.AddConst(math.Inf(-1), dst)
			return
		}
		logWays := logChoose(n, successes)
		for i := range dst {
			rate := thetas.At(i, group)
			dst[i] += logWays + timesLog(successes, math.Log(rate)) + timesLog(n-successes, math.Log(1-rate))
		}
	}
}

// Posterior returns each group's exact posterior, with the likelihood raised to
// alpha. An alpha of 1 gives the usual one.
func (t ABTest) Posterior(inA, successesA, successesB int, alpha float64) (a, b distuv.Beta, err error) {
	if err := cmp.Or(t.prepare(), order(alpha), check.Within(pkg, "inA", inA, 0, t.Subjects)); err != nil {
		return a, b, err
	}
	inB := t.Subjects - inA
	if min(successesA, successesB) < 0 || successesA > inA || successesB > inB {
		return a, b, check.Errorf(pkg, quoin.ErrInfeasible, "%d successes of %d and %d of %d are impossible", successesA, inA, successesB, inB)
	}
	update := func(prior distuv.Beta, successes, n int) distuv.Beta {
		return distuv.Beta{Alpha: prior.Alpha + alpha*float64(successes), Beta: prior.Beta + alpha*float64(n-successes)}
	}
	return update(t.PriorA, successesA, inA), update(t.PriorB, successesB, inB), nil
}

func (t *ABTest) covers(e *estimator) bool { return e.rule == nil }

func (t *ABTest) score(e *estimator, designs []float64) (score, error) {
	var totals [2]float64
	for _, design := range designs {
		sizes := t.sizes(design)
		floats.Add(totals[:], sizes[:])
	}
	if err := size("the subjects of all the designs", int(totals[0]+totals[1]), 0, 1<<20); err != nil {
		return score{}, err
	}
	result := score{accuracy: Exact}
	for group, prior := range []distuv.Beta{t.PriorA, t.PriorB} {
		if len(e.Targets) != 1 || e.Targets[0] == group {
			result.gain.value += binomialInformation(int(totals[group]), prior.Alpha, prior.Beta, e.Alpha)
		}
	}
	return result, nil
}

// binomialInformation is Sibson's information in n trials under a Beta(a, b) prior.
func binomialInformation(trials int, a, b, alpha float64) float64 {
	n, logPrior := float64(trials), mathext.Lbeta(a, b)
	chances, gains := make([]float64, trials+1), make([]float64, trials+1)
	for i := range chances {
		k := float64(i)
		logMean := func(power float64) float64 { return mathext.Lbeta(a+power*k, b+power*(n-k)) - logPrior }
		whole := logMean(1)
		chances[i] = math.Exp(logChoose(n, k) + whole)
		if (1-alpha)*n > 1e-3 {
			gains[i] = (logMean(alpha) - alpha*whole) / (alpha - 1)
			continue
		}
		// Near order 1 that quotient cancels, but it is the slope at the midpoint.
		mid := (1 + alpha) / 2
		gains[i] = k*mathext.Digamma(a+mid*k) + (n-k)*mathext.Digamma(b+mid*(n-k)) - n*mathext.Digamma(a+b+mid*n) - whole
	}
	floats.Scale(1/floats.Sum(chances), chances)
	return max(0, softMean(gains, chances, tiltOf(alpha)))
}
