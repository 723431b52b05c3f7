package bed

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A Strategy is what the designs of a [Policy] may depend on. Its values are stored.
type Strategy int

// The strategies. The last two are the baselines that show what adapting is worth.
const (
	Adaptive Strategy = iota // the history so far
	Static                   // only the round
	Random                   // nothing: they are uniform, or N(0, I) if unbounded

	frozen Strategy = -1 // TrainOptions.Designer chooses
)

// String returns the name of the constant, in lower case with underscores.
func (s Strategy) String() string {
	return option.Name(s, "adaptive", "static", "random")
}

// TrainOptions are the settings of [Train]. Zero fields mean the defaults.
type TrainOptions struct {
	Strategy Strategy

	// Designer, if set, starts the designer of each rollout, and only the action
	// is trained. Unless Workers is 1, several goroutines call it at once.
	Designer func(rand.Source) (Designer, error)

	Route Route

	// DifferenceStep is the step of the route Differences, in standard
	// deviations of a random design. The default, 0.1, smooths over spikes.
	DifferenceStep float64

	// Cost, if set, is added to the loss for each design.
	Cost func(design []float64) float64

	Steps int     // of Adam; default 3000
	Batch int     // rollouts in a step, rounded up to a multiple of 32; default 128
	Rate  float64 // the peak learning rate; default 0.005
	Width int     // of the hidden layers, and half that of the action's; default 64

	// SumPooling summarizes the history by a plain sum, not by learned weights.
	SumPooling bool

	// Rollouts is how many fresh rollouts measure the result, rounded up as Batch is; default 8192.
	Rollouts int

	Level    float64     // of the intervals; default 0.95
	Workers  int         // 0 is GOMAXPROCS
	Src      rand.Source // nil is fresh
	Progress func(quoin.Progress)
}

// A Training is the result of [Train].
type Training struct {
	Policy *Policy `json:"-"`

	// Risk is the policy's expected loss, with any Cost, on fresh rollouts.
	// The best action for the same designs can do no worse.
	Risk quoin.Estimate

	// Gain is a lower bound in expectation on the information gain: the prior's
	// entropy less the loss. It is defined for the loss LogScore of theta
	// itself, with no Cost, under a prior that has a LogProb method.
	Gain quoin.Estimate

	// Curve is the mean loss of each of at most 100 equal stretches of training.
	Curve []float64

	Route   Route // the one that was used
	Skipped int   // steps whose loss or gradient was not finite
}

// Train learns, from simulations alone, both how to choose the design of each
// of a number of rounds and how to act on the outcomes. It minimizes
//
//	J = E[ loss(action(history), theta) ]
//
// over theta from the prior and histories of the policy under that theta. No
// likelihood or posterior is needed. A nil loss is squared error, and nil opts
// means the defaults. Designs without bounds should be on a scale of about 1.
//
// A step whose loss or gradient is not finite is skipped, and 20 in a row are an error.
func Train(ctx context.Context, model *Model, loss *Loss, rounds int64, opts *TrainOptions) (*Training, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	t, err := newTask(model, loss, rounds, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	seed := parallel.NewSeed(t.Src)
	if err := t.calibrate(ctx, seed.Sub(0)); err != nil {
		return nil, err
	}
	net := newNetwork[float32](t.architecture)
	net.randomize(seed.Stream(1), t.lower != nil && t.candidates == nil)
	workers := parallel.Workers(t.Workers, shards(t.Batch))
	team := newCrew(workers, func() *shard[float32] { return newShard(t, net) })
	result := &Training{Policy: &Policy{t.wiring, net}, Route: t.Route}
	if err := t.descend(ctx, seed.Sub(2), team, result); err != nil {
		return nil, err
	}
	if err := t.measure(ctx, seed.Sub(3), team, result); err != nil {
		return nil, err
	}
	return result, nil
}

// A task is what the workers of one training run share.
type task struct {
	TrainOptions
	wiring
	problem      *problem
	rule         *rule
	architecture architecture
	steps        []float64 // of the route Differences, for the design and the state
	lossScale    float64
	adjointClip  float64 // in mean norms; 0 is off
}

func (t *task) inputDim() int  { return t.designDim + t.problem.StateDim }
func (t *task) outputDim() int { return t.problem.OutcomeDim + t.problem.StateDim }

func shards(rollouts int) int { return (rollouts + shardRows - 1) / shardRows }

func newTask(model *Model, loss *Loss, rounds int64, o TrainOptions) (*task, error) {
	p, err := newProblem(model, simulator)
	if err != nil {
		return nil, err
	}
	r, err := newRule(loss, p.params)
	if err != nil {
		return nil, err
	}
	o.Steps, o.Batch, o.Width, o.Rollouts = cmp.Or(o.Steps, 3000), cmp.Or(o.Batch, 128), cmp.Or(o.Width, 64), cmp.Or(o.Rollouts, 8192)
	o.Rate, o.DifferenceStep, o.Level = cmp.Or(o.Rate, 5e-3), cmp.Or(o.DifferenceStep, 0.1), cmp.Or(o.Level, 0.95)
	o.Route, err = p.route(o.Route)
	if err := cmp.Or(err, size("rounds", rounds, 1, maxRounds), size("Steps", o.Steps, 1, maxDraws), size("Batch", o.Batch, 1, 1<<16),
		size("Width", o.Width, 1, maxDim), size("Rollouts", o.Rollouts, 2, maxDraws), check.Between(pkg, "Rate", o.Rate, 0, 1),
		check.Within(pkg, "DifferenceStep", o.DifferenceStep, 1e-9, 10), check.Within(pkg, "Strategy", o.Strategy, Adaptive, Random),
		check.Between(pkg, "Level", o.Level, 0, 1), check.NonNegative(pkg, "Workers", o.Workers)); err != nil {
		return nil, err
	}
	if o.Designer != nil {
		o.Strategy = frozen
	}
	t := &task{TrainOptions: o, wiring: wiring{space: p.space, finiteActions: r.Actions > 0}, problem: p, rule: r, adjointClip: 3}
	if o.Route == ScoreFunction {
		t.adjointClip = 0 // a large advantage is signal, and clipping it would bias the gradient
	}
	a := architecture{int(rounds), p.designDim + p.OutcomeDim, o.Width, cmp.Or(p.candidateCount(), p.designDim), cmp.Or(r.Actions, r.actionDim), o.Strategy, o.SumPooling}
	t.architecture = a
	if err := size("the number of Candidates", p.candidateCount(), 0, maxDim); err != nil {
		return nil, err
	}
	return t, cmp.Or(
		check.Limit(pkg, "a worker's record of its rollouts", maxNumbers, shardRows, a.rounds, 8*a.width+a.context()+3*a.choices+4*p.StateDim),
		check.Limit(pkg, "the gradients of a batch", maxNumbers, shards(o.Batch), a.paramCount()))
}

// phaseAt starts on random designs, so that the actor has something to teach the
// designer, and then lets exploration fade.
func (t *task) phaseAt(step int) phase {
	first, last := 0.5, 0.1
	if t.candidates != nil {
		first, last = 1, 0.5
	} else if t.lower != nil {
		first, last = 2, 0.3 // wide enough to cross the box, or a design never leaves the end it first drifts to
	}
	return phase{random: step < t.Steps/20, noise: first * math.Pow(last/first, float64(step)/float64(t.Steps))}
}

func (t *task) descend(ctx context.Context, seed parallel.Seed, team *crew[shard[float32]], result *Training) error {
	const patience = 20
	net := result.Policy.net
	adam := nn.NewAdam[float32](len(net.params))
	adam.Beta2, adam.Clip = 0.99, 1
	schedule := nn.Schedule{Peak: t.Rate, Warmup: min(100, t.Steps/10), Steps: t.Steps, Floor: 0.02}

	// Each shard has a gradient of its own, so their sum does not depend on who ran them.
	gradients, losses := make([]*network[float32], shards(t.Batch)), make([]float64, shards(t.Batch))
	for i := range gradients {
		gradients[i] = newNetwork[float32](t.architecture)
	}
	batch, stretch := float64(len(gradients)*shardRows), (t.Steps+99)/100
	var step, failures, counted int
	var sum float64
	run := func(worker, item int) error {
		s := team.member(worker)
		if err := s.forward(ctx, seed.Sub(step).Sub(item), t.phaseAt(step)); err != nil {
			return err
		}
		losses[item] = linalg.Sum(s.losses)
		return s.backward(ctx, gradients[item])
	}
	for step = range t.Steps {
		if err := parallel.For(ctx, len(team.members), len(gradients), run); err != nil {
			return err
		}
		gradient, loss := gradients[0].params, linalg.Sum(losses)/batch
		for _, other := range gradients[1:] {
			linalg.Axpy(1, other.params, gradient)
		}
		linalg.Scale(gradient, float32(1/batch), gradient)
		if check.IsFinite(loss) && adam.Step(net.params, gradient, schedule.Rate(step)) {
			failures, sum, counted = 0, sum+loss, counted+1
		} else if result.Skipped, failures = result.Skipped+1, failures+1; failures == patience {
			return check.Errorf(pkg, quoin.ErrNotFinite, "the loss or its gradient was not finite in %d steps in a row, up to step %d", patience, step)
		}
		if ((step+1)%stretch == 0 || step+1 == t.Steps) && counted > 0 {
			result.Curve, sum, counted = append(result.Curve, sum/float64(counted)), 0, 0
		}
		option.Report(t.Progress, "train", step+1, t.Steps)
	}
	return nil
}

// measure runs the policy as it will be deployed.
func (t *task) measure(ctx context.Context, seed parallel.Seed, team *crew[shard[float32]], result *Training) error {
	losses, gains := make([]float64, shards(t.Rollouts)*shardRows), make([]float64, shards(t.Rollouts)*shardRows)
	prior, bounded := t.problem.Prior.(density)
	bounded = bounded && t.rule.Kind == LogScore && t.rule.Target == nil && t.Cost == nil
	loop := parallel.Loop{Workers: len(team.members), Stage: "measure", Progress: t.Progress}
	err := loop.Run(ctx, shards(t.Rollouts), func(worker, item int) error {
		s := team.member(worker)
		if err := s.forward(ctx, seed.Sub(item), phase{deploy: true}); err != nil {
			return err
		}
		for i, loss := range s.losses {
			if !check.IsFinite(loss) {
				return check.Errorf(pkg, quoin.ErrNotFinite, "the trained policy's loss is %v at theta %v, want a finite number", loss, s.theta(i))
			}
			if losses[item*shardRows+i] = loss; bounded {
				gains[item*shardRows+i] = -prior.LogProb(s.theta(i)) - loss
			}
		}
		return nil
	})
	if result.Risk = meanOf(losses, 1).estimate(t.Level); bounded {
		result.Gain = meanOf(gains, 1).estimate(t.Level)
	}
	return err
}
