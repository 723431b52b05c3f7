package sampling

import (
	"math"
	"slices"
)

// Top-p sorts no more than the edge of the nucleus. It finds the edge from the
// mass in buckets of equal width in log-probability.
const (
	bucketsPerNat = 32
	bucketCount   = 1024
)

func (s *TokenSampler) cutsByRank() bool { return s.topK > 0 && s.topK < len(s.keys) }

// truncate returns the tokens that survive top-k, top-p and min-p.
//
// Temperature keeps the ranks, and top-k and min-p commute. So the orders differ
// only in whether the cuts see the temperature, and in whether min-p comes before
// top-p and takes from its mass.
func (s *TokenSampler) truncate(logits []float32, soft softmax) []rankKey {
	if s.order == OrderLlamaCpp {
		soft.scale = 1
	}
	early, late := soft.floor(s.minP), float32(-math.MaxFloat32)
	if s.order != OrderVLLM && s.topP < 1 {
		early, late = late, early
	}

	var keys []rankKey
	switch {
	case s.cutsByRank():
		keys = s.tiles.gather(s.keys, logits, max(early, s.tiles.floorOfBest(s.keys, s.topK)), s.topK)
	case s.topP == 1 || early > -math.MaxFloat32:
		keys = s.tiles.gather(s.keys, logits, early, len(logits))
	default:
		return dropBelow(s.nucleusOfAll(logits, soft), late)
	}
	if s.topP < 1 {
		keys = s.nucleus(keys, soft, s.topP*soft.weighKeys(s.weights, keys))
	}
	return dropBelow(keys, late)
}

func dropBelow(keys []rankKey, floor float32) []rankKey {
	if floor == -math.MaxFloat32 {
		return keys
	}
	return slices.DeleteFunc(keys, func(key rankKey) bool { return key.logit() < floor })
}

// nucleusOfAll applies top-p to the whole vocabulary. It gathers the tokens above
// a floor, and lowers the floor until they hold enough mass.
func (s *TokenSampler) nucleusOfAll(logits []float32, soft softmax) []rankKey {
	total := s.tiles.weigh(logits, soft)
	// All the tokens lighter than this cannot make up the mass that is cut.
	surelyCut := (1 - s.topP) * total / float64(len(logits))
	for weight := min(total/1024, 1); ; weight /= 16 {
		keys := s.tiles.gather(s.keys, logits, soft.floor(max(weight, surelyCut)), len(logits))
		mass := soft.weighKeys(s.weights, keys)
		if mass >= s.topP*total || weight <= surelyCut {
			return s.nucleus(keys, soft, s.topP*total)
		}
		if mass < s.topP*total*0.8 {
			weight /= 16 // the distribution is flat, so skip a round
		}
	}
}

// nucleus returns the fewest best keys whose weights reach mass. It expects
// those weights in s.weights.
func (s *TokenSampler) nucleus(keys []rankKey, soft softmax, mass float64) []rankKey {
	if len(keys) <= bucketCount {
		return keys[:soft.shortestPrefix(keys, mass, s.weights)]
	}
	bucketOf := func(key rankKey) int {
		if depth := -bucketsPerNat * soft.exponent(key.logit()); depth < bucketCount {
			return int(depth)
		}
		return bucketCount - 1
	}
	var buckets [bucketCount]float64
	for i, key := range keys {
		buckets[bucketOf(key)] += s.weights[i]
	}
	crossing := 0
	for ; crossing < bucketCount-1 && buckets[crossing] < mass; crossing++ {
		mass -= buckets[crossing]
	}
	inside, edge := 0, s.edge[:0]
	for _, key := range keys {
		bucket := bucketOf(key)
		keys[inside] = key
		if bucket < crossing {
			inside++
		}
		if bucket == crossing {
			edge = append(edge, key)
		}
	}
	return append(keys[:inside], edge[:soft.shortestPrefix(edge, mass, s.weights)]...)
}
