package attention

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A KurtosisResult is the excess kurtosis of a tensor, as [Moments] defines it.
type KurtosisResult struct {
	// Pooled is over all its numbers.
	Pooled quoin.Estimate

	// Channels is laid out as [head][channel], each over the tokens, and Tokens as
	// [head][token], each over the channels.
	Channels, Tokens []quoin.Estimate
}

// Kurtosis shows whether x will quantize badly, and why. High in Pooled and
// Tokens but not in Channels means outlying channels, which a rotated or
// per-channel [Layout] cures. High in Channels but not in Tokens means tokens of
// uneven size, which no rotation changes.
func Kurtosis[T Float](x Tensor[T]) (*KurtosisResult, error) {
	if err := cmp.Or(x.check("x"), check.NotEmpty(pkg, "x", x.Tokens)); err != nil {
		return nil, err
	}
	if err := x.checkFinite("x"); err != nil {
		return nil, err
	}
	var result KurtosisResult
	var pooled Moments
	for h := range x.Heads {
		tokens := widen(x.Head(h)).matrix(0)
		if err := check.Each(pkg, "x", tokens.Data, checkSample); err != nil {
			return nil, err
		}
		for row := range slices.Chunk(tokens.Data, x.Width) {
			m := momentsOf(row)
			result.Tokens = append(result.Tokens, m.Kurtosis())
		}
		for column := range slices.Chunk(transposed(tokens).Data, x.Tokens) {
			m := momentsOf(column)
			result.Channels = append(result.Channels, m.Kurtosis())
			pooled.merge(m)
		}
	}
	result.Pooled = pooled.Kurtosis()
	return &result, nil
}

// PropagateKurtosis returns the excess kurtosis of each coordinate of y = W·x,
// for independent x with the given variances and excess kurtoses:
//
//	κ(y_i) = Σ_j W_ij⁴ σ_j⁴ κ_j / (Σ_j W_ij² σ_j²)²
//
// So mixing d like inputs evenly divides their kurtosis by d. A coordinate with
// no variance is undefined.
func PropagateKurtosis(weights mat.Matrix, variances, kurtoses []float64) ([]quoin.Estimate, error) {
	if err := check.Matrix(pkg, "weights", weights); err != nil {
		return nil, err
	}
	rows, cols := weights.Dims()
	if err := cmp.Or(check.Len(pkg, "variances", len(variances), cols), check.Len(pkg, "kurtoses", len(kurtoses), cols),
		check.Each(pkg, "variances", variances, check.NonNegative),
		check.Each(pkg, "kurtoses", kurtoses, func(pkg, name string, x float64) error { return check.AtLeast(pkg, name, x, -2) }),
	); err != nil {
		return nil, err
	}
	result, spreads := make([]quoin.Estimate, rows), make([]float64, cols)
	for i := range result {
		largest := floats.Norm(mat.Row(spreads, i, weights), math.Inf(1)) // dividing by it prevents overflow
		for j, variance := range variances {
			spreads[j] = spreads[j] / largest * math.Sqrt(variance)
		}
		if result[i].Defined = stretch(spreads, 1); result[i].Defined {
			for j, spread := range spreads {
				result[i].Value += spread * spread * spread * spread * kurtoses[j]
			}
		}
	}
	return result, nil
}

// ResidualCumulants splits the fourth cumulant of a residual sum x + f, given
// paired samples, into the five terms
//
//	c₄₀, 4c₃₁, 6c₂₂, 4c₁₃, c₀₄
//
// which add up to it exactly. The first is the stream's own and the last the
// branch's. The others vanish if the two are independent, and then the sum is no
// more heavy-tailed than its worse part. Samples may be up to 10⁶⁰ in size.
func ResidualCumulants(x, f []float64) ([5]float64, error) {
	if err := cmp.Or(check.NotEmpty(pkg, "x", len(x)), check.Len(pkg, "f", len(f), len(x)),
		check.Each(pkg, "x", x, checkSample), check.Each(pkg, "f", f, checkSample)); err != nil {
		return [5]float64{}, err
	}
	xMean, fMean := stat.Mean(x, nil), stat.Mean(f, nil)
	var second [3]float64 // by the power of f
	var fourth [5]float64
	for i := range x {
		a, b := x[i]-xMean, f[i]-fMean
		squares := [...]float64{a * a, a * b, b * b}
		for power, square := range squares {
			second[power] += square
		}
		for power := range fourth {
			fourth[power] += squares[power/2] * squares[(power+1)/2]
		}
	}
	floats.Scale(1/float64(len(x)), second[:])
	floats.Scale(1/float64(len(x)), fourth[:])
	xx, xf, ff := second[0], second[1], second[2]
	return [5]float64{
		fourth[0] - 3*xx*xx, 4 * (fourth[1] - 3*xx*xf), 6 * (fourth[2] - xx*ff - 2*xf*xf), 4 * (fourth[3] - 3*ff*xf), fourth[4] - 3*ff*ff,
	}, nil
}
