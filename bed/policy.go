package bed

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A Policy is a trained pair of networks: one picks each design from the
// history so far, and one picks the action at the end. It needs no model to
// run. It is safe for concurrent use, except for [Policy.UnmarshalBinary].
type Policy struct {
	wiring
	net *network[float32]
}

// A scaling maps a standardized number z to shift + scale·z.
type scaling struct{ shift, scale []float64 }

// wiring connects the networks to designs, outcomes and actions.
type wiring struct {
	space
	records, actions scaling
	finiteActions    bool
}

func standardize[T linalg.Float](record []T, s scaling, design, outcome []float64) {
	for k := range record {
		var x float64
		if k < len(design) {
			x = design[k]
		} else {
			x = outcome[k-len(design)]
		}
		record[k] = T((x - s.shift[k]) / s.scale[k])
	}
}

// designFrom reads the designer's output with no exploration.
func designFrom[T linalg.Float](design []float64, s *space, choice []T) {
	if s.candidates != nil {
		copy(design, s.candidate(argmax(choice)))
		return
	}
	for k, z := range choice {
		design[k], _ = s.squash(k, float64(z))
	}
}

// actionFrom reads the actor's output.
func actionFrom[T linalg.Float](action []float64, w *wiring, output []T) {
	if w.finiteActions {
		action[0] = float64(argmax(output))
		return
	}
	for k, z := range output {
		action[k] = w.actions.shift[k] + w.actions.scale[k]*float64(z)
	}
}

func argmax[T linalg.Float](values []T) int { return max(0, slices.Index(values, slices.Max(values))) }

// Rounds returns the number of rounds that the policy was trained for, or 0 if it is empty.
func (p *Policy) Rounds() int64 {
	if p == nil || p.net == nil {
		return 0
	}
	return int64(p.net.rounds)
}

// Start begins one experiment. Only the strategy [Random] uses src; nil means fresh.
func (p *Policy) Start(src rand.Source) (*Episode, error) {
	if p.Rounds() == 0 {
		return nil, missing("the Policy is empty: train or load one")
	}
	return &Episode{wiring: p.wiring, run: p.net.unroll(1, false), seed: parallel.NewSeed(src)}, nil
}

// An Episode is one experiment run by a [Policy]. It is a [Designer], and is not
// safe for concurrent use. To resume one, start again and repeat its observations.
type Episode struct {
	wiring
	run   *unrolled[float32]
	seed  parallel.Seed
	round int
}

// open requires that a round be left.
func (e *Episode) open(ctx context.Context) error {
	if err := check.Context(ctx, pkg); err != nil {
		return err
	}
	if e == nil || e.run == nil {
		return missing("the Episode is empty: call Policy.Start")
	}
	if e.round == e.run.rounds {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "all %d rounds of the policy are done", e.round)
	}
	return nil
}

// Next returns the design for the coming round.
func (e *Episode) Next(ctx context.Context) ([]float64, error) {
	if err := e.open(ctx); err != nil {
		return nil, err
	}
	design := make([]float64, e.designDim)
	switch e.run.strategy {
	case frozen:
		return nil, unsupported("the policy was trained for another designer, and chooses only the action")
	case Random:
		e.random(design, e.seed.Stream(e.round))
	default:
		designFrom(design, &e.space, e.run.propose(e.round).Data)
	}
	if err := vector("the policy's design", design, len(design)); err != nil {
		return nil, err
	}
	return design, nil
}

// Observe records a round, whose design need not be the one that Next gave.
// It refuses values over a million standard deviations from those of training.
func (e *Episode) Observe(ctx context.Context, design, outcome []float64) error {
	if err := e.open(ctx); err != nil {
		return err
	}
	if err := cmp.Or(e.checkDesign(design), vector("outcome", outcome, e.run.record-e.designDim)); err != nil {
		return err
	}
	record := e.run.recordOf(e.round, 0)
	standardize(record, e.records, design, outcome)
	if slices.ContainsFunc(record, func(z float32) bool { return math.Abs(float64(z)) > 1e6 }) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "outcome %v at design %v is far beyond anything the policy was trained on", outcome, design)
	}
	e.run.absorb(e.round)
	e.round++
	return nil
}

// Action returns the policy's decision, once every round has been observed.
func (e *Episode) Action() ([]float64, error) {
	if e == nil || e.run == nil {
		return nil, missing("the Episode is empty: call Policy.Start")
	}
	if e.round < e.run.rounds {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "only %d of the policy's %d rounds are done", e.round, e.run.rounds)
	}
	action := make([]float64, e.run.actions)
	if e.finiteActions {
		action = action[:1]
	}
	actionFrom(action, &e.wiring, e.run.act().Data)
	if err := vector("the policy's action", action, len(action)); err != nil {
		return nil, err
	}
	return action, nil
}
