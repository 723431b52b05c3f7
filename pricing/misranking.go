package pricing

import (
	"cmp"
	"context"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// Misranking returns the exact chance that, of two items of unequal quality,
// the worse gets more yeses. A tie counts as half. It takes time in proportion
// to levels × raters², which may be at most 10¹².
func (s *Scales) Misranking(ctx context.Context) (float64, error) {
	if err := cmp.Or(check.Context(ctx, pkg), s.check()); err != nil {
		return 0, err
	}
	raters, levels := s.Yes.Dims()
	if err := check.Limit(pkg, "levels × raters²", 1e12, levels, raters, raters); err != nil {
		return 0, err
	}
	law, spare := make([]float64, raters+1), make([]float64, raters+1)
	worse := make([]float64, raters+1) // the weight of all lower levels, by score
	var wrong, pairs float64
	for level, weight := range normalized(s.Weights, levels) {
		if err := s.scoreLaw(ctx, law, spare, level); err != nil {
			return 0, err
		}
		var higher float64
		for score := raters; score >= 0; score-- {
			wrong += weight * law[score] * (higher + worse[score]/2)
			higher += worse[score]
		}
		pairs += weight * higher
		linalg.Axpy(weight, law, worse)
	}
	return wrong / pairs, nil
}

// scoreLaw fills law with the chance of each score at a level.
func (s *Scales) scoreLaw(ctx context.Context, law, spare []float64, level int) error {
	clear(law)
	law[0] = 1
	low, high := 0, 1 // the scores that are possible
	for rater := range len(law) - 1 {
		if err := ctx.Err(); err != nil {
			return err
		}
		yes := s.Yes.At(rater, level)
		copy(spare[low:high], law[low:high])
		linalg.Scale(law[low:high], 1-yes, spare[low:high])
		linalg.Axpy(yes, spare[low:high], law[low+1:high+1])
		// Dropping the far tails saves their work, and spares the CPU subnormal numbers.
		const negligible = 1e-290
		for ; law[low] < negligible; low++ {
			law[low] = 0
		}
		for high++; law[high-1] < negligible; high-- {
			law[high-1] = 0
		}
	}
	return nil
}

// Misranking returns the share of pairs of items of unequal quality in which
// the worse has the higher score. A tie in score counts as half. It is
// undefined if all items have one quality. It takes O(N log N) for N items.
func Misranking(quality, scores []float64) (quoin.Estimate, error) {
	if err := cmp.Or(
		check.NotEmpty(pkg, "quality", len(quality)),
		check.Len(pkg, "scores", len(scores), len(quality)),
		check.Each(pkg, "quality", quality, check.Finite),
		check.Each(pkg, "scores", scores, check.Finite),
	); err != nil {
		return quoin.Estimate{}, err
	}
	type item struct{ quality, score float64 }
	items := make([]item, len(quality))
	for i := range items {
		items[i] = item{quality[i], scores[i]}
	}
	slices.SortFunc(items, func(a, b item) int {
		if a.quality != b.quality {
			return cmp.Compare(a.quality, b.quality)
		}
		return cmp.Compare(a.score, b.score)
	})
	qualities, ordered := make([]float64, len(items)), make([]float64, len(items))
	for i, it := range items {
		qualities[i], ordered[i] = it.quality, it.score
	}
	reversed := sortCountingSwaps(ordered, make([]float64, len(items)))
	n := int64(len(items))
	return ratio(float64(reversed)+float64(equalPairs(ordered)-equalPairs(items))/2, float64(n*(n-1)/2-equalPairs(qualities))), nil
}

func equalPairs[T comparable](sorted []T) int64 {
	var pairs, run int64
	for i := 1; i < len(sorted); i++ {
		if run++; sorted[i] != sorted[i-1] {
			run = 0
		}
		pairs += run
	}
	return pairs
}

// sortCountingSwaps is merge sort. It returns how many pairs were out of order.
func sortCountingSwaps(xs, spare []float64) int64 {
	if len(xs) < 2 {
		return 0
	}
	half := len(xs) / 2
	swaps := sortCountingSwaps(xs[:half], spare) + sortCountingSwaps(xs[half:], spare)
	left, right := spare[:copy(spare, xs[:half])], xs[half:]
	for i := 0; len(left) > 0; i++ {
		if len(right) > 0 && right[0] < left[0] {
			xs[i], right = right[0], right[1:]
			swaps += int64(len(left))
		} else {
			xs[i], left = left[0], left[1:]
		}
	}
	return swaps
}
