package privacy

import (
	"cmp"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Release is a noisy running total. It is safe to publish.
type Release struct {
	// Step is the number of steps ended.
	Step int64

	// Total estimates the sum of all clipped records so far, without bias.
	Total []float64

	// StdErr is the standard deviation of the noise in each entry of Total. The
	// noise is independent between entries, but not between steps.
	StdErr float64

	// Spent covers this release and all the mechanism's others, past and future.
	// Without noise its Delta is 1, which promises nothing.
	Spent Budget
}

// Estimate returns entry i of Total with a normal confidence interval. A level
// of 0 means 0.95.
func (r Release) Estimate(i int, level float64) (quoin.Estimate, error) {
	level = cmp.Or(level, 0.95)
	err := cmp.Or(check.NotEmpty(pkg, "Total", len(r.Total)), check.Within(pkg, "index", i, 0, len(r.Total)-1),
		check.Between(pkg, "level", level, 0, 1), check.NonNegative(pkg, "StdErr", r.StdErr))
	if err != nil {
		return quoin.Estimate{}, err
	}
	total, margin := r.Total[i], -distuv.UnitNormal.Quantile((1-level)/2)*r.StdErr
	if err := check.Finite(pkg, "Total", total); err != nil {
		return quoin.Estimate{}, err
	}
	return quoin.Estimate{Value: total, StdErr: r.StdErr, Lower: total - margin, Upper: total + margin, Level: level, Defined: true}, nil
}

// maxTotal leaves room to add totals without overflow.
const maxTotal = 1e300

// validate checks a release that came from outside.
func (r Release) validate(name string, width int) error {
	inRange := func(pkg, name string, x float64) error { return check.Within(pkg, name, x, -maxTotal, maxTotal) }
	return cmp.Or(
		check.Within(pkg, name+".Step", r.Step, 0, 1<<62),
		check.Len(pkg, name+".Total", len(r.Total), width),
		check.Each(pkg, name+".Total", r.Total, inRange),
		check.Within(pkg, name+".StdErr", r.StdErr, 0, maxTotal))
}

func (r *Release) copyFrom(src Release) {
	total := append(r.Total[:0], src.Total...)
	*r = src
	r.Total = total
}
