package transport

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// poolScarceArcs pools each point's arcs to the partners with the fewest allowed
// pairs. When forbidden pairs leave few plans, those need these arcs at any cost,
// and pricing would find them only a few in each round.
func (e *engine) poolScarceArcs() error {
	c := e.in.cost
	if _, points := c.(*pointCosts); points {
		return nil // no pair is forbidden
	}
	degrees, largest := bySide{make([]float64, e.in.size(sources)), make([]float64, e.in.size(targets))}, 0.0
	err := eachRow(e.ctx, c, 1, func(_, i int, columns []int32, values []float64) error {
		for k, value := range values {
			if value < math.Inf(1) {
				degrees[sources][i]++
				degrees[targets][pointAt(columns, k)]++
			}
		}
		largest = max(largest, largestFinite(values))
		return nil
	})
	if err != nil {
		return err
	}
	for _, s := range bothSides {
		potentials := degrees[s.other()]
		if floats.Min(potentials) == floats.Max(potentials) {
			continue
		}
		floats.Scale(-min(2*(largest+math.SmallestNonzeroFloat64), math.MaxFloat64/maxPoints), potentials) // so that degree outweighs cost
		if err := e.admit(s, potentials, filled(e.in.size(s), math.Inf(1)), 2, nil); err != nil {
			return err
		}
	}
	return nil
}

// checkHope fails if higher prices cannot place the stranded mass: every
// lowered price already exceeds the cost of any path that it could take.
func (e *engine) checkHope() error {
	switch {
	case e.mode == rough && e.raises >= 8:
		return errNoGuess
	case e.raises < 8:
		return nil
	case e.ceiling == 0:
		largest, err := largestCost(e.ctx, e.in.cost)
		if err != nil {
			return err
		}
		e.ceiling = 2 * float64(e.root) * max(largest, largestFinite(e.truePrice), math.SmallestNonzeroFloat64)
	}
	var stranded [2]float64
	for v := range e.root {
		if !e.lowered(v) {
			continue
		}
		if e.pool[v].cost <= e.ceiling {
			return nil
		}
		if s, _ := e.point(v); e.nodes[v].parent == e.root {
			stranded[s] += e.nodes[v].flow
		}
	}
	return check.Errorf(pkg, quoin.ErrInfeasible, "the allowed pairs cannot carry %.6g of the mass that must move", max(stranded[sources], stranded[targets]))
}

// costless returns the instance with every finite cost and price at 0.
func (in *instance) costless() *instance {
	zeroed := func(dst, values []float64) []float64 {
		for k, value := range values {
			if dst[k] = value; check.IsFinite(value) {
				dst[k] = 0
			}
		}
		return dst[:len(values)]
	}
	free := *in
	for s, prices := range in.price {
		free.price[s] = zeroed(make([]float64, len(prices)), prices)
	}
	if c, ok := in.cost.(*sparseCosts); ok {
		free.cost = &sparseCosts{m: c.m, starts: c.starts, targets: c.targets, values: zeroed(make([]float64, len(c.values)), c.values)}
		return &free
	}
	n, m := in.cost.dims()
	free.cost = &lazyCosts{n: n, m: m, width: max(m, in.cost.bufferLen()), serial: true, read: func(buf []float64, i int) []float64 {
		_, values := in.cost.row(buf[:in.cost.bufferLen()], i)
		return zeroed(buf, values)
	}}
	return &free
}
