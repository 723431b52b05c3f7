package pricing

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Rule is a way of selling. H is the buyer's [Discount.Patience].
type Rule int

// The first three offer menus, and their regret does not grow with the number
// of rounds T. The others post one price a round.
const (
	// Phased narrows down the value with eleven menus of 16 contracts, and
	// waits after each for so long that lying cannot pay. It needs only an upper
	// bound on H, and its regret is O(H log H) + T/8¹¹.
	Phased Rule = iota

	// Tariff lets the buyer name her value by when, and how much, she first
	// buys. Its regret is about H − ½, but only if the discount is exactly
	// right: a slightly less patient buyer takes the cheap rounds and leaves.
	Tariff

	// Minimax has the least worst-case regret of any mechanism, for values on a
	// grid, and so gives a lower bound for all values. It is a yardstick: it
	// needs the exact discount, leaves each buyer indifferent to lying, and
	// charges one between two grid values as the lower.
	Minimax

	// PRRFES (Drutsa, 2017) raises the price in ever finer steps, repeats a
	// refused one, and rests between phases. Its regret grows as log log T.
	PRRFES

	// PFS, penalized fast search (Mohri and Muñoz Medina, 2014), repeats each
	// refused price. Its regret grows as log T · log log T.
	PFS

	// Monotone (Amin, Rostamizadeh and Syed, 2013) cuts the price after each
	// refusal. Its regret grows as √(TH), yet beats Phased when T is short.
	Monotone

	// FastSearch (Kleinberg and Leighton, 2003) trusts every refusal. Against a
	// strategic buyer its regret grows as T.
	FastSearch

	// converted is the rule of Direct.Mechanism. It is stored, so never renumber.
	converted Rule = -1
)

// String returns the rule's name in lower case, as in "fast_search".
func (r Rule) String() string {
	return option.Name(r, "phased", "tariff", "minimax", "prrfes", "pfs", "monotone", "fast_search")
}

// MechanismOptions are the settings of [NewMechanism]. A rule ignores those
// that name other rules.
type MechanismOptions struct {
	// Rule is the way of selling. The default is Phased.
	Rule Rule

	// MaxValue is the most that a unit can be worth to the buyer. It scales all
	// payments. The default is 1.
	MaxValue float64

	// Patience is the bound on H, in [1, 10¹²], that tunes Phased and the posted
	// prices. Overstate it if in doubt. The default is 1/(1−γ) for a discount
	// with a factor γ < 1, and otherwise its Discount.Patience.
	Patience float64

	// Strictness, in [0, ½], is how much Tariff charges a buyer for starting
	// early and then leaving. At 0 that ties with honesty. The default is 0.01.
	Strictness *float64

	// Values is the grid of Minimax: up to 2000 values, increasing, in
	// (0, MaxValue]. The default is 100 even steps.
	Values []float64

	// Penalty is how often PFS and PRRFES offer a refused price in all. With
	// γ = 1 − 1/Patience, the default for PFS is the r that minimizes
	// r + γʳT/((1−γ)(1−γʳ)), and for PRRFES the least r with γʳ ≤ (1−γ)/2.
	Penalty int64

	// Markdown, in (0, 1), is what Monotone multiplies a refused price by. The
	// default is 1 − 1/√(T·Patience).
	Markdown float64

	// Progress, if not nil, is called as Minimax is solved.
	Progress func(quoin.Progress)
}

// A Mechanism is a built-in [Seller], part way through its negotiation with
// one buyer. A round allocates nothing, and a call that fails changes nothing.
// It is not safe for concurrent use, but its clones are independent.
type Mechanism struct {
	*design
	state  state
	buffer []Contract
}

// A design is the part of a Mechanism that never changes, with every default
// filled in.
type design struct {
	kind       Rule
	assumed    *Discount
	maxValue   float64
	factor     float64 // the geometric discount as patient as the bound
	strictness float64
	markdown   float64
	penalty    int64
	direct     *Direct // of Minimax and converted
	rule       rule
}

// A state is what a rule remembers. Each rule says how it uses the fields.
type state struct {
	round   int64
	stage   int64
	count   int64
	refused int64
	resting int64 // rounds left in which answers are ignored
	level   float64
}

// A rule is a state machine, together with a fast way to play against it.
type rule interface {
	// width is the most contracts that a menu lists.
	width() int
	menu(s state, dst []Contract) Menu
	// next may assume that c is on the menu, and need not advance the round.
	next(s state, c Contract) state
	// plausible reports whether a stored state is safe to play from.
	plausible(s state) bool
	// respond finds the best response from the first round.
	respond(b *buyer) (*Response, error)
}

// NewMechanism returns a seller for a buyer who is assumed to have the given
// discount. It sells for that many rounds. [Phased] and [PRRFES] do not depend
// on the number, so for an open-ended contract give them the largest.
//
// Only [Minimax] takes time to build: O(K²) for K values.
// If opts is nil, defaults are used.
func NewMechanism(ctx context.Context, assumed *Discount, opts *MechanismOptions) (*Mechanism, error) {
	o := option.OrZero(opts)
	if err := cmp.Or(check.Context(ctx, pkg), checkDiscount("assumed discount", assumed), o.check()); err != nil {
		return nil, err
	}
	d := &design{kind: o.Rule, assumed: assumed, maxValue: cmp.Or(o.MaxValue, 1), factor: o.factor(assumed)}
	switch o.Rule {
	case Tariff:
		d.strictness = *cmp.Or(o.Strictness, new(0.01))
	case PRRFES:
		d.penalty = cmp.Or(o.Penalty, restingPenalty(d.factor))
	case PFS:
		d.penalty = cmp.Or(o.Penalty, searchPenalty(d.factor, assumed.rounds))
	case FastSearch:
		d.penalty = 1
	case Monotone:
		d.markdown = cmp.Or(o.Markdown, 1-math.Sqrt((1-d.factor)/float64(assumed.rounds)))
	}
	err := d.check()
	if err == nil && o.Rule == Minimax {
		d.direct, err = solveMinimax(ctx, d, &o)
	}
	if err != nil {
		return nil, err
	}
	return d.start(), nil
}

func (o *MechanismOptions) check() error {
	return cmp.Or(
		check.Within(pkg, "Rule", int(o.Rule), int(Phased), int(FastSearch)),
		check.Within(pkg, "Patience", cmp.Or(o.Patience, 1), 1, float64(maxRounds)),
		check.Within(pkg, "Strictness", option.OrZero(o.Strictness), 0, 0.5),
		check.Within(pkg, "Penalty", o.Penalty, 0, maxRounds),
		check.Between(pkg, "Markdown", cmp.Or(o.Markdown, 0.5), 0, 1),
	)
}

func (o *MechanismOptions) factor(assumed *Discount) float64 {
	if o.Patience == 0 && !assumed.listed() && assumed.factor < 1 {
		return assumed.factor
	}
	return 1 - 1/cmp.Or(o.Patience, assumed.Patience())
}

func (d *design) check() error {
	if (d.kind == Tariff || d.kind == Minimax) && !d.assumed.listed() && d.assumed.factor == 0 {
		return outOfRange("the assumed discount factor is 0, want > 0 for the %v rule", d.kind)
	}
	return checkScale(pkg, "MaxValue", d.maxValue)
}

// start builds the rule, and returns a seller in its first round.
func (d *design) start() *Mechanism {
	switch d.kind {
	case Phased:
		d.rule = newPhased(d)
	case Tariff:
		d.rule = &tariff{d, d.assumed.Total()}
	case Minimax, converted:
		d.rule = newTrie(d)
	case Monotone:
		d.rule = &monotone{d, math.Log2(d.markdown)}
	default:
		d.rule = newSearch(d)
	}
	return &Mechanism{design: d, buffer: make([]Contract, 0, d.rule.width())}
}

// posted returns the contract for one unit at a price in [0, 1].
func (d *design) posted(price float64) Contract { return Contract{1, price * d.maxValue} }

func (m *Mechanism) built() bool { return m != nil && m.design != nil }

// Round returns how many rounds have been played.
func (m *Mechanism) Round() int64 {
	if !m.built() {
		return 0
	}
	return m.state.round
}

// Menu returns this round's menu, which is valid until the next call of Menu or
// Choose. It is an error once all rounds are played.
func (m *Mechanism) Menu() (Menu, error) {
	if !m.built() {
		return Menu{}, unbuilt("Mechanism")
	}
	if m.state.round >= m.assumed.rounds {
		return Menu{}, outOfRange("all %d rounds have been played", m.assumed.rounds)
	}
	return m.rule.menu(m.state, m.buffer), nil
}

// Choose reports the buyer's choice: the zero Contract for a refusal, or else
// one of the menu's exactly, as listed or as [Menu.Quote] gives it.
func (m *Mechanism) Choose(c Contract) error {
	menu, err := m.Menu()
	if err != nil {
		return err
	}
	if !menu.offers(c) {
		return cmp.Or(c.check(), outOfRange("contract %+v is not on the menu of round %d", c, m.state.round))
	}
	round := m.state.round
	m.state = m.rule.next(m.state, c)
	m.state.round = round + 1
	return nil
}

// Clone returns a *Mechanism that plays on independently from the same state.
func (m *Mechanism) Clone() Seller {
	if !m.built() {
		return &Mechanism{}
	}
	return &Mechanism{m.design, m.state, make([]Contract, 0, cap(m.buffer))}
}

// StateKey identifies the state among the clones of one Mechanism. See [Seller].
func (m *Mechanism) StateKey() string {
	if !m.built() {
		return ""
	}
	s, key := m.state, make([]byte, 0, 64)
	for _, field := range [...]int64{s.round, s.stage, s.count, s.refused, s.resting} {
		key = binary.AppendVarint(key, field)
	}
	return string(binary.LittleEndian.AppendUint64(key, math.Float64bits(s.level)))
}

// RegretBound returns the regret that no buyer can exceed, over all the rounds,
// if the assumption about her discount holds. For [Tariff] it is attained. For
// [Minimax] it is attained and covers the values on the grid. For [Phased] it
// covers every buyer within the bound on patience. Other rules give none.
func (m *Mechanism) RegretBound() (bound float64, ok bool) {
	if !m.built() {
		return 0, false
	}
	switch r := m.rule.(type) {
	case *phased:
		return r.regretBound() * m.maxValue, true
	case *tariff:
		return r.honestRegret(r.declare(1)) * m.maxValue, true
	case *trie:
		if m.kind == Minimax {
			return m.direct.worstRegret(), true
		}
	}
	return 0, false
}
