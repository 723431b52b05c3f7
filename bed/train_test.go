package bed

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
	"github.com/quoin/quoin/internal/testenv"
)

// smallShard returns a float64 shard with no clipping, and room for its gradient.
func smallShard(t *testing.T, model *Model, loss *Loss, rounds int64, o TrainOptions) (*shard[float64], *network[float64]) {
	o.Width = 6
	task := must(newTask(model, loss, rounds, o))
	ok(task.calibrate(t.Context(), 1))
	task.adjointClip, task.lossScale = 0, 1
	net, rng := newNetwork[float64](task.architecture), rand.New(seeded(2))
	for i := range net.params {
		net.params[i] = 0.3 * rng.NormFloat64()
	}
	return newShard(task, net), newNetwork[float64](task.architecture)
}

func drifting() *Model {
	return &Model{Prior: Independent(distuv.UnitNormal), StateDim: 1, Simulate: func(outcome, theta, design []float64, rng *rand.Rand) {
		outcome[1] = math.Sin(design[1] + theta[0]*design[0])
		outcome[0] = outcome[1] + 0.1*rng.NormFloat64()
	}}
}

func TestPathwiseGradientMatchesDifferences(t *testing.T) {
	location, drug := must(LocationFinding{Softening: 0.1}.Model()), must(Pharmacokinetic{}.Model())
	wager := func(action, theta []float64) float64 { return action[0] * theta[0] }
	for name, c := range map[string]struct {
		model *Model
		loss  *Loss
		opts  TrainOptions
	}{
		"objects": {location, &Loss{Kind: LogSquared, Objects: 2}, TrainOptions{}},
		"sum":     {location, &Loss{Kind: SquaredPlusLog, Epsilon: 0.1}, TrainOptions{SumPooling: true}},
		"box":     {drug, &Loss{Kind: LogScore}, TrainOptions{Cost: func(d []float64) float64 { return d[0] * d[0] / 100 }}},
		"static":  {drug, &Loss{Func: wager, Actions: 3}, TrainOptions{Strategy: Static}},
		"state":   {drifting(), &Loss{Kind: Pinball, Quantile: 0.8}, TrainOptions{DifferenceStep: 1e-5}},
	} {
		s, gradient := smallShard(t, c.model, c.loss, 4, c.opts)
		total := func() float64 { ok(s.forward(t.Context(), 3, phase{})); return floats.Sum(s.losses) }
		total()
		ok(s.backward(t.Context(), gradient))
		var got, want []float64
		for i := len(gradient.params) - 1; i >= 0; i -= 7 {
			got, want = append(got, gradient.params[i]), append(want, slopeAt(s.net.params, i, total))
		}
		near(t, name+": the relative error", floats.Distance(got, want, 2)/floats.Norm(want, 2), 0, 1e-5)
	}
}

// exactLoss sums the loss of a two-round binary model over every history.
func exactLoss(s *shard[float64], p *probe, round int, designs, outcomes []float64, theta []float64) (sum float64) {
	run := s.net.unroll(1, false)
	for t := range round {
		standardize(run.recordOf(t, 0), s.records, designs[t:t+1], outcomes[t:t+1])
		run.absorb(t)
	}
	value := make([]float64, 1)
	if round == 2 {
		actionFrom(value, &s.wiring, run.act().Data)
		return s.judge.loss(nil, value, theta)
	}
	choice, chances := run.propose(round).Data, []float64{1}
	if designFrom(value, &s.space, choice); s.candidates != nil {
		value, chances = s.candidates, linalg.Softmax(choice, choice)
	}
	for c, chance := range chances {
		for y := range 2 {
			ok(p.probabilities(theta, value[c:c+1]))
			weight := chance * p.chances[y]
			sum += weight * exactLoss(s, p, round+1, append(designs[:round:round], value[c]), append(outcomes[:round:round], float64(y)), theta)
		}
	}
	return sum
}

func TestScoreGradientsMatchTheSumOverHistories(t *testing.T) {
	manyDraws(t)
	for _, route := range []Route{ScoreFunction, PolicyScore} {
		model := &Model{Prior: must(NewSamples(column(-1, 1), nil)), Outcomes: 2, Probabilities: func(p, theta, design []float64) {
			p[1] = numeric.Sigmoid(2 * (design[0] - theta[0]))
			p[0] = 1 - p[1]
		}}
		if route == PolicyScore {
			model.Candidates = column(-1, 0.5)
		}
		s, gradient := smallShard(t, model, nil, 2, TrainOptions{Route: route})
		slopes := make([][]float64, len(gradient.offsets))
		for step := range 3000 {
			ok(s.forward(t.Context(), parallel.Seed(1).Sub(step), phase{noise: 1}))
			ok(s.backward(t.Context(), gradient))
			for k, slope := range gradient.offsets {
				slopes[k] = append(slopes[k], slope/shardRows)
			}
		}
		for k := range slopes {
			want := slopeAt(s.net.offsets, k, func() float64 {
				return (exactLoss(s, s.probe, 0, nil, nil, []float64{-1}) + exactLoss(s, s.probe, 0, nil, nil, []float64{1})) / 2
			})
			agrees(t, route.String(), meanOf(slopes[k], 1).estimate(0.95), want, 0)
		}
	}
}

func TestTrainingReachesTheKnownOptimum(t *testing.T) {
	manyDraws(t)
	listed := line()
	listed.Candidates = column(-1, 0, 0.3, 1)
	for model, o := range map[*Model]TrainOptions{line(): {}, line(): {Strategy: Static, Rate: 0.03}, listed: {}} {
		o.Steps, o.Width, o.Src = 800, 16, seeded(1)
		agrees(t, "the risk of "+o.Strategy.String()+" by "+o.Route.String(), must(Train(t.Context(), model, nil, 4, &o)).Risk, 0.4, 0.02)
	}
	// This route often settles for three designs at one end, a local optimum of risk 10/21.
	noisy := must(Train(t.Context(), line(), nil, 4, &TrainOptions{Route: PolicyScore, Steps: 800, Width: 16, Src: seeded(1)})).Risk
	agrees(t, "the risk by PolicyScore in a box", noisy, min(max(noisy.Value, 0.4), 10.0/21), 0)
	designer := must(Train(t.Context(), line(), nil, 2, &TrainOptions{Steps: 400, Width: 16, Src: seeded(1)})).Policy
	frozen := must(Train(t.Context(), line(), &Loss{Kind: LogScore}, 2, &TrainOptions{Designer: startPolicy(designer), Steps: 300, Batch: 64, Width: 16, Src: seeded(1)}))
	agrees(t, "the bound on information", frozen.Gain, math.Log(3), 0.08)
}

func TestTrainingRefusesWhatCannotWork(t *testing.T) {
	own := drifting()
	own.Simulate = func(outcome, _, _ []float64, _ *rand.Rand) { outcome[0] = rand.Float64() }
	fails(t, errorOf(Train(t.Context(), own, nil, 2, nil)), quoin.ErrInfeasible, "only from its rng")
	fails(t, errorOf(Train(t.Context(), must(Psychometric{}.Model()), nil, 2, &TrainOptions{Route: Differences})), quoin.ErrInfeasible, "ScoreFunction")
	fails(t, errorOf(Train(t.Context(), line(), nil, 2, &TrainOptions{Cost: func([]float64) float64 { return math.NaN() }})), quoin.ErrNotFinite, "20 steps")
}

func TestCheckPullback(t *testing.T) {
	model := must(Pharmacokinetic{}.Model())
	near(t, "the drug's error", must(model.CheckPullback(seeded(1))), 0, 1e-4)
	near(t, "the sensor's error", must(must(LocationFinding{Dim: 3}.Model()).CheckPullback(seeded(1))), 0, 1e-4)
	model.Pullback = func(_, _, _, _ []float64, _ *rand.Rand) {}
	near(t, "a wrong pullback's error", must(model.CheckPullback(seeded(1))), 1, 1e-9)
	fails(t, errorOf(must(Pharmacokinetic{MaxTime: 1e38}.Model()).CheckPullback(seeded(1))), quoin.ErrNotFinite, "difference")
}

func TestRolloutsDoNotAllocate(t *testing.T) {
	s, gradient := smallShard(t, must(LocationFinding{}.Model()), nil, 3, TrainOptions{})
	ctx := t.Context()
	testenv.NoAllocs(t, func() { ok(s.forward(ctx, 1, phase{})); ok(s.backward(ctx, gradient)) })
}
