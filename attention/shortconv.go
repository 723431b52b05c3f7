package attention

import (
	"cmp"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

// A ShortConv is the causal, depthwise convolution that linear-attention models
// apply to q, k or v. A channel is one coordinate of one head, heads outermost.
// It is plain data, and is not safe for concurrent use.
type ShortConv[T Float] struct {
	// Weights are laid out as [channel][tap]. The last tap multiplies the current token.
	Weights []T

	// Taps is the number of tokens that an output depends on. 0 means 4.
	Taps int

	// Bias, if not nil, is added to each channel.
	Bias []T

	// SiLU applies x/(1 + exp(−x)) to the result.
	SiLU bool

	// History holds the last Taps−1 inputs as [channel][tap], oldest first. Nil
	// stands for zeros, as at the start of a sequence. Step updates it in place.
	History []T
}

// Step convolves the next tokens x into dst, which may be x itself. Tokens that
// padding marks, if it is not nil, give 0 and are not remembered. Rows, weights
// and history must each have a norm of at most 10¹². A failed call changes nothing.
func (c *ShortConv[T]) Step(dst, x Tensor[T], padding []bool) error {
	if err := c.check(dst, x, padding); err != nil {
		return err
	}
	taps := cmp.Or(c.Taps, 4)
	if c.History == nil {
		c.History = make([]T, x.Heads*x.Width*(taps-1))
	}
	for t := range x.Tokens {
		for h := range x.Heads {
			out := dst.row(h, t)
			if padding != nil && padding[t] {
				clear(out)
				continue
			}
			for i, input := range x.row(h, t) {
				out[i] = c.advance(h*x.Width+i, taps, input)
			}
		}
	}
	return nil
}

func (c *ShortConv[T]) advance(channel, taps int, input T) T {
	weights, history := c.Weights[channel*taps:][:taps], c.History[channel*(taps-1):][:taps-1]
	sum := weights[taps-1] * input
	for tap := taps - 2; tap >= 0; tap-- {
		sum += weights[tap] * history[tap]
		history[tap], input = input, history[tap]
	}
	if c.Bias != nil {
		sum += c.Bias[channel]
	}
	if c.SiLU {
		sum *= T(numeric.Sigmoid(float64(sum)))
	}
	return sum
}

func (c *ShortConv[T]) check(dst, x Tensor[T], padding []bool) error {
	if c == nil {
		return check.NotNil(pkg, "convolution", c)
	}
	taps, channels := cmp.Or(c.Taps, 4), x.Heads*x.Width
	if err := cmp.Or(x.check("x"), dst.checkShape("dst", x.Heads, x.Tokens, x.Width), checkOptional("padding", padding, x.Tokens),
		check.Within(pkg, "Taps", taps, 1, max(len(c.Weights), 4)), check.Limit(pkg, "channels × Taps", maxWorkspace, max(channels, 0), max(taps, 0)),
		check.Len(pkg, "Weights", len(c.Weights), channels*taps), checkOptional("Bias", c.Bias, channels),
		checkOptional("History", c.History, channels*(taps-1)),
		checkBoundedVector("Weights", c.Weights, maxNorm), checkBoundedVector("Bias", c.Bias, maxNorm),
		checkBoundedVector("History", c.History, 1e5*maxNorm), // many rows' worth
	); err != nil {
		return err
	}
	for t := range x.Tokens {
		for h := 0; h < x.Heads && (padding == nil || !padding[t]); h++ {
			if err := checkBoundedRow("x", h, t, x.row(h, t)); err != nil {
				return err
			}
		}
	}
	return nil
}
