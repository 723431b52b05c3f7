package attention

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Layout says which numbers of a [QuantizedCache] share an offset and a step,
// and what is done to them first. None is best for every model:
// [QuantizedCache.ChooseLayout] measures them.
type Layout int

// Values are grouped within a token in every layout.
const (
	// KeysPerChannel groups each channel of the keys over 32 tokens, which suits
	// channels that differ in size. The unfinished block stays exact.
	KeysPerChannel Layout = iota

	// PerToken groups consecutive channels of one token.
	PerToken

	// Centered is PerToken after taking out the mean of the first 64 tokens,
	// which stay exact until all have come.
	Centered

	// Rotated is PerToken after a random rotation, which spreads outlying channels.
	Rotated

	// CenteredRotated does both.
	CenteredRotated
)

// String returns a name such as "per_token".
func (l Layout) String() string {
	return option.Name(l, "keys_per_channel", "per_token", "centered", "rotated", "centered_rotated")
}

func (l Layout) centered() bool { return l == Centered || l == CenteredRotated }
func (l Layout) rotated() bool  { return l == Rotated || l == CenteredRotated }

// ChooseLayout sets c.Layout to the one that attends best on a sample, with c's
// other settings. It returns the error of each: the Frobenius norm of the change
// in a head's output, with no mask, relative to that output and averaged over
// heads. Call it before the first step.
func (c *QuantizedCache[T]) ChooseLayout(ctx context.Context, q, k, v Tensor[T]) (map[Layout]float64, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.check(), checkInputs(q, k, v), check.NotEmpty(pkg, "q", q.Tokens), check.NotEmpty(pkg, "k", k.Tokens)); err != nil {
		return nil, err
	}
	if c.Seen() > 0 {
		return nil, errChanged("Layout")
	}
	exact, quantized := HeadsFirst[T](q.Heads, q.Tokens, v.Width, nil), HeadsFirst[T](q.Heads, q.Tokens, v.Width, nil)
	if err := cmp.Or(q.checkBounded("q"), Exact(ctx, exact, q, k, v, &ExactOptions{Scale: c.Scale, Workers: c.Workers})); err != nil {
		return nil, err
	}
	errors, best := map[Layout]float64{}, KeysPerChannel
	for layout := range CenteredRotated + 1 {
		trial := *c
		trial.Layout = layout
		if err := trial.Append(ctx, k, v); err != nil {
			return nil, err
		}
		if err := trial.attend(ctx, quantized, q, false); err != nil {
			return nil, err
		}
		if errors[layout] = relativeError(quantized, exact); errors[layout] < errors[best] {
			best = layout
		}
		option.Report(c.Progress, "layouts", int(layout)+1, int(CenteredRotated)+1)
	}
	c.Layout = best
	return errors, nil
}

// relativeError is absolute for a head whose exact output is all zeros.
func relativeError[T Float](approximate, exact Tensor[T]) float64 {
	var sum float64
	for h := range exact.Heads {
		truth := widen(exact.Head(h)).Data
		sum += floats.Distance(widen(approximate.Head(h)).Data, truth, 2) / cmp.Or(floats.Norm(truth, 2), 1)
	}
	return sum / float64(exact.Heads)
}
