package bed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/parallel"
)

// A pilot holds rollouts of random designs, from which training takes its scales.
type pilot struct {
	rounds                  int
	thetas, inputs, outputs []float64
}

// calibrate runs a pilot, sets the task's scales, and requires that its route can work.
func (t *task) calibrate(ctx context.Context, seed parallel.Seed) error {
	probe := t.problem.newProbe()
	probe.restart(seed, 0)
	p, err := t.runPilot(ctx, probe)
	if err != nil {
		return err
	}
	inputs, outputs := columnScaling(p.inputs, t.inputDim()), columnScaling(p.outputs, t.outputDim())
	outcomes := t.problem.OutcomeDim
	t.records = scaling{
		slices.Concat(inputs.shift[:t.designDim], outputs.shift[:outcomes]),
		slices.Concat(inputs.scale[:t.designDim], outputs.scale[:outcomes]),
	}
	for _, scale := range slices.Concat(inputs.scale[:t.designDim], outputs.scale[outcomes:]) {
		t.steps = append(t.steps, t.DifferenceStep*scale)
	}
	if err := cmp.Or(t.scaleActions(p.thetas), check.Each(pkg, "the spread of the pilot's records", t.records.scale, check.Finite)); err != nil {
		return err
	}
	if t.Route != Differences || t.Strategy != Adaptive && t.Strategy != Static {
		return nil
	}
	return t.tryDifferences(ctx, probe.newDifferencer(), p)
}

func (t *task) runPilot(ctx context.Context, probe *probe) (*pilot, error) {
	rollouts := max(64, 4096/t.architecture.rounds)
	p := &pilot{rounds: min(t.architecture.rounds, 256), thetas: make([]float64, max(rollouts, 1024)*t.problem.params)}
	p.inputs, p.outputs = make([]float64, rollouts*p.rounds*t.inputDim()), make([]float64, rollouts*p.rounds*t.outputDim())
	if err := probe.draw(p.thetas); err != nil {
		return nil, err
	}
	for cell := range rollouts * p.rounds {
		input := row(p.inputs, cell, t.inputDim())
		t.random(input[:t.designDim], probe.rng)
		if cell%p.rounds > 0 {
			copy(input[t.designDim:], row(p.outputs, cell-1, t.outputDim())[t.problem.OutcomeDim:])
		}
		if err := cmp.Or(ctx.Err(), probe.simulate(row(p.outputs, cell, t.outputDim()), row(p.thetas, cell/p.rounds, t.problem.params), input)); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// columnScaling returns each column's mean and standard deviation, or 1 for one that is constant.
func columnScaling(flat []float64, width int) scaling {
	s, column := scaling{make([]float64, width), make([]float64, width)}, make([]float64, len(flat)/width)
	for k := range width {
		for i := range column {
			column[i] = flat[i*width+k]
		}
		if s.shift[k], s.scale[k] = stat.MeanStdDev(column, nil); slices.Min(column) == slices.Max(column) || s.scale[k] == 0 {
			s.scale[k] = 1
		}
	}
	return s
}

// scaleActions puts the actor's output on the scale of the target, and the loss
// on a scale of 1, so that one learning rate suits any units.
func (t *task) scaleActions(thetas []float64) error {
	j, outputs := t.rule.newJudge(), t.architecture.actions
	t.actions = scaling{make([]float64, outputs), slices.Repeat([]float64{1}, outputs)}
	if !t.finiteActions && (j.Func == nil || j.Dim == j.params) {
		var targets []float64
		for theta := range slices.Chunk(thetas, j.params) {
			targets = append(targets, j.target(theta)...)
		}
		s := columnScaling(targets, j.Dim)
		if err := check.Each(pkg, "the spread of the loss's target", s.scale, check.Finite); err != nil {
			return err
		}
		copy(t.actions.shift, s.shift)
		copy(t.actions.scale, s.scale)
		for k := range outputs - j.Dim {
			t.actions.shift[j.Dim+k] = math.Log(s.scale[k])
		}
	}
	var losses []float64
	action := slices.Clone(t.actions.shift[:j.actionDim])
	for i := range len(thetas) / j.params {
		if t.finiteActions {
			action[0] = float64(i % outputs)
		}
		if loss := j.loss(nil, action, row(thetas, i, j.params)); check.IsFinite(loss) {
			losses = append(losses, loss)
		}
	}
	if len(losses) == 0 {
		_, err := j.checkedLoss(action, thetas[len(thetas)-j.params:])
		return cmp.Or(err, missing("the loss is never finite"))
	}
	t.lossScale = columnScaling(losses, 1).scale[0]
	return check.Finite(pkg, "the spread of the loss", t.lossScale)
}

// tryDifferences requires a simulator that can be replayed and whose outcomes move with the design.
func (t *task) tryDifferences(ctx context.Context, d *differencer, p *pilot) error {
	const trials = 256
	dInput, dOutput, moved := make([]float64, t.inputDim()), make([]float64, t.outputDim()), 0
	for trial := range trials {
		for k := range dOutput {
			dOutput[k] = d.rng.NormFloat64()
		}
		cell := trial * (len(p.inputs) / t.inputDim() / trials)
		theta, input := row(p.thetas, cell/p.rounds, t.problem.params), row(p.inputs, cell, t.inputDim())
		if err := cmp.Or(ctx.Err(), d.replay(theta, input), d.pullback(dInput, dOutput, theta, input, t.steps)); err != nil {
			return err
		}
		if slices.ContainsFunc(dInput[:t.designDim], func(slope float64) bool { return slope != 0 }) {
			moved++
		}
	}
	if moved < trials/10 {
		return check.Errorf(pkg, quoin.ErrInfeasible, "a small change of design moved only %d of %d outcomes: use the route ScoreFunction or PolicyScore", moved, trials)
	}
	return nil
}
