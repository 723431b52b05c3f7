package attention

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

const defaultLevel = 0.95

// Validate measures the error of c on real queries: the Euclidean distance
// between its output and that of the pairs k and v. The estimate's Value is the
// median error. A new query from the same distribution stays within its Upper
// with probability at least opts.Level. Upper is +Inf if there are too few
// queries to say so, which at 0.95 is fewer than 19.
//
// The queries must not have been probes, nor have served to choose the size.
// Later tokens of a causal model are not distributed like earlier ones, so for
// them the bound is only an estimate. If opts is nil, defaults are used.
func (c *Coreset[T]) Validate(ctx context.Context, q, k, v Tensor[T], opts *CoresetOptions[T]) (quoin.Estimate, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return quoin.Estimate{}, err
	}
	input, o, err := c.prepare(k, v, opts)
	if err = cmp.Or(err, checkInputs(q, k, v), check.NotEmpty(pkg, "q", q.Tokens)); err != nil {
		return quoin.Estimate{}, err
	}
	if err := q.checkFinite("q"); err != nil {
		return quoin.Estimate{}, err
	}
	both := comparison{input.wideMemory(), c.wideMemory(), *o.Scale, o.Workers}
	errors, err := both.distances(ctx, pooled(q))
	if err != nil {
		return quoin.Estimate{}, err
	}
	slices.Sort(errors)
	n := len(errors)
	e := quoin.Estimate{Value: errors[(n-1)/2]/2 + errors[n/2]/2, Upper: math.Inf(1), Level: cmp.Or(o.Level, defaultLevel), Defined: true}
	// The product can round to just above a whole number.
	if rank := int(math.Ceil(float64(n+1) * e.Level * (1 - 1e-15))); rank <= n {
		e.Upper = errors[rank-1]
	}
	return e, nil
}

// WorstQuery searches the queries up to opts.QueryNorm for the one on which c is
// furthest from the pairs k and v, by projected gradient ascent from 16 starts.
// The distance it finds is a lower bound on the worst, as a [Certificate] is an
// upper one. If opts is nil, defaults are used.
func (c *Coreset[T]) WorstQuery(ctx context.Context, k, v Tensor[T], opts *CoresetOptions[T]) (query []float64, distance float64, err error) {
	const startsOfEachKind, steps, shrink = 8, 40, 0.95
	if err := check.Context(ctx, pkg); err != nil {
		return nil, 0, err
	}
	input, o, err := c.prepare(k, v, opts)
	if err != nil {
		return nil, 0, err
	}
	pairs, err := center(input.wideMemory())
	if err != nil {
		return nil, 0, err
	}
	both, norm := comparison{input.wideMemory(), c.wideMemory(), *o.Scale, o.Workers}, *o.QueryNorm
	rng := parallel.NewSeed(o.Src).Stream(0)
	candidates := candidateQueries(both.coreset, pairs.keyMean, norm, rng)
	errors, err := both.distances(ctx, candidates)
	if err != nil {
		return nil, 0, err
	}
	queries := gather(candidates, append(topIndices(errors, startsOfEachKind), rng.Perm(randomCandidates)[:startsOfEachKind]...))
	distance = -1
	for step := range steps + 1 {
		errors, gradients, err := both.gradients(ctx, queries)
		if err != nil {
			return nil, 0, err
		}
		for i, e := range errors {
			q := queries.Row(i)
			if e > distance {
				query, distance = slices.Clone(q), e
			}
			if stretch(gradients.Row(i), norm*math.Pow(shrink, float64(step))) {
				if floats.Add(q, gradients.Row(i)); floats.Norm(q, 2) > norm {
					stretch(q, norm)
				}
			}
		}
		option.Report(o.Progress, "search", step, steps)
	}
	return query, distance, nil
}

const randomCandidates = 256

// candidateQueries returns random directions, then those of the heaviest keys.
func candidateQueries(coreset memory[float64], keyMean []float64, norm float64, rng *rand.Rand) linalg.Matrix[float64] {
	heaviest := topIndices(coreset.logWeights, randomCandidates)
	queries := linalg.NewMatrix[float64](randomCandidates+len(heaviest), len(keyMean))
	for i := range randomCandidates * queries.Cols {
		queries.Data[i] = rng.NormFloat64()
	}
	for i, key := range heaviest {
		floats.SubTo(queries.Row(randomCandidates+i), coreset.keys.Row(key), keyMean)
	}
	for i := range queries.Rows {
		stretch(queries.Row(i), norm)
	}
	return queries
}

// stretch gives x the norm, and reports whether x had a direction.
func stretch(x []float64, norm float64) bool {
	old := floats.Norm(x, 2)
	if !(old > 0) || math.IsInf(old, 1) {
		return false
	}
	for i := range x {
		x[i] = x[i] / old * norm
	}
	return true
}

// A comparison runs queries against all the pairs and against a coreset of them.
type comparison struct {
	all, coreset memory[float64]
	scale        float64
	workers      int
}

// outcome is the attention of some queries to one side of a comparison.
type outcome struct {
	outputs linalg.Matrix[float64]
	lse     []float64
}

// run returns both outcomes, and the coreset's outputs less the true ones.
func (c comparison) run(ctx context.Context, queries linalg.Matrix[float64]) (sides [2]outcome, differences linalg.Matrix[float64], err error) {
	for i, m := range []memory[float64]{c.all, c.coreset} {
		sides[i] = outcome{linalg.NewMatrix[float64](queries.Rows, m.values.Cols), make([]float64, queries.Rows)}
		if err := attend(ctx, tensorOf(sides[i].outputs), tensorOf(queries), m, c.scale, sides[i].lse, c.workers); err != nil {
			return sides, differences, err
		}
	}
	differences = linalg.NewMatrix[float64](queries.Rows, c.all.values.Cols)
	floats.SubTo(differences.Data, sides[1].outputs.Data, sides[0].outputs.Data)
	return sides, differences, tensorOf(differences).checkFinite("the coreset's error")
}

func rowNorms(m linalg.Matrix[float64]) []float64 {
	norms := make([]float64, m.Rows)
	for i := range norms {
		norms[i] = floats.Norm(m.Row(i), 2)
	}
	return norms
}

func (c comparison) distances(ctx context.Context, queries linalg.Matrix[float64]) ([]float64, error) {
	_, differences, err := c.run(ctx, queries)
	return rowNorms(differences), err
}

// gradients also returns the gradient of half of each squared distance.
func (c comparison) gradients(ctx context.Context, queries linalg.Matrix[float64]) ([]float64, linalg.Matrix[float64], error) {
	gradients := linalg.NewMatrix[float64](queries.Rows, queries.Cols)
	sides, differences, err := c.run(ctx, queries)
	if err != nil {
		return nil, gradients, err
	}
	var weightSpace, pullSpace []float64
	for side, m := range []memory[float64]{c.all, c.coreset} {
		for left := 0; left < m.keys.Rows && ctx.Err() == nil; left += pairTileCols {
			right := min(left+pairTileCols, m.keys.Rows)
			weights, pulls := reshape(&weightSpace, queries.Rows, right-left), reshape(&pullSpace, queries.Rows, right-left)
			linalg.Gemm(c.scale, queries, m.keys.RowRange(left, right).T(), 0, weights, 1)
			linalg.Gemm(1, differences, m.values.RowRange(left, right).T(), 0, pulls, 1)
			for i := range queries.Rows {
				linalg.Axpy(1, m.logWeights[left:right], weights.Row(i))
				linalg.ExpSum(weights.Row(i), weights.Row(i), sides[side].lse[i])
				floats.AddConst(-linalg.Dot(differences.Row(i), sides[side].outputs.Row(i)), pulls.Row(i))
			}
			linalg.Mul(pulls.Data, pulls.Data, weights.Data)
			linalg.Gemm(float64(2*side-1)*c.scale, pulls, m.keys.RowRange(left, right), 1, gradients, 1)
		}
	}
	return rowNorms(differences), gradients, ctx.Err()
}
