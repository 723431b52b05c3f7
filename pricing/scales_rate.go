package pricing

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

// Rate returns how fast mistakes die out: after n ratings, the chance of
// misranking the hardest pair of neighboring levels is about exp(−n·rate). It
// is +Inf if scores can never tie or cross.
//
// The rows of Yes are asked in the given shares, which sum to 1, and a level
// with exposure g gets g·n ratings and is scored by their mean. Nil means equal
// shares, and an exposure of 1.
func (s *Scales) Rate(ctx context.Context, shares, exposure []float64) (quoin.Estimate, error) {
	if err := cmp.Or(check.Context(ctx, pkg), s.check()); err != nil {
		return quoin.Estimate{}, err
	}
	raters, levels := s.Yes.Dims()
	if err := cmp.Or(
		checkOptional("shares", shares, raters, checkShare),
		checkSumsToOne("shares", shares),
		checkOptional("exposure", exposure, levels, checkScale),
	); err != nil {
		return quoin.Estimate{}, err
	}
	shares, exposure = normalized(shares, raters), orOnes(exposure, levels)
	rate := math.Inf(1)
	worse, better := ratedLevel{}, ratedLevel{mat.Col(nil, 0, s.Yes), exposure[0]}
	for level := 1; level < levels; level++ {
		worse, better = better, ratedLevel{mat.Col(worse.yes, level, s.Yes), exposure[level]}
		rate = min(rate, pairRate(ctx, better, worse, shares))
		if err := ctx.Err(); err != nil {
			return quoin.Estimate{}, err
		}
	}
	return quoin.Estimate{Value: rate, Defined: true}, nil
}

type ratedLevel struct {
	yes      []float64 // by scale
	exposure float64
}

// cumulant returns the log of E exp(tilt·score) per rating, and its slope.
func (l ratedLevel) cumulant(tilt float64, shares []float64) (value, slope float64) {
	tilt /= l.exposure
	for i, p := range l.yes {
		logYes := math.Log(p) + tilt
		logBoth := numeric.LogAdd(math.Log1p(-p), logYes)
		value += shares[i] * logBoth * l.exposure
		slope += shares[i] * math.Exp(logYes-logBoth)
	}
	return value, slope
}

// pairRate is Chernoff's exponent for the worse level scoring as high as the better.
func pairRate(ctx context.Context, better, worse ratedLevel, shares []float64) float64 {
	// At an infinite tilt the better scores its least, and the worse its most.
	var lead, limit float64
	for i, share := range shares {
		if p := better.yes[i]; p == 1 {
			lead += share
		} else {
			limit -= share * better.exposure * math.Log1p(-p)
		}
		if q := worse.yes[i]; q > 0 {
			lead -= share
			limit -= share * worse.exposure * math.Log(q)
		}
	}
	const tie = 1e-10 // shares are rounded
	if lead > tie {
		return math.Inf(1)
	} else if lead > -tie {
		return limit
	}
	exponent := func(tilt float64) (value, slope float64) {
		if ctx.Err() != nil {
			return 0, 0
		}
		down, betterMean := better.cumulant(-tilt, shares)
		up, worseMean := worse.cumulant(tilt, shares)
		return -down - up, betterMean - worseMean
	}
	slope := func(tilt float64) float64 { _, slope := exponent(tilt); return slope }
	high := min(better.exposure, worse.exposure)
	for slope(high) > 0 {
		high *= 4
	}
	rate, _ := exponent(numeric.Crossing(slope, 0, high, 1e-10))
	return max(0, rate)
}
