package sampling

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quoin/quoin/internal/check"
)

const (
	maxTokenBytes      = 1 << 12
	maxVocabularyBytes = 1 << 24
)

// A Vocabulary holds the bytes of a model's tokens, and compiles constraints on
// them. It is safe for concurrent use.
type Vocabulary struct {
	tokens  []string
	ends    []int
	trie    []trieNode // in preorder, without the root
	twins   [][2]int32 // a token in the trie, and another with the same bytes
	longest int
}

type trieNode struct {
	end   int32 // the first node after this one's subtree
	token int32 // if none ends here, a spare bit past the end of a mask
	depth uint16
	label byte
}

// NewVocabulary takes the bytes of each token, by id, and the ids that end a
// text, whose bytes are ignored. Tokens need not be whole UTF-8 characters. Give
// other special tokens as empty strings, which no constraint allows.
//
// The limits are 2²² tokens, 4,096 bytes in one and 16 MiB in all.
func NewVocabulary(tokens []string, ends ...int) (*Vocabulary, error) {
	if err := cmp.Or(check.NotEmpty(pkg, "tokens", len(tokens)), check.Limit(pkg, "tokens", maxTokens, len(tokens))); err != nil {
		return nil, err
	}
	v, size := &Vocabulary{ends: slices.Clone(ends)}, 0
	for id, token := range tokens {
		if len(token) > maxTokenBytes {
			return nil, check.Limit(pkg, fmt.Sprintf("the length of tokens[%d]", id), maxTokenBytes, len(token))
		}
		size, v.longest = size+len(token), max(v.longest, len(token))
		if err := check.Limit(pkg, "the length of the tokens together", maxVocabularyBytes, size); err != nil {
			return nil, err
		}
	}
	v.tokens = slices.Clone(tokens)
	for _, id := range ends {
		if err := check.Within(pkg, "an end id", id, 0, len(tokens)-1); err != nil {
			return nil, err
		}
		v.tokens[id] = ""
	}
	v.buildTrie()
	return v, nil
}

// Len returns the number of tokens.
func (v *Vocabulary) Len() int {
	if v == nil {
		return 0
	}
	return len(v.tokens)
}

func (v *Vocabulary) maskWords() int { return (len(v.tokens) + 63) / 64 }

// buildTrie inserts the tokens in sorted order, which is preorder.
func (v *Vocabulary) buildTrie() {
	ids := make([]int32, 0, len(v.tokens))
	for id, token := range v.tokens {
		if token != "" {
			ids = append(ids, int32(id))
		}
	}
	slices.SortFunc(ids, func(a, b int32) int { return cmp.Compare(v.tokens[a], v.tokens[b]) })

	var path []int // the nodes of the previous token
	closeTo := func(depth int) {
		for _, node := range path[depth:] {
			v.trie[node].end = int32(len(v.trie))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		token, shared := v.tokens[id], 0
		for shared < min(len(path), len(token)) && v.trie[path[shared]].label == token[shared] {
			shared++
		}
		if shared == len(token) {
			v.twins = append(v.twins, [2]int32{v.trie[len(v.trie)-1].token, id})
			continue
		}
		closeTo(shared)
		for depth := shared; depth < len(token); depth++ {
			path = append(path, len(v.trie))
			v.trie = append(v.trie, trieNode{token: int32(64 * v.maskWords()), depth: uint16(depth), label: token[depth]})
		}
		v.trie[len(v.trie)-1].token = id
	}
	closeTo(0)
}
