package attention

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// centered holds weighted pairs with their means taken out. Real keys have a
// large common offset, which attention ignores and a kernel would not.
type centered struct {
	keys               linalg.Matrix[float64]
	values             linalg.Matrix[float64] // in units of valueUnit, their root mean square
	keyMean, valueMean []float64
	valueUnit          float64
	shares, logShares  []float64 // the weights, scaled to sum to 1
	logTotal           float64   // of the weights as given
}

// center takes over the keys and values of m.
func center(m memory[float64]) (*centered, error) {
	c := &centered{keys: m.keys, values: m.values, logShares: slices.Clone(m.logWeights), shares: make([]float64, m.keys.Rows)}
	// In two steps, since a huge peak would swallow the logarithm of the sum.
	peak := linalg.Max(c.logShares)
	floats.AddConst(-peak, c.logShares)
	logSum := linalg.LogSumExp(c.logShares)
	floats.AddConst(-logSum, c.logShares)
	c.logTotal = peak + logSum
	linalg.Exp(c.shares, c.logShares)
	c.keyMean, c.valueMean = subtractMean(c.keys, c.shares), subtractMean(c.values, c.shares)

	sizes := make([]float64, len(c.shares))
	for i, share := range c.shares {
		sizes[i] = math.Sqrt(share/float64(c.values.Cols)) * floats.Norm(c.values.Row(i), 2)
	}
	// The floor matters only where a pair of almost no weight has a huge value.
	const smallestUnit = 1e-50
	if c.valueUnit = max(floats.Norm(sizes, 2), smallestUnit*largestRowNorm(c.values)); c.valueUnit == 0 {
		c.valueUnit = 1
	}
	for i, x := range c.values.Data {
		c.values.Data[i] = x / c.valueUnit
	}
	if !linalg.AllFinite(c.keys.Data) || !linalg.AllFinite(c.values.Data) || !check.IsFinite(c.valueUnit+largestRowNorm(c.keys)) {
		return nil, check.Errorf(pkg, quoin.ErrNotFinite, "the keys or values lie so far apart that their differences overflow")
	}
	return c, nil
}

// subtractMean starts from the heaviest row, so that equal rows become exact zeros.
func subtractMean(m linalg.Matrix[float64], shares []float64) []float64 {
	mean, rest := slices.Clone(m.Row(floats.MaxIdx(shares))), make([]float64, m.Cols)
	for i := range m.Rows {
		linalg.Axpy(-1, mean, m.Row(i))
	}
	linalg.Gemv(rest, m.T(), shares)
	for i := range m.Rows {
		linalg.Axpy(-1, rest, m.Row(i))
	}
	floats.Add(mean, rest)
	return mean
}

func largestRowNorm(m linalg.Matrix[float64]) float64 {
	var largest float64
	for i := range m.Rows {
		largest = max(largest, floats.Norm(m.Row(i), 2))
	}
	return largest
}

// unitKeys returns the keys divided by the largest norm among them, and that norm.
func (c *centered) unitKeys() (linalg.Matrix[float64], float64) {
	unit, radius := linalg.NewMatrix[float64](c.keys.Rows, c.keys.Cols), largestRowNorm(c.keys)
	if radius > 0 {
		for i, x := range c.keys.Data {
			unit.Data[i] = x / radius
		}
	}
	return unit, radius
}

// extendedValues returns the rows [v_i; 1].
func (c *centered) extendedValues() linalg.Matrix[float64] {
	extended := linalg.NewMatrix[float64](c.values.Rows, c.values.Cols+1)
	for i := range extended.Rows {
		extended.Row(i)[copy(extended.Row(i), c.values.Row(i))] = 1
	}
	return extended
}
