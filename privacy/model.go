package privacy

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Model is a linear model in the units of the original columns. It is safe to
// publish.
type Model struct {
	Coefficients []float64
	Intercept    float64

	// Step is the number of steps that the model has seen, 1 for a batch fit.
	Step int64

	// Spent is as in [Release].
	Spent Budget
}

func (m *Model) validate() error {
	return cmp.Or(check.Each(pkg, "Coefficients", m.Coefficients, check.Finite), check.Finite(pkg, "Intercept", m.Intercept))
}

// Predict returns Intercept + Coefficients·x. It does not clamp x.
func (m *Model) Predict(x []float64) (float64, error) {
	if m == nil {
		return 0, errUnconstructed("Model")
	}
	if err := checkRecord("x", x, len(m.Coefficients)); err != nil {
		return 0, err
	}
	y := m.Intercept + floats.Dot(m.Coefficients, x)
	if !check.IsFinite(y) {
		return 0, errNotFinite("the prediction")
	}
	return y, nil
}

// Moments holds the noisy sufficient statistics of a [Regression]. They are safe
// to publish, so any number of models can be fitted to them for free: on some of
// the columns, say, or with a ridge of your own.
//
// They describe the clipped records, scaled so that ‖x‖ ≤ 1 and |y| ≤ 1, with
// the intercept as the last column. [Regression.Unscale] converts coefficients
// back to original units.
type Moments struct {
	// Gram estimates XᵀX. It is symmetric, but need not be positive definite.
	// mat.NewSymDense(len(Cross), Gram) views it as a matrix.
	Gram []float64

	// Cross estimates Xᵀy, and Squares estimates yᵀy.
	Cross   []float64
	Squares float64

	// StdErr is τ, the standard deviation of the noise in Cross and off the
	// diagonal of Gram. On the diagonal and in Squares it is τ√2.
	StdErr float64
}

func newMoments(r Release, columns int) *Moments {
	full := unpack(r.Total, columns+1)
	m := &Moments{Cross: row(full, columns, columns+1)[:columns:columns], Squares: full[len(full)-1], StdErr: r.StdErr / math.Sqrt2}
	for i := range columns {
		m.Gram = append(m.Gram, row(full, i, columns+1)[:columns]...)
	}
	return m
}

// rankTolerance separates null directions from observed ones when there is no
// noise. It lies above the error of rounding records to the grid.
const rankTolerance = 1e-9

// shrink returns θ = J·Σ v(v·b)/√(max(λ, 0)² + 4dτ²) over the eigenpairs of the
// Gram matrix, with J = max(0, 1 − dτ²/‖b‖²). The root leaves well-observed
// directions alone, and J holds θ near 0 until b clears its noise.
func (m *Moments) shrink() ([]float64, error) {
	d := len(m.Cross)
	theta := make([]float64, d)
	signal, noise := floats.Norm(m.Cross, 2), math.Sqrt(float64(d))*m.StdErr
	if signal <= noise {
		return theta, nil
	}
	var eigen mat.EigenSym
	if !eigen.Factorize(mat.NewSymDense(d, m.Gram), true) {
		return nil, errEigenvalues()
	}
	var vectors mat.Dense
	eigen.VectorsTo(&vectors)
	values, direction := eigen.Values(nil), make([]float64, d)
	trust := 1 - (noise/signal)*(noise/signal)
	for i, value := range values {
		if noise == 0 && value <= rankTolerance*max(values[d-1], 1) {
			continue // as the pseudo-inverse does
		}
		mat.Col(direction, i, &vectors)
		floats.AddScaled(theta, trust*floats.Dot(direction, m.Cross)/math.Hypot(max(value, 0), 2*noise), direction)
	}
	return theta, nil
}

func errEigenvalues() error {
	return check.Errorf(pkg, quoin.ErrNotConverged, "the eigenvalues of the Gram matrix did not converge")
}

// solveRidge returns (gram + ridge·I)⁻¹·cross. It overwrites gram, which need
// not be symmetric.
func solveRidge(gram, cross []float64, ridge float64) ([]float64, error) {
	d := len(cross)
	for i := range d {
		gram[i*d+i] += ridge
	}
	theta := make([]float64, d)
	if mat.NewVecDense(d, theta).SolveVec(mat.NewDense(d, d, gram), mat.NewVecDense(d, cross)) != nil {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "the released Gram matrix is singular")
	}
	return theta, nil
}
