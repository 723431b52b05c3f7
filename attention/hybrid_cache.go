package attention

import (
	"cmp"
	"context"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

// A HybridCache is the [Cache] whose size is fixed: a few exact slots, and a
// linear-attention state that takes every token the slots let go. The slots are
// the first tokens, the latest, and for each query head the older ones that it
// has attended to most. A small fitted model predicts what share of the softmax
// the state should have, and what it should answer.
//
// The split into sinks, window and state follows "The Key to Going Linear"
// (arXiv:2607.07706). The routed slots, the read-out and its calibration are our
// own, and have been measured only on a small model.
//
// The zero value is ready to use, but until it has a Calibration it keeps no
// state and simply forgets. After the first, a step of up to 256 tokens does not
// allocate. Slots and states are limited to 2²⁸ numbers.
type HybridCache[T Float] struct {
	// Sinks is the number of first tokens that are kept. Nil means 1.
	Sinks *int

	// Window is the number of latest tokens that are kept, the current one
	// included. 0 means 47.
	Window int

	// Routed is the number of older tokens that each query head keeps. Nil means 16.
	Routed *int

	// Rule is how the state is written. The default is Delta.
	Rule Rule

	// Calibration has an element for each query head, or is nil.
	// [HybridCache.Calibrate] sets it.
	Calibration []Calibration

	// Scale multiplies each inner product. Nil means 1/√width.
	Scale *float64

	// Workers limits the goroutines of Calibrate. 0 is GOMAXPROCS.
	// It never changes the result.
	Workers int

	// Progress, if not nil, is told how far a long call has come.
	Progress func(quoin.Progress)

	state hybridState[T]
}

// slotCounts is the settings that decide the stored form.
type slotCounts struct {
	sinks, window, routed int
	rule                  Rule
	calibrated            bool
}

type hybridState[T Float] struct {
	shape
	slotCounts
	seen     int64
	shareSum float64
	near     []nearSlots[T]   // of each KV head
	pools    []routedSlots[T] // of each query head
	far      []farState       // likewise, if calibrated

	scores                   []T
	query, output            []float64
	evictedKey, evictedValue []float64
}

func (c *HybridCache[T]) counts() slotCounts {
	counts := slotCounts{1, cmp.Or(c.Window, 47), 16, c.Rule, c.Calibration != nil}
	if c.Sinks != nil {
		counts.sinks = *c.Sinks
	}
	if c.Routed != nil {
		counts.routed = *c.Routed
	}
	return counts
}

func (c *HybridCache[T]) check() error {
	if c == nil {
		return check.NotNil(pkg, "cache", c)
	}
	n := c.counts()
	if c.state.seen > 0 && n != c.state.slotCounts {
		return errChanged("Sinks, Window, Routed, Rule and whether Calibration is set")
	}
	return cmp.Or(check.Within(pkg, "Sinks", n.sinks, 0, maxCount), check.Within(pkg, "Window", n.window, 1, maxCount),
		check.Within(pkg, "Routed", n.routed, 0, maxCount), checkEnum("Rule", n.rule, Accumulate),
		checkBoundedScale("Scale", c.Scale), check.NonNegative(pkg, "Workers", c.Workers))
}

// checkFit requires settings that suit the shape.
func (c *HybridCache[T]) checkFit(s shape) error {
	n := c.counts()
	if err := check.Limit(pkg, "heads × (slots + width) × width", maxWorkspace,
		s.heads, n.sinks+n.window+n.routed+s.keyWidth, s.keyWidth+s.valueWidth); err != nil {
		return err
	}
	for h := range c.Calibration {
		if err := c.Calibration[h].check(s.keyWidth); err != nil {
			return err
		}
	}
	return checkOptional("Calibration", c.Calibration, s.heads)
}

func newHybridState[T Float](s shape, counts slotCounts) hybridState[T] {
	state := hybridState[T]{shape: s, slotCounts: counts}
	near := counts.sinks + counts.window
	for range s.kvHeads {
		state.near = append(state.near, nearSlots[T]{linalg.NewMatrix[T](near, s.keyWidth), linalg.NewMatrix[T](near, s.valueWidth)})
	}
	for range s.heads {
		state.pools = append(state.pools, routedSlots[T]{
			keys: linalg.NewMatrix[T](counts.routed, s.keyWidth), values: linalg.NewMatrix[T](counts.routed, s.valueWidth),
			scores: make([]float64, counts.routed), tokens: make([]int64, counts.routed), windowScores: make([]float64, counts.window),
		})
		if counts.calibrated {
			state.far = append(state.far, newFarState(s.keyWidth, s.valueWidth))
		}
	}
	state.makeScratch()
	return state
}

func (s *hybridState[T]) makeScratch() {
	s.scores = make([]T, s.sinks+s.window+s.routed)
	s.query, s.evictedKey = make([]float64, s.keyWidth), make([]float64, s.keyWidth)
	s.output, s.evictedValue = make([]float64, s.valueWidth), make([]float64, s.valueWidth)
}

// Step implements [Cache]. How the tokens are split into steps does not matter.
func (c *HybridCache[T]) Step(ctx context.Context, dst, q, k, v Tensor[T]) error {
	const shortStep = 256 // tokens, which take too little time to cancel
	if err := cmp.Or(check.Context(ctx, pkg), c.check()); err != nil {
		return err
	}
	stepShape, err := checkStep(c.state.shape, dst, q, k, v)
	if err != nil || k.Tokens == 0 {
		return err
	}
	if err := cmp.Or(c.checkFit(stepShape), ctx.Err()); err != nil {
		return err
	}
	next, long := c.state, k.Tokens > shortStep
	if next.seen == 0 {
		next = newHybridState[T](stepShape, c.counts())
	} else if long {
		next = next.clone()
	}
	scale := scaleOr(c.Scale, q.Width)
	for t := range k.Tokens {
		for h := range q.Heads {
			next.stepHead(h, dst.row(h, t), q.row(h, t), k.row(h/next.group(), t), v.row(h/next.group(), t), scale, c.Calibration)
		}
		if next.seen++; long {
			if err := ctx.Err(); err != nil {
				return err
			}
			option.Report(c.Progress, "attend", t+1, k.Tokens)
		}
	}
	c.state = next
	return nil
}

func (s *hybridState[T]) stepHead(h int, out, query, key, value []T, scale float64, calibration []Calibration) {
	evicted, lse := s.stepSlots(h, out, query, key, value, scale)
	if evicted < 0 || !s.calibrated {
		return
	}
	far, fit := &s.far[h], &calibration[h]
	far.write(s.evictedKey, s.evictedValue, s.rule, fit.Decay, fit.Strength)
	convert(s.query, query)
	var logit float64
	for i, feature := range far.features(s.query, scale, lse) {
		logit += fit.Share[i] * feature
	}
	share := numeric.Sigmoid(logit)
	far.read(s.output, s.query, s.rule, fit.Readout)
	for i, x := range s.output {
		out[i] = T((1-share)*float64(out[i]) + share*x)
	}
	s.shareSum += share
}

// Seen implements [Cache].
func (c *HybridCache[T]) Seen() int64 { return option.OrZero(c).state.seen }

// Bytes implements [Cache]. It does not count the Calibration, which belongs to
// the model and can be shared.
func (c *HybridCache[T]) Bytes() int64 {
	var bytes int64
	s := option.OrZero(c).state
	for _, near := range s.near {
		bytes += bytesOf(near.keys.Data) + bytesOf(near.values.Data)
	}
	for _, p := range s.pools {
		bytes += bytesOf(p.keys.Data) + bytesOf(p.values.Data) + bytesOf(p.scores) + bytesOf(p.tokens) + bytesOf(p.windowScores)
	}
	for _, far := range s.far {
		bytes += bytesOf(far.numbers)
	}
	return bytes
}

// MeanShare returns the share of the softmax that went to the state, averaged
// over heads and over the tokens since the slots filled. Near 0, the state is
// hardly used. Before the slots fill, it is undefined.
func (c *HybridCache[T]) MeanShare() quoin.Estimate {
	s := option.OrZero(c).state
	steps := s.seen - int64(s.sinks+s.window+s.routed)
	if steps <= 0 {
		return quoin.Estimate{}
	}
	return quoin.Estimate{Value: s.shareSum / float64(steps) / float64(s.heads), Defined: true}
}

// Clone returns a cache that goes on independently. It shares the Calibration,
// so cloning a calibrated, empty cache starts a new sequence.
func (c *HybridCache[T]) Clone() *HybridCache[T] {
	if c == nil {
		return nil
	}
	clone := *c
	clone.state = c.state.clone()
	return &clone
}

func (s hybridState[T]) clone() hybridState[T] {
	s.near, s.pools, s.far = slices.Clone(s.near), slices.Clone(s.pools), slices.Clone(s.far)
	for i := range s.near {
		near := &s.near[i]
		near.keys.Data, near.values.Data = slices.Clone(near.keys.Data), slices.Clone(near.values.Data)
	}
	for i := range s.pools {
		p := &s.pools[i]
		p.keys.Data, p.values.Data = slices.Clone(p.keys.Data), slices.Clone(p.values.Data)
		p.scores, p.tokens, p.windowScores = slices.Clone(p.scores), slices.Clone(p.tokens), slices.Clone(p.windowScores)
	}
	for i, far := range s.far {
		s.far[i] = newFarState(s.keyWidth, s.valueWidth)
		copy(s.far[i].numbers, far.numbers)
	}
	s.makeScratch()
	return s
}
