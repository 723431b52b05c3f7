package pricing

import (
	"context"
	"math"

	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// A probe is a weight in [0, 1] on cases, the product of two terms. A forecast
// passes it if the weighted residuals sum to no more than noise.
type probe [2]term

type term struct {
	kind  termKind
	index int     // of a feature, or in alarmCosts
	at    float64 // a threshold, or a tent's peak
}

// termKind is stored, so never renumber.
type termKind int

const (
	termOne termKind = iota
	termRising
	termFalling
	termAtMost
	termAbove
	termTent
)

// Tents are functions of the forecast gain from following an arm's answer, when a
// false alarm has one of alarmCosts. They make that gain calibrated where
// decisions turn on it. Stored models rely on these constants.
var alarmCosts = [...]float64{0.2, 0.35, 0.5, 0.65, 0.8}

const (
	tents     = 7
	tentWidth = 0.1
	tentReach = 0.3
	octiles   = 7
)

func (p *probe) at(s shape, features []float64, f forecast, arm int) float64 {
	strength := 1.0
	for _, t := range p {
		switch t.kind {
		case termRising:
			strength *= features[t.index]
		case termFalling:
			strength *= 1 - features[t.index]
		case termAtMost, termAbove:
			if features[t.index] > t.at != (t.kind == termAbove) {
				return 0
			}
		case termTent:
			strength *= max(0, 1-math.Abs(s.errorsOf(f, arm).gain(alarmCosts[t.index])-t.at)/tentWidth)
		}
	}
	return strength
}

// alarms sums up a forecast for losses in which taking label 0 for another is a
// false alarm that costs k, and every other mistake costs 1 − k.
type alarms struct {
	negative, likeliest float64 // the chance of label 0, and of the likeliest other
	falseAlarms, misses float64 // of the arm's answer
}

func (s shape) errorsOf(f forecast, arm int) (a alarms) {
	law := s.arm(f, arm)
	for outcome := range s.labels {
		chance := s.outcomeChance(f, outcome)
		var wrong float64
		for answer, p := range law[outcome*s.labels:][:s.labels] {
			if answer != outcome {
				wrong += p
			}
		}
		if outcome == 0 {
			a.negative, a.falseAlarms = chance, wrong
		} else {
			a.likeliest, a.misses = max(a.likeliest, chance), a.misses+wrong
		}
	}
	return a
}

// outcomeChance averages over the arms, since asking does not change the truth.
func (s shape) outcomeChance(f forecast, outcome int) (chance float64) {
	for start := outcome * s.labels; start < len(f); start += s.cells() {
		for _, p := range f[start:][:s.labels] {
			chance += p
		}
	}
	return chance / float64(s.arms)
}

// gain is how much following the answer beats acting alone, within the tents' reach.
func (a alarms) gain(k float64) float64 {
	alone := (1-k)*(1-a.negative) + min(0, k*a.negative-(1-k)*a.likeliest)
	return min(max(alone-k*a.falseAlarms-(1-k)*a.misses, -tentReach), tentReach)
}

// A tally holds, for a probe c, inverse propensities w and residuals r:
// Σ w·c·r for each cell, then Σ w·c², then Σ w²·c²·‖r‖².
type tally []float64

func (t tally) residuals() []float64 { return t[:len(t)-2] }
func (t tally) mass() float64        { return t[len(t)-2] }
func (t tally) variance() float64    { return t[len(t)-1] }

func (t tally) size() (size float64) {
	for _, r := range t.residuals() {
		size += r * r
	}
	return size
}

func (t tally) add(other tally, strength float64) {
	for i, r := range other.residuals() {
		t[i] += strength * r
	}
	t[len(t)-2] += strength * strength * other.mass()
	t[len(t)-1] += strength * strength * other.variance()
}

// An armScan tallies one arm's rows for every probe. A row falls in one octile
// of a feature and on one side of another's median, so it is added to that box
// alone, and the boxes are summed afterwards.
type armScan struct {
	shape
	cuts [][octiles]float64 // by feature
	rows []int
	bins []uint8 // the octile of each of those rows and features

	ramps, boxes, tents []float64 // tallies
}

func (s shape) tally(tallies []float64, i int) tally { return tallies[i*(s.cells()+2):][:s.cells()+2] }

func (a *armScan) box(feature, bin, other, side int) tally {
	return a.tally(a.boxes, ((feature*(octiles+1)+bin)*a.features+other)*2+side)
}

func (f *forecasts) newScans(ctx context.Context) ([]armScan, error) {
	cuts, column := make([][octiles]float64, f.features), make([]float64, len(f.rows))
	for j := range cuts {
		for i := range column {
			column[i] = f.rows[i].features[j]
		}
		if err := numeric.SortByKey(ctx, column, func(x *float64) float64 { return *x }, nil); err != nil {
			return nil, err
		}
		for k := range octiles {
			cuts[j][k] = column[(len(column)-1)*(k+1)/(octiles+1)]
		}
	}
	scans, size := make([]armScan, f.arms), f.cells()+2
	for arm := range scans {
		scans[arm] = armScan{
			shape: f.shape, cuts: cuts,
			ramps: make([]float64, 2*f.features*size),
			boxes: make([]float64, 2*(octiles+1)*f.features*f.features*size),
			tents: make([]float64, len(alarmCosts)*tents*size),
		}
	}
	for i, row := range f.rows {
		a := &scans[row.arm]
		a.rows = append(a.rows, i)
		for j := range cuts {
			var bin uint8
			for bin < octiles && row.features[j] > cuts[j][bin] {
				bin++
			}
			a.bins = append(a.bins, bin)
		}
	}
	return scans, nil
}

// scan visits every probe of every arm. The tally is valid only during the visit.
func (f *forecasts) scan(ctx context.Context, scans []armScan, visit func(arm int, p probe, t tally)) error {
	err := parallel.For(ctx, f.opts.Workers, f.arms, func(_, arm int) error { return scans[arm].fill(ctx, f) })
	for arm := 0; arm < f.arms && err == nil; arm++ {
		scans[arm].probes(func(p probe, t tally) { visit(arm, p, t) })
		err = ctx.Err()
	}
	return err
}

func (a *armScan) fill(ctx context.Context, f *forecasts) error {
	clear(a.ramps)
	clear(a.boxes)
	clear(a.tents)
	one := make(tally, a.cells()+2)
	for n, i := range a.rows {
		if n%64 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		row, bins := &f.rows[i], a.bins[n*a.features:][:a.features]
		for cell, p := range a.arm(f.at(i), row.arm) {
			one[cell] = -row.weight * p
		}
		one[row.outcome*a.labels+row.answer] += row.weight
		one[a.cells()], one[a.cells()+1] = row.weight, one.size()
		for j, bin := range bins {
			a.tally(a.ramps, 2*j).add(one, row.features[j])
			a.tally(a.ramps, 2*j+1).add(one, 1-row.features[j])
			for other, otherBin := range bins {
				a.box(j, int(bin), other, int(otherBin)/4).add(one, 1)
			}
		}
		errs := a.errorsOf(f.at(i), row.arm)
		for k, cost := range alarmCosts {
			position := (errs.gain(cost) + tentReach) / tentWidth
			left := min(int(position), tents-2)
			a.tally(a.tents, k*tents+left).add(one, float64(left+1)-position)
			a.tally(a.tents, k*tents+left+1).add(one, position-float64(left))
		}
	}
	return nil
}

func (a *armScan) probes(visit func(probe, tally)) {
	sum := make(tally, a.cells()+2)
	for box := range 2 * (octiles + 1) {
		sum.add(a.box(0, box/2, 0, box%2), 1)
	}
	visit(probe{}, sum)
	for j := range a.features {
		visit(probe{{kind: termRising, index: j}}, a.tally(a.ramps, 2*j))
		visit(probe{{kind: termFalling, index: j}}, a.tally(a.ramps, 2*j+1))
		a.stumps(sum, j, term{}, visit)
		for other, cuts := range a.cuts {
			a.stumps(sum, j, term{termAtMost, other, cuts[octiles/2]}, visit)
			a.stumps(sum, j, term{termAbove, other, cuts[octiles/2]}, visit)
		}
	}
	for i := range len(alarmCosts) * tents {
		visit(probe{{termTent, i / tents, float64(i%tents)*tentWidth - tentReach}}, a.tally(a.tents, i))
	}
}

// stumps visits both sides of each octile of a feature, within a half of the cases or all.
func (a *armScan) stumps(sum tally, feature int, half term, visit func(probe, tally)) {
	include := func(bin int) {
		if half.kind != termAbove {
			sum.add(a.box(feature, bin, half.index, 0), 1)
		}
		if half.kind != termAtMost {
			sum.add(a.box(feature, bin, half.index, 1), 1)
		}
	}
	clear(sum)
	for k, cut := range a.cuts[feature] {
		include(k)
		visit(probe{{termAtMost, feature, cut}, half}, sum)
	}
	clear(sum)
	for k := octiles - 1; k >= 0; k-- {
		include(k + 1)
		visit(probe{{termAbove, feature, a.cuts[feature][k]}, half}, sum)
	}
}
