package attention

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A CompressedCache is the [Cache] that holds a [Coreset] of the past. New tokens
// are stored exactly, and after a step that brings a head to Budget+Chunk
// entries, it is reduced to at most Budget. So a prompt given as one step attends
// exactly, and is then compressed once.
//
// The coreset is fitted to probes: recent queries, moved by RoPE to the positions
// where later ones will be. That needs no rule about sinks or windows. The method
// is our own, and has been measured only on a small model. The recent queries
// count in Bytes, so a small cache saves time before it saves memory.
//
// With one worker, a step that does not reduce soon stops allocating.
type CompressedCache[T Float] struct {
	// Budget is the number of entries that each KV head keeps. It must be set.
	Budget int

	// Chunk is the number of tokens between reductions. 0 means 16. It and Budget
	// may change between steps: raise it after a prompt to compress only that.
	Chunk int

	// Method is how entries are chosen: any but Herding and Halving. The default is Refit.
	Method Method

	// RoPE is the rotary embedding that q and k have had, or nil if the model has
	// none. Leaving it out for a model that has one makes the error many times larger.
	RoPE *RoPE

	// History is the number of recent tokens whose queries are kept as probes.
	// 0 means 128. A longer step is fitted to its own queries.
	History int

	// Horizon is the number of tokens expected after such a step. 0 means 128.
	Horizon int

	// QueryNorm, if not nil, makes Refit and Subset keep no probes, and fit to all
	// queries up to that norm. The error is much larger.
	QueryNorm *float64

	// Recent is the number of newest tokens that Refit, Subset, Uniform and
	// TopAttention keep exactly. 0 means none if there are probes, and otherwise
	// 16 or half the budget, whichever is less.
	Recent int

	// Scale multiplies each inner product. Nil means 1/√width.
	Scale *float64

	// Src drives Uniform. The first step draws from it once. Nil means a fresh source.
	Src rand.Source

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far a step has come.
	Progress func(quoin.Progress)

	state compressedState[T]
}

type compressedState[T Float] struct {
	shape
	method Method
	seed   parallel.Seed
	seen   int64
	load   int // entries of a head, had every reduction used its whole budget
	kept   []*Coreset[T]
	ring   queryRing[T]

	// For HeavyHitters, each entry's attention so far, and that with the current step.
	received, receiving [][]float64

	lse []float64 // of the current step
}

const (
	defaultHistory = 128
	observedTokens = 16
	maxCount       = 1 << 24 // of any setting that counts tokens
)

func (c *CompressedCache[T]) check() error {
	if c == nil {
		return check.NotNil(pkg, "cache", c)
	}
	if c.Method == Herding || c.Method == Halving {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Method is %v, which cannot reduce weighted entries", c.Method)
	}
	if s := &c.state; s.seen > 0 && (s.method != c.Method || s.ring.capacity != c.ringCapacity()) {
		return errChanged("Method, History and whether QueryNorm is set")
	}
	return cmp.Or(
		check.Within(pkg, "Budget", c.Budget, 1, maxCount), check.Within(pkg, "Chunk", c.Chunk, 0, maxCount),
		check.Within(pkg, "History", c.History, 0, maxCount), check.NonNegative(pkg, "Horizon", c.Horizon),
		check.Within(pkg, "Recent", c.Recent, 0, c.Budget), check.NonNegative(pkg, "Workers", c.Workers),
		checkEnum("Method", c.Method, ObservationWindow), checkQueryNorm(c.QueryNorm), checkBoundedScale("Scale", c.Scale))
}

func (c *CompressedCache[T]) chunk() int { return cmp.Or(c.Chunk, 16) }

func (c *CompressedCache[T]) usesProbes() bool {
	return c.Method == TopAttention || c.Method <= Subset && c.QueryNorm == nil
}

func (c *CompressedCache[T]) ringCapacity() int {
	switch {
	case c.usesProbes():
		return cmp.Or(c.History, defaultHistory)
	case c.Method == ObservationWindow:
		return observedTokens
	}
	return 0
}

// Step implements [Cache].
func (c *CompressedCache[T]) Step(ctx context.Context, dst, q, k, v Tensor[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return err
	}
	s := &c.state
	stepShape, err := checkStep(s.shape, dst, q, k, v)
	if err == nil && c.RoPE != nil {
		err = c.RoPE.check(k.Width)
	}
	if err != nil || k.Tokens == 0 {
		return err
	}
	reducing := s.load+k.Tokens >= c.Budget+c.chunk()
	if reducing && c.usesProbes() {
		probes := stepShape.group() * c.probeTokens(stepShape, k.Tokens)
		if err := check.Limit(pkg, "entries × (Budget + 2 × probes)", maxWorkspace, s.load+k.Tokens, c.Budget+2*probes); err != nil {
			return err
		}
	}
	if s.seen == 0 {
		c.start(stepShape)
	}
	for h, kept := range s.kept {
		for t := range k.Tokens {
			kept.push(k.row(h, t), v.row(h, t), 0, s.seen+int64(t))
		}
	}
	committed := false
	defer func() { // a callback may panic
		if !committed {
			s.undo(k.Tokens)
		}
	}()
	if err := c.attend(ctx, dst, q); err != nil {
		return err
	}
	load := s.load + k.Tokens
	if reducing {
		if err := c.reduce(ctx, q); err != nil {
			return err
		}
		load = c.Budget
	}
	committed = true
	s.ring.record(q, s.lse, s.seen)
	s.received, s.receiving = s.receiving, s.received
	s.seen, s.load = s.seen+int64(k.Tokens), load
	return nil
}

func (c *CompressedCache[T]) start(stepShape shape) {
	c.state = compressedState[T]{
		shape: stepShape, method: c.Method, ring: queryRing[T]{capacity: c.ringCapacity(), heads: stepShape.heads, width: stepShape.keyWidth},
		received: make([][]float64, stepShape.kvHeads), receiving: make([][]float64, stepShape.kvHeads),
	}
	if c.Method == Uniform {
		c.state.seed = parallel.NewSeed(c.Src)
	}
	for range stepShape.kvHeads {
		c.state.kept = append(c.state.kept, emptyCoreset[T](stepShape.keyWidth, stepShape.valueWidth))
	}
}

func (s *compressedState[T]) undo(tokens int) {
	for _, kept := range s.kept {
		kept.truncate(kept.len() - tokens)
	}
	if s.seen == 0 {
		*s = compressedState[T]{}
	}
}

func (c *CompressedCache[T]) attend(ctx context.Context, dst, q Tensor[T]) error {
	s, scale := &c.state, scaleOr(c.Scale, q.Width)
	p := newPass(dst, q, scale, c.Workers)
	defer p.release()
	p.lse, p.causal, p.first, p.progress = resize(&s.lse, q.Heads*q.Tokens), true, s.seen, c.Progress
	for _, kept := range s.kept {
		p.heads = append(p.heads, kept.memory())
	}
	if err := p.run(ctx); err != nil || c.Method != HeavyHitters {
		return err
	}
	for h, kept := range s.kept {
		totals := resize(&s.receiving[h], kept.len())
		clear(totals[copy(totals, s.received[h]):])
		if err := s.addAttention(ctx, totals, h, q, s.seen, q.Tokens, scale); err != nil {
			return err
		}
	}
	return nil
}

// Seen implements [Cache].
func (c *CompressedCache[T]) Seen() int64 { return option.OrZero(c).state.seen }

// Bytes implements [Cache]. It counts the weights, positions and probes too.
func (c *CompressedCache[T]) Bytes() int64 {
	s := option.OrZero(c).state
	bytes := bytesOf(s.ring.queries) + bytesOf(s.ring.lse)
	for h, kept := range s.kept {
		bytes += kept.bytes() + bytesOf(s.received[h])
	}
	return bytes
}

// Head returns a copy of what a KV head holds, with positions as its Indices,
// or nil if there is no such head.
func (c *CompressedCache[T]) Head(head int) *Coreset[T] {
	kept := option.OrZero(c).state.kept
	if head < 0 || head >= len(kept) {
		return nil
	}
	return union(kept[head])
}
