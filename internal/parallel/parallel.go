// Package parallel spreads numbered work items over goroutines, and gives each
// item a random stream of its own so that results do not depend on who ran it.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/quoin/quoin"
)

// Workers returns how many goroutines share the items when a user asks for
// requested: GOMAXPROCS for 0, never more than that or than there are items,
// and at least 1. Size per-worker scratch space with it, and pass it on.
func Workers(requested, items int) int {
	if requested == 1 || items <= 1 {
		return 1
	}
	available := runtime.GOMAXPROCS(0)
	if requested <= 0 {
		requested = available
	}
	return min(requested, available, items)
}

// A Loop runs work items in parallel and reports on them.
type Loop struct {
	Workers  int                  // as for [Workers]
	Stage    string               // passed to Progress
	Progress func(quoin.Progress) // may be nil; called on the goroutine that called Run
}

// Run calls do once for each item in [0, items), handing items out in order.
// Calls with the same worker, which is below Workers(l.Workers, items), never
// overlap. No new item starts after an error, a panic or cancellation.
//
// Run returns once every call has. Its error is that of the lowest item that
// failed, or else the context's. A panic resurfaces on the caller's goroutine.
//
// do escapes to the heap, so a path that must not allocate calls its work
// directly when there is one worker.
func (l Loop) Run(ctx context.Context, items int, do func(worker, item int) error) error {
	r := run{items: items, do: do, failedItem: items}
	for worker := range Workers(l.Workers, items) - 1 {
		r.helpers.Go(func() { r.work(ctx, worker+1, nil) })
	}
	report := func() {
		if l.Progress != nil {
			l.Progress(quoin.Progress{Stage: l.Stage, Done: r.done.Load(), Total: int64(items)})
		}
	}
	r.work(ctx, 0, report)
	r.helpers.Wait()
	switch {
	case r.repanic != nil:
		r.repanic()
	case r.err != nil:
		return r.err
	case r.done.Load() < int64(items):
		return ctx.Err()
	}
	report()
	return nil
}

// For is [Loop.Run] with no progress reports.
func For(ctx context.Context, workers, items int, do func(worker, item int) error) error {
	return Loop{Workers: workers}.Run(ctx, items, do)
}

// Do is [For] for short work that can neither fail nor be cancelled.
func Do(workers, items int, do func(worker, item int)) {
	_ = For(context.Background(), workers, items, func(worker, item int) error {
		do(worker, item)
		return nil
	})
}

// run is the state that the workers of one loop share.
type run struct {
	items      int
	do         func(worker, item int) error
	next, done atomic.Int64
	stopped    atomic.Bool
	helpers    sync.WaitGroup

	mu         sync.Mutex
	failedItem int
	err        error
	repanic    func()
}

func (r *run) work(ctx context.Context, worker int, report func()) {
	defer func() {
		if value := recover(); value != nil {
			r.stopped.Store(true)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.repanic = func() { panic(value) }
		}
	}()
	for !r.stopped.Load() && ctx.Err() == nil {
		item := int(r.next.Add(1) - 1)
		if item >= r.items {
			return
		}
		if err := r.do(worker, item); err != nil {
			r.fail(item, err)
			return
		}
		if r.done.Add(1) < int64(r.items) && report != nil {
			report()
		}
	}
}

func (r *run) fail(item int, err error) {
	r.stopped.Store(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	if item < r.failedItem {
		r.failedItem, r.err = item, err
	}
}
