package attention

import (
	"context"

	"github.com/quoin/quoin/internal/linalg"
)

// A kernel defines the Gram matrix of a compression. See [builder].
type kernel interface {
	// columns writes column keys[c] of the matrix to row c of dst.
	columns(ctx context.Context, dst linalg.Matrix[float64], keys []int) error

	// refit returns what to add to the chosen keys' centered values, given their
	// new weights as logarithms of shares of the old total.
	refit(ctx context.Context, chosen []int, logShares []float64) (linalg.Matrix[float64], error)
}

// A gram is a kernel's matrix with a ridge on its diagonal. The ridge pulls each
// multiplier toward 1, since it is in the row sums too.
type gram struct {
	kernel
	diagonal, rowSums []float64
}

func newGram(k kernel, diagonal, rowSums []float64, ridge float64) *gram {
	floor := 1e-12 * linalg.Sum(diagonal) / float64(len(diagonal))
	for i, d := range diagonal {
		diagonal[i] += ridge*d + floor
		rowSums[i] += ridge*d + floor
	}
	return &gram{k, diagonal, rowSums}
}

func (g *gram) columns(ctx context.Context, dst linalg.Matrix[float64], keys []int) error {
	if err := g.kernel.columns(ctx, dst, keys); err != nil {
		return err
	}
	for c, key := range keys {
		dst.Row(c)[key] = g.diagonal[key]
	}
	return nil
}

// columnBatch is how many columns cost little more than one does, because one
// is bound by reading memory.
const columnBatch = 16

// A columnCache hands a greedy search its columns. On a miss it also computes
// those of the runners-up, many of which win a later step.
type columnCache struct {
	gram         *gram
	slots, batch linalg.Matrix[float64]
	keyOf        []int // of each slot in use
	slotOf       map[int]int
}

func newColumnCache(g *gram) *columnCache {
	const batches = 8
	n := len(g.diagonal)
	return &columnCache{
		gram:  g,
		slots: linalg.NewMatrix[float64](min(batches*columnBatch, n), n), batch: linalg.NewMatrix[float64](min(columnBatch, n), n),
		slotOf: map[int]int{},
	}
}

// column returns the column of the key with the highest gain, until the next call.
// Gains are positive, or 0 for a key that cannot be chosen; it overwrites them.
func (c *columnCache) column(ctx context.Context, key int, gains []float64) ([]float64, error) {
	if slot, ok := c.slotOf[key]; ok {
		return c.slots.Row(slot), nil
	}
	uselessness := make([]float64, c.slots.Rows) // a free slot has the most
	linalg.Fill(uselessness, 1)
	for slot, cached := range c.keyOf {
		uselessness[slot], gains[cached] = -gains[cached], -1
	}
	keys := topIndices(gains, min(columnBatch, len(gains)-len(c.keyOf)))
	batch := c.batch.RowRange(0, len(keys))
	if err := c.gram.columns(ctx, batch, keys); err != nil {
		return nil, err
	}
	for i, slot := range topIndices(uselessness, len(keys)) {
		if slot == len(c.keyOf) {
			c.keyOf = append(c.keyOf, keys[i])
		}
		delete(c.slotOf, c.keyOf[slot])
		c.keyOf[slot], c.slotOf[keys[i]] = keys[i], slot
		copy(c.slots.Row(slot), batch.Row(i))
	}
	return c.slots.Row(c.slotOf[key]), nil
}
