package attention

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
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
func (r Rule) String() string { return enumName(r, "delta", "accumulate") }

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
	o := orZero(opts)
	if err := cmp.Or(checkCall(dst, q, k, v), q.checkShape("q", q.Heads, k.Tokens, q.Width), state.checkShape("state", k.Heads, k.Width, v.Width)); err != nil {
		return err
	}
	if err := cmp.Or(o.check(k), checkApart(dst, "state", state), state.checkFinite("state")); err != nil {
		return err
	}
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
	if err := run.all(ctx); err != nil {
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

// A linearRun works on a copy of the state, which is kept only if all goes well.
type linearRun[T Float] struct {
	dst, state, q, k, v Tensor[T]
	opts                LinearOptions[T]
	scale               T
	states              []T
}

var linearPools, chunkPools pools

func (r *linearRun[T]) all(ctx context.Context) error {
	const parallelWork = 1 << 18
	workers := r.opts.Workers
	if r.k.Tokens < parallelWork/len(r.states) {
		workers = 1
	}
	if r.opts.Progress != nil || parallel.Workers(workers, r.k.Heads) > 1 {
		loop := parallel.Loop{Workers: workers, Stage: "attend", Progress: r.opts.Progress}
		return loop.Run(ctx, r.k.Heads, func(_, h int) error { return r.head(ctx, h) })
	}
	for h := range r.k.Heads {
		if err := r.head(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

func (r *linearRun[T]) head(ctx context.Context, h int) error {
	pool := poolOf[T](&chunkPools)
	c := borrow[chunk[T]](pool)
	defer pool.Put(c)
	length, state, group := cmp.Or(r.opts.Chunk, 64), r.state.matrix(h), r.q.Heads/r.k.Heads
	for from := 0; from < r.k.Tokens; from += length {
		if err := ctx.Err(); err != nil {
			return err
		}
		tokens := min(length, r.k.Tokens-from)
		if err := r.load(c, h, from, tokens); err != nil {
			return err
		}
		outputs := c.run(state, r.opts.Rule)
		for i := range outputs.Rows {
			out := r.dst.row(h*group+i/tokens, from+i%tokens)
			if linalg.Scale(out, r.scale, outputs.Row(i)); !linalg.AllFinite(out) {
				return check.Errorf(pkg, quoin.ErrNotFinite, "the output of head %d overflows near token %d", h*group+i/tokens, from+i%tokens)
			}
		}
	}
	return r.state.heads(h, h+1).checkFinite("the new state")
}

// load checks some tokens of a KV head, and copies them to c.
func (r *linearRun[T]) load(c *chunk[T], h, from, tokens int) error {
	o, group := &r.opts, r.q.Heads/r.k.Heads
	c.reshape(tokens, group, r.k.Width, r.v.Width, max(o.Decay.Width, 1))
	for i := range tokens {
		t := from + i
		linalg.Fill(c.decays.Row(i), 1)
		if o.Padding != nil && o.Padding[t] {
			for g := range group + 1 {
				clear(c.inputs.Row(g*tokens + i))
			}
			clear(c.values.Row(i))
			c.strengths[i] = 0
			continue
		}
		if err := loadRow(c.values.Row(i), "v", r.v, h, t, false); err != nil {
			return err
		}
		if err := loadRow(c.inputs.Row(i), "k", r.k, h, t, o.Normalize); err != nil {
			return err
		}
		for g := range group {
			if err := loadRow(c.inputs.Row((g+1)*tokens+i), "q", r.q, h*group+g, t, o.Normalize); err != nil {
				return err
			}
		}
		if c.strengths[i] = 1; o.Strength.Heads > 0 {
			c.strengths[i] = o.Strength.row(h, t)[0]
		}
		if o.Decay.Heads > 0 {
			copy(c.decays.Row(i), o.Decay.row(h, t))
		}
		if err := checkGates(h, t, c.decays.Row(i), c.strengths[i], c.inputs.Row(i), o.Rule); err != nil {
			return err
		}
	}
	return nil
}

func loadRow[T Float](dst []T, name string, x Tensor[T], h, t int, unit bool) error {
	row := x.row(h, t)
	if !unit {
		copy(dst, row)
	} else if !normalize(dst, row) {
		return cmp.Or(checkFiniteRow(name, h, t, row), check.Errorf(pkg, quoin.ErrNotFinite, "the norm of %s[%d][%d] overflows", name, h, t))
	}
	return checkFiniteRow(name, h, t, row)
}

func checkGates[T Float](h, t int, decays []T, strength T, key []T, rule Rule) error {
	for c, decay := range decays {
		if !(0 <= decay && decay <= 1) {
			return cmp.Or(checkFiniteRow("Decay", h, t, decays), check.Errorf(pkg, quoin.ErrOutOfRange, "Decay[%d][%d][%d] is %v, want 0 to 1", h, t, c, decay))
		}
	}
	if !check.IsFinite(strength) {
		return check.Errorf(pkg, quoin.ErrNotFinite, "Strength[%d][%d] is %v, want a finite number", h, t, strength)
	}
	if strength < 0 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Strength[%d][%d] is %v, want >= 0", h, t, strength)
	}
	if gain := strength * linalg.Dot(key, key); rule == Delta && gain > 2+1e-6 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "strength × |k[%d][%d]|² is %v, want <= 2 for the delta rule; try Normalize", h, t, gain)
	}
	return nil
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
