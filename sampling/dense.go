package sampling

import (
	"cmp"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

func addNoise(x []float64, deviation float64, rng *rand.Rand) {
	for i := range x {
		x[i] += deviation * rng.NormFloat64()
	}
}

func addScaled(dst *mat.Dense, factor float64, x *mat.Dense) {
	for row := range dst.RawMatrix().Rows {
		linalg.Axpy(factor, x.RawRowView(row), dst.RawRowView(row))
	}
}

// fill runs a callback, which must leave dst finite and of the same shape.
func fill(name string, dst *mat.Dense, callback func() error) error {
	rows, cols := dst.Dims()
	if err := callback(); err != nil {
		return failed(name, err)
	}
	return cmp.Or(checkShape("the output of "+name, dst, rows, cols), checkOutput("the output of "+name, dst))
}

func checkOutput(name string, m *mat.Dense) error {
	for row := range m.RawMatrix().Rows {
		if !linalg.AllFinite(m.RawRowView(row)) {
			return check.Matrix(pkg, name, m)
		}
	}
	return nil
}

func checkShape(name string, m mat.Matrix, rows, cols int) error {
	if err := check.NotNil(pkg, name, m); err != nil {
		return err
	}
	if r, c := m.Dims(); r != rows || c != cols {
		return check.Errorf(pkg, quoin.ErrShape, "%s is %d by %d, want %d by %d", name, r, c, rows, cols)
	}
	return nil
}

func checkMatrix(name string, m mat.Matrix, rows, cols int) error {
	if err := checkShape(name, m, rows, cols); err != nil {
		return err
	}
	return check.Matrix(pkg, name, m)
}

// checkBatch validates the arguments of a method that maps rows of x to rows of dst.
func checkBatch(dst, x *mat.Dense, outputs, inputs int) error {
	if x == nil || x.IsEmpty() {
		return check.Errorf(pkg, quoin.ErrShape, "x is nil or empty")
	}
	rows, _ := x.Dims()
	return cmp.Or(checkShape("x", x, rows, inputs), checkShape("dst", dst, rows, outputs), checkOutput("x", x))
}
