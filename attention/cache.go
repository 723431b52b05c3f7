package attention

import (
	"cmp"
	"context"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

// A Cache remembers the past of one attention layer, for one sequence.
// [ExactCache], [CompressedCache], [HybridCache] and [QuantizedCache] are the
// kinds in this package, and what follows holds for all four.
//
// A cache is ready once its fields are set, and takes its shape from its first
// step. Do not copy one after that, or use it from two goroutines at once. Rows
// of q, k and v must have a norm of at most 10¹², and Scale a size of at most
// that. A call that fails or is cancelled leaves the cache as it was.
// MarshalBinary stores a cache with its settings, but for Workers, Src and
// Progress, which UnmarshalBinary leaves as they are.
type Cache[T Float] interface {
	// Step takes the queries, keys and values of the next tokens, one or many,
	// and writes their causal attention to dst. Shapes are as for [Exact]. Rotary
	// embeddings must have been applied.
	Step(ctx context.Context, dst, q, k, v Tensor[T]) error

	// Seen returns the number of tokens so far, kept or not, which is the
	// position of the next.
	Seen() int64

	// Bytes returns the size of all that the cache remembers, without spare capacity.
	Bytes() int64
}

// A shape is what a cache learns from its first step.
type shape struct{ heads, kvHeads, keyWidth, valueWidth int }

func (s shape) group() int { return s.heads / s.kvHeads }

// checkStep returns the shape of a step, which must match any that came before.
func checkStep[T Float](before shape, dst, q, k, v Tensor[T]) (shape, error) {
	if err := cmp.Or(checkCall(dst, q, k, v), q.checkShape("q", cmp.Or(before.heads, q.Heads), k.Tokens, q.Width)); err != nil {
		return before, err
	}
	return shape{q.Heads, k.Heads, k.Width, v.Width}, cmp.Or(checkAppend(before, k, v), q.checkBounded("q"))
}

func checkAppend[T Float](before shape, k, v Tensor[T]) error {
	if err := cmp.Or(
		k.checkShape("k", cmp.Or(before.kvHeads, k.Heads), k.Tokens, cmp.Or(before.keyWidth, k.Width)),
		v.checkShape("v", k.Heads, k.Tokens, cmp.Or(before.valueWidth, v.Width)),
	); err != nil {
		return err
	}
	return cmp.Or(k.checkBounded("k"), v.checkBounded("v"))
}

// checkBoundedScale is the companion of [Tensor.checkBounded].
func checkBoundedScale(name string, scale *float64) error {
	if scale == nil {
		return nil
	}
	return check.Within(pkg, name, *scale, -maxNorm, maxNorm)
}

func errChanged(fields string) error {
	return check.Errorf(pkg, quoin.ErrOutOfRange, "%s cannot change after the first step", fields)
}

func (s shape) write(w *codec.Writer) { w.Ints([]int{s.heads, s.kvHeads, s.keyWidth, s.valueWidth}) }

// readShape returns a valid shape, even after a fault.
func readShape(r *codec.Reader) shape {
	x := r.Ints()
	if len(x) != 4 || min(x[0], x[1], x[2], x[3]) < 1 || x[0]%x[1] != 0 || check.Limit(pkg, "", maxWorkspace, x[0], max(x[2], x[3])) != nil {
		r.Failf("the shape is %v", x)
		return shape{1, 1, 1, 1}
	}
	return shape{x[0], x[1], x[2], x[3]}
}
