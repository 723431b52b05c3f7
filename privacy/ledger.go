package privacy

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"sync"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/option"
)

// A Ledger divides one [Budget] among mechanisms that see the same records.
// Each is charged once, when it is constructed, and there are no refunds. If
// you choose charges in the light of earlier releases, the guarantee is the
// whole Budget rather than the amount spent.
//
// Save the Ledger with MarshalBinary before a newly charged mechanism first
// releases. It holds nothing private, and is safe for concurrent use.
type Ledger struct {
	mu sync.Mutex
	account
}

// account is the content of a Ledger. Its capacity is 0 until it is opened.
type account struct {
	budget    Budget
	neighbors Neighbors
	drawLimit int64
	capacity  float64

	charges []Charge
	spent   *big.Rat // exact, so that the order of charges cannot matter
	draws   int64
}

// LedgerOptions configures [NewLedger].
type LedgerOptions struct {
	// Neighbors is the unit of privacy, which every mechanism charged must
	// share. The default is [Replace].
	Neighbors Neighbors

	// MaxDraws limits the noise draws of all mechanisms together. The default
	// is 2^36. A mechanism of unknown horizon counts as 2^30 draws for each
	// coordinate, so one with more than 64 coordinates needs a higher limit.
	MaxDraws int64
}

// A Charge is one entry of a [Ledger].
type Charge struct {
	Label string
	Rho   ZCDP
	Draws int64
}

const (
	ledgerKind    = "privacy.Ledger"
	ledgerVersion = 1

	// The capacity is shrunk by ledgerMargin, which pays for the slack that lets
	// shares such as 0.1 and 0.9 fit after rounding. Loading allows more, since
	// another CPU may compute the capacity differently in its last digits.
	ledgerMargin = 1e-9
	chargeSlack  = 1e-12
	loadSlack    = 1e-10
)

// NewLedger returns a Ledger with nothing spent. If opts is nil, defaults are used.
func NewLedger(budget Budget, opts *LedgerOptions) (*Ledger, error) {
	o := option.OrZero(opts)
	a, err := openAccount(budget, o.Neighbors, cmp.Or(o.MaxDraws, 1<<36))
	if err != nil {
		return nil, err
	}
	return &Ledger{account: a}, nil
}

func openAccount(budget Budget, neighbors Neighbors, drawLimit int64) (account, error) {
	if err := cmp.Or(neighbors.validate(), check.Positive(pkg, "MaxDraws", drawLimit)); err != nil {
		return account{}, err
	}
	mu, err := budget.calibrate(drawLimit)
	if err != nil {
		return account{}, err
	}
	capacity := mu * mu / 2 * (1 - ledgerMargin)
	return account{budget: budget, neighbors: neighbors, drawLimit: drawLimit, capacity: capacity, spent: new(big.Rat)}, nil
}

func (a *account) admit(c Charge, slack float64) error {
	total := new(big.Rat).SetFloat64(float64(c.Rho))
	total.Add(total, a.spent)
	if total.Cmp(new(big.Rat).SetFloat64(a.capacity*(1+slack))) > 0 {
		return check.Errorf(pkg, quoin.ErrInfeasible, "%q needs rho %v, and the ledger has %v left", c.Label, c.Rho, a.remaining())
	}
	if c.Draws > a.drawLimit-a.draws {
		return check.Errorf(pkg, quoin.ErrInfeasible, "%q needs %d noise draws, and the ledger has %d left; see LedgerOptions.MaxDraws",
			c.Label, c.Draws, a.drawLimit-a.draws)
	}
	a.charges, a.spent, a.draws = append(a.charges, c), total, a.draws+c.Draws
	return nil
}

func (a account) total() float64 {
	if a.spent == nil {
		return 0
	}
	rho, _ := a.spent.Float64()
	return rho
}

func (a account) remaining() float64 { return max(0, a.capacity-a.total()) }

func (a account) validate() error {
	if a.capacity == 0 {
		return errUnconstructed("Ledger")
	}
	return nil
}

// snapshot is safe to read without the lock, as admit only appends and replaces.
func (l *Ledger) snapshot() account {
	if l == nil {
		return account{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.account
}

// Capacity returns the ρ that the whole budget allows.
func (l *Ledger) Capacity() ZCDP { return ZCDP(l.snapshot().capacity) }

// Spent returns the sum of the charges.
func (l *Ledger) Spent() ZCDP { return ZCDP(l.snapshot().total()) }

// Remaining returns the ρ that can still be charged.
func (l *Ledger) Remaining() ZCDP { return ZCDP(l.snapshot().remaining()) }

// Charges returns a copy of the entries, oldest first.
func (l *Ledger) Charges() []Charge { return slices.Clone(l.snapshot().charges) }

// Epsilon returns the ε spent so far at the given δ, allowing for the precision
// of the sampler. A δ too small for that is an error.
func (l *Ledger) Epsilon(delta float64) (float64, error) {
	a := l.snapshot()
	if err := cmp.Or(a.validate(), checkDelta(delta)); err != nil {
		return 0, err
	}
	return calibratedEpsilon(a.total(), a.draws, delta)
}

// Share returns Funding worth a fraction, in (0, 1], of the Ledger's capacity.
// Share itself charges nothing. Every constructor that it is passed to does,
// and fails with [quoin.ErrInfeasible] if too little is left.
func (l *Ledger) Share(label string, fraction float64) Funding {
	return share{l, label, fraction}
}

type share struct {
	ledger   *Ledger
	label    string
	fraction float64
}

func (s share) quote(neighbors Neighbors, draws int64) (grant, error) {
	a := s.ledger.snapshot()
	if err := cmp.Or(a.validate(), check.Positive(pkg, "fraction", s.fraction), check.Within(pkg, "fraction", s.fraction, 0, 1+chargeSlack)); err != nil {
		return grant{}, err
	}
	if neighbors != a.neighbors {
		return grant{}, check.Errorf(pkg, quoin.ErrOutOfRange, "Neighbors is %v, want the ledger's %v", neighbors, a.neighbors)
	}
	rho := s.fraction * a.capacity
	epsilon, err := calibratedEpsilon(rho, draws, a.budget.Delta)
	return grant{math.Sqrt(2 * rho), Budget{epsilon, a.budget.Delta}}, err
}

func (s share) pay(draws int64, again bool) error {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	charge := Charge{s.label, ZCDP(s.fraction * l.capacity), draws}
	if !again {
		return l.admit(charge, chargeSlack)
	}
	for _, paid := range l.charges {
		if paid.Label == charge.Label && charge.Rho <= paid.Rho*(1+loadSlack) && charge.Draws <= paid.Draws {
			return nil
		}
	}
	return check.Errorf(pkg, quoin.ErrInfeasible, "the ledger holds no charge %q that covers the recovered mechanism", s.label)
}

// MarshalBinary implements [encoding.BinaryMarshaler].
func (l *Ledger) MarshalBinary() ([]byte, error) {
	a := l.snapshot()
	if err := a.validate(); err != nil {
		return nil, err
	}
	w := codec.NewWriter(ledgerKind, ledgerVersion)
	w.Float64(a.budget.Epsilon)
	w.Float64(a.budget.Delta)
	w.Int(int(a.neighbors))
	w.Int64(a.drawLimit)
	w.Int(len(a.charges))
	for _, c := range a.charges {
		w.Text(c.Label)
		w.Float64(float64(c.Rho))
		w.Int64(c.Draws)
	}
	return w.Finish(), nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. It loads only into a
// zero Ledger, since overwriting one in use would refund its charges.
func (l *Ledger) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "Ledger", l); err != nil {
		return err
	}
	a, err := decodeAccount(data)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.capacity != 0 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "cannot load into a Ledger that is in use")
	}
	l.account = a
	return nil
}

func decodeAccount(data []byte) (account, error) {
	r := codec.NewReader(data, ledgerKind, ledgerVersion)
	a, err := openAccount(Budget{r.Float64(), r.Float64()}, Neighbors(r.Int()), r.Int64())
	for n := r.Count(24); n > 0 && err == nil; n-- {
		c := Charge{r.Text(), ZCDP(r.Float64()), r.Int64()}
		if err = cmp.Or(check.Positive(pkg, "rho", c.Rho), check.Positive(pkg, "draws", c.Draws)); err == nil {
			err = a.admit(c, loadSlack)
		}
	}
	if err != nil {
		r.Failf("%v", err)
	}
	return a, r.Close()
}
