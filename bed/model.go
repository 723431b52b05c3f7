package bed

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const pkg = "bed"

// The limits that the package comment states.
const (
	maxDim     = 1 << 10 // numbers in a parameter, design, outcome or action
	maxRounds  = 1 << 12 // designs in one experiment
	maxDraws   = 1 << 24
	maxNumbers = 1 << 26 // in any one array
)

// A Model says how the outcome of an experiment depends on the unknown
// parameters theta and on the design. All three are vectors.
//
// Set Prior and one of Gaussian, Probabilities and Simulate. The first two give
// both a simulator and a likelihood. Each method names what else it needs.
//
// The functions write into their leading arguments, must not change or keep the
// others, and take all their randomness from rng. Unless Workers is 1, several
// goroutines call them at once. Goroutines may share a Model that none changes.
type Model struct {
	Prior Prior

	// DesignDim and OutcomeDim are the lengths of a design and of an outcome.
	// Zero means 1, or for DesignDim the width of Candidates or of Lower.
	DesignDim, OutcomeDim int

	// Candidates lists the designs on offer, one a row. If it is nil, any design
	// in the box from Lower to Upper is; if they are nil too, any design at all.
	Candidates   mat.Matrix
	Lower, Upper []float64

	// Gaussian describes outcomes with independent normal noise.
	Gaussian func(mean, sd, theta, design []float64)

	// Probabilities describes an outcome that is one of 0, 1, ..., Outcomes−1.
	Probabilities func(p, theta, design []float64)
	Outcomes      int

	// Simulate draws an outcome. Set Discrete if outcomes jump as the design
	// moves, as counts and censored values do.
	Simulate func(outcome, theta, design []float64, rng *rand.Rand)
	Discrete bool

	// StateDim is the length of a state that Simulate carries from round to
	// round, starting from zeros. Simulate and Pullback then find the state
	// after the design, and the next state after the outcome. Only [Train]
	// takes such a model.
	StateDim int

	// LogLikelihood sets dst[i] to log p(outcome | row i of thetas, design),
	// which may be −Inf. Beside Gaussian or Probabilities it is only a shortcut.
	LogLikelihood func(dst []float64, thetas *mat.Dense, design, outcome []float64)

	// MaxLogLikelihood, if known, bounds every log-likelihood from above, which
	// lets [EstimateSequential] drop hopeless contrasts early.
	MaxLogLikelihood *float64

	// NaNIsImpossible makes a NaN likelihood count as zero. It is otherwise an error.
	NaNIsImpossible bool

	// Pullback sets dDesign to dOutcomeᵀ·∂outcome/∂design at fixed noise: rng
	// repeats what the simulator drew, which for Gaussian is one NormFloat64 for
	// each element of the outcome. See [Model.CheckPullback].
	Pullback func(dDesign, dOutcome, theta, design []float64, rng *rand.Rand)

	// Propose, if set, gives a [Loop] the candidates for its next round.
	Propose func(posterior *Samples, rng *rand.Rand) mat.Matrix

	builtin builtin
}

// A problem is a Model that has been checked, with its defaults filled in.
type problem struct {
	Model
	space
	params int // the length of theta
}

// An ability is something that only some methods ask of a model.
type ability int

const (
	simulator  ability = iota // and nothing else
	likelihood                // which rules out a state
)

func newProblem(m *Model, needs ability) (*problem, error) {
	if m == nil {
		return nil, check.NotNil(pkg, "model", m)
	}
	if err := checkPrior(m.Prior); err != nil {
		return nil, err
	}
	p := &problem{Model: *m, params: m.Prior.Dim()}
	var err error
	if p.space, err = newSpace(m); err != nil {
		return nil, err
	}
	p.OutcomeDim = cmp.Or(m.OutcomeDim, 1)
	if err := cmp.Or(size("OutcomeDim", p.OutcomeDim, 1, maxDim), size("StateDim", m.StateDim, 0, maxDim), p.checkFunctions(needs)); err != nil {
		return nil, err
	}
	if m.MaxLogLikelihood != nil {
		if err := check.Finite(pkg, "MaxLogLikelihood", *m.MaxLogLikelihood); err != nil {
			return nil, err
		}
	}
	if m.Probabilities != nil {
		p.Discrete, p.MaxLogLikelihood = true, cmp.Or(m.MaxLogLikelihood, new(0.0))
	} else {
		p.Outcomes = 0
	}
	return p, nil
}

func (p *problem) checkFunctions(needs ability) error {
	switch {
	case p.Gaussian == nil && p.Probabilities == nil && p.Simulate == nil:
		return missing("the model needs one of Gaussian, Probabilities and Simulate")
	case p.Gaussian != nil && p.Probabilities != nil:
		return missing("the model has both Gaussian and Probabilities, want one")
	case p.StateDim > 0 && (p.Gaussian != nil || p.Probabilities != nil || p.LogLikelihood != nil):
		return missing("a model with a state takes Simulate and no likelihood")
	case needs == likelihood && !p.hasLikelihood():
		return missing("this method needs a likelihood: Gaussian, Probabilities or LogLikelihood")
	case p.Probabilities != nil:
		return cmp.Or(size("Outcomes", p.Outcomes, 1, 1<<16), check.Within(pkg, "OutcomeDim beside Probabilities", p.OutcomeDim, 1, 1))
	}
	return nil
}

func (p *problem) hasLikelihood() bool {
	return p.Gaussian != nil || p.Probabilities != nil || p.LogLikelihood != nil
}

// withPrior returns the same problem under other beliefs.
func (p *problem) withPrior(prior Prior) *problem {
	changed := *p
	changed.Prior = prior
	return &changed
}

// experiment checks designs, one a row, and returns them in one slice.
func (p *problem) experiment(designs mat.Matrix) ([]float64, error) {
	flat, err := flatten("designs", designs, p.designDim, maxRounds)
	if err != nil {
		return nil, err
	}
	for design := range slices.Chunk(flat, p.designDim) {
		if err := p.checkDesign(design); err != nil {
			return nil, err
		}
	}
	return flat, nil
}

// flatten copies a finite matrix of the given width, or of any if that is 0.
func flatten(name string, m mat.Matrix, width, mostRows int) ([]float64, error) {
	if err := check.NotNil(pkg, name, m); err != nil {
		return nil, err
	}
	rows, cols := m.Dims()
	if err := cmp.Or(check.Limit(pkg, "rows of "+name, int64(mostRows), rows), check.Limit(pkg, name, maxNumbers, rows, cols)); err != nil {
		return nil, err
	}
	if err := cmp.Or(check.Matrix(pkg, name, m), check.Len(pkg, "a row of "+name, cols, cmp.Or(width, cols))); err != nil {
		return nil, err
	}
	return mat.DenseCopyOf(m).RawMatrix().Data, nil
}

// size requires a count of at least low, within a stated limit.
func size[T int | int64](name string, count, low, limit T) error {
	if count > limit {
		return check.Errorf(pkg, quoin.ErrTooLarge, "%s is %d, want at most %d", name, count, limit)
	}
	return check.AtLeast(pkg, name, count, low)
}

// vector requires length finite numbers.
func vector(name string, values []float64, length int) error {
	return cmp.Or(check.Len(pkg, name, len(values), length), check.Each(pkg, name, values, check.Finite))
}

// order requires an order α in (0, 1].
func order(alpha float64) error {
	return cmp.Or(check.Positive(pkg, "Alpha", alpha), check.Within(pkg, "Alpha", alpha, 1e-100, 1))
}

func missing(what string) error { return check.Errorf(pkg, quoin.ErrShape, "%s", what) }

func unsupported(what string) error { return check.Errorf(pkg, quoin.ErrOutOfRange, "%s", what) }

// row returns the i-th run of width elements.
func row[T float32 | float64](flat []T, i, width int) []T {
	return flat[i*width : (i+1)*width : (i+1)*width]
}
