package attention

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A Certificate bounds a coreset's error for every query up to a norm. It speaks
// of the coreset alone, not of its union with other keys, and holds up to float64
// rounding. The proof is our own and has had no outside review.
//
// The bound grows like exp(Rho). It is useful up to a Rho of about 3, weak at 4
// or 5, and trivial beyond. Heads of real models lie beyond, at 5 to over 200:
// use [Coreset.Validate] for those.
type Certificate struct {
	// Bound limits the Euclidean distance between the outputs from the coreset
	// and from all the pairs.
	Bound float64

	// QueryNorm is the norm up to which Bound holds.
	QueryNorm float64

	// Rho is the largest score that such a query can reach, with the keys centered.
	Rho float64

	// Trivial reports that Bound says only how far apart two values can lie.
	Trivial bool
}

func (c *Certificate) check() error {
	if c == nil {
		return nil
	}
	return cmp.Or(check.NonNegative(pkg, "the certificate's Bound", c.Bound),
		check.NonNegative(pkg, "the certificate's QueryNorm", c.QueryNorm), check.NonNegative(pkg, "the certificate's Rho", c.Rho))
}

// Certify bounds the error of c against the pairs k and v that it stands for,
// over all queries up to opts.QueryNorm. It holds for any coreset of them,
// however made. Time is O(n²). If opts is nil, defaults are used.
func (c *Coreset[T]) Certify(ctx context.Context, k, v Tensor[T], opts *CoresetOptions[T]) (*Certificate, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	input, o, err := c.prepare(k, v, opts)
	if err != nil {
		return nil, err
	}
	judge, err := newCertifier(input, o)
	if err != nil {
		return nil, err
	}
	return judge.certify(ctx, c)
}

// prepare also requires that c be a coreset of k.
func (c *Coreset[T]) prepare(k, v Tensor[T], opts *CoresetOptions[T]) (*Coreset[T], *CoresetOptions[T], error) {
	input, o, err := prepare(k, v, opts)
	if err = cmp.Or(err, c.check()); err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(check.NotEmpty(pkg, "coreset", c.len()), c.Values.checkShape("coreset Values", 1, c.len(), v.Width)); err != nil {
		return nil, nil, err
	}
	for j, i := range c.Indices {
		if i >= int64(k.Tokens) || !slices.Equal(c.Keys.row(0, j), k.row(0, int(i))) || math.IsInf(input.LogWeights[i], -1) {
			return nil, nil, check.Errorf(pkg, quoin.ErrOutOfRange, "key %d of the coreset is not key %d of k, with a positive weight", j, i)
		}
	}
	return input, o, nil
}

// A certifier judges coresets of one input.
//
// The error is (ΔN − o ΔZ)/Z′, where ΔN and ΔZ are the errors of the softmax's
// numerator and denominator, o is the true output and Z′ the coreset's
// denominator, all centered. Jensen's inequality bounds both denominators from
// below, and each of ΔN, ΔZ and o is a sum that [certifier.bounds] can bound.
type certifier[T Float] struct {
	input       *Coreset[T] // of positive weight
	pairs       *centered
	keys        linalg.Matrix[float64] // scaled into the unit ball
	queryNorm   float64
	rho         float64
	outputBound *float64 // the same for every coreset
	loop        parallel.Loop
}

func newCertifier[T Float](input *Coreset[T], o *CoresetOptions[T]) (*certifier[T], error) {
	input = input.subset(input.weighted())
	pairs, err := center(input.wideMemory())
	if err != nil {
		return nil, err
	}
	keys, radius := pairs.unitKeys()
	rho := math.Abs(*o.Scale) * *o.QueryNorm * radius
	if err := check.Finite(pkg, "Scale × QueryNorm × the radius of the keys", rho); err != nil {
		return nil, err
	}
	loop := parallel.Loop{Workers: o.Workers, Stage: "certify", Progress: o.Progress}
	return &certifier[T]{input: input, pairs: pairs, keys: keys, queryNorm: *o.QueryNorm, rho: rho, loop: loop}, nil
}

func (j *certifier[T]) certify(ctx context.Context, c *Coreset[T]) (*Certificate, error) {
	const largestRho = 300 // whose exponential can still be squared
	proof := &Certificate{QueryNorm: j.queryNorm, Rho: j.rho}
	values := widen(c.Values).matrix(0)
	if slices.Equal(c.LogWeights, j.input.LogWeights) && slices.Equal(values.Data, widen(j.input.Values).Data) {
		return proof, ctx.Err()
	}
	for i := range values.Rows {
		row := values.Row(i)
		for c, mean := range j.pairs.valueMean {
			row[c] = (row[c] - mean) / j.pairs.valueUnit
		}
	}
	largestValue := largestRowNorm(j.pairs.values)
	trivial, bound := largestValue+largestRowNorm(values), math.Inf(1)
	if j.rho <= largestRho {
		// Its columns are the terms of ΔZ, of ΔN and of o.
		n, width := j.keys.Rows, values.Cols
		terms, groups := linalg.NewMatrix[float64](n, 1+2*width), []int{0, 1, 1 + width, 1 + 2*width}
		for i, share := range j.pairs.shares {
			row := terms.Row(i)
			row[0] = -share
			linalg.Scale(row[1:1+width], -share, j.pairs.values.Row(i))
			copy(row[1+width:], row[1:])
		}
		shares := make([]float64, c.len())
		floats.Scale(1/linalg.ExpSum(shares, c.LogWeights, linalg.Max(c.LogWeights)), shares)
		for entry, index := range c.Indices {
			i, _ := slices.BinarySearch(j.input.Indices, index)
			terms.Row(i)[0] += shares[entry]
			linalg.Axpy(shares[entry], values.Row(entry), terms.Row(i)[1:1+width])
		}
		if j.outputBound != nil {
			terms, groups = terms.Slice(0, n, 0, 1+width), groups[:3]
		}
		bounds, drift, err := j.bounds(ctx, terms, groups)
		if err != nil {
			return nil, err
		}
		if j.outputBound == nil {
			j.outputBound = new(min(largestValue, bounds[2]))
		}
		bound = (bounds[1] + *j.outputBound*bounds[0]) * math.Exp(j.rho*drift)
	}
	if proof.Trivial = !(bound < trivial); proof.Trivial {
		bound = trivial
	}
	proof.Bound = bound * j.pairs.valueUnit
	return proof, cmp.Or(ctx.Err(), proof.check())
}

// bounds limits |Σ_i exp(s⟨q, k_i⟩) Y_i| over the ball, for each Y that is the
// columns of terms between two of groups. In the series of the exponential, the
// degrees 0, 1 and 2 are bounded by the operator norms of their moments. The rest
// is a positive semidefinite kernel, which Cauchy–Schwarz bounds.
//
// drift is the norm of the first moment of the first column.
func (j *certifier[T]) bounds(ctx context.Context, terms linalg.Matrix[float64], groups []int) (bounds []float64, drift float64, err error) {
	squares, tails, err := j.lowerProducts(ctx, terms)
	if err != nil {
		return nil, 0, err
	}
	ones := make([]float64, terms.Rows)
	linalg.Fill(ones, 1)
	for g := range len(groups) - 1 {
		columns := func(m linalg.Matrix[float64]) linalg.Matrix[float64] {
			return m.Slice(0, m.Rows, groups[g], groups[g+1])
		}
		y := columns(terms)
		sum, moment := make([]float64, y.Cols), linalg.NewMatrix[float64](j.keys.Cols, y.Cols)
		linalg.Gemv(sum, y.T(), ones)
		linalg.Gemm(1, j.keys.T(), y, 0, moment, 1)
		first := math.Sqrt(largestEigenvalue(moment, moment) / 2)
		second := math.Sqrt(largestEigenvalue(y, columns(squares)))
		rest := math.Sqrt(exponentialTail(j.rho, math.Exp(j.rho)) * largestEigenvalue(y, columns(tails)))
		bounds = append(bounds, floats.Norm(sum, 2)+j.rho*first+j.rho*j.rho/2*second+rest)
		if g == 0 {
			drift = first
		}
	}
	return bounds, drift, nil
}

// lowerProducts multiplies terms by half of each of two symmetric matrices: that
// of ⟨k_i, k_j⟩², and that of the exponential's tail at ρ⟨k_i, k_j⟩. The half is
// the tiles below the diagonal, and those on it times ½.
func (j *certifier[T]) lowerProducts(ctx context.Context, terms linalg.Matrix[float64]) (squares, tails linalg.Matrix[float64], err error) {
	n := terms.Rows
	squares, tails = linalg.NewMatrix[float64](n, terms.Cols), linalg.NewMatrix[float64](n, terms.Cols)
	strips, keysT := ceilDiv(n, pairTileRows), transposed(j.keys)
	return squares, tails, j.loop.Run(ctx, strips, func(_, item int) error {
		top := (strips - 1 - item) * pairTileRows // the longest first
		bottom := min(top+pairTileRows, n)
		var squareSpace, tailSpace []float64
		for left := 0; left <= top && ctx.Err() == nil; left += pairTileRows {
			right := min(left+pairTileRows, n)
			square, tail := reshape(&squareSpace, bottom-top, right-left), reshape(&tailSpace, bottom-top, right-left)
			linalg.Gemm(1, j.keys.RowRange(top, bottom), keysT.Slice(0, keysT.Rows, left, right), 0, square, 1)
			linalg.Scale(tail.Data, j.rho, square.Data)
			linalg.Exp(tail.Data, tail.Data)
			for i, product := range square.Data {
				tail.Data[i] = exponentialTail(j.rho*product, tail.Data[i])
			}
			linalg.Mul(square.Data, square.Data, square.Data)
			half := 1.0
			if left == top {
				half = 0.5
			}
			linalg.Gemm(half, square, terms.RowRange(left, right), 1, squares.RowRange(top, bottom), 1)
			linalg.Gemm(half, tail, terms.RowRange(left, right), 1, tails.RowRange(top, bottom), 1)
		}
		return ctx.Err()
	})
}

// exponentialTail returns exp(x) − 1 − x − x²/2, given exp(x). Near 0 that
// difference would cancel, so it sums the series.
func exponentialTail(x, exp float64) float64 {
	if math.Abs(x) >= 0.1 {
		return exp - 1 - x - x*x/2
	}
	return x * x * x * (1./6 + x*(1./24+x*(1./120+x*(1./720+x*(1./5040+x*(1./40320+x*(1./362880+x*(1./3628800+x/39916800))))))))
}

// largestEigenvalue returns that of aᵀb + bᵀa, or 0 if it is negative. It takes
// a full solver, since power iteration errs low and would make the bound unsound.
func largestEigenvalue(a, b linalg.Matrix[float64]) float64 {
	product := linalg.NewMatrix[float64](a.Cols, a.Cols)
	linalg.Gemm(1, a.T(), b, 0, product, 1)
	floats.Add(product.Data, transposed(product).Data)
	var eigen mat.EigenSym
	if !linalg.AllFinite(product.Data) || !eigen.Factorize(mat.NewSymDense(a.Cols, product.Data), false) {
		return math.Inf(1)
	}
	return max(floats.Max(eigen.Values(nil)), 0)
}
