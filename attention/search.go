package attention

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Candidate is one design in a [Roofline.Search].
type Candidate struct {
	Hardware  Hardware
	Operators []Operator

	// Objective turns the total seconds into what is to be minimized, and must not
	// fall as they rise. It may be +Inf. Nil means the seconds themselves.
	Objective func(seconds float64) float64
}

// A SearchResult is the best candidate that was measured.
type SearchResult struct {
	// Best is its index. Seconds and Objective are as measured.
	Best               int
	Seconds, Objective float64

	// Calls is the number of candidates that were measured.
	Calls int
}

// Search looks for the best candidate with few calls to a slow benchmark or
// simulator. measure returns the seconds of one run of each of a candidate's
// operators. Search measures the best prediction, learns from it, and repeats. It
// stops when no candidate could win even if it were faster than predicted by
// twice the recent error, or 5% at least. That is a heuristic, not a proof.
func (r *Roofline) Search(ctx context.Context, candidates []Candidate, measure func(ctx context.Context, candidate int) ([]float64, error)) (*SearchResult, error) {
	const trustedAfter, errorsAveraged, leastMargin = 3, 10, 0.05
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if err := cmp.Or(check.NotNil(pkg, "roofline", r), check.NotEmpty(pkg, "candidates", len(candidates)), check.NotNil(pkg, "measure", measure)); err != nil {
		return nil, err
	}
	s := search{model: Roofline{maps.Clone(r.kinds)}, candidates: candidates, measured: make([]bool, len(candidates))}
	var best SearchResult
	var errors []float64
	for {
		margin := math.Inf(1)
		if best.Calls >= trustedAfter {
			margin = max(leastMargin, 2*stat.Mean(errors[max(len(errors)-errorsAveraged, 0):], nil))
		}
		next, predicted, err := s.next(ctx, margin, best.Objective)
		if err != nil {
			return nil, err
		}
		if next < 0 {
			*r = s.model
			return &best, nil
		}
		times, err := measure(ctx, next)
		if err != nil {
			return nil, err
		}
		seconds, err := s.learn(next, times)
		if err != nil {
			return nil, err
		}
		objective, err := s.objective(next, seconds)
		if err != nil {
			return nil, err
		}
		if best.Calls == 0 || objective < best.Objective {
			best.Best, best.Seconds, best.Objective = next, seconds, objective
		}
		best.Calls++
		errors = append(errors, math.Abs(predicted-seconds)/seconds)
	}
}

type search struct {
	model      Roofline
	candidates []Candidate
	measured   []bool
}

func (s *search) objective(candidate int, seconds float64) (float64, error) {
	if objective := s.candidates[candidate].Objective; objective != nil {
		if seconds = objective(seconds); math.IsNaN(seconds) {
			return 0, check.Errorf(pkg, quoin.ErrNotFinite, "the Objective of candidate %d is NaN", candidate)
		}
	}
	return seconds, nil
}

// next returns the most promising candidate that could still beat the best
// objective, or -1, and its predicted seconds. An infinite margin rules out none.
func (s *search) next(ctx context.Context, margin, best float64) (next int, seconds float64, err error) {
	next = -1
	var lowest float64
	for i, c := range s.candidates {
		if s.measured[i] || ctx.Err() != nil {
			continue
		}
		forecast, err := s.model.Predict(c.Hardware, c.Operators...)
		if err != nil {
			return 0, 0, fmt.Errorf("%w, in candidate %d", err, i)
		}
		predicted, err := s.objective(i, forecast.Seconds)
		if err != nil {
			return 0, 0, err
		}
		if !math.IsInf(margin, 1) {
			if hoped, err := s.objective(i, forecast.Seconds/(1+margin)); err != nil {
				return 0, 0, err
			} else if hoped >= best {
				continue
			}
		}
		if next < 0 || predicted < lowest {
			next, seconds, lowest = i, forecast.Seconds, predicted
		}
	}
	return next, seconds, ctx.Err()
}

// learn takes a candidate's measured times, and returns their total.
func (s *search) learn(candidate int, times []float64) (total float64, err error) {
	c := s.candidates[candidate]
	if err := check.Len(pkg, "the measured times", len(times), len(c.Operators)); err != nil {
		return 0, err
	}
	for i, op := range c.Operators {
		if err := s.model.Observe(c.Hardware, op, times[i]); err != nil {
			return 0, fmt.Errorf("%w, for operator %d of candidate %d", err, i, candidate)
		}
		total += op.runs() * times[i]
	}
	s.measured[candidate] = true
	return total, nil
}
