package privacy

import (
	"fmt"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const pkg = "privacy"

// These errors concern durable mechanisms. Each also wraps one of the root
// package's values.
var (
	// ErrEmptyStore means that there is no checkpoint to restore.
	ErrEmptyStore = check.Errorf(pkg, quoin.ErrShape, "the store holds no checkpoint")

	// ErrConflict means that a [Store] does not hold what the mechanism expected:
	// it is already in use, or a newer copy of the mechanism has taken over.
	ErrConflict = check.Errorf(pkg, quoin.ErrInfeasible, "the store holds another checkpoint")

	// ErrHalted means that a commit failed. The mechanism refuses everything
	// from then on, and the way forward is to restore it from its [Store].
	ErrHalted = check.Errorf(pkg, quoin.ErrInfeasible, "a commit failed, so the mechanism must be restored")

	// ErrDuplicate means that a record's number is not above the last one
	// accepted. It is expected, and harmless, while replaying after a restore.
	ErrDuplicate = check.Errorf(pkg, quoin.ErrOutOfRange, "the record's number is not above the last")
)

func errUnconstructed(name string) error {
	return check.Errorf(pkg, quoin.ErrShape, "the %s is nil or did not come from a constructor", name)
}

// checkRecord is check.Each(check.Finite) with an error that quotes no value.
func checkRecord(name string, values []float64, length int) error {
	if err := check.Len(pkg, name, len(values), length); err != nil {
		return err
	}
	for i, x := range values {
		if !check.IsFinite(x) {
			return errNotFinite(fmt.Sprintf("%s[%d]", name, i))
		}
	}
	return nil
}

func errNotFinite(name string) error {
	return check.Errorf(pkg, quoin.ErrNotFinite, "%s is not a finite number", name)
}

// checkOptional catches a nil pointer stored in an interface that may be unset.
func checkOptional[T comparable](name string, x T) error {
	var unset T
	if x == unset {
		return nil
	}
	return check.NotNil(pkg, name, x)
}
