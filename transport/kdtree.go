package transport

import (
	"context"
	"math"
)

const (
	treeAxes      = 4
	treeMinPoints = 2048
	leafPoints    = 16
)

// A vector is a point padded with zeros to treeAxes.
type vector [treeAxes]float64

// A kdTree finds the points y with the least |x − y|² − g(y), for potentials g.
//
// With u = y − c measured from a cell's center c, and v = x − c, that value is
// |v|² − 2v·u + h(u), where h(u) = |u|² − g. Near an optimum h is nearly linear
// across a cell, so each cell fits h(u) ≈ 2β·u + const by least squares and
// keeps μ = min h(u) − 2β·u. Then
//
//	|x − y|² − g(y) ≥ |v|² + μ − 2 max over the cell's box of (v − β)·u.
//
// The bound holds for any β, and stays tight when mass moves far: c + β is
// where the cell's mass comes from.
type kdTree struct {
	weights    vector
	points     []vector // in tree order
	index      []int32  // of each in the cloud
	potentials []float64
	cells      []cell // in preorder, so a left child follows its parent
}

// A cell's lengths are weighted, apart from its center.
type cell struct {
	center, half, slope vector
	floor, top          float64 // μ, and the largest potential
	begin, end, right   int32   // right is 0 in a leaf
}

func (c *cloud) point(i int) (p vector) {
	for k, axis := range c.axes {
		p[k] = axis[i]
	}
	return p
}

// newKDTree leaves the tree unfinished if the context ends.
func newKDTree(ctx context.Context, c *cloud, weights []float64) *kdTree {
	t := &kdTree{points: make([]vector, c.size()), index: make([]int32, c.size())}
	t.potentials, t.cells = filled(c.size(), math.NaN()), make([]cell, 0, 2*(c.size()/leafPoints+1))
	copy(t.weights[:], weights)
	items := make([]keyed, c.size())
	for i := range items {
		items[i].index = int32(i)
	}
	t.split(ctx, c, items, 0)
	for i, item := range items {
		t.index[i], t.points[i] = item.index, c.point(int(item.index))
	}
	return t
}

// split adds the cell of the items, which start at begin, and those below it.
func (t *kdTree) split(ctx context.Context, c *cloud, items []keyed, begin int) {
	box, widest := cell{begin: int32(begin), end: int32(begin + len(items))}, 0
	for k, axis := range c.axes {
		low, high := math.Inf(1), math.Inf(-1)
		for _, item := range items {
			low, high = min(low, axis[item.index]), max(high, axis[item.index])
		}
		box.center[k] = low + (high-low)/2
		box.half[k] = max(high-box.center[k], box.center[k]-low) * t.weights[k]
		if box.half[k] > box.half[widest] {
			widest = k
		}
	}
	self := len(t.cells)
	t.cells = append(t.cells, box)
	if len(items) <= leafPoints || ctx.Err() != nil {
		return
	}
	for i, item := range items {
		items[i].key = c.axes[widest][item.index]
	}
	half := splitPoint(len(items), leafPoints)
	selectLowest(items, half)
	t.split(ctx, c, items[:half], begin)
	t.cells[self].right = int32(len(t.cells))
	t.split(ctx, c, items[half:], begin+half)
}

// offset returns the weighted difference p − q.
func (t *kdTree) offset(p, q *vector) (a, b, c, d float64) {
	w := &t.weights
	return (p[0] - q[0]) * w[0], (p[1] - q[1]) * w[1], (p[2] - q[2]) * w[2], (p[3] - q[3]) * w[3]
}

// load sets the potentials, and reports whether the cells need fitting again.
func (t *kdTree) load(potentials []float64) (changed bool) {
	for k, p := range t.index {
		changed = changed || t.potentials[k] != potentials[p]
		t.potentials[k] = potentials[p]
	}
	return changed
}

// fit prepares a cell's bound for the current potentials.
func (t *kdTree) fit(box *cell) {
	box.slope = t.fitSlope(box)
	box.floor, box.top = math.Inf(1), math.Inf(-1)
	slope := &box.slope
	for p := box.begin; p < box.end; p++ {
		a, b, c, d := t.offset(&t.points[p], &box.center)
		g := t.potentials[p]
		box.floor = min(box.floor, a*(a-2*slope[0])+b*(b-2*slope[1])+c*(c-2*slope[2])+d*(d-2*slope[3])-g)
		box.top = max(box.top, g)
	}
	margin := math.Abs(box.floor)
	for k, half := range box.half {
		margin += half * (half + 2*math.Abs(slope[k]))
	}
	box.floor -= roundingMargin * margin
}

// roundingMargin keeps rounding from lifting a bound above a true value.
const roundingMargin = 0x1p-49

// fitSlope returns β, from a sample of the cell's points.
func (t *kdTree) fitSlope(box *cell) (slope vector) {
	// The normal equations of h ≈ const + 2β·u, with the right side last.
	var system [treeAxes + 1][treeAxes + 2]float64
	for p, step := box.begin, 1+(box.end-box.begin)/32; p < box.end; p += step {
		a, b, c, d := t.offset(&t.points[p], &box.center)
		terms := [treeAxes + 2]float64{1, a, b, c, d, a*a + b*b + c*c + d*d - t.potentials[p]}
		for r := range system {
			for k := r; k < len(terms); k++ {
				system[r][k] += terms[r] * terms[k]
			}
		}
	}
	for k, half := range box.half {
		system[k+1][k+1] += 1e-3*half*half + math.SmallestNonzeroFloat64 // flat cells still have a solution
	}
	for pivot := range system {
		for r := pivot + 1; r < len(system); r++ {
			factor := system[pivot][r] / system[pivot][pivot]
			for k := r; k < len(system[r]); k++ {
				system[r][k] -= factor * system[pivot][k]
			}
		}
	}
	for r := treeAxes; r >= 1; r-- {
		rest := system[r][treeAxes+1] / 2
		for k := r; k < treeAxes; k++ {
			rest -= system[r][k+1] * slope[k]
		}
		slope[r-1] = rest / system[r][r]
	}
	return slope
}

// bound returns a value that no point of the cell is below, as seen from x.
func (t *kdTree) bound(box *cell, x *vector) float64 {
	a, b, c, d := t.offset(x, &box.center)
	half, slope := &box.half, &box.slope
	square := a*a + b*b + c*c + d*d
	tilt := math.Abs(a-slope[0])*half[0] + math.Abs(b-slope[1])*half[1] + math.Abs(c-slope[2])*half[2] + math.Abs(d-slope[3])*half[3]
	fitted := square*(1-roundingMargin) + box.floor - tilt*(2+2*roundingMargin)

	// The distance to the box does better on wide cells, where h is curved.
	a, b, c, d = math.Abs(a)-half[0], math.Abs(b)-half[1], math.Abs(c)-half[2], math.Abs(d)-half[3]
	a, b, c, d = a+math.Abs(a), b+math.Abs(b), c+math.Abs(c), d+math.Abs(d)
	plain := (a*a+b*b+c*c+d*d)/4 - roundingMargin*square - box.top
	if fitted > plain { // false if the fit overflowed to NaN
		return fitted
	}
	return plain
}

// search offers the list every point under a cell that could enter it, and
// returns how many it tried. The bits of turns break ties between children.
func (t *kdTree) search(at int32, x *vector, list *shortlist, turns uint32) int64 {
	box := &t.cells[at]
	if box.right == 0 {
		for p := box.begin; p < box.end; p++ {
			a, b, c, d := t.offset(x, &t.points[p])
			cost := a*a + b*b + c*c + d*d
			if value := cost - t.potentials[p]; value < list.bound {
				list.add(candidate{value, cost, t.index[p]})
			}
		}
		return int64(box.end - box.begin)
	}
	first, second := at+1, box.right
	firstBound, secondBound := t.bound(&t.cells[first], x), t.bound(&t.cells[second], x)
	if secondBound < firstBound || secondBound == firstBound && turns&1 == 1 {
		first, second, firstBound, secondBound = second, first, secondBound, firstBound
	}
	var tried int64
	if firstBound < list.bound {
		tried = t.search(first, x, list, turns>>1)
	}
	if secondBound < list.bound {
		tried += t.search(second, x, list, turns>>1)
	}
	return tried
}
