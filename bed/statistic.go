package bed

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// A statistic is a value with each independent group's part in its error, so
// that two statistics of the same draws have a paired difference. An exact value
// has no parts.
type statistic struct {
	value float64
	parts []float64
}

// meanOf averages terms that are independent from one run of group terms to the next.
func meanOf(terms []float64, group int) statistic { return softMeanOf(terms, group, 0) }

// softMeanOf is meanOf for log(mean of exp(tilt·term))/tilt, by the delta method.
func softMeanOf(terms []float64, group int, tilt float64) statistic {
	s := statistic{value: softMean(terms, nil, tilt)}
	if !check.IsFinite(s.value) {
		return s
	}
	s.parts = make([]float64, (len(terms)+group-1)/group)
	for i, term := range terms {
		s.parts[i/group] += expm1Over(tilt, term-s.value) / float64(len(terms))
	}
	return s
}

// expm1Over returns (exp(tilt·x) − 1)/tilt, or its limit at a tilt of 0.
func expm1Over(tilt, x float64) float64 {
	if tilt == 0 {
		return x
	}
	return math.Expm1(tilt*x) / tilt
}

// softMean returns log(Σ w·exp(tilt·x))/tilt, which tends to the weighted mean
// as the tilt does to 0 and keeps its digits there. Nil weights are equal. A
// value may be infinite if its weight is 0 or tilt·x is −Inf.
func softMean(values, weights []float64, tilt float64) float64 {
	weight := func(i int) float64 {
		if weights == nil {
			return 1 / float64(len(values))
		}
		return weights[i]
	}
	var pivot, mean float64
	top := math.Inf(-1)
	for i, x := range values {
		if w := weight(i); w > 0 {
			if mean += w * x; tilt*x > top {
				pivot, top = x, tilt*x
			}
		}
	}
	if tilt == 0 || math.IsInf(top, -1) {
		return mean
	}
	var excess, whole float64
	for i, x := range values {
		if w := weight(i); w > 0 {
			excess += w * math.Expm1(tilt*(x-pivot))
		}
	}
	if excess > -0.5 {
		return pivot + math.Log1p(excess)/tilt
	}
	for i, x := range values {
		if w := weight(i); w > 0 {
			whole += w * math.Exp(tilt*(x-pivot))
		}
	}
	return pivot + math.Log(whole)/tilt
}

func (s statistic) times(factor float64) statistic {
	parts := slices.Clone(s.parts)
	linalg.Scale(parts, factor, parts)
	return statistic{s.value * factor, parts}
}

func (s statistic) minus(other statistic) statistic {
	difference := statistic{s.value - other.value, slices.Clone(s.parts)}
	linalg.Axpy(-1, other.parts, difference.parts)
	return difference
}

// estimate gives Student's interval, since there may be as few as 16 groups.
func (s statistic) estimate(level float64) quoin.Estimate {
	e := quoin.Estimate{Value: s.value, Defined: true}
	if groups := float64(len(s.parts)); groups > 1 {
		e.StdErr = floats.Norm(s.parts, 2) * math.Sqrt(groups/(groups-1))
		reach := -e.StdErr * distuv.StudentsT{Sigma: 1, Nu: min(groups-1, 1e5)}.Quantile(max((1-level)/2, 1e-12))
		e.Lower, e.Upper, e.Level = s.value-reach, s.value+reach, level
	}
	if math.IsNaN(e.Value + e.StdErr) {
		return quoin.Estimate{}
	}
	return e
}
