package attention

// A queryRing holds the queries of the latest tokens, each with the LSE it had.
// Position p is in slot p mod capacity, laid out as [slot][head].
type queryRing[T Float] struct {
	capacity, heads, width int
	queries                []T
	lse                    []float64
}

func (r *queryRing[T]) index(head int, position int64) int {
	return int(position%int64(r.capacity))*r.heads + head
}

// record takes the queries of a step that starts at position first.
func (r *queryRing[T]) record(q Tensor[T], lse []float64, first int64) {
	if missing := int(min(first+int64(q.Tokens), int64(r.capacity)))*r.heads - len(r.lse); missing > 0 {
		r.queries, r.lse = append(r.queries, make([]T, missing*r.width)...), append(r.lse, make([]float64, missing)...)
	}
	for t := max(q.Tokens-r.capacity, 0); t < q.Tokens; t++ {
		for h := range r.heads {
			i := r.index(h, first+int64(t))
			copy(r.queries[i*r.width:], q.row(h, t))
			r.lse[i] = lse[h*q.Tokens+t]
		}
	}
}

// recall returns a query and its LSE, from the current step q or from the ring.
func (s *compressedState[T]) recall(q Tensor[T], head int, position int64) ([]T, float64) {
	if t := int(position - s.seen); t >= 0 {
		return q.row(head, t), s.lse[head*q.Tokens+t]
	}
	i := s.ring.index(head, position)
	return s.ring.queries[i*s.keyWidth:][:s.keyWidth], s.ring.lse[i]
}
