package reward

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A panel sorts the columns of oracles by family, and by their part in the optimization.
type panel struct {
	oracles          []Oracle
	names            []string // sorted
	families         [][]int
	optimized        bool
	own, independent []int
}

func newPanel(oracles, optimizedAgainst []Oracle) (*panel, error) {
	if err := cmp.Or(
		check.Within(pkg, "the number of oracles", len(oracles), 2, 1000),
		check.Limit(pkg, "the length of OptimizedAgainst", 1000, len(optimizedAgainst)),
	); err != nil {
		return nil, err
	}
	columns, families := map[string]int{}, make([]string, len(oracles))
	for j, oracle := range oracles {
		if _, taken := columns[oracle.Name]; taken || oracle.Name == "" {
			return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "oracles[%d].Name is %q, want a name of its own", j, oracle.Name)
		}
		columns[oracle.Name], families[j] = j, oracle.family()
	}
	p := &panel{oracles: oracles, names: slices.Sorted(maps.Keys(columns)), families: invert(number(families)), optimized: len(optimizedAgainst) > 0}
	tainted := map[string]bool{}
	for k, oracle := range optimizedAgainst {
		j, judges := columns[oracle.Name]
		switch {
		case !judges && oracle.Family == "":
			return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "OptimizedAgainst[%d] is %q, which is not on the panel and so needs a Family", k, oracle.Name)
		case !judges:
			tainted[oracle.Family] = true
		case oracle.Family != "" && oracle.Family != families[j]:
			return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "OptimizedAgainst[%d].Family is %q, but on the panel it is %q", k, oracle.Family, families[j])
		case !slices.Contains(p.own, j):
			tainted[families[j]], p.own = true, append(p.own, j)
		}
	}
	for j, family := range families {
		if p.optimized && !tainted[family] {
			p.independent = append(p.independent, j)
		}
	}
	return p, nil
}

func (p *panel) independentNames() (names []string) {
	for _, j := range p.independent {
		names = append(names, p.oracles[j].Name)
	}
	return names
}
