// Package privacy answers the question: how do I keep publishing a total, or a
// refitted linear model, as sensitive records arrive, under one privacy budget
// for all time?
//
// A stream is a series of steps. Each holds any number of records and ends with
// one release, and one (ε, δ) covers all the releases together.
//
// # What do you want to publish?
//
//   - A linear model, again and again: [NewRegression].
//   - A count, a total or a vector of totals, again and again: [NewSum] and
//     [NewVectorSum]. [Counter.Variance] tells the error in advance.
//   - A linear model, once: [Fit].
//   - The published methods, to compare with: [ContinualAdaSSP] and [FitAdaSSP].
//
// # How do I run it safely?
//
//   - To share a [Budget] among mechanisms, use a [Ledger]. [GDP] and [ZCDP]
//     convert between measures of privacy.
//   - To survive a restart, give the mechanism a [Store] and come back with
//     [RestoreSum] or [RestoreRegression]. Starting afresh on the same records
//     would spend the budget twice.
//   - To test a pipeline for leaks, use [Audit].
//
// # Will models trained on the same data all fail the same people?
//
// [ReplicableMean], [ReplicableChoice] and [ReplicableStump] give answers that
// depend on their seed more than on their sample, and [Monoculture] measures what
// that buys. These promise no privacy.
//
// # Origin and limits
//
// The counters and the conversions are known results, and ContinualAdaSSP and
// AdaSSP follow their authors' code. The sampler, the use of the counters on
// integers with its proof, the default regression, the checkpoint protocol and
// the audit are our own derivation, and have had no outside review.
//
// The unit of privacy is one record, not one person (see [Neighbors]). Bounds,
// steps and their timing must be public. Noise is a discrete Gaussian added to
// integers, from ChaCha8 keyed by crypto/rand, so [Sum], [Regression] and [Fit]
// are safe against floating-point attacks; the two published methods are not.
// Nothing is constant-time. Errors never quote a record, but they are for the
// data holder alone. The repository's docs/privacy.md has the threat model and
// the proof.
package privacy
