package testenv

import (
	"context"
	"sync/atomic"
)

// EndsAtEntry returns a context that passes the check at the start of a call and
// is canceled by it, so that only the call's own work can notice.
func EndsAtEntry() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	return &endsAtEntry{Context: ctx, cancel: cancel}
}

type endsAtEntry struct {
	context.Context
	cancel context.CancelFunc
	asked  atomic.Bool
}

func (c *endsAtEntry) Err() error {
	if c.asked.Swap(true) {
		return c.Context.Err()
	}
	c.cancel()
	return nil
}
