package transport

import (
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
)

// A costSurvey is what one pass over the costs finds.
type costSurvey struct {
	low, high float64   // of the finite costs
	forbidden bool      // whether any pair is
	linked    [2][]bool // whether a point has an allowed pair
}

func surveyCosts(ctx context.Context, c costs, workers int) (costSurvey, error) {
	n, m := c.dims()
	all := costSurvey{low: math.Inf(1), high: math.Inf(-1), linked: [2][]bool{make([]bool, n), make([]bool, m)}}
	if n == 0 || m == 0 {
		return all, nil
	}
	parts, zeros := make([]costSurvey, workersFor(c, workers)), make([]float64, m)
	for w := range parts {
		parts[w] = all
		parts[w].linked[targets] = make([]bool, m)
	}
	err := eachRow(ctx, c, len(parts), func(worker, i int, columns []int32, values []float64) (err error) {
		part := &parts[worker]
		if part.low, err = leastGap(columns, values, zeros, part.low); err != nil {
			return err
		}
		if high := linalg.Max(values); len(values) == m && high < math.Inf(1) {
			part.high, part.linked[sources][i] = max(part.high, high), true
			part.linked[targets] = nil // all are
			return nil
		}
		part.forbidden = true
		for k, value := range values {
			if value < math.Inf(1) {
				part.high, part.linked[sources][i] = max(part.high, value), true
				if part.linked[targets] != nil {
					part.linked[targets][pointAt(columns, k)] = true
				}
			}
		}
		return nil
	})
	for _, part := range parts {
		all.low, all.high, all.forbidden = min(all.low, part.low), max(all.high, part.high), all.forbidden || part.forbidden
		for j := range m {
			all.linked[targets][j] = all.linked[targets][j] || part.linked[targets] == nil || part.linked[targets][j]
		}
	}
	return all, err
}

// defaultEpsilon returns 0.05 times the standard deviation of the finite costs,
// or 1 if that is 0.
func defaultEpsilon(ctx context.Context, c costs, found costSurvey) (float64, error) {
	halfSpread := found.high/2 - found.low/2
	if !slices.Contains(found.linked[sources], true) || halfSpread < smallestEpsilon {
		return 1, nil
	}
	// Costs are measured from the first, in units of the spread, so that their
	// squares neither overflow nor cancel.
	var count, origin, first, second float64
	scale := 0.5 / halfSpread
	err := eachRow(ctx, c, 1, func(_, _ int, _ []int32, values []float64) error {
		for _, value := range values {
			if value < math.Inf(1) {
				if count == 0 {
					origin = value * scale
				}
				x := value*scale - origin
				count, first, second = count+1, first+x, second+x*x
			}
		}
		return nil
	})
	mean := first / count
	return max(0.1*halfSpread*math.Sqrt(max(0, second/count-mean*mean)), smallestEpsilon), err
}
