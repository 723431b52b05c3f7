package attention

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// reduce brings every head within the budget, after the step q has attended.
// It changes nothing unless all heads succeed.
func (c *CompressedCache[T]) reduce(ctx context.Context, q Tensor[T]) error {
	s := &c.state
	reduced := make([]*Coreset[T], s.kvHeads)
	loop := parallel.Loop{Workers: c.Workers, Stage: "reduce", Progress: c.Progress}
	err := loop.Run(ctx, s.kvHeads, func(_, h int) (err error) {
		switch {
		case s.kept[h].len() <= c.Budget:
			reduced[h] = union(s.kept[h])
		case c.Method < SinkRecent:
			reduced[h], err = c.compressHead(ctx, h, q)
		default:
			reduced[h], err = c.evict(ctx, h, q)
		}
		return err
	})
	if err != nil {
		return err
	}
	for h, kept := range s.kept {
		if c.Method == HeavyHitters {
			for j, index := range reduced[h].Indices {
				entry, _ := slices.BinarySearch(kept.Indices, index)
				s.receiving[h][j] = s.receiving[h][entry]
			}
			s.receiving[h] = s.receiving[h][:reduced[h].len()]
		}
		// Reuse the storage, unless a long prompt has left far too much of it.
		if kept.truncate(0); cap(kept.Indices) > 4*(c.Budget+c.chunk()) {
			*kept = *emptyCoreset[T](s.keyWidth, s.valueWidth)
		}
		for j := range reduced[h].len() {
			kept.pushEntry(reduced[h], j, 0)
		}
	}
	return nil
}

func (c *CompressedCache[T]) compressHead(ctx context.Context, head int, q Tensor[T]) (*Coreset[T], error) {
	s, kept := &c.state, c.state.kept[head]
	o := &CoresetOptions[T]{Method: c.Method, Scale: new(scaleOr(c.Scale, s.keyWidth)), QueryNorm: c.QueryNorm, Workers: 1}
	if s.kvHeads == 1 {
		o.Workers = c.Workers
	}
	recent := c.Recent
	if c.usesProbes() {
		o.Probes, o.OutsideLSE = c.probes(head, q)
	} else {
		recent = cmp.Or(recent, min(16, c.Budget/2))
	}
	if c.Method == Uniform {
		o.Src = s.seed.Sub(head).Stream(int(s.seen) + q.Tokens)
	}
	o.Protect = sequence(kept.len()-recent, kept.len())
	return newBuilder(kept, o).build(ctx, c.Budget)
}

// probeTokens returns how many tokens give probes after a step of the given length.
func (c *CompressedCache[T]) probeTokens(stepShape shape, tokens int) int {
	history := c.ringCapacity()
	if tokens <= history {
		return int(min(c.state.seen+int64(tokens), int64(history)))
	}
	enough := max(1024, 4*c.Budget)
	return min(tokens, max(history, ceilDiv(enough, stepShape.group())))
}

// probes returns recent queries, spread over the coming positions by the golden
// ratio. Each has the LSE it was run with, which stands in for the keys that are
// yet to be written.
func (c *CompressedCache[T]) probes(head int, q Tensor[T]) (Tensor[T], []float64) {
	s := &c.state
	count, now := c.probeTokens(s.shape, q.Tokens), s.seen+int64(q.Tokens)
	span, horizon := int64(count), 2*c.chunk()
	if q.Tokens > s.ring.capacity {
		span, horizon = int64(q.Tokens), cmp.Or(c.Horizon, 128)
	}
	probes, outside := HeadsFirst[T](1, s.group()*count, s.keyWidth, nil), make([]float64, s.group()*count)
	for j := range outside {
		position := now - span + (int64(j%count)+1)*span/int64(count) - 1
		var query []T
		query, outside[j] = s.recall(q, head*s.group()+j/count, position)
		copy(probes.row(0, j), query)
		if c.RoPE != nil {
			_, fraction := math.Modf((math.Phi - 1) * float64(j))
			rotate(probes.Slice(j, j+1), float64(now-position)+math.Floor(float64(horizon)*fraction), c.RoPE)
		}
	}
	return probes, outside
}

// evict keeps the newest entries of a head, and the older ones that score highest.
func (c *CompressedCache[T]) evict(ctx context.Context, head int, q Tensor[T]) (*Coreset[T], error) {
	const sinks, neighbors = 4, 2
	s, size := &c.state, c.state.kept[head].len()
	recent, scores := max(c.Budget-sinks, 1), make([]float64, size) // ties go to the oldest
	switch c.Method {
	case HeavyHitters:
		recent, scores = ceilDiv(c.Budget, 2), s.receiving[head]
	case ObservationWindow:
		recent = min(observedTokens, c.Budget)
		now, observed := s.seen+int64(q.Tokens), make([]float64, size)
		count := min(now, observedTokens)
		if err := s.addAttention(ctx, observed, head, q, now-count, int(count), scaleOr(c.Scale, s.keyWidth)); err != nil {
			return nil, err
		}
		for i := range size - recent {
			scores[i] = linalg.Sum(observed[max(i-neighbors, 0):min(i+neighbors+1, size-recent)])
		}
	}
	return s.kept[head].subset(append(topIndices(scores[:size-recent], c.Budget-recent), sequence(size-recent, size)...)), nil
}

// addAttention adds to totals the attention that each entry of a KV head, all of
// weight 1, had from the queries of count tokens from position first on.
func (s *compressedState[T]) addAttention(ctx context.Context, totals []float64, head int, q Tensor[T], first int64, count int, scale float64) error {
	pool := poolOf[T](&scratchPools)
	space := borrow[scratch[T]](pool)
	defer pool.Put(space)
	kept := s.kept[head]
	for position := first; position < first+int64(count) && ctx.Err() == nil; position++ {
		visible, _ := slices.BinarySearch(kept.Indices, position+1)
		weights := resize(&space.scores, visible)
		for h := head * s.group(); h < (head+1)*s.group(); h++ {
			query, lse := s.recall(q, h, position)
			linalg.Gemv(weights, kept.Keys.matrix(0).RowRange(0, visible), query)
			linalg.Scale(weights, T(scale), weights)
			// Rounding can lift a huge score above its own LSE.
			linalg.ExpSum(weights, weights, max(T(lse), linalg.Max(weights)))
			for j, weight := range weights {
				totals[j] += float64(weight)
			}
		}
	}
	return ctx.Err()
}
