package pricing

import (
	"slices"
	"sort"
)

// trie sells a direct mechanism through menus. Paths that start alike share a
// branch, and each menu lists the ways to go on. A refusal that no path makes
// ends trade.
//
// In its state, stage is the node, or len(nodes) once trade has ended, and
// resting is how many rounds of the node's run are left.
type trie struct {
	*design
	nodes  []trieNode // the root, with no rounds, comes first
	widest int
}

type trieNode struct {
	Run
	start    int64
	children []int
}

func newTrie(d *design) *trie {
	t := &trie{design: d, nodes: make([]trieNode, 1), widest: 1}
	for _, path := range d.direct.Paths {
		node := 0
		for _, run := range path {
			for run.Rounds > 0 {
				node = t.descend(node, run)
				run.Rounds -= t.nodes[node].Rounds
			}
		}
	}
	return t
}

// child returns the child of node that has contract c, or -1.
func (t *trie) child(node int, c Contract) int {
	for _, child := range t.nodes[node].children {
		if t.nodes[child].Contract == c {
			return child
		}
	}
	return -1
}

// descend returns the child of node that begins run, adding one or cutting one
// short as needed.
func (t *trie) descend(node int, run Run) int {
	child := t.child(node, run.Contract)
	if child < 0 {
		parent := &t.nodes[node]
		parent.children = append(parent.children, len(t.nodes))
		t.widest = max(t.widest, len(parent.children))
		t.nodes = append(t.nodes, trieNode{Run: run, start: parent.start + parent.Rounds})
		return len(t.nodes) - 1
	}
	if old := t.nodes[child]; old.Rounds > run.Rounds {
		t.nodes[child] = trieNode{run, old.start, []int{len(t.nodes)}}
		t.nodes = append(t.nodes, trieNode{Run{run.Contract, old.Rounds - run.Rounds}, old.start + run.Rounds, old.children})
	}
	return child
}

func (t *trie) ended(s state) bool { return s.stage == int64(len(t.nodes)) }

func (t *trie) width() int { return t.widest }

func (t *trie) menu(s state, dst []Contract) Menu {
	switch {
	case t.ended(s):
	case s.resting > 0:
		dst = append(dst, t.nodes[s.stage].Contract)
	default:
		for _, child := range t.nodes[s.stage].children {
			dst = append(dst, t.nodes[child].Contract)
		}
	}
	return Menu{Contracts: slices.DeleteFunc(dst, Contract.null)}
}

func (t *trie) next(s state, c Contract) state {
	switch {
	case t.ended(s):
	case s.resting == 0:
		if child := t.child(int(s.stage), c); child >= 0 {
			return state{stage: int64(child), resting: t.nodes[child].Rounds - 1}
		}
	case c == t.nodes[s.stage].Contract:
		return state{stage: s.stage, resting: s.resting - 1}
	}
	return state{stage: int64(len(t.nodes))}
}

func (t *trie) plausible(s state) bool {
	return t.ended(s) || s.stage < int64(len(t.nodes)) && s.resting <= t.nodes[s.stage].Rounds
}

// respond is backward induction over whole runs: within one she gains or loses
// in every round, so she takes all of it or none.
func (t *trie) respond(b *buyer) (*Response, error) {
	if t.kind == Minimax && b.equal(t.assumed) {
		return t.truthful(b), nil
	}
	if err := b.spend(int64(len(t.nodes))); err != nil {
		return nil, err
	}
	order := []int{0} // parents before children
	for i := 0; i < len(order); i++ {
		order = append(order, t.nodes[order[i]].children...)
	}
	results, choices := make([]outcome, len(t.nodes)), make([]int, len(t.nodes))
	for _, node := range slices.Backward(order) {
		if err := b.spend(0); err != nil {
			return nil, err
		}
		// Choice 0 stands for leaving.
		best := b.follows(Run{Rounds: b.rounds}, t.nodes[node].start+t.nodes[node].Rounds, outcome{})
		for _, child := range t.nodes[node].children {
			if results[child].beats(best) {
				best, choices[node] = results[child], child
			}
		}
		results[node] = b.follows(t.nodes[node].Run, t.nodes[node].start, best)
	}
	var path []Run
	var played int64
	for node := choices[0]; node != 0; node = choices[node] {
		rounds := b.clip(played, t.nodes[node].Rounds)
		path, played = extend(path, t.nodes[node].Contract, rounds), played+rounds
	}
	return results[0].response(1, extend(path, Contract{}, b.rounds-played)), nil
}

// follows returns the outcome of a run that starts in round t, and then later.
func (b *buyer) follows(run Run, t int64, later outcome) outcome {
	rounds := float64(b.clip(t, run.Rounds))
	now := outcome{(b.value*run.Quantity - run.Payment) * b.span(t, run.Rounds), run.Payment * rounds, (b.value - run.Payment) * rounds}
	return now.then(b.decay(t, run.Rounds), later)
}

// truthful is the best response to Minimax under the assumed discount: the path
// of the greatest grid value that is at most hers. On the grid that ties with
// the path below it, a tie that rounding must not be left to break.
func (t *trie) truthful(b *buyer) *Response {
	k := sort.Search(len(t.direct.Values), func(k int) bool { return t.direct.Values[k] > b.value })
	if k == 0 {
		return b.staysAway()
	}
	var result outcome
	path, start := t.direct.Paths[k-1], b.rounds
	for _, run := range slices.Backward(path) {
		start -= run.Rounds
		result = b.follows(run, start, result)
	}
	return result.response(1, slices.Clone(path))
}
