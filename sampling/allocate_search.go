package sampling

import (
	"cmp"
	"container/heap"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/option"
)

// An incumbent is the best integer allocation found, with the evidence for it.
type incumbent struct {
	best       []float64
	logFailure float64
	bound      float64 // no allocation fails less
	relaxed    []float64
	single     int
	nodes      int
}

func (in *incumbent) counts() []int {
	counts := make([]int, len(in.best))
	for j, count := range in.best {
		counts[j] = int(count)
	}
	return counts
}

// boxes is a heap with the least bound first.
type boxes []*box

func (h boxes) Len() int           { return len(h) }
func (h boxes) Less(i, j int) bool { return h[i].bound < h[j].bound }
func (h boxes) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *boxes) Push(b any)        { *h = append(*h, b.(*box)) }
func (h *boxes) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// search is best-first branch and bound. Rounding the relaxation and polishing
// the result is not enough: it can miss the optimum by several points.
func (f *failure) search(ctx context.Context, budget int, o AllocateOptions) (*incumbent, error) {
	in, root := f.start(budget, o.Limits)
	if len(f.exponents) == 0 {
		return in, ctx.Err()
	}
	cutoff := math.Inf(1) // the root is solved in full, for its weights
	for open := (boxes{root}); len(open) > 0; {
		b := heap.Pop(&open).(*box)
		if b.bound >= cutoff || in.nodes == o.MaxIterations {
			in.bound = min(in.bound, b.bound)
			break
		}
		if err := f.relax(ctx, b, o.Tolerance/10, cutoff); err != nil {
			return nil, err
		}
		if in.nodes++; b == root {
			in.relaxed = slices.Clone(b.point)
		}
		if err := f.offer(ctx, in, roundToSum(b.point, budget), root.high); err != nil {
			return nil, err
		}
		option.Report(o.Progress, "search", in.nodes, 0)
		cutoff = math.Exp(in.logFailure) - 0.999*o.Tolerance
		children := b.split(budget)
		if b.bound >= cutoff || len(children) == 0 {
			in.bound = min(in.bound, b.bound)
			continue
		}
		for _, child := range children {
			heap.Push(&open, child)
		}
	}
	return in, nil
}

// start fills the settings in the order of their merit alone, which without
// limits spends everything on the best.
func (f *failure) start(budget int, limits []int) (*incumbent, *box) {
	settings := len(limits)
	root := &box{low: make([]float64, settings), high: make([]float64, settings), point: make([]float64, settings)}
	alone := make([]float64, settings)
	for j, limit := range limits {
		alone[j], root.high[j] = f.at(allIn(j, settings, float64(budget))), float64(min(limit, budget))
	}
	slices.SortStableFunc(f.order, func(i, j int) int { return cmp.Compare(alone[i], alone[j]) })
	spare := float64(budget)
	for _, j := range f.order {
		root.point[j] = min(spare, root.high[j])
		spare -= root.point[j]
	}
	logFailure := f.at(root.point)
	return &incumbent{
		best: slices.Clone(root.point), relaxed: slices.Clone(root.point), single: f.order[0],
		logFailure: logFailure, bound: math.Exp(logFailure),
	}, root
}

// offer makes k the incumbent if it is better, and then moves one sample at a
// time while that helps.
func (f *failure) offer(ctx context.Context, in *incumbent, k, limits []float64) error {
	const margin = 1e-12 // so that rounding breaks no tie
	for range 4 * len(k) {
		logFailure := f.at(k)
		if logFailure >= in.logFailure-margin {
			break
		}
		in.best, in.logFailure = slices.Clone(k), logFailure
		source, target := 0, 0
		for from := range k {
			for to := range k {
				if from == to || k[from] == 0 || k[to] == limits[to] {
					continue
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				if moved := f.afterMove(from, to, 1); moved < logFailure {
					source, target, logFailure = from, to, moved
				}
			}
		}
		k[source]--
		k[target]++
	}
	return nil
}

// roundToSum rounds by the largest remainders.
func roundToSum(point []float64, budget int) []float64 {
	rounded, order := make([]float64, len(point)), make([]int, len(point))
	for j, count := range point {
		rounded[j], order[j] = math.Floor(count), j
		budget -= int(rounded[j])
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(point[j]-rounded[j], point[i]-rounded[i]) })
	for _, j := range order[:budget] {
		rounded[j]++
	}
	return rounded
}

// split divides the box at its most fractional count, and returns the parts that
// hold an allocation. It returns none if the point is whole.
func (b *box) split(budget int) []*box {
	at, fraction := -1, 1e-9
	for j, count := range b.point {
		if off := math.Abs(count - math.Round(count)); off > fraction {
			at, fraction = j, off
		}
	}
	if at < 0 {
		return nil
	}
	below := &box{b.low, slices.Clone(b.high), slices.Clone(b.point), b.bound}
	above := &box{slices.Clone(b.low), b.high, slices.Clone(b.point), b.bound}
	below.high[at], above.low[at] = math.Floor(b.point[at]), math.Ceil(b.point[at])
	return slices.DeleteFunc([]*box{below, above}, func(part *box) bool { return !part.enter(budget) })
}

// enter moves the point into the box, and reports whether the budget fits there.
func (b *box) enter(budget int) bool {
	spare := float64(budget)
	var least, most float64
	for j, count := range b.point {
		b.point[j] = min(max(count, b.low[j]), b.high[j])
		spare, least, most = spare-b.point[j], least+b.low[j], most+b.high[j]
	}
	for j, count := range b.point {
		b.point[j] = min(max(count+spare, b.low[j]), b.high[j])
		spare -= b.point[j] - count
	}
	return least <= float64(budget) && float64(budget) <= most
}
