package reward

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// An Oracle is a scorer of designs.
type Oracle struct {
	Name string

	// Family is shared by oracles that are likely to err alike, such as those
	// trained on the same data. Empty is the Name.
	Family string
}

func (o Oracle) family() string { return cmp.Or(o.Family, o.Name) }

// A Tier is how far the oracles' agreement speaks for an item.
type Tier int

// The tiers. The last three are of items that some oracle passes, by their spread.
const (
	Incomplete         Tier = iota // an oracle failed to score it
	Gated                          // none passes it, and agreeing on failure is not confidence
	HighConfidence                 // under the first cut
	ModerateConfidence             // up to the second
	LowConfidence
)

// String returns the tier in a word.
func (t Tier) String() string {
	return option.Name(t, "incomplete", "gated", "high", "moderate", "low")
}

func tierOf(spread float64, cuts [2]float64) Tier {
	return HighConfidence + Tier(indicator(spread >= cuts[0])+indicator(spread > cuts[1]))
}

// DisagreementOptions are the settings of [Disagreement].
type DisagreementOptions struct {
	PassMark *float64 // the least score that passes; nil is 0.5

	// Targets names the task of each item. Summaries are then averaged over the
	// targets where they are defined, unless Pooled is set.
	Targets []string
	Pooled  bool

	// OptimizedAgainst lists the oracles that guided the designs. They need not
	// be on the panel. One that is may leave out its Family.
	OptimizedAgainst []Oracle

	// Calibration supplies the cuts between tiers. Without it they are 0.05 and
	// 0.15, which were chosen for one panel of RNA oracles.
	Calibration *Calibration
}

// A DisagreementResult summarizes a panel's scores. Its estimates have no
// intervals. It is safe for concurrent use.
type DisagreementResult struct {
	// AllPass, the headline, is the share of items that every oracle passes.
	// These three count an incomplete item as failing.
	AllPass, AnyPass, Complete quoin.Estimate

	// OracleDependent is the share of the items that some oracle passes which
	// another fails. It is always pooled.
	OracleDependent quoin.Estimate

	// Over complete items: the mean of each oracle, of all, and of each item's
	// worst; and the median spread, of all and of those that some oracle passes.
	OracleMeans                       []quoin.Estimate
	MeanScore, WorstScore             quoin.Estimate
	MedianSpread, MedianSpreadPassing quoin.Estimate

	// Independent names the judges of families that were not optimized against.
	// IndependentPass is AllPass among them, and Optimism is the mean score of
	// the judges that were optimized against less theirs. All three need
	// OptimizedAgainst.
	Independent               []string
	IndependentPass, Optimism quoin.Estimate

	// For each item: the sample standard deviation of its scores, to 12 decimals,
	// that of its families' means, and its tier.
	Spreads, FamilySpreads []quoin.Estimate
	Tiers                  []Tier

	Warnings []Warning

	panel    []string
	passMark float64
	targets  []int // nil if there are none
}

// Disagreement checks designs that were optimized against one scorer with a panel
// of them. Scores has a row for each item and a column for each of 2 to 1000
// oracles, and at most 2²⁶ elements. Higher is better, and NaN is a failure to
// score. The order of rows does not matter. If opts is nil, defaults are used.
func Disagreement(ctx context.Context, scores mat.Matrix, oracles []Oracle, opts *DisagreementOptions) (*DisagreementResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	table, err := checkedView("scores", scores, 1<<26, boundedOrFailed)
	res := &DisagreementResult{passMark: *cmp.Or(o.PassMark, new(0.5))}
	if err := cmp.Or(err, check.Len(pkg, "oracles", len(oracles), table.Cols), check.Finite(pkg, "PassMark", res.passMark)); err != nil {
		return nil, err
	}
	p, err := newPanel(oracles, o.OptimizedAgainst)
	if err != nil {
		return nil, err
	}
	groups, count := make([]int, table.Rows), 1
	if o.Targets != nil {
		if err := check.Len(pkg, "Targets", len(o.Targets), table.Rows); err != nil {
			return nil, err
		}
		var names []string
		if res.targets, names = numberSorted(o.Targets); !o.Pooled {
			groups, count = res.targets, len(names)
		}
	}
	res.panel, res.Independent = p.names, p.independentNames()
	cuts, err := res.warn(p, o.Calibration)
	if err != nil {
		return nil, err
	}
	measures, err := res.measureItems(ctx, table, p, cuts)
	if err != nil {
		return nil, err
	}
	if err := res.summarize(ctx, measures, invert(groups, count)); err != nil {
		return nil, err
	}
	return res, nil
}

// warn sets the warnings, and returns the cuts to use.
func (r *DisagreementResult) warn(p *panel, calibration *Calibration) ([2]float64, error) {
	c := cmp.Or(calibration, &Calibration{Cuts: [2]float64{0.05, 0.15}, Panel: p.names, PassMark: r.passMark})
	offPanel := c.PassMark != r.passMark || !slices.Equal(slices.Sorted(slices.Values(c.Panel)), p.names)
	r.Warnings = raised(map[Warning]bool{
		OptimizedJudge:      len(p.own) > 0,
		SharedFamily:        p.optimized && len(p.own)+len(p.independent) < len(p.names),
		NoIndependentFamily: p.optimized && len(p.independent) == 0,
		SingleFamily:        len(p.families) == 1,
		Uncalibrated:        !c.Holds || offPanel,
		OffPanel:            offPanel,
	})
	return c.Cuts, checkCuts("Calibration.Cuts", c.Cuts[:])
}

// What is measured of each item, and then averaged. NaN does not count.
const (
	itemAllPass = iota
	itemAnyPass
	itemComplete
	itemIndependentPass
	itemMean
	itemWorst
	itemOptimism
	itemSpread
	itemSpreadPassing
	itemFirstOracle
)

// measureItems returns a row for each measure, and a column for each item.
func (r *DisagreementResult) measureItems(ctx context.Context, table linalg.Matrix[float64], p *panel, cuts [2]float64) (linalg.Matrix[float64], error) {
	n := table.Rows
	r.Spreads, r.FamilySpreads, r.Tiers = make([]quoin.Estimate, n), make([]quoin.Estimate, n), make([]Tier, n)
	measures := linalg.NewMatrix[float64](itemFirstOracle+table.Cols, n)
	item, familyMeans := make([]float64, measures.Rows), make([]float64, len(p.families))
	var anyPass, allPass float64
	err := forRows(ctx, parallel.Loop{Workers: 1}, n, func(_, begin, end int) error {
		for i := begin; i < end; i++ {
			row := table.Row(i)
			linalg.Fill(item, math.NaN())
			item[itemAllPass], item[itemAnyPass], item[itemComplete] = 0, 0, 0
			if len(p.independent) > 0 {
				item[itemIndependentPass] = indicator(!slices.ContainsFunc(p.independent, func(j int) bool { return !(row[j] >= r.passMark) }))
			}
			if !floats.HasNaN(row) {
				mean, spread := stat.Mean(row, nil), round12(sampleStdDev(row))
				item[itemAllPass], item[itemAnyPass] = indicator(slices.Min(row) >= r.passMark), indicator(slices.Max(row) >= r.passMark)
				item[itemComplete], item[itemMean], item[itemWorst], item[itemSpread] = 1, mean, slices.Min(row), spread
				item[itemOptimism] = meanAt(row, p.own) - meanAt(row, p.independent)
				copy(item[itemFirstOracle:], row)
				if r.Spreads[i], r.Tiers[i] = estimateOf(spread), Gated; item[itemAnyPass] > 0 {
					item[itemSpreadPassing], r.Tiers[i] = spread, tierOf(spread, cuts)
				}
				for f, members := range p.families {
					familyMeans[f] = meanAt(row, members)
				}
				r.FamilySpreads[i] = estimateOf(sampleStdDev(familyMeans))
			}
			anyPass, allPass = anyPass+item[itemAnyPass], allPass+item[itemAllPass]
			for k, x := range item {
				measures.Data[k*n+i] = x
			}
		}
		return nil
	})
	r.OracleDependent = estimateOf(ratio(anyPass-allPass, anyPass))
	return measures, err
}

// sampleStdDev is NaN for one value. Rounding can leave equal ones a negative variance.
func sampleStdDev(values []float64) float64 { return math.Sqrt(max(0, stat.Variance(values, nil))) }

func meanAt(row []float64, columns []int) float64 {
	sum := 0.0
	for _, j := range columns {
		sum += row[j]
	}
	return ratio(sum, float64(len(columns)))
}

// summarize averages each measure over the groups of items that have it.
func (r *DisagreementResult) summarize(ctx context.Context, measures linalg.Matrix[float64], groups [][]int) error {
	summaries, values := make([]quoin.Estimate, measures.Rows), make([]float64, 0, measures.Cols)
	for k := range summaries {
		var sum, count float64
		for _, items := range groups {
			values = values[:0]
			for _, i := range items {
				if x := measures.At(k, i); !math.IsNaN(x) {
					values = append(values, x)
				}
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if len(values) == 0 {
				continue
			}
			if count++; k == itemSpread || k == itemSpreadPassing {
				sum += numeric.Quantile(values, 0.5)
			} else {
				sum += numeric.SymmetricSum(values) / float64(len(values))
			}
		}
		summaries[k] = estimateOf(ratio(sum, count))
	}
	r.AllPass, r.AnyPass, r.Complete = summaries[itemAllPass], summaries[itemAnyPass], summaries[itemComplete]
	r.IndependentPass, r.Optimism = summaries[itemIndependentPass], summaries[itemOptimism]
	r.MeanScore, r.WorstScore, r.OracleMeans = summaries[itemMean], summaries[itemWorst], summaries[itemFirstOracle:]
	r.MedianSpread, r.MedianSpreadPassing = summaries[itemSpread], summaries[itemSpreadPassing]
	return nil
}
