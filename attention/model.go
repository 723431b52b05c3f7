package attention

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Model is the sizes of a decoder-only transformer, each at most 2²⁴.
type Model struct {
	// Width is that of the residual stream.
	Width int

	// Layers is their number. 0 means 1.
	Layers int

	// Heads is the number of query heads, a multiple of KVHeads.
	// A KVHeads of 0 means Heads, or 2 if Virtual.
	Heads, KVHeads int

	// HeadWidth is that of a query or a key. It must be given, because it is often
	// not Width/Heads. A ValueWidth of 0 means HeadWidth.
	HeadWidth, ValueWidth int

	// Hidden is the width of the gated feed-forward block, and Vocabulary that of
	// the output head. 0 leaves either out.
	Hidden, Vocabulary int

	// Virtual makes each layer a [VirtualLayer]. A folded one is a plain layer.
	Virtual bool

	// PhysicalWidth and PostmixRank size a virtual layer. 0 means HeadWidth, and
	// a quarter of Heads but at least 1.
	PhysicalWidth, PostmixRank int

	// Bits is the size of an activation. 0 means 16. WeightBits and CacheBits are
	// the same unless set.
	Bits, WeightBits, CacheBits int
}

// Accounting is what a [Model] takes to hold and to run. It leaves out norms,
// biases and the input embedding.
type Accounting struct {
	// CacheBytesPerToken is over all layers.
	CacheBytesPerToken int64

	// AttentionWeights counts those of one layer, and Weights those of the model.
	AttentionWeights, Weights int64

	// PrefillFLOPs is twice the multiplications of a causal pass over the prompt,
	// with the output head at every token.
	PrefillFLOPs int64
}

// Account counts exactly, for a prompt of so many tokens. A count that does not
// fit an int64 is an error.
func (m Model) Account(prompt int64) (*Accounting, error) {
	m, err := m.resolve()
	if err = cmp.Or(err, check.NonNegative(pkg, "prompt", prompt)); err != nil {
		return nil, err
	}
	layers, pairWidth, tokens := uint64(m.Layers), uint64(m.HeadWidth+m.ValueWidth), uint64(prompt)
	feedForward, head := cappedProduct(3, m.Width, m.Hidden), cappedProduct(m.Width, m.Vocabulary)
	perToken := cappedSum(m.projectionWeights(), feedForward)
	if m.Virtual {
		perToken = cappedSum(perToken, cappedProduct(m.Heads, m.PhysicalWidth, m.HeadWidth), cappedProduct(2, m.Heads, m.PostmixRank, m.ValueWidth))
	}
	cacheBits := cappedProduct(layers, uint64(m.KVHeads), pairWidth, uint64(m.CacheBits))
	weights := cappedSum(cappedProduct(layers, cappedSum(m.attentionWeights(), feedForward)), head)
	flops := cappedSum(cappedProduct(2, tokens, cappedSum(cappedProduct(layers, perToken), head)), cappedProduct(layers, uint64(m.Heads), pairWidth, tokens, tokens+1))
	if max(cacheBits, weights, flops) > math.MaxInt64 {
		return nil, check.Errorf(pkg, quoin.ErrTooLarge, "a count overflows 64 bits")
	}
	return &Accounting{int64((cacheBits + 7) / 8), int64(m.attentionWeights()), int64(weights), int64(flops)}, nil
}

// resolve checks m, and fills in its defaults.
func (m Model) resolve() (Model, error) {
	if m.Virtual {
		m.KVHeads = cmp.Or(m.KVHeads, 2)
	}
	m.Layers, m.KVHeads, m.ValueWidth = cmp.Or(m.Layers, 1), cmp.Or(m.KVHeads, m.Heads), cmp.Or(m.ValueWidth, m.HeadWidth)
	m.PhysicalWidth, m.PostmixRank = cmp.Or(m.PhysicalWidth, m.HeadWidth), cmp.Or(m.PostmixRank, max(m.Heads/4, 1))
	m.Bits = cmp.Or(m.Bits, 16)
	m.WeightBits, m.CacheBits = cmp.Or(m.WeightBits, m.Bits), cmp.Or(m.CacheBits, m.Bits)
	for _, size := range []struct {
		name         string
		value, least int
	}{
		{"Width", m.Width, 1}, {"Layers", m.Layers, 1}, {"Heads", m.Heads, 1}, {"KVHeads", m.KVHeads, 1},
		{"HeadWidth", m.HeadWidth, 1}, {"ValueWidth", m.ValueWidth, 1}, {"Hidden", m.Hidden, 0}, {"Vocabulary", m.Vocabulary, 0},
		{"PhysicalWidth", m.PhysicalWidth, 1}, {"PostmixRank", m.PostmixRank, 1},
		{"Bits", m.Bits, 1}, {"WeightBits", m.WeightBits, 1}, {"CacheBits", m.CacheBits, 1},
	} {
		if err := check.Within(pkg, size.name, size.value, size.least, maxCount); err != nil {
			return m, err
		}
	}
	if m.Heads%m.KVHeads != 0 {
		return m, check.Errorf(pkg, quoin.ErrShape, "Heads is %d, want a multiple of KVHeads, %d", m.Heads, m.KVHeads)
	}
	return m, nil
}

// projectionWeights counts those of the queries, keys, values and output.
func (m Model) projectionWeights() uint64 {
	queries := cappedProduct(m.Width, m.Heads, m.HeadWidth)
	if m.Virtual {
		queries = cappedProduct(m.Width, m.Heads/m.KVHeads, m.PhysicalWidth)
	}
	return cappedSum(queries, cappedProduct(m.Width, m.KVHeads, m.HeadWidth+m.ValueWidth), cappedProduct(m.Heads, m.ValueWidth, m.Width))
}

func (m Model) attentionWeights() uint64 {
	if !m.Virtual {
		return m.projectionWeights()
	}
	return cappedSum(m.projectionWeights(), cappedProduct(m.KVHeads, m.PhysicalWidth, m.HeadWidth), cappedProduct(2, m.Heads, m.PostmixRank))
}

// cappedProduct and cappedSum stick at the largest uint64 instead of overflowing.
func cappedProduct[N int | uint64](factors ...N) uint64 {
	result := uint64(1)
	for _, factor := range factors {
		var high uint64
		if high, result = bits.Mul64(result, uint64(factor)); high != 0 {
			result = math.MaxUint64
		}
	}
	return result
}

func cappedSum(terms ...uint64) uint64 {
	var result uint64
	for _, term := range terms {
		result += min(term, math.MaxUint64-result)
	}
	return result
}
