package reward

import (
	"context"
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
)

// A screen holds the candidates of [Selectivity] in the form that resamples fastest.
// Each rate is a set of bits, and so are the binary digits of a draw's counts, so a
// weighted sum is a few population counts for each 64 candidates.
type screen struct {
	means, worsts []float64 // best mean first
	topFifth      bitset
	present       []bitset // by off-target
	passes        []bitset // for each threshold: strict, pooled, and then by off-target
	scored        []int    // the size of each of present
	thresholds    int
}

type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func (b bitset) put(i int, member bool) {
	if member {
		b[i/64] |= 1 << (i % 64)
	}
}

// shared counts the members of both sets.
func (b bitset) shared(other bitset) (count int) {
	for i, word := range b {
		count += bits.OnesCount64(word & other[i])
	}
	return count
}

func newBitsets(count, size int) []bitset {
	sets := make([]bitset, count)
	for k := range sets {
		sets[k] = newBitset(size)
	}
	return sets
}

func newScreen(ctx context.Context, candidates []candidate, targets int, thresholds []float64) (*screen, error) {
	n := len(candidates)
	s := &screen{
		means: make([]float64, n), worsts: make([]float64, n), topFifth: newBitset(n), thresholds: len(thresholds),
		present: newBitsets(targets, n), passes: newBitsets(len(thresholds)*(2+targets), n),
	}
	for i, c := range candidates {
		s.means[i], s.worsts[i] = c.mean, c.worst
		s.topFifth.put(i, c.topFifth)
		for k, threshold := range thresholds {
			sets := s.passes[k*(2+targets):]
			sets[0].put(i, c.worst >= threshold)
			sets[1].put(i, c.mean >= threshold)
			for j, margin := range c.margins {
				sets[2+j].put(i, margin >= threshold)
				s.present[j].put(i, !math.IsNaN(margin))
			}
		}
		if i%rowsPerTask == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	for _, set := range s.present {
		s.scored = append(s.scored, set.shared(set))
	}
	return s, nil
}

func (s *screen) width() int { return 5 + s.thresholds*(4+len(s.present)) }

// newStatistic gives the values in the order that SelectivityResult.fill reads them.
func (s *screen) newStatistic() statistic {
	n, digits, scored := float64(len(s.means)), newBitsets(8, len(s.means)), make([]float64, len(s.present))
	return func(dst, counts []float64) {
		used := splitDigits(digits, counts)
		drawn := func(set bitset) float64 {
			sum := 0
			for place, digit := range used {
				sum += digit.shared(set) << place
			}
			return float64(sum)
		}
		dst = append(dst[:0], ratio(linalg.Dot(counts, s.means), n), ratio(linalg.Dot(counts, s.worsts), n), ratio(drawn(s.topFifth), n),
			s.meanOfBest(5, counts), s.meanOfBest(10, counts))
		for j, set := range s.present {
			if scored[j] = n; s.scored[j] < len(s.means) {
				scored[j] = drawn(set)
			}
		}
		for sets := range slices.Chunk(s.passes, 2+len(s.present)) {
			dst = append(dst, ratio(drawn(sets[0]), n), ratio(drawn(sets[1]), n))
			least := math.Inf(1)
			for j, set := range sets[2:] {
				dst = append(dst, ratio(drawn(set), scored[j]))
				least = min(least, dst[len(dst)-1])
			}
			dst = append(dst, max(least, floats.Sum(dst[len(dst)-len(scored):])/float64(len(scored))), least)
		}
	}
}

// splitDigits sets each of the sets to one binary digit of the counts, and returns those in use.
func splitDigits(digits []bitset, counts []float64) []bitset {
	var seen uint64
	for _, digit := range digits {
		clear(digit)
	}
	for begin := 0; begin < len(counts); begin += 8 {
		var packed uint64
		for k, count := range counts[begin:min(begin+8, len(counts))] {
			packed |= uint64(int64(count)) << (8 * k & 63)
		}
		// The product gathers the low bit of each of eight bytes into the top byte.
		const lowBits, gather = 0x0101010101010101, 0x0102040810204080
		seen |= packed
		for place := 0; place < len(digits) && (place < 3 || packed&^(7*lowBits) != 0); place++ {
			digits[place][begin/64] |= (packed >> place & lowBits) * gather >> 56 << (begin % 64)
		}
	}
	seen |= seen >> 32
	seen |= seen >> 16
	return digits[:bits.Len8(uint8(seen|seen>>8))]
}

func (s *screen) meanOfBest(few float64, counts []float64) float64 {
	var sum, taken float64
	for i := 0; i < len(counts) && taken < few; i++ {
		count := min(counts[i], few-taken)
		sum, taken = sum+count*s.means[i], taken+count
	}
	return ratio(sum, taken)
}
