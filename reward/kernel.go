package reward

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
)

// A Kernel is the covariance of a random function: the sum of the terms that are
// set. Below, u = (x/√d, 1) for an input x of width d, and θ is the angle between
// u and u′.
type Kernel struct {
	// Bandwidth, if not 0, adds exp(−|x − x′|²/2·Bandwidth²): the Fourier target.
	Bandwidth float64

	// ReLU adds |u||u′|(sin θ + (π − θ)cos θ)/π: the ridge predictor with endless features.
	ReLU bool

	// Tangent adds the ReLU term and u·u′(π − θ)/π: the neural tangent kernel of
	// a wide network with one hidden layer.
	Tangent bool

	// Func adds a kernel of your own, which must be symmetric and positive
	// semidefinite, and must not change its arguments.
	Func func(x, y []float64) float64
}

func (k Kernel) check(name string) error {
	if k.Bandwidth == 0 && !k.ReLU && !k.Tangent && k.Func == nil {
		return check.Errorf(pkg, quoin.ErrShape, "the %s kernel has no term", name)
	}
	return check.NonNegative(pkg, name+".Bandwidth", k.Bandwidth)
}

func (k Kernel) at(x, y []float64) (sum float64) {
	if k.Bandwidth > 0 {
		distance := floats.Distance(x, y, 2) / k.Bandwidth
		sum = math.Exp(-distance * distance / 2)
	}
	if k.ReLU || k.Tangent {
		lengths, angle := liftedAngle(x, y)
		sin, cos := math.Sincos(angle)
		relu := lengths * (sin + (math.Pi-angle)*cos) / math.Pi
		sum += indicator(k.ReLU)*relu + indicator(k.Tangent)*(relu+lengths*cos*(math.Pi-angle)/math.Pi)
	}
	if k.Func != nil {
		sum += k.Func(x, y)
	}
	return sum
}

// liftedAngle returns |u||u′| and θ. The arccosine would lose half the digits of a small angle.
func liftedAngle(x, y []float64) (lengths, angle float64) {
	width := float64(len(x))
	xLength, yLength := math.Sqrt(floats.Dot(x, x)/width+1), math.Sqrt(floats.Dot(y, y)/width+1)
	a, b := 1/xLength, 1/yLength
	apart, together := (a-b)*(a-b)*width, (a+b)*(a+b)*width
	for i := range x {
		p, q := a*x[i], b*y[i]
		apart, together = apart+(p-q)*(p-q), together+(p+q)*(p+q)
	}
	return xLength * yLength, 2 * math.Atan2(math.Sqrt(apart), math.Sqrt(together))
}

// row sets dst to the kernel of x with the first len(dst) points.
func (k Kernel) row(dst, x []float64, points linalg.Matrix[float64]) error {
	for j := range dst {
		if dst[j] = k.at(x, points.Row(j)); !check.IsFinite(dst[j]) {
			return check.Finite(pkg, fmt.Sprintf("a kernel's value at seen[%d]", j), dst[j])
		}
	}
	return nil
}

// ExpectedEnergy returns the energy of each row of queries, averaged over random
// targets, with no training. The predictor is kernel ridge regression on the rows
// of seen, which may be nil. With T and P the two kernels,
//
//	α = (P(seen, seen) + penalty·I)⁻¹ P(seen, x)
//	E(x) = T(x, x) − 2αᵀT(seen, x) + αᵀT(seen, seen)α.
//
// With one kernel for both and no penalty, this is the posterior variance of a
// Gaussian process. With two it can exceed T(x, x). For a predictor that starts
// as a random function, add its covariance to target. A singular system is
// [quoin.ErrInfeasible].
//
// For n rows seen, at most 8192, it takes O(n³) once and O(n²) a query.
func ExpectedEnergy(ctx context.Context, seen, queries mat.Matrix, target, predictor Kernel, penalty float64) ([]float64, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	asked, err := checkedView("queries", queries, 1<<28, bounded)
	if err := cmp.Or(err, target.check("target"), predictor.check("predictor"), check.NonNegative(pkg, "penalty", penalty)); err != nil {
		return nil, err
	}
	var points linalg.Matrix[float64]
	if check.NotNil(pkg, "seen", seen) == nil {
		points, err = checkedView("seen", seen, 1<<28, bounded)
		if err := cmp.Or(err, check.Limit(pkg, "the number of rows of seen", 8192, points.Rows), check.Len(pkg, "a row of seen", points.Cols, asked.Cols)); err != nil {
			return nil, err
		}
	}
	n := points.Rows
	covariance, factor := linalg.NewMatrix[float64](n, n), linalg.NewMatrix[float64](n, n)
	for i := range n {
		if err := cmp.Or(target.row(covariance.Row(i)[:i+1], points.Row(i), points), predictor.row(factor.Row(i)[:i+1], points.Row(i), points), ctx.Err()); err != nil {
			return nil, err
		}
	}
	weights, cross := make([]float64, n), make([]float64, n)
	for j := range n {
		factor.Row(j)[j] += penalty
		if floor := 0x1p-52 * float64(n) * factor.At(j, j); !(numeric.CholeskyColumn(factor, j, 0, cross) > max(floor, 0)) {
			return nil, check.Errorf(pkg, quoin.ErrInfeasible, "the predictor's kernel is singular at seen[%d]; raise the penalty, or remove repeated rows", j)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	energies := make([]float64, asked.Rows)
	for q := range energies {
		x := asked.Row(q)
		if err := cmp.Or(predictor.row(weights, x, points), target.row(cross, x, points), ctx.Err()); err != nil {
			return nil, err
		}
		numeric.CholeskySolve(factor, weights)
		energy := target.at(x, x)
		for i, weight := range weights {
			row := covariance.Row(i)
			energy += weight * (2*linalg.Dot(row[:i], weights[:i]) + row[i]*weight - 2*cross[i])
		}
		if !check.IsFinite(energy) {
			return nil, check.Finite(pkg, fmt.Sprintf("the energy of queries[%d]", q), energy)
		}
		energies[q] = max(energy, 0)
	}
	return energies, nil
}
