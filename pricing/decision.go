package pricing

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Task says what mistakes cost, and what asking does. It is only read, so it is
// safe for concurrent use.
type Task struct {
	// Loss has a row for each action, of which there may be 1000, and a column for
	// each outcome. Nil means an action for each label, and a loss of 1 for a wrong one.
	Loss mat.Matrix

	// Costs holds the cost of asking in each arm. Nil means free.
	Costs []float64

	// FollowAnswer says that a person who is asked decides: her label is the
	// action. Otherwise it is evidence, and the best action is chosen given it.
	FollowAnswer bool
}

// A Decision says how to handle one case.
type Decision struct {
	// Ask reports whether to ask a person, in the way Arm. Ties go to acting alone.
	Ask bool
	Arm int

	// Action is the best one without asking, and Actions[h] is the one to take if
	// a person in Arm answers h.
	Action  int
	Actions []int

	// AloneRisk and ArmRisks are the expected loss, with the cost of asking.
	AloneRisk float64
	ArmRisks  []float64
}

// A decider is a checked Task.
type decider struct {
	shape
	loss   *mat.Dense
	costs  []float64
	follow bool
}

func (m *Omnimechanism) decider(task Task) (*decider, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	if err := checkOptional("Costs", task.Costs, m.arms, checkAmount); err != nil {
		return nil, err
	}
	d := &decider{m.shape, mat.NewDense(m.labels, m.labels, orOnes(nil, m.cells())), make([]float64, m.arms), task.FollowAnswer}
	copy(d.costs, task.Costs)
	if task.Loss == nil {
		for label := range m.labels {
			d.loss.Set(label, label, 0)
		}
		return d, nil
	}
	if err := check.NotNil(pkg, "Loss", task.Loss); err != nil {
		return nil, err
	}
	actions, outcomes := task.Loss.Dims()
	if outcomes != m.labels || actions == 0 || task.FollowAnswer && actions < m.labels {
		return nil, check.Errorf(pkg, quoin.ErrShape, "Loss is %d × %d, and there are %d labels", actions, outcomes, m.labels)
	}
	if err := check.Limit(pkg, "the number of actions", 1000, actions); err != nil {
		return nil, err
	}
	d.loss = mat.DenseCopyOf(task.Loss)
	return d, cmp.Or(check.Matrix(pkg, "Loss", d.loss), check.Each(pkg, "Loss", d.loss.RawMatrix().Data, checkNumber))
}

// best returns the action with the least loss under weights on the outcomes.
func (d *decider) best(chances []float64) (action int, risk float64) {
	risk = math.Inf(1)
	for a := range d.loss.RawMatrix().Rows {
		if r := floats.Dot(d.loss.RawRowView(a), chances); r < risk {
			action, risk = a, r
		}
	}
	return action, risk
}

func (d *decider) decide(f forecast) *Decision {
	chances := make([]float64, d.labels)
	for outcome := range chances {
		chances[outcome] = d.outcomeChance(f, outcome)
	}
	decision, actions := &Decision{ArmRisks: make([]float64, d.arms)}, make([]int, d.arms*d.labels)
	decision.Action, decision.AloneRisk = d.best(chances)
	for arm := range d.arms {
		law := d.arm(f, arm)
		for answer := range d.labels {
			for outcome := range chances {
				chances[outcome] = law[outcome*d.labels+answer]
			}
			action := answer
			if !d.follow {
				action, _ = d.best(chances)
			}
			actions[arm*d.labels+answer] = action
			decision.ArmRisks[arm] += floats.Dot(d.loss.RawRowView(action), chances)
		}
	}
	floats.Add(decision.ArmRisks, d.costs)
	decision.Arm = floats.MinIdx(decision.ArmRisks)
	decision.Actions = actions[decision.Arm*d.labels:][:d.labels:d.labels]
	// An answer that changes no action ties with acting alone, but for rounding.
	decision.Ask = decision.ArmRisks[decision.Arm] < decision.AloneRisk-1e-12*math.Abs(decision.AloneRisk)
	return decision
}

// Decide chooses, for one case, between acting alone and each way of asking.
func (m *Omnimechanism) Decide(features []float64, task Task) (*Decision, error) {
	f, err := m.forecast(features)
	if err != nil {
		return nil, err
	}
	d, err := m.decider(task)
	if err != nil {
		return nil, err
	}
	return d.decide(f), nil
}

// A PolicyRisk estimates the mean loss and cost of following [Omnimechanism.Decide].
type PolicyRisk struct {
	// InversePropensity reweights the rows whose arm was the one decided on.
	// DoublyRobust corrects the forecast risk with them, and is usually tighter.
	InversePropensity, DoublyRobust quoin.Estimate

	// AskRate is the share of cases in which a person is asked.
	AskRate float64
}

// Evaluate estimates the risk of a task from a log. Use rows that Fit has not
// seen. The standard errors take rows to be independent. If opts is nil,
// defaults are used.
func (m *Omnimechanism) Evaluate(ctx context.Context, log *Consultations, task Task, opts *OmnimechanismOptions) (*PolicyRisk, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	d, err := m.decider(task)
	if err != nil {
		return nil, err
	}
	f, err := m.forecastAll(ctx, log, opts)
	if err != nil {
		return nil, err
	}
	weighted, robust, asked := make([]float64, len(f.rows)), make([]float64, len(f.rows)), make([]float64, len(f.rows))
	if err := f.each(ctx, nil, func(i int) {
		row, decision := &f.rows[i], d.decide(f.at(i))
		if !decision.Ask {
			weighted[i] = d.loss.At(decision.Action, row.outcome)
			robust[i] = weighted[i]
			return
		}
		asked[i], weighted[i], robust[i] = 1, d.costs[decision.Arm], decision.ArmRisks[decision.Arm]
		if row.arm == decision.Arm {
			loss := d.loss.At(decision.Actions[row.answer], row.outcome)
			weighted[i] += row.weight * loss
			robust[i] += row.weight * (d.costs[row.arm] + loss - robust[i])
		}
	}); err != nil {
		return nil, err
	}
	mean := func(xs []float64) quoin.Estimate {
		value, spread := stat.MeanStdDev(xs, nil)
		return normalEstimate(value, stat.StdErr(spread, float64(len(xs))), f.opts.Level)
	}
	return &PolicyRisk{mean(weighted), mean(robust), stat.Mean(asked, nil)}, nil
}
