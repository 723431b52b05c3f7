// Package option reads settings, so that every package treats them alike.
package option

import (
	"fmt"

	"github.com/quoin/quoin"
)

// OrZero returns a copy of *opts, or the zero value that nil stands for.
func OrZero[T any](opts *T) (value T) {
	if opts != nil {
		value = *opts
	}
	return value
}

// Name returns the name of a constant that counts from 0, or for any other value
// the likes of "attention.Method(12)".
func Name[Enum ~int](value Enum, names ...string) string {
	if value < 0 || int(value) >= len(names) || names[value] == "" {
		return fmt.Sprintf("%T(%d)", value, int(value))
	}
	return names[value]
}

// Report calls a Progress option, which may be nil.
func Report[Count int | int64](progress func(quoin.Progress), stage string, done, total Count) {
	if progress != nil {
		progress(quoin.Progress{Stage: stage, Done: int64(done), Total: int64(total)})
	}
}
