package attention

import (
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// A builder makes coresets of one input, and keeps what the next size can reuse.
//
// With true probabilities p_i and output o, a subset that multiplies the weight
// of pair i by x_i is off by Σ (x_i − 1) p_i (v_i − o) / Σ x_i p_i. So all methods
// minimize (x − 1)ᵀ G (x − 1), where G is a Gram matrix of the terms
// p_i [v_i − o; 1], whose last coordinate keeps the denominator right:
//
//	centered.go   centers the keys and values, which leaves the problem unchanged
//	probe.go      defines G by example queries
//	ball.go       defines G by a bound on the queries' norm
//	greedy.go     chooses the pairs and their weights
//	equal.go      chooses pairs of equal weight
//
// G is never formed. Only its diagonal, its row sums and a few columns are.
type builder[T Float] struct {
	input           *Coreset[T]
	opts            *CoresetOptions[T] // with Scale and QueryNorm set
	protected, free []int              // entries of input
	onePiece        bool               // never go through a stream

	pairs    *centered // the free entries
	gram     *gram
	greedy   *greedy
	shuffled []int
}

func newBuilder[T Float](input *Coreset[T], opts *CoresetOptions[T]) *builder[T] {
	b := &builder[T]{input: input, opts: opts}
	isProtected := make([]bool, input.len())
	for _, i := range opts.Protect {
		isProtected[i] = true
	}
	for _, i := range input.weighted() {
		if isProtected[i] {
			b.protected = append(b.protected, i)
		} else {
			b.free = append(b.free, i)
		}
	}
	return b
}

func (b *builder[T]) build(ctx context.Context, size int) (*Coreset[T], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	kept := b.input.subset(b.protected)
	switch room := size - len(b.protected); {
	case room < 0:
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Protect lists %d keys, want at most the size, %d", len(b.protected), size)
	case room == 0:
		return kept, nil
	case room >= len(b.free):
		return b.input.subset(b.input.weighted()), nil
	default:
		reduced, err := b.reduce(ctx, room)
		if err != nil {
			return nil, err
		}
		return union(kept, reduced), nil
	}
}

// reduce compresses the free entries.
func (b *builder[T]) reduce(ctx context.Context, size int) (*Coreset[T], error) {
	o, count := b.opts, len(b.free)
	if o.Method == Uniform {
		if b.shuffled == nil {
			b.shuffled = parallel.NewSeed(o.Src).Stream(0).Perm(count)
		}
		return b.equalWeights(b.shuffled[:size]), nil
	}
	if o.Method <= Subset && o.Probes.unset() && count > max(onePieceKeys, streamFanIn*size) && !b.onePiece {
		return reduceAsStream(ctx, b.input.subset(b.free), size, o)
	}
	if err := b.checkSize(size); err != nil {
		return nil, err
	}
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	switch o.Method {
	case TopAttention:
		return b.input.subset(pick(b.free, topIndices(b.gram.kernel.(*probeKernel).attention(), size))), nil
	case Herding, Halving:
		choose := herd
		if o.Method == Halving {
			choose = halve
		}
		chosen, err := choose(ctx, b.gram, size, o.Progress)
		if err != nil {
			return nil, err
		}
		return b.equalWeights(chosen), nil
	}
	return b.fit(ctx, size)
}

func (b *builder[T]) checkSize(size int) error {
	o, count := b.opts, len(b.free)
	if ratio := count / size; o.Method == Halving && (count%size != 0 || ratio&(ratio-1) != 0) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "halving cannot take %d keys to %d, want a ratio that is a power of two", count, size)
	}
	perKey := 2 * o.Probes.Heads * o.Probes.Tokens
	if o.Method <= Subset {
		perKey += size
	}
	return check.Limit(pkg, "keys × (size + 2 × probes)", maxWorkspace, count, perKey)
}

func (b *builder[T]) start(ctx context.Context) (err error) {
	if b.gram != nil {
		return nil
	}
	o := b.opts
	if b.pairs, err = center(b.input.subset(b.free).wideMemory()); err != nil {
		return err
	}
	loop := parallel.Loop{Workers: o.Workers, Stage: "kernel", Progress: o.Progress}
	if o.Probes.unset() {
		b.gram, err = newBallGram(ctx, b.pairs, math.Abs(*o.Scale)**o.QueryNorm, loop)
		return err
	}
	probes := pooled(o.Probes)
	outside := make([]float64, probes.Rows)
	protected := b.input.subset(b.protected).wideMemory()
	unused := HeadsFirst[float64](1, probes.Rows, protected.values.Cols, nil)
	if err := attend(ctx, unused, tensorOf(probes), protected, *o.Scale, outside, o.Workers); err != nil {
		return err
	}
	for t, lse := range o.OutsideLSE {
		outside[t] = numeric.LogAdd(outside[t], lse)
	}
	if o.Method == TopAttention {
		linalg.Fill(outside, math.Inf(-1)) // every probe counts alike
	}
	linalg.Scale(probes.Data, *o.Scale, probes.Data)
	b.gram, err = newProbeGram(ctx, b.pairs, probes, outside, loop)
	return err
}

// equalWeights keeps the chosen free entries, each standing for an equal share.
func (b *builder[T]) equalWeights(chosen []int) *Coreset[T] {
	c := b.input.subset(pick(b.free, slices.Sorted(slices.Values(chosen))))
	for j := range c.LogWeights {
		c.LogWeights[j] += math.Log(float64(len(b.free)) / float64(len(chosen)))
	}
	return c
}

func (b *builder[T]) fit(ctx context.Context, size int) (*Coreset[T], error) {
	if b.greedy == nil {
		b.greedy = newGreedy(b.gram)
	}
	if err := b.greedy.extend(ctx, size, b.opts.Progress); err != nil {
		return nil, err
	}
	chosen, multipliers, err := b.greedy.solve(ctx, size)
	if err != nil {
		return nil, err
	}
	c := b.input.subset(pick(b.free, chosen))
	logShares := pick(b.pairs.logShares, chosen)
	for j, x := range multipliers {
		logShares[j] += math.Log(x)
	}
	var excess float64
	if b.opts.Probes.unset() {
		excess = linalg.LogSumExp(logShares) // the ball kernel keeps the total weight
	}
	for j, x := range multipliers {
		c.LogWeights[j] += math.Log(x) - excess
		logShares[j] -= excess
	}
	if b.opts.Method == Subset {
		return c, nil
	}
	changes, err := b.gram.refit(ctx, chosen, logShares)
	if err != nil {
		return nil, err
	}
	for j := range chosen {
		value := c.Values.row(0, j)
		for i, change := range changes.Row(j) {
			value[i] = T(float64(value[i]) + b.pairs.valueUnit*change)
		}
	}
	if !linalg.AllFinite(c.Values.Data) {
		return nil, check.Errorf(pkg, quoin.ErrNotFinite, "the refitted values overflow %T", T(0))
	}
	return c, nil
}
