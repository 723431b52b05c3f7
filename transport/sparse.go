package transport

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// An Entry is the cost of a pair in a [Sparse], or the mass it carries in a [Plan].
type Entry struct {
	Source, Target int
	Value          float64
}

func compareEntries(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Target, b.Target))
}

// Sparse lists the costs of the allowed pairs, in any order. An absent pair is
// forbidden, a stored 0 is a pair that costs nothing, and a pair listed twice
// is an error.
type Sparse struct {
	Sources, Targets int
	Entries          []Entry
}

// Admissible returns the pairs that cost less than the sum of their two prices.
// No optimal plan needs another, so the list can replace p.Cost at these prices
// or any lower ones. It may hold up to 2³⁰ pairs.
func (p Problem) Admissible(ctx context.Context) (*Sparse, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	in, err := p.open()
	if err != nil {
		return nil, err
	}
	if err := validateCosts(ctx, in.cost); err != nil {
		return nil, err
	}
	each := func(do func(Entry)) error {
		return eachRow(ctx, in.cost, 1, func(_, i int, columns []int32, values []float64) error {
			for k, value := range values {
				if j := pointAt(columns, k); value < in.price[sources][i]+in.price[targets][j] {
					do(Entry{i, j, value})
				}
			}
			return nil
		})
	}
	var count int64
	if err := each(func(Entry) { count++ }); err != nil {
		return nil, err
	}
	if err := check.Limit(pkg, "number of admissible pairs", maxElements, int(min(count, math.MaxInt))); err != nil {
		return nil, err
	}
	out := &Sparse{Sources: in.size(sources), Targets: in.size(targets), Entries: make([]Entry, 0, count)}
	if err := each(func(e Entry) { out.Entries = append(out.Entries, e) }); err != nil {
		return nil, err
	}
	return out, nil
}

func (s Sparse) open() (costs, error) {
	if err := cmp.Or(checkDims(s.Sources, s.Targets), check.Limit(pkg, "number of cost entries", maxElements, len(s.Entries))); err != nil {
		return nil, err
	}
	for k, e := range s.Entries {
		if e.Source < 0 || e.Source >= s.Sources || e.Target < 0 || e.Target >= s.Targets {
			return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "cost entry[%d] is the pair (%d, %d), want one within %d×%d", k, e.Source, e.Target, s.Sources, s.Targets)
		}
		if isBadCost(e.Value) {
			return nil, check.Errorf(pkg, quoin.ErrNotFinite, "cost entry[%d] is %v, want a number or +Inf", k, e.Value)
		}
	}
	// Grouping by target and then by source sorts the entries in linear time.
	c := compress(s.Targets, s.Sources, func(add func(i, j int, value float64)) {
		for _, e := range s.Entries {
			add(e.Target, e.Source, e.Value)
		}
	}).transpose()
	for i := range s.Sources {
		columns, _ := c.row(nil, i)
		for k := 1; k < len(columns); k++ {
			if columns[k] == columns[k-1] {
				return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "cost lists the pair (%d, %d) twice", i, columns[k])
			}
		}
	}
	return c, nil
}

// sparseCosts are compressed rows, each sorted by target.
type sparseCosts struct {
	m       int
	starts  []int
	targets []int32
	values  []float64
	flipped *sparseCosts
}

// compress groups by row the entries that list gives, keeping their order.
func compress(n, m int, list func(add func(i, j int, value float64))) *sparseCosts {
	starts := make([]int, n+1)
	list(func(i, _ int, _ float64) { starts[i+1]++ })
	for i := range n {
		starts[i+1] += starts[i]
	}
	c := &sparseCosts{m: m, starts: starts, targets: make([]int32, starts[n]), values: make([]float64, starts[n])}
	next := slices.Clone(starts)
	list(func(i, j int, value float64) {
		c.targets[next[i]], c.values[next[i]] = int32(j), value
		next[i]++
	})
	return c
}

func (c *sparseCosts) dims() (n, m int) { return len(c.starts) - 1, c.m }
func (c *sparseCosts) bufferLen() int   { return 0 }

func (c *sparseCosts) row(_ []float64, i int) ([]int32, []float64) {
	return c.targets[c.starts[i]:c.starts[i+1]], c.values[c.starts[i]:c.starts[i+1]]
}

func (c *sparseCosts) subset(sources, targets []int32) costs {
	n, m := c.dims()
	if sources != nil {
		n = len(sources)
	}
	var position []int32 // counted from 1, so that 0 means dropped
	if targets != nil {
		position, m = make([]int32, m), len(targets)
		for k, j := range targets {
			position[j] = int32(k + 1)
		}
	}
	return compress(n, m, func(add func(i, j int, value float64)) {
		for i := range n {
			columns, values := c.row(nil, pointAt(sources, i))
			for k, j := range columns {
				if position != nil {
					j = position[j] - 1
				}
				if j >= 0 {
					add(i, int(j), values[k])
				}
			}
		}
	})
}

func (c *sparseCosts) transpose() *sparseCosts {
	n, m := c.dims()
	return compress(m, n, func(add func(i, j int, value float64)) {
		for i := range n {
			columns, values := c.row(nil, i)
			for k, j := range columns {
				add(int(j), i, values[k])
			}
		}
	})
}

func (c *sparseCosts) transposed() costs {
	if c.flipped == nil {
		c.flipped = c.transpose()
	}
	return c.flipped
}
