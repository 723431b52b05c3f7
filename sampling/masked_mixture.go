package sampling

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// MixtureDenoiser returns the exact Denoise for data from a mixture in which
// positions are independent within a component. Component c has a chance
// proportional to weights[c], or equal if weights is nil, and gives position i the
// id First+k with a chance proportional to chances[c][i][k]. With it the loss is
// exactly −log p(tokens), which makes it a test for a pipeline. If the visible
// tokens are impossible, it falls back on the weights alone.
func (m Masked) MixtureDenoiser(weights []float64, chances [][][]float64) (func(logits [][]float32, tokens []int, t float64) error, error) {
	_, layoutErr := m.free()
	weights, err := normalized("weights", weights, len(chances))
	if err = cmp.Or(layoutErr, check.NotEmpty(pkg, "chances", len(chances)), err); err != nil {
		return nil, err
	}
	m.Modalities, m.Layout = slices.Clone(m.Modalities), slices.Clone(m.Layout)
	// Both are by position, then token, then component.
	shares, logs := make([][]float64, len(m.Layout)), make([][]float64, len(m.Layout))
	for c, rows := range chances {
		if err := check.Len(pkg, fmt.Sprintf("chances[%d]", c), len(rows), len(m.Layout)); err != nil {
			return nil, err
		}
		for i, row := range rows {
			if m.Layout[i] < 0 {
				continue
			}
			if err := check.Limit(pkg, "chances", maxElements, len(chances), len(rows), m.modality(i).Count); err != nil {
				return nil, err
			}
			if row, err = normalized(fmt.Sprintf("chances[%d][%d]", c, i), row, m.modality(i).Count); err != nil {
				return nil, err
			}
			if c == 0 {
				shares[i], logs[i] = make([]float64, len(row)*len(chances)), make([]float64, len(row)*len(chances))
			}
			for k, share := range row {
				shares[i][k*len(chances)+c], logs[i][k*len(chances)+c] = share, math.Log(share)
			}
		}
	}
	return productMixture{m, weights, shares, logs}.denoise, nil
}

type productMixture struct {
	Masked
	weights      []float64
	shares, logs [][]float64
}

func (p productMixture) denoise(logits [][]float32, tokens []int, _ float64) error {
	if err := cmp.Or(check.Len(pkg, "tokens", len(tokens), len(p.Layout)), check.Len(pkg, "logits", len(logits), len(p.Layout))); err != nil {
		return err
	}
	components := len(p.weights)
	posterior := make([]float64, components)
	for c, weight := range p.weights {
		posterior[c] = math.Log(weight)
	}
	for i, id := range tokens {
		if p.Layout[i] >= 0 && id != p.modality(i).Mask && p.modality(i).holds(id) {
			linalg.Axpy(1, p.logs[i][(id-p.modality(i).First)*components:][:components], posterior)
		}
	}
	if math.IsInf(linalg.Max(posterior), -1) {
		copy(posterior, p.weights)
	} else {
		linalg.Softmax(posterior, posterior)
	}
	for i, row := range logits {
		if row != nil && len(row)*components != len(p.shares[i]) {
			return check.Len(pkg, fmt.Sprintf("logits[%d]", i), len(row), len(p.shares[i])/components)
		}
		for k := range row {
			row[k] = float32(math.Log(linalg.Dot(posterior, p.shares[i][k*components:][:components])))
		}
	}
	return nil
}
