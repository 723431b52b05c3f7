package attention

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// A Rule is how a pair is written to a linear-attention state S.
type Rule int

// Each adds k uᵀ to S, with a strength β.
const (
	// Delta corrects what S answers to k: u = β(v − Sᵀk).
	Delta Rule = iota

	// Accumulate only adds: u = βv.
	Accumulate
)

// String returns "delta" or "accumulate".
func (r Rule) String() string { return option.Name(r, "delta", "accumulate") }

// LinearOptions are the gates and settings of [Linear].
type LinearOptions[T Float] struct {
	// Rule is how the state is written. The default is Delta.
	Rule Rule

	// Decay is α in [0, 1], itself and not its logarithm, with the heads and tokens
	// of k. Its width is 1, or that of k for a decay per channel. Unset, α is 1.
	Decay Tensor[T]

	// Strength is β ≥ 0, with the heads and tokens of k and width 1. Unset, β is 1.
	// The delta rule needs β|k|² ≤ 2, beyond which the state would blow up.
	Strength Tensor[T]

	// Normalize scales each query and key to unit length.
	Normalize bool

	// Padding marks tokens to skip, whatever they hold. Their output is 0.
	Padding []bool

	// Chunk is the number of tokens that are done together, by matrix products.
	// 0 means 64, 1 is the plain recurrence, and 1024 is the most. It changes the
	// result only by rounding.
	Chunk int

	// Scale multiplies the output. Nil means 1/√width.
	Scale *float64

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far the call has come.
	Progress func(quoin.Progress)
}

// Linear runs gated linear attention, as flash-linear-attention defines it. For
// each token it decays the state, writes the pair and then reads:
//
//	S ← diag(α) S,   S ← S + k uᵀ,   dst = scale · Sᵀq
//
// state holds S for each head of k: it has k.Width tokens of width v.Width, and
// starts as zeros. Linear updates it in place if it succeeds, so a sequence can
// be fed in any pieces. The other shapes are as for [Exact], with a query for
// each key. With one worker, Linear does not allocate. If opts is nil, defaults
// are used.
func Linear[T Float](ctx context.Context, dst, state, q, k, v Tensor[T], opts *LinearOptions[T]) error {
	if err := check.Context(ctx, pkg); err != nil {
		return err
	}
	o := option.OrZero(opts)
	if err := cmp.Or(checkCall(dst, q, k, v), q.checkShape("q", q.Heads, k.Tokens, q.Width), state.checkShape("state", k.Heads, k.Width, v.Width)); err != nil {
		return err
	}
	if err := cmp.Or(o.check(k), checkApart(dst, "state", state), state.checkFinite("state")); err != nil {
		return err
	}
	o.Chunk = cmp.Or(o.Chunk, 64)
	pool := poolOf[T](&linearPools)
	run := borrow[linearRun[T]](pool)
	defer func() {
		*run = linearRun[T]{states: run.states}
		pool.Put(run)
	}()
	run.dst, run.q, run.k, run.v, run.opts, run.scale = dst, q, k, v, o, T(scaleOr(o.Scale, k.Width))
	run.state = HeadsFirst(k.Heads, k.Width, v.Width, resize(&run.states, k.Heads*k.Width*v.Width))
	for h := range k.Heads {
		linalg.Copy(run.state.matrix(h), state.matrix(h))
	}
	if err := cmp.Or(run.all(ctx), run.state.checkFinite("the new state")); err != nil {
		return err
	}
	for h := range k.Heads {
		linalg.Copy(state.matrix(h), run.state.matrix(h))
	}
	return nil
}

func (o *LinearOptions[T]) check(k Tensor[T]) error {
	if width := o.Decay.Width; !o.Decay.unset() {
		if width != 1 {
			width = k.Width
		}
		if err := o.Decay.checkShape("Decay", k.Heads, k.Tokens, width); err != nil {
			return err
		}
	}
	if !o.Strength.unset() {
		if err := o.Strength.checkShape("Strength", k.Heads, k.Tokens, 1); err != nil {
			return err
		}
	}
	return cmp.Or(checkEnum("Rule", o.Rule, Accumulate), checkOptional("Padding", o.Padding, k.Tokens),
		check.Within(pkg, "Chunk", o.Chunk, 0, 1024), checkBoundedScale("Scale", o.Scale), check.NonNegative(pkg, "Workers", o.Workers))
}

// normalize sets dst to x at unit length, and reports whether x had a finite one.
func normalize[T Float](dst, x []T) bool {
	square := float64(linalg.Dot(x, x))
	linalg.Scale(dst, T(1/math.Sqrt(square+1e-12)), x)
	return check.IsFinite(square)
}

// writeState decays a state and writes one pair to it. It overwrites value.
func writeState[T Float](state linalg.Matrix[T], key, value []T, rule Rule, decay, strength T) {
	update := linalg.RowMajor(1, len(value), value)
	if rule == Delta {
		linalg.GemmInPlace(-decay, linalg.RowMajor(1, len(key), key), state, 1, update)
	}
	linalg.GemmInPlace(strength, linalg.RowMajor(len(key), 1, key), update, decay, state)
}
