package bed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	maxStages     = 1000
	particleBlock = 256 // particles in a work item
)

// An update brings one observation into a copy of a loop's belief. Its target is
//
//	prior × (past likelihoods)^α × (new likelihood)^power
//
// as the power rises from 0 to α.
type update struct {
	*estimator
	belief
	density         density
	sweeps          int
	design, outcome []float64
	power           float64
	logNew, scratch []float64
	movers          *crew[mover]
}

// A mover is one worker's space for a block of proposals.
type mover struct {
	*probe
	proposals, other             []float64
	owners                       []int
	logPriors, past, fresh, logs []float64
	accepted, proposed           int
}

func (l *Loop) newUpdate(design, outcome []float64) *update {
	e, count := l.estimator, len(l.logWeights)
	u := &update{
		estimator: e, belief: l.belief, density: l.density, sweeps: l.sweeps, design: design, outcome: outcome,
		logNew: make([]float64, count), scratch: make([]float64, count),
	}
	u.logWeights, u.logPast = slices.Clone(u.logWeights), slices.Clone(u.logPast)
	u.movers = newCrew(parallel.Workers(e.workers, u.blocks()), func() *mover {
		block := func() []float64 { return floats64(particleBlock) }
		return &mover{
			probe: e.newProbe(), proposals: floats64(particleBlock * e.params), other: floats64(2 * e.params),
			owners: make([]int, particleBlock), logPriors: block(), past: block(), fresh: block(), logs: block(),
		}
	})
	return u
}

func (u *update) blocks() int { return (len(u.logWeights) + particleBlock - 1) / particleBlock }

func (u *update) eachBlock(ctx context.Context, do func(m *mover, block, first, end int) error) error {
	return parallel.For(ctx, len(u.movers.members), u.blocks(), func(worker, block int) error {
		return do(u.movers.member(worker), block, block*particleBlock, min((block+1)*particleBlock, len(u.logWeights)))
	})
}

func (u *update) run(ctx context.Context) error {
	err := u.eachBlock(ctx, func(m *mover, _, first, end int) error {
		return m.logLikelihoods(u.logNew[first:end], u.thetas[first*u.params:], u.design, u.outcome)
	})
	if err != nil {
		return err
	}
	seed, half := u.seed.Sub(int(u.status.Rounds)).Sub(1), float64(len(u.logWeights))/2
	for u.status.Stages = 0; u.power < u.Alpha; u.status.Stages++ {
		if u.status.Stages == maxStages {
			return check.Errorf(pkg, quoin.ErrNotConverged, "outcome %v at design %v is too far from the posterior to reach in %d stages", u.outcome, u.design, maxStages)
		}
		if err := u.reweight(u.nextStep()); err != nil {
			return err
		}
		if u.density != nil && (u.power < u.Alpha || u.effectiveSize(0) < half) {
			if err := u.rejuvenate(ctx, seed.Sub(u.status.Stages)); err != nil {
				return err
			}
		}
		option.Report(u.progress, "temper", u.status.Stages+1, 0)
	}
	var accepted, proposed int
	for _, m := range u.movers.members {
		if m != nil {
			accepted, proposed, u.status.Ignored = accepted+m.accepted, proposed+m.proposed, u.status.Ignored+m.ignored
		}
	}
	if proposed > 0 {
		u.status.Acceptance = float64(accepted) / float64(proposed)
	}
	return nil
}

// raise returns power·l, except that what is impossible stays so at power 0.
func raise(power, l float64) float64 {
	if math.IsInf(l, -1) {
		return l
	}
	return power * l
}

// stepped returns the log weights after a step, in scratch, and how many are alive.
func (u *update) stepped(step float64) (logs []float64, alive int) {
	for i, l := range u.logNew {
		if u.scratch[i] = u.logWeights[i] + raise(step, l); !math.IsInf(u.scratch[i], -1) {
			alive++
		}
	}
	return u.scratch, alive
}

func (u *update) effectiveSize(step float64) float64 {
	logs, alive := u.stepped(step)
	if alive == 0 {
		return 0
	}
	weights := linalg.Softmax(logs, logs)
	return 1 / linalg.Dot(weights, weights)
}

// nextStep returns the largest step that keeps half of the living particles effective.
func (u *update) nextStep() float64 {
	_, alive := u.stepped(0)
	low, high, half := 0.0, u.Alpha-u.power, float64(alive)/2
	if u.density == nil || u.effectiveSize(high) >= half {
		return high
	}
	if u.effectiveSize(0) < half {
		return 0
	}
	for range 1100 { // enough halvings to cross the range of float64
		if high-low < 0.01*high {
			break
		}
		if middle := (low + high) / 2; u.effectiveSize(middle) >= half {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

func (u *update) reweight(step float64) error {
	logs, alive := u.stepped(step)
	if alive == 0 {
		return check.Errorf(pkg, quoin.ErrInfeasible, "outcome %v at design %v is impossible under every particle, such as theta %v", u.outcome, u.design, row(u.thetas, 0, u.params))
	}
	peak := linalg.Max(logs)
	logMass := math.Log(linalg.SumExp(logs, peak))
	for i, l := range logs {
		u.logWeights[i] = l - peak - logMass
	}
	u.status.LogEvidence += peak + logMass
	if step == u.Alpha-u.power {
		u.power = u.Alpha
	} else {
		u.power += step
	}
	return nil
}

// systematic returns as many indices as there are weights, from one offset in [0, 1).
func systematic(weights []float64, offset float64) []int {
	last := len(weights) - 1
	for last > 0 && weights[last] == 0 {
		last-- // rounding may leave the sum short of 1, and the remainder must go to the living
	}
	indices, at, reached := make([]int, len(weights)), 0, weights[0]
	for i := range indices {
		for at < last && reached <= (float64(i)+offset)/float64(len(weights)) {
			at++
			reached += weights[at]
		}
		indices[i] = at
	}
	return indices
}

func (u *update) rejuvenate(ctx context.Context, seed parallel.Seed) error {
	count := len(u.logWeights)
	thetas, past, fresh, logPriors := make([]float64, len(u.thetas)), make([]float64, count), make([]float64, count), make([]float64, count)
	for i, from := range systematic(linalg.Softmax(u.scratch, u.logWeights), seed.Stream(-1).Float64()) {
		copy(row(thetas, i, u.params), row(u.thetas, from, u.params))
		past[i], fresh[i], logPriors[i] = u.logPast[from], u.logNew[from], u.density.LogProb(row(thetas, i, u.params))
	}
	u.thetas, u.logPast, u.logNew = thetas, past, fresh
	linalg.Fill(u.logWeights, -math.Log(float64(count)))
	snapshot := make([]float64, len(thetas))
	for sweep := range u.sweeps {
		copy(snapshot, thetas)
		err := u.eachBlock(ctx, func(m *mover, block, first, end int) error {
			m.restart(seed.Sub(sweep), block)
			return u.move(ctx, m, snapshot, logPriors, first, end)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// move makes one Metropolis step for each particle in [first, end).
func (u *update) move(ctx context.Context, m *mover, snapshot, logPriors []float64, first, end int) error {
	count := 0
	for i := first; i < end; i++ {
		proposal := row(m.proposals, count, u.params)
		m.perturb(proposal, row(u.thetas, i, u.params), snapshot)
		logPrior := u.density.LogProb(proposal)
		if math.IsNaN(logPrior) {
			return check.Errorf(pkg, quoin.ErrNotFinite, "the prior's log-density is NaN at theta %v", proposal)
		}
		if check.IsFinite(logPrior) {
			m.owners[count], m.logPriors[count] = i, logPrior
			count++
		}
	}
	past, fresh, logs := m.past[:count], m.fresh[:count], m.logs[:count]
	clear(past)
	for t := range int(u.status.Rounds) {
		if err := cmp.Or(ctx.Err(), m.logLikelihoods(logs, m.proposals, row(u.designs, t, u.designDim), row(u.outcomes, t, u.OutcomeDim))); err != nil {
			return err
		}
		linalg.Axpy(1, logs, past)
	}
	if err := m.logLikelihoods(fresh, m.proposals, u.design, u.outcome); err != nil {
		return err
	}
	m.proposed += end - first
	for j, i := range m.owners[:count] {
		rise := m.logPriors[j] - logPriors[i] + u.Alpha*(past[j]-u.logPast[i]) + raise(u.power, fresh[j]-u.logNew[i])
		if rise > -m.rng.ExpFloat64() {
			copy(row(u.thetas, i, u.params), row(m.proposals, j, u.params))
			logPriors[i], u.logPast[i], u.logNew[i] = m.logPriors[j], past[j], fresh[j]
			m.accepted++
		}
	}
	return nil
}

// perturb adds a share of the gap between two particles, on a random set of
// coordinates. The share spans two decades, which keeps several narrow modes alive.
func (m *mover) perturb(proposal, theta, snapshot []float64) {
	count := len(snapshot) / m.params
	from, to := row(snapshot, m.rng.IntN(count), m.params), row(snapshot, m.rng.IntN(count), m.params)
	if slices.Equal(from, to) { // copies of one survivor could never spread
		from, to = row(m.other, 0, m.params), row(m.other, 1, m.params)
		m.Prior.Draw(from, m.rng)
		m.Prior.Draw(to, m.rng)
	}
	share := math.Exp(-2 * math.Ln10 * m.rng.Float64())
	for moved := false; !moved; {
		var mask uint64
		for k, x := range theta {
			if k%64 == 0 {
				mask = m.rng.Uint64()
			}
			bit := mask >> (k % 64) & 1
			proposal[k], moved = x+float64(bit)*share*(to[k]-from[k]), moved || bit == 1
		}
	}
}
