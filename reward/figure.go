package reward

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// A Figure is an estimate with the number of items behind it.
type Figure struct {
	quoin.Estimate

	// Denominator is how many items the figure is a rate or a mean of.
	Denominator int

	// Dropped counts the bootstrap draws in which the figure was undefined. The
	// interval leaves them out, so distrust it if they are many.
	Dropped int

	// Reason says why the figure is undefined, if it is.
	Reason string
}

type figureJSON struct {
	Denominator int    `json:"denominator"`
	Dropped     int    `json:"dropped,omitempty"`
	Reason      string `json:"reason,omitempty"`
}

// String formats f as in "0.25 [0.2, 0.31] of 400" or "undefined: no item is invalid".
func (f Figure) String() string {
	switch {
	case f.Defined:
		return fmt.Sprintf("%v of %d", f.Estimate, f.Denominator)
	case f.Reason != "":
		return "undefined: " + f.Reason
	}
	return "undefined"
}

// MarshalJSON writes the object of a [quoin.Estimate], with the further keys
// "denominator" and, where they apply, "dropped" and "reason".
func (f Figure) MarshalJSON() ([]byte, error) {
	estimate, err := json.Marshal(f.Estimate)
	if err != nil {
		return nil, err
	}
	rest, err := json.Marshal(figureJSON{f.Denominator, f.Dropped, f.Reason})
	if err != nil {
		return nil, err
	}
	return slices.Concat(estimate[:len(estimate)-1], []byte(","), rest[1:]), nil
}

// UnmarshalJSON reads what [Figure.MarshalJSON] wrote.
func (f *Figure) UnmarshalJSON(data []byte) error {
	if err := check.NotNil(pkg, "figure", f); err != nil {
		return err
	}
	estimate, rest := f.Estimate, figureJSON{f.Denominator, f.Dropped, f.Reason}
	if err := cmp.Or(estimate.UnmarshalJSON(data), json.Unmarshal(data, &rest)); err != nil {
		return check.Errorf(pkg, quoin.ErrCorrupt, "figure: %w", err)
	}
	*f = Figure{estimate, rest.Denominator, rest.Dropped, rest.Reason}
	return nil
}

// BootstrapOptions are the settings of a cluster bootstrap, which draws as many
// clusters as there are, with replacement, and takes percentiles over the draws.
// A single cluster gives no interval, and a few dozen give one that is a little
// too narrow.
type BootstrapOptions struct {
	// Draws is at most 100,000. Nil is 2000, and 0 gives no intervals.
	Draws *int

	// Level is the coverage of the intervals. 0 is 0.95.
	Level float64

	Workers  int         // 0 is GOMAXPROCS; the result does not depend on it
	Src      rand.Source // nil is a fresh seed
	Progress func(quoin.Progress)
}

// A resampler is a bootstrap whose settings are checked.
type resampler struct {
	numeric.Bootstrap
	level float64
}

func newResampler(o BootstrapOptions) (resampler, error) {
	draws, level := *cmp.Or(o.Draws, new(2000)), cmp.Or(o.Level, 0.95)
	if err := cmp.Or(
		check.Within(pkg, "Draws", draws, 0, 100_000),
		check.Between(pkg, "Level", level, 0, 1),
		check.NonNegative(pkg, "Workers", o.Workers),
	); err != nil {
		return resampler{}, err
	}
	loop := parallel.Loop{Workers: o.Workers, Stage: "bootstrap", Progress: o.Progress}
	return resampler{numeric.Bootstrap{Draws: draws, Seed: parallel.NewSeed(o.Src), Loop: loop}, level}, nil
}

// A statistic sets dst to its values on a sample that holds each cluster counts
// times. NaN is undefined.
type statistic func(dst, counts []float64)

// replicates holds a row for each value of a statistic: on the data, and then in each draw.
type replicates struct {
	linalg.Matrix[float64]
	level float64
}

// replicate evaluates a statistic of width values. Each goroutine gets its own from newStatistic.
func (r resampler) replicate(ctx context.Context, clusters, width int, newStatistic func() statistic) (replicates, error) {
	if clusters < 2 {
		r.Draws = 0
	}
	if err := cmp.Or(ctx.Err(), check.Limit(pkg, "figures × draws", 1<<27, width, 1+r.Draws)); err != nil {
		return replicates{}, err
	}
	byDraw := linalg.NewMatrix[float64](1+r.Draws, width)
	statistics := make([]statistic, parallel.Workers(r.Loop.Workers, r.Draws))
	for worker := range statistics {
		statistics[worker] = newStatistic()
	}
	statistics[0](byDraw.Row(0), slices.Repeat([]float64{1}, clusters))
	err := r.Run(ctx, clusters, func(worker, draw int, counts []float64) { statistics[worker](byDraw.Row(1+draw), counts) })
	out := replicates{linalg.NewMatrix[float64](width, 1+r.Draws), r.level}
	linalg.Copy(out.Matrix, byDraw.T())
	return out, err
}

// figure summarizes a row of replicates.
func (r replicates) figure(row []float64, denominator int, reason string) Figure {
	f := Figure{Estimate: estimateOf(row[0]), Denominator: denominator}
	if !f.Defined {
		f.Reason = reason
		return f
	}
	if f.Lower, f.Upper, f.Dropped = numeric.Percentiles(row[1:], r.level); f.Dropped < len(row)-1 {
		f.Level = r.level
	}
	return f
}

// estimateOf returns a value with no interval, which is undefined for NaN.
func estimateOf(value float64) quoin.Estimate {
	if math.IsNaN(value) {
		return quoin.Estimate{}
	}
	return quoin.Estimate{Value: value, Defined: true}
}

// ratio is NaN where the denominator is zero.
func ratio(numerator, denominator float64) float64 {
	if denominator == 0 {
		return math.NaN()
	}
	return numerator / denominator
}

// round12 rounds to 12 decimals, so that differences which are equal on paper tie.
func round12(x float64) float64 { return math.RoundToEven(x*1e12) / 1e12 }
