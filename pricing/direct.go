package pricing

import (
	"cmp"
	"context"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/parallel"
)

// A Direct mechanism asks the buyer for her value, and fixes all her contracts
// from the answer. She may lie, and may leave in any round. Menus and direct
// mechanisms can do the same things: [Reveal] and [Direct.Mechanism] convert
// between them. Its methods only read it, so they may run concurrently.
type Direct struct {
	// A buyer who reports Values[k] gets Paths[k], which covers every round.
	Values []float64
	Paths  [][]Run
}

// Reveal returns the direct mechanism that gives each value its [BestResponse]
// to the seller. If opts is nil, defaults are used.
func Reveal(ctx context.Context, seller Seller, discount *Discount, values []float64, opts *BuyerOptions) (*Direct, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	g, err := newGame(ctx, seller, discount, values, opts)
	if err != nil {
		return nil, err
	}
	d := &Direct{Values: slices.Clone(values), Paths: make([][]Run, len(values))}
	if err := g.respondToAll(ctx, values, true, func(i int, r *Response) { d.Paths[i] = r.Path }); err != nil {
		return nil, err
	}
	return d, nil
}

// Incentives says whether honesty is best in a [Direct] mechanism. Types are
// indices into its Values.
type Incentives struct {
	// Compatible reports whether Gain and Shortfall are within BuyerOptions.Tolerance.
	Compatible bool

	// Gain is the most that any buyer gains over honesty. If it is positive, Type
	// gains it by claiming to be Report and leaving after Rounds rounds.
	Gain         float64
	Type, Report int
	Rounds       int64

	// Shortfall is the most that an honest buyer loses by staying from the start
	// of one of her runs, in units of that round, so it sees late rounds that
	// Gain weighs at nothing. If it is positive, ShortfallType loses it by staying
	// from ShortfallRound.
	Shortfall      float64
	ShortfallType  int
	ShortfallRound int64
}

// Check tries every lie with every round of leaving, for a buyer with the given
// discount. It takes time in proportion to the number of values times the
// number of runs in all paths. If opts is nil, defaults are used.
func (d *Direct) Check(ctx context.Context, discount *Discount, opts *BuyerOptions) (*Incentives, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o, err := opts.resolve(discount)
	if err != nil {
		return nil, err
	}
	if err := d.check(discount.rounds); err != nil {
		return nil, err
	}
	if o.Exact {
		return checkIncentives[exact](ctx, d, discount, &o)
	}
	return checkIncentives[rounded](ctx, d, discount, &o)
}

// Mechanism returns a seller whose menus lead along the paths of d: each lists
// the next contracts of the paths that the buyer has followed so far, and a
// refusal that none of them makes ends trade. If d fails [Direct.Check], the
// error wraps [quoin.ErrInfeasible].
//
// Types are often exactly indifferent between paths, so to get the same
// revenues back, evaluate the seller with BuyerOptions.Exact.
func (d *Direct) Mechanism(ctx context.Context, discount *Discount, opts *BuyerOptions) (*Mechanism, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	in, err := d.Check(ctx, discount, opts)
	if err != nil {
		return nil, err
	}
	switch {
	case in.Compatible:
	case in.Gain >= in.Shortfall:
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "type %d gains %v by claiming to be type %d and leaving after %d rounds",
			in.Type, in.Gain, in.Report, in.Rounds)
	default:
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "type %d gains %v by leaving in round %d",
			in.ShortfallType, in.Shortfall, in.ShortfallRound)
	}
	own := &Direct{Values: slices.Clone(d.Values)}
	for _, path := range d.Paths {
		own.Paths = append(own.Paths, slices.Clone(path))
	}
	return (&design{kind: converted, assumed: discount, maxValue: 1, direct: own}).start(), nil
}

func (d *Direct) check(rounds int64) error {
	if err := check.NotNil(pkg, "Direct", d); err != nil {
		return err
	}
	if err := cmp.Or(
		check.NotEmpty(pkg, "Values", len(d.Values)),
		check.Each(pkg, "Values", d.Values, checkAmount),
		check.Len(pkg, "Paths", len(d.Paths), len(d.Values)),
	); err != nil {
		return err
	}
	for k, path := range d.Paths {
		var covered int64
		for i, run := range path {
			if err := cmp.Or(run.check(), check.Within(pkg, "Rounds", run.Rounds, 1, maxRounds)); err != nil {
				return within(err, "Paths[%d][%d]", k, i)
			}
			if covered += run.Rounds; covered > rounds {
				return check.Errorf(pkg, quoin.ErrShape, "Paths[%d] covers more than the %d rounds of the discount", k, rounds)
			}
		}
		if covered < rounds {
			return check.Errorf(pkg, quoin.ErrShape, "Paths[%d] covers %d rounds, want %d", k, covered, rounds)
		}
	}
	return nil
}

// worstRegret returns the greatest regret if every type is honest.
func (d *Direct) worstRegret() float64 {
	var worst float64
	for k, path := range d.Paths {
		var regret float64
		for _, run := range path {
			regret += (d.Values[k] - run.Payment) * float64(run.Rounds)
		}
		worst = max(worst, regret)
	}
	return worst
}

// A total is the discounted sum of a path's first rounds.
type total[N any] struct {
	rounds           int64
	quantity, credit N // credit is minus the payments
}

// accumulate returns the totals before a path and after each of its runs.
func accumulate[N number[N]](d *Discount, path []Run) []total[N] {
	var n N
	sum, weight := total[N]{0, n.from(0), n.from(0)}, n.from(1)
	totals := append(make([]total[N], 0, len(path)+1), sum)
	for _, run := range path {
		span, decay := n.stretch(d, sum.rounds, run.Rounds)
		span, weight = span.times(weight), weight.times(decay)
		sum = total[N]{sum.rounds + run.Rounds, sum.quantity.plus(span.times(n.from(run.Quantity))), sum.credit.plus(span.times(n.from(-run.Payment)))}
		totals = append(totals, sum)
	}
	return totals
}

func checkIncentives[N number[N]](ctx context.Context, d *Direct, discount *Discount, o *BuyerOptions) (*Incentives, error) {
	totals, byType := make([][]total[N], len(d.Paths)), make([]Incentives, len(d.Paths))
	if err := parallel.For(ctx, o.Workers, len(totals), func(_, k int) error {
		totals[k] = accumulate[N](discount, d.Paths[k])
		return nil
	}); err != nil {
		return nil, err
	}
	tolerance := (*new(N)).from(o.Tolerance * slices.Max(d.Values) * discount.Patience())
	loop := parallel.Loop{Workers: o.Workers, Stage: "check", Progress: o.Progress}
	if err := loop.Run(ctx, len(totals), func(_, k int) error {
		in, value := &byType[k], tolerance.from(d.Values[k])
		gain, err := bestLie(ctx, in, totals, k, value)
		shortfall := worstStay(in, discount, d.Paths[k], value)
		in.Compatible = gain.compare(tolerance) <= 0 && shortfall.compare(tolerance) <= 0
		return err
	}); err != nil {
		return nil, err
	}
	worst := &Incentives{Compatible: true}
	for k, in := range byType {
		worst.Compatible = worst.Compatible && in.Compatible
		if in.Gain > worst.Gain {
			worst.Gain, worst.Type, worst.Report, worst.Rounds = in.Gain, k, in.Report, in.Rounds
		}
		if in.Shortfall > worst.Shortfall {
			worst.Shortfall, worst.ShortfallType, worst.ShortfallRound = in.Shortfall, k, in.ShortfallRound
		}
	}
	return worst, nil
}

// bestLie records and returns the most that type k can gain. Utility is
// monotone within a run, so she need only consider leaving between runs.
func bestLie[N number[N]](ctx context.Context, in *Incentives, totals [][]total[N], k int, value N) (N, error) {
	whole := totals[k][len(totals[k])-1]
	honest := value.times(whole.quantity).plus(whole.credit)
	best := honest
	for report, sums := range totals {
		if err := ctx.Err(); err != nil {
			return best, err
		}
		for _, sum := range sums {
			if utility := value.times(sum.quantity).plus(sum.credit); utility.compare(best) > 0 {
				best, in.Report, in.Rounds = utility, report, sum.rounds
			}
		}
	}
	gain := best.plus(honest.times(value.from(-1)))
	in.Gain = gain.float()
	return gain, nil
}

// worstStay records and returns the most that an honest buyer loses by staying.
func worstStay[N number[N]](in *Incentives, d *Discount, path []Run, value N) N {
	rest, worst, t := value.from(0), value.from(0), d.rounds
	for _, run := range slices.Backward(path) {
		t -= run.Rounds
		span, decay := value.stretch(d, t, run.Rounds)
		if rest = gain(value, run.Contract).times(span).plus(decay.times(rest)); rest.compare(worst) < 0 {
			worst, in.ShortfallRound = rest, t
		}
	}
	shortfall := worst.times(value.from(-1))
	in.Shortfall = shortfall.float()
	return shortfall
}
