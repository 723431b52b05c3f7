package transport

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin/internal/check"
)

// A LineResult is an optimal plan between points on a line.
type LineResult struct {
	Plan *Plan

	// Cost is Σ P[i,j]·|x[i] − y[j]|^power. Distance is its root of that power,
	// the Wasserstein distance.
	Cost, Distance float64
}

// Line moves masses at the positions x to masses at the positions y, at the
// cost |x − y|^power, in the time that it takes to sort them. The power is at
// least 1. Masses are as in a balanced [Problem], and may be nil.
func Line(ctx context.Context, x, y, xMass, yMass []float64, power float64) (*LineResult, error) {
	if err := cmp.Or(
		check.Context(ctx, pkg),
		check.NotEmpty(pkg, "x", len(x)), check.NotEmpty(pkg, "y", len(y)), checkDims(len(x), len(y)),
		check.Each(pkg, "x", x, check.Finite), check.Each(pkg, "y", y, check.Finite),
	); err != nil {
		return nil, err
	}
	line, err := newLine(len(x), len(y), bySide{xMass, yMass}, power)
	if err != nil {
		return nil, err
	}
	cost, err := line.solve(ctx, bySide{x, y})
	if err != nil {
		return nil, err
	}
	order := make([]keyed, len(line.moves))
	for k, e := range line.moves {
		order[k] = keyed{float64(e.Source)*float64(len(y)) + float64(e.Target), int32(k)}
	}
	if err := line.sorter.sort(ctx, order); err != nil {
		return nil, err
	}
	res := &LineResult{Plan: &Plan{Sources: len(x), Targets: len(y), Entries: make([]Entry, len(order))}}
	for k, item := range order {
		res.Plan.Entries[k] = line.moves[item.index]
	}
	if res.Cost, res.Distance = cost.value(power), cost.root(power); !check.IsFinite(res.Cost) {
		return nil, errOverflow
	}
	return res, nil
}

// A powerSum is share·longest^power, kept apart so that its root is accurate
// even where the power underflows.
type powerSum struct{ share, longest float64 }

func (p powerSum) value(power float64) float64 { return p.share * math.Pow(p.longest, power) }
func (p powerSum) root(power float64) float64  { return math.Pow(p.share, 1/power) * p.longest }

// A line solves one-dimensional problems with fixed masses, and reuses its buffers.
type line struct {
	mass   bySide
	power  float64
	order  [2][]keyed
	moves  []Entry
	sorter radixSorter
}

func newLine(n, m int, mass bySide, power float64) (*line, error) {
	a, sourceTotal, sourceErr := openMass(sources, mass[sources], n)
	b, targetTotal, targetErr := openMass(targets, mass[targets], m)
	if err := cmp.Or(sourceErr, targetErr, check.AtLeast(pkg, "power", power, 1)); err != nil {
		return nil, err
	}
	b, err := reconcile(b, [2]float64{sourceTotal, targetTotal})
	return &line{mass: bySide{a, b}, power: power}, err
}

// solve sorts both sides with their masses, and matches them in that order.
func (l *line) solve(ctx context.Context, positions bySide) (powerSum, error) {
	for s, xs := range positions {
		l.order[s] = l.order[s][:0]
		for p, x := range xs {
			if l.mass[s][p] > 0 {
				l.order[s] = append(l.order[s], keyed{x, int32(p)})
			}
		}
		if err := l.sorter.sort(ctx, l.order[s]); err != nil {
			return powerSum{}, err
		}
	}
	longest := l.match()
	if longest == 0 {
		return powerSum{}, ctx.Err()
	}
	if math.IsInf(longest, 1) {
		return powerSum{}, errOverflow
	}
	var share sum
	for k, e := range l.moves {
		if k%batchPairs == 0 && ctx.Err() != nil {
			return powerSum{}, ctx.Err()
		}
		length := math.Abs(positions[sources][e.Source]-positions[targets][e.Target]) / longest
		if l.power == 2 {
			length *= length
		} else {
			length = math.Pow(length, l.power)
		}
		share.add(e.Value * length)
	}
	return powerSum{share.value(), longest}, nil
}

// match fills moves, and returns the length of the longest.
func (l *line) match() (longest float64) {
	l.moves = l.moves[:0]
	var from, to keyed
	var supply, demand float64
	for xs, ys := l.order[sources], l.order[targets]; (supply > 0 || len(xs) > 0) && (demand > 0 || len(ys) > 0); {
		if supply == 0 {
			from, supply, xs = xs[0], l.mass[sources][xs[0].index], xs[1:]
		}
		if demand == 0 {
			to, demand, ys = ys[0], l.mass[targets][ys[0].index], ys[1:]
		}
		moved := min(supply, demand)
		supply, demand = supply-moved, demand-moved
		l.moves = append(l.moves, Entry{int(from.index), int(to.index), moved})
		longest = max(longest, math.Abs(from.key-to.key))
	}
	return longest
}
