package transport

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const pkg = "transport"

// A Problem is two weighted sets, the costs between them, and the terms on
// which mass may stay unmatched. Set prices, or Budget, or Rebate. With none of
// them the problem is balanced: all mass must move, and the totals must agree
// to a relative 1e-6, a gap that is closed by scaling the targets.
type Problem struct {
	Cost Cost

	// SourceMass and TargetMass are finite and not negative.
	// Nil means equal masses with a total of 1.
	SourceMass, TargetMass []float64

	// SourcePrice and TargetPrice are what a unit of mass pays to stay
	// unmatched, in the units of the costs: one price for each point, or a
	// single one for the whole side. A price may be negative. +Inf, or nil for
	// a whole side, means that the mass must be matched.
	SourcePrice, TargetPrice []float64

	// Budget is the exact mass to move, at most the smaller total.
	// The rest stays unmatched for free.
	Budget *float64

	// Rebate is earned by each unit of mass that moves, and the rest stays
	// unmatched for free. The plan is that of prices Rebate/2 on both sides.
	Rebate *float64
}

// A side is the sources or the targets. Most steps treat the two alike.
type side int

const (
	sources side = iota
	targets
)

var bothSides = [2]side{sources, targets}

func (s side) other() side    { return 1 - s }
func (s side) String() string { return [...]string{"source", "target"}[s] }

// bySide holds a value for each point of each side.
type bySide [2][]float64

const (
	balanceTolerance = 1e-6  // between the totals of a balanced problem
	massRounding     = 1e-12 // the share of a total that is put down to rounding
)

// An instance is a checked Problem with its defaults filled in. Its slices may
// be the caller's, so they are replaced and never written.
type instance struct {
	cost        costs
	mass, price bySide
	total       [2]float64
	balanced    bool
	budget      *float64
	rebate      *float64
}

func (in *instance) size(s side) int { return len(in.mass[s]) }

func (p Problem) open() (*instance, error) {
	in, err := p.openUnbalanced()
	if err != nil {
		return nil, err
	}
	return in, in.balance()
}

// openUnbalanced is open for callers that let the two totals differ.
func (p Problem) openUnbalanced() (*instance, error) {
	c, err := openCost(p.Cost)
	if err != nil {
		return nil, err
	}
	if n, m := c.dims(); min(n, m) == 0 {
		return nil, check.NotEmpty(pkg, "cost", 0)
	}
	return p.openWith(c)
}

func (p Problem) openWith(c costs) (*instance, error) {
	n, m := c.dims()
	if err := p.checkKind(); err != nil {
		return nil, err
	}
	prices := bySide{p.SourcePrice, p.TargetPrice}
	if p.Rebate != nil {
		prices = bySide{{*p.Rebate / 2}, {*p.Rebate / 2}}
	}
	in := &instance{cost: c, rebate: p.Rebate}
	for s, mass := range (bySide{p.SourceMass, p.TargetMass}) {
		var massErr, priceErr error
		count := [2]int{n, m}[s]
		in.mass[s], in.total[s], massErr = openMass(side(s), mass, count)
		in.price[s], priceErr = openPrice(side(s), prices[s], count)
		if err := cmp.Or(massErr, priceErr); err != nil {
			return nil, err
		}
	}
	if p.Budget != nil {
		most := min(in.total[sources], in.total[targets])
		if err := check.NonNegative(pkg, "budget", *p.Budget); err != nil {
			return nil, err
		}
		if *p.Budget-most > massRounding*most {
			return nil, check.Errorf(pkg, quoin.ErrInfeasible, "budget is %v, want at most the smaller total mass, %v", *p.Budget, most)
		}
		in.budget = new(min(*p.Budget, most))
	}
	return in, nil
}

// balance reconciles the totals if all mass must move.
func (in *instance) balance() (err error) {
	priced := func(s side) bool { return slices.ContainsFunc(in.price[s], check.IsFinite) }
	if in.balanced = in.budget == nil && !priced(sources) && !priced(targets); in.balanced {
		in.mass[targets], err = reconcile(in.mass[targets], in.total)
		in.total[targets] = in.total[sources]
	}
	return err
}

func (p Problem) checkKind() error {
	priced := p.SourcePrice != nil || p.TargetPrice != nil
	switch {
	case p.Budget != nil && p.Rebate != nil, priced && (p.Budget != nil || p.Rebate != nil):
		return check.Errorf(pkg, quoin.ErrOutOfRange, "more than one of prices, budget and rebate is set, want at most one")
	case p.Rebate != nil:
		return check.Finite(pkg, "rebate", *p.Rebate)
	}
	return nil
}

// openMass returns a side's masses and their total.
func openMass(s side, mass []float64, count int) ([]float64, float64, error) {
	if mass == nil {
		return filled(count, 1/float64(count)), 1, nil
	}
	name := s.String() + " mass"
	if err := cmp.Or(check.Len(pkg, name, len(mass), count), check.Each(pkg, name, mass, check.NonNegative)); err != nil {
		return nil, 0, err
	}
	all := total(mass)
	return mass, all, check.Within(pkg, "total "+name, all, 0, math.MaxFloat64/4)
}

func openPrice(s side, price []float64, count int) ([]float64, error) {
	if i := slices.IndexFunc(price, isBadCost); i >= 0 {
		return nil, check.Errorf(pkg, quoin.ErrNotFinite, "%v price[%d] is %v, want a number or +Inf", s, i, price[i])
	}
	switch {
	case price == nil:
		return filled(count, math.Inf(1)), nil
	case len(price) == 1:
		return filled(count, price[0]), nil
	}
	return price, check.Len(pkg, s.String()+" price", len(price), count)
}

// reconcile scales the target masses to the source total, if they are near it.
func reconcile(targetMass []float64, totals [2]float64) ([]float64, error) {
	a, b := totals[sources], totals[targets]
	if a == b {
		return targetMass, nil
	}
	if math.Abs(a-b) > balanceTolerance*max(a, b) {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible,
			"source mass totals %v and target mass %v, want them equal; to leave mass unmatched, give Solve prices, a budget or a rebate", a, b)
	}
	return floats.ScaleTo(make([]float64, len(targetMass)), a/b, targetMass), nil
}

// subset keeps the listed points of each side; nil keeps all.
func (in *instance) subset(kept [2][]int32) *instance {
	sub := *in
	if kept[sources] != nil || kept[targets] != nil {
		sub.cost = in.cost.subset(kept[sources], kept[targets])
	}
	for s, points := range kept {
		sub.mass[s], sub.price[s] = gather(in.mass[s], points), gather(in.price[s], points)
	}
	return &sub
}

// support lists the points that have mass, with nil for a whole side.
func (in *instance) support() (kept [2][]int32) {
	for s, mass := range in.mass {
		if slices.Contains(mass, 0) {
			kept[s] = pointsWhere(mass, func(x float64) bool { return x > 0 })
		}
	}
	return kept
}

// pointsWhere lists the indices whose value passes, and is never nil.
func pointsWhere(values []float64, pass func(float64) bool) []int32 {
	points := []int32{}
	for i, x := range values {
		if pass(x) {
			points = append(points, int32(i))
		}
	}
	return points
}

// checkSupply catches mass that must be matched but outweighs the other side.
func (in *instance) checkSupply() error {
	if in.budget != nil {
		return nil
	}
	for _, s := range bothSides {
		var required sum
		for i, price := range in.price[s] {
			if math.IsInf(price, 1) {
				required.add(in.mass[s][i])
			}
		}
		if need, have := required.value(), in.total[s.other()]; need-have > massRounding*need {
			return check.Errorf(pkg, quoin.ErrInfeasible, "%v mass of %v must be matched, but the %vs hold only %v", s, need, s.other(), have)
		}
	}
	return nil
}
