package reward

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/numeric"
)

// overlap compares the changed weights, and rounded noise, with the two masks.
func (u *update) overlap(ctx context.Context, res *UpdateResult, reconstruction []float64) error {
	if res.Changed == 0 {
		return nil
	}
	size := max(1, int(math.Ceil(u.share*float64(len(reconstruction))*(1-1e-15))))
	principal, principalErr := extremes(ctx, reconstruction, size, true)
	low, lowErr := extremes(ctx, u.before.Data, size, false)
	if err := cmp.Or(principalErr, lowErr); err != nil {
		return err
	}
	changed := float64(res.Changed)
	res.PrincipalOverlap = estimateOf(float64(principal.shared(res.changed)) / changed)
	res.LowMagnitudeOverlap = estimateOf(float64(low.shared(res.changed)) / changed)
	classes, err := u.classify(ctx, principal, low)
	if err != nil {
		return err
	}
	if expected, ok := matchNoise(classes, changed); ok {
		res.PrincipalControl, res.LowMagnitudeControl = estimateOf(ratio(expected[1], expected[0])), estimateOf(ratio(expected[2], expected[0]))
	}
	return nil
}

// extremes returns the count values that are largest in size, or smallest, ties
// going to the earlier. It finds the edge a few bits at a time, with no copy.
func extremes(ctx context.Context, values []float64, count int, largest bool) (bitset, error) {
	const digitBits = 11
	var flip, edge uint64
	if largest {
		flip = 1<<63 - 1
	}
	key := func(x float64) uint64 { return math.Float64bits(x)&(1<<63-1) ^ flip }
	for shift := 5 * digitBits; shift >= 0; shift -= digitBits {
		var sizes [1 << digitBits]int
		if err := forSpans(ctx, len(values), func(begin, end int) {
			for _, x := range values[begin:end] {
				if digit := (key(x) ^ edge) >> shift; digit < 1<<digitBits {
					sizes[digit]++
				}
			}
		}); err != nil {
			return nil, err
		}
		for digit := 0; sizes[digit] < count; digit++ {
			count, edge = count-sizes[digit], edge+1<<shift
		}
	}
	// count is now the number to take of those that equal the edge.
	mask := newBitset(len(values))
	return mask, forSpans(ctx, len(values), func(begin, end int) {
		for i := begin; i < end; i++ {
			k := key(values[i])
			if mask.put(i, k < edge || k == edge && count > 0); k == edge {
				count--
			}
		}
	})
}

// A weightClass is the weights that agree in size to the digits of a bfloat16.
type weightClass struct {
	up, down float64    // how far noise must push one, away from 0 and toward it, to change it
	counts   [3]float64 // of all, of the principal, and of the low in magnitude
}

func (u *update) classify(ctx context.Context, principal, low bitset) ([]weightClass, error) {
	const kept, dropped = 7, 52 - 7
	var byExponent [1 << 11]*[1 << kept][3]int32
	if err := forSpans(ctx, len(u.before.Data), func(begin, end int) {
		for i := begin; i < end; i++ {
			code := (math.Float64bits(math.Abs(u.before.Data[i])) + 1<<(dropped-1)) >> dropped
			if byExponent[code>>kept] == nil {
				byExponent[code>>kept] = new([1 << kept][3]int32)
			}
			counts := &byExponent[code>>kept][code%(1<<kept)]
			counts[0]++
			counts[1] += int32(principal[i/64] >> (i % 64) & 1)
			counts[2] += int32(low[i/64] >> (i % 64) & 1)
		}
	}); err != nil {
		return nil, err
	}
	formats := []int{7, 10, 23, 52}
	digits := formats[slices.IndexFunc(formats, func(digits int) bool { return u.digits<<(12+digits) == 0 })]
	var classes []weightClass
	for exponent, table := range byExponent {
		for fraction := 0; table != nil && fraction < len(table); fraction++ {
			if counts := table[fraction]; counts[0] > 0 {
				c := weightClass{counts: [3]float64{float64(counts[0]), float64(counts[1]), float64(counts[2])}}
				c.up, c.down = leeway(math.Float64frombits(uint64(exponent<<kept+fraction)<<dropped), u.tolerance, digits)
				classes = append(classes, c)
			}
		}
	}
	return classes, nil
}

// leeway returns how far a weight ≥ 0 can move each way, and still count as
// unchanged once it is rounded to so many binary digits after the point.
func leeway(weight, tolerance float64, digits int) (up, down float64) {
	if weight < 1e-290 {
		return 0, 0
	}
	spacing := func(x float64) float64 { return math.Ldexp(1, math.Ilogb(x)-digits) }
	top, bottom := weight/(1-tolerance), weight*(1-tolerance)
	above, below := spacing(top), spacing(bottom)
	lowest := math.Ceil(bottom/below) * below
	return math.Floor(top/above)*above - weight + above/2, weight - lowest + spacing(math.Nextafter(lowest, 0))/2
}

// matchNoise finds the Gaussian noise that is expected to change so many weights,
// and returns how many of each count it is expected to change. The expectation
// needs no random draw, and does not depend on the order of the weights.
func matchNoise(classes []weightClass, changed float64) (expected [3]float64, ok bool) {
	shortfall := func(logScale float64) float64 {
		clear(expected[:])
		width := math.Sqrt2 * math.Exp(logScale)
		for _, c := range classes {
			chance := (math.Erfc(c.up/width) + math.Erfc(c.down/width)) / 2
			for k, count := range c.counts {
				expected[k] += chance * count
			}
		}
		return changed - expected[0]
	}
	// The offset keeps the tolerance, which is relative, meaningful near a scale of 1.
	const offset = 1000
	logScale := numeric.Crossing(func(x float64) float64 { return shortfall(x - offset) }, offset-700, offset+300, 1e-12) - offset
	ok = math.Abs(shortfall(logScale)) <= 1e-3*changed
	return expected, ok
}
