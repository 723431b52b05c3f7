package transport

import (
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A candidate is a partner for some point. Its value is the cost of the pair
// less the partner's potential.
type candidate struct {
	value, cost float64
	partner     int32
}

// A shortlist keeps, in order, the least candidates offered to it.
type shortlist struct {
	items []candidate // its capacity is how many to keep
	bound float64     // only a value below this can enter
}

func (l *shortlist) add(c candidate) {
	if len(l.items) < cap(l.items) {
		l.items = l.items[:len(l.items)+1]
	}
	items := l.items
	k := len(items) - 1
	for ; k > 0 && items[k-1].value > c.value; k-- {
		items[k] = items[k-1]
	}
	items[k] = c
	if len(items) == cap(items) {
		l.bound = items[len(items)-1].value
	}
}

// shortlists hold one list for each point of a side.
type shortlists struct {
	of      []shortlist
	storage []candidate
}

func (ls *shortlists) reset(bounds []float64, keep int) {
	ls.of = slices.Grow(ls.of[:0], len(bounds))[:len(bounds)]
	ls.storage = slices.Grow(ls.storage[:0], len(bounds)*keep)
	for i, bound := range bounds {
		// A finite bound keeps forbidden pairs off the slow path.
		ls.of[i] = shortlist{items: ls.storage[i*keep : i*keep : (i+1)*keep], bound: min(bound, math.MaxFloat64)}
	}
}

// search finds, for each point p of a side, the keep partners with the least
// cost − potentials[partner] below bounds[p]. The lists last until the next
// search. Every cost that it reads is also checked.
func (j *job) search(c costs, s side, potentials, bounds []float64, keep int) ([]shortlist, error) {
	j.lists.reset(bounds, keep)
	lists := j.lists.of
	if flip, ok := c.(transposer); ok && s == targets {
		c, s = flip.transposed(), sources
	}
	if points, ok := c.(*pointCosts); ok && points.searchable() {
		return lists, j.searchTree(points, potentials, lists)
	}
	if sparse, ok := c.(*sparseCosts); ok {
		j.evaluations += int64(len(sparse.values))
	} else {
		j.evaluations += int64(len(lists)) * int64(len(potentials))
	}
	if s == targets {
		return lists, j.searchColumns(c, potentials, lists)
	}
	minima := make([][linalg.GapClasses]float64, workersFor(c, j.workers))
	return lists, eachRow(j.ctx, c, j.workers, func(worker, i int, partners []int32, values []float64) error {
		// Rows start at different columns, or ties would send all to the same few.
		start := scatter(uint32(i)+uint32(j.rounds)<<8, len(values))
		if partners != nil {
			lists[i].scanSparse(partners[start:], values[start:], potentials)
			lists[i].scanSparse(partners[:start], values[:start], potentials)
			return nil
		}
		return lists[i].scanRow(values, potentials, start, &minima[worker])
	})
}

func (l *shortlist) scanSparse(partners []int32, values, potentials []float64) {
	for k, p := range partners {
		if value := values[k] - potentials[p]; value < l.bound {
			l.add(candidate{value, values[k], p})
		}
	}
}

func (l *shortlist) scanRow(values, potentials []float64, start int, minima *[linalg.GapClasses]float64) error {
	first := linalg.FirstGapBelow(values, potentials, l.bound)
	if first == len(values) {
		return nil
	}
	if len(values)-first >= 4*linalg.GapClasses && cap(l.items) <= linalg.GapClasses {
		// One pass without branches gives a bound that few candidates are under.
		linalg.GapMinima(minima, values[first:], potentials[first:])
		l.tighten(minima)
	}
	start = max(start, first)
	for _, span := range [2][2]int{{start, len(values)}, {first, start}} {
		for p, end := span[0], span[1]; p < end; p++ {
			if p += linalg.FirstGapBelow(values[p:end], potentials[p:end], l.bound); p == end {
				break
			}
			if isBadCost(values[p]) {
				return errBadCost
			}
			l.add(candidate{values[p] - potentials[p], values[p], int32(p)})
		}
	}
	return nil
}

// tighten lowers the bound as far as values known to be on offer allow.
func (l *shortlist) tighten(offered *[linalg.GapClasses]float64) {
	var items [linalg.GapClasses]keyed
	count := 0
	for _, value := range offered {
		if value < l.bound {
			items[count].key = value
			count++
		}
	}
	if keep := cap(l.items); count > keep {
		selectLowest(items[:count], keep-1)
		l.bound = math.Nextafter(items[keep-1].key, l.bound)
	}
}

// searchColumns serves the targets' lists from costs that come by rows.
func (j *job) searchColumns(c costs, potentials []float64, lists []shortlist) error {
	n, m := c.dims()
	width := m // a computed row costs the same however little of it is read
	if _, ok := c.(*storedCosts); ok {
		width = 2048
	}
	return parallel.For(j.ctx, j.workers, (m+width-1)/width, func(_, block int) error {
		lists := lists[block*width : min(m, (block+1)*width)]
		buf, bounds := make([]float64, c.bufferLen()), make([]float64, len(lists))
		for p := range lists {
			bounds[p] = lists[p].bound
		}
		start := scatter(uint32(block)+uint32(j.rounds)<<8, n)
		for step := range n {
			if err := j.ctx.Err(); err != nil {
				return err
			}
			i := (start + step) % n
			_, values := c.row(buf, i)
			if err := offerRow(lists, bounds, values[block*width:][:len(lists)], int32(i), potentials[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// offerRow offers one source to each target's list. bounds mirrors the lists.
func offerRow(lists []shortlist, bounds, values []float64, source int32, potential float64) error {
	for p := 0; p < len(values); p++ {
		if p += linalg.FirstGapBelow(values[p:], bounds[p:], potential); p == len(values) {
			break
		}
		if isBadCost(values[p]) {
			return errBadCost
		}
		if value := values[p] - potential; value < bounds[p] {
			lists[p].add(candidate{value, values[p], source})
			bounds[p] = lists[p].bound
		}
	}
	return nil
}

func (j *job) searchTree(c *pointCosts, potentials []float64, lists []shortlist) error {
	const batch = 128
	tree, loop := c.to.index(j.ctx, c.weights), parallel.Loop{Workers: j.workers}
	if err := j.ctx.Err(); err != nil {
		return err
	}
	if tree.load(potentials) {
		err := inBatches(j.ctx, loop, len(tree.cells), batch, func(_, k int) error {
			tree.fit(&tree.cells[k])
			return nil
		})
		if err != nil {
			return err
		}
	}
	tried := make([]int64, len(lists)/batch+1)
	err := inBatches(j.ctx, loop, len(lists), batch, func(_, i int) error {
		x := c.from.point(i)
		tried[i/batch] += tree.search(0, &x, &lists[i], uint32(i))
		return nil
	})
	for _, count := range tried {
		j.evaluations += count
	}
	return err
}

// index returns the cloud's k-d tree.
func (c *cloud) index(ctx context.Context, weights []float64) *kdTree {
	if c.tree == nil {
		c.tree = newKDTree(ctx, c, weights)
	}
	return c.tree
}

// transform returns the capped c-transform of the other side's potentials:
// the most that each point of s can have, or +Inf if nothing limits it.
func (j *job) transform(c costs, s side, potentials, caps []float64) ([]float64, error) {
	lists, err := j.search(c, s, potentials, caps, 1)
	if err != nil {
		return nil, err
	}
	out := slices.Clone(caps)
	for p := range lists {
		if items := lists[p].items; len(items) > 0 {
			out[p] = items[0].value
		}
	}
	return out, nil
}

// settle gives the potential 0 to points that nothing limits.
func settle(potentials []float64) []float64 {
	for p, x := range potentials {
		if math.IsInf(x, 0) {
			potentials[p] = 0
		}
	}
	return potentials
}
