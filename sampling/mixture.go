package sampling

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
)

const maxMixtureDim = 1 << 10

// A GaussianMixture is data whose noisy versions are known exactly, so it is both
// an exact score model and an exact [TimePredictor]. A query costs
// O(components·(d² + steps·d)). It is safe for concurrent use.
type GaussianMixture struct {
	dim        int
	grid       NoiseGrid
	alphaBar   []float64
	components []component
	tables     []densityTable // by component, for the whole grid
}

// A component is a Gaussian in the basis of its covariance's eigenvectors, where
// it stays diagonal at every level of noise.
type component struct {
	logWeight       float64
	basis           linalg.Matrix[float64]
	mean, variances []float64
}

// A densityTable gives a component's weighted log density at several levels, as
// a linear function of the features (y², y, 1) of a point y in its basis. It has
// a row for each level.
type densityTable = linalg.Matrix[float64]

// NewGaussianMixture takes a row of means and a positive semidefinite covariance
// for each component, in at most 1,024 dimensions. Nil weights are equal.
func NewGaussianMixture(ctx context.Context, grid NoiseGrid, weights []float64, means mat.Matrix, covariances []mat.Symmetric) (*GaussianMixture, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	_, alphaBar, err := grid.Resolve()
	if err = cmp.Or(err, check.Matrix(pkg, "means", means)); err != nil {
		return nil, err
	}
	count, dim := means.Dims()
	weights, err = normalized("weights", weights, count)
	if err = cmp.Or(err, check.Len(pkg, "covariances", len(covariances), count), check.Limit(pkg, "the dimension", maxMixtureDim, dim),
		check.Limit(pkg, "the mixture's tables", maxElements, count, 2*dim+1, dim+len(alphaBar))); err != nil {
		return nil, err
	}
	grid.AlphaBar, grid.Levels = slices.Clone(grid.AlphaBar), slices.Clone(grid.Levels)
	g := &GaussianMixture{dim: dim, grid: grid, alphaBar: alphaBar}
	for k, weight := range weights {
		c, err := newComponent(ctx, fmt.Sprintf("covariances[%d]", k), weight, mat.Row(nil, k, means), covariances[k])
		if err != nil {
			return nil, err
		}
		if weight > 0 {
			g.components = append(g.components, c)
		}
	}
	g.tables = g.tabulate(alphaBar...)
	return g, nil
}

func newComponent(ctx context.Context, name string, weight float64, mean []float64, covariance mat.Symmetric) (component, error) {
	if err := checkMatrix(name, covariance, len(mean), len(mean)); err != nil {
		return component{}, err
	}
	// gonum's decomposition cannot be canceled. Ours wants a matrix of about unit size.
	dense := linalg.FromDense(mat.DenseCopyOf(covariance))
	scale := max(floats.Norm(dense.Data, math.Inf(1)), 1e-300)
	linalg.Scale(dense.Data, 1/scale, dense.Data)
	variances, axes, err := numeric.TopEigen(ctx, dense, len(mean))
	if err != nil {
		return component{}, err
	}
	if least := variances[len(mean)-1]; !(least >= -1e-9*variances[0]) {
		return component{}, check.Errorf(pkg, quoin.ErrOutOfRange, "%s has the eigenvalue %.6g, want >= 0", name, least*scale)
	}
	floats.Scale(scale, variances)
	c := component{math.Log(weight), axes.T(), make([]float64, len(mean)), variances}
	linalg.Gemv(c.mean, c.basis.T(), mean)
	return c, nil
}

func (g *GaussianMixture) tabulate(alphaBar ...float64) []densityTable {
	tables := make([]densityTable, len(g.components))
	for k, c := range g.components {
		tables[k] = linalg.NewMatrix[float64](len(alphaBar), 2*g.dim+1)
		for level, share := range alphaBar {
			row, constant := tables[k].Row(level), c.logWeight
			for i, mean := range c.mean {
				center, variance := math.Sqrt(share)*mean, share*max(c.variances[i], 0)+(1-share)
				row[i], row[g.dim+i] = -0.5/variance, center/variance
				constant -= (center*center/variance + math.Log(2*math.Pi*variance)) / 2
			}
			row[2*g.dim] = constant
		}
	}
	return tables
}

// Diffusion returns the mixture as an exact score model on its grid.
func (g *GaussianMixture) Diffusion() Diffusion {
	if g == nil {
		return Diffusion{}
	}
	return Diffusion{Dim: g.dim, Grid: g.grid, Model: func(dst, x *mat.Dense, _ int, alphaBar float64) error {
		if !(alphaBar >= 0 && alphaBar < 1) {
			return check.Between(pkg, "alphaBar", alphaBar, 0, 1)
		}
		return g.gradient(dst, x, g.tabulate(alphaBar), func(logs []float64) { linalg.Softmax(logs, logs) })
	}}
}

// AlphaBar implements [TimePredictor].
func (g *GaussianMixture) AlphaBar() []float64 {
	if g == nil {
		return nil
	}
	return slices.Clone(g.alphaBar)
}

// LogPosterior implements [TimePredictor], with every step equally likely at first.
func (g *GaussianMixture) LogPosterior(dst, x *mat.Dense) error {
	if g == nil || g.dim == 0 {
		return notMade("NewGaussianMixture")
	}
	if err := checkBatch(dst, x, len(g.alphaBar), g.dim); err != nil {
		return err
	}
	column := make([]float64, len(g.components))
	g.evaluate(x, g.tables, func(top int, logs linalg.Matrix[float64], _ []linalg.Matrix[float64]) {
		for r := range logs.Rows {
			out := dst.RawRowView(top + r)
			for step := range out {
				out[step] = linalg.LogSumExp(g.atStep(column, logs.Row(r), step))
			}
			floats.AddConst(-linalg.LogSumExp(out), out)
		}
	})
	return checkOutput("the log posterior", dst)
}

// LinkedScore implements [TimePredictor]. It is the score at the step less the
// mean of the scores at all steps under the posterior.
func (g *GaussianMixture) LinkedScore(dst, x *mat.Dense, step int) error {
	if g == nil || g.dim == 0 {
		return notMade("NewGaussianMixture")
	}
	if err := check.Within(pkg, "step", step, 0, len(g.alphaBar)-1); err != nil {
		return err
	}
	column := make([]float64, len(g.components))
	return g.gradient(dst, x, g.tables, func(logs []float64) {
		linalg.Softmax(column, g.atStep(column, logs, step))
		linalg.Softmax(logs, logs)
		linalg.Scale(logs, -1, logs)
		for k, share := range column {
			logs[k*len(g.alphaBar)+step] += share
		}
	})
}

// atStep copies each component's entry for one step to dst.
func (g *GaussianMixture) atStep(dst, logs []float64, step int) []float64 {
	for k := range dst {
		dst[k] = logs[k*len(g.alphaBar)+step]
	}
	return dst
}

// evaluate visits x in blocks of rows, with their log densities by component and
// then level, and their features by component.
func (g *GaussianMixture) evaluate(x *mat.Dense, tables []densityTable, visit func(top int, logs linalg.Matrix[float64], features []linalg.Matrix[float64])) {
	points, levels := linalg.FromDense(x), tables[0].Rows
	block := max(1, min(points.Rows, 64, (1<<20)/(len(tables)*(levels+g.dim))))
	allLogs, features := linalg.NewMatrix[float64](block, len(tables)*levels), make([]linalg.Matrix[float64], len(tables))
	for k := range features {
		features[k] = linalg.NewMatrix[float64](block, 2*g.dim+1)
	}
	for top := 0; top < points.Rows; top += block {
		rows := min(block, points.Rows-top)
		for k, c := range g.components {
			features[k] = features[k].RowRange(0, rows)
			linalg.Gemm(1, points.RowRange(top, top+rows), c.basis, 0, features[k].Slice(0, rows, g.dim, 2*g.dim), 1)
			for r := range rows {
				row := features[k].Row(r)
				linalg.Mul(row[:g.dim], row[g.dim:2*g.dim], row[g.dim:2*g.dim])
				row[2*g.dim] = 1
			}
			linalg.Gemm(1, features[k], tables[k].T(), 0, allLogs.Slice(0, rows, k*levels, (k+1)*levels), 1)
		}
		visit(top, allLogs.RowRange(0, rows), features)
	}
}

// gradient sets each row of dst to a weighted sum of the scores of all components
// at all levels. weigh replaces their log densities with the weights.
func (g *GaussianMixture) gradient(dst, x *mat.Dense, tables []densityTable, weigh func(logs []float64)) error {
	if err := checkBatch(dst, x, g.dim, g.dim); err != nil {
		return err
	}
	levels := tables[0].Rows
	g.evaluate(x, tables, func(top int, logs linalg.Matrix[float64], features []linalg.Matrix[float64]) {
		for r := range logs.Rows {
			weigh(logs.Row(r))
		}
		slopes, out := linalg.NewMatrix[float64](logs.Rows, 2*g.dim+1), linalg.FromDense(dst).RowRange(top, top+logs.Rows)
		for k, c := range g.components {
			linalg.Gemm(1, logs.Slice(0, logs.Rows, k*levels, (k+1)*levels), tables[k], 0, slopes, 1)
			for r := range logs.Rows {
				slope := slopes.Row(r)
				for i, y := range features[k].Row(r)[g.dim : 2*g.dim] {
					slope[i] = 2*y*slope[i] + slope[g.dim+i]
				}
			}
			linalg.Gemm(1, slopes.Slice(0, logs.Rows, 0, g.dim), c.basis.T(), float64(min(k, 1)), out, 1)
		}
	})
	return checkOutput("the score", dst)
}
