package attention

import (
	"math"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// Float is the element type of a [Tensor].
type Float interface{ float32 | float64 }

// A Tensor views a slice in place as heads × tokens × width. The row of head h
// and token t is the Width elements from Data[h*HeadStride+t*TokenStride], and
// no two rows overlap. A matrix is a Tensor with one head.
//
// Making a view never fails. A view that does not fit its data is reported by
// the function that receives it. Like a slice, a Tensor may be read by many
// goroutines while none writes to it.
type Tensor[T Float] struct {
	Heads, Tokens, Width    int
	HeadStride, TokenStride int
	Data                    []T
}

// HeadsFirst views data laid out as [heads][tokens][width]. If data is nil, it
// allocates zeros, up to 2³¹−1 of them.
func HeadsFirst[T Float](heads, tokens, width int, data []T) Tensor[T] {
	return Tensor[T]{heads, tokens, width, tokens * width, width, orZeros(data, heads, tokens, width)}
}

// TokensFirst is [HeadsFirst] for data laid out as [tokens][heads][width], which
// is how a projection leaves it. The sizes come in the order of the layout.
func TokensFirst[T Float](tokens, heads, width int, data []T) Tensor[T] {
	return Tensor[T]{heads, tokens, width, width, heads * width, orZeros(data, heads, tokens, width)}
}

func orZeros[T Float](data []T, heads, tokens, width int) []T {
	if data != nil || min(heads, tokens, width) < 0 || check.Limit(pkg, "", math.MaxInt32, heads, tokens, width) != nil {
		return data
	}
	return make([]T, heads*tokens*width)
}

// Row returns the elements of one head and token, in place, or nil if x has no such row.
func (x Tensor[T]) Row(head, token int) []T {
	if head < 0 || head >= x.Heads || token < 0 || token >= x.Tokens || !x.fits() {
		return nil
	}
	return x.row(head, token)
}

// Head views one head of x.
func (x Tensor[T]) Head(head int) Tensor[T] {
	if head < 0 || head >= x.Heads || !x.fits() {
		return Tensor[T]{Heads: -1}
	}
	return x.heads(head, head+1)
}

// Slice views the tokens [from, to) of every head.
func (x Tensor[T]) Slice(from, to int) Tensor[T] {
	if from < 0 || to < from || to > x.Tokens || !x.fits() {
		return Tensor[T]{Heads: x.Heads, Tokens: -1, Width: x.Width}
	}
	x.Tokens, x.Data = to-from, x.Data[min(from*x.TokenStride, len(x.Data)):]
	return x
}

func (x Tensor[T]) heads(from, to int) Tensor[T] {
	x.Heads, x.Data = to-from, x.Data[min(from*x.HeadStride, len(x.Data)):]
	return x
}

func (x Tensor[T]) row(head, token int) []T {
	return x.Data[head*x.HeadStride+token*x.TokenStride:][:x.Width:x.Width]
}

func (x Tensor[T]) matrix(head int) linalg.Matrix[T] {
	return linalg.Matrix[T]{Rows: x.Tokens, Cols: x.Width, RowStride: x.TokenStride, ColStride: 1, Data: x.heads(head, head+1).Data}
}

func tensorOf[T Float](m linalg.Matrix[T]) Tensor[T] {
	return Tensor[T]{1, m.Rows, m.Cols, 0, m.RowStride, m.Data}
}

// unset reports whether x is the zero Tensor, which an optional setting reads as absent.
func (x Tensor[T]) unset() bool {
	return x.Heads == 0 && x.Tokens == 0 && x.Width == 0 && x.Data == nil
}

// fits reports whether x has a valid shape whose rows lie apart within its data.
func (x Tensor[T]) fits() bool {
	if x.Heads < 1 || x.Width < 1 || x.Tokens < 0 || x.HeadStride < 0 || x.TokenStride < 0 {
		return false
	}
	if x.Tokens == 0 {
		return x.Heads <= maxEmptySize && x.Width <= maxEmptySize
	}
	axes := [2]struct{ count, stride int }{{x.Tokens, x.TokenStride}, {x.Heads, x.HeadStride}}
	if x.HeadStride < x.TokenStride {
		axes[0], axes[1] = axes[1], axes[0]
	}
	extent := x.Width
	for _, axis := range axes {
		if axis.count > 1 && (axis.stride < extent || axis.count-1 > (len(x.Data)-extent)/axis.stride) {
			return false
		}
		extent += (axis.count - 1) * axis.stride
	}
	return extent <= len(x.Data)
}

// maxEmptySize bounds the sizes of a tensor with no tokens, which its data cannot.
const maxEmptySize = 1 << 15

// copyTensor copies src to dst, which has the same shape.
func copyTensor[To, From Float](dst Tensor[To], src Tensor[From]) {
	for h := range src.Heads {
		for t := range src.Tokens {
			convert(dst.row(h, t), src.row(h, t))
		}
	}
}

// widen returns a float64 copy of x, heads first.
func widen[T Float](x Tensor[T]) Tensor[float64] {
	wide := HeadsFirst(x.Heads, x.Tokens, x.Width, make([]float64, x.Heads*x.Tokens*x.Width))
	copyTensor(wide, x)
	return wide
}
