package attention

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// nearSlots are the sinks, then the window as a ring. A group of query heads shares them.
type nearSlots[T Float] struct{ keys, values linalg.Matrix[T] }

// routedSlots are the older tokens that one query head keeps. A token earns its
// score in the older half of the window, where being recent no longer helps it.
type routedSlots[T Float] struct {
	keys, values linalg.Matrix[T]
	scores       []float64
	tokens       []int64
	windowScores []float64 // in the order of the ring
}

// stepSlots runs the current token through the exact slots of a query head. It
// writes attention over them to out and returns its LSE, with the token that had
// to leave, or -1. That token's pair is left in evictedKey and evictedValue.
// Heads must come in order.
func (s *hybridState[T]) stepSlots(h int, out, query, key, value []T, scale float64) (evicted int64, lse float64) {
	near, pool := &s.near[h/s.group()], &s.pools[h]
	slot := int(s.seen)
	if s.seen >= int64(s.sinks) {
		slot = s.sinks + int((s.seen-int64(s.sinks))%int64(s.window))
	}
	evicted = -1
	if s.seen >= int64(s.sinks+s.window) {
		evicted = s.route(pool, near.keys.Row(slot), near.values.Row(slot), pool.windowScores[slot-s.sinks])
		pool.windowScores[slot-s.sinks] = 0
	}
	nearCount := int(min(s.seen+1, int64(s.sinks+s.window)))
	routedCount := int(min(s.seen+1-int64(nearCount), int64(s.routed)))
	scores := s.scores[:nearCount+routedCount]
	nearScores, routedScores := scores[:nearCount], scores[nearCount:]

	// The slot still holds the leaving token, which the group's later heads must route.
	linalg.Gemv(nearScores, near.keys.RowRange(0, nearCount), query)
	nearScores[slot] = linalg.Dot(key, query)
	linalg.Gemv(routedScores, pool.keys.RowRange(0, routedCount), query)
	linalg.Scale(scores, T(scale), scores)
	nearPeak, peak := linalg.Max(nearScores), linalg.Max(scores)
	nearMass := linalg.ExpSum(nearScores, nearScores, nearPeak)
	for i := s.sinks; i < nearCount; i++ {
		if age := (slot - i + s.window) % s.window; age >= s.window/2 {
			pool.windowScores[i-s.sinks] += float64(nearScores[i] / nearMass)
		}
	}
	nearFactor := T(math.Exp(float64(nearPeak - peak)))
	mass := nearFactor*nearMass + linalg.ExpSum(routedScores, routedScores, peak)

	linalg.Scale(out, nearFactor*nearScores[slot]/mass, value)
	nearScores[slot] = 0
	total := linalg.RowMajor(1, len(out), out)
	linalg.GemmInPlace(nearFactor/mass, linalg.RowMajor(1, nearCount, nearScores), near.values.RowRange(0, nearCount), 1, total)
	linalg.GemmInPlace(1/mass, linalg.RowMajor(1, routedCount, routedScores), pool.values.RowRange(0, routedCount), 1, total)
	if (h+1)%s.group() == 0 {
		copy(near.keys.Row(slot), key)
		copy(near.values.Row(slot), value)
	}
	return evicted, float64(peak) + math.Log(float64(mass))
}

// route offers the pool the token that leaves the window. If the pool is full,
// the lowest score goes, and on a tie the oldest.
func (s *hybridState[T]) route(pool *routedSlots[T], key, value []T, score float64) (evicted int64) {
	token := s.seen - int64(s.window)
	slot := token - int64(s.sinks)
	evicted = -1
	if slot >= int64(s.routed) {
		lowest := score
		slot, evicted = -1, token
		for i, rival := range pool.scores {
			if rival < lowest || rival == lowest && pool.tokens[i] < evicted {
				slot, evicted, lowest = int64(i), pool.tokens[i], rival
			}
		}
		if slot < 0 {
			convert(s.evictedKey, key)
			convert(s.evictedValue, value)
			return evicted
		}
		convert(s.evictedKey, pool.keys.Row(int(slot)))
		convert(s.evictedValue, pool.values.Row(int(slot)))
	}
	copy(pool.keys.Row(int(slot)), key)
	copy(pool.values.Row(int(slot)), value)
	pool.scores[slot], pool.tokens[slot] = score, token
	return evicted
}
