package sampling

import "slices"

// A localMask is the part of a mask that does not depend on who called the open
// rules. Inside a JSON string that is nearly all of it, at any depth of nesting.
type localMask struct {
	allowed Mask
	exits   []exit
}

// An exit is a node of the trie at which an open rule is complete, so that the
// tokens below it depend on the caller.
type exit struct {
	node int32
	path string
}

// A walker visits the vocabulary's trie with a stack of states.
type walker struct {
	*automaton
	trie  []trieNode
	stack []int32 // the row before the byte at each depth
	mask  Mask    // with a spare word
}

// mask returns the cache's copy of s and its mask, which must not be changed.
func (c *Constraint) mask(s *state) (*state, Mask, error) {
	if cached := s.mask.Load(); cached != nil {
		return s, *cached, nil
	}
	a := c.automaton
	a.begin()
	s = a.adopt(s)
	mask := s.mask.Load()
	if mask == nil {
		if mask = new(c.computeMask(s)); !a.overflow {
			s.mask.Store(mask)
			a.bytes += 8 * len(*mask)
		}
	}
	return s, *mask, a.end()
}

func (c *Constraint) computeMask(s *state) Mask {
	v := c.vocabulary
	w := walker{c.automaton, v.trie, make([]int32, v.longest+1), make(Mask, v.maskWords()+1)}
	if len(w.closure.rules) == 0 {
		w.stack[0] = s.row
		w.walk(0, int32(len(w.trie)))
	} else {
		w.walkGrammar(s)
	}
	for _, twins := range v.twins {
		if w.mask.Allows(int(twins[0])) {
			w.mask.add(twins[1])
		}
	}
	if s.accepts {
		for _, id := range v.ends {
			w.mask.add(int32(id))
		}
	}
	return w.mask[:v.maskWords()]
}

// walk marks the tokens among the nodes [from, to) that do not die, and skips
// the subtree of each node that does.
func (w *walker) walk(from, to int32) {
	trie, stack, mask := w.trie[:to], w.stack, w.mask
	for i := int(from); i < len(trie); {
		n := trie[i]
		next := w.transitions[stack[n.depth]+int32(w.classes[n.label])]
		if next == unknown {
			next = w.step(stack[n.depth], n.label)
		}
		if next == dead {
			i = int(n.end)
			continue
		}
		stack[n.depth+1] = next
		mask.add(n.token)
		i++
	}
}

// walkGrammar starts from the local mask, and walks only below its exits.
func (w *walker) walkGrammar(s *state) {
	local := w.localize(s)
	if local.local == nil {
		found := w.walkLocally(local)
		if w.overflow {
			return
		}
		local.local, w.bytes = found, w.bytes+8*len(found.allowed)+48*len(found.exits)
	}
	copy(w.mask, local.local.allowed)
	for _, e := range local.local.exits {
		row := s.row
		for i := range len(e.path) {
			row = w.step(row, e.path[i])
		}
		w.stack[len(e.path)] = row
		w.walk(e.node+1, w.trie[e.node].end)
	}
}

// walkLocally is a walk of the whole trie that stops at exits.
func (w *walker) walkLocally(s *state) *localMask {
	var exits []exit
	path := make([]byte, len(w.stack))
	w.stack[0] = s.row
	for i := int32(0); int(i) < len(w.trie); {
		n := w.trie[i]
		next := w.step(w.stack[n.depth], n.label)
		if next == dead {
			i = n.end
			continue
		}
		w.stack[n.depth+1], path[n.depth] = next, n.label
		w.mask.add(n.token)
		if i++; i < n.end && w.state(next).escapes {
			exits, i = append(exits, exit{i - 1, string(path[:n.depth+1])}), n.end
		}
	}
	return &localMask{slices.Clone(w.mask), exits}
}
