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
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A Designer runs one adaptive experiment, as a [Loop] and an [Episode] do.
type Designer interface {
	// Next returns the design for the coming round.
	Next(ctx context.Context) ([]float64, error)

	// Observe takes the result of a round. It must not change or keep the slices.
	Observe(ctx context.Context, design, outcome []float64) error
}

func startDesigner(start func(rand.Source) (Designer, error), src rand.Source) (Designer, error) {
	designer, err := start(src)
	if err != nil {
		return nil, err
	}
	return designer, check.NotNil(pkg, "the started Designer", designer)
}

func (s *space) nextDesign(ctx context.Context, dst []float64, designer Designer) error {
	design, err := designer.Next(ctx)
	if err != nil {
		return err
	}
	copy(dst, design)
	return s.checkDesign(design)
}

// EstimateSequential estimates the information that a designer gains over a
// number of rounds. It simulates opts.Outer experiments, each with a designer
// from start, and contrasts each history with opts.Inner other values of theta.
// At order 1, the result's Value and Contrastive both estimate the lower bound
// known as sPCE, and Upper is sNMC.
//
// Adaptive designs gain many nats and the lower bound cannot pass log(Inner+1),
// so Inner is often 2¹⁹ or more; [Model.MaxLogLikelihood] makes that several
// times cheaper. Of the criterion only Alpha and OmitTruth apply. Unless Workers
// is 1, several goroutines call start at once.
func EstimateSequential(ctx context.Context, model *Model, rounds int64, start func(rand.Source) (Designer, error), opts *GainOptions) (*Gain, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	e, err := newEstimator(model, o)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(size("rounds", rounds, 1, maxRounds), check.NotNil(pkg, "start", start), e.plain("EstimateSequential")); err != nil {
		return nil, err
	}
	return e.refine(o, func(d draws) (*Gain, error) { return e.sequential(ctx, int(rounds), start, d) })
}

func (e *estimator) sequential(ctx context.Context, rounds int, start func(rand.Source) (Designer, error), d draws) (*Gain, error) {
	// Histories share contrasts in groups, which spreads the cost of drawing them.
	group := min(max(d.outer/minPools, 1), 16)
	if e.Method == Nested {
		group = 1
	}
	groups := (d.outer + group - 1) / group
	team := newCrew(parallel.Workers(e.workers, groups), func() *historian { return e.newHistorian(rounds, d.inner) })
	all := newTally(d.outer, true)
	loop := parallel.Loop{Workers: len(team.members), Stage: "histories", Progress: e.progress}
	err := loop.Run(ctx, groups, func(worker, item int) error {
		h, seed := team.member(worker), d.seed.Sub(item)
		h.restart(seed, -1)
		if err := h.drawAll(ctx, h.contrasts); err != nil {
			return err
		}
		for i := item * group; i < min((item+1)*group, d.outer); i++ {
			truth, err := h.simulateHistory(ctx, seed.Sub(i), start)
			if err != nil {
				return err
			}
			if err := h.contrast(ctx, truth); err != nil {
				return err
			}
			all.set(i, h.reduce(append(h.survivors, truth), d.inner))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	result := e.summarize(all, group, d)
	for _, h := range team.members {
		if h != nil {
			result.ignored += h.ignored
		}
	}
	return e.report(result), nil
}

// drawAll is draw for arrays large enough to need cancelling.
func (p *probe) drawAll(ctx context.Context, thetas []float64) error {
	for block := range slices.Chunk(thetas, 1024*p.params) {
		if err := cmp.Or(ctx.Err(), p.draw(block)); err != nil {
			return err
		}
	}
	return nil
}

// contrastBlock is how many contrasts meet a history at a time.
const contrastBlock = 1024

// A historian simulates and scores histories on one goroutine.
type historian struct {
	*probe
	contraster
	theta, designs, outcomes []float64
	contrasts                []float64
	survivors                []float64 // the log-likelihoods that were not dropped
	alive, sums, logs        []float64 // of one block
	order                    []int     // of the rounds
}

func (e *estimator) newHistorian(rounds, inner int) *historian {
	return &historian{
		probe: e.newProbe(), contraster: e.newContraster(), theta: floats64(e.params),
		designs: floats64(rounds * e.designDim), outcomes: floats64(rounds * e.OutcomeDim), contrasts: floats64(inner * e.params),
		alive: floats64(contrastBlock * e.params), sums: floats64(contrastBlock), logs: floats64(contrastBlock), order: make([]int, rounds),
	}
}

func (h *historian) round(t int) (design, outcome []float64) {
	return row(h.designs, t, h.designDim), row(h.outcomes, t, h.OutcomeDim)
}

// simulateHistory returns the new history's log-likelihood under its own theta.
func (h *historian) simulateHistory(ctx context.Context, seed parallel.Seed, start func(rand.Source) (Designer, error)) (truth float64, err error) {
	h.restart(seed, 0)
	designer, err := startDesigner(start, seed.Stream(1))
	if err := cmp.Or(err, h.draw(h.theta)); err != nil {
		return 0, err
	}
	for t := range h.order {
		design, outcome := h.round(t)
		if err := cmp.Or(ctx.Err(), h.nextDesign(ctx, design, designer)); err != nil {
			return 0, err
		}
		if err := h.simulate(outcome, h.theta, design); err != nil {
			return 0, err
		}
		own, err := h.ownLikelihood(h.logs, h.theta, design, outcome)
		if err != nil {
			return 0, err
		}
		if h.MaxLogLikelihood != nil && own > *h.MaxLogLikelihood+1e-6 {
			return 0, fault("log-likelihood", -1, own, "at most MaxLogLikelihood", h.theta, design)
		}
		if truth += own; t+1 < len(h.order) {
			if err := designer.Observe(ctx, design, outcome); err != nil {
				return 0, err
			}
		}
	}
	if !check.IsFinite(truth) {
		return 0, check.Errorf(pkg, quoin.ErrNotFinite, "a history's log-likelihood overflows at theta %v", h.theta)
	}
	return truth, nil
}

// contrast sets survivors. A contrast is dropped once it cannot end within 30
// nats of the truth or, lest the upper bound suffer, of the best contrast so far.
func (h *historian) contrast(ctx context.Context, truth float64) error {
	if err := h.orderRounds(); err != nil {
		return err
	}
	h.survivors = h.survivors[:0]
	best := math.Inf(-1)
	for block := range slices.Chunk(h.contrasts, contrastBlock*h.params) {
		if err := ctx.Err(); err != nil {
			return err
		}
		floor, thetas, sums := min(truth, best)-30/h.alpha, block, h.sums[:len(block)/h.params]
		clear(sums)
		for done, t := range h.order {
			design, outcome := h.round(t)
			if err := h.logLikelihoods(h.logs[:len(sums)], thetas, design, outcome); err != nil {
				return err
			}
			linalg.Axpy(1, h.logs[:len(sums)], sums)
			if h.MaxLogLikelihood != nil && h.alpha >= 0.001 {
				hope := float64(len(h.order)-1-done) * *h.MaxLogLikelihood
				if thetas, sums = h.prune(thetas, sums, floor-hope); len(sums) == 0 {
					break
				}
			}
		}
		h.survivors, best = append(h.survivors, sums...), max(best, linalg.Max(sums))
	}
	return nil
}

// prune moves the contrasts whose sums reach floor to h.alive.
func (h *historian) prune(thetas, sums []float64, floor float64) (keptThetas, keptSums []float64) {
	kept := 0
	for j, sum := range sums {
		if sum >= floor {
			sums[kept] = sum
			copy(row(h.alive, kept, h.params), row(thetas, j, h.params))
			kept++
		}
	}
	return h.alive[:kept*h.params], sums[:kept]
}

// orderRounds puts first the rounds that a few contrasts explain worst, which drop the most.
func (h *historian) orderRounds() error {
	logs, fits := h.logs[:min(32, len(h.contrasts)/h.params)], make([]float64, len(h.order))
	ignored := h.ignored
	for t := range h.order {
		design, outcome := h.round(t)
		if err := h.logLikelihoods(logs, h.contrasts, design, outcome); err != nil {
			return err
		}
		h.order[t], fits[t] = t, linalg.Sum(logs)
	}
	h.ignored = ignored
	slices.SortStableFunc(h.order, func(s, t int) int { return cmp.Compare(fits[s], fits[t]) })
	return nil
}
