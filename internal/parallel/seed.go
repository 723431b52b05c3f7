package parallel

import "math/rand/v2"

// A Seed stands for a family of independent random streams.
type Seed uint64

// NewSeed draws one value from src, or a fresh one if src is nil.
func NewSeed(src rand.Source) Seed {
	if src == nil {
		return Seed(rand.Uint64())
	}
	return Seed(src.Uint64())
}

// Sub returns the seed of a family nested under item, for loops within loops.
func (s Seed) Sub(item int) Seed {
	// The SplitMix64 step: neighbouring items get unrelated seeds.
	z := uint64(s) + (uint64(item)+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return Seed(z ^ z>>31)
}

// Stream returns the generator of one work item.
func (s Seed) Stream(item int) *rand.Rand {
	src := new(rand.PCG)
	s.Reset(src, item)
	return rand.New(src)
}

// Reset puts src at the start of item's stream, without allocating.
func (s Seed) Reset(src *rand.PCG, item int) {
	sub := s.Sub(item)
	src.Seed(uint64(sub), uint64(sub.Sub(-2)))
}
