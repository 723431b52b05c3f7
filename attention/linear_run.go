package attention

import (
	"cmp"
	"context"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A linearRun works on a copy of the state, which is kept only if all goes well.
type linearRun[T Float] struct {
	dst, state, q, k, v Tensor[T]
	opts                LinearOptions[T] // with Chunk set
	scale               T
	shared              bool // all workers take one head at a time
	states              []T
}

var linearPools, chunkPools pools

func (r *linearRun[T]) all(ctx context.Context) error {
	const parallelWork = 1 << 18
	workers, chunks := r.opts.Workers, ceilDiv(r.k.Tokens, r.opts.Chunk)
	if r.k.Tokens < parallelWork/len(r.states) {
		workers = 1
	}
	if r.shared = r.opts.Chunk > 1 && parallel.Workers(workers, chunks) > r.k.Heads; r.shared {
		workers = 1
	}
	if r.opts.Progress != nil || parallel.Workers(workers, r.k.Heads) > 1 {
		loop := parallel.Loop{Workers: workers, Stage: "attend", Progress: r.opts.Progress}
		return loop.Run(ctx, r.k.Heads, func(_, h int) error { return r.runHead(ctx, h) })
	}
	for h := range r.k.Heads {
		if err := r.runHead(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

func (r *linearRun[T]) runHead(ctx context.Context, h int) error {
	if r.shared {
		return r.shareHead(ctx, h)
	}
	pool := poolOf[T](&chunkPools)
	c := borrow[chunk[T]](pool)
	defer pool.Put(c)
	for from := 0; from < r.k.Tokens; from += r.opts.Chunk {
		if err := cmp.Or(ctx.Err(), r.load(c, h, from)); err != nil {
			return err
		}
		if err := r.apply(c, h, from, 0, r.v.Width); err != nil {
			return err
		}
	}
	return nil
}

// shareHead is runHead for more workers than heads. Each round advances the
// columns of the state, which are independent, through one batch of chunks while
// it prepares the next.
func (r *linearRun[T]) shareHead(ctx context.Context, h int) error {
	const batch = 16
	pool, length, width := poolOf[T](&chunkPools), r.opts.Chunk, linalg.PanelWidth[T]()
	chunks, panels := ceilDiv(r.k.Tokens, length), ceilDiv(r.v.Width, width)
	ring := make([]*chunk[T], min(2*batch, chunks))
	for i := range ring {
		ring[i] = borrow[chunk[T]](pool)
		defer pool.Put(ring[i])
	}
	for next := 0; next < chunks+batch; next += batch {
		err := parallel.For(ctx, r.opts.Workers, panels+min(max(chunks-next, 0), batch), func(_, item int) (err error) {
			if item >= panels {
				i := next + item - panels
				return r.load(ring[i%len(ring)], h, i*length)
			}
			for i := max(next-batch, 0); i < min(next, chunks) && err == nil; i++ {
				err = r.apply(ring[i%len(ring)], h, i*length, item*width, min((item+1)*width, r.v.Width))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// apply runs a prepared chunk on the columns [left, right) of the state and the output.
func (r *linearRun[T]) apply(c *chunk[T], h, from, left, right int) error {
	state, group := r.state.matrix(h).Slice(0, r.k.Width, left, right), r.q.Heads/r.k.Heads
	updates := c.values.Slice(0, c.values.Rows, left, right)
	c.beforeReading(state, updates, r.opts.Rule)
	for g := range group {
		out := r.dst.matrix(h*group+g).Slice(from, from+updates.Rows, left, right)
		c.read(out, state, updates, g, r.scale)
		for i := range out.Rows {
			if !linalg.AllFinite(out.Row(i)) {
				return check.Errorf(pkg, quoin.ErrNotFinite, "the output of head %d overflows near token %d", h*group+g, from+i)
			}
		}
	}
	c.afterReading(state, updates)
	return nil
}

// load checks a chunk of a KV head, copies it to c and prepares it.
func (r *linearRun[T]) load(c *chunk[T], h, from int) error {
	o, group, tokens := &r.opts, r.q.Heads/r.k.Heads, min(r.opts.Chunk, r.k.Tokens-from)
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
	c.prepare(o.Rule)
	return nil
}

func loadRow[T Float](dst []T, name string, x Tensor[T], h, t int, unit bool) error {
	row := x.row(h, t)
	if !unit {
		copy(dst, row)
		return checkFiniteRow(name, h, t, row)
	}
	if !normalize(dst, row) {
		return cmp.Or(checkFiniteRow(name, h, t, row), check.Errorf(pkg, quoin.ErrNotFinite, "the norm of %s[%d][%d] overflows", name, h, t))
	}
	return nil
}

func checkGates[T Float](h, t int, decays []T, strength T, key []T, rule Rule) error {
	for c, decay := range decays {
		if decay < 0 || decay > 1 || !check.IsFinite(decay) {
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
