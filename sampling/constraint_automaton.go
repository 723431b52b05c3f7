package sampling

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const (
	cacheBytes = 32 << 20
	maxSteps   = 1 << 24
)

// A state is a set of items. Cursors keep theirs when the cache is emptied, and
// the automaton then adopts them anew.
type state struct {
	scans            []item
	own              *frame // of the rules that begin here
	accepts, escapes bool

	row   int32 // where its transitions start, while it is in the cache
	mask  atomic.Pointer[Mask]
	local *localMask
}

// A transition is the row of the next state, or one of these.
const (
	dead    = 0
	unknown = -1
)

// An automaton determinizes a program as far as it is used. Its methods other
// than initial are called between begin and end.
type automaton struct {
	classes [256]uint8 // bytes that no node tells apart share a class
	width   int32      // the number of classes

	mutex       sync.Mutex
	closure     closure
	transitions []int32  // by row + class
	states      []*state // by row / width
	stateByKey  map[string]*state
	frameByKey  map[string]*frame
	frames      uint64 // the last id given out
	key         []byte
	bytes       int // held by the cache
	limit       int // on bytes, for this call
	overflow    bool
}

func newAutomaton(p *program) *automaton {
	a := &automaton{closure: newClosure(p), frames: outside.id}
	var begins [257]bool
	for _, n := range p.nodes {
		if n.kind == nodeByte {
			begins[n.low], begins[int(n.high)+1] = true, true
		}
	}
	for b := 1; b < 256; b++ {
		if a.classes[b] = a.classes[b-1]; begins[b] {
			a.classes[b]++
		}
	}
	a.width = int32(a.classes[255]) + 1
	a.empty()
	return a
}

func (a *automaton) empty() {
	for _, s := range a.states {
		s.mask.Store(nil)
		s.local = nil
	}
	a.transitions, a.states = make([]int32, a.width), []*state{{}} // the dead state
	a.stateByKey, a.frameByKey, a.bytes = map[string]*state{}, map[string]*frame{}, 0
}

func (a *automaton) begin() {
	a.mutex.Lock()
	if a.bytes > cacheBytes {
		a.empty()
	}
	a.limit, a.closure.steps, a.overflow = a.bytes+cacheBytes, 0, false
}

// end returns an error if the call ran past a limit, which voids its results.
func (a *automaton) end() error {
	defer a.mutex.Unlock()
	if a.overflow {
		return check.Errorf(pkg, quoin.ErrTooLarge, "the constraint needs more than %d MiB of new states or %d steps here", cacheBytes>>20, maxSteps)
	}
	return nil
}

func (a *automaton) initial() (*state, error) {
	a.begin()
	a.closure.push(item{a.closure.start, outside})
	first := a.state(a.close())
	return first, a.end()
}

func (a *automaton) state(row int32) *state { return a.states[uint32(row)/uint32(a.width)] }

// step returns the row that follows a byte.
func (a *automaton) step(row int32, b byte) int32 {
	if next := a.transitions[row+int32(a.classes[b])]; next != unknown {
		return next
	}
	if a.overflow {
		return dead
	}
	a.closure.reset()
	scans := a.state(row).scans
	a.closure.steps += len(scans) / 4
	for _, it := range scans {
		if n := a.closure.nodes[it.node]; n.low <= b && b <= n.high {
			a.closure.push(item{n.next, it.origin})
		}
	}
	next := a.close()
	if !a.overflow {
		a.transitions[row+int32(a.classes[b])] = next
	}
	return next
}

// close finishes the set under construction, and returns its row.
func (a *automaton) close() int32 {
	c := &a.closure
	if !c.run() || a.bytes > a.limit {
		a.overflow = true
		return dead
	}
	if len(c.touched) == 0 {
		return dead
	}
	own := a.internFrame(c.waiters)
	for i, it := range c.scans {
		c.scans[i].origin = cmp.Or(it.origin, own)
	}
	return a.intern(c.scans, own, c.accepts, c.escapes).row
}

func appendItem(key []byte, it item) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(key, uint64(it.node)), it.origin.number())
}

// internFrame returns the one frame with these waiters, which it reorders.
func (a *automaton) internFrame(waiters []waiter) *frame {
	if len(waiters) == 0 {
		return outside
	}
	slices.SortFunc(waiters, compareWaiters)
	waiters, a.key = slices.Compact(waiters), a.key[:0]
	for _, w := range waiters {
		a.key = appendItem(binary.AppendUvarint(a.key, uint64(w.rule)), w.item)
	}
	f := a.frameByKey[string(a.key)]
	if f == nil {
		a.frames++
		f = &frame{a.frames, slices.Clone(waiters)}
		a.frameByKey[string(a.key)], a.bytes = f, a.bytes+96+len(a.key)+24*len(waiters)
	}
	return f
}

// intern returns the one state with these items, which it reorders.
func (a *automaton) intern(scans []item, own *frame, accepts, escapes bool) *state {
	slices.SortFunc(scans, compareItems)
	scans, a.key = slices.Compact(scans), append(a.key[:0], 0, 0)
	if accepts {
		a.key[0] = 1
	}
	if escapes {
		a.key[1] = 1
	}
	for _, it := range scans {
		a.key = appendItem(a.key, it)
	}
	s := a.stateByKey[string(a.key)]
	if s == nil {
		s = &state{scans: slices.Clone(scans), own: own, accepts: accepts, escapes: escapes, row: int32(len(a.transitions))}
		a.stateByKey[string(a.key)], a.states = s, append(a.states, s)
		for range a.width {
			a.transitions = append(a.transitions, unknown)
		}
		a.bytes += 160 + len(a.key) + 16*len(scans) + 8*int(a.width)
	}
	return s
}

// adopt returns the cache's copy of a state that may be older than the cache.
func (a *automaton) adopt(s *state) *state {
	if int(s.row) < len(a.transitions) && a.state(s.row) == s {
		return s
	}
	return a.intern(slices.Clone(s.scans), s.own, s.accepts, s.escapes)
}

// localize returns the state with the callers of its open rules forgotten.
func (a *automaton) localize(s *state) *state {
	waiters := slices.Clone(s.own.waiters)
	for i, w := range waiters {
		if w.origin != nil {
			waiters[i].origin = outside
		}
	}
	own, scans := a.internFrame(waiters), slices.Clone(s.scans)
	for i, it := range scans {
		if scans[i].origin = outside; it.origin == s.own {
			scans[i].origin = own
		}
	}
	return a.intern(scans, own, false, false)
}
