package attention

import (
	"context"
	"math"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A ballKernel stands for all queries up to a norm:
//
//	G_ij = a_i a_j E_ij (⟨v_i, v_j⟩ + 1),   E_ij = exp(τ (⟨k_i, k_j⟩ − R²))
//
// where a are the shares and R is the largest norm of a key. The product of an
// exponential and a linear kernel follows BalanceKV and Thinformer; τ is ours.
type ballKernel struct {
	pairs         *centered
	keys, terms   linalg.Matrix[float64] // the rows k_i/R and a_i [v_i; 1]
	keysT, termsT linalg.Matrix[float64]
	sharpness     float64 // τR²
	workers       int
	valueProducts []float64
}

// Tiles of an n × n matrix that is never formed.
const pairTileRows, pairTileCols = 96, 256

// newBallGram takes the reach of the queries: their largest norm times the scale.
func newBallGram(ctx context.Context, pairs *centered, reach float64, loop parallel.Loop) (*gram, error) {
	keys, radius := pairs.unitKeys()
	b := &ballKernel{pairs: pairs, keys: keys, terms: pairs.extendedValues(), workers: loop.Workers}
	var meanSquare float64
	for i, share := range pairs.shares {
		linalg.Scale(b.terms.Row(i), share, b.terms.Row(i))
		meanSquare += share * linalg.Dot(keys.Row(i), keys.Row(i))
	}
	if meanSquare > 0 {
		// Without the first cap G would turn diagonal. Without the second, one
		// outlying key would make all the others underflow.
		spread := reach * math.Sqrt(meanSquare) * radius
		b.sharpness = min(min(spread*(1+spread)/8, 2)/meanSquare, 20)
	}
	b.keysT, b.termsT = transposed(b.keys), transposed(b.terms)

	diagonal, rowSums := make([]float64, keys.Rows), make([]float64, keys.Rows)
	smoothed, err := b.smooth(ctx, keys, loop)
	if err != nil {
		return nil, err
	}
	for i := range diagonal {
		key, term := keys.Row(i), b.terms.Row(i)
		diagonal[i] = math.Exp(b.sharpness*(linalg.Dot(key, key)-1)) * linalg.Dot(term, term)
		rowSums[i] = linalg.Dot(term, smoothed.Row(i))
	}
	return newGram(b, diagonal, rowSums, 0), nil
}

func transposed[T Float](m linalg.Matrix[T]) linalg.Matrix[T] {
	t := linalg.NewMatrix[T](m.Cols, m.Rows)
	linalg.Copy(t, m.T())
	return t
}

// similarities sets dst to E between the rows of keys and the columns of others.
func (b *ballKernel) similarities(dst, keys, others linalg.Matrix[float64]) {
	linalg.Gemm(b.sharpness, keys, others, 0, dst, 1)
	for i := range dst.Rows {
		linalg.ExpSum(dst.Row(i), dst.Row(i), b.sharpness)
	}
}

// smooth returns Σ_j E_ij a_j [v_j; 1] for each of the given keys.
func (b *ballKernel) smooth(ctx context.Context, keys linalg.Matrix[float64], loop parallel.Loop) (linalg.Matrix[float64], error) {
	sums, strips := linalg.NewMatrix[float64](keys.Rows, b.terms.Cols), ceilDiv(keys.Rows, pairTileRows)
	tiles := make([][]float64, parallel.Workers(loop.Workers, strips))
	loop.Workers = len(tiles)
	return sums, loop.Run(ctx, strips, func(worker, strip int) error {
		top, bottom := strip*pairTileRows, min((strip+1)*pairTileRows, keys.Rows)
		for left := 0; left < b.keys.Rows && ctx.Err() == nil; left += pairTileCols {
			right := min(left+pairTileCols, b.keys.Rows)
			tile := reshape(&tiles[worker], bottom-top, right-left)
			b.similarities(tile, keys.RowRange(top, bottom), b.keysT.Slice(0, keys.Cols, left, right))
			linalg.Gemm(1, tile, b.terms.RowRange(left, right), 1, sums.RowRange(top, bottom), 1)
		}
		return ctx.Err()
	})
}

func (b *ballKernel) columns(ctx context.Context, dst linalg.Matrix[float64], keys []int) error {
	b.similarities(dst, gather(b.keys, keys), b.keysT)
	products := reshape(&b.valueProducts, dst.Rows, dst.Cols)
	linalg.Gemm(1, gather(b.terms, keys), b.termsT, 0, products, 1)
	for c := range keys {
		linalg.Mul(dst.Row(c), dst.Row(c), products.Row(c))
	}
	return ctx.Err()
}

// refit matches the kernel mean of the values at the chosen keys.
func (b *ballKernel) refit(ctx context.Context, chosen []int, logShares []float64) (linalg.Matrix[float64], error) {
	const jitter, negligibleShare = 1e-6, 1e-100
	size, width := len(chosen), b.pairs.values.Cols
	keys, values := gather(b.keys, chosen), gather(b.pairs.values, chosen)
	smoothed, err := b.smooth(ctx, keys, parallel.Loop{Workers: b.workers})
	if err != nil {
		return smoothed, err
	}
	for j, logShare := range logShares {
		linalg.Scale(values.Row(j), math.Exp(logShare), values.Row(j))
	}
	system := linalg.NewMatrix[float64](size, size+width)
	matrix, changes := system.Slice(0, size, 0, size), system.Slice(0, size, size, size+width)
	for top := 0; top < size && ctx.Err() == nil; top += pairTileRows {
		bottom := min(top+pairTileRows, size)
		b.similarities(matrix.RowRange(top, bottom), keys.RowRange(top, bottom), keys.T())
	}
	linalg.Copy(changes, smoothed.Slice(0, size, 0, width))
	linalg.Gemm(-1, matrix, values, 1, changes, b.workers)
	for j := range size {
		matrix.Row(j)[j] *= 1 + jitter
	}
	if err := solvePositive(ctx, system); err != nil {
		return changes, err
	}
	for j, logShare := range logShares {
		linalg.Scale(changes.Row(j), 1/max(math.Exp(logShare), negligibleShare), changes.Row(j))
	}
	return changes, nil
}
