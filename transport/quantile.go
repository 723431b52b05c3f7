package transport

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// quantilePairs is the most costs that a quantile looks at.
const quantilePairs = 1 << 20

// CostQuantile returns the q-quantile of the finite costs, interpolated between
// neighbors, as a scale for prices. It is exact up to 2²⁰ pairs. Beyond that it
// takes a fixed pseudo-random sample of about that many. It reads only p.Cost.
func (p Problem) CostQuantile(ctx context.Context, q float64) (float64, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return 0, err
	}
	c, err := openCost(p.Cost)
	if err := cmp.Or(err, check.Within(pkg, "quantile", q, 0, 1)); err != nil {
		return 0, err
	}
	n, m := c.dims()
	if err := check.NotEmpty(pkg, "cost", min(n, m)); err != nil {
		return 0, err
	}
	sample, err := sampleCosts(ctx, c)
	if err != nil {
		return 0, locateBadCost(ctx, c, err)
	}
	if len(sample) == 0 {
		return 0, check.Errorf(pkg, quoin.ErrOutOfRange, "no cost that was read is finite, want one for a quantile")
	}
	whole, fraction := math.Modf(q * float64(len(sample)-1))
	k := int(whole)
	selectLowest(sample, k)
	below := sample[k].key
	if fraction == 0 {
		return below, nil
	}
	return (1-fraction)*below + fraction*slices.MinFunc(sample[k+1:], compareKeyed).key, nil
}

// sampleCosts gives every finite cost the same chance to be returned.
func sampleCosts(ctx context.Context, c costs) ([]keyed, error) {
	const mostRows = 2048
	rng := rand.New(rand.NewPCG(1, 1))
	n, m := c.dims()
	pairs := float64(n) * float64(m)
	if sparse, ok := c.(*sparseCosts); ok {
		pairs = float64(len(sparse.values))
	} else if pairs > quantilePairs && n > mostRows && m > 64 {
		rows := make([]int32, mostRows)
		for k := range rows {
			rows[k] = int32((float64(k) + rng.Float64()) / mostRows * float64(n))
		}
		c, pairs = c.subset(rows, nil), mostRows*float64(m)
	}
	var sample []keyed
	rate, skip := -math.Log1p(-min(1, quantilePairs/pairs)), 0
	err := eachRow(ctx, c, 1, func(_, _ int, _ []int32, values []float64) error {
		for ; skip < len(values); skip += 1 + int(rng.ExpFloat64()/rate) {
			if isBadCost(values[skip]) {
				return errBadCost
			}
			if values[skip] < math.Inf(1) {
				sample = append(sample, keyed{key: values[skip]})
			}
		}
		skip -= len(values)
		return nil
	})
	return sample, err
}
