package attention

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// A Layer is grouped-query attention with its projections. Its weights are
// matrices, that is tensors with one head, and act on the right: q = x·Query.
// Its methods are safe for concurrent use, each with its own cache.
type Layer[T Float] struct {
	// Heads is the number of query heads, a multiple of KVHeads.
	Heads, KVHeads int

	// Query, Key and Value have a row for each coordinate of the input, and the
	// columns of one head after another. Output takes the joined heads to the output.
	Query, Key, Value, Output Tensor[T]

	// The biases may be nil.
	QueryBias, KeyBias, ValueBias, OutputBias []T

	// QueryGain and KeyGain, if not nil, turn on an RMSNorm of each head, with
	// these gains and an ε of 10⁻⁶.
	QueryGain, KeyGain []T

	// RoPE, if not nil, is applied after the norms, with the first token at Offset.
	RoPE   *RoPE
	Offset int64

	// Workers limits the goroutines of the projections. 0 is GOMAXPROCS.
	// It never changes the result.
	Workers int
}

// Forward runs the layer on a whole sequence. x and dst are matrices with a row
// for each token. opts go to [Exact], so nil means no mask.
func (l *Layer[T]) Forward(ctx context.Context, dst, x Tensor[T], opts *ExactOptions) error {
	if err := check.Context(ctx, pkg); err != nil {
		return err
	}
	return layerCall[T]{layer: l, opts: opts}.run(ctx, dst, x)
}

// Step runs the layer causally on the tokens that follow those in the cache. If
// it fails, the cache is as it was. So once the cache has taken the tokens, Step
// finishes even if ctx is cancelled.
func (l *Layer[T]) Step(ctx context.Context, dst, x Tensor[T], cache Cache[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), check.NotNil(pkg, "cache", cache)); err != nil {
		return err
	}
	return layerCall[T]{layer: l, cache: cache}.run(ctx, dst, x)
}

// check takes the number of columns that Query must have, given the width of a key.
func (l *Layer[T]) check(queryColumns func(keyWidth int) int) error {
	if err := cmp.Or(check.Within(pkg, "KVHeads", l.KVHeads, 1, maxEmptySize), check.Within(pkg, "Heads", l.Heads, 1, maxEmptySize),
		l.Key.checkShape("Key", 1, l.Key.Tokens, l.Key.Width), check.NotEmpty(pkg, "Key", l.Key.Tokens),
		l.Value.checkShape("Value", 1, l.Key.Tokens, l.Value.Width), check.NonNegative(pkg, "Workers", l.Workers)); err != nil {
		return err
	}
	if l.Heads%l.KVHeads != 0 || l.Key.Width%l.KVHeads != 0 || l.Value.Width%l.KVHeads != 0 {
		return check.Errorf(pkg, quoin.ErrShape, "Heads is %d, and Key and Value have %d and %d columns, want multiples of KVHeads, %d",
			l.Heads, l.Key.Width, l.Value.Width, l.KVHeads)
	}
	keyWidth, valueWidth := l.Key.Width/l.KVHeads, l.Value.Width/l.KVHeads
	if l.RoPE != nil {
		if err := l.RoPE.check(keyWidth); err != nil {
			return err
		}
	}
	if err := cmp.Or(
		l.Query.checkShape("Query", 1, l.Key.Tokens, queryColumns(keyWidth)), l.Output.checkShape("Output", 1, l.Heads*valueWidth, l.Output.Width),
		checkOptional("QueryBias", l.QueryBias, l.Query.Width), checkOptional("KeyBias", l.KeyBias, l.Key.Width),
		checkOptional("ValueBias", l.ValueBias, l.Value.Width), checkOptional("OutputBias", l.OutputBias, l.Output.Width),
		checkOptional("QueryGain", l.QueryGain, keyWidth), checkOptional("KeyGain", l.KeyGain, keyWidth),
	); err != nil {
		return err
	}
	// A fault in the other weights shows in q, k or v, before a cache has changed.
	return cmp.Or(l.Output.checkBounded("Output"), checkBoundedVector("OutputBias", l.OutputBias, maxNorm))
}

// A layerCall is one run of a [Layer] or a [VirtualLayer].
type layerCall[T Float] struct {
	layer   *Layer[T]
	virtual *VirtualLayer[T] // or nil
	cache   Cache[T]         // or nil, for a pass with opts
	opts    *ExactOptions
}

type layerSpace[T Float] struct{ physical, queries, keys, values, outputs, mixed []T }

var layerPools pools

func (c layerCall[T]) check(dst, x Tensor[T]) error {
	l := c.layer
	if l == nil {
		return check.NotNil(pkg, "layer", l)
	}
	if c.virtual != nil {
		if err := c.virtual.check(); err != nil {
			return err
		}
	} else if err := l.check(func(keyWidth int) int { return l.Heads * keyWidth }); err != nil {
		return err
	}
	if err := cmp.Or(x.checkShape("x", 1, x.Tokens, l.Key.Tokens), dst.checkShape("dst", 1, x.Tokens, l.Output.Width)); err != nil {
		return err
	}
	return cmp.Or(x.checkFinite("x"),
		check.Limit(pkg, "tokens × Heads × width", math.MaxInt32, x.Tokens, l.Heads, max(l.Key.Width, l.Value.Width)/l.KVHeads))
}

func (c layerCall[T]) run(ctx context.Context, dst, x Tensor[T]) error {
	if err := c.check(dst, x); err != nil || x.Tokens == 0 {
		return err
	}
	pool := poolOf[T](&layerPools)
	space := borrow[layerSpace[T]](pool)
	defer pool.Put(space)
	l, tokens := c.layer, x.Tokens
	heads := func(buffer *[]T, count, width int) Tensor[T] {
		return TokensFirst(tokens, count, width, resize(buffer, tokens*count*width))
	}
	k, v := heads(&space.keys, l.KVHeads, l.Key.Width/l.KVHeads), heads(&space.values, l.KVHeads, l.Value.Width/l.KVHeads)
	q, out := heads(&space.queries, l.Heads, k.Width), heads(&space.outputs, l.Heads, v.Width)
	projected := q
	if c.virtual != nil {
		projected = heads(&space.physical, l.Heads/l.KVHeads, c.virtual.Premix.Tokens)
	}
	if err := cmp.Or(l.project(ctx, joined(projected), x.matrix(0), l.Query, l.QueryBias),
		l.project(ctx, joined(k), x.matrix(0), l.Key, l.KeyBias), l.project(ctx, joined(v), x.matrix(0), l.Value, l.ValueBias)); err != nil {
		return err
	}
	if c.virtual != nil {
		c.virtual.premix(q, projected)
	}
	first := float64(l.Offset)
	if c.cache != nil {
		first += float64(c.cache.Seen())
	}
	if err := cmp.Or(l.prepare("q", q, l.QueryGain, first), l.prepare("k", k, l.KeyGain, first), v.checkBounded("v")); err != nil {
		return err
	}

	if c.cache == nil {
		if err := Exact(ctx, out, q, k, v, c.opts); err != nil {
			return err
		}
	} else {
		if err := c.cache.Step(ctx, out, q, k, v); err != nil {
			return err
		}
		ctx = context.Background()
	}
	if c.virtual != nil {
		c.virtual.postmix(out, &space.mixed)
	}
	return cmp.Or(l.project(ctx, dst.matrix(0), joined(out), l.Output, l.OutputBias), dst.checkFinite("the output"))
}

// joined views a dense, tokens-first tensor with each token's heads as one row.
func joined[T Float](x Tensor[T]) linalg.Matrix[T] {
	return linalg.RowMajor(x.Tokens, x.Heads*x.Width, x.Data)
}

func (l *Layer[T]) project(ctx context.Context, dst, x linalg.Matrix[T], weights Tensor[T], bias []T) error {
	const strip = 96 // tokens between looks at the context
	for top := 0; top < x.Rows && ctx.Err() == nil; top += strip {
		bottom := min(top+strip, x.Rows)
		linalg.Gemm(1, x.RowRange(top, bottom), weights.matrix(0), 0, dst.RowRange(top, bottom), l.Workers)
		for t := top; t < bottom && bias != nil; t++ {
			linalg.Axpy(1, bias, dst.Row(t))
		}
	}
	return ctx.Err()
}

// prepare applies the norm and the rotation to projected queries or keys.
func (l *Layer[T]) prepare(name string, x Tensor[T], gain []T, first float64) error {
	if err := x.checkBounded(name); err != nil {
		return err
	}
	for i := 0; i < x.Heads*x.Tokens && gain != nil; i++ {
		row := x.row(i%x.Heads, i/x.Heads)
		linalg.Scale(row, T(1/math.Sqrt(float64(linalg.Dot(row, row))/float64(len(row))+1e-6)), row)
		linalg.Mul(row, row, gain)
	}
	if l.RoPE != nil {
		rotate(x, first, l.RoPE)
	}
	return nil
}
