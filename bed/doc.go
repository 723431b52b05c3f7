// Package bed is Bayesian experimental design: given a model, it chooses the
// dose, time, place or split that teaches most or leads to the best decision.
//
// Write a [Model], or take one from [LinearGaussian], [ABTest], [LocationFinding],
// [Pharmacokinetic], [DeathProcess] or [Psychometric]. Give it a prior from
// [Independent], [Joint], [NewSamples] or [NewGrid]. Then ask:
//
//   - What would this experiment gain? [EstimateGain], by any [Criterion].
//   - Which experiment should I run? [Choose].
//   - And after each result, which next? [NewLoop].
//   - What if I have only a simulator, a loss of my own, or no time between
//     rounds? [Train] a [Policy].
//   - How good is an adaptive designer? [EstimateSequential].
//   - What if my model is wrong? [Criterion.Alpha], [OrderForRadius],
//     [RadiusForOrder], [WorstCase] and [RealizedGain].
//   - What gain is certain despite Monte Carlo noise? [Certify].
//
// Information is in nats. On one kind of CPU, a seed gives one result for any
// number of workers.
//
// # Sources
//
// Training by expected future loss follows the abstract of "Action-BED:
// Task-Driven Bayesian Experimental Design with Singly Intractable Objectives"
// (arXiv 2606.23662) and its authors' TestBED benchmark. Sibson's information,
// the tilted posterior and the Gibbs policy follow "Maximin Robust Bayesian
// Experimental Design" (arXiv 2603.14094). Three models come from the code of Deep
// Adaptive Design. The nested estimators and the particle filter are standard.
//
// Our own derivations, which have had no outside review, are the averaged
// contrastive estimator and its form for other orders, the networks, the map
// between radius and order, and the certificate.
//
// # Limits
//
// Theta, a design, an outcome and an action have at most 1,024 numbers each. An
// experiment has at most 4,096 designs, a loop 2²⁰ rounds, and a model 2²⁰
// candidates (1,024 for [Train]). There are at most 2²⁴ draws of each kind, and
// 2²⁶ numbers in one array. Beyond these the error wraps [quoin.ErrTooLarge].
//
// A contrastive estimate cannot pass the log of its inner draws. Searches and
// training find local optima, and a [Loop] looks one round ahead. Options and
// results are plain data, which goroutines may share as long as none writes to them.
package bed
