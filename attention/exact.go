package attention

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

const pkg = "attention"

// ExactOptions are the settings of [Exact].
type ExactOptions struct {
	// Scale multiplies each inner product. Nil means 1/√width.
	Scale *float64

	// Causal hides from a query the keys at later positions.
	Causal bool

	// Window, if positive, hides the keys that are Window or more positions
	// from a query. A causal window holds Window keys, the query's own included.
	Window int64

	// QueryPositions and KeyPositions give each token's position, in any order.
	// By default key j is at j, and the last query is at k.Tokens-1.
	QueryPositions, KeyPositions []int64

	// LogWeights, laid out as [KV head][key], are added to the scaled scores.
	// ln 2 counts a key twice, and -Inf removes it.
	LogWeights []float64

	// LSE, if not nil, receives the natural logarithm of each softmax's
	// denominator, laid out as [query head][query]. [Merge] needs it.
	LSE []float64

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far the call has come.
	Progress func(quoin.Progress)
}

// Exact writes softmax attention to dst:
//
//	z_ij = scale ⟨q_i, k_j⟩ + logWeight_j
//	dst_i = Σ_j exp(z_ij) v_j / Σ_j exp(z_ij)      over the keys j visible to i
//
// q may have several heads for each head of k and v, as in grouped-query
// attention: consecutive query heads share one. dst has the heads and tokens of
// q and the width of v, and must not overlap an input.
//
// A query that sees no key gives zeros and an LSE of -Inf. A hidden key or
// value may hold anything, NaN too. If a visible one would make the output
// NaN or infinite, Exact returns an error and leaves dst partly written.
//
// The softmax runs over tiles, as in FlashAttention, so the extra memory does
// not grow with the length and hidden tiles cost nothing. With one worker,
// Exact does not allocate. If opts is nil, defaults are used.
func Exact[T Float](ctx context.Context, dst, q, k, v Tensor[T], opts *ExactOptions) error {
	o := option.OrZero(opts)
	if err := cmp.Or(check.Context(ctx, pkg), checkCall(dst, q, k, v)); err != nil {
		return err
	}
	if err := cmp.Or(o.check(q.Heads, q.Tokens, k.Heads, k.Tokens), checkScale(o.Scale)); err != nil {
		return err
	}
	p := newPass(dst, q, scaleOr(o.Scale, q.Width), o.Workers)
	defer p.release()
	p.lse, p.progress = o.LSE, o.Progress
	p.causal, p.window = o.Causal, o.Window
	p.queryPositions, p.first = o.QueryPositions, int64(k.Tokens-q.Tokens)
	unsorted := !slices.IsSorted(o.KeyPositions)
	for h := range k.Heads {
		m := memory[T]{keys: k.matrix(h), values: v.matrix(h), positions: o.KeyPositions, unsorted: unsorted}
		if o.LogWeights != nil {
			m.logWeights = o.LogWeights[h*k.Tokens:][:k.Tokens]
		}
		p.heads = append(p.heads, m)
	}
	return p.run(ctx)
}

func (o *ExactOptions) check(heads, queries, kvHeads, keys int) error {
	return cmp.Or(
		check.NonNegative(pkg, "Window", o.Window),
		check.NonNegative(pkg, "Workers", o.Workers),
		checkOptional("QueryPositions", o.QueryPositions, queries),
		checkOptional("KeyPositions", o.KeyPositions, keys),
		checkOptional("LSE", o.LSE, heads*queries),
		checkLogWeights("LogWeights", o.LogWeights, kvHeads*keys))
}

func checkOptional[E any](name string, xs []E, want int) error {
	if xs == nil {
		return nil
	}
	return check.Len(pkg, name, len(xs), want)
}

func checkLogWeights(name string, logWeights []float64, want int) error {
	if !(linalg.Max(logWeights) < math.Inf(1)) {
		i := slices.IndexFunc(logWeights, func(l float64) bool { return !(l < math.Inf(1)) })
		return check.Errorf(pkg, quoin.ErrNotFinite, "%s[%d] is %v, want a finite number or -Inf", name, i, logWeights[i])
	}
	return checkOptional(name, logWeights, want)
}

func checkScale(scale *float64) error {
	if scale == nil {
		return nil
	}
	return check.Finite(pkg, "Scale", *scale)
}

func scaleOr(scale *float64, width int) float64 {
	if scale == nil {
		return 1 / math.Sqrt(float64(width))
	}
	return *scale
}

// Merge combines attention over two disjoint sets of keys. Given the output and
// the LSE over each, it leaves those over the union in dst and lse. The order of
// merges does not matter, and zeros with an LSE of -Inf stand for no keys.
func Merge[T Float](dst Tensor[T], lse []float64, other Tensor[T], otherLSE []float64) error {
	if err := cmp.Or(dst.check("dst"), other.checkShape("other", dst.Heads, dst.Tokens, dst.Width)); err != nil {
		return err
	}
	rows := dst.Heads * dst.Tokens
	if err := cmp.Or(
		check.Len(pkg, "lse", len(lse), rows), checkLogWeights("lse", lse, rows),
		check.Len(pkg, "otherLSE", len(otherLSE), rows), checkLogWeights("otherLSE", otherLSE, rows),
		dst.checkFinite("dst"), other.checkFinite("other"), checkApart(dst, "other", other),
	); err != nil {
		return err
	}
	merge(dst, lse, other, otherLSE)
	return nil
}

func merge[T Float](dst Tensor[T], lse []float64, other Tensor[T], otherLSE []float64) {
	for i, theirs := range otherLSE {
		if math.IsInf(theirs, -1) {
			continue
		}
		row := dst.row(i/dst.Tokens, i%dst.Tokens)
		linalg.Scale(row, T(numeric.Sigmoid(lse[i]-theirs)), row)
		linalg.Axpy(T(numeric.Sigmoid(theirs-lse[i])), other.row(i/dst.Tokens, i%dst.Tokens), row)
		lse[i] = numeric.LogAdd(lse[i], theirs)
	}
}
