package pricing

import (
	"cmp"
	"context"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A graph holds every state that a seller can reach, round by round, and the
// choices that link them. It is explored once and then solved for any value.
// Neither pass recurses, so the number of rounds is limited only by memory.
type graph struct {
	edges  []edge
	states []int // state i has edges[states[i]:states[i+1]]
	rounds []int // round t has the states from rounds[t] to rounds[t+1]
}

type edge struct {
	Contract
	to int // counted from the next round's first state
}

func explore(m *meter, seller Seller, rounds int64, progress func(quoin.Progress)) (*graph, error) {
	g := &graph{states: []int{0}, rounds: []int{0}}
	current, next := []Seller{seller.Clone()}, frontier{index: map[string]int{}}
	if err := check.NotNil(pkg, "the seller's clone", current[0]); err != nil {
		return nil, err
	}
	for t := range rounds {
		for _, s := range current {
			if err := g.expand(m, s, &next, t == rounds-1); err != nil {
				return nil, within(err, "round %d", t)
			}
		}
		g.rounds = append(g.rounds, len(g.states)-1)
		current, next.sellers = next.sellers, current[:0]
		clear(next.index)
		option.Report(progress, "explore", t+1, rounds)
	}
	return g, nil
}

// A frontier collects the distinct states of the next round.
type frontier struct {
	sellers []Seller
	index   map[string]int
}

// add records the state that s reaches by the choice c, and returns its index.
func (f *frontier) add(s Seller, c Contract) (int, error) {
	s = s.Clone()
	if err := check.NotNil(pkg, "the seller's clone", s); err != nil {
		return 0, err
	}
	if err := s.Choose(c); err != nil {
		return 0, err
	}
	if keyed, ok := s.(interface{ StateKey() string }); ok {
		key := keyed.StateKey()
		if i, seen := f.index[key]; seen {
			return i, nil
		}
		f.index[key] = len(f.sellers)
	}
	f.sellers = append(f.sellers, s)
	return len(f.sellers) - 1, nil
}

// expand appends the state of s, with an edge for each choice and one for refusing.
func (g *graph) expand(m *meter, s Seller, next *frontier, lastRound bool) error {
	menu, err := s.Menu()
	if err != nil {
		return err
	}
	if menu.Divisible {
		return outOfRange("the menu is divisible, and exhaustive search needs finite menus")
	}
	if err := m.spend(int64(len(menu.Contracts)) + 1); err != nil {
		return err
	}
	first := len(g.edges)
	for _, c := range menu.Contracts {
		if err := c.check(); err != nil {
			return err
		}
		if !c.null() {
			g.edges = append(g.edges, edge{Contract: c})
		}
	}
	g.edges = append(g.edges, edge{})
	g.states = append(g.states, len(g.edges))
	for i := first; i < len(g.edges) && !lastRound && err == nil; i++ {
		g.edges[i].to, err = next.add(s, g.edges[i].Contract)
		err = cmp.Or(err, m.spend(0))
	}
	return err
}

// solveGraph is backward induction, with utility in units of each state's own round.
func solveGraph[N number[N]](ctx context.Context, g *graph, d *Discount, value N) (*Response, error) {
	type prospect struct{ utility, revenue N }
	choices := make([]int, len(g.states)-1)
	later, now := []prospect{{value.from(0), value.from(0)}}, []prospect(nil)
	for t := len(g.rounds) - 2; t >= 0; t-- {
		_, decay := value.stretch(d, int64(t), 1)
		for state := g.rounds[t]; state < g.rounds[t+1]; state++ {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			var best prospect
			for i := g.states[state]; i < g.states[state+1]; i++ {
				e, rest := g.edges[i], later[g.edges[i].to]
				p := prospect{gain(value, e.Contract).plus(decay.times(rest.utility)), value.from(e.Payment).plus(rest.revenue)}
				if i == g.states[state] || cmp.Or(p.utility.compare(best.utility), p.revenue.compare(best.revenue)) > 0 {
					best, choices[state] = p, i
				}
			}
			now = append(now, best)
		}
		later, now = now, later[:0]
	}
	best := later[0]
	return &Response{
		Utility: best.utility.float(), ExactUtility: best.utility.rat(),
		Revenue: best.revenue.float(), ExactRevenue: best.revenue.rat(),
		Regret: float64(d.rounds)*value.float() - best.revenue.float(),
		Path:   g.walk(choices),
	}, nil
}

func (g *graph) walk(choices []int) []Run {
	var path []Run
	offset := 0
	for _, first := range g.rounds[:len(g.rounds)-1] {
		e := g.edges[choices[first+offset]]
		path, offset = extend(path, e.Contract, 1), e.to
	}
	return slices.Clip(path)
}
