// Package heads gives the attention examples their tensors, from files or generated.
package heads

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/array"
	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/internal/check"
)

// Read reads heads × tokens × width, or one head as tokens × width.
func Read(path string) (*array.Array, error) {
	a, err := table.ReadArray(path)
	if err != nil {
		return nil, err
	}
	if len(a.Shape) != 2 && len(a.Shape) != 3 {
		return nil, fmt.Errorf("%s: the array has shape %v, want heads × tokens × width or tokens × width", path, a.Shape)
	}
	x := View[float64](a)
	if i := slices.IndexFunc(x.Data, func(x float64) bool { return !check.IsFinite(x) }); i >= 0 {
		return nil, fmt.Errorf("%s: head %d, row %d holds %v, want a finite number", path, i/x.Width/x.Tokens, i/x.Width%x.Tokens, x.Data[i])
	}
	return a, nil
}

// View returns what [Read] found as a tensor, converted if it is of another type.
func View[T attention.Float](a *array.Array) attention.Tensor[T] {
	shape := append([]int{1}, a.Shape...)[len(a.Shape)-2:]
	return attention.HeadsFirst(shape[0], shape[1], shape[2], array.Values[T](a))
}

// Generate returns the queries, keys and values of tokens that each belong to one
// of a few topics, so that attention has something to find.
func Generate(rng *rand.Rand, heads, tokens, width int) (q, k, v *array.Array) {
	const topics, scatter = 12, 0.4
	centers, topicOf := make([]float64, heads*topics*width), make([]int, tokens)
	for t := range topicOf {
		topicOf[t] = rng.IntN(topics)
	}
	draw := func() *array.Array {
		for i := range centers {
			centers[i] = rng.NormFloat64()
		}
		a := &array.Array{Shape: []int{heads, tokens, width}, Single: make([]float32, heads*tokens*width)}
		for i := range a.Single {
			head, token := i/width/tokens, i/width%tokens
			a.Single[i] = float32(centers[(head*topics+topicOf[token])*width+i%width] + scatter*rng.NormFloat64())
		}
		return a
	}
	return draw(), draw(), draw()
}
