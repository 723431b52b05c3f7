// Package llama runs small language models in the file format of llama2.c, on
// any [attention.Cache].
package llama

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/internal/linalg"
)

// Config is the header of a model's file.
type Config struct {
	Width, Hidden, Layers, Heads, KVHeads, Vocabulary, Context int
}

// A Model is a Llama-2 decoder. It is safe for concurrent use.
type Model struct {
	Config
	embedding, unembedding matrix // a row for each token, and a column for each
	blocks                 []block
	finalGain              []float32
}

type matrix = linalg.Matrix[float32]

type block struct {
	attention               attention.Layer[float32]
	attentionGain, feedGain []float32
	gate, down, up          matrix
}

// Load reads a model's weights.
func Load(path string) (*Model, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var header [7]int32
	headerSize, err := binary.Decode(data, binary.LittleEndian, &header)
	ownHead := header[5] < 0 // the format's way to say that the output has weights of its own
	header[5] = max(header[5], -header[5])
	c := Config{int(header[0]), int(header[1]), int(header[2]), int(header[3]), int(header[4]), int(header[5]), int(header[6])}
	if err != nil || slices.Min(header[:]) < 1 || c.Width%c.Heads != 0 || c.Heads%c.KVHeads != 0 || c.Width/c.Heads%2 != 0 {
		return nil, fmt.Errorf("%s: not a llama2.c model: its header is %v", path, header)
	}
	if want := float64(headerSize) + 4*c.weights(ownHead); float64(len(data)) != want {
		return nil, fmt.Errorf("%s: has %d bytes, but a llama2.c model with its header has %.0f", path, len(data), want)
	}
	weights := make([]float32, (len(data)-headerSize)/4)
	if _, err := binary.Decode(data[headerSize:], binary.LittleEndian, weights); err != nil || !linalg.AllFinite(weights) {
		return nil, fmt.Errorf("%s: holds a weight that is not finite", path)
	}
	return build(c, ownHead, func(rows, cols int) (taken []float32) {
		taken, weights = weights[:rows*cols], weights[rows*cols:]
		return taken
	}), nil
}

// Random returns an untrained model.
func Random(c Config, rng *rand.Rand) *Model {
	return build(c, true, func(rows, cols int) []float32 {
		weights := make([]float32, rows*cols)
		for i := range weights {
			if weights[i] = 1; rows > 1 { // one row is a norm's gains
				weights[i] = float32(rng.NormFloat64() / math.Sqrt(float64(cols)))
			}
		}
		return weights
	})
}

func (c Config) headWidth() int { return c.Width / c.Heads }

// weights counts the numbers in a file, in floating point so that no header overflows it.
func (c Config) weights(ownHead bool) float64 {
	width, vocabulary := float64(c.Width), float64(c.Vocabulary)
	if ownHead {
		vocabulary *= 2
	}
	perLayer := 2 + 2*width + 2*float64(c.KVHeads*c.headWidth()) + 3*float64(c.Hidden)
	return width*(vocabulary+float64(c.Layers)*perLayer+1) + float64(c.Context)*float64(c.headWidth())
}

// build takes the arrays in the order of the file, where each holds all layers
// and a matrix has a row for each output.
func build(c Config, ownHead bool, next func(rows, cols int) []float32) *Model {
	transposed := func(m matrix) matrix {
		t := linalg.RowMajor(m.Cols, m.Rows, make([]float32, m.Rows*m.Cols))
		linalg.Copy(t, m.T())
		return t
	}
	projection := func(from, to int) matrix { return transposed(linalg.RowMajor(to, from, next(to, from))) }
	tensor := func(from, to int) attention.Tensor[float32] {
		return attention.HeadsFirst(1, from, to, projection(from, to).Data)
	}
	m := &Model{Config: c, embedding: linalg.RowMajor(c.Vocabulary, c.Width, next(c.Vocabulary, c.Width)), blocks: make([]block, c.Layers)}
	kvWidth := c.KVHeads * c.headWidth()
	for _, fill := range []func(*block){
		func(b *block) {
			b.attention = attention.Layer[float32]{Heads: c.Heads, KVHeads: c.KVHeads, RoPE: &attention.RoPE{}}
		},
		func(b *block) { b.attentionGain = next(1, c.Width) },
		func(b *block) { b.attention.Query = tensor(c.Width, c.Width) },
		func(b *block) { b.attention.Key = tensor(c.Width, kvWidth) },
		func(b *block) { b.attention.Value = tensor(c.Width, kvWidth) },
		func(b *block) { b.attention.Output = tensor(c.Width, c.Width) },
		func(b *block) { b.feedGain = next(1, c.Width) },
		func(b *block) { b.gate = projection(c.Width, c.Hidden) },
		func(b *block) { b.down = projection(c.Hidden, c.Width) },
		func(b *block) { b.up = projection(c.Width, c.Hidden) },
	} {
		for i := range m.blocks {
			fill(&m.blocks[i])
		}
	}
	m.finalGain = next(1, c.Width)
	next(c.Context, c.headWidth()) // tables for the rotary embedding
	if m.unembedding = transposed(m.embedding); ownHead {
		m.unembedding = projection(c.Width, c.Vocabulary)
	}
	return m
}
