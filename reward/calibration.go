package reward

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

// A Calibration says whether a panel's disagreement predicts a measured outcome.
// It speaks for that panel and that outcome alone.
type Calibration struct {
	// Holds reports that the interval of Spearman lies below 0.
	Holds bool

	// Spearman is the rank correlation of spread and outcome, with mid-ranks.
	Spearman Figure

	// Outcomes is the mean outcome in the tiers of high, moderate and low
	// confidence. The denominators are the tiers' sizes.
	Outcomes [3]Figure

	Cuts     [2]float64
	Panel    []string // the oracles' names
	PassMark float64
}

func checkCuts(name string, cuts []float64) error {
	if err := cmp.Or(check.Len(pkg, name, len(cuts), 2), check.Each(pkg, name, cuts, check.NonNegative)); err != nil {
		return err
	}
	return check.AtLeast(pkg, name+"[1]", cuts[1], cuts[0])
}

// A trial is an item that some oracle passes and whose outcome is known.
type trial struct {
	spread, outcome           float64
	cluster                   int
	spreadLevel, outcomeLevel int // which distinct spread and outcome it has, from the least
}

// Calibrate tests the tiers against an outcome for each item, where higher is
// better and NaN is not measured. It uses the items that some oracle passes. The
// two cuts are on the spread, and nil is its tertiles. Targets, if there were any,
// are the bootstrap's clusters. If opts is nil, defaults are used.
func (r *DisagreementResult) Calibrate(ctx context.Context, outcomes, cuts []float64, opts *BootstrapOptions) (*Calibration, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if r == nil || r.panel == nil || len(r.Tiers) != len(r.Spreads) || r.targets != nil && len(r.targets) != len(r.Tiers) {
		return nil, check.Errorf(pkg, quoin.ErrShape, "the result is nil, or not as Disagreement returned it")
	}
	bootstrap, err := newResampler(option.OrZero(opts))
	if err := cmp.Or(err, check.Len(pkg, "outcomes", len(outcomes), len(r.Tiers)), check.Each(pkg, "outcomes", outcomes, boundedOrFailed)); err != nil {
		return nil, err
	}
	trials, clusters, err := r.trials(ctx, outcomes)
	if err != nil {
		return nil, err
	}
	if cuts == nil {
		spreads := make([]float64, len(trials))
		for i, t := range trials {
			spreads[i] = t.spread
		}
		cuts = []float64{round12(numeric.Quantile(spreads, 1.0/3)), round12(numeric.Quantile(spreads, 2.0/3))}
	}
	if err := checkCuts("cuts", cuts); err != nil {
		return nil, err
	}
	c := &Calibration{Cuts: [2]float64(cuts), Panel: slices.Clone(r.panel), PassMark: r.passMark}
	var tiers [3][]trial
	for rest, k := trials, 0; k < len(tiers); k++ {
		size := sort.Search(len(rest), func(i int) bool { return tierOf(rest[i].spread, c.Cuts) > HighConfidence+Tier(k) })
		tiers[k], rest = rest[:size], rest[size:]
	}
	draws, err := bootstrap.replicate(ctx, clusters, 1+len(tiers), func() statistic { return calibrationStatistic(trials, tiers) })
	if err != nil {
		return nil, err
	}
	c.Spearman = draws.figure(draws.Row(0), len(trials), "the spreads or the outcomes are all equal")
	for k, tier := range tiers {
		c.Outcomes[k] = draws.figure(draws.Row(1+k), len(tier), "the tier is empty")
	}
	c.Holds = c.Spearman.Level > 0 && c.Spearman.Upper < 0
	return c, nil
}

// trials returns the usable items by spread, in an order that does not depend on the input's.
func (r *DisagreementResult) trials(ctx context.Context, outcomes []float64) (trials []trial, clusters int, err error) {
	trials = make([]trial, 0, len(outcomes))
	for i, outcome := range outcomes {
		if r.Tiers[i] >= HighConfidence && !math.IsNaN(outcome) {
			if trials = append(trials, trial{spread: r.Spreads[i].Value, outcome: outcome}); r.targets != nil {
				trials[len(trials)-1].cluster = r.targets[i]
			}
		}
	}
	if len(trials) < 3 {
		return nil, 0, check.Errorf(pkg, quoin.ErrShape, "%d items that some oracle passes have an outcome; measure at least 3, and dozens if you can", len(trials))
	}
	if err := numeric.SortByKey(ctx, trials, func(t *trial) float64 { return t.outcome }, func(a, b trial) int { return a.cluster - b.cluster }); err != nil {
		return nil, 0, err
	}
	for i := 1; i < len(trials); i++ {
		trials[i].outcomeLevel = trials[i-1].outcomeLevel + int(indicator(trials[i].outcome != trials[i-1].outcome))
	}
	if err := numeric.SortByKey(ctx, trials, func(t *trial) float64 { return t.spread }, nil); err != nil {
		return nil, 0, err
	}
	// Targets with no trial are left out of the numbering. 0 is not yet numbered.
	numbers := make([]int, len(outcomes))
	for i := range trials {
		t := &trials[i]
		if i > 0 {
			t.spreadLevel = trials[i-1].spreadLevel + int(indicator(t.spread != trials[i-1].spread))
		}
		if r.targets == nil || numbers[t.cluster] == 0 {
			clusters++
			numbers[t.cluster] = clusters
		}
		t.cluster = numbers[t.cluster] - 1
	}
	return trials, clusters, ctx.Err()
}

// calibrationStatistic gives Spearman's correlation and then the tiers' means.
// The levels are sorted once, so a draw ranks in linear time.
func calibrationStatistic(trials []trial, tiers [3][]trial) statistic {
	spreadRanks, outcomeRanks := make([]float64, len(trials)), make([]float64, len(trials))
	return func(dst, counts []float64) {
		clear(spreadRanks)
		clear(outcomeRanks)
		for k, tier := range tiers {
			var sum, size float64
			for i := range tier {
				t := &tier[i]
				count := counts[t.cluster]
				spreadRanks[t.spreadLevel] += count
				outcomeRanks[t.outcomeLevel] += count
				sum, size = sum+count*t.outcome, size+count
			}
			dst[1+k] = ratio(sum, size)
		}
		scale, product := math.Sqrt(centerRanks(spreadRanks)*centerRanks(outcomeRanks)), 0.0
		for i := range trials {
			t := &trials[i]
			product += counts[t.cluster] * spreadRanks[t.spreadLevel] * outcomeRanks[t.outcomeLevel]
		}
		dst[0] = ratio(product, scale)
	}
}

// centerRanks replaces the size of each level with its mid-rank less the mean
// rank, and returns the ranks' sum of squares.
func centerRanks(levels []float64) (squares float64) {
	below := -linalg.Sum(levels) / 2
	for i, size := range levels {
		rank := below + size/2
		levels[i], below, squares = rank, below+size, squares+size*rank*rank
	}
	return squares
}
