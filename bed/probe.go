package bed

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

const logRoot2Pi = 0.91893853320467274178

// A probe is one worker's way to the user's functions. It checks all they return.
type probe struct {
	*problem
	source   rand.PCG // copy it to replay a simulation
	rng      *rand.Rand
	mean, sd []float64
	chances  []float64
	view     mat.Dense
	ignored  int64 // NaNs taken as impossible
}

func (p *problem) newProbe() *probe {
	pr := &probe{problem: p, mean: floats64(p.OutcomeDim), sd: floats64(p.OutcomeDim), chances: floats64(p.Outcomes)}
	pr.rng = rand.New(&pr.source)
	return pr
}

// floats64 returns scratch space that shares no cache line with another worker's.
func floats64(n int) []float64 { return linalg.Aligned[float64](n) }

// restart puts the probe at the start of one stream.
func (p *probe) restart(seed parallel.Seed, item int) { seed.Reset(&p.source, item) }

// fault reports a value that the model must not return.
func fault(name string, index int, value float64, want string, theta, design []float64) error {
	kind := quoin.ErrOutOfRange
	if !check.IsFinite(value) {
		kind = quoin.ErrNotFinite
	}
	if index >= 0 {
		name = fmt.Sprintf("%s[%d]", name, index)
	}
	return check.Errorf(pkg, kind, "the model's %s is %v at theta %v and design %v, want %s", name, value, theta, design, want)
}

// draw fills thetas with draws from the prior.
func (p *probe) draw(thetas []float64) error {
	for i := range len(thetas) / p.params {
		p.Prior.Draw(row(thetas, i, p.params), p.rng)
	}
	if !linalg.AllFinite(thetas) {
		for i := range len(thetas) / p.params {
			if err := vector("a draw from the prior: theta", row(thetas, i, p.params), p.params); err != nil {
				return err
			}
		}
	}
	return nil
}

// moments sets p.mean and p.sd.
func (p *probe) moments(theta, design []float64) error {
	for k := range p.mean {
		p.mean[k], p.sd[k] = 0, 0
	}
	p.Gaussian(p.mean, p.sd, theta, design)
	for k, sd := range p.sd {
		if mean := p.mean[k]; mean-mean != 0 {
			return fault("mean", k, mean, "a finite number", theta, design)
		}
		if !(sd > 0 && sd <= math.MaxFloat64) {
			return fault("sd", k, sd, "a finite number > 0", theta, design)
		}
	}
	return nil
}

// probabilities sets p.chances, and removes the rounding from their sum.
func (p *probe) probabilities(theta, design []float64) error {
	clear(p.chances)
	p.Probabilities(p.chances, theta, design)
	var total float64
	for y, chance := range p.chances {
		if !(chance >= 0) {
			return fault("p", y, chance, ">= 0", theta, design)
		}
		total += chance
	}
	if math.Abs(total-1) > 1e-6 {
		return fault("total probability", -1, total, "1", theta, design)
	}
	for y := range p.chances {
		p.chances[y] /= total
	}
	return nil
}

// simulate draws an outcome from the probe's current stream.
func (p *probe) simulate(outcome, theta, design []float64) error {
	switch {
	case p.Simulate != nil:
		clear(outcome)
		p.Simulate(outcome, theta, design, p.rng)
	case p.Gaussian != nil:
		if err := p.moments(theta, design); err != nil {
			return err
		}
		for k := range outcome {
			outcome[k] = p.mean[k] + p.sd[k]*p.rng.NormFloat64()
		}
	default:
		if err := p.probabilities(theta, design); err != nil {
			return err
		}
		outcome[0] = float64(pick(p.chances, p.rng.Float64()))
	}
	for k, y := range outcome {
		if y-y != 0 {
			return fault("outcome", k, y, "a finite number", theta, design)
		}
	}
	return nil
}

// pick inverts the distribution function of chances at u.
func pick(chances []float64, u float64) int {
	index, _ := numeric.Locate(chances, u)
	return index
}

// logLikelihoods sets dst to the log-likelihood of the outcome under each of thetas.
func (p *probe) logLikelihoods(dst, thetas, design, outcome []float64) error {
	if len(dst) == 0 {
		return nil
	}
	var err error
	if p.LogLikelihood != nil {
		p.view.SetRawMatrix(blas64.General{Rows: len(dst), Cols: p.params, Stride: p.params, Data: thetas[:len(dst)*p.params]})
		clear(dst)
		p.LogLikelihood(dst, &p.view, design, outcome)
	} else if err = p.deriveLikelihoods(dst, thetas, design, outcome); err != nil {
		return err
	}
	if linalg.Max(dst) <= math.MaxFloat64 {
		return nil
	}
	for i, l := range dst {
		if math.IsNaN(l) && p.NaNIsImpossible {
			dst[i] = math.Inf(-1)
			p.ignored++
		} else if !(l <= math.MaxFloat64) {
			return fault("log-likelihood", -1, l, "a number or -Inf", row(thetas, i, p.params), design)
		}
	}
	return nil
}

func (p *probe) deriveLikelihoods(dst, thetas, design, outcome []float64) error {
	lastSD, logSD := 1.0, 0.0 // most models have one sd, and a logarithm is slow
	for i := range dst {
		var err error
		if p.Gaussian == nil {
			err = p.probabilities(row(thetas, i, p.params), design)
			dst[i] = math.Inf(-1)
			if y := outcome[0]; y >= 0 && y < float64(p.Outcomes) && y == math.Floor(y) {
				dst[i] = math.Log(p.chances[int(y)])
			}
		} else {
			err = p.moments(row(thetas, i, p.params), design)
			dst[i] = 0
			for k, sd := range p.sd {
				if sd != lastSD {
					lastSD, logSD = sd, math.Log(sd)
				}
				z := (outcome[k] - p.mean[k]) / sd
				dst[i] -= z*z/2 + logSD + logRoot2Pi
			}
		}
		if err != nil {
			if !p.NaNIsImpossible || !math.IsNaN(linalg.Sum(p.mean)+linalg.Sum(p.sd)+linalg.Sum(p.chances)) {
				return err
			}
			dst[i] = math.NaN()
		}
	}
	return nil
}

// ownLikelihood is the log-likelihood of an outcome under the theta that produced it.
func (p *probe) ownLikelihood(scratch, theta, design, outcome []float64) (float64, error) {
	if err := p.logLikelihoods(scratch[:1], theta, design, outcome); err != nil {
		return 0, err
	}
	if math.IsInf(scratch[0], -1) {
		return 0, check.Errorf(pkg, quoin.ErrInfeasible, "the model simulated outcome %v at theta %v and design %v, which its likelihood calls impossible", outcome, theta, design)
	}
	return scratch[0], nil
}

// A crew makes one T for each worker that turns out to need it.
type crew[T any] struct {
	members []*T
	hire    func() *T
}

func newCrew[T any](workers int, hire func() *T) *crew[T] {
	return &crew[T]{make([]*T, workers), hire}
}

func (c *crew[T]) member(worker int) *T {
	if c.members[worker] == nil {
		c.members[worker] = c.hire()
	}
	return c.members[worker]
}
