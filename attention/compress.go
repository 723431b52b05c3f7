package attention

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// CoresetOptions describe the pairs to compress and the queries to expect. Pass
// the same ones to the methods of the resulting [Coreset].
type CoresetOptions[T Float] struct {
	// Method is how pairs are chosen. The default is Refit.
	Method Method

	// Scale multiplies each inner product. Nil means 1/√width.
	Scale *float64

	// LogWeights weigh the input, one for each key, so that a coreset can be
	// compressed again. Keys at -Inf are dropped.
	LogWeights []float64

	// Probes are example queries, from any number of heads. The coreset is fitted
	// to them, which on real models is far better than fitting to QueryNorm. Give
	// a few hundred or more, and several times the size.
	Probes Tensor[T]

	// OutsideLSE, laid out as [head][probe], is each probe's LSE over the keys
	// that will share its softmax but are not being compressed. A probe that
	// mostly attends elsewhere then counts for less.
	OutsideLSE []float64

	// QueryNorm bounds the norm of the queries. Without Probes the coreset is
	// fitted to all such queries, and a [Certificate] always speaks of them.
	// Nil means the largest norm of a probe, or without probes of a key.
	QueryNorm *float64

	// Protect lists the keys to keep exactly. They count toward the size. Without
	// Probes, protect the newest keys of a causal model.
	Protect []int

	// MaxSize, if positive, limits the size that [CompressWithin] may return.
	MaxSize int

	// Level is the coverage that [Coreset.Validate] aims at. 0 means 0.95.
	Level float64

	// Src drives Uniform and [Coreset.WorstQuery]. Nil means a fresh source.
	Src rand.Source

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far the call has come.
	Progress func(quoin.Progress)
}

const (
	// onePieceKeys is where a fit with no probes, which is quadratic, gives way
	// to merge and reduce.
	onePieceKeys = 1 << 14

	// maxWorkspace limits the numbers in the working arrays of one call.
	maxWorkspace = 1 << 28
)

// Compress replaces one head's keys and values by at most size weighted pairs
// that give nearly the same attention output.
//
// It minimizes the mean squared error of the output, either over the probes or
// over a ball of queries, by greedy orthogonal least squares with weights that
// stay positive. The method is deterministic, and is our own: Liberty, Andoni and
// Kleiner (arXiv:2605.05602) prove that small coresets exist, but their size
// bound is not claimed for it. The evidence is what [Coreset.Certify] and
// [Coreset.Validate] measure.
//
// With n keys and r probes, time is O(n·size·(size+r)) and memory O(n·(size+r)),
// limited to 2²⁸ numbers. Without probes time is O(n²), so above 16,384 keys
// Refit and Subset go through a [CoresetStream]. The result may be a little
// smaller than size. If size is at least n, it is a copy of the input.
// If opts is nil, defaults are used.
func Compress[T Float](ctx context.Context, k, v Tensor[T], size int, opts *CoresetOptions[T]) (*Coreset[T], error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	input, o, err := prepare(k, v, opts)
	if err != nil {
		return nil, err
	}
	if err := check.AtLeast(pkg, "size", size, 1); err != nil {
		return nil, err
	}
	return newBuilder(input, o).build(ctx, size)
}

// CompressWithin returns a small coreset whose output is within tolerance of
// the true one, in Euclidean norm, for every query up to opts.QueryNorm. The
// coreset carries the [Certificate] that proves it.
//
// Sizes double from 16 until one is certified, and are then bisected to 2%. The
// bound is not monotone in the size, so a smaller coreset may exist. If nothing
// smaller can be certified, the result is the input itself. If opts.MaxSize
// forbids that, CompressWithin returns the best coreset it met together with an
// error that wraps [quoin.ErrNotConverged]. Time is O(n²) for each size tried.
// If opts is nil, defaults are used.
func CompressWithin[T Float](ctx context.Context, k, v Tensor[T], tolerance float64, opts *CoresetOptions[T]) (*Coreset[T], error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	input, o, err := prepare(k, v, opts)
	if err != nil {
		return nil, err
	}
	if err := check.Positive(pkg, "tolerance", tolerance); err != nil {
		return nil, err
	}
	if o.Method == Halving {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Method is halving, which cannot give every size")
	}
	b := newBuilder(input, o)
	b.onePiece = true
	judge, err := newCertifier(input, o)
	if err != nil {
		return nil, err
	}
	var best *Coreset[T]
	certified := func(size int) (bool, error) {
		c, err := b.build(ctx, size)
		if err != nil {
			return false, err
		}
		if c.Certificate, err = judge.certify(ctx, c); err != nil {
			return false, err
		}
		if best == nil || c.Certificate.Bound <= max(tolerance, best.Certificate.Bound) {
			best = c
		}
		return c.Certificate.Bound <= tolerance, nil
	}

	limit := min(cmp.Or(o.MaxSize, math.MaxInt), len(b.protected)+len(b.free))
	failed, size := max(len(b.protected)-1, 0), min(len(b.protected)+16, limit)
	for {
		ok, err := certified(size)
		if err != nil {
			return nil, err
		}
		if ok {
			break
		}
		if size == limit {
			return best, check.Errorf(pkg, quoin.ErrNotConverged, "the best bound within MaxSize %d is %.3g, want <= %g",
				limit, best.Certificate.Bound, tolerance)
		}
		failed, size = size, min(2*size, limit)
	}
	for size-failed > max(size/50, 1) {
		middle := (failed + size) / 2
		ok, err := certified(middle)
		switch {
		case err != nil:
			return nil, err
		case ok:
			size = middle
		default:
			failed = middle
		}
	}
	return best, nil
}

// prepare checks what the coreset functions share, and fills in the defaults.
func prepare[T Float](k, v Tensor[T], opts *CoresetOptions[T]) (*Coreset[T], *CoresetOptions[T], error) {
	o := option.OrZero(opts)
	if err := cmp.Or(k.checkShape("k", 1, k.Tokens, k.Width), checkPairs(k, v), check.NotEmpty(pkg, "k", k.Tokens)); err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(o.check(k), k.checkFinite("k"), v.checkFinite("v")); err != nil {
		return nil, nil, err
	}
	input := viewPairs(k, v, o.LogWeights, 0)
	if len(input.weighted()) == 0 {
		return nil, nil, check.Errorf(pkg, quoin.ErrOutOfRange, "LogWeights are all -Inf, want a key of positive weight")
	}
	o.Scale = new(scaleOr(o.Scale, k.Width))
	if o.QueryNorm == nil {
		o.QueryNorm = new(largestNorm(k))
		if !o.Probes.unset() {
			o.QueryNorm = new(largestNorm(o.Probes))
		}
	}
	return input, &o, nil
}

func (o *CoresetOptions[T]) check(k Tensor[T]) error {
	if !o.Probes.unset() {
		if err := cmp.Or(o.Probes.checkShape("Probes", o.Probes.Heads, o.Probes.Tokens, k.Width), check.NotEmpty(pkg, "Probes", o.Probes.Tokens)); err != nil {
			return err
		}
	}
	if err := cmp.Or(
		checkEnum("Method", o.Method, ObservationWindow), checkScale(o.Scale), checkQueryNorm(o.QueryNorm),
		checkLogWeights("LogWeights", o.LogWeights, k.Tokens),
		o.Probes.checkFinite("Probes"), checkLogWeights("OutsideLSE", o.OutsideLSE, o.Probes.Heads*o.Probes.Tokens),
		check.Each(pkg, "Protect", o.Protect, func(pkg, name string, i int) error { return check.Within(pkg, name, i, 0, k.Tokens-1) }),
		check.NonNegative(pkg, "MaxSize", o.MaxSize), check.NonNegative(pkg, "Workers", o.Workers),
		check.Between(pkg, "Level", cmp.Or(o.Level, defaultLevel), 0, 1),
	); err != nil {
		return err
	}
	switch equal := o.Method == Herding || o.Method == Halving; {
	case o.Method >= SinkRecent:
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Method is %v, which runs only in a CompressedCache", o.Method)
	case o.Method == TopAttention && o.Probes.unset():
		return check.Errorf(pkg, quoin.ErrShape, "Method is %v, which needs Probes", o.Method)
	case equal && !o.Probes.unset():
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Method is %v, which takes no Probes", o.Method)
	case equal && o.LogWeights != nil && slices.Min(o.LogWeights) != slices.Max(o.LogWeights):
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Method is %v, which needs equal LogWeights", o.Method)
	}
	return nil
}

func checkQueryNorm(norm *float64) error {
	if norm == nil {
		return nil
	}
	return check.NonNegative(pkg, "QueryNorm", *norm)
}

func largestNorm[T Float](x Tensor[T]) float64 { return largestRowNorm(pooled(x)) }

// weighted lists the entries of positive weight.
func (c *Coreset[T]) weighted() []int {
	return slices.DeleteFunc(sequence(0, c.len()), func(i int) bool { return math.IsInf(c.LogWeights[i], -1) })
}
