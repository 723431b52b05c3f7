package attention

import (
	"slices"

	"github.com/quoin/quoin/internal/linalg"
)

// A chunk is a few tokens of linear attention for one KV head. With S the
// incoming state, γ_i = α_0⋯α_i and Γ_ij = α_{j+1}⋯α_i,
//
//	U_i = β_i (v_i − γ_i Sᵀk_i − Σ_{j<i} Γ_ij ⟨k_i, k_j⟩ U_j)     (or β_i v_i)
//	o_i = γ_i Sᵀq_i + Σ_{j≤i} Γ_ij ⟨q_i, k_j⟩ U_j
//	S  ← γ_last S + Σ_j Γ_last,j k_j U_jᵀ
//
// Γ is built by running products. A ratio of two γ would be 0/0 after a reset or
// a run of tiny decays.
type chunk[T Float] struct {
	inputs    linalg.Matrix[T] // the keys, then the queries of each head of the group
	values    linalg.Matrix[T]
	decays    linalg.Matrix[T] // one column, or one for each channel
	strengths []T

	// What prepare works out, none of which depends on the state. It also
	// multiplies each input by its γ.
	grams     linalg.Matrix[T] // Γ_ij ⟨x_i, k_j⟩ for each input x
	finalKeys linalg.Matrix[T] // Γ_last,j k_j, as columns
	total     []T              // γ_last

	space struct{ inputs, values, decays, grams, keys, running []T }
}

func (c *chunk[T]) reshape(tokens, group, keyWidth, valueWidth, decayWidth int) {
	c.inputs, c.values = reshape(&c.space.inputs, (1+group)*tokens, keyWidth), reshape(&c.space.values, tokens, valueWidth)
	c.decays = reshape(&c.space.decays, tokens, decayWidth)
	resize(&c.strengths, tokens)
}

// single reports whether c is one token, which takes the plain recurrence.
func (c *chunk[T]) single() bool { return c.values.Rows == 1 }

func (c *chunk[T]) prepare(rule Rule) {
	if c.single() {
		return
	}
	c.grams = reshape(&c.space.grams, c.inputs.Rows, c.values.Rows)
	if c.decays.Cols == 1 {
		c.finalKeys = c.gramsByToken(c.grams, rule)
	} else {
		c.finalKeys = c.gramsByChannel(c.grams)
	}
	c.decayInputs()
}

// beforeReading turns some columns of the values into those of U. A single
// token is written to the state at once.
func (c *chunk[T]) beforeReading(state, updates linalg.Matrix[T], rule Rule) {
	switch {
	case c.single():
		writeState(state, c.inputs.Row(0), updates.Row(0), rule, decayChannels(state, c.decays.Row(0)), c.strengths[0])
	case rule == Delta:
		linalg.GemmInPlace(-1, c.inputs.RowRange(0, updates.Rows), state, 1, updates)
		substitute(c.grams, updates, c.strengths)
	default:
		for i, strength := range c.strengths {
			linalg.Scale(updates.Row(i), strength, updates.Row(i))
		}
	}
}

// read writes the outputs of one head of the group.
func (c *chunk[T]) read(out, state, updates linalg.Matrix[T], head int, scale T) {
	tokens := updates.Rows
	top := (1 + head) * tokens
	linalg.GemmInPlace(scale, c.inputs.RowRange(top, top+tokens), state, 0, out)
	for from := 0; from < tokens && !c.single(); from += triangleStep {
		to := min(from+triangleStep, tokens)
		linalg.GemmInPlace(scale, c.grams.Slice(top+from, top+to, 0, to), updates.RowRange(0, to), 1, out.RowRange(from, to))
	}
}

func (c *chunk[T]) afterReading(state, updates linalg.Matrix[T]) {
	if !c.single() {
		linalg.GemmInPlace(1, c.finalKeys, updates, decayChannels(state, c.total), state)
	}
}

// triangleStep is how many rows of a triangular matrix are multiplied at once.
const triangleStep = 12

// substitute solves for the delta rule's updates, which start as v_i − γ_i Sᵀk_i.
func substitute[T Float](grams, updates linalg.Matrix[T], strengths []T) {
	for from := 0; from < updates.Rows; from += triangleStep {
		to := min(from+triangleStep, updates.Rows)
		linalg.GemmInPlace(-1, grams.Slice(from, to, 0, from), updates.RowRange(0, from), 1, updates.RowRange(from, to))
		for i := from; i < to; i++ {
			linalg.GemmInPlace(-strengths[i], grams.Slice(i, i+1, from, i), updates.RowRange(from, i), strengths[i], updates.RowRange(i, i+1))
		}
	}
}

// decayChannels applies decays that differ by channel. It returns the factor that
// is still to be applied to the whole state.
func decayChannels[T Float](state linalg.Matrix[T], decays []T) T {
	if len(decays) == 1 {
		return decays[0]
	}
	for c, decay := range decays {
		linalg.Scale(state.Row(c), decay, state.Row(c))
	}
	return 1
}

// gramsByToken fills the lower triangles of grams with Γ_ij ⟨x_i, k_j⟩, for the
// keys and then the queries, and zeroes the rest.
func (c *chunk[T]) gramsByToken(grams linalg.Matrix[T], rule Rule) (finalKeys linalg.Matrix[T]) {
	tokens, first := grams.Cols, 0
	if rule == Accumulate {
		first = tokens
	}
	keys := reshape(&c.space.keys, c.inputs.Cols, tokens)
	linalg.Copy(keys, c.inputs.RowRange(0, tokens).T())
	for top := first; top < grams.Rows; top += tokens {
		for from := 0; from < tokens; from += triangleStep {
			to := min(from+triangleStep, tokens)
			linalg.GemmInPlace(1, c.inputs.RowRange(top+from, top+to), keys.Slice(0, keys.Rows, 0, to), 0, grams.Slice(top+from, top+to, 0, to))
		}
	}
	running := resize(&c.space.running, tokens)
	for i := range tokens {
		linalg.Scale(running[:i], c.decays.At(i, 0), running[:i])
		running[i] = 1
		for row := first + i; row < grams.Rows; row += tokens {
			linalg.Mul(grams.Row(row)[:i], grams.Row(row)[:i], running[:i])
			clear(grams.Row(row)[i+1:])
		}
	}
	for channel := range keys.Rows {
		linalg.Mul(keys.Row(channel), keys.Row(channel), running)
	}
	return keys
}

// gramsByChannel is gramsByToken with Γ inside the inner products.
func (c *chunk[T]) gramsByChannel(grams linalg.Matrix[T]) (finalKeys linalg.Matrix[T]) {
	tokens := grams.Cols
	keys := reshape(&c.space.keys, tokens, c.inputs.Cols)
	clear(grams.Data)
	for i := range tokens {
		for j := range i {
			linalg.Mul(keys.Row(j), keys.Row(j), c.decays.Row(i))
		}
		copy(keys.Row(i), c.inputs.Row(i))
		for row := i; row < grams.Rows; row += tokens {
			linalg.Gemv(grams.Row(row)[:i+1], keys.RowRange(0, i+1), c.inputs.Row(row))
		}
	}
	return keys.T()
}

// decayInputs multiplies each key and query by its γ.
func (c *chunk[T]) decayInputs() {
	total := resize(&c.total, c.decays.Cols)
	linalg.Fill(total, 1)
	if !slices.ContainsFunc(c.decays.Data, func(decay T) bool { return decay != 1 }) {
		return
	}
	for i := range c.decays.Rows {
		linalg.Mul(total, total, c.decays.Row(i))
		for row := i; row < c.inputs.Rows; row += c.decays.Rows {
			if x := c.inputs.Row(row); len(total) == 1 {
				linalg.Scale(x, total[0], x)
			} else {
				linalg.Mul(x, x, total)
			}
		}
	}
}
