package attention

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A QuantizedCache is the [Cache] that keeps every token, packed into a few bits
// a number. Each group of numbers is rounded to even steps between its least and
// its greatest, so none moves by more than half a step. Attention unpacks a tile
// at a time, and equals [Exact] on what [QuantizedCache.Tensors] returns.
//
// It saves memory, not time: unpacking is slower than reading exact keys.
// Its zero value is ready to use.
type QuantizedCache[T Float] struct {
	// KeyBits and ValueBits are from 2 to 8. 0 means 4.
	KeyBits, ValueBits int

	// Group is the number of a token's channels that share an offset and a step,
	// each of type T. 0 means 32.
	Group int

	// Layout is how numbers are grouped. The default is KeysPerChannel.
	Layout Layout

	// Scale multiplies each inner product. Nil means 1/√width.
	Scale *float64

	// Src gives the rotated layouts their signs. Nil means a fresh source.
	Src rand.Source

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far a call has come.
	Progress func(quoin.Progress)

	state quantizedState[T]
}

// packing is the settings that decide the stored form.
type packing struct {
	keyBits, valueBits, group int
	layout                    Layout
}

type quantizedState[T Float] struct {
	shape shape // with no count of query heads
	packing
	seen                       int
	heads                      []packedHead[T]
	keyRotation, valueRotation rotation[T]
}

func (c *QuantizedCache[T]) packing() packing {
	return packing{cmp.Or(c.KeyBits, 4), cmp.Or(c.ValueBits, 4), cmp.Or(c.Group, 32), c.Layout}
}

func (c *QuantizedCache[T]) check() error {
	if c == nil {
		return check.NotNil(pkg, "cache", c)
	}
	p := c.packing()
	if c.state.seen > 0 && p != c.state.packing {
		return errChanged("KeyBits, ValueBits, Group and Layout")
	}
	return cmp.Or(check.Within(pkg, "KeyBits", p.keyBits, 2, 8), check.Within(pkg, "ValueBits", p.valueBits, 2, 8),
		check.Within(pkg, "Group", p.group, 1, maxCount), checkEnum("Layout", p.layout, CenteredRotated),
		checkBoundedScale("Scale", c.Scale), check.NonNegative(pkg, "Workers", c.Workers))
}

// Step implements [Cache]. How the tokens are split into steps does not matter.
func (c *QuantizedCache[T]) Step(ctx context.Context, dst, q, k, v Tensor[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return err
	}
	if _, err := checkStep(c.state.shape, dst, q, k, v); err != nil || k.Tokens == 0 {
		return err
	}
	next := c.draft(k, v)
	for from := 0; from < k.Tokens; {
		// A token that causes earlier ones to be packed must not do so before they attend.
		to := min(from+next.state.untilRepacking(), k.Tokens)
		next.state.push(k.Slice(from, to), v.Slice(from, to))
		if err := next.attend(ctx, dst.Slice(from, to), q.Slice(from, to), true); err != nil {
			return err
		}
		option.Report(c.Progress, "attend", to, k.Tokens)
		from = to
	}
	c.state = next.state
	return nil
}

// Append stores keys and values whose outputs are not needed.
func (c *QuantizedCache[T]) Append(ctx context.Context, k, v Tensor[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return err
	}
	if err := checkAppend(c.state.shape, k, v); err != nil || k.Tokens == 0 {
		return err
	}
	next := c.draft(k, v)
	for from := 0; from < k.Tokens; from += longestPiece {
		if err := ctx.Err(); err != nil {
			return err
		}
		to := min(from+longestPiece, k.Tokens)
		next.state.push(k.Slice(from, to), v.Slice(from, to))
	}
	c.state = next.state
	return nil
}

// draft returns a copy that can take k and v without changing c.
func (c *QuantizedCache[T]) draft(k, v Tensor[T]) QuantizedCache[T] {
	next := *c
	if s := &next.state; s.seen > 0 {
		s.heads = slices.Clone(s.heads)
	} else {
		*s = quantizedState[T]{shape: shape{0, k.Heads, k.Width, v.Width}, packing: c.packing()}
		s.heads = slices.Repeat([]packedHead[T]{s.emptyHead()}, k.Heads)
		if c.Layout.rotated() {
			rng := parallel.NewSeed(c.Src).Stream(0)
			s.keyRotation, s.valueRotation = newRotation[T](k.Width, rng), newRotation[T](v.Width, rng)
		}
	}
	return next
}

func (s *quantizedState[T]) emptyHead() packedHead[T] {
	h := packedHead[T]{
		keys:     packedRows[T]{width: s.shape.keyWidth, bits: s.keyBits, group: s.group},
		values:   packedRows[T]{width: s.shape.valueWidth, bits: s.valueBits, group: s.group},
		heldKeys: HeadsFirst(1, 0, s.shape.keyWidth, []T{}), heldValues: HeadsFirst(1, 0, s.shape.valueWidth, []T{}),
	}
	if s.layout == KeysPerChannel {
		h.byChannel, h.keys.width, h.keys.group = true, channelBlock, channelBlock
	}
	return h
}

// waiting reports whether all tokens are held exact, for want of a mean.
func (s *quantizedState[T]) waiting() bool { return s.layout.centered() && s.seen < centeringTokens }

// longestPiece is how many tokens are packed between looks at the context.
const longestPiece = 512

// untilRepacking returns how many tokens can be pushed so that none but the
// first causes held ones to be packed.
func (s *quantizedState[T]) untilRepacking() int {
	switch {
	case s.layout == KeysPerChannel:
		return channelBlock - (s.seen+1)%channelBlock
	case s.waiting() && s.seen < centeringTokens-1:
		return centeringTokens - 1 - s.seen
	}
	return longestPiece
}

func (s *quantizedState[T]) push(k, v Tensor[T]) {
	row := make([]T, max(k.Width, v.Width))
	for t := range k.Tokens {
		for i := range s.heads {
			s.pushToken(&s.heads[i], k.row(i, t), v.row(i, t), row)
		}
		s.seen++
	}
}

func (s *quantizedState[T]) pushToken(h *packedHead[T], key, value, row []T) {
	pack := func(dst *packedRows[T], x, mean []T, r rotation[T]) {
		row := row[:copy(row, x)]
		if mean != nil {
			linalg.Axpy(-1, mean, row)
		}
		r.apply(row)
		dst.push(row)
	}
	switch {
	case h.byChannel:
		h.values.push(value)
		if h.heldKeys.push(key); h.heldKeys.Tokens == channelBlock {
			channels := transposed(h.heldKeys.matrix(0))
			for c := range channels.Rows {
				h.keys.push(channels.Row(c))
			}
			h.heldKeys.Tokens, h.heldKeys.Data = 0, nil
		}
	case s.waiting():
		h.heldKeys.push(key)
		if h.heldValues.push(value); h.heldValues.Tokens == centeringTokens {
			h.keyMean, h.valueMean = meanRow(h.heldKeys.matrix(0)), meanRow(h.heldValues.matrix(0))
			for t := range centeringTokens {
				pack(&h.keys, h.heldKeys.row(0, t), h.keyMean, s.keyRotation)
				pack(&h.values, h.heldValues.row(0, t), h.valueMean, s.valueRotation)
			}
			h.heldKeys.Tokens, h.heldKeys.Data, h.heldValues.Tokens, h.heldValues.Data = 0, nil, 0, nil
		}
	default:
		pack(&h.keys, key, h.keyMean, s.keyRotation)
		pack(&h.values, value, h.valueMean, s.valueRotation)
	}
}

func meanRow[T Float](m linalg.Matrix[T]) []T {
	mean := make([]T, m.Cols)
	for i := range m.Rows {
		linalg.Axpy(1/T(m.Rows), m.Row(i), mean)
	}
	return mean
}

// attend rotates the queries instead of unrotating every key, ignores the keys'
// mean, which a softmax cancels, and restores the values once, in the output.
func (c *QuantizedCache[T]) attend(ctx context.Context, dst, q Tensor[T], causal bool) error {
	s := &c.state
	if s.layout.rotated() && !s.waiting() {
		rotated := HeadsFirst[T](q.Heads, q.Tokens, q.Width, nil)
		copyTensor(rotated, q)
		for row := range slices.Chunk(rotated.Data, q.Width) {
			s.keyRotation.apply(row)
		}
		q = rotated
	}
	p := newPass(dst, q, scaleOr(c.Scale, q.Width), c.Workers)
	defer p.release()
	p.causal, p.first = causal, int64(s.seen-q.Tokens)
	for i := range s.heads {
		keys, values := linalg.Matrix[T]{Rows: s.seen, Cols: q.Width}, linalg.Matrix[T]{Rows: s.seen, Cols: dst.Width}
		p.heads = append(p.heads, memory[T]{keys: keys, values: values, packed: &s.heads[i]})
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	for h := range dst.Heads {
		s.restore(dst.matrix(h), s.valueRotation, s.heads[h/p.group].valueMean)
	}
	return nil
}

// restore takes rows from their stored form back to the original one.
func (s *quantizedState[T]) restore(rows linalg.Matrix[T], r rotation[T], mean []T) {
	for i := 0; i < rows.Rows && !s.waiting(); i++ {
		if r.undo(rows.Row(i)); mean != nil {
			linalg.Axpy(1, mean, rows.Row(i))
		}
	}
}

// Tensors returns the keys and values as the cache remembers them, in new memory.
func (c *QuantizedCache[T]) Tensors() (k, v Tensor[T]) {
	s := option.OrZero(c).state
	if s.seen == 0 {
		return k, v
	}
	k = HeadsFirst(len(s.heads), s.seen, s.shape.keyWidth, make([]T, len(s.heads)*s.seen*s.shape.keyWidth))
	v = HeadsFirst(len(s.heads), s.seen, s.shape.valueWidth, make([]T, len(s.heads)*s.seen*s.shape.valueWidth))
	for i, h := range s.heads {
		h.unpack(k.matrix(i), v.matrix(i), 0)
		s.restore(k.matrix(i), s.keyRotation, h.keyMean)
		s.restore(v.matrix(i), s.valueRotation, h.valueMean)
	}
	return k, v
}

// Seen implements [Cache].
func (c *QuantizedCache[T]) Seen() int64 { return int64(option.OrZero(c).state.seen) }

// Bytes implements [Cache]. It counts the offsets, steps, means, signs and held tokens too.
func (c *QuantizedCache[T]) Bytes() int64 {
	s := option.OrZero(c).state
	bytes := 2 * (bytesOf(s.keyRotation.signs) + bytesOf(s.valueRotation.signs))
	for _, h := range s.heads {
		bytes += h.bytes()
	}
	return bytes
}
