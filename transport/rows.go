package transport

import (
	"context"
	"math"

	"github.com/quoin/quoin/internal/parallel"
)

// batchPairs is about how many pairs one work item covers: enough to pay for
// handing it out, and few enough that cancellation is prompt.
const batchPairs = 1 << 16

// workersFor returns how many goroutines may share a pass over c.
func workersFor(c costs, requested int) int {
	if lazy, ok := c.(*lazyCosts); ok && lazy.serial {
		return 1
	}
	n, _ := c.dims()
	return parallel.Workers(requested, (n-1)/batchRows(c)+1)
}

func batchRows(c costs) int {
	n, m := c.dims()
	if sparse, ok := c.(*sparseCosts); ok {
		m = len(sparse.values) / max(n, 1)
	}
	return 1 + batchPairs/(max(m, c.bufferLen())+64)
}

// A rowVisitor is shown one source's costs, in the form that costs.row gives.
type rowVisitor func(worker, i int, targets []int32, values []float64) error

// eachRow visits every source's costs, in order if there is one worker.
// Visitors' workers are below workersFor(c, workers).
func eachRow(ctx context.Context, c costs, workers int, visit rowVisitor) error {
	return eachRowReporting(ctx, c, parallel.Loop{Workers: workers}, visit)
}

func eachRowReporting(ctx context.Context, c costs, loop parallel.Loop, visit rowVisitor) error {
	n, _ := c.dims()
	loop.Workers = workersFor(c, loop.Workers)
	buffers := rowBuffers(loop.Workers, c.bufferLen())
	return inBatches(ctx, loop, n, batchRows(c), func(worker, i int) error {
		targets, values := c.row(buffers[worker], i)
		return visit(worker, i, targets, values)
	})
}

// inBatches calls do for each i below count, size of them to a work item.
func inBatches(ctx context.Context, loop parallel.Loop, count, size int, do func(worker, i int) error) error {
	return loop.Run(ctx, (count+size-1)/size, func(worker, batch int) error {
		for i := batch * size; i < min(count, (batch+1)*size); i++ {
			if err := do(worker, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func rowBuffers(count, length int) [][]float64 {
	buffers := make([][]float64, count)
	for k := range buffers {
		buffers[k] = make([]float64, length)
	}
	return buffers
}

// materialize stores costs that are not sparse.
func materialize(ctx context.Context, c costs, workers int) (*storedCosts, error) {
	n, m := c.dims()
	stored, data := &storedCosts{rows: make([][]float64, n), m: m}, make([]float64, n*m)
	return stored, eachRow(ctx, c, workers, func(_, i int, _ []int32, values []float64) error {
		stored.rows[i] = data[i*m:][:m]
		copy(stored.rows[i], values)
		return nil
	})
}

// largestCost returns the largest finite |cost|.
func largestCost(ctx context.Context, c costs) (float64, error) {
	largest := 0.0
	err := eachRow(ctx, c, 1, func(_, _ int, _ []int32, values []float64) error {
		largest = max(largest, largestFinite(values))
		return nil
	})
	return largest, err
}

func largestFinite(xs []float64) float64 {
	largest := 0.0
	for _, x := range xs {
		if x = math.Abs(x); x > largest && x <= math.MaxFloat64 {
			largest = x
		}
	}
	return largest
}
