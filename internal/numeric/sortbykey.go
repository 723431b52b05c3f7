package numeric

import (
	"context"
	"math"
	"slices"
)

// SortByKey sorts items by a key that is not NaN, and equal keys by tie, or in
// their present order if tie is nil. It is a radix sort, so it takes linear time
// and can stop between passes. If ctx ends it, items are as they were.
func SortByKey[T any](ctx context.Context, items []T, key func(*T) float64, tie func(a, b T) int) error {
	type entry struct {
		code  uint64
		index int
	}
	entries, spare := make([]entry, len(items)), make([]entry, len(items))
	var starts [8][256]int
	for i := range items {
		code := math.Float64bits(key(&items[i]) + 0) // −0 + 0 is 0
		code ^= uint64(int64(code)>>63) | 1<<63
		entries[i] = entry{code, i}
		for digit := range starts {
			starts[digit][uint8(code>>(8*digit))]++
		}
	}
	for digit := range starts {
		if err := ctx.Err(); err != nil {
			return err
		}
		next, start := &starts[digit], 0
		if slices.Contains(next[:], len(items)) {
			continue
		}
		for value, count := range next {
			next[value], start = start, start+count
		}
		for _, e := range entries {
			value := uint8(e.code >> (8 * digit))
			spare[next[value]] = e
			next[value]++
		}
		entries, spare = spare, entries
	}
	original, first := slices.Clone(items), 0
	for i, e := range entries {
		items[i] = original[e.index]
		if tie != nil && (i+1 == len(entries) || entries[i+1].code != e.code) {
			if i > first {
				slices.SortFunc(items[first:i+1], tie)
			}
			first = i + 1
		}
	}
	return nil
}
