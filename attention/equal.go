package attention

import (
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// swapPasses is how often both methods here go over their choice to improve it.
const swapPasses = 3

// herd chooses size keys of equal weight one by one, then swaps each for the
// best replacement.
func herd(ctx context.Context, g *gram, size int, progress func(quoin.Progress)) ([]int, error) {
	n := len(g.diagonal)
	chosen, isChosen := make([]int, size), make([]bool, n)
	covered, column := make([]float64, n), linalg.NewMatrix[float64](1, n) // covered is Σ G_ij over the chosen i
	toggle := func(key int, sign float64) error {
		isChosen[key] = sign > 0
		err := g.columns(ctx, column, []int{key})
		linalg.Axpy(sign, column.Data, covered)
		return err
	}
	steps := (1 + swapPasses) * size
	for step := range steps {
		slot := step % size
		if step >= size {
			if err := toggle(chosen[slot], -1); err != nil {
				return nil, err
			}
		}
		fraction, highest := float64(min(step+1, size))/float64(n), math.Inf(-1)
		for j, sum := range g.rowSums {
			if gain := 2*(fraction*sum-covered[j]) - g.diagonal[j]; gain > highest && !isChosen[j] {
				chosen[slot], highest = j, gain
			}
		}
		if err := toggle(chosen[slot], 1); err != nil {
			return nil, err
		}
		option.Report(progress, "select", step+1, steps)
	}
	return chosen, nil
}

// halve keeps half of each block of keys at twice the weight, until size are
// left. Each block also works against the error that all earlier ones left,
// without which their errors would add up.
func halve(ctx context.Context, g *gram, size int, progress func(quoin.Progress)) ([]int, error) {
	const blockSize = 256
	n := len(g.diagonal)
	survivors, excess := sequence(0, n), make([]float64, n) // each multiplier less 1
	columns, dropped := linalg.NewMatrix[float64](columnBatch, n), 0
	for weight := 1.0; len(survivors) > size; weight *= 2 {
		var next []int
		for block := range slices.Chunk(survivors, blockSize) {
			within, carried := linalg.NewMatrix[float64](len(block), len(block)), make([]float64, len(block))
			for top := 0; top < len(block); top += columnBatch {
				keys := block[top:min(top+columnBatch, len(block))]
				if err := g.columns(ctx, columns.RowRange(0, len(keys)), keys); err != nil {
					return nil, err
				}
				for c := range keys {
					copy(within.Row(top+c), pick(columns.Row(c), block))
					carried[top+c] = linalg.Dot(columns.Row(c), excess) / weight
				}
			}
			for i, sign := range balance(within, carried) {
				if excess[block[i]] += sign * weight; sign > 0 {
					next = append(next, block[i])
				}
			}
			dropped += len(block) / 2
			option.Report(progress, "select", dropped, n-size)
		}
		survivors = next
	}
	return survivors, nil
}

// balance returns signs, half of them +1, that make σᵀGσ + 2σᵀf small. It
// overwrites f with the slope Gσ + f.
func balance(g linalg.Matrix[float64], slope []float64) []float64 {
	signs := make([]float64, g.Rows)
	set := func(i int, sign float64) {
		linalg.Axpy(sign-signs[i], g.Row(i), slope)
		signs[i] = sign
	}
	for i := 0; i < len(signs); i += 2 {
		sign := math.Copysign(1, slope[i+1]-slope[i])
		set(i, sign)
		set(i+1, -sign)
	}
	for range swapPasses {
		for i := range signs {
			if signs[i] < 0 {
				continue
			}
			partner, lowest := -1, 0.0
			for j, sign := range signs {
				if change := slope[j] - slope[i] + g.At(i, i) + g.At(j, j) - 2*g.At(i, j); sign < 0 && change < lowest {
					partner, lowest = j, change
				}
			}
			if partner >= 0 {
				set(i, -1)
				set(partner, 1)
			}
		}
	}
	return signs
}
