package sampling

// This is Earley's recognizer over bytes, with the treatment of nullable rules
// by Aycock and Horspool. Its sets never change, so a push is a new pointer and
// a pop is an old one.
//
// An item's origin is not a position in the text but a frame: the calls that were
// waiting there. Equal frames are one value, so two places with the same open
// rules have the same set, and so share their transitions and their mask.

import (
	"cmp"
	"slices"
)

// An item is a node reached inside a rule that began at origin. While a set is
// being built, a nil origin stands for the set's own frame.
type item struct {
	node   int32
	origin *frame
}

// A frame holds the calls that wait for rules begun at one place.
type frame struct {
	id      uint64
	waiters []waiter // sorted by rule; a nil origin is this frame
}

// A waiter resumes as an item when its rule is complete.
type waiter struct {
	rule int32
	item
}

// outside is the origin of what has no known caller. It never changes.
var outside = &frame{id: 1}

func (f *frame) number() uint64 {
	if f == nil {
		return 0
	}
	return f.id
}

func compareItems(a, b item) int {
	if a.node != b.node {
		return cmp.Compare(a.node, b.node)
	}
	return cmp.Compare(a.origin.number(), b.origin.number())
}

func compareWaiters(a, b waiter) int {
	return cmp.Or(cmp.Compare(a.rule, b.rule), compareItems(a.item, b.item))
}

// resume calls visit with each item that follows the completion of rule.
func (f *frame) resume(rule int32, visit func(item)) {
	first, _ := slices.BinarySearchFunc(f.waiters, rule, func(w waiter, rule int32) int { return cmp.Compare(w.rule, rule) })
	for _, w := range f.waiters[first:] {
		if w.rule != rule {
			break
		}
		visit(item{w.node, cmp.Or(w.origin, f)})
	}
}

// A closure builds one set from its seeds, by prediction and completion.
type closure struct {
	*program
	steps int

	scans            []item // those at a byte
	waiters          []waiter
	accepts, escapes bool // escapes: a rule with no known caller is complete

	// Most nodes appear with one origin, which needs no map.
	stack   []item
	touched []int32
	seen    []bool
	origins []*frame
	others  map[item]bool
}

func newClosure(p *program) closure {
	return closure{program: p, seen: make([]bool, len(p.nodes)), origins: make([]*frame, len(p.nodes))}
}

func (c *closure) reset() {
	for _, n := range c.touched {
		c.seen[n], c.origins[n] = false, nil
	}
	c.scans, c.waiters, c.stack, c.touched = c.scans[:0], c.waiters[:0], c.stack[:0], c.touched[:0]
	c.accepts, c.escapes, c.others = false, false, nil
}

func (c *closure) push(it item) {
	switch c.steps++; {
	case !c.live[it.node]:
		return
	case !c.seen[it.node]:
		c.seen[it.node], c.origins[it.node], c.touched = true, it.origin, append(c.touched, it.node)
	case c.origins[it.node] == it.origin || c.others[it]:
		return
	default:
		if c.others == nil {
			c.others = map[item]bool{}
		}
		c.others[it] = true
		c.steps += 8 // for the map's time and memory
	}
	c.stack = append(c.stack, it)
}

// run reports whether the set was finished within maxSteps.
func (c *closure) run() bool {
	for len(c.stack) > 0 && c.steps <= maxSteps {
		it := c.stack[len(c.stack)-1]
		c.stack = c.stack[:len(c.stack)-1]
		switch n := c.nodes[it.node]; n.kind {
		case nodeAccept:
			c.accepts = true
		case nodeByte:
			c.scans = append(c.scans, it)
		case nodeSplit:
			c.push(item{n.next, it.origin})
			c.push(item{n.other, it.origin})
		case nodeCall:
			c.call(n.other, item{n.next, it.origin})
		case nodeReturn:
			if it.origin == outside {
				c.escapes = true
			} else if it.origin != nil { // call has dealt with an empty match
				it.origin.resume(n.other, c.push)
			}
		}
	}
	return c.steps <= maxSteps
}

func (c *closure) call(rule int32, after item) {
	c.push(item{node: c.rules[rule]})
	if c.nullable[c.rules[rule]] {
		c.push(after)
	}
	wait := func(it item) { c.waiters, c.steps = append(c.waiters, waiter{rule, it}), c.steps+4 }
	// A call at the end of a rule returns straight to that rule's callers, much as
	// in Leo's refinement, so right recursion builds no chain of frames.
	if end := c.nodes[after.node]; end.kind == nodeReturn && after.origin != nil && after.origin != outside {
		after.origin.resume(end.other, wait)
	} else {
		wait(after)
	}
}
