// Package pricing answers the question: how do I sell to a customer who games my
// prices, and how do I design what surrounds a market?
//
// A seller who learns a repeat customer's value from her refusals invites her to
// refuse. Menus of (quantity, payment) keep the loss constant in the number of
// rounds, where posted prices cannot, and an exact buyer proves it.
//
// # What do I offer a repeat customer?
//
//   - Say how patient she may be, with [NewGeometricDiscount] or another [Discount].
//   - Sell with [NewMechanism]: ask for the [Menu], report her choice, and save
//     the seller between rounds. [Rule] lists the ways of selling.
//
// # How much can she take from me?
//
//   - [BestResponse] plays her best against any [Seller], your own included, and
//     [WorstRegret] finds the worst buyer.
//   - [Reveal] turns a seller into a [Direct] mechanism, whose incentives can be
//     checked and which turns back into menus.
//
// # Which question do I ask my raters?
//
// [NewScales] designs yes-or-no [Scales] and tells how well they rank items.
// [NewAdaptiveScale] picks each question from the answers so far, and
// [Misranking] scores any ranking.
//
// # Which creators do I cite and pay?
//
// A [Contest] gives the effort that creators put in under an AI overview, and the
// citations and pay that earn the platform most.
//
// # Do I buy better predictions, more places or a better treatment?
//
// A [Population] evaluates a targeted [Program], compares one [Lever] with
// another, and splits a budget among them.
//
// # Do I act alone or ask a person?
//
// [Consultations.Fit] learns an [Omnimechanism] from a log. It then decides each
// case, for any loss and any cost of asking.
//
// # Origin and limits
//
// The posted-price rules and the best single scale follow the papers named in
// their docs. The utilities and levers of a Program follow Fischer-Abaigar, Aiken,
// Kern and Perdomo (arXiv 2602.08786), and the prediction-access ratio follows
// arXiv 2501.19334. Everything else is our own derivation, and has had no outside
// review. The menus pursue the claims in the abstract of Zuo (arXiv 2604.24093),
// and the contest the question in that of Wu et al. (arXiv 2601.22493); neither
// is those papers' construction.
//
// There is one buyer, with one value for all time, who believes that the seller
// will keep to her rule. The guarantees need an assumption about patience. [Phased]
// loses little if that is overstated, but more than a posted price if it is
// understated, and [Tariff] fails on an error either way. Over few rounds
// [Monotone] beats Phased. The repository's docs/pricing.md has the figures.
package pricing
