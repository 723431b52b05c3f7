package pricing

import (
	"cmp"
	"slices"

	"github.com/quoin/quoin/internal/check"
)

// A Contract is a quantity in [0, 1], or a chance of getting one unit, for a
// total payment. The zero Contract is a refusal, and is on every menu.
type Contract struct {
	Quantity, Payment float64
}

func (c Contract) null() bool { return c == Contract{} }

func (c Contract) check() error {
	return cmp.Or(checkShare(pkg, "Quantity", c.Quantity), checkNumber(pkg, "Payment", c.Payment))
}

// A Menu is what a buyer may choose from in one round, besides refusing.
type Menu struct {
	// Contracts lists the offers. A posted price is one contract of quantity 1.
	Contracts []Contract

	// If Divisible is set, every quantity a in [0, 1] is on offer too, for a
	// payment of Linear·a + Quadratic·a².
	Divisible         bool
	Linear, Quadratic float64
}

// Quote returns the contract that m offers for a quantity. If it lists several,
// Quote returns the first.
func (m Menu) Quote(quantity float64) (Contract, error) {
	if err := checkShare(pkg, "quantity", quantity); err != nil {
		return Contract{}, err
	}
	contract := m.onCurve(quantity)
	if i := slices.IndexFunc(m.Contracts, func(c Contract) bool { return c.Quantity == quantity }); i >= 0 {
		contract = m.Contracts[i]
	} else if !m.Divisible && quantity > 0 {
		return Contract{}, outOfRange("quantity %v is not on the menu", quantity)
	}
	if err := check.Finite(pkg, "the menu's payment", contract.Payment); err != nil {
		return Contract{}, err
	}
	return contract, nil
}

func (m Menu) onCurve(quantity float64) Contract {
	// The conversion forbids a fused multiply-add, so every CPU quotes alike.
	return Contract{quantity, quantity * (m.Linear + float64(m.Quadratic*quantity))}
}

func (m Menu) offers(c Contract) bool {
	return c.null() || slices.Contains(m.Contracts, c) ||
		m.Divisible && c.Quantity >= 0 && c.Quantity <= 1 && c == m.onCurve(c.Quantity)
}

// A Seller is a rule for choosing each round's menu from the buyer's earlier
// choices. [Mechanism] is the one built in. To have your own evaluated, make it
// deterministic and its menus finite.
//
// A Seller may also have the method
//
//	StateKey() string
//
// Two sellers in the same round with the same key must behave alike from then
// on. The evaluator then visits each state once, not once for each way of
// reaching it, which is what makes more than about 20 rounds affordable.
type Seller interface {
	// Menu returns this round's menu, which is valid until the next call.
	Menu() (Menu, error)

	// Choose reports the buyer's choice, and moves on to the next round.
	Choose(Contract) error

	// Clone returns a copy that plays on independently.
	Clone() Seller
}

// A Run is one contract, chosen for some rounds in a row. A path through a
// negotiation is a slice of runs.
type Run struct {
	Contract
	Rounds int64
}

// extend appends rounds of c to a path, in the last run if it can.
func extend(path []Run, c Contract, rounds int64) []Run {
	if rounds <= 0 {
		return path
	}
	if last := len(path) - 1; last >= 0 && path[last].Contract == c {
		path[last].Rounds += rounds
		return path
	}
	return append(path, Run{c, rounds})
}
