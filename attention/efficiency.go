package attention

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// parameters are the logarithms of a kind's three efficiencies, and of its overhead.
type parameters [4]float64

const overheadIndex = 3

func priorParameters() parameters {
	efficiency := math.Log(0.7)
	return parameters{efficiency, efficiency, efficiency, math.Log(5e-6)}
}

// bounds returns the range of a parameter. Constants keep it the same on every machine.
func bounds(index int) (low, high float64) {
	if index == overheadIndex {
		return -30 * math.Ln10, 30 * math.Ln10
	}
	return -2 * math.Ln10, 0
}

func (p parameters) clamped() parameters {
	for i := range p {
		low, high := bounds(i)
		p[i] = min(max(p[i], low), high)
	}
	return p
}

func (p parameters) overhead() float64 { return math.Exp(p[overheadIndex]) }

// busy returns the seconds on the resource that limits an operator, and which that is.
func (p parameters) busy(d demands) (seconds float64, resource int) {
	for i, nominal := range d {
		if t := nominal * math.Exp(-p[i]); t > seconds {
			seconds, resource = t, i
		}
	}
	return seconds, resource
}

func (p parameters) seconds(d demands) float64 {
	busy, _ := p.busy(d)
	return p.overhead() + busy
}

type observation struct {
	demands demands
	seconds float64
}

// A kindFit is what a [Roofline] knows of one kind of operator. Its observations
// are never changed in place, so a copy is a snapshot.
type kindFit struct {
	parameters   parameters
	observations []observation
	averaged     [3]bool // whether each efficiency has been observed by itself
}

func (f *kindFit) average(resource int, efficiency float64) {
	efficiency = min(efficiency, 1)
	if f.averaged[resource] {
		efficiency = 0.7*math.Exp(f.parameters[resource]) + 0.3*efficiency
	}
	f.parameters[resource], f.averaged[resource] = math.Log(efficiency), true
	f.parameters = f.parameters.clamped()
}

// with refits to one more observation. The max in the model makes local minima,
// so it descends both from the last fit and from the prior.
func (f kindFit) with(o observation) kindFit {
	const remembered = 1024
	f.observations = slices.Concat(f.observations[max(len(f.observations)+1-remembered, 0):], []observation{o})
	resumed, fresh := f.descend(f.parameters), f.descend(priorParameters())
	if f.parameters = resumed; f.loss(fresh) < f.loss(resumed) {
		f.parameters = fresh
	}
	return f
}

const priorWeight = 0.01

func (f *kindFit) loss(p parameters) float64 {
	var loss float64
	for i, prior := range priorParameters() {
		loss += priorWeight * (p[i] - prior) * (p[i] - prior)
	}
	for _, o := range f.observations {
		residual := math.Log(p.seconds(o.demands) / o.seconds)
		loss += residual * residual
	}
	return loss
}

// descend is Gauss–Newton with step halving, within the bounds.
func (f *kindFit) descend(p parameters) parameters {
	const iterations, halvings = 50, 12
	loss := f.loss(p)
	for range iterations {
		step, before := f.step(p), loss
		for halving := 0; halving < halvings && loss == before; halving++ {
			trial := p
			for i := range trial {
				trial[i] -= math.Ldexp(step[i], -halving)
			}
			if value := f.loss(trial.clamped()); value < loss {
				p, loss = trial.clamped(), value
			}
		}
		if before-loss <= 1e-8*before {
			break
		}
	}
	return p
}

func (f *kindFit) step(p parameters) (step parameters) {
	var normal [len(p) * len(p)]float64
	var gradient parameters
	for i, prior := range priorParameters() {
		normal[i*len(p)+i], gradient[i] = priorWeight, priorWeight*(p[i]-prior)
	}
	for _, o := range f.observations {
		busy, resource := p.busy(o.demands)
		total := busy + p.overhead()
		var slopes parameters
		slopes[resource], slopes[overheadIndex] = -busy/total, 1-busy/total
		residual := math.Log(total / o.seconds)
		for i, slope := range slopes {
			gradient[i] += slope * residual
			for j, other := range slopes {
				normal[i*len(p)+j] += slope * other
			}
		}
	}
	system := mat.NewSymDense(len(p), normal[:])
	for i := range p {
		// A parameter that presses on its bound stays out of the step.
		if low, high := bounds(i); p[i] == low && gradient[i] > 0 || p[i] == high && gradient[i] < 0 {
			for j := range p {
				system.SetSym(i, j, 0)
			}
			system.SetSym(i, i, 1)
			gradient[i] = 0
		}
	}
	var factors mat.Cholesky
	if !factors.Factorize(system) || factors.SolveVecTo(mat.NewVecDense(len(p), step[:]), mat.NewVecDense(len(p), gradient[:])) != nil {
		return parameters{}
	}
	return step
}
