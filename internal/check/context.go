package check

import (
	"context"

	"github.com/quoin/quoin"
)

// Context requires a context that has not ended. Every call that takes one checks it first.
func Context(ctx context.Context, pkg string) error {
	if ctx == nil {
		return Errorf(pkg, quoin.ErrShape, "ctx is nil")
	}
	return ctx.Err()
}
