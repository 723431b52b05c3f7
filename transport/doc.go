// Package transport matches two weighted sets at least cost: optimal transport.
// Any point may be given its own price for staying unmatched.
//
// Describe the sets and their costs in a [Problem]. Costs are a [Dense] matrix, a
// [Sparse] list, the distances between [Points], or a [RowFunc]. Then ask:
//
//   - What is the cheapest plan? [Solve], or [Assign] to match one to one.
//   - Is this plan really optimal? [Certify].
//   - What should the prices be? [ScorePrices], from [ScoreRanks],
//     [ScoreConfidence] or [ScoreNeighbors], on the scale of [Problem.CostQuantile].
//   - What is a smooth plan, or a loss with a gradient? [Sinkhorn] and
//     [SinkhornDivergence].
//   - How far apart are two large samples? [Line] and [Sliced].
//   - Where does each point go, and with which label? [NewMap] and [TransferLabels].
//   - Which rigid motion lays one cloud on another? [Align] and [AlignPlan].
//   - Which unlabeled points are positive, or of no known class?
//     [FindPositives] and [Adapt].
//
// # Sources
//
// The priced problem, its dual, admissible pairs and the map from scores to
// prices follow Tripathi, Chapron, Collard, Courty and Fablet, "Take It or Leave
// It: Intent-Controlled Partial Optimal Transport" (IC-POT, arXiv 2605.20030), as
// its abstract and its authors' code describe them. Balanced, budget, unbalanced
// and sliced transport, the divergence and the maps are standard.
//
// Our own derivations, which have had no outside review, are negative and
// infinite prices, the design of the exact solver, the entropic form of IC-POT,
// the scores, and the protocols of [FindPositives] and [Adapt].
//
// # Limits
//
// A side has at most 2²⁴ points, a cloud or a sparse list 2³⁰ numbers, a search
// for neighbors 2²⁶ of them in all, and an alignment 4,096 axes. Beyond these the
// error wraps [quoin.ErrTooLarge]. The exact solver is slowest on large clustered
// clouds and on costs with very many ties. [Sinkhorn] needs more sweeps as ε
// falls, and [Align] finds local minima.
//
// No call changes its arguments, and only a [SinkhornPlan] and a [Labeling] keep
// any. Problems, options and results are plain data, which goroutines may share
// as long as none writes to them.
package transport
