package llama

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

// The ids below firstByte stand for no text.
const (
	StartToken = 1
	EndToken   = 2
	firstByte  = 3
)

// A Tokenizer is the byte-pair encoding that goes with a model.
type Tokenizer struct {
	// Pieces holds the bytes of each token. Those that stand for no text are empty.
	Pieces []string

	scores []float32
	ids    map[string]int
}

// LoadTokenizer reads a tokenizer in the format of llama2.c.
func LoadTokenizer(path string) (*Tokenizer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{ids: map[string]int{}}
	for data = data[min(4, len(data)):]; len(data) >= 8; {
		score, length := math.Float32frombits(binary.LittleEndian.Uint32(data)), binary.LittleEndian.Uint32(data[4:])
		if uint64(length) > uint64(len(data)-8) {
			break
		}
		piece := string(data[8:][:length])
		switch id := len(t.Pieces); {
		case id < firstByte:
			piece = ""
		case id < firstByte+256:
			piece = string([]byte{byte(id - firstByte)})
		default:
			t.ids[piece] = id
		}
		t.Pieces, t.scores, data = append(t.Pieces, piece), append(t.scores, score), data[8+length:]
	}
	if len(data) > 0 || len(t.Pieces) < firstByte+256 {
		return nil, fmt.Errorf("%s: not a llama2.c tokenizer: it breaks off after %d tokens", path, len(t.Pieces))
	}
	return t, nil
}

// Encode returns the start token and then those of the text. It takes quadratic
// time, which suits prompts.
func (t *Tokenizer) Encode(text string) []int {
	var tokens []int
	for _, character := range " " + text {
		if id, ok := t.ids[string(character)]; ok {
			tokens = append(tokens, id)
			continue
		}
		for _, b := range []byte(string(character)) {
			tokens = append(tokens, firstByte+int(b))
		}
	}
	for {
		at, joined := -1, 0
		for i := range len(tokens) - 1 {
			if id, ok := t.ids[t.Pieces[tokens[i]]+t.Pieces[tokens[i+1]]]; ok && (at < 0 || t.scores[id] > t.scores[joined]) {
				at, joined = i, id
			}
		}
		if at < 0 {
			return slices.Insert(tokens, 0, StartToken)
		}
		tokens = slices.Replace(tokens, at, at+2, joined)
	}
}

// Decode undoes Encode. It skips ids that it does not know.
func (t *Tokenizer) Decode(tokens []int) string {
	var text strings.Builder
	for _, token := range tokens {
		if 0 <= token && token < len(t.Pieces) {
			text.WriteString(t.Pieces[token])
		}
	}
	return strings.TrimPrefix(text.String(), " ")
}
