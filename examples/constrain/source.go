package main

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/quoin/quoin/examples/internal/llama"
	"github.com/quoin/quoin/examples/internal/table"
)

// A source is the bytes of each token, and perhaps a model that uses them.
type source struct {
	tokens    []string
	end       int
	model     *llama.Model
	tokenizer *llama.Tokenizer
}

func load(vocabPath, modelPath, tokenizerPath string) (source, error) {
	switch {
	case modelPath != "" && vocabPath != "":
		return source{}, errors.New("give -vocab or -model, not both")
	case modelPath != "":
		return loadModel(modelPath, cmp.Or(tokenizerPath, filepath.Join(filepath.Dir(modelPath), "tok512.bin")))
	case tokenizerPath != "":
		return source{}, errors.New("-tokenizer needs -model")
	case vocabPath != "":
		return readVocabulary(vocabPath)
	}
	var tokens []string
	for b := range 256 {
		tokens = append(tokens, string([]byte{byte(b)}))
	}
	return withEnd(append(tokens, `{"`, `":`, `",`, `"}`, "true", "false", "null", "name", "yes", "no", " sure", "20", "26")), nil
}

// withEnd adds an end id to a vocabulary that has none.
func withEnd(tokens []string) source { return source{tokens: append(tokens, ""), end: len(tokens)} }

func readVocabulary(path string) (source, error) {
	t, err := table.Read(path)
	if err != nil {
		return source{}, err
	}
	tokens, err := t.Strings("token_base64")
	if err != nil {
		return source{}, err
	}
	for row, cell := range tokens {
		decoded, err := base64.StdEncoding.DecodeString(cell)
		if err != nil {
			return source{}, t.Errorf(row, "%q is not base64", cell)
		}
		tokens[row] = string(decoded)
	}
	return withEnd(tokens), nil
}

func loadModel(modelPath, tokenizerPath string) (source, error) {
	model, err := llama.Load(modelPath)
	if err != nil {
		return source{}, err
	}
	tokenizer, err := llama.LoadTokenizer(tokenizerPath)
	if err != nil {
		return source{}, err
	}
	if len(tokenizer.Pieces) != model.Vocabulary {
		return source{}, fmt.Errorf("%s has %d tokens, and %s wants %d", tokenizerPath, len(tokenizer.Pieces), modelPath, model.Vocabulary)
	}
	return source{tokenizer.Pieces, llama.EndToken, model, tokenizer}, nil
}

// prompt encodes a prefix. The tokenizer starts every text with a space of its own.
func (s source) prompt(prefix string) []int {
	if prefix == "" {
		return []int{llama.StartToken}
	}
	return s.tokenizer.Encode(strings.TrimPrefix(prefix, " "))
}
