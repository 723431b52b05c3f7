package llama

import (
	"context"
	"fmt"
	"math"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/internal/linalg"
)

// A Sequence is one text on its way through a model.
type Sequence struct {
	model *Model

	// Caches has one for each layer.
	Caches []attention.Cache[float32]
}

// Start begins a sequence. If newCache is nil, the caches are exact.
func (m *Model) Start(newCache func(layer int) attention.Cache[float32]) *Sequence {
	s := &Sequence{model: m}
	for layer := range m.blocks {
		if s.Caches = append(s.Caches, new(attention.ExactCache[float32])); newCache != nil {
			s.Caches[layer] = newCache(layer)
		}
	}
	return s
}

// Feed takes the next tokens, and returns for each a row of logits for the one after it.
func (s *Sequence) Feed(ctx context.Context, tokens ...int) ([]float32, error) {
	m := s.model
	rows := func(width int) matrix { return linalg.RowMajor(len(tokens), width, make([]float32, len(tokens)*width)) }
	view := func(x matrix) attention.Tensor[float32] { return attention.HeadsFirst(1, x.Rows, x.Cols, x.Data) }
	stream, normed, attended, gate, up := rows(m.Width), rows(m.Width), rows(m.Width), rows(m.Hidden), rows(m.Hidden)
	for i, token := range tokens {
		if token < 0 || token >= m.Vocabulary {
			return nil, fmt.Errorf("token %d is not among the model's %d", token, m.Vocabulary)
		}
		copy(stream.Row(i), m.embedding.Row(token))
	}
	sigmoids := make([]float32, len(gate.Data))
	for layer := range m.blocks {
		b := &m.blocks[layer]
		normalize(normed, stream, b.attentionGain)
		if err := b.attention.Step(ctx, view(attended), view(normed), s.Caches[layer]); err != nil {
			return nil, err
		}
		linalg.Axpy(1, attended.Data, stream.Data)

		normalize(normed, stream, b.feedGain)
		linalg.Gemm(1, normed, b.gate, 0, gate, 0)
		linalg.Gemm(1, normed, b.up, 0, up, 0)
		linalg.Scale(sigmoids, -1, gate.Data)
		linalg.Exp(sigmoids, sigmoids)
		for i, x := range gate.Data {
			up.Data[i] *= x / (1 + sigmoids[i])
		}
		linalg.Gemm(1, up, b.down, 1, stream, 0)
	}
	logits := rows(m.Vocabulary)
	normalize(normed, stream, m.finalGain)
	linalg.Gemm(1, normed, m.unembedding, 0, logits, 0)
	return logits.Data, nil
}

func normalize(dst, x matrix, gain []float32) {
	for i := range x.Rows {
		meanSquare := float64(linalg.Dot(x.Row(i), x.Row(i))) / float64(x.Cols)
		linalg.Scale(dst.Row(i), float32(1/math.Sqrt(meanSquare+1e-5)), x.Row(i))
		linalg.Mul(dst.Row(i), dst.Row(i), gain)
	}
}
