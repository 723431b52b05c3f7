package quoin

import "errors"

// Every error that Quoin raises itself wraps one of these values, so test for
// them with [errors.Is]. The message names the argument, the index and the
// value at fault. Errors from a context or a callback are passed through.
var (
	// ErrShape means that an argument is missing or empty, or that sizes disagree.
	ErrShape = errors.New("quoin: wrong shape")

	// ErrNotFinite means that a NaN or an infinity stands where a number must.
	ErrNotFinite = errors.New("quoin: not finite")

	// ErrOutOfRange means that a value lies outside what the method accepts.
	ErrOutOfRange = errors.New("quoin: out of range")

	// ErrInfeasible means that the input is valid but has no solution.
	ErrInfeasible = errors.New("quoin: infeasible")

	// ErrNotConverged means that a limit on work was reached before the answer.
	ErrNotConverged = errors.New("quoin: not converged")

	// ErrCorrupt means that stored state is truncated, altered or of another kind.
	ErrCorrupt = errors.New("quoin: corrupt data")

	// ErrTooLarge means that the input is past a documented size limit.
	ErrTooLarge = errors.New("quoin: too large")
)
