package llama

import (
	"encoding/json"
	"fmt"

	"github.com/quoin/quoin/examples/internal/table"
)

// ReadStories reads the token ids in a file such as {"stories": [{"tokens": [1, 403]}]}.
// Each story needs two tokens that the model knows, and is cut to its context.
func (m *Model) ReadStories(path string) ([][]int, error) {
	text, err := table.ReadText(path)
	if err != nil {
		return nil, err
	}
	var file struct{ Stories []struct{ Tokens []int } }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var stories [][]int
	for i, story := range file.Stories {
		tokens := story.Tokens[:min(len(story.Tokens), m.Context)]
		if len(tokens) < 2 {
			return nil, fmt.Errorf("%s: story %d has %d tokens, want at least 2", path, i, len(tokens))
		}
		for _, token := range tokens {
			if token < 0 || token >= m.Vocabulary {
				return nil, fmt.Errorf("%s: story %d has token %d, want 0 to %d", path, i, token, m.Vocabulary-1)
			}
		}
		stories = append(stories, tokens)
	}
	if len(stories) == 0 {
		return nil, fmt.Errorf(`%s: has no "stories"`, path)
	}
	return stories, nil
}
