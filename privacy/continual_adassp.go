package privacy

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// ContinualAdaSSP is the mechanism of Aryanfard, Henzinger and Rostamkhani, "On
// Differentially Private Mechanisms for Linear Regression" (NeurIPS 2026). It
// follows the abstract and the authors' code, since the paper's text was not
// available. It is here for comparison; prefer [Regression].
//
// A third of the budget each goes to a binary tree for XᵀX, a binary tree for
// Xᵀy, and a sparse-vector test that follows the least eigenvalue of XᵀX and
// lowers the ridge as that grows. The authors' code takes log₂ n for the levels
// of a tree, which is too few; we use their true number. Its limits:
//
//   - It is not floating-point safe: the test uses a computed eigenvalue and
//     float64 Laplace noise. So it takes no share of a [Ledger], and no [Store].
//   - A step is exactly one record, the horizon must be known, and the unit of
//     privacy is [Replace].
//   - In our runs, noise uses up the test's passes within the first few dozen
//     steps. The ridge then stays large, and needs a long stream to fade.
//
// It is safe for concurrent use, and printing it shows nothing of its state.
type ContinualAdaSSP struct {
	hidden func() *continualAdaSSP
}

// ContinualAdaSSPOptions configures [NewContinualAdaSSP].
type ContinualAdaSSPOptions struct {
	// RidgeScale multiplies the ridge. The default is 1, which the theory asks
	// for; the authors' tuned value is 1/16.
	RidgeScale *float64

	// InsecureSrc is as in [Options].
	InsecureSrc rand.Source
}

type continualAdaSSP struct {
	bounds     regressionDomain
	budget     Budget
	horizon    int64
	ridgeScale float64
	ridgeBound float64 // U

	mu          sync.Mutex
	noise       *sampler
	step        int64
	gram, cross publishedTree
	test        eigenvalueTest
	clipped     []float64
}

// NewContinualAdaSSP returns a mechanism for 2 to 2^30 records. It refuses a
// budget that the published noise does not meet. If opts is nil, defaults are used.
func NewContinualAdaSSP(budget Budget, bounds Bounds, horizon int64, opts *ContinualAdaSSPOptions) (*ContinualAdaSSP, error) {
	o := option.OrZero(opts)
	c := &continualAdaSSP{bounds: newRegressionDomain(bounds), budget: budget, horizon: horizon, ridgeScale: *cmp.Or(o.RidgeScale, new(1.0))}
	tree, err := Tree.factorize(horizon)
	err = cmp.Or(check.AtLeast(pkg, "horizon", horizon, 2), err, c.bounds.validate(Replace), checkPublishedBudget(budget),
		check.NonNegative(pkg, "RidgeScale", c.ridgeScale), checkOptional("InsecureSrc", o.InsecureSrc))
	if err != nil {
		return nil, err
	}
	d, third := c.bounds.columns(), Budget{budget.Epsilon / 3, budget.Delta / 3}
	if c.gram, err = newPublishedTree(tree, third, d*d, math.Sqrt2, horizon); err != nil {
		return nil, err
	}
	if c.cross, err = newPublishedTree(tree, third, d, 2, horizon); err != nil {
		return nil, err
	}
	c.noise, c.clipped = newSampler(o.InsecureSrc), make([]float64, d+1)

	passes := bits.Len64(uint64(horizon - 1))
	n, spread := float64(horizon), math.Sqrt(32*float64(passes)*math.Log(1/third.Delta))/third.Epsilon
	c.test = eigenvalueTest{gram: make([]float64, d*d), passesLeft: passes, noiseScale: 4 * spread, threshold: 4}
	c.test.offset = c.noise.laplace(c.test.noiseScale)
	c.ridgeBound = 2*(math.Sqrt(float64(d))+math.Sqrt(math.Log2(10*n)))*math.Sqrt(32*math.Log(1.25/third.Delta))*math.Log2(4*n)/third.Epsilon +
		16*math.Log(20*n*float64(passes))*spread
	if err := check.Finite(pkg, "the ridge", c.ridgeScale*c.ridgeBound); err != nil {
		return nil, err
	}
	return &ContinualAdaSSP{func() *continualAdaSSP { return c }}, nil
}

// lock returns the state, locked.
func (c *ContinualAdaSSP) lock() (*continualAdaSSP, error) {
	if c == nil || c.hidden == nil {
		return nil, errUnconstructed("ContinualAdaSSP")
	}
	in := c.hidden()
	in.mu.Lock()
	return in, nil
}

// Add takes one record, clipped as by [Regression.Add], and ends its step.
func (c *ContinualAdaSSP) Add(x []float64, y float64) error {
	in, err := c.lock()
	if err != nil {
		return err
	}
	defer in.mu.Unlock()
	if in.step == in.horizon {
		return errPastHorizon(in.horizon)
	}
	if err := in.bounds.checkRecord(x, y); err != nil {
		return err
	}
	in.bounds.clip(in.clipped, x, y)
	d := in.bounds.columns()
	x, y = in.clipped[:d], in.clipped[d]
	if err := in.test.observe(in.noise, in.step+1, x); err != nil {
		return err
	}
	in.step++
	for i, left := range x {
		addScaled(row(in.gram.open, i, d), in.gram.scale*left, x)
	}
	addScaled(in.cross.open, in.cross.scale*y, x)
	in.gram.endStep(in.noise, in.step)
	in.cross.endStep(in.noise, in.step)
	return nil
}

// Fit returns the model as of the last record. It costs no privacy.
func (c *ContinualAdaSSP) Fit() (*Model, error) {
	in, err := c.lock()
	if err != nil {
		return nil, err
	}
	defer in.mu.Unlock()
	theta := make([]float64, in.bounds.columns())
	if in.step > 0 {
		ridge := in.ridgeScale * max(0, in.ridgeBound-in.test.floor)
		if theta, err = solveRidge(slices.Clone(in.gram.total), in.cross.total, ridge); err != nil {
			return nil, err
		}
	}
	return in.bounds.model(theta, in.step, in.budget)
}

// A publishedTree is a binary tree counter whose nodes have the published
// variance 8h·ln(1.25/δ)/ε², for h levels.
type publishedTree struct {
	tree   factorization
	scale  float64
	memory memory
	open   []int64
	total  []float64
}

func newPublishedTree(tree factorization, b Budget, width int, sensitivity float64, horizon int64) (publishedTree, error) {
	levels := tree.columnSquare()
	scale := noiseScale * b.Epsilon / math.Sqrt(8*levels*math.Log(1.25/b.Delta))
	if err := checkShift(b, math.Sqrt(levels)*gridShift(scale*sensitivity, width), int64(width)*tree.rows()); err != nil {
		return publishedTree{}, err
	}
	if scale < 1 || horizon > recordLimit(scale) {
		return publishedTree{}, check.Errorf(pkg, quoin.ErrOutOfRange, "%d records do not fit the integer grid of this budget", horizon)
	}
	return publishedTree{tree, scale, newMemory(tree, width), make([]int64, width), make([]float64, width)}, nil
}

func (p *publishedTree) endStep(noise *sampler, t int64) {
	p.tree.advance(&p.memory, noise, t, p.open, p.total)
	floats.Scale(1/p.scale, p.total)
	clear(p.open)
}

// eigenvalueTest is a sparse-vector test on the least eigenvalue of the exact
// Gram matrix, which one record moves by at most 1.
type eigenvalueTest struct {
	gram       []float64
	passesLeft int
	noiseScale float64 // β
	offset     float64 // the threshold's noise, drawn once
	threshold  float64
	floor      float64 // the last threshold passed
}

func (e *eigenvalueTest) observe(noise *sampler, t int64, x []float64) error {
	if e.passesLeft == 0 {
		return nil
	}
	gram := slices.Clone(e.gram)
	for i, left := range x {
		floats.AddScaled(row(gram, i, len(x)), left, x)
	}
	least, err := leastEigenvalue(gram, len(x))
	if err != nil {
		return err
	}
	e.gram = gram
	if least+noise.laplace(2*e.noiseScale) >= e.threshold+e.offset {
		e.floor, e.threshold = e.threshold, min(2*e.threshold, 4*float64(t))
		e.passesLeft--
	}
	return nil
}

// laplace returns Laplace noise that is not floating-point safe.
func (s *sampler) laplace(scale float64) float64 {
	return scale * (s.uniform.ExpFloat64() - s.uniform.ExpFloat64())
}
