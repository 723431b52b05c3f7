// Package quoin holds what Quoin's packages share: the error values, [Estimate]
// and [Progress].
//
// Quoin is a library of algorithms from recent machine-learning research, in Go
// and its assembly, with no cgo. Its answers carry their evidence: a certificate,
// an interval, the privacy spent.
//
//	Problem                                         Package    Start at
//	Attend fast, or with a smaller KV cache         attention  Exact, CompressedCache
//	Match two sets, leaving some points out         transport  Solve, Assign
//	Sell to a customer who games your prices        pricing    NewMechanism
//	Keep publishing sums or a model, privately      privacy    NewRegression, NewSum
//	Choose the next experiment                      bed        Choose, NewLoop
//	Check a reward model or a judge                 reward     StateLift, ProfileVerifier
//	Sample from a language or diffusion model       sampling   NewTokenSampler, Diffusion
//
// All of them work alike. Options are a struct by pointer, and nil means the
// defaults. A long call takes a context and reports its progress. A source of
// randomness gives one result for any number of workers. Bad input is an error,
// never a panic or a NaN, and leaves any state as it was.
package quoin
