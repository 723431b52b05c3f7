package attention

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// A probeKernel stands for r example queries:
//
//	G_ij = (1/r) Σ_t P_ti P_tj (⟨v_i − o_t, v_j − o_t⟩ + 1)
//
// where o_t is probe t's output, and P_ti its attention to key i times the share
// g_t of its softmax that falls on these keys. With B_ti = P_ti (⟨o_t, v_i⟩ − |o_t|²/2),
//
//	r G = (PᵀP) ∘ (VVᵀ + 1) − BᵀP − PᵀB,
//
// so that a batch of columns is three matrix products.
type probeKernel struct {
	pairs           *centered
	probes, outputs linalg.Matrix[float64] // the probes include the scale
	shares          []float64              // g, scaled to a largest of 1
	weights, cross  strips                 // Pᵀ and Bᵀ, a row for each key
	extended        linalg.Matrix[float64]
	workers         int
}

// strips is a tall matrix in pieces of pairTileRows rows. Allocating a gigabyte
// in one piece could not be cancelled.
type strips []linalg.Matrix[float64]

func (s strips) row(i int) []float64 { return s[i/pairTileRows].Row(i % pairTileRows) }

// copyColumns writes the given rows to the columns of dst.
func (s strips) copyColumns(dst linalg.Matrix[float64], rows []int) {
	for c, i := range rows {
		for t, x := range s.row(i) {
			dst.Row(t)[c] = x
		}
	}
}

// probeRidge keeps the fit from following the probes too closely.
const probeRidge = 0.03

// newProbeGram takes each probe's LSE over the keys that are not compressed.
func newProbeGram(ctx context.Context, pairs *centered, probes linalg.Matrix[float64], outside []float64, loop parallel.Loop) (*gram, error) {
	n, r := pairs.keys.Rows, probes.Rows
	p := &probeKernel{pairs: pairs, probes: probes, outputs: linalg.NewMatrix[float64](r, pairs.values.Cols), extended: pairs.extendedValues(), workers: loop.Workers}
	lse := make([]float64, r)
	all := memory[float64]{keys: pairs.keys, values: pairs.values, logWeights: pairs.logShares}
	if err := attend(ctx, tensorOf(p.outputs), tensorOf(probes), all, 1, lse, loop.Workers); err != nil {
		return nil, err
	}
	p.shares = make([]float64, r)
	offsets, halfSquares := make([]float64, r), make([]float64, r)
	for t := range offsets {
		uncentered := lse[t] + pairs.logTotal + linalg.Dot(probes.Row(t), pairs.keyMean)
		offsets[t] = -numeric.LogAdd(0, outside[t]-uncentered)
		halfSquares[t] = linalg.Dot(p.outputs.Row(t), p.outputs.Row(t)) / 2
	}
	floats.AddConst(-linalg.Max(offsets), offsets)
	linalg.Exp(p.shares, offsets)
	floats.Sub(offsets, lse)

	p.weights, p.cross = make(strips, ceilDiv(n, pairTileRows)), make(strips, ceilDiv(n, pairTileRows))
	probesT, outputsT := transposed(probes), transposed(p.outputs)
	diagonal, rowSums := make([]float64, n), make([]float64, n)
	err := loop.Run(ctx, len(p.weights), func(_, strip int) error {
		top, bottom := strip*pairTileRows, min((strip+1)*pairTileRows, n)
		p.weights[strip], p.cross[strip] = linalg.NewMatrix[float64](bottom-top, r), linalg.NewMatrix[float64](bottom-top, r)
		linalg.Gemm(1, pairs.keys.RowRange(top, bottom), probesT, 0, p.weights[strip], 1)
		linalg.Gemm(1, pairs.values.RowRange(top, bottom), outputsT, 0, p.cross[strip], 1)
		for i := top; i < bottom; i++ {
			weights, cross, value := p.weights.row(i), p.cross.row(i), p.extended.Row(i)
			linalg.Axpy(1, offsets, weights)
			linalg.ExpSum(weights, weights, -pairs.logShares[i])
			linalg.Axpy(-1, halfSquares, cross)
			linalg.Mul(cross, cross, weights)
			diagonal[i] = max(linalg.Dot(weights, weights)*linalg.Dot(value, value)-2*linalg.Dot(weights, cross), 0) / float64(r)
			rowSums[i] = linalg.Dot(weights, p.shares) / float64(r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if total := linalg.Sum(diagonal); !(total > 0) || math.IsInf(total, 1) {
		return nil, check.Errorf(pkg, quoin.ErrNotFinite, "the scores of the probes are too large to take a softmax of")
	}
	return newGram(p, diagonal, rowSums, probeRidge), nil
}

// attention returns how much attention each key draws from the probes.
func (p *probeKernel) attention() []float64 {
	totals := make([]float64, p.extended.Rows)
	for i := range totals {
		totals[i] = linalg.Sum(p.weights.row(i))
	}
	return totals
}

func (p *probeKernel) columns(ctx context.Context, dst linalg.Matrix[float64], keys []int) error {
	count, n, r := len(keys), p.extended.Rows, p.probes.Rows
	chosen := linalg.NewMatrix[float64](r, 2*count) // [P | B] at the keys
	chosenWeights := chosen.Slice(0, r, 0, count)
	p.weights.copyColumns(chosenWeights, keys)
	p.cross.copyColumns(chosen.Slice(0, r, count, 2*count), keys)
	chosenValues := transposed(gather(p.extended, keys))

	tiles := make([][]float64, parallel.Workers(p.workers, len(p.weights)))
	return parallel.For(ctx, len(tiles), len(p.weights), func(worker, strip int) error {
		top, bottom := strip*pairTileRows, min((strip+1)*pairTileRows, n)
		rows := bottom - top
		tile := reshape(&tiles[worker], rows, 3*count)
		linalg.GemmInPlace(1, p.weights[strip], chosen, 0, tile.Slice(0, rows, 0, 2*count))
		linalg.GemmInPlace(1, p.cross[strip], chosenWeights, 1, tile.Slice(0, rows, count, 2*count))
		linalg.GemmInPlace(1, p.extended.RowRange(top, bottom), chosenValues, 0, tile.Slice(0, rows, 2*count, 3*count))
		mean := 1 / float64(r)
		for c := range count {
			for i, column := 0, dst.Row(c)[top:bottom]; i < rows; i++ {
				cells := tile.Data[i*tile.RowStride+c:]
				column[i] = mean * (cells[0]*cells[2*count] - cells[count])
			}
		}
		return nil
	})
}

// refit is a ridge regression of the probes' outputs on their new attention.
func (p *probeKernel) refit(ctx context.Context, chosen []int, logShares []float64) (linalg.Matrix[float64], error) {
	size, width, r := len(chosen), p.outputs.Cols, p.probes.Rows
	data := linalg.NewMatrix[float64](r, size+width) // attention, then what the output lacks
	attention, missing := data.Slice(0, r, 0, size), data.Slice(0, r, size, size+width)
	linalg.Gemm(1, p.probes, gather(p.pairs.keys, chosen).T(), 0, attention, p.workers)
	for t, share := range p.shares {
		row := attention.Row(t)
		linalg.Axpy(1, logShares, row)
		linalg.Scale(row, share/linalg.ExpSum(row, row, linalg.Max(row)), row)
		linalg.Scale(missing.Row(t), share, p.outputs.Row(t))
	}
	linalg.Gemm(-1, attention, gather(p.pairs.values, chosen), 1, missing, p.workers)
	system := linalg.NewMatrix[float64](size, size+width)
	var trace float64
	for top := 0; top < size && ctx.Err() == nil; top += pairTileRows {
		bottom := min(top+pairTileRows, size)
		linalg.Gemm(1, data.Slice(0, r, top, bottom).T(), data.Slice(0, r, top, size+width), 0, system.Slice(top, bottom, top, size+width), p.workers)
	}
	for j := range size {
		trace += system.At(j, j)
	}
	for j := range size {
		system.Row(j)[j] += probeRidge*system.At(j, j) + 1e-6*trace/float64(size)
	}
	return system.Slice(0, size, size, size+width), solvePositive(ctx, system)
}
