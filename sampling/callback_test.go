package sampling

import (
	"context"
	"runtime"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

// longCalls runs each call that takes a context, with a progress callback.
var longCalls = map[string]func(context.Context, func(quoin.Progress)) error{
	"Recommend": func(ctx context.Context, p func(quoin.Progress)) error {
		budgets := make([]int, 5000)
		for i := range budgets {
			budgets[i] = 1 + i%20
		}
		return errorOf(specialists().Recommend(ctx, budgets, &AllocateOptions{Workers: 2, Progress: p}))
	},
	"Diffusion.Sample": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(gaussianModel(PredictScore, NoiseGrid{}).Sample(ctx, 1, &DiffusionOptions{Progress: p}))
	},
	"TrainTimeNetwork": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(TrainTimeNetwork(ctx, NoiseGrid{}, mat.NewDense(1, 1, nil), &TrainOptions{Progress: p}))
	},
	"TrainFlow": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(TrainFlow(ctx, corpus, 2, &TrainOptions{Progress: p}))
	},
	"Flow.Sample": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(must(NewCorpusFlow(corpus, 2, nil)).Sample(ctx, 1000, &FlowOptions{Steps: 2, Progress: p}))
	},
	"Flow.Loss": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(must(NewCorpusFlow(corpus, 2, nil)).Loss(ctx, corpus, &LossOptions{Progress: p}))
	},
	"Masked.Sample": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(equalBits().Sample(ctx, nil, &MaskedOptions{Method: MaskedOneByOne, Progress: p}))
	},
	"Masked.Loss": func(ctx context.Context, p func(quoin.Progress)) error {
		return errorOf(equalBits().Loss(ctx, [][]int{{10, 10, 10, 10}, {11, 11, 11, 11}}, &LossOptions{Progress: p}))
	},
}

func TestCancelAndPanicFromProgress(t *testing.T) {
	before := runtime.NumGoroutine()
	for name, call := range longCalls {
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, during(call(ctx, func(quoin.Progress) { cancel() }), "%s", name), context.Canceled, "")
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s swallowed a panic", name)
				}
			}()
			_ = call(t.Context(), func(quoin.Progress) { panic("in a callback") })
		}()
		cancel()
	}
	for wait := 0; runtime.NumGoroutine() > before; wait++ {
		if time.Sleep(10 * time.Millisecond); wait == 500 {
			t.Fatal("a goroutine is still running")
		}
	}
}
