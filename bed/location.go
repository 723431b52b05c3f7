package bed

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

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
	m := &Model{
		Prior: prior, DesignDim: l.Dim, MaxLogLikelihood: &peak, Pullback: l.pullback, Propose: l.propose,
		Gaussian: func(mean, sd, theta, design []float64) {
			mean[0], sd[0] = math.Log(l.intensity(theta, design)), l.Noise
		},
		LogLikelihood: func(dst []float64, thetas *mat.Dense, design, outcome []float64) {
			l.means(dst, linalg.FromDense(thetas), design)
			for i, mean := range dst {
				z := (outcome[0] - mean) / l.Noise
				dst[i] = peak - z*z/2
			}
		},
	}
	m.withBatch(l.Sources*l.Dim, func(means, sds, _, thetas, design []float64) {
		l.means(means, linalg.RowMajor(len(means), l.Sources*l.Dim, thetas), design)
		linalg.Fill(sds, l.Noise)
	})
	return checked(m, err, check.Positive(pkg, "Background", l.Background), check.Positive(pkg, "Softening", l.Softening), check.Positive(pkg, "Noise", l.Noise))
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

func (l *LocationFinding) means(dst []float64, thetas linalg.Matrix[float64], design []float64) {
	l.intensities(dst, thetas, design)
	linalg.Log(dst, dst)
}

func (l *LocationFinding) intensities(dst []float64, thetas linalg.Matrix[float64], design []float64) {
	if len(design) != 2 {
		for i := range dst {
			dst[i] = l.intensity(thetas.Row(i), design)
		}
		return
	}
	// The plane is the usual case, and without the inner loop it is twice as fast.
	x, y := design[0], design[1]
	for i := range dst {
		total := l.Background
		for theta := thetas.Data[i*thetas.RowStride:][:thetas.Cols]; len(theta) >= 2; theta = theta[2:] {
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
