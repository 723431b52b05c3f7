// Package reward answers the question: can I trust this reward signal, and is a
// richer one worth building? Its tools take minutes of data and seconds of time,
// and come before days of training.
//
// # Do I need a reward model that sees the state?
//
// [StateLift] measures that from about 500 labeled steps, as text or embeddings,
// and gives a decision with its reasons. [ObservedSteps] and [ConstructedSteps]
// make its input from trajectories. [BlindRegret] says what ignoring the state
// costs. If the lift is low, [CompareCurves] judges brief training runs.
//
// # Can I trust my judge?
//
//   - Against human labels: [ProfileVerifier], and [Kappa] for any two raters.
//   - Against other scorers, after optimizing against it: [Disagreement].
//   - Does a candidate score well on its target alone? [Selectivity].
//
// # How do I reward exploring, or flag unfamiliar input?
//
// [NewNovelty] makes a bonus that learns online, and [FitNovelty] a score against
// a fixed sample. [ExpectedEnergy] predicts such scores with no training, and
// [AUROC] measures how well they separate.
//
// # What is going on inside the model?
//
//   - Is a concept present, and in which tokens? [NewConceptDetector].
//   - Which weights did fine-tuning move, and in which directions? [UpdateGeometry].
//
// # Results
//
// A statistic with nothing in its denominator is undefined, never 0 or 1, and is
// null in JSON; see [quoin.Estimate] and [Figure]. Numbers in the input are at most
// 1e100 in size. Types with no methods that change them are plain values, safe to
// read from any number of goroutines.
//
// # Origin and limits
//
// State-lift, its audit, the effective gap and the decision follow the final
// version of Shao and Jacobucci, "When Does Knowing the State Help?", in which a
// low lift no longer means that an outcome model is enough. Disagreement follows
// the code of ACCORD, Selectivity that of SelectBench (arXiv 2610.24124), and the
// concept detector "SuperActivators" (arXiv 2512.05038). The verifier's factors
// (arXiv 2611.15433) and the Fourier target are built from their papers'
// abstracts, and the update's geometry from summaries of "The Path Not Taken"
// (arXiv 2511.08567).
//
// These are our own derivation, and have had no outside review: state-lift's
// features, nested search, interval, permutation scheme and qualifiers; the
// verdict on curves; every formula of the verifier profile and of Novelty; the
// calibration of tiers; detection from sample labels alone; and the principal
// energy and rounding control. The repository's docs/reward.md has the limits of each.
package reward
