package reward

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// RoundBFloat16 returns the bits of the bfloat16 nearest to x, ties going to the
// even one. A NaN stays one. Use it to compare float32 weights as they are served.
func RoundBFloat16(x float32) uint16 {
	word := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(word>>16) | 0x40
	}
	return uint16((word + 0x7fff + word>>16&1) >> 16)
}

// widen checks weights and returns them as float64, in place if they already are.
func widen[T float64 | float32 | uint16](ctx context.Context, name string, weights []T, cols int) (linalg.Matrix[float64], error) {
	wide, inPlace := any(weights).([]float64)
	if !inPlace {
		wide = make([]float64, len(weights))
	}
	halves, isHalf := any(weights).([]uint16)
	var invalid error
	err := forSpans(ctx, len(weights), func(begin, end int) {
		for i := begin; i < end && invalid == nil; i++ {
			if isHalf {
				wide[i] = float64(math.Float32frombits(uint32(halves[i]) << 16))
			} else if !inPlace {
				wide[i] = float64(weights[i])
			}
			if !(math.Abs(wide[i]) <= maxMagnitude) {
				invalid = bounded(pkg, fmt.Sprintf("%s[%d]", name, i), wide[i])
			}
		}
	})
	return linalg.RowMajor(len(weights)/cols, cols, wide), cmp.Or(err, invalid)
}
