package parallel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
)

func TestEveryItemRunsOnce(t *testing.T) {
	for _, workers := range []int{0, 1, 7} {
		runs := make([]int, 1000)
		perWorker := make([]int, Workers(workers, len(runs)))
		var reports []int64
		loop := Loop{Workers: workers, Progress: func(p quoin.Progress) { reports = append(reports, p.Done) }}
		err := loop.Run(t.Context(), len(runs), func(worker, item int) error {
			runs[item]++
			perWorker[worker]++
			return nil
		})
		if err != nil || slices.Min(runs) != 1 || slices.Max(runs) != 1 {
			t.Errorf("workers %d: error %v, runs %v", workers, err, runs)
		}
		if !slices.IsSorted(reports) || reports[len(reports)-1] != 1000 {
			t.Errorf("workers %d: progress %v", workers, reports)
		}
	}
}

func TestLowestFailureWins(t *testing.T) {
	for range 100 {
		err := For(t.Context(), 0, 100, func(_, item int) error {
			if item >= 10 {
				return fmt.Errorf("item %d", item)
			}
			return nil
		})
		if err == nil || err.Error() != "item 10" {
			t.Fatalf("got %v", err)
		}
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := For(ctx, 0, math.MaxInt32, func(_, _ int) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPanicReachesCaller(t *testing.T) {
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("recovered %v", got)
		}
	}()
	last := Workers(0, 2) - 1
	Do(2, math.MaxInt32, func(worker, _ int) {
		if worker == last {
			panic("boom")
		}
	})
}

func TestNeighbouringStreamsAreUncorrelated(t *testing.T) {
	const n = 20000
	seed := NewSeed(rand.NewPCG(1, 2))
	first := make([]float64, n+1)
	for item := range first {
		first[item] = seed.Stream(item).Float64()
	}
	if r := stat.Correlation(first[:n], first[1:], nil); math.Abs(r) > 4/math.Sqrt(n) {
		t.Errorf("correlation %v", r)
	}
	if again := seed.Stream(3).Float64(); again != first[3] {
		t.Errorf("stream 3 gave %v, then %v", first[3], again)
	}
}
