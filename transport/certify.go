package transport

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// What a certificate allows, relative to the scales that [Certificate] names.
const (
	massTolerance = 1e-11
	dualTolerance = 1e-11
	gapTolerance  = 1e-10
)

// CertifyOptions are the settings of [Certify].
type CertifyOptions struct {
	// Workers is how many goroutines read the costs; 0 means GOMAXPROCS.
	Workers int

	// Progress, if not nil, is told how much of the costs has been read.
	Progress func(quoin.Progress)
}

// A Certificate measures how far a plan and its potentials are from optimal.
// A figure that is infinite is given as [math.MaxFloat64].
type Certificate struct {
	// Optimal reports whether MarginalError and −LeastEntry are within 1e-11 of
	// the larger total mass, DualViolation within 1e-11 of the largest
	// |potential| of a point with mass, and Gap within 1e-10 of Σ mass·|potential|.
	Optimal bool

	// MarginalError totals the mass that points send or receive beyond their
	// own, that they keep when they may not, and by which a budget is missed.
	MarginalError float64

	// LeastEntry is the most negative entry of the plan, or 0.
	LeastEntry float64

	// DualViolation is the most by which two potentials exceed their pair's
	// cost, or one exceeds its price.
	DualViolation float64

	// Gap is the distance between the primal and dual objectives.
	Gap float64
}

// Certify checks a plan and potentials from any source against a problem. It
// shares no state with the solver, and reads every cost exactly once. A plan
// that is wrong gives a certificate that is not Optimal, and no error.
//
// The tolerances grow with the potentials, so a certificate says little about
// costs far smaller than those. If opts is nil, defaults are used.
func Certify(ctx context.Context, problem Problem, plan mat.Matrix, sourcePotential, targetPotential []float64, opts *CertifyOptions) (*Certificate, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	in, err := problem.open()
	if err != nil {
		return nil, err
	}
	o, potentials := option.OrZero(opts), bySide{sourcePotential, targetPotential}
	if err := cmp.Or(
		check.NonNegative(pkg, "workers", o.Workers),
		checkPlan(plan, in.size(sources), in.size(targets)),
		check.Len(pkg, "source potential", len(sourcePotential), in.size(sources)),
		check.Len(pkg, "target potential", len(targetPotential), in.size(targets)),
		check.Each(pkg, "source potential", sourcePotential, check.Finite),
		check.Each(pkg, "target potential", targetPotential, check.Finite),
	); err != nil {
		return nil, err
	}
	a := &audit{in: in, potentials: potentials, flows: make([][]Entry, in.size(sources))}
	if err := a.readPlan(ctx, plan); err != nil {
		return nil, err
	}
	a.checkPoints()
	if err := a.checkPairs(ctx, parallel.Loop{Workers: o.Workers, Stage: "certify", Progress: o.Progress}); err != nil {
		return nil, locateBadCost(ctx, in.cost, err)
	}
	return a.verdict(), nil
}

// An audit sums the gap as Σ mass·(cost − potentials) over the plan and the
// unmatched mass, which equals primal − dual without their cancellation.
type audit struct {
	Certificate
	in         *instance
	potentials bySide
	flows      [][]Entry // by source
	moved      [2][]sum
	gap        sum

	largest, dualScale float64
}

func (a *audit) readPlan(ctx context.Context, plan mat.Matrix) error {
	a.moved = [2][]sum{make([]sum, a.in.size(sources)), make([]sum, a.in.size(targets))}
	var mass sum
	err := eachFlow(ctx, plan, func(e Entry) error {
		a.flows[e.Source] = append(a.flows[e.Source], e)
		a.moved[sources][e.Source].add(e.Value)
		a.moved[targets][e.Target].add(e.Value)
		mass.add(e.Value)
		a.LeastEntry = min(a.LeastEntry, e.Value)
		return nil
	})
	if a.in.budget != nil {
		a.MarginalError = math.Abs(mass.value() - *a.in.budget)
	}
	return err
}

func (a *audit) checkPoints() {
	in, prices := a.in, a.in.price
	if in.budget != nil {
		highest := highestPotentials(in, a.potentials)
		prices = bySide{filled(in.size(sources), highest[sources]), filled(in.size(targets), highest[targets])}
	}
	for s, points := range in.support() {
		a.largest = max(a.largest, largestFinite(gather(a.potentials[s], points)))
	}
	rounding := massTolerance * max(in.total[sources], in.total[targets])
	for s, potentials := range a.potentials {
		for p, potential := range potentials {
			margin, kept := prices[s][p]-potential, in.mass[s][p]-a.moved[s][p].value()
			a.DualViolation = max(a.DualViolation, -margin)
			a.dualScale += in.mass[s][p] * math.Abs(potential)
			// A rounding residue is not charged, or a huge price would fail every plan.
			if kept < 0 || math.IsInf(prices[s][p], 1) || kept <= rounding && margin > dualTolerance*a.largest {
				a.MarginalError += math.Abs(kept)
			} else {
				a.gap.addProduct(kept, margin)
			}
		}
	}
}

func (a *audit) checkPairs(ctx context.Context, loop parallel.Loop) error {
	f, g := a.forgiven(sources), a.forgiven(targets)
	violations, gaps := make([]float64, len(f)), make([]float64, len(f))
	err := eachRowReporting(ctx, a.in.cost, loop, func(_, i int, columns []int32, values []float64) error {
		least, err := leastGap(columns, values, g, f[i])
		violations[i] = f[i] - least
		var gap sum
		for _, e := range a.flows[i] {
			gap.addProduct(e.Value, costAt(columns, values, e.Target)-a.potentials[sources][i]-a.potentials[targets][e.Target])
		}
		gaps[i] = gap.value()
		return err
	})
	a.DualViolation = max(a.DualViolation, floats.Max(violations))
	a.gap.add(total(gaps))
	return err
}

// forgiven returns a side's potentials, less their own rounding at points with
// no mass. Those may be huge, and must not loosen the test of the others.
func (a *audit) forgiven(s side) []float64 {
	potentials := slices.Clone(a.potentials[s])
	for p, mass := range a.in.mass[s] {
		if mass == 0 {
			potentials[p] -= relativeTolerance * math.Abs(potentials[p])
		}
	}
	return potentials
}

// leastGap returns the least of bound and a row's costs less the potentials.
func leastGap(columns []int32, values, potentials []float64, bound float64) (float64, error) {
	for k := 0; k < len(values); k++ {
		if columns == nil {
			if k += linalg.FirstGapBelow(values[k:], potentials[k:], bound); k == len(values) {
				break
			}
		}
		if isBadCost(values[k]) {
			return 0, errBadCost
		}
		bound = min(bound, values[k]-potentials[pointAt(columns, k)])
	}
	return bound, nil
}

// costAt returns the cost to target j from a row.
func costAt(columns []int32, values []float64, j int) float64 {
	if columns == nil {
		return values[j]
	}
	if k, ok := slices.BinarySearch(columns, int32(j)); ok {
		return values[k]
	}
	return math.Inf(1)
}

func (a *audit) verdict() *Certificate {
	c := a.Certificate
	c.Gap = math.Abs(a.gap.value())
	finite := true
	for _, figure := range []*float64{&c.MarginalError, &c.DualViolation, &c.Gap} {
		if !check.IsFinite(*figure) {
			*figure, finite = math.MaxFloat64, false
		}
	}
	mass := max(a.in.total[sources], a.in.total[targets])
	c.Optimal = finite && max(c.MarginalError, -c.LeastEntry) <= massTolerance*mass &&
		c.DualViolation <= dualTolerance*a.largest && c.Gap <= gapTolerance*min(a.dualScale, math.MaxFloat64)
	return &c
}
