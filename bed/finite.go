package bed

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// support returns the prior itself if it is discrete, and otherwise count draws from it.
func (p *problem) support(ctx context.Context, seed parallel.Seed, count int) (s *Samples, exact bool, err error) {
	if s, ok := p.Prior.(*Samples); ok {
		return s, true, nil
	}
	probe, thetas, weights := p.newProbe(), make([]float64, count*p.params), make([]float64, count)
	probe.restart(seed, 0)
	linalg.Fill(weights, 1)
	if err := probe.drawAll(ctx, thetas); err != nil {
		return nil, false, err
	}
	return newSamples(thetas, p.params, weights), false, nil
}

// A channel is the chance of each outcome under each of a set of thetas.
type channel struct {
	*probe
	prior           *Samples
	columns         []float64 // for each outcome, then each theta
	marginal, gains []float64 // for each outcome: its chance, and the Rényi divergence it brings
	ratios, weights []float64
}

func (p *problem) newChannel(prior *Samples) *channel {
	count := len(prior.weights)
	return &channel{p.newProbe(), prior, floats64(p.Outcomes * count), floats64(p.Outcomes), floats64(p.Outcomes), floats64(count), floats64(count)}
}

func (c *channel) column(y int) []float64 { return row(c.columns, y, len(c.weights)) }

func (c *channel) fill(ctx context.Context, design []float64) error {
	clear(c.columns)
	for i, w := range c.prior.weights {
		if w == 0 {
			continue
		}
		if err := cmp.Or(ctx.Err(), c.probabilities(c.prior.point(i), design)); err != nil {
			return err
		}
		for y, chance := range c.chances {
			c.columns[y*len(c.weights)+i] = chance
		}
	}
	for y := range c.marginal {
		if c.marginal[y] = linalg.Dot(c.column(y), c.prior.weights); c.marginal[y] < 1e-300 {
			c.marginal[y] = 0 // ratios to it would overflow
		}
	}
	return nil
}

// logRatios returns log p(y|theta)/p(y) for each theta, until the next call.
func (c *channel) logRatios(y int) []float64 {
	for i, chance := range c.column(y) {
		c.ratios[i] = math.Log(chance / c.marginal[y])
	}
	return c.ratios
}

// information returns Sibson's information, with each theta's influence on it.
func (c *channel) information(ctx context.Context, alpha float64, withParts bool) (statistic, error) {
	for y, chance := range c.marginal {
		if err := ctx.Err(); err != nil {
			return statistic{}, err
		}
		if c.gains[y] = 0; chance > 0 {
			copy(c.weights, c.prior.weights)
			c.gains[y] = max(0, divergence(c.logRatios(y), c.weights, alpha))
		}
	}
	s := statistic{value: softMean(c.gains, c.marginal, tiltOf(alpha))}
	if !withParts {
		return s, nil
	}
	s.parts = make([]float64, len(c.weights))
	for y, chance := range c.marginal {
		if chance == 0 {
			continue
		}
		tilted := c.tilted(y, alpha, s.value)
		for i, ratio := range c.logRatios(y) {
			if alpha < 1-1e-6 {
				s.parts[i] += tilted * math.Expm1(alpha*ratio-(alpha-1)*c.gains[y]) / (alpha - 1)
			} else {
				s.parts[i] += timesLog(c.column(y)[i], ratio) - chance*c.gains[y]
			}
		}
	}
	linalg.Mul(s.parts, s.parts, c.prior.weights)
	return s, ctx.Err()
}

// tilted returns an outcome's chance in the worst case, after information.
func (c *channel) tilted(y int, alpha, information float64) float64 {
	if c.marginal[y] == 0 {
		return 0
	}
	return c.marginal[y] * math.Exp(tiltOf(alpha)*(c.gains[y]-information))
}

// losses returns each theta's expected loss without the outcome and with it.
func (c *channel) losses(ctx context.Context, j *judge) (before, after []float64, err error) {
	charge := func(total, chances []float64) error {
		action, err := j.decide(ctx, c.prior.points, c.weights, floats.MaxIdx(c.weights))
		for i := 0; i < len(total) && err == nil; i++ {
			if c.weights[i] > 0 {
				var loss float64
				loss, err = j.checkedLoss(action, c.prior.point(i))
				total[i] += chances[i] * loss
			}
		}
		return cmp.Or(err, ctx.Err())
	}
	before, after = make([]float64, len(c.weights)), make([]float64, len(c.weights))
	copy(c.weights, c.prior.weights)
	linalg.Fill(c.ratios, 1)
	err = charge(before, c.ratios)
	for y, chance := range c.marginal {
		if chance > 0 && err == nil {
			linalg.Mul(c.weights, c.prior.weights, c.column(y))
			linalg.Scale(c.weights, 1/chance, c.weights)
			err = charge(after, c.column(y))
		}
	}
	return before, after, err
}

// sumOutcomes scores single designs with no simulated outcome.
func (e *estimator) sumOutcomes(ctx context.Context, q query, d draws) ([]score, error) {
	prior, exact, err := e.support(ctx, d.seed, d.outer)
	if err != nil {
		return nil, err
	}
	if err := check.Limit(pkg, "the draws times Outcomes", maxNumbers, len(prior.weights), e.Outcomes); err != nil {
		return nil, err
	}
	scores := make([]score, q.variants())
	team := newCrew(parallel.Workers(e.workers, len(scores)), func() *channel { return e.newChannel(prior) })
	loop := parallel.Loop{Workers: len(team.members), Stage: "designs", Progress: e.progress}
	return scores, loop.Run(ctx, len(scores), func(worker, item int) (err error) {
		c, s := team.member(worker), &scores[item]
		if *s = (score{outer: d.outer, effective: float64(d.outer)}); exact {
			*s = score{accuracy: Exact}
		}
		if err := c.fill(ctx, q.variant(item)); err != nil {
			return err
		}
		if e.rule == nil {
			s.gain, err = c.information(ctx, e.Alpha, !exact && !d.search)
			return err
		}
		before, after, err := c.losses(ctx, e.rule.newJudge())
		if err != nil {
			return err
		}
		linalg.Axpy(-1, after, before)
		if s.gain, s.risk = meanOf(before, 1), meanOf(after, 1); exact {
			s.gain, s.risk = statistic{value: linalg.Dot(before, prior.weights)}, statistic{value: linalg.Dot(after, prior.weights)}
		}
		return nil
	})
}
