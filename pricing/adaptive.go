package pricing

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

const (
	adaptiveCells = 256
	adaptiveKind  = "pricing.AdaptiveScale"
)

// An AdaptiveScale rates one item, whose quality is a quantile in [0, 1], by
// asking each rater a question that depends on the answers so far: is it at
// least [AdaptiveScale.Threshold]? The zero value trusts its raters. It is not
// safe for concurrent use, but a copy is independent.
type AdaptiveScale struct {
	noise float64

	// Without noise, the quality lies in [low, low + 2^−halvings].
	low      float64
	halvings int

	// With noise, this is the log of the posterior, whose peak is 0.
	logBelief [adaptiveCells]float64
}

// NewAdaptiveScale returns a scale for raters who perceive the quality plus
// Gaussian noise with the given standard deviation, at most 100.
//
// With no noise it bisects, and n answers misrank 2^−(n+1) of pairs, but one
// wrong answer is never undone. Otherwise it asks at the median of a posterior
// on 256 points, and so cannot tell apart qualities closer than 1/256.
func NewAdaptiveScale(noise float64) (*AdaptiveScale, error) {
	if err := checkNoise(noise); err != nil {
		return nil, err
	}
	return &AdaptiveScale{noise: noise}, nil
}

func checkNoise(noise float64) error { return check.Within(pkg, "noise", noise, 0, 100) }

func cellMiddle(cell int) float64 { return (float64(cell) + 0.5) / adaptiveCells }

func (a *AdaptiveScale) belief() (belief [adaptiveCells]float64) {
	var total float64
	for i := range belief {
		belief[i] = math.Exp(a.logBelief[i])
		total += belief[i]
	}
	for i := range belief {
		belief[i] /= total
	}
	return belief
}

// Threshold returns the quality to ask the next rater about.
func (a *AdaptiveScale) Threshold() float64 {
	if a == nil {
		return 0.5
	}
	if a.noise == 0 {
		return a.low + math.Ldexp(0.5, -a.halvings)
	}
	belief, cell, wanted := a.belief(), 0, 0.5
	for ; belief[cell] < wanted; cell++ {
		wanted -= belief[cell]
	}
	return (float64(cell) + wanted/belief[cell]) / adaptiveCells
}

// Answer records whether a rater found the quality to be at least the present
// threshold. It allocates nothing.
func (a *AdaptiveScale) Answer(yes bool) error {
	if a == nil {
		return unbuilt("AdaptiveScale")
	}
	threshold := a.Threshold()
	if a.noise == 0 {
		if yes {
			a.low = threshold
		}
		a.halvings++
		return nil
	}
	spread := max(a.noise, 1e-9) // far finer than a cell, and nothing overflows
	if !yes {
		spread = -spread
	}
	for i := range a.logBelief {
		a.logBelief[i] += logNormalCDF((cellMiddle(i) - threshold) / spread)
	}
	floats.AddConst(-slices.Max(a.logBelief[:]), a.logBelief[:])
	return nil
}

func logNormalCDF(z float64) float64 {
	if z < -35 { // Erfc is about to underflow
		return -z*z/2 - math.Log(-z*math.Sqrt(2*math.Pi)) - 1/(z*z)
	}
	return math.Log(math.Erfc(-z/math.Sqrt2) / 2)
}

// Score returns the posterior mean of the quality, with its standard deviation.
func (a *AdaptiveScale) Score() quoin.Estimate {
	if a == nil {
		return quoin.Estimate{}
	}
	if a.noise == 0 {
		return quoin.Estimate{Value: a.Threshold(), StdErr: math.Ldexp(1/math.Sqrt(12), -a.halvings), Defined: true}
	}
	var mean, square float64
	for i, p := range a.belief() {
		mean += p * cellMiddle(i)
		square += p * cellMiddle(i) * cellMiddle(i)
	}
	const withinCell = 1.0 / (12 * adaptiveCells * adaptiveCells)
	return quoin.Estimate{Value: mean, StdErr: math.Sqrt(square - mean*mean + withinCell), Defined: true}
}

// MarshalBinary saves the noise and what the answers have shown.
func (a *AdaptiveScale) MarshalBinary() ([]byte, error) {
	if a == nil {
		return nil, unbuilt("AdaptiveScale")
	}
	w := codec.NewWriter(adaptiveKind, 1)
	w.Float64(a.noise)
	w.Float64(a.low)
	w.Int(a.halvings)
	if a.noise > 0 {
		codec.WriteSlice(w, a.logBelief[:])
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces a with what [AdaptiveScale.MarshalBinary] saved.
func (a *AdaptiveScale) UnmarshalBinary(data []byte) error {
	if a == nil {
		return unbuilt("AdaptiveScale")
	}
	r := codec.NewReader(data, adaptiveKind, 1)
	loaded := AdaptiveScale{noise: r.Float64(), low: r.Float64(), halvings: r.Int()}
	if loaded.noise > 0 {
		logBelief := codec.ReadSlice[float64](r)
		if copy(loaded.logBelief[:], logBelief); len(logBelief) != adaptiveCells || slices.Max(logBelief) != 0 {
			r.Failf("its posterior is malformed")
		}
	}
	if err := cmp.Or(
		checkNoise(loaded.noise),
		check.Within(pkg, "halvings", loaded.halvings, 0, math.MaxInt32),
		checkShare(pkg, "low", loaded.low),
		checkShare(pkg, "threshold", loaded.low+math.Ldexp(0.5, -loaded.halvings)),
	); err != nil {
		r.Failf("%v", err)
	}
	if err := r.Close(); err != nil {
		return err
	}
	*a = loaded
	return nil
}
