package attention

import "slices"

// topIndices returns, in ascending order, the indices of the count largest
// scores. Ties go to the lowest index. It sorts nothing but the winners: a heap
// finds the score that just gets in, and a second scan collects them.
func topIndices[T Float](scores []T, count int) []int {
	if count >= len(scores) {
		return sequence(0, len(scores))
	}
	if count == 0 {
		return nil
	}
	best := slices.Clone(scores[:count])
	slices.Sort(best) // and so a min-heap
	for _, score := range scores[count:] {
		if score > best[0] {
			replaceLeast(best, score)
		}
	}
	threshold, ties := best[0], 0
	for _, score := range best {
		if score == threshold {
			ties++
		}
	}
	indices := make([]int, 0, count)
	for i, score := range scores {
		if score > threshold {
			indices = append(indices, i)
		} else if score == threshold && ties > 0 {
			indices = append(indices, i)
			ties--
		}
	}
	return indices
}

// replaceLeast is heap.Fix at the root, without the calls through an interface
// that would make it most of MiTA's time.
func replaceLeast[T Float](heap []T, x T) {
	i := 0
	for child := 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1] < heap[child] {
			child++
		}
		if heap[child] >= x {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = x
}
