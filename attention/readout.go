package attention

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// maxDirectUnknowns is the largest read-out whose normal equations are formed.
const maxDirectUnknowns = 2000

// A readoutProblem is the ridge regression of a [Calibration]'s Readout, W. At
// each moment the output gains π Sᵀ W φ, where φ is the query's direction. So the
// normal matrix is Σ π² (S Sᵀ) ⊗ (φ φᵀ).
type readoutProblem struct {
	*lesson
	fit    *Calibration
	target linalg.Matrix[float64] // the right-hand side, shaped like W
	ridge  float64
}

// fitReadout sets fit.Readout, and returns the squared error that is left.
func (l *lesson) fitReadout(ctx context.Context, fit *Calibration) (loss float64, err error) {
	p, err := l.newReadoutProblem(ctx, fit)
	switch {
	case err != nil:
	case p.ridge == 0:
		fit.Readout = make([]float64, len(p.target.Data))
	case len(p.target.Data) <= maxDirectUnknowns:
		fit.Readout, err = p.solveDirectly(ctx)
	default:
		fit.Readout, err = p.solveIteratively(ctx, 1e-3) // the loss is then within about a millionth
	}
	if err != nil {
		return 0, err
	}
	missing, gained := make([]float64, len(l.far.value)), make([]float64, len(l.far.value))
	err = l.replay(ctx, fit, func(m *moment) {
		l.missing(missing, m)
		l.far.correction(gained, m.direction, l.rule, fit.Readout)
		linalg.Axpy(-m.share, gained, missing)
		loss += linalg.Dot(missing, missing)
	})
	return loss, err
}

// missing writes what the output lacks when W is 0.
func (l *lesson) missing(dst []float64, m *moment) {
	for c, slot := range m.slotOutput {
		dst[c] = m.trueOutput[c] - slot - m.share*(l.far.valueMean[c]-slot)
	}
}

// pullBack adds weight · S y φᵀ to dst, the adjoint of [farState.correction].
func (l *lesson) pullBack(dst linalg.Matrix[float64], weight float64, y []float64, m *moment) {
	linalg.Gemv(l.far.key, l.far.matrix, y)
	linalg.GemmInPlace(weight*l.far.gain(l.rule), linalg.RowMajor(dst.Rows, 1, l.far.key), linalg.RowMajor(1, dst.Cols, m.direction), 1, dst)
}

func (l *lesson) newReadoutProblem(ctx context.Context, fit *Calibration) (*readoutProblem, error) {
	width := len(l.far.key)
	p := &readoutProblem{lesson: l, fit: fit, target: linalg.NewMatrix[float64](width, width+1)}
	missing := make([]float64, len(l.far.value))
	var trace float64
	err := l.replay(ctx, fit, func(m *moment) {
		l.missing(missing, m)
		l.pullBack(p.target, m.share, missing, m)
		trace += p.weight(m) * linalg.Dot(l.far.matrix.Data, l.far.matrix.Data) * linalg.Dot(m.direction, m.direction)
	})
	p.ridge = 1e-3 * trace / float64(len(p.target.Data))
	return p, err
}

// weight is what a moment's S Sᵀ is multiplied by.
func (p *readoutProblem) weight(m *moment) float64 {
	factor := m.share * p.far.gain(p.rule)
	return factor * factor
}

func addOuter(dst linalg.Matrix[float64], weight float64, x []float64) {
	linalg.GemmInPlace(weight, linalg.RowMajor(len(x), 1, x), linalg.RowMajor(1, len(x), x), 1, dst)
}

// solveDirectly sums the Kronecker products as one matrix product, of the
// flattened S Sᵀ of a batch of moments with their flattened φ φᵀ.
func (p *readoutProblem) solveDirectly(ctx context.Context) ([]float64, error) {
	const batch = 128
	rows, cols, unknowns := p.target.Rows, p.target.Cols, len(p.target.Data)
	states, directions := linalg.NewMatrix[float64](batch, rows*rows), linalg.NewMatrix[float64](batch, cols*cols)
	sums, filled := linalg.NewMatrix[float64](rows*rows, cols*cols), 0
	flush := func() {
		linalg.Gemm(1, states.RowRange(0, filled).T(), directions.RowRange(0, filled), 1, sums, 1)
		clear(directions.Data)
		filled = 0
	}
	err := p.replay(ctx, p.fit, func(m *moment) {
		linalg.Gemm(p.weight(m), p.far.matrix, p.far.matrix.T(), 0, linalg.RowMajor(rows, rows, states.Row(filled)), 1)
		addOuter(linalg.RowMajor(cols, cols, directions.Row(filled)), 1, m.direction)
		if filled++; filled == batch {
			flush()
		}
	})
	if err != nil {
		return nil, err
	}
	flush()
	system := linalg.NewMatrix[float64](unknowns, unknowns+1)
	for u, target := range p.target.Data {
		row := system.Row(u)
		for b := range rows {
			copy(row[b*cols:], sums.Row(u/cols*rows + b)[u%cols*cols:][:cols])
		}
		row[u], row[unknowns] = row[u]+p.ridge, target
	}
	err = solvePositive(ctx, system)
	return transposed(system.Slice(0, unknowns, unknowns, unknowns+1)).Data, err
}

// solveIteratively is conjugate gradients, with a replay for each product.
func (p *readoutProblem) solveIteratively(ctx context.Context, tolerance float64) ([]float64, error) {
	const iterations = 100 // each lowers the loss, so stopping short is safe
	precondition, err := p.preconditioner(ctx)
	if err != nil {
		return nil, err
	}
	solution, residual := make([]float64, len(p.target.Data)), slices.Clone(p.target.Data)
	direction, image := precondition(residual), linalg.NewMatrix[float64](p.target.Rows, p.target.Cols)
	size := linalg.Dot(residual, direction)
	gained := make([]float64, len(p.far.value))
	for i, goal := 0, tolerance*tolerance*size; i < iterations && size > goal; i++ {
		linalg.Scale(image.Data, p.ridge, direction)
		if err := p.replay(ctx, p.fit, func(m *moment) {
			p.far.correction(gained, m.direction, p.rule, direction)
			p.pullBack(image, m.share*m.share, gained, m)
		}); err != nil {
			return nil, err
		}
		step := size / linalg.Dot(direction, image.Data)
		linalg.Axpy(step, direction, solution)
		linalg.Axpy(-step, image.Data, residual)
		next := precondition(residual)
		nextSize := linalg.Dot(residual, next)
		linalg.Axpy(nextSize/size, direction, next)
		direction, size = next, nextSize
	}
	return solution, nil
}

// preconditioner inverts the Kronecker product of the sums, which is close to
// the sum of the Kronecker products.
func (p *readoutProblem) preconditioner(ctx context.Context) (func([]float64) []float64, error) {
	rows, cols := p.target.Rows, p.target.Cols
	states, directions := linalg.NewMatrix[float64](rows, rows), linalg.NewMatrix[float64](cols, cols)
	var total float64
	if err := p.replay(ctx, p.fit, func(m *moment) {
		linalg.Gemm(p.weight(m), p.far.matrix, p.far.matrix.T(), 1, states, 1)
		size := p.weight(m) * linalg.Dot(p.far.matrix.Data, p.far.matrix.Data)
		addOuter(directions, size, m.direction)
		total += size
	}); err != nil {
		return nil, err
	}
	var bases [2]linalg.Matrix[float64]
	var values [2][]float64
	for i, m := range []linalg.Matrix[float64]{states, directions} {
		var eigen mat.EigenSym
		var vectors mat.Dense
		if !eigen.Factorize(mat.NewSymDense(m.Rows, m.Data), true) {
			return nil, check.Errorf(pkg, quoin.ErrNotConverged, "an eigendecomposition failed")
		}
		eigen.VectorsTo(&vectors)
		bases[i], values[i] = linalg.FromDense(&vectors), eigen.Values(nil)
	}
	return func(x []float64) []float64 {
		half, result := linalg.NewMatrix[float64](rows, cols), linalg.NewMatrix[float64](rows, cols)
		linalg.Gemm(1, bases[0].T(), linalg.RowMajor(rows, cols, x), 0, half, 1)
		linalg.Gemm(1, half, bases[1], 0, result, 1)
		for i := range result.Data {
			result.Data[i] /= max(values[0][i/cols]*(values[1][i%cols]/total), 0) + p.ridge
		}
		linalg.Gemm(1, bases[0], result, 0, half, 1)
		linalg.Gemm(1, half, bases[1].T(), 0, result, 1)
		return result.Data
	}, nil
}
