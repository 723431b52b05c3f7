package attention

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// An ExactCache is the [Cache] that keeps every key and value, up to 2³¹−1
// numbers of each. Its zero value is ready to use. With one worker, a step
// allocates only when the cache outgrows its storage.
type ExactCache[T Float] struct {
	// Scale and Window are as in [ExactOptions]. Tokens outside the window cost no
	// time, but are kept, so that Truncate can return to them.
	Scale  *float64
	Window int64

	// Capacity is the number of tokens to make room for at once.
	Capacity int

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far a step has come.
	Progress func(quoin.Progress)

	keys, values Tensor[T] // heads first, with room after each head
}

func (c *ExactCache[T]) check() error {
	if c == nil {
		return check.NotNil(pkg, "cache", c)
	}
	return cmp.Or(checkBoundedScale("Scale", c.Scale), check.NonNegative(pkg, "Window", c.Window),
		check.NonNegative(pkg, "Capacity", c.Capacity), check.NonNegative(pkg, "Workers", c.Workers))
}

func (c *ExactCache[T]) shape() shape {
	return shape{kvHeads: c.keys.Heads, keyWidth: c.keys.Width, valueWidth: c.values.Width}
}

// Step implements [Cache].
func (c *ExactCache[T]) Step(ctx context.Context, dst, q, k, v Tensor[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return err
	}
	if _, err := checkStep(c.shape(), dst, q, k, v); err != nil || k.Tokens == 0 {
		return err
	}
	keys, values, err := c.extended(k, v)
	if err != nil {
		return err
	}
	opts := ExactOptions{Scale: c.Scale, Causal: true, Window: c.Window, Workers: c.Workers, Progress: c.Progress}
	if err := Exact(ctx, dst, q, keys, values, &opts); err != nil {
		return err
	}
	c.keys, c.values = keys, values
	return nil
}

// Append stores keys and values whose outputs are not needed.
func (c *ExactCache[T]) Append(ctx context.Context, k, v Tensor[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return err
	}
	if err := checkAppend(c.shape(), k, v); err != nil || k.Tokens == 0 {
		return err
	}
	keys, values, err := c.extended(k, v)
	if err == nil {
		c.keys, c.values = keys, values
	}
	return err
}

// extended writes k and v after the stored tokens, and leaves it to the caller
// to count them.
func (c *ExactCache[T]) extended(k, v Tensor[T]) (keys, values Tensor[T], err error) {
	tokens, width := c.keys.Tokens+k.Tokens, max(k.Width, v.Width)
	if err := check.Limit(pkg, "heads × tokens × width", math.MaxInt32, k.Heads, max(tokens, c.Capacity), width); err != nil {
		return keys, values, err
	}
	room := c.Capacity
	if tokens > room {
		room = tokens + min(tokens/2+16, math.MaxInt32/k.Heads/width-tokens)
	}
	return appendTokens(c.keys, k, room), appendTokens(c.values, v, room), nil
}

// appendTokens moves x to storage for room tokens if the added ones do not fit.
func appendTokens[T Float](x, added Tensor[T], room int) Tensor[T] {
	before, after := x.Tokens, x.Tokens+added.Tokens
	if after*added.Width > x.HeadStride {
		grown := HeadsFirst(added.Heads, room, added.Width, linalg.Aligned[T](added.Heads*room*added.Width))
		for h := range x.Heads {
			linalg.Copy(grown.matrix(h).RowRange(0, before), x.matrix(h))
		}
		x = grown
	}
	x.Tokens = after
	for h := range x.Heads {
		linalg.Copy(x.matrix(h).RowRange(before, after), added.matrix(h))
	}
	return x
}

// Seen implements [Cache].
func (c *ExactCache[T]) Seen() int64 { return int64(option.OrZero(c).keys.Tokens) }

// Bytes implements [Cache].
func (c *ExactCache[T]) Bytes() int64 {
	k, v := c.Tensors()
	return int64(k.Heads) * int64(k.Tokens) * int64((k.Width+v.Width)*sizeOf[T]())
}

// Tensors views the stored keys and values, until the cache next changes.
func (c *ExactCache[T]) Tensors() (k, v Tensor[T]) {
	return option.OrZero(c).keys, option.OrZero(c).values
}

// Truncate forgets all but the first tokens, as after a rejected draft.
func (c *ExactCache[T]) Truncate(tokens int64) error {
	if err := cmp.Or(c.check(), check.Within(pkg, "tokens", tokens, 0, c.Seen())); err != nil {
		return err
	}
	c.keys.Tokens, c.values.Tokens = int(tokens), int(tokens)
	return nil
}

// Reset forgets the tokens and their shape. Truncate(0) keeps the storage instead.
func (c *ExactCache[T]) Reset() {
	if c != nil {
		c.keys, c.values = Tensor[T]{}, Tensor[T]{}
	}
}

// Clone returns a cache that goes on independently, as for a branch of a search.
func (c *ExactCache[T]) Clone() *ExactCache[T] {
	if c == nil {
		return nil
	}
	clone := *c
	if clone.Reset(); c.keys.Tokens > 0 {
		clone.keys = appendTokens(clone.keys, c.keys, c.keys.HeadStride/c.keys.Width)
		clone.values = appendTokens(clone.values, c.values, c.values.HeadStride/c.values.Width)
	}
	return &clone
}

const exactCacheKind = "attention.ExactCache"

// MarshalBinary stores the cache. Capacity is not stored.
func (c *ExactCache[T]) MarshalBinary() ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w := newWriter[T](exactCacheKind)
	writeOptional(w, c.Scale)
	w.Int64(c.Window)
	if w.Bool(c.Seen() > 0); c.Seen() > 0 {
		writeTensor(w, c.keys)
		writeTensor(w, c.values)
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces c by a stored cache of the same element type.
func (c *ExactCache[T]) UnmarshalBinary(data []byte) error {
	return restore[T](c, exactCacheKind, data, func(r *codec.Reader) (*ExactCache[T], error) {
		stored := &ExactCache[T]{Scale: readOptional(r), Window: r.Int64(), Capacity: c.Capacity, Workers: c.Workers, Progress: c.Progress}
		if !r.Bool() {
			return stored, stored.check()
		}
		stored.keys, stored.values = readTensor[T](r), readTensor[T](r)
		return stored, cmp.Or(stored.check(), checkAppend(shape{}, stored.keys, stored.values))
	})
}
