package privacy

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

// A parallelCall runs an entry point whose user callback first calls hook.
type parallelCall func(ctx context.Context, workers int, hook func(), progress func(quoin.Progress)) (any, error)

var parallelCalls = map[string]parallelCall{
	"Audit": func(ctx context.Context, workers int, hook func(), progress func(quoin.Progress)) (any, error) {
		return Audit(ctx, usual, func(world int, src rand.Source) ([]float64, error) {
			hook()
			rng := rand.New(src)
			return []float64{rng.NormFloat64() + float64(world), rng.NormFloat64()}, nil
		}, &AuditOptions{Runs: 600, Workers: workers, Src: seeded(1), Progress: progress})
	},
	"Monoculture": func(ctx context.Context, workers int, hook func(), progress func(quoin.Progress)) (any, error) {
		x, labels, grid := labeledData(50)
		return Monoculture(ctx, func(x mat.Matrix, labels []bool, src rand.Source) (func([]float64) bool, error) {
			hook()
			return stumpLearner(grid, 0.05)(x, labels, src)
		}, x, labels, 3, &MonocultureOptions{Workers: workers, Src: seeded(1), Progress: progress})
	},
}

func TestParallelCalls(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for name, call := range parallelCalls {
		goroutines := runtime.NumGoroutine()
		var last quoin.Progress
		want := must(call(t.Context(), 1, func() {}, nil))
		for _, workers := range []int{0, 3} {
			if diff := cmp.Diff(want, must(call(t.Context(), workers, func() {}, func(p quoin.Progress) { last = p }))); diff != "" {
				t.Errorf("%s with %d workers: %s", name, workers, diff)
			}
		}
		if last.Done == 0 || last.Done != last.Total {
			t.Errorf("%s: the last progress is %+v", name, last)
		}

		var calls atomic.Int32
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, name, errorOf(call(ctx, 4, func() { cancel(); calls.Add(1) }, nil)), context.Canceled)
		if calls.Load() > 4 {
			t.Errorf("%s made %d calls after it was canceled", name, calls.Load())
		}
		wantError(t, name+"'s panic", panicOf(func() { _, _ = call(t.Context(), 4, func() { panic(errDisk) }, nil) }), errDisk)

		for deadline := time.Now().Add(5 * time.Second); runtime.NumGoroutine() > goroutines; runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatalf("%s leaked a goroutine", name)
			}
		}
	}
}

func TestFitStopsWhenCanceled(t *testing.T) {
	const dim, rows = 400, 100
	ctx, cancel := context.WithCancel(t.Context())
	var done int64
	opts := &FitOptions{Progress: func(p quoin.Progress) { done = p.Done; cancel() }}
	wantError(t, "Fit", errorOf(Fit(ctx, usual, unitBounds(dim), mat.NewDense(rows, dim, nil), make([]float64, rows), opts)), context.Canceled)
	if done == rows {
		t.Error("every row was read")
	}
}
