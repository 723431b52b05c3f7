package transport

// A keyed is a point's index with the value to order it by.
type keyed struct {
	key   float64
	index int32
}

func compareKeyed(a, b keyed) int {
	switch {
	case a.key < b.key:
		return -1
	case a.key > b.key:
		return 1
	}
	return int(a.index - b.index)
}

// selectLowest reorders items so that items[k] is the one a sort would put
// there, with no greater key before it and no smaller one after.
func selectLowest(items []keyed, k int) {
	low, high := 0, len(items)-1
	for draw := uint32(1); low < high; draw++ {
		pivot := items[low+scatter(draw, high-low+1)].key
		i, j := low, high
		for i <= j {
			for items[i].key < pivot {
				i++
			}
			for items[j].key > pivot {
				j--
			}
			if i <= j {
				items[i], items[j] = items[j], items[i]
				i, j = i+1, j-1
			}
		}
		if k > j {
			low = i
		}
		if k < i {
			high = j
		}
	}
}

// lowest returns the value that a sort would put at xs[k].
func lowest(xs []float64, k int) float64 {
	items := make([]keyed, len(xs))
	for i, x := range xs {
		items[i].key = x
	}
	selectLowest(items, k)
	return items[k].key
}

// splitPoint returns the multiple of unit nearest to half of count, which
// exceeds unit.
func splitPoint(count, unit int) int {
	return (count + unit) / (2 * unit) * unit
}

// scatter spreads consecutive draws evenly over [0, n), by the golden ratio.
func scatter(draw uint32, n int) int {
	return int(uint64(draw*0x9e3779b9) * uint64(n) >> 32)
}
