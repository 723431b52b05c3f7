package pricing

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

const (
	maxFeatures     = 64
	maxArms         = 32
	maxLabels       = 32
	maxForecastSize = 200_000_000 // rows × arms × labels²
)

// Consultations is a log of cases in which a person was asked for a label. An
// arm is a way of asking, such as with or without showing an AI's answer. Arms
// and labels count from 0, and there may be 32 of each. Every arm needs rows.
// No result depends on their order. The methods only read the log, so they may
// run concurrently.
type Consultations struct {
	// Features has a row for each case, of up to 64 values in [0, 1].
	Features mat.Matrix

	// Arms holds the arm that was used, and Propensities the chance, in (0, 1],
	// with which it was chosen for that case.
	Arms         []int
	Propensities []float64

	// Answers holds the label that the person gave, and Outcomes the true one.
	Answers, Outcomes []int

	// MinPropensity, if not 0, raises smaller propensities to it, even those of 0.
	// That lowers the variance, and adds bias.
	MinPropensity float64
}

// A consultation is one checked row.
type consultation struct {
	features             []float64
	weight               float64 // the inverse of the propensity
	arm, answer, outcome int
}

// A shape gives the sizes of a log or a model.
type shape struct{ features, arms, labels int }

func (s shape) cells() int { return s.labels * s.labels }

// measure checks all but the features' values, and returns the least shape that holds the log.
func (c *Consultations) measure() (shape, error) {
	if c == nil {
		return shape{}, check.NotNil(pkg, "Consultations", c)
	}
	if err := check.NotNil(pkg, "Features", c.Features); err != nil {
		return shape{}, err
	}
	rows, features := c.Features.Dims()
	below := func(limit int) func(pkg, name string, x int) error {
		return func(pkg, name string, x int) error { return check.Within(pkg, name, x, 0, limit-1) }
	}
	propensity := func(pkg, name string, x float64) error {
		return cmp.Or(checkShare(pkg, name, x), checkScale(pkg, name, max(x, c.MinPropensity)))
	}
	if err := cmp.Or(
		check.NotEmpty(pkg, "Features", min(rows, features)),
		check.Limit(pkg, "the number of features", maxFeatures, features),
		check.Len(pkg, "Arms", len(c.Arms), rows), check.Each(pkg, "Arms", c.Arms, below(maxArms)),
		check.Len(pkg, "Answers", len(c.Answers), rows), check.Each(pkg, "Answers", c.Answers, below(maxLabels)),
		check.Len(pkg, "Outcomes", len(c.Outcomes), rows), check.Each(pkg, "Outcomes", c.Outcomes, below(maxLabels)),
		checkShare(pkg, "MinPropensity", c.MinPropensity),
		check.Len(pkg, "Propensities", len(c.Propensities), rows), check.Each(pkg, "Propensities", c.Propensities, propensity),
	); err != nil {
		return shape{}, err
	}
	return shape{features, 1 + slices.Max(c.Arms), 1 + max(1, slices.Max(c.Answers), slices.Max(c.Outcomes))}, nil
}

// rows returns the log in an order that only its values decide, if it fits a shape.
func (c *Consultations) rows(ctx context.Context, want shape) ([]consultation, error) {
	got, err := c.measure()
	if err != nil {
		return nil, err
	}
	if got.features != want.features || got.arms > want.arms || got.labels > want.labels {
		return nil, check.Errorf(pkg, quoin.ErrShape, "the log has %d features, %d arms and %d labels, want %d, %d and %d",
			got.features, got.arms, got.labels, want.features, want.arms, want.labels)
	}
	for arm := range want.arms {
		if !slices.Contains(c.Arms, arm) {
			return nil, check.Errorf(pkg, quoin.ErrShape, "arm %d has no rows", arm)
		}
	}
	if err := cmp.Or(
		check.Limit(pkg, "rows × arms × labels²", maxForecastSize, len(c.Arms), want.arms, want.cells()),
		check.Limit(pkg, "16 × features² × arms × labels²", maxForecastSize, 16*want.features*want.features, want.arms, want.cells()),
	); err != nil {
		return nil, err
	}
	rows, features := make([]consultation, len(c.Arms)), mat.DenseCopyOf(c.Features)
	for i := range rows {
		rows[i] = consultation{features.RawRowView(i), 1 / max(c.Propensities[i], c.MinPropensity), c.Arms[i], c.Answers[i], c.Outcomes[i]}
		for j, x := range rows[i].features {
			if !(x >= 0 && x <= 1) {
				return nil, checkShare(pkg, fmt.Sprintf("Features[%d, %d]", i, j), x)
			}
		}
	}
	err = numeric.SortByKey(ctx, rows, func(r *consultation) float64 { return float64(2*r.arm) + r.features[0] }, func(a, b consultation) int {
		return cmp.Or(slices.Compare(a.features, b.features), cmp.Compare(a.weight, b.weight), a.arm-b.arm, a.answer-b.answer, a.outcome-b.outcome)
	})
	// Boosting reads the rows in order many times, so their features move along.
	packed := make([]float64, 0, len(rows)*want.features)
	for i := range rows {
		packed = append(packed, rows[i].features...)
		rows[i].features = packed[i*want.features:]
	}
	return rows, err
}

// Impressionability returns how much more often people give the AI's answer in
// the arm that shows it than in the arm that does not. ai holds that answer for
// each row. If opts is nil, defaults are used.
func (c *Consultations) Impressionability(ctx context.Context, ai []int, shown, blind int, opts *OmnimechanismOptions) (quoin.Estimate, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return quoin.Estimate{}, err
	}
	o := option.OrZero(opts)
	s, err := c.measure()
	if err != nil {
		return quoin.Estimate{}, err
	}
	if err := cmp.Or(
		o.check(),
		check.Len(pkg, "ai", len(ai), len(c.Arms)), check.Each(pkg, "ai", ai, check.NonNegative),
		check.Within(pkg, "shown", shown, 0, s.arms-1), check.Within(pkg, "blind", blind, 0, s.arms-1),
	); err != nil {
		return quoin.Estimate{}, err
	} else if shown == blind {
		return quoin.Estimate{}, outOfRange("shown and blind are both arm %d", shown)
	}
	agreements := *c
	agreements.Answers = make([]int, len(ai))
	for i := range ai {
		if ai[i] == c.Answers[i] {
			agreements.Answers[i] = 1
		}
	}
	rows, err := agreements.rows(ctx, s)
	if err != nil {
		return quoin.Estimate{}, err
	}
	weights, agreed := make([]float64, s.arms), make([]float64, s.arms)
	for _, r := range rows {
		weights[r.arm] += r.weight
		agreed[r.arm] += r.weight * float64(r.answer)
	}
	var variance float64
	for _, r := range rows {
		if r.arm == shown || r.arm == blind {
			influence := r.weight * (float64(r.answer) - agreed[r.arm]/weights[r.arm]) / weights[r.arm]
			variance += influence * influence
		}
	}
	return normalEstimate(agreed[shown]/weights[shown]-agreed[blind]/weights[blind], math.Sqrt(variance), o.Level), nil
}

func normalEstimate(value, stdErr, level float64) quoin.Estimate {
	if !check.IsFinite(stdErr) { // of one row
		return quoin.Estimate{Value: value, Defined: true}
	}
	level = cmp.Or(level, defaultLevel)
	margin := -distuv.UnitNormal.Quantile((1-level)/2) * stdErr
	return quoin.Estimate{Value: value, StdErr: stdErr, Lower: value - margin, Upper: value + margin, Level: level, Defined: true}
}
