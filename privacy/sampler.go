package privacy

import (
	cryptorand "crypto/rand"
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"sync"
)

// All noise has one law, the discrete Gaussian P(z) ∝ exp(−z²/2s²) on the
// integers with s = 2^31, and data are scaled to fit it. Adding a float64 normal
// to a private value would not do: the low bits of the sum identify the value.
//
// The half-line is cut into blocks of s/64 integers. A draw picks a block j from
// a table of the density at each block's left end, picks an offset r in it
// uniformly, and accepts with the ratio exp(−a) of the two densities. Only
// integers are involved, and the sole approximation is the 128-bit table.

const (
	noiseBits  = 31
	noiseScale = 1 << noiseBits // s

	blocks    = 1024 // out to 16s
	guideBits = 10
)

// A blockTable holds floor(2^128·CDF) of the blocks. The last entry would be
// 2^128; it is stored as the largest value and never compared in full.
type blockTable struct {
	high, low [blocks]uint64
	guide     [1 << guideBits]uint16 // where to start searching, by a word's top bits
}

var sharedBlockTable = sync.OnceValue(func() *blockTable {
	t := new(blockTable)
	cumulative := cumulativeWeights()
	for j, sum := range cumulative[:blocks-1] {
		scaled := new(big.Float).Quo(sum, cumulative[blocks-1])
		entry, _ := scaled.SetMantExp(scaled, 128).Int(nil)
		words := entry.FillBytes(make([]byte, 16))
		t.high[j], t.low[j] = binary.BigEndian.Uint64(words), binary.BigEndian.Uint64(words[8:])
	}
	t.high[blocks-1] = math.MaxUint64
	j := uint16(0)
	for top := range t.guide {
		for t.high[j]>>(64-guideBits) < uint64(top) {
			j++
		}
		t.guide[top] = j
	}
	return t
})

// cumulativeWeights returns the running sums of exp(−j²/8192) to 384 bits.
func cumulativeWeights() []*big.Float {
	number := func(x int64) *big.Float { return new(big.Float).SetPrec(384).SetInt64(x) }
	base, term := number(1), number(1)
	for k := int64(1); k <= 30; k++ { // Taylor series of exp(−1/8192)
		base.Add(base, term.Quo(term, number(-8192*k)))
	}
	weight, ratio, ratioStep := number(1), base, number(0).Mul(base, base)
	sums, sum := make([]*big.Float, blocks), number(0)
	for j := range sums {
		sum = number(0).Add(sum, weight)
		sums[j] = sum
		weight.Mul(weight, ratio)
		ratio.Mul(ratio, ratioStep)
	}
	return sums
}

// A sampler draws the noise of one mechanism. A nil sampler draws zeros.
type sampler struct {
	bits    *rand.ChaCha8
	uniform *rand.Rand // over the same bits
	table   *blockTable
}

// newSampler keys a sampler from the operating system, or from insecure if given.
func newSampler(insecure rand.Source) *sampler {
	var key [32]byte
	if insecure == nil {
		_, _ = cryptorand.Read(key[:]) // documented never to fail
	} else {
		for i := 0; i < len(key); i += 8 {
			binary.LittleEndian.PutUint64(key[i:], insecure.Uint64())
		}
	}
	bits := rand.NewChaCha8(key)
	return &sampler{bits, rand.New(bits), sharedBlockTable()}
}

func (s *sampler) fill(z []int64) {
	if s == nil {
		clear(z)
		return
	}
	s.fillAtScale(z, noiseBits)
}

// fillAtScale draws at the scale 2^scaleBits, for scaleBits in [6, 31].
func (s *sampler) fillAtScale(z []int64, scaleBits uint) {
	blockBits := scaleBits - 6
	for i := 0; i < len(z); {
		start := s.block(s.bits.Uint64()) << blockBits
		word := s.bits.Uint64()
		offset, sign := word&(1<<blockBits-1), int64(word)>>63
		magnitude := int64(start + offset)
		// a = ((start+offset)² − start²)/2s² is below 1/4; this is a·2^64.
		a := offset * (2*start + offset) << (63 - 2*scaleBits)
		if s.bits.Uint64() < a && !s.acceptAfterFirst(a) {
			continue
		}
		if magnitude == 0 && sign != 0 {
			continue // zero would otherwise be drawn twice as often
		}
		z[i] = (magnitude ^ sign) - sign
		i++
	}
}

// block returns the least j whose entry exceeds a 128-bit uniform with the given
// high word. The low word is drawn only on a tie.
func (s *sampler) block(high uint64) uint64 {
	t := s.table
	j := uint64(t.guide[high>>(64-guideBits)])
	for t.high[j] < high {
		j++
	}
	if t.high[j] == high {
		return t.breakTie(j, high, s.bits.Uint64())
	}
	return j
}

func (t *blockTable) breakTie(j, high, low uint64) uint64 {
	for j < blocks-1 && t.high[j] == high && t.low[j] <= low {
		j++
	}
	return j
}

// acceptAfterFirst finishes a coin of bias exp(−a) whose first trial succeeded.
// Trial k succeeds with probability a/k, and the first failure comes at an odd k
// with probability 1 − a + a²/2 − ... = exp(−a).
func (s *sampler) acceptAfterFirst(a uint64) bool {
	k := uint64(2)
	for s.bits.Uint64() < a && s.uniform.Uint64N(k) == 0 {
		k++
	}
	return k%2 == 1
}
