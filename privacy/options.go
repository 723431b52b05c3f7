package privacy

import (
	"cmp"
	"math/rand/v2"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// Options configures a [Sum] or a [Regression].
type Options struct {
	// Horizon is the number of steps, at most 2^30; one more is an error. The
	// default, 0, means that it is not known: the stream never ends, and
	// has a larger error.
	Horizon int64

	// Counter spreads the noise over the steps. The default is [BLT].
	Counter Counter

	// Neighbors is the unit of privacy. The default is [Replace].
	Neighbors Neighbors

	// Store, which must be empty, makes the mechanism durable: it commits its
	// state there before each release. By default the state is only in memory.
	// If the first write fails, a [Ledger] keeps its charge, since the write
	// may have landed all the same.
	Store Store

	// RecoverFrom continues a stream whose Store was lost, copied or rolled
	// back. Set it to the last Release that was published, pass the original
	// funding, bounds and options with a new Store, and add only records that
	// were never added before. Since each record then meets one mechanism, a
	// Ledger is not charged again. The errors of the two parts add up.
	RecoverFrom *Release

	// InsecureSrc seeds the noise, for tests and demonstrations. Whoever can
	// guess the seed can remove the noise. By default the seed comes from
	// crypto/rand, as it always does after a restore.
	InsecureSrc rand.Source

	// InsecureNoNoise releases exact answers, with no privacy at all. The
	// funding is ignored and may be nil. Records are still clipped, and rounded
	// to about 2^-32 of their bound.
	InsecureNoNoise bool
}

// Neighbors says which two streams the releases must not tell apart. A person
// who contributes k records is protected k times less: μ becomes kμ.
type Neighbors int

const (
	// Replace hides the content of any one record. It does not hide how many
	// records a step holds, nor, therefore, that one was missing or refused.
	// Records that could overflow the total are refused, by their count alone.
	// That takes over 2^31/μ records if the bounds contain zero, and fewer the
	// further they lie from it.
	Replace Neighbors = iota

	// AddRemove hides whether any one record was in a step at all. The number of
	// records is then private, so none is refused for overflow, and totals of
	// more than 2^31/μ records may wrap around.
	AddRemove
)

// String returns the name of the constant, in lower case with underscores.
func (n Neighbors) String() string { return option.Name(n, "replace", "add_remove") }

func (n Neighbors) validate() error {
	if n != Replace && n != AddRemove {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "%v is not a known unit of privacy", n)
	}
	return nil
}

// A Range is the interval that values are clamped to. It must be public
// knowledge: a Range read off the data gives the extreme records away.
type Range struct {
	Low, High float64
}

func (r Range) validate(name string) error {
	if err := cmp.Or(check.Finite(pkg, name+".Low", r.Low), check.Finite(pkg, name+".High", r.High)); err != nil {
		return err
	}
	return check.AtLeast(pkg, name+".High", r.High, r.Low)
}

func (r Range) clamp(x float64) float64 { return min(max(x, r.Low), r.High) }

// Halving first keeps these finite for any finite ends.
func (r Range) center() float64 { return r.Low/2 + r.High/2 }
func (r Range) radius() float64 { return r.High/2 - r.Low/2 }
