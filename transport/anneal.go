package transport

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

const (
	stageTolerance = 1e-2 // of the stages before the last
	startTolerance = 0.5  // a guess with a larger residual is dropped
	patience       = 40   // sweeps, after which the residual should have fallen
	stalled        = 0.8  // to this share
	andersonDepth  = 8
	andersonRidge  = 1e-10
)

// anneal solves the problem at ever smaller ε, each from the solution of the
// last, unless start is already near the answer.
func (it *iteration) anneal(start []float64) error {
	final, g := it.problem.epsilon, it.potentials[targets]
	stages := max(0, math.Ilogb(max(it.problem.spread, final))-math.Ilogb(final))
	if start != nil {
		it.setEpsilon(final)
		it.moveTo(start)
		if err := it.count(); err != nil {
			return err
		}
		if it.residual <= startTolerance*it.unit {
			return it.converge(it.problem.opts.Tolerance)
		}
		clear(g)
	}
	for ; stages >= 0; stages-- {
		tolerance := it.problem.opts.Tolerance
		if stages > 0 {
			tolerance = max(tolerance, stageTolerance)
		}
		it.setEpsilon(math.Ldexp(final, stages))
		if it.in.balanced { // an offset left by a far larger ε would swamp the costs
			floats.AddConst(-weightedMean(it.in.mass[targets], g), g)
		}
		it.moveTo(g)
		if err := it.count(); err != nil {
			return err
		}
		if err := it.converge(tolerance); err != nil {
			return err
		}
		if stages > 0 {
			it.translate()
			copy(g, it.next)
		}
	}
	return nil
}

func (it *iteration) moveTo(g []float64) {
	copy(it.potentials[targets], g)
	capAt(it.potentials[targets], it.in.price[targets])
}

// count sweeps once, within the limit.
func (it *iteration) count() error {
	if it.sweeps >= it.problem.opts.MaxIterations {
		return check.Errorf(pkg, quoin.ErrNotConverged, "the residual is %.3g at epsilon %.3g after the limit of %d sweeps", it.residual, it.epsilon, it.sweeps)
	}
	it.sweeps++
	option.Report(it.problem.opts.Progress, "sweep", int64(it.sweeps), 0)
	return it.sweep()
}

// converge goes on from a sweep until the residual is small. It tries
// Anderson's extrapolation, and falls back on the plain update, which cannot
// lower the dual value, whenever the extrapolation does.
func (it *iteration) converge(tolerance float64) error {
	history, plain := &anderson{}, make([]float64, len(it.next))
	mark, markResidual, markSweeps := slices.Clone(it.potentials[targets]), it.residual, it.sweeps
	for !(it.residual <= tolerance*it.unit) {
		if it.sweeps-markSweeps >= patience {
			if it.residual > stalled*markResidual {
				history = &anderson{}
				if err := it.follow(floats.SubTo(plain, it.potentials[targets], mark)); err != nil {
					return err
				}
			}
			copy(mark, it.potentials[targets])
			markResidual, markSweeps = it.residual, it.sweeps
			continue
		}
		it.translate()
		if !linalg.AllFinite(it.next) {
			return errOverflow
		}
		copy(plain, it.next)
		history.push(it)
		floor, mixed := it.dual-it.noise, history.mix(it.next)
		it.moveTo(it.next)
		if err := it.count(); err != nil {
			return err
		}
		if mixed && !(it.dual >= floor && check.IsFinite(it.residual)) {
			history = &anderson{}
			it.moveTo(plain)
			if err := it.count(); err != nil {
				return err
			}
		}
	}
	return nil
}

// follow searches a line for the highest dual value. It crosses the long, flat
// stretches that end at a price, which extrapolation overshoots or gives up on.
func (it *iteration) follow(direction []float64) error {
	const bisections = 6
	origin, floor := slices.Clone(it.potentials[targets]), it.dual-it.noise
	if it.slope(direction) < 0 {
		floats.Scale(-1, direction)
	}
	try := func(length float64) error {
		it.moveTo(floats.AddScaledTo(it.next, origin, length, direction))
		return it.count()
	}
	low, high := 0.0, math.Inf(1)
	for length, cuts := 1.0, 0; cuts <= bisections && length < 0x1p60; {
		if err := try(length); err != nil {
			return err
		}
		switch {
		case !(it.dual >= floor):
			high = length
		case it.slope(direction) > 0:
			low, floor = length, it.dual-it.noise
		default:
			return nil // past the top, but higher than before
		}
		if length *= 4; high < math.Inf(1) {
			length, cuts = (low+high)/2, cuts+1
		}
	}
	return try(low)
}

// slope has the sign of the dual's derivative along a direction.
func (it *iteration) slope(direction []float64) (slope float64) {
	for j, shortfall := range it.shortfalls {
		slope += shortfall / it.unit * direction[j]
	}
	return slope
}

// translate moves the next update by the offset between the sides that is best
// for the dual. The offset leaves the plan alone, so sweeps find it very slowly.
func (it *iteration) translate() {
	in, relaxation := it.in, it.problem.relaxation
	potentials := bySide{it.potentials[sources], it.next}
	var offset float64
	if stiffness := 1/relaxation[sources] + 1/relaxation[targets]; stiffness > 0 {
		logDemand := func(s side) float64 {
			return linalg.LogSumExp(floats.AddScaledTo(make([]float64, in.size(s)), it.logMass[s], -1/relaxation[s], potentials[s]))
		}
		// A difference within rounding, times a huge relaxation, would be noise.
		if excess := logDemand(sources) - logDemand(targets); math.Abs(excess) > massRounding {
			offset = excess / stiffness
		}
	}
	for _, s := range bothSides {
		if in.total[s]-in.total[s.other()] > massRounding*in.total[s] {
			if room := floats.Min(floats.SubTo(make([]float64, in.size(s)), in.price[s], potentials[s])); check.IsFinite(room) {
				offset = float64(1-2*s) * room
			}
		}
	}
	floats.AddConst(-offset, it.next)
}

// An anderson holds the last few updates, and the steps that led to them.
type anderson struct {
	updates, steps [][]float64
	gram           [andersonDepth][andersonDepth]float64
	pushed         int
}

func (a *anderson) push(it *iteration) {
	slot := a.pushed % andersonDepth
	if a.pushed++; slot == len(a.steps) {
		a.updates, a.steps = append(a.updates, slices.Clone(it.next)), append(a.steps, slices.Clone(it.next))
	}
	copy(a.updates[slot], it.next)
	for j, next := range it.next {
		a.steps[slot][j] = (next - it.potentials[targets][j]) / it.epsilon * math.Sqrt(it.in.mass[targets][j]/it.in.total[targets])
	}
	for k, step := range a.steps {
		a.gram[slot][k] = linalg.Dot(step, a.steps[slot])
		a.gram[k][slot] = a.gram[slot][k]
	}
}

// mix replaces the latest update, in dst, by the combination of all whose
// combined step is shortest. It reports whether it did.
func (a *anderson) mix(dst []float64) bool {
	size := len(a.steps)
	if size < 2 {
		return false
	}
	gram, trace := mat.NewSymDense(size, nil), 0.0
	for k := range size {
		trace += a.gram[k][k]
	}
	for k := range size {
		for l := range k {
			gram.SetSym(k, l, a.gram[k][l]/trace)
		}
		gram.SetSym(k, k, a.gram[k][k]/trace+andersonRidge)
	}
	var factor mat.Cholesky
	var weights mat.VecDense
	if !(trace > 0 && check.IsFinite(trace)) || !factor.Factorize(gram) || factor.SolveVecTo(&weights, mat.NewVecDense(size, filled(size, 1))) != nil {
		return false
	}
	weights.ScaleVec(1/mat.Sum(&weights), &weights)
	for j, latest := range dst {
		change := 0.0 // differences keep large weights from amplifying rounding
		for k, weight := range weights.RawVector().Data {
			change += weight * (a.updates[k][j] - latest)
		}
		dst[j] += change
	}
	return true
}
