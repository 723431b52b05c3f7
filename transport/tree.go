package transport

import "math"

// An arc leads from a source or the root to a target or the root.
type arc struct {
	tail, head int32
	cost       float64
}

// A basis is the spanning tree of the network simplex, kept strongly feasible
// (Cunningham, 1976) so that degenerate pivots cannot cycle.
//
// Nodes are the sources, then the targets, then the root. Flow between a point
// and the root is unmatched mass. A source's arc to its parent always points
// up and a target's down, so each node stores that arc's flow and cost, and
// nothing is stored per arc.
type basis struct {
	firstTarget, root int32
	nodes             []node
	next, prev        []int32   // a circular list in preorder
	last              []int32   // each node's last descendant in that list
	cost              []float64 // of the arc to the parent

	// height is a source's potential, and minus a target's. An arc's reduced
	// cost is cost − height[tail] + height[head].
	height []float64
}

// A node holds what climbing the tree reads.
type node struct {
	parent, size int32
	flow         float64
}

// newStar returns the basis that leaves all mass, which is positive, unmatched.
func newStar(mass bySide) *basis {
	root := int32(len(mass[sources]) + len(mass[targets]))
	b := &basis{
		firstTarget: int32(len(mass[sources])), root: root, nodes: make([]node, 0, root+1),
		next: make([]int32, root+1), prev: make([]int32, root+1), last: make([]int32, root+1),
		cost: make([]float64, root+1), height: make([]float64, root+1),
	}
	for _, masses := range mass {
		for _, flow := range masses {
			b.nodes = append(b.nodes, node{parent: root, size: 1, flow: flow})
		}
	}
	b.nodes = append(b.nodes, node{parent: -1, size: root + 1})
	for v := range root + 1 {
		b.link(v, (v+1)%(root+1))
		b.last[v] = v
	}
	b.last[root] = root - 1
	return b
}

func (b *basis) link(u, v int32) { b.next[u], b.prev[v] = v, u }

// refresh recomputes the heights from the root, which sheds the rounding of
// many small shifts, and returns the largest magnitude among them.
func (b *basis) refresh() (largest float64) {
	b.height[b.root] = 0
	for v := b.next[b.root]; v != b.root; v = b.next[v] {
		step := b.cost[v]
		if v >= b.firstTarget {
			step = -step
		}
		b.height[v] = b.height[b.nodes[v].parent] + step
		largest = max(largest, math.Abs(b.height[v]))
	}
	return largest
}

// pivot brings in an arc whose reduced cost is negative.
func (b *basis) pivot(in arc, reduced float64) {
	apex, cut, flow, tailSide := b.ratioTest(in.tail, in.head)
	inner, outer, shift := in.tail, in.head, reduced
	if !tailSide {
		inner, outer, shift = in.head, in.tail, -reduced
	}
	if flow > 0 {
		b.push(in.tail, apex, flow)
		b.push(in.head, apex, -flow)
	}
	size := b.nodes[cut].size
	b.resize(b.nodes[cut].parent, apex, -size)
	b.resize(outer, apex, size)
	b.detach(cut)
	end := b.reroot(inner, cut, node{parent: outer, size: size, flow: flow}, in.cost)
	b.attach(inner, end, outer)
	if rest := b.root + 1 - size; rest < size {
		b.shift(b.next[end], outer, rest, -shift)
	} else {
		b.shift(inner, end, size, shift)
	}
}

// ratioTest climbs from both ends of the entering arc to where they meet, and
// finds the node whose arc leaves. Of the arcs that block, it is the last one
// met going round from the apex in the entering arc's direction.
func (b *basis) ratioTest(tail, head int32) (apex, cut int32, flow float64, tailSide bool) {
	nodes, firstTarget := b.nodes, b.firstTarget
	tailFlow, headFlow := math.Inf(1), math.Inf(1)
	var tailCut, headCut int32
	for tail != head {
		if u, v := &nodes[tail], &nodes[head]; u.size < v.size {
			if u.flow < tailFlow && tail < firstTarget {
				tailFlow, tailCut = u.flow, tail
			}
			tail = u.parent
		} else {
			if v.flow <= headFlow && head >= firstTarget {
				headFlow, headCut = v.flow, head
			}
			head = v.parent
		}
	}
	if tailFlow < headFlow {
		return tail, tailCut, tailFlow, true
	}
	return tail, headCut, headFlow, false
}

// push sends flow down the path from the apex to v.
func (b *basis) push(v, apex int32, flow float64) {
	if v < b.firstTarget {
		flow = -flow
	}
	// Sources and targets alternate, as the root can only be the apex.
	for ; v != apex; v, flow = b.nodes[v].parent, -flow {
		b.nodes[v].flow += flow
	}
}

func (b *basis) resize(v, apex, change int32) {
	for nodes := b.nodes; v != apex; v = nodes[v].parent {
		nodes[v].size += change
	}
}

// detach takes the subtree of cut out of the preorder list.
func (b *basis) detach(cut int32) {
	before, end := b.prev[cut], b.last[cut]
	b.link(before, b.next[end])
	b.replaceLast(b.nodes[cut].parent, end, before)
}

// attach puts the detached nodes from first to end first under parent.
func (b *basis) attach(first, end, parent int32) {
	b.link(end, b.next[parent])
	b.link(parent, first)
	b.replaceLast(parent, parent, end)
}

func (b *basis) replaceLast(v, old, end int32) {
	for ; v >= 0 && b.last[v] == old; v = b.nodes[v].parent {
		b.last[v] = end
	}
}

// reroot turns the detached subtree of cut so that inner is its top, hanging by
// the given arc, and returns the end of its new preorder. Each node of the stem
// from inner to cut follows its former child, with its other descendants.
func (b *basis) reroot(inner, cut int32, top node, cost float64) (end int32) {
	end = b.last[inner]
	childPrev, childLast, childAfter := b.prev[inner], end, b.next[end]
	hang := top
	for child := inner; ; {
		old := b.nodes[child]
		b.nodes[child], hang = hang, node{parent: child, size: top.size - old.size, flow: old.flow}
		b.cost[child], cost = cost, b.cost[child]
		if child == cut {
			break
		}
		v := old.parent
		vPrev := b.prev[v]
		b.link(end, v)
		end = childPrev
		if vLast := b.last[v]; vLast != childLast {
			b.link(end, childAfter)
			end, childLast, childAfter = vLast, vLast, b.next[vLast]
		}
		child, childPrev = v, vPrev
	}
	for v := cut; v != top.parent; v = b.nodes[v].parent {
		b.last[v] = end
	}
	return end
}

// shift raises the count nodes from first to end. Walking in from both ends
// halves the chain of dependent loads, which is what this loop waits on.
func (b *basis) shift(first, end, count int32, by float64) {
	height := b.height
	next, prev := b.next[:len(height)], b.prev[:len(height)]
	for ; count >= 2; count -= 2 {
		height[first] += by
		height[end] += by
		first, end = next[first], prev[end]
	}
	if count == 1 {
		height[first] += by
	}
}
