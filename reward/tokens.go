package reward

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	bucketBits = 20

	fnvOffset = 14695981039346656037
	fnvPrime  = 1099511628211
)

// unspacedScripts are written without spaces between words.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

func isUnspaced(r rune) bool { return r >= 0x0E00 && unicode.In(r, unspacedScripts...) }

// hasUnspacedPhrase reports whether text has four characters of an unspaced
// script in a row, which is longer than most of their words.
func hasUnspacedPhrase(text string) bool {
	run := 0
	for _, r := range text {
		if !isUnspaced(r) {
			run = 0
		} else if run++; run == 4 {
			return true
		}
	}
	return false
}

// A tokenizer cuts text into runs of letters and numbers, and other single characters.
type tokenizer struct {
	// byCharacter makes a token of each character of an unspaced script, where a
	// run would be a clause that never recurs. Pairs of tokens then stand for
	// words. It is set for all texts or for none, so that their terms match.
	byCharacter bool
}

func (t tokenizer) joins(r rune) bool {
	if r < utf8.RuneSelf {
		return 'a' <= r && r <= 'z' || '0' <= r && r <= '9'
	}
	return (unicode.IsLetter(r) || unicode.IsNumber(r)) && (!t.byCharacter || !isUnspaced(r))
}

func (t tokenizer) tokens(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		text := strings.ToLower(text)
		begin, inRun := -1, false
		for i, r := range text {
			joins := t.joins(r)
			if joins && inRun {
				continue
			}
			if begin >= 0 && !yield(text[begin:i]) {
				return
			}
			if begin, inRun = i, joins; unicode.IsSpace(r) {
				begin = -1
			}
		}
		if begin >= 0 {
			yield(text[begin:])
		}
	}
}

// appendBuckets appends the bucket of each token, and of each pair of neighbors joined by a space.
func (t tokenizer) appendBuckets(buckets []int32, text string) []int32 {
	var previous uint64
	first := true
	for token := range t.tokens(text) {
		alone := extendHash(fnvOffset, token)
		if buckets = append(buckets, bucketOf(alone)); !first {
			buckets = append(buckets, bucketOf(extendHash(extendHash(previous, " "), token)))
		}
		previous, first = alone, false
	}
	return buckets
}

// extendHash continues a 64-bit FNV-1a hash, which hash/fnv cannot do from a value.
func extendHash(hash uint64, text string) uint64 {
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * fnvPrime
	}
	return hash
}

func bucketOf(hash uint64) int32 { return int32((hash ^ hash>>32) & (1<<bucketBits - 1)) }
