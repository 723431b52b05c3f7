package pricing

import (
	"context"
	"math/big"
	"slices"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/parallel"
)

// A WorstCase is a seller's worst case over a set of buyers.
type WorstCase struct {
	// Regret is the greatest regret, and Value the least value that has it. With
	// BuyerOptions.Between it may be only approached, as values rise to Value.
	Regret, Value float64

	// Regrets and Revenues hold the figures for each of the values given.
	Regrets, Revenues []float64

	// ExactRegret and ExactValue are nil unless BuyerOptions.Exact or Between is set.
	ExactRegret, ExactValue *big.Rat
}

// WorstRegret plays the [BestResponse] of a buyer with each of the values, and
// returns the most that the seller loses against one who knew the value.
//
// Regret jumps where the buyer changes her plan, so a grid can miss the worst
// case. For short negotiations, BuyerOptions.Between finds it exactly.
// If opts is nil, defaults are used.
func WorstRegret(ctx context.Context, seller Seller, discount *Discount, values []float64, opts *BuyerOptions) (*WorstCase, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	g, err := newGame(ctx, seller, discount, values, opts)
	if err != nil {
		return nil, err
	}
	res := &WorstCase{Regrets: make([]float64, len(values)), Revenues: make([]float64, len(values))}
	var exactRevenues []*big.Rat
	if g.opts.Exact {
		exactRevenues = make([]*big.Rat, len(values))
	}
	if err := g.respondToAll(ctx, values, false, func(i int, r *Response) {
		res.Regrets[i], res.Revenues[i] = r.Regret, r.Revenue
		if g.opts.Exact {
			exactRevenues[i] = r.ExactRevenue
		}
	}); err != nil {
		return nil, err
	}
	if !g.opts.Exact {
		for i, value := range values {
			if regret := res.Regrets[i]; i == 0 || regret > res.Regret || regret == res.Regret && value < res.Value {
				res.Regret, res.Value = regret, value
			}
		}
		return res, nil
	}
	w := &envelope{game: g}
	for i, value := range values {
		w.consider(exactly(value), exact{exactRevenues[i]})
	}
	if g.opts.Between {
		if err := w.search(ctx, exactly(slices.Min(values)), exactly(slices.Max(values))); err != nil {
			return nil, err
		}
	}
	res.Regret, res.ExactRegret = w.regret.float(), w.regret.rat()
	res.Value, res.ExactValue = w.value.float(), w.value.rat()
	return res, nil
}

func (g *game) respondToAll(ctx context.Context, values []float64, wantPath bool, keep func(int, *Response)) error {
	loop := parallel.Loop{Workers: g.opts.Workers, Stage: "respond", Progress: g.opts.Progress}
	return loop.Run(ctx, len(values), func(_, i int) error {
		r, err := g.respond(ctx, values[i], wantPath)
		if err == nil {
			keep(i, r)
		}
		return err
	})
}

// envelope is the greatest regret found so far, in rationals.
type envelope struct {
	*game
	regret, value exact
}

func (w *envelope) consider(value, revenue exact) {
	regret := value.times(exactly(float64(w.discount.rounds))).minus(revenue)
	if w.regret.r == nil || regret.compare(w.regret) > 0 || regret.compare(w.regret) == 0 && value.compare(w.value) < 0 {
		w.regret, w.value = regret, value
	}
}

// A plan is the best response at one value. Its utility is a line in the value.
type plan struct {
	value, utility, slope, revenue exact
}

func (p plan) at(value exact) exact { return p.utility.plus(p.slope.times(value.minus(p.value))) }

func (w *envelope) planAt(ctx context.Context, value exact) (plan, error) {
	r, err := solveGraph(ctx, w.graph, w.discount, value)
	if err != nil {
		return plan{}, err
	}
	totals := accumulate[exact](w.discount, r.Path)
	return plan{value, exact{r.ExactUtility}, totals[len(totals)-1].quantity, exact{r.ExactRevenue}}, nil
}

// search traces the upper envelope of all plans' lines from low to high. Where
// the lines of two plans cross, either a third plan beats them, or the envelope
// turns there. Regret rises along each piece, so only its right end matters.
func (w *envelope) search(ctx context.Context, low, high exact) error {
	left, err := w.planAt(ctx, low)
	if err != nil {
		return err
	}
	right, err := w.planAt(ctx, high)
	for pending := []plan{right}; err == nil && len(pending) > 0; {
		right = pending[len(pending)-1]
		turn := right.value
		if rise := right.slope.minus(left.slope); rise.r.Sign() > 0 {
			turn = left.value.plus(left.utility.minus(right.at(left.value)).over(rise))
		}
		var middle plan
		if middle, err = w.planAt(ctx, turn); err != nil {
			break
		}
		if middle.utility.compare(left.at(turn)) > 0 {
			pending = append(pending, middle)
			continue
		}
		w.consider(turn, left.revenue)
		w.consider(turn, middle.revenue)
		w.consider(right.value, right.revenue)
		left, pending = right, pending[:len(pending)-1]
	}
	return err
}
