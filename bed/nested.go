package bed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	minPools    = 16
	maxPoolRows = 128
	poolNumbers = 1 << 22 // that a pool's tables aim to stay within
)

// A pool is a few outer draws and the inner draws that they share. Its tables
// have a row for each outer draw, and hold the log-likelihood of that row's
// outcomes under each inner draw and last under the truth. Outcomes are
// independent given theta, so an experiment's table is the sum of its designs'.
type pool struct {
	*probe
	contraster
	estimator *estimator
	judge     *judge
	seed      parallel.Seed
	rows      int
	inner     int // under Targets, twice as many: the second half share the truth's targets

	truths, contrasts []float64
	outcomes          []float64 // for each design in hand, then each row
	logs              []float64
	slots             []linalg.Matrix[float64] // each design's table
	base, total       linalg.Matrix[float64]
	gaussian          gaussianSpace
}

func (e *estimator) nested(ctx context.Context, q query, d draws) ([]score, error) {
	inner, kept := d.inner, 0
	if e.Targets != nil {
		inner *= 2
	}
	if q.changes != nil && q.changes[0].slot*e.designDim < len(q.designs) {
		kept = len(q.designs) / e.designDim
	}
	if err := check.Limit(pkg, "the designs times Inner", maxNumbers, kept+2, inner); err != nil {
		return nil, err
	}
	rows := d.outer / minPools
	if d.search {
		rows = d.outer
	}
	if rows = max(1, min(rows, maxPoolRows, poolNumbers/inner/(kept+2))); e.Method == Nested || e.Targets != nil {
		rows = 1
	}
	pools := (d.outer + rows - 1) / rows
	tallies := make([]tally, q.variants())
	for i := range tallies {
		tallies[i] = newTally(d.outer, q.changes == nil)
	}
	team := newCrew(parallel.Workers(e.workers, pools), func() *pool { return e.newPool(rows, inner, kept, q.changes != nil) })
	loop := parallel.Loop{Workers: len(team.members), Stage: "pools", Progress: e.progress}
	err := loop.Run(ctx, pools, func(worker, item int) error {
		p := team.member(worker)
		if err := p.refill(ctx, d.seed.Sub(item), min(rows, d.outer-item*rows)); err != nil {
			return err
		}
		return p.answer(ctx, q, func(variant, i int, t terms) { tallies[variant].set(item*rows+i, t) })
	})
	if err != nil {
		return nil, err
	}
	scores := make([]score, len(tallies))
	for i, t := range tallies {
		scores[i] = e.summarize(t, rows, d)
	}
	for _, p := range team.members {
		if p != nil {
			scores[0].ignored += p.ignored
		}
	}
	return scores, nil
}

func (e *estimator) newPool(rows, inner, kept int, varied bool) *pool {
	table := func() linalg.Matrix[float64] {
		stride := padded(inner + 1)
		return linalg.Matrix[float64]{Rows: rows, Cols: inner + 1, RowStride: stride, ColStride: 1, Data: floats64(rows * stride)}
	}
	p := &pool{
		probe: e.newProbe(), contraster: e.newContraster(), estimator: e, inner: inner, base: table(),
		truths: floats64(rows * e.params), contrasts: floats64(inner * e.params), logs: floats64(inner),
		outcomes: floats64(e.designsInHand() * rows * e.OutcomeDim),
	}
	if varied {
		p.total = table()
	}
	for range kept {
		p.slots = append(p.slots, table())
	}
	if e.rule != nil {
		p.judge = e.rule.newJudge()
	}
	return p
}

// designsInHand is how many designs go into one matrix product.
func (p *problem) designsInHand() int { return max(1, 32/p.OutcomeDim) }

func (p *pool) truth(i int) []float64 { return row(p.truths, i, p.params) }

func (p *pool) outcome(design, i int) []float64 {
	return row(p.outcomes, design*p.rows+i, p.OutcomeDim)
}

func (p *pool) refill(ctx context.Context, seed parallel.Seed, rows int) error {
	p.seed, p.rows = seed, rows
	p.restart(seed, -1)
	if err := cmp.Or(p.draw(p.truths[:rows*p.params]), p.drawAll(ctx, p.contrasts)); err != nil {
		return err
	}
	if condition := p.estimator.condition; condition != nil {
		for draw := range slices.Chunk(p.contrasts[len(p.contrasts)/2:], p.params) {
			condition(draw, p.truth(0))
		}
	}
	return nil
}

// answer emits the terms of each row under each variant of the query.
func (p *pool) answer(ctx context.Context, q query, emit func(variant, i int, t terms)) error {
	if p.slots == nil {
		if err := p.set(ctx, p.base, q.designs, 0); err != nil {
			return err
		}
	}
	if q.changes == nil {
		return p.reduceAll(ctx, p.base, func(i int, t terms) { emit(0, i, t) })
	}
	for slot, table := range p.slots {
		if err := p.set(ctx, table, row(q.designs, slot, p.designDim), slot); err != nil {
			return err
		}
	}
	for variant, c := range q.changes {
		if p.slots != nil && (variant == 0 || c.slot != q.changes[variant-1].slot) {
			clear(p.base.Data)
			for slot, table := range p.slots {
				if slot != c.slot {
					linalg.Axpy(1, table.Data, p.base.Data)
				}
			}
		}
		if err := p.vary(ctx, q, c, func(i int, t terms) { emit(variant, i, t) }); err != nil {
			return err
		}
	}
	return nil
}

// vary emits the terms of the base table with one more design.
func (p *pool) vary(ctx context.Context, q query, c change, emit func(i int, t terms)) error {
	copy(p.total.Data, p.base.Data)
	if !q.slight || !p.Discrete {
		if err := p.add(ctx, p.total, false, c.design, c.design, c.slot); err != nil {
			return err
		}
		return p.reduceAll(ctx, p.total, emit)
	}
	// A discrete outcome would jump, so it is held and its change of likelihood
	// reweights the term. Differences of the result are the score-function gradient.
	if err := p.add(ctx, p.total, false, c.design, row(q.designs, c.slot, p.designDim), c.slot); err != nil {
		return err
	}
	shifts, values := make([]float64, p.rows), make([]float64, p.rows)
	for i := range shifts {
		shifts[i] = math.Expm1(p.total.At(i, p.inner) - p.base.At(i, p.inner) - p.slots[c.slot].At(i, p.inner))
	}
	if err := p.reduceAll(ctx, p.total, func(i int, t terms) { values[i] = t.gain }); err != nil {
		return err
	}
	tilt := tiltOf(p.alpha)
	baseline := softMean(values, nil, tilt)
	if p.rows == 1 {
		baseline = 0
	}
	for i, value := range values {
		emit(i, terms{gain: value - shifts[i]*expm1Over(tilt, baseline-value)})
	}
	return nil
}

func (p *pool) reduceAll(ctx context.Context, table linalg.Matrix[float64], emit func(i int, t terms)) error {
	var blind []float64 // the best action with no experiment
	if p.judge != nil {
		var err error
		linalg.Fill(p.logs, 1/float64(p.inner))
		if blind, err = p.judge.decide(ctx, p.contrasts, p.logs, 0); err != nil {
			return err
		}
	}
	for i := range p.rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		switch logs := table.Row(i); {
		case p.judge != nil:
			t, err := p.regret(ctx, logs[:p.inner], p.truth(i), blind)
			if err != nil {
				return err
			}
			emit(i, t)
		case p.estimator.condition != nil:
			emit(i, terms{gain: linalg.LogSumExp(logs[p.inner/2:p.inner]) - linalg.LogSumExp(logs[:p.inner/2])})
		default:
			emit(i, p.reduce(logs, p.inner))
		}
	}
	return nil
}

// regret acts on the inner draws' posterior, and charges the action against the truth.
func (p *pool) regret(ctx context.Context, logs, truth, blind []float64) (t terms, err error) {
	action := blind
	if best := floats.MaxIdx(logs); !math.IsInf(logs[best], -1) {
		if action, err = p.judge.decide(ctx, p.contrasts, linalg.Softmax(logs, logs), best); err != nil {
			return t, err
		}
	}
	before, errBefore := p.judge.checkedLoss(blind, truth)
	after, errAfter := p.judge.checkedLoss(action, truth)
	return terms{gain: before - after, upper: after}, cmp.Or(errBefore, errAfter)
}
