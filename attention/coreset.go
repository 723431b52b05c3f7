package attention

import (
	"cmp"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
)

// A Coreset is a few weighted pairs that stand in for one head's keys and
// values. Attend to it with
//
//	Exact(ctx, dst, q, c.Keys, c.Values, &ExactOptions{LogWeights: c.LogWeights})
//
// It keeps the softmax's denominator too, so the result can be passed to [Merge]
// with attention over other keys. Its methods are safe for concurrent use,
// except UnmarshalBinary.
type Coreset[T Float] struct {
	// Keys are some of the original keys, unchanged. Values are theirs, or with
	// [Refit] new ones. Both have one head.
	Keys, Values Tensor[T]

	// LogWeights are the natural logarithms of the weights.
	LogWeights []float64

	// Indices say where each key stood in the original, in ascending order.
	Indices []int64

	// Certificate is set by [CompressWithin]. For any other coreset, see
	// [Coreset.Certify].
	Certificate *Certificate
}

// viewPairs views one head's keys and values as a coreset of itself, whose
// indices start at first. Nil logWeights are zeros.
func viewPairs[T Float](k, v Tensor[T], logWeights []float64, first int64) *Coreset[T] {
	c := &Coreset[T]{Keys: k, Values: v, LogWeights: logWeights, Indices: make([]int64, k.Tokens)}
	if logWeights == nil {
		c.LogWeights = make([]float64, k.Tokens)
	}
	for i := range c.Indices {
		c.Indices[i] = first + int64(i)
	}
	return c
}

func emptyCoreset[T Float](keyWidth, valueWidth int) *Coreset[T] {
	return &Coreset[T]{Keys: HeadsFirst(1, 0, keyWidth, []T{}), Values: HeadsFirst(1, 0, valueWidth, []T{})}
}

func (c *Coreset[T]) len() int { return len(c.Indices) }

// subset copies the given entries.
func (c *Coreset[T]) subset(entries []int) *Coreset[T] {
	return &Coreset[T]{
		Keys:       tensorOf(gather(c.Keys.matrix(0), entries)),
		Values:     tensorOf(gather(c.Values.matrix(0), entries)),
		LogWeights: pick(c.LogWeights, entries),
		Indices:    pick(c.Indices, entries),
	}
}

// push appends an entry to a coreset that owns its rows.
func (c *Coreset[T]) push(key, value []T, logWeight float64, index int64) {
	c.Keys.push(key)
	c.Values.push(value)
	c.LogWeights, c.Indices = append(c.LogWeights, logWeight), append(c.Indices, index)
}

// push appends a row to a dense tensor of one head.
func (x *Tensor[T]) push(row []T) {
	x.Data = append(x.Data[:x.Tokens*x.Width], row...)
	x.Tokens++
}

func (c *Coreset[T]) pushEntry(from *Coreset[T], i int, indexOffset int64) {
	c.push(from.Keys.row(0, i), from.Values.row(0, i), from.LogWeights[i], from.Indices[i]+indexOffset)
}

func (c *Coreset[T]) truncate(size int) {
	c.Keys.Tokens, c.Values.Tokens = size, size
	c.LogWeights, c.Indices = c.LogWeights[:size], c.Indices[:size]
}

// union copies the entries of all parts, in the order of their indices.
func union[T Float](parts ...*Coreset[T]) *Coreset[T] {
	all := emptyCoreset[T](parts[0].Keys.Width, parts[0].Values.Width)
	for _, part := range parts {
		for i := range part.len() {
			all.pushEntry(part, i, 0)
		}
	}
	if slices.IsSorted(all.Indices) {
		return all
	}
	order := sequence(0, all.len())
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(all.Indices[a], all.Indices[b]) })
	return all.subset(order)
}

func (c *Coreset[T]) memory() memory[T] {
	return memory[T]{keys: c.Keys.matrix(0), values: c.Values.matrix(0), logWeights: c.LogWeights, positions: c.Indices}
}

func (c *Coreset[T]) bytes() int64 {
	return int64(c.len())*int64((c.Keys.Width+c.Values.Width)*sizeOf[T]()) + bytesOf(c.LogWeights) + bytesOf(c.Indices)
}

// check validates fields that a user may have filled.
func (c *Coreset[T]) check() error {
	if c == nil {
		return check.NotNil(pkg, "coreset", c)
	}
	if err := cmp.Or(
		c.Keys.checkShape("coreset Keys", 1, c.len(), c.Keys.Width),
		c.Values.checkShape("coreset Values", 1, c.len(), c.Values.Width),
		check.Len(pkg, "coreset LogWeights", len(c.LogWeights), c.len()),
	); err != nil {
		return err
	}
	previous := int64(-1)
	for i, index := range c.Indices {
		if index <= previous {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "coreset Indices[%d] is %d, want > %d", i, index, previous)
		}
		previous = index
	}
	return cmp.Or(c.Keys.checkFinite("coreset Keys"), c.Values.checkFinite("coreset Values"),
		check.Each(pkg, "coreset LogWeights", c.LogWeights, check.Finite), c.Certificate.check())
}

const coresetKind = "attention.Coreset"

// MarshalBinary stores c, with its certificate.
func (c *Coreset[T]) MarshalBinary() ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w := newWriter[T](coresetKind)
	c.write(w)
	w.Bool(c.Certificate != nil)
	if proof := c.Certificate; proof != nil {
		codec.WriteSlice(w, []float64{proof.Bound, proof.QueryNorm, proof.Rho})
		w.Bool(proof.Trivial)
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces c by a stored coreset of the same element type.
func (c *Coreset[T]) UnmarshalBinary(data []byte) error {
	return restore[T](c, coresetKind, data, func(r *codec.Reader) (*Coreset[T], error) {
		stored := readCoreset[T](r)
		if r.Bool() {
			if x := readExactly[float64](r, 3); r.Err() == nil {
				stored.Certificate = &Certificate{Bound: x[0], QueryNorm: x[1], Rho: x[2], Trivial: r.Bool()}
			}
		}
		return stored, stored.Certificate.check()
	})
}

func (c *Coreset[T]) write(w *codec.Writer) {
	writeTensor(w, c.Keys)
	writeTensor(w, c.Values)
	codec.WriteSlice(w, c.LogWeights)
	codec.WriteSlice(w, c.Indices)
}

func readCoreset[T Float](r *codec.Reader) *Coreset[T] {
	c := &Coreset[T]{Keys: readTensor[T](r), Values: readTensor[T](r), LogWeights: codec.ReadSlice[float64](r), Indices: codec.ReadSlice[int64](r)}
	if err := c.check(); err != nil {
		r.Failf("%v", err)
	}
	return c
}

// wideMemory returns the entries in float64.
func (c *Coreset[T]) wideMemory() memory[float64] {
	return memory[float64]{keys: widen(c.Keys).matrix(0), values: widen(c.Values).matrix(0), logWeights: c.LogWeights}
}

// pooled returns the rows of all heads of q in float64, as one matrix.
func pooled[T Float](q Tensor[T]) linalg.Matrix[float64] {
	return linalg.RowMajor(q.Heads*q.Tokens, q.Width, widen(q).Data)
}
