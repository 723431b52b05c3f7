package numeric

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSortByKey(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, math.Copysign(0, -1), -1, math.Inf(1), math.Inf(-1)}))
		var items [][2]float64
		for i, key := range rapid.SliceOf(keys).Draw(t, "keys") {
			items = append(items, [2]float64{key, float64(i)})
		}
		for _, tie := range []func(a, b [2]float64) int{nil, func(a, b [2]float64) int { return cmp.Compare(b[1], a[1]) }} {
			got, want := slices.Clone(items), slices.Clone(items)
			if tie != nil {
				slices.Reverse(want)
			}
			slices.SortStableFunc(want, func(a, b [2]float64) int { return cmp.Compare(a[0], b[0]) })
			if err := SortByKey(ctx, got, func(x *[2]float64) float64 { return x[0] }, tie); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v (%v), want %v", got, err, want)
			}
		}
	})
}
