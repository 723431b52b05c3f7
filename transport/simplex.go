package transport

import (
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// relativeTolerance, times the largest potential, is how negative a reduced
// cost must be to enter. No tolerance is absolute, so scale does not matter.
const relativeTolerance = 0x1p-44

// A job is the state that all levels of one exact solve share.
type job struct {
	ctx                         context.Context
	workers                     int
	maxPivots                   int64 // 0 for no limit
	progress                    func(quoin.Progress)
	pivots, rounds, evaluations int64
	lists                       shortlists // reused by every search
}

// A simplex is the network simplex method on a pool of arcs.
type simplex struct {
	*basis

	// pool[v] is the arc between node v and the root, at its working price.
	// The other arcs follow, in runs that share a point.
	pool      []arc
	cursor    int
	largest   float64 // |potential|, at the last refresh
	tolerance float64
}

// reprice gives the tree the working prices of the pool, and fresh potentials.
func (s *simplex) reprice() {
	for v := s.next[s.root]; v != s.root; v = s.next[s.last[v]] {
		s.cost[v] = s.pool[v].cost
	}
	s.largest = s.refresh()
	s.tolerance = relativeTolerance * s.largest
}

// optimize pivots until no pooled arc can enter under fresh potentials.
func (s *simplex) optimize(j *job) error {
	block := max(16, int(0.2*math.Sqrt(float64(len(s.pool)))))
	for s.reprice(); ; s.reprice() {
		if !check.IsFinite(4 * s.largest) {
			return errOverflow
		}
		pivots := int32(0)
		for ; pivots < s.root; pivots++ {
			in, reduced := s.entering(block)
			if in < 0 {
				break
			}
			if j.pivots++; j.maxPivots > 0 && j.pivots > j.maxPivots {
				return check.Errorf(pkg, quoin.ErrNotConverged, "no optimum after the limit of %d pivots", j.maxPivots)
			}
			if pivots%64 == 0 && j.ctx.Err() != nil {
				return j.ctx.Err()
			}
			s.pivot(s.pool[in], reduced)
		}
		if pivots == 0 {
			return nil
		}
		option.Report(j.progress, "pivot", j.pivots, 0)
	}
}

var errOverflow = check.Errorf(pkg, quoin.ErrOutOfRange, "the solution overflows float64; scale the costs, prices or masses down")

// entering returns the best arc of the next block that has one, or -1.
func (s *simplex) entering(block int) (in int, reduced float64) {
	for left := len(s.pool); left > 0; {
		begin := s.cursor
		end := min(begin+block, len(s.pool))
		if s.cursor = end; end == len(s.pool) {
			s.cursor = 0
		}
		if k, reduced := mostNegative(s.pool[begin:end], s.height, -s.tolerance); k >= 0 {
			return begin + k, reduced
		}
		left -= end - begin
	}
	return -1, 0
}

func mostNegative(arcs []arc, height []float64, bound float64) (best int, reduced float64) {
	best = -1
	for k, a := range arcs {
		if r := a.cost - height[a.tail] + height[a.head]; r < bound {
			best, bound = k, r
		}
	}
	return best, bound
}

// prune drops the arcs after pool[:fixed] that are furthest from entering, to
// leave about keep of them. Pricing finds again any that come to matter.
func (s *simplex) prune(fixed, keep int) {
	arcs := s.pool[fixed:]
	if len(arcs) <= keep {
		return
	}
	reduced := func(a arc) float64 { return a.cost - s.height[a.tail] + s.height[a.head] }
	sample := make([]float64, 256)
	for k := range sample {
		sample[k] = reduced(arcs[scatter(uint32(k), len(arcs))])
	}
	limit := max(lowest(sample, int(float64(len(sample))*float64(keep)/float64(len(arcs)))), s.tolerance)
	s.pool = s.pool[:fixed+len(slices.DeleteFunc(arcs, func(a arc) bool { return reduced(a) > limit }))]
	s.cursor = min(s.cursor, len(s.pool)-1)
}
