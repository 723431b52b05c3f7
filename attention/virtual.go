package attention

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A VirtualLayer is virtual head attention, as PaddleFleet implements it: many
// query heads on very few KV heads, made from one small set of physical heads
// that every group shares, and mixed again after attention. It runs and exports
// such models. Any gain in quality comes from pretraining, and is not claimed here.
// Its methods are safe for concurrent use, each with its own cache.
type VirtualLayer[T Float] struct {
	// Physical is the layer without its mixing. Its Heads counts the virtual
	// heads, but its Query and QueryBias give only Heads/KVHeads physical ones.
	Physical Layer[T]

	// Premix has a matrix for each KV head, which takes a physical head to a
	// query. It comes before the norm and the rotation.
	Premix Tensor[T]

	// PostmixA and PostmixB are matrices with a row for each head and equal ranks.
	// The heads' outputs are mixed by I + A·Bᵀ.
	PostmixA, PostmixB Tensor[T]
}

// NewVirtualLayer returns a layer of the model's sizes, as at the start of
// training: the premix is nearly orthogonal, the postmix does nothing, and the
// projections are Gaussian with variance 1/rows. It is limited to 2²⁸ weights.
// A nil src means a fresh source.
func NewVirtualLayer[T Float](model Model, src rand.Source) (*VirtualLayer[T], error) {
	model.Virtual = true
	m, err := model.resolve()
	if err != nil {
		return nil, err
	}
	if weights := m.attentionWeights(); weights > maxWorkspace {
		return nil, check.Limit(pkg, "the layer's weights", maxWorkspace, int(min(weights, math.MaxInt32)))
	}
	rng := parallel.NewSeed(src).Stream(0)
	gaussian := func(heads, rows, cols int, deviation float64) Tensor[T] {
		x := HeadsFirst[T](heads, rows, cols, nil)
		for i := range x.Data {
			x.Data[i] = T(deviation * rng.NormFloat64())
		}
		return x
	}
	projection := func(rows, cols int) Tensor[T] { return gaussian(1, rows, cols, 1/math.Sqrt(float64(rows))) }
	l := &VirtualLayer[T]{
		Physical: Layer[T]{
			Heads: m.Heads, KVHeads: m.KVHeads, Query: projection(m.Width, m.Heads/m.KVHeads*m.PhysicalWidth),
			Key: projection(m.Width, m.KVHeads*m.HeadWidth), Value: projection(m.Width, m.KVHeads*m.ValueWidth),
			Output: projection(m.Heads*m.ValueWidth, m.Width),
		},
		Premix:   gaussian(m.KVHeads, m.PhysicalWidth, m.HeadWidth, 0.1/math.Sqrt(float64(m.HeadWidth))),
		PostmixA: HeadsFirst[T](1, m.Heads, m.PostmixRank, nil), PostmixB: gaussian(1, m.Heads, m.PostmixRank, 0.01),
	}
	for group := range m.KVHeads {
		premix := l.Premix.matrix(group)
		if premix.Rows != premix.Cols {
			orthogonalize(premix, math.Sqrt(float64(premix.Cols)/float64(premix.Rows)))
			continue
		}
		for i := range premix.Rows {
			premix.Row(i)[i]++
		}
	}
	return l, nil
}

// orthogonalize replaces m by gain times the semi-orthogonal matrix nearest to it.
func orthogonalize[T Float](m linalg.Matrix[T], gain float64) {
	var svd mat.SVD
	var left, right, nearest mat.Dense
	if svd.Factorize(mat.NewDense(m.Rows, m.Cols, widen(tensorOf(m)).Data), mat.SVDThin) {
		svd.UTo(&left)
		svd.VTo(&right)
		nearest.Mul(&left, right.T())
		nearest.Scale(gain, &nearest)
		copyTensor(tensorOf(m), tensorOf(linalg.FromDense(&nearest)))
	}
}

func (l *VirtualLayer[T]) check() error {
	if l == nil {
		return check.NotNil(pkg, "layer", l)
	}
	p := &l.Physical
	if err := cmp.Or(l.Premix.check("Premix"), p.check(func(int) int { return p.Heads / p.KVHeads * l.Premix.Tokens })); err != nil {
		return err
	}
	if err := cmp.Or(l.Premix.checkShape("Premix", p.KVHeads, l.Premix.Tokens, p.Key.Width/p.KVHeads),
		l.PostmixA.checkShape("PostmixA", 1, p.Heads, l.PostmixA.Width), l.PostmixB.checkShape("PostmixB", 1, p.Heads, l.PostmixA.Width)); err != nil {
		return err
	}
	return cmp.Or(l.PostmixA.checkBounded("PostmixA"), l.PostmixB.checkBounded("PostmixB"),
		check.Limit(pkg, "the postmix rank times the width of a value", maxWorkspace, l.PostmixA.Width, p.Output.Tokens/p.Heads))
}

// Forward is as for [Layer.Forward].
func (l *VirtualLayer[T]) Forward(ctx context.Context, dst, x Tensor[T], opts *ExactOptions) error {
	if err := check.Context(ctx, pkg); err != nil {
		return err
	}
	if l == nil {
		return l.check()
	}
	return layerCall[T]{layer: &l.Physical, virtual: l, opts: opts}.run(ctx, dst, x)
}

// Step is as for [Layer.Step].
func (l *VirtualLayer[T]) Step(ctx context.Context, dst, x Tensor[T], cache Cache[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), check.NotNil(pkg, "layer", l), check.NotNil(pkg, "cache", cache)); err != nil {
		return err
	}
	return layerCall[T]{layer: &l.Physical, virtual: l, cache: cache}.run(ctx, dst, x)
}

// premix makes the virtual heads of each row from its physical ones.
func (l *VirtualLayer[T]) premix(virtual, physical Tensor[T]) {
	for h := range virtual.Heads {
		linalg.Gemm(1, physical.matrix(h%physical.Heads), l.Premix.matrix(h/physical.Heads), 0, virtual.matrix(h), l.Physical.Workers)
	}
}

// postmix mixes the heads of a dense, tokens-first tensor.
func (l *VirtualLayer[T]) postmix(x Tensor[T], space *[]T) {
	reduced := reshape(space, l.PostmixA.Width, x.Width)
	for t := range x.Tokens {
		heads := linalg.RowMajor(x.Heads, x.Width, x.Data[t*x.TokenStride:])
		linalg.GemmInPlace(1, l.PostmixB.matrix(0).T(), heads, 0, reduced)
		linalg.GemmInPlace(1, l.PostmixA.matrix(0), reduced, 1, heads)
	}
}

// Fold returns a plain grouped-query layer with the same output, up to rounding,
// for engines that know no virtual heads. It takes more operations to run. Its
// Query, QueryBias and Output are new, and it shares the rest with l. The
// folded Query may have 2²⁸ weights. The folding is our own derivation.
func (l *VirtualLayer[T]) Fold() (*Layer[T], error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	p, folded := &l.Physical, l.Physical
	if err := cmp.Or(check.Limit(pkg, "the folded Query", maxWorkspace, p.Query.Tokens, p.Heads, l.Premix.Width),
		check.Limit(pkg, "the postmix rank times a head's part of Output", maxWorkspace, l.PostmixA.Width, p.Output.Tokens/p.Heads, p.Output.Width)); err != nil {
		return nil, err
	}
	foldQueries := func(rows Tensor[T]) Tensor[T] {
		physical := Tensor[T]{p.Heads / p.KVHeads, rows.Tokens, l.Premix.Tokens, l.Premix.Tokens, rows.TokenStride, rows.Data}
		virtual := TokensFirst[T](rows.Tokens, p.Heads, l.Premix.Width, nil)
		l.premix(virtual, physical)
		return tensorOf(joined(virtual))
	}
	if folded.Query = foldQueries(p.Query); p.QueryBias != nil {
		folded.QueryBias = foldQueries(HeadsFirst(1, 1, len(p.QueryBias), p.QueryBias)).Data
	}

	// With each head's block of Output as one row, the new blocks are (I + B·Aᵀ) times the old.
	folded.Output = HeadsFirst(1, p.Output.Tokens, p.Output.Width, make([]T, p.Output.Tokens*p.Output.Width))
	copyTensor(folded.Output, p.Output)
	blocks := linalg.RowMajor(p.Heads, len(folded.Output.Data)/p.Heads, folded.Output.Data)
	reduced := linalg.NewMatrix[T](l.PostmixA.Width, blocks.Cols)
	linalg.Gemm(1, l.PostmixA.matrix(0).T(), blocks, 0, reduced, p.Workers)
	linalg.Gemm(1, l.PostmixB.matrix(0), reduced, 1, blocks, p.Workers)
	if err := cmp.Or(folded.Query.checkFinite("the folded Query"), folded.Output.checkFinite("the folded Output"),
		check.Each(pkg, "the folded QueryBias", folded.QueryBias, check.Finite)); err != nil {
		return nil, err
	}
	return &folded, nil
}
