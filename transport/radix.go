package transport

import (
	"context"
	"math"
	"slices"
)

// A radixSorter sorts by key, keeping ties in order. Unlike the standard sort it
// can be cancelled, and it makes no comparisons to mispredict.
type radixSorter struct{ spare []keyed }

func (r *radixSorter) sort(ctx context.Context, items []keyed) error {
	if len(items) < 128 {
		slices.SortFunc(items, compareKeyed)
		return ctx.Err()
	}
	r.spare = slices.Grow(r.spare[:0], len(items))[:len(items)]
	from, to := items, r.spare
	for shift := 0; shift < 64; shift += 8 { // an even number of passes ends in items
		var starts [256]int32
		for _, item := range from {
			starts[digit(item.key, shift)]++
		}
		var next int32
		for d, count := range starts {
			starts[d], next = next, next+count
		}
		for chunk := range slices.Chunk(from, batchPairs) {
			if err := ctx.Err(); err != nil {
				return err
			}
			for _, item := range chunk {
				d := digit(item.key, shift)
				to[starts[d]] = item
				starts[d]++
			}
		}
		from, to = to, from
	}
	return nil
}

// digit returns a byte of an integer that sorts as x does.
func digit(x float64, shift int) uint8 {
	bits := math.Float64bits(x)
	return uint8((bits ^ (uint64(int64(bits)>>63) | 1<<63)) >> (shift & 63))
}
