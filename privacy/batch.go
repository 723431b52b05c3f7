package privacy

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// FitOptions configures [Fit] and [FitAdaSSP].
type FitOptions struct {
	// Neighbors is the unit of privacy. The default is [Replace].
	Neighbors Neighbors

	// InsecureSrc is as in [Options].
	InsecureSrc rand.Source

	// Progress, if set, is told of the rows read. It reveals their number, so
	// it is for the data holder only.
	Progress func(quoin.Progress)
}

// Fit returns one private model of y on the rows of x. It is a [Regression] of a
// single step. A [Ledger] is charged only once every row has been accepted. From
// then on ctx is ignored, so that a model that was paid for is not lost. If opts
// is nil, defaults are used.
func Fit(ctx context.Context, funding Funding, bounds Bounds, x mat.Matrix, y []float64, opts *FitOptions) (*Model, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	r, err := wrapRegression(newStream(funding, newRegressionDomain(bounds), Options{Horizon: 1, Neighbors: o.Neighbors, InsecureSrc: o.InsecureSrc}))
	if err != nil {
		return nil, err
	}
	in := r.hidden()
	if err := eachRecord(ctx, in.bounds, x, y, o.Progress, r.Add); err != nil {
		return nil, err
	}
	if err := funding.pay(in.draws(), false); err != nil {
		return nil, err
	}
	if err := r.EndStep(); err != nil {
		return nil, err
	}
	return r.Fit()
}

// eachRecord calls add on every row. An empty table is no error, since under
// AddRemove it is the neighbor of one that has a row.
func eachRecord(ctx context.Context, d regressionDomain, x mat.Matrix, y []float64, progress func(quoin.Progress), add func([]float64, float64) error) error {
	if err := check.NotNil(pkg, "x", x); err != nil {
		return err
	}
	rows, cols := x.Dims()
	if rows != len(y) {
		return check.Errorf(pkg, quoin.ErrShape, "x and y differ in their number of rows")
	}
	if rows > 0 && cols != d.Dim {
		return check.Errorf(pkg, quoin.ErrShape, "x has %d columns, want %d", cols, d.Dim)
	}
	features, batch := make([]float64, d.Dim), max(1, 1<<20/d.width())
	for start := 0; start < rows && ctx.Err() == nil; start += batch {
		end := min(start+batch, rows)
		for i := start; i < end; i++ {
			if err := add(mat.Row(features, i, x), y[i]); err != nil {
				return fmt.Errorf("%w, in row %d", err, i)
			}
		}
		option.Report(progress, "rows", end, rows)
	}
	return ctx.Err()
}

// FitAdaSSP returns one private model by AdaSSP (Wang, "Revisiting
// differentially private linear regression", arXiv 1803.02596), following the
// author's code. It releases XᵀX, Xᵀy and the least eigenvalue of XᵀX, and picks
// a ridge from the last. It is here for comparison; prefer [Fit].
//
// Its noise is calibrated for [AddRemove] only, which opts must therefore name.
// It refuses a budget that the published noise does not meet, such as an Epsilon
// above about 26 at a Delta of 1e-6. It is not floating-point safe, because the
// rounding error of the eigenvalue has no certified bound, and so it takes no
// share of a [Ledger].
func FitAdaSSP(ctx context.Context, budget Budget, bounds Bounds, x mat.Matrix, y []float64, opts *FitOptions) (*Model, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o, d := option.OrZero(opts), newRegressionDomain(bounds)
	if o.Neighbors != AddRemove {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Neighbors is %v, and AdaSSP is calibrated only for AddRemove", o.Neighbors)
	}
	if err := cmp.Or(d.validate(AddRemove), checkPublishedBudget(budget), checkOptional("InsecureSrc", o.InsecureSrc)); err != nil {
		return nil, err
	}
	n := d.columns()
	a := adaSSP{logTerm: math.Log(6 / budget.Delta), epsilon: budget.Epsilon, gram: make([]int64, triangle(n)), cross: make([]int64, n)}
	if a.scale = noiseScale / a.sigma(); a.scale < 1 {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "epsilon is %v, so small that every record would round to zero", budget.Epsilon)
	}
	// The eigenvalue is that of the rounded Gram matrix, and is rounded once more.
	gramShift, crossShift := gridShift(a.scale, len(a.gram)), gridShift(a.scale, n)
	if err := checkShift(budget, floats.Norm([]float64{gramShift, crossShift, gramShift + 1}, 2), int64(len(a.gram)+n+1)); err != nil {
		return nil, err
	}
	q := make([]float64, n+1)
	err := eachRecord(ctx, d, x, y, o.Progress, func(x []float64, y float64) error {
		if err := d.checkRecord(x, y); err != nil {
			return err
		}
		d.clip(q, x, y)
		addPacked(a.gram, a.scale, q[:n])
		addScaled(a.cross, a.scale*q[n], q[:n])
		return nil
	})
	if err != nil {
		return nil, err
	}
	theta, err := a.release(newSampler(o.InsecureSrc))
	if err != nil {
		return nil, err
	}
	return d.model(theta, 1, budget)
}

// adaSSP holds exact sums on the grid. Noise of σ on the packed Gram matrix is
// the published σ(Z + Zᵀ)/2.
type adaSSP struct {
	logTerm, epsilon float64
	scale            float64
	gram, cross      []int64
}

func (a *adaSSP) sigma() float64 { return 3 * math.Sqrt(a.logTerm) / a.epsilon }

func (a *adaSSP) release(noise *sampler) ([]float64, error) {
	n := len(a.cross)
	least, err := leastEigenvalue(unpack(a.noised(nil, a.gram), n), n)
	if err != nil {
		return nil, err
	}
	noisyLeast := a.noised(noise, []int64{toGrid(a.scale * least)})[0]
	// The published method adds the identity to the Gram matrix throughout.
	floor := max(0, noisyLeast+1-3*a.logTerm/a.epsilon)
	d := float64(n)
	ridge := max(0, a.sigma()*math.Sqrt(d*math.Log(40*d*d))-floor)
	return solveRidge(unpack(a.noised(noise, a.gram), n), a.noised(noise, a.cross), 1+ridge)
}

// noised returns sum plus noise, in units of data.
func (a *adaSSP) noised(noise *sampler, sum []int64) []float64 {
	z, out := make([]int64, len(sum)), make([]float64, len(sum))
	noise.fill(z)
	addTo(z, sum)
	toFloats(out, z)
	floats.Scale(1/a.scale, out)
	return out
}

func addScaled(sum []int64, factor float64, x []float64) {
	for i, v := range x {
		sum[i] += toGrid(factor * v)
	}
}

func leastEigenvalue(symmetric []float64, n int) (float64, error) {
	var eigen mat.EigenSym
	if !eigen.Factorize(mat.NewSymDense(n, symmetric), false) {
		return 0, errEigenvalues()
	}
	return eigen.Values(nil)[0], nil
}

// checkPublishedBudget also refuses ε = 0, which the published formulas divide by.
func checkPublishedBudget(b Budget) error {
	return cmp.Or(check.Positive(pkg, "epsilon", b.Epsilon), b.validate())
}

// gridShift bounds how far one record moves a rounded sum, given its
// sensitivity in integer units.
func gridShift(sensitivity float64, width int) float64 {
	return sensitivity*clipMargin + 2*math.Sqrt(float64(width))
}

// checkShift refuses a published noise level that does not meet its budget. The
// classical formulas behind those levels fail at large ε.
func checkShift(b Budget, shift float64, draws int64) error {
	allowed, err := b.calibrate(draws)
	if err == nil && shift/noiseScale > allowed {
		err = check.Errorf(pkg, quoin.ErrOutOfRange, "the published noise is too weak for this budget: mu is %.4g, want <= %.4g", shift/noiseScale, allowed)
	}
	return err
}
