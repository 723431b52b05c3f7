package privacy

import (
	"cmp"

	"github.com/quoin/quoin/internal/check"
)

// A Regression publishes a least-squares model again and again, under one budget
// for all time. Add any number of records to a step, end it, and call
// [Regression.Fit] whenever a model is wanted.
//
// It is a [Sum] of the entries of XᵀX, Xᵀy and yᵀy, which share the whole budget,
// and all that is said there of privacy, concurrency and printing holds here.
// With d columns it has (d+1)(d+2)/2 coordinates; a record and a step each take
// O(d²) time. The method is our own derivation.
type Regression struct {
	hidden func() *regression
}

type regression struct {
	*stream
	bounds  regressionDomain
	clipped []float64 // scratch, guarded by the stream's lock
}

// NewRegression returns a Regression for records within bounds. If opts is nil,
// defaults are used.
func NewRegression(funding Funding, bounds Bounds, opts *Options) (*Regression, error) {
	return wrapRegression(startStream(funding, newRegressionDomain(bounds), opts))
}

// RestoreRegression continues the Regression that store holds, as [RestoreSum] does.
func RestoreRegression(store Store) (*Regression, error) {
	return wrapRegression(restoreStream(store, decodeRegressionDomain))
}

func wrapRegression(s *stream, err error) (*Regression, error) {
	if err != nil {
		return nil, err
	}
	bounds := s.domain.(regressionDomain)
	inner := &regression{s, bounds, make([]float64, bounds.columns()+1)}
	return &Regression{func() *regression { return inner }}, nil
}

func (r *Regression) inner() (*regression, error) {
	if r == nil || r.hidden == nil {
		return nil, errUnconstructed("Regression")
	}
	return r.hidden(), nil
}

// Add puts the record with features x and target y in the open step. A record
// outside the bounds is clipped silently. One that is not finite or has the
// wrong length is an error, and changes nothing. Add does not allocate.
func (r *Regression) Add(x []float64, y float64) error { return r.add(unnumbered, x, y) }

// AddNumbered is [Regression.Add] for records that may be replayed, and the only
// way to add to a durable Regression. See [Sum.AddNumbered] for the numbers.
func (r *Regression) AddNumbered(number int64, x []float64, y float64) error {
	if err := checkNumber(number); err != nil {
		return err
	}
	return r.add(number, x, y)
}

func (r *Regression) add(number int64, x []float64, y float64) error {
	in, err := r.inner()
	if err != nil {
		return err
	}
	if err := in.bounds.checkRecord(x, y); err != nil {
		return err
	}
	return in.add(number, func(open []int64, scale float64) {
		in.bounds.clip(in.clipped, x, y)
		addPacked(open, scale, in.clipped)
	})
}

// EndStep ends the open step, which may be empty, and makes its records count.
// With no Store, only the [SquareRoot] counter allocates. A durable Regression
// commits first, and gives [ErrHalted] if that fails.
func (r *Regression) EndStep() error {
	in, err := r.inner()
	if err != nil {
		return err
	}
	return in.endStep(nil)
}

// Commit saves the open step of a durable Regression without releasing anything,
// so that the records added so far survive a crash.
func (r *Regression) Commit() error {
	in, err := r.inner()
	if err != nil {
		return err
	}
	return in.commitOpenStep()
}

// Last returns the latest release in the form that [Options.RecoverFrom] takes.
// Its Total is the upper triangle of [X y]ᵀ[X y] by rows, with the entries off
// the diagonal multiplied by √2. [Regression.Moments] unpacks it.
func (r *Regression) Last() (Release, error) {
	in, err := r.inner()
	if err != nil {
		return Release{}, err
	}
	return in.lastRelease()
}

// Moments returns the noisy statistics as of the last step ended.
func (r *Regression) Moments() (*Moments, error) {
	release, err := r.Last()
	if err != nil {
		return nil, err
	}
	return newMoments(release, r.hidden().bounds.columns()), nil
}

// Fit returns the model as of the last step ended, in O(d³) time. It costs no
// privacy, and gives the same answer until the next step ends. With (λ, v) the
// eigenpairs of the Gram matrix, b the cross moments and τ their noise,
//
//	θ = J · Σ v (v·b) / √(max(λ, 0)² + 4dτ²),   J = max(0, 1 − dτ²/‖b‖²).
//
// So well-observed directions are left alone, and until the signal clears the
// noise the model predicts the center of the target's range. Without noise it is
// least squares.
func (r *Regression) Fit() (*Model, error) { return r.fit((*Moments).shrink) }

// FitPlain is the baseline that solves the noisy normal equations as they are
// (sufficient-statistics perturbation). It is erratic until the data outweigh
// the noise, and gives [quoin.ErrInfeasible] if the equations are singular.
func (r *Regression) FitPlain() (*Model, error) {
	return r.fit(func(m *Moments) ([]float64, error) { return solveRidge(m.Gram, m.Cross, 0) })
}

func (r *Regression) fit(estimate func(*Moments) ([]float64, error)) (*Model, error) {
	release, err := r.Last()
	if err != nil {
		return nil, err
	}
	bounds := r.hidden().bounds
	theta, err := estimate(newMoments(release, bounds.columns()))
	if err != nil {
		return nil, err
	}
	return bounds.model(theta, release.Step, release.Spent)
}

// Unscale converts coefficients that you fitted to the current [Moments], one for
// each entry of Cross, to a Model in original units.
func (r *Regression) Unscale(theta []float64) (*Model, error) {
	return r.fit(func(m *Moments) ([]float64, error) {
		return theta, cmp.Or(check.Len(pkg, "theta", len(theta), len(m.Cross)), check.Each(pkg, "theta", theta, check.Finite))
	})
}
