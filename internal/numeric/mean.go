package numeric

import (
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// Mean returns the mean of independent values, with its standard error if
// there are several and they are finite.
func Mean(values []float64) quoin.Estimate {
	mean := quoin.Estimate{Value: stat.Mean(values, nil), Defined: true}
	if len(values) > 1 && check.IsFinite(mean.Value) {
		if spread := stat.StdDev(values, nil); check.IsFinite(spread) {
			mean.StdErr = stat.StdErr(spread, float64(len(values)))
		}
	}
	return mean
}
