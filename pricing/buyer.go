package pricing

import (
	"cmp"
	"context"
	"math/big"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

const (
	defaultMaxNodes = 2_000_000
	maxExactRounds  = 1000
)

// BuyerOptions are the settings of the calls that play the buyer: [BestResponse],
// [WorstRegret] and [Reveal], and the methods of [Direct].
type BuyerOptions struct {
	// Exhaustive plays a Mechanism as it would any other Seller: by backward
	// induction over every state that can be reached. By default a Mechanism in
	// its first round is played by closed forms and by branch and bound, which
	// give the same answer and reach 10¹² rounds.
	Exhaustive bool

	// Exact computes in rational numbers, reading each float64 as the fraction
	// it is, so that no tie is made or broken by rounding. It implies
	// Exhaustive, and is limited to 1000 rounds.
	Exact bool

	// Between makes WorstRegret search every value from the least to the
	// greatest of those given. It implies Exact.
	Between bool

	// MaxNodes limits the choices that are examined for one value, and with them
	// the memory: up to a few hundred bytes each. Running out is an error that
	// wraps quoin.ErrNotConverged. The default is 2,000,000.
	MaxNodes int64

	// Tolerance is the gain, as a share of the greatest value times the buyer's
	// patience, that Direct.Check puts down to rounding. The default is 1e-12,
	// or 0 if Exact is set.
	Tolerance float64

	// Workers is how many values are solved at once. The default is GOMAXPROCS.
	// A Seller's methods are only ever called on the caller's goroutine.
	Workers int

	// Progress, if not nil, is called as rounds are explored and values solved.
	Progress func(quoin.Progress)
}

// resolve checks the options and fills in their defaults.
func (o *BuyerOptions) resolve(discount *Discount) (BuyerOptions, error) {
	r := option.OrZero(o)
	r.Exact = r.Exact || r.Between
	r.Exhaustive = r.Exhaustive || r.Exact
	r.MaxNodes = cmp.Or(r.MaxNodes, defaultMaxNodes)
	err := cmp.Or(
		checkDiscount("discount", discount),
		check.Positive(pkg, "MaxNodes", r.MaxNodes),
		checkShare(pkg, "Tolerance", r.Tolerance),
		check.NonNegative(pkg, "Workers", r.Workers),
	)
	if r.Exact {
		return r, cmp.Or(err, checkRounds(discount.Rounds(), maxExactRounds))
	}
	r.Tolerance = cmp.Or(r.Tolerance, 1e-12)
	return r, err
}

// A Response is a buyer's best play against a seller.
type Response struct {
	// Utility is the buyer's discounted gain, Σ γ_t (value·quantity − payment).
	Utility float64

	// Revenue is the sum of her payments, undiscounted. Regret is what that
	// falls short of T·value, which a seller who knew the value would earn.
	Revenue, Regret float64

	// Path holds her choices. Passing them to the seller's Choose replays it.
	Path []Run

	// ExactUtility and ExactRevenue are nil unless BuyerOptions.Exact is set.
	ExactUtility, ExactRevenue *big.Rat
}

// BestResponse finds how a buyer plays if she knows the seller's rule, values a
// unit at value, and maximizes her discounted utility over the rounds of
// discount. That need not be the discount that the seller assumed. Of choices
// that tie exactly she takes the one that pays the seller more.
//
// The answer is the true optimum, never a heuristic: when that would take more
// than BuyerOptions.MaxNodes, the call fails. The seller is played from its present
// state, and is not changed. If opts is nil, defaults are used.
func BestResponse(ctx context.Context, seller Seller, discount *Discount, value float64, opts *BuyerOptions) (*Response, error) {
	if err := cmp.Or(check.Context(ctx, pkg), checkAmount(pkg, "value", value)); err != nil {
		return nil, err
	}
	g, err := newGame(ctx, seller, discount, []float64{value}, opts)
	if err != nil {
		return nil, err
	}
	return g.respond(ctx, value, true)
}

// A game is a seller and a discount, made ready for buyers of any value.
type game struct {
	discount *Discount
	opts     BuyerOptions
	design   *design // if its rule can respond by itself
	graph    *graph  // otherwise
}

func newGame(ctx context.Context, seller Seller, discount *Discount, values []float64, opts *BuyerOptions) (*game, error) {
	o, err := opts.resolve(discount)
	if err = cmp.Or(
		check.NotNil(pkg, "seller", seller),
		err,
		check.NotEmpty(pkg, "values", len(values)),
		check.Each(pkg, "values", values, checkAmount),
		ctx.Err(),
	); err != nil {
		return nil, err
	}
	g := &game{discount: discount, opts: o}
	if m, ok := seller.(*Mechanism); ok {
		if err := m.admits(discount, values); err != nil {
			return nil, err
		}
		// Monotone's closed form fails for a buyer who grows more patient with time.
		if !o.Exhaustive && m.Round() == 0 && (m.kind != Monotone || !discount.listed()) {
			g.design = m.design
			return g, nil
		}
	}
	g.graph, err = explore(&meter{ctx, o.MaxNodes, 0}, seller, discount.rounds, o.Progress)
	return g, err
}

func (m *Mechanism) admits(discount *Discount, values []float64) error {
	if !m.built() {
		return unbuilt("Mechanism")
	}
	if left := m.assumed.rounds - m.state.round; discount.rounds > left {
		return check.Errorf(pkg, quoin.ErrShape, "discount has %d rounds, and the seller has only %d left", discount.rounds, left)
	}
	for i, value := range values {
		if value > m.maxValue && m.kind != converted {
			return outOfRange("values[%d] is %v, want at most the seller's MaxValue of %v", i, value, m.maxValue)
		}
	}
	return nil
}

func (g *game) respond(ctx context.Context, value float64, wantPath bool) (*Response, error) {
	switch {
	case g.design != nil:
		return g.design.rule.respond(&buyer{
			meter: meter{ctx, g.opts.MaxNodes, 0}, Discount: g.discount,
			value: value, unitValue: value / g.design.maxValue, wantPath: wantPath,
		})
	case g.opts.Exact:
		return solveGraph(ctx, g.graph, g.discount, exactly(value))
	}
	return solveGraph(ctx, g.graph, g.discount, rounded(value))
}

// A buyer is one request for a best response to a built-in rule.
type buyer struct {
	meter
	*Discount
	value     float64
	unitValue float64 // value as a share of the seller's MaxValue
	wantPath  bool
	scratch   [phasedEpochs][]branch // by depth of the search
}

// An outcome is what the rest of a negotiation yields. Its utility is in units
// of the round it starts in. Regret is summed on its own, since over 10¹² rounds
// T·value − revenue would keep only four digits.
type outcome struct {
	utility, revenue, regret float64
}

// beats reports whether the buyer takes o over other.
func (o outcome) beats(other outcome) bool {
	return o.utility > other.utility || o.utility == other.utility && o.revenue > other.revenue
}

// then appends a later outcome, whose first round has weight decay.
func (o outcome) then(decay float64, later outcome) outcome {
	return outcome{o.utility + decay*later.utility, o.revenue + later.revenue, o.regret + later.regret}
}

func (o outcome) response(scale float64, path []Run) *Response {
	return &Response{Utility: o.utility * scale, Revenue: o.revenue * scale, Regret: o.regret * scale, Path: path}
}

// buys returns the outcome of n rounds from t at a unit price that she can
// afford, cut off at the last round.
func (b *buyer) buys(price float64, t, n int64) outcome {
	gap, rounds := b.unitValue-price, float64(b.clip(t, n))
	return outcome{gap * b.span(t, n), price * rounds, gap * rounds}
}

// refuses returns the outcome of n rounds from t without a sale.
func (b *buyer) refuses(t, n int64) outcome {
	return outcome{regret: b.unitValue * float64(b.clip(t, n))}
}

// staysAway is the response of a buyer who never buys.
func (b *buyer) staysAway() *Response {
	return &Response{Regret: b.value * float64(b.rounds), Path: []Run{{Rounds: b.rounds}}}
}

// clip returns how many of n rounds from t exist.
func (b *buyer) clip(t, n int64) int64 { return max(0, min(n, b.rounds-t)) }

// A meter counts nodes against their limit, and watches for cancellation.
type meter struct {
	ctx         context.Context
	limit, used int64
}

func (m *meter) spend(nodes int64) error {
	if m.used += nodes; m.used > m.limit {
		return check.Errorf(pkg, quoin.ErrNotConverged, "the best response needs more than MaxNodes = %d nodes", m.limit)
	}
	return m.ctx.Err()
}
