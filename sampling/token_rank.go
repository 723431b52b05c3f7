package sampling

import (
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
)

// A rankKey packs a logit and its token so that integer order is rank order: the
// least key has the greatest logit and, among equals, the least id.
type rankKey uint64

func keyOf(logit float32, token int) rankKey {
	return rankKey(flipOrder(math.Float32bits(logit+0)))<<32 | rankKey(token) // −0 + 0 is +0
}

// flipOrder maps the bits of falling floats to rising integers, and back.
func flipOrder(bits uint32) uint32 {
	positive := ^uint32(int32(bits) >> 31)
	return bits ^ positive>>1
}

func (k rankKey) token() int     { return int(uint32(k)) }
func (k rankKey) logit() float32 { return math.Float32frombits(flipOrder(uint32(k >> 32))) }

// partition moves the keys that outrank a pivot before it and the others after
// it, and returns its index. The pivot is the median of three keys at places
// hashed from the contents, so that no natural order of logits is a bad case.
func partition(keys []rankKey) int {
	last := len(keys) - 1
	hash := uint64(keys[0] ^ keys[last]<<7)
	var places [3]int
	for i := range places {
		hash = hash*0x9e3779b97f4a7c15 + 1
		places[i] = int(hash >> 32 * uint64(len(keys)) >> 32)
	}
	a, b, c := keys[places[0]], keys[places[1]], keys[places[2]]
	pivot := max(min(a, b), min(max(a, b), c))
	for _, place := range places {
		if keys[place] == pivot {
			keys[place], keys[last] = keys[last], pivot
			break
		}
	}
	// Swapping every time leaves no branch to mispredict.
	split := 0
	for i, key := range keys[:last] {
		keys[i], keys[split] = keys[split], key
		if key < pivot {
			split++
		}
	}
	keys[last], keys[split] = keys[split], pivot
	return split
}

// selectBest returns the best count keys, with the worst of them last.
func selectBest(keys []rankKey, count int) []rankKey {
	count = min(count, len(keys))
	for low, high := 0, len(keys); high-low > 1; {
		split := low + partition(keys[low:high])
		if split == count-1 {
			break
		} else if split < count {
			low = split + 1
		} else {
			high = split
		}
	}
	return keys[:count]
}

// A softmax gives a logit the weight exp((logit − peak)·scale).
type softmax struct{ peak, scale float64 }

func (s softmax) exponent(logit float32) float64 { return (float64(logit) - s.peak) * s.scale }

// weigh sets dst to the weights of logits, and returns their sum.
func (s softmax) weigh(dst []float64, logits []float32) float64 {
	linalg.Widen(dst, logits, s.peak, s.scale)
	return linalg.ExpSum(dst, dst, 0)
}

// weighKeys is weigh for the logits in keys.
func (s softmax) weighKeys(dst []float64, keys []rankKey) float64 {
	dst = dst[:len(keys)]
	for i, key := range keys {
		dst[i] = s.exponent(key.logit())
	}
	return linalg.ExpSum(dst, dst, 0)
}

// floor returns the least finite logit that has at least the given weight.
func (s softmax) floor(weight float64) float32 {
	exact := max(s.peak+math.Log(weight)/s.scale, -math.MaxFloat32)
	floor := float32(exact)
	if float64(floor) < exact {
		floor = math.Nextafter32(floor, math.MaxFloat32)
	}
	return floor
}

// shortestPrefix moves to the front the fewest best keys whose weights reach
// mass, and returns how many they are: at least one. It is a weighted quickselect.
func (s softmax) shortestPrefix(keys []rankKey, mass float64, scratch []float64) int {
	low, high := 0, len(keys)
	for high-low > 16 {
		split := max(low+partition(keys[low:high]), low+1)
		if better := s.weighKeys(scratch, keys[low:split]); better >= mass {
			high = split
		} else {
			low, mass = split, mass-better
		}
	}
	slices.Sort(keys[low:high])
	s.weighKeys(scratch, keys[low:high])
	for i, weight := range scratch[:high-low] {
		if mass -= weight; mass <= 0 {
			return low + i + 1
		}
	}
	return high
}
