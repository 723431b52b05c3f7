package sampling

import (
	"iter"
	"math/bits"
)

// A Mask is a set of allowed tokens: token i is bit i%64 of word i/64. Tokens
// past its last word are not allowed, so a tokenizer's mask also serves a model
// whose logits are padded. Any number of goroutines may read a Mask.
type Mask []uint64

// Allows reports whether the token is in the set.
func (m Mask) Allows(token int) bool {
	return token >= 0 && token/64 < len(m) && m[token/64]>>(token%64)&1 == 1
}

// Count returns the size of the set.
func (m Mask) Count() int {
	count := 0
	for _, word := range m {
		count += bits.OnesCount64(word)
	}
	return count
}

// Tokens yields the members of the set in rising order.
func (m Mask) Tokens() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range m {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (m Mask) add(token int32) { m[token>>6] |= 1 << (token & 63) }
