package bed

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	shardRows = 32 // rollouts that one worker takes at a time
	siblings  = 8  // rollouts that share a theta, and so a baseline, under the score routes
)

// A phase says how the rollouts of one step choose.
type phase struct {
	random bool    // designs are random, and the designer is not trained
	deploy bool    // choose as an Episode does
	noise  float64 // the exploration of PolicyScore
}

// A shard simulates a few rollouts of the policy and backpropagates their loss.
type shard[T linalg.Float] struct {
	*task
	probe *probe
	judge *judge
	net   *unrolled[T]

	phase
	thetas, losses []float64
	designers      []Designer

	// For each round and rollout:
	inputs, outputs []float64  // the design and state, and the outcome and next state
	slopes          []float64  // of the design by the choice, or under PolicyScore of its log-density
	sources         []rand.PCG // as the simulator found them

	dAction          linalg.Matrix[T]
	dChoice          linalg.Matrix[T]
	dInputs, dOutput []float64
	action, scratch  []float64
	differencer      *differencer
}

func newShard[T linalg.Float](t *task, net *network[T]) *shard[T] {
	cells := net.rounds * shardRows
	s := &shard[T]{
		task: t, probe: t.problem.newProbe(), judge: t.rule.newJudge(), net: net.unroll(shardRows, true),
		thetas: floats64(shardRows * t.problem.params), losses: floats64(shardRows), designers: make([]Designer, shardRows),
		inputs: floats64(cells * t.inputDim()), outputs: floats64(cells * t.outputDim()), slopes: floats64(cells * net.choices),
		sources: make([]rand.PCG, cells), dAction: linalg.NewMatrix[T](shardRows, net.actions), dChoice: linalg.NewMatrix[T](shardRows, net.choices),
		dInputs: floats64(shardRows * t.inputDim()), dOutput: floats64(t.outputDim()),
		action: floats64(t.rule.actionDim), scratch: floats64(2 * net.actions),
	}
	s.differencer = s.probe.newDifferencer()
	return s
}

func (s *shard[T]) theta(i int) []float64 { return row(s.thetas, i, s.problem.params) }

func (s *shard[T]) input(round, i int) []float64 {
	return row(s.inputs, round*shardRows+i, s.inputDim())
}

func (s *shard[T]) output(round, i int) []float64 {
	return row(s.outputs, round*shardRows+i, s.outputDim())
}

func (s *shard[T]) slope(round, i int) []float64 {
	return row(s.slopes, round*shardRows+i, s.net.choices)
}

// learnsDesigns reports whether the designer chooses in this phase.
func (s *shard[T]) learnsDesigns() bool {
	return !s.random && (s.Strategy == Adaptive || s.Strategy == Static)
}

func (s *shard[T]) scored() bool {
	return s.learnsDesigns() && !s.deploy && (s.Route == ScoreFunction || s.Route == PolicyScore)
}

// forward runs the rollouts, and sets their losses and dAction.
func (s *shard[T]) forward(ctx context.Context, seed parallel.Seed, ph phase) error {
	s.phase = ph
	if err := s.begin(seed); err != nil {
		return err
	}
	for round := range s.net.rounds {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.learnsDesigns() {
			s.net.propose(round)
		}
		for i := range shardRows {
			s.probe.restart(seed, round*shardRows+i)
			if err := s.play(ctx, round, i); err != nil {
				return err
			}
		}
		s.net.absorb(round)
	}
	outputs := s.net.act()
	for i := range shardRows {
		s.losses[i] += s.settle(s.dAction.Row(i), outputs.Row(i), s.theta(i))
	}
	return nil
}

func (s *shard[T]) begin(seed parallel.Seed) error {
	s.net.reset()
	clear(s.losses)
	s.probe.restart(seed, -1)
	err := s.probe.draw(s.thetas)
	for i := 0; i < shardRows && err == nil; i++ {
		if s.scored() {
			copy(s.theta(i), s.theta(i-i%siblings))
		}
		if s.Designer != nil {
			s.designers[i], err = startDesigner(s.Designer, seed.Stream(-2-i))
		}
	}
	return err
}

// play runs one round of one rollout.
func (s *shard[T]) play(ctx context.Context, round, i int) error {
	input, output := s.input(round, i), s.output(round, i)
	design, outcome := input[:s.designDim], output[:s.problem.OutcomeDim]
	switch {
	case s.Designer != nil:
		if err := s.nextDesign(ctx, design, s.designers[i]); err != nil {
			return err
		}
	case s.learnsDesigns():
		s.choose(design, s.slope(round, i), s.net.choice.Row(i))
	default:
		s.space.random(design, s.probe.rng)
	}
	if round > 0 {
		copy(input[s.designDim:], s.output(round-1, i)[len(outcome):])
	}
	s.sources[round*shardRows+i] = s.probe.source
	if err := s.probe.simulate(output, s.theta(i), input); err != nil {
		return err
	}
	if s.Cost != nil {
		s.losses[i] += s.Cost(design)
	}
	standardize(s.net.recordOf(round, i), s.records, design, outcome)
	if s.Designer != nil {
		return s.designers[i].Observe(ctx, design, outcome)
	}
	return nil
}

// choose turns the designer's output into a design, and notes the slopes for backward.
func (s *shard[T]) choose(design, slopes []float64, choice []T) {
	switch {
	case s.deploy:
		designFrom(design, &s.space, choice)
	case s.candidates != nil:
		for c, logit := range choice {
			slopes[c] = float64(logit) / s.noise
		}
		chosen := pick(linalg.Softmax(slopes, slopes), s.probe.rng.Float64())
		copy(design, s.candidate(chosen))
		linalg.Scale(slopes, -1/s.noise, slopes)
		slopes[chosen] += 1 / s.noise
	case s.Route == PolicyScore:
		for k, z := range choice {
			jitter := s.probe.rng.NormFloat64()
			design[k], _ = s.squash(k, float64(z)+s.noise*jitter)
			slopes[k] = jitter / s.noise
		}
	default:
		for k, z := range choice {
			design[k], slopes[k] = s.squash(k, float64(z))
		}
	}
}

// settle returns the loss of the actor's output, and sets dOutput to its derivative.
func (s *shard[T]) settle(dOutput, output []T, theta []float64) float64 {
	actionFrom(s.action, &s.wiring, output)
	if s.deploy {
		return s.judge.loss(nil, s.action, theta)
	}
	first, second := s.scratch[:len(output)], s.scratch[len(output):]
	if !s.finiteActions {
		loss := s.judge.loss(first, s.action, theta)
		for k, d := range first {
			dOutput[k] = T(d * s.actions.scale[k] / s.lossScale)
		}
		return loss
	}
	chances, losses := first, second
	for a, logit := range output {
		s.action[0] = float64(a)
		chances[a], losses[a] = float64(logit), s.judge.loss(nil, s.action, theta)
	}
	expected := linalg.Dot(linalg.Softmax(chances, chances), losses)
	for a, chance := range chances {
		dOutput[a] = T(chance * (losses[a] - expected) / s.lossScale)
	}
	return expected
}

// backward sets gradient to that of the sum of the losses, over lossScale.
func (s *shard[T]) backward(ctx context.Context, gradient *network[T]) error {
	clear(gradient.params)
	clear(s.dInputs)
	s.net.backAct(s.dAction, gradient)
	for round := s.net.rounds - 1; round >= 0; round-- {
		if err := ctx.Err(); err != nil {
			return err
		}
		dRecords := s.net.backAbsorb(round, gradient)
		if !s.learnsDesigns() {
			continue
		}
		if s.Route == PolicyScore {
			for i := range shardRows {
				advantage := s.advantage(i)
				for k, slope := range s.slope(round, i) {
					s.dChoice.Row(i)[k] = T(advantage * slope)
				}
			}
		} else if err := s.backDesigns(round, dRecords); err != nil {
			return err
		}
		s.net.backPropose(round, s.dChoice, gradient)
	}
	return nil
}

// advantage is a rollout's loss less the mean of its siblings'.
func (s *shard[T]) advantage(i int) float64 {
	total := linalg.Sum(row(s.losses, i/siblings, siblings))
	return (s.losses[i] - (total-s.losses[i])/(siblings-1)) / s.lossScale
}

// backDesigns sets dChoice from the derivative by the round's records.
func (s *shard[T]) backDesigns(round int, dRecords linalg.Matrix[T]) error {
	var norms [shardRows]float64
	var meanNorm float64
	for i := range shardRows {
		dInput := row(s.dInputs, i, s.inputDim())
		if err := s.backSimulate(dInput, dRecords.Row(i), round, i); err != nil {
			return err
		}
		for k, d := range dInput[:s.designDim] {
			d *= s.records.scale[k]
			norms[i] += d * d
		}
		norms[i] = math.Sqrt(norms[i])
		meanNorm += norms[i] / shardRows
	}
	// Rare rollouts that pass near a singularity would otherwise swamp the rest.
	limit := s.adjointClip * meanNorm
	for i, norm := range norms {
		shrink := 1.0
		if limit > 0 && norm > limit {
			shrink = limit / norm
		}
		for k, slope := range s.slope(round, i) {
			s.dChoice.Row(i)[k] = T(shrink * slope * s.dInputs[i*s.inputDim()+k])
		}
	}
	return nil
}

// backSimulate sets dInput, which arrives holding the derivative by the next state.
func (s *shard[T]) backSimulate(dInput []float64, dRecord []T, round, i int) error {
	input, outcomes := s.input(round, i), s.problem.OutcomeDim
	for k := range outcomes {
		s.dOutput[k] = float64(dRecord[s.designDim+k]) / s.records.scale[s.designDim+k]
	}
	copy(s.dOutput[outcomes:], dInput[s.designDim:])
	s.probe.source = s.sources[round*shardRows+i]
	var err error
	switch s.Route {
	case Supplied:
		err = s.probe.pullback(dInput, s.dOutput, s.theta(i), input)
	case Differences:
		err = s.differencer.pullback(dInput, s.dOutput, s.theta(i), input, s.steps)
	default:
		err = s.differencer.score(dInput, s.advantage(i), s.theta(i), input, s.output(round, i), s.records.scale)
	}
	design := input[:s.designDim]
	for k := range design {
		dInput[k] += float64(dRecord[k]) / s.records.scale[k]
		if s.Cost != nil {
			dInput[k] += s.costSlope(design, k) / s.lossScale
		}
	}
	return err
}

func (s *shard[T]) costSlope(design []float64, k int) float64 {
	center := design[k]
	low, high := s.straddle(k, center, fineStep*s.records.scale[k])
	design[k] = high
	above := s.Cost(design)
	design[k] = low
	below := s.Cost(design)
	design[k] = center
	return (above - below) / (high - low)
}
