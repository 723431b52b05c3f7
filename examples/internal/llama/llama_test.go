package llama

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/testenv"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

// reference holds the outputs of a float64 pass in PyTorch.
type reference struct {
	Losses []float64         `json:"nll_per_story"`
	Logits map[int][]float32 `json:"story0_logits"`
	Greedy []int             `json:"greedy_from_bos"`
	Text   string            `json:"greedy_text"`
}

func TestRealModel(t *testing.T) {
	model := must(Load(testenv.Data(t, "attention", "stories260K.bin")))
	want := testenv.JSON[reference](t, "testdata/exact_stories260k.json")
	for i, story := range must(model.ReadStories(testenv.Data(t, "attention", "stories_eval.json"))) {
		rows := slices.Collect(slices.Chunk(must(model.Start(nil).Feed(t.Context(), story...)), model.Vocabulary))
		var loss float64
		for position, next := range story[1:] {
			loss += float64(linalg.LogSumExp(rows[position])-rows[position][next]) / float64(len(story)-1)
		}
		if !(math.Abs(loss-want.Losses[i]) <= 1e-4) {
			t.Errorf("story %d has loss %v, want %v", i, loss, want.Losses[i])
		}
		for position, logits := range want.Logits {
			if i == 0 && !slices.EqualFunc(rows[position], logits, func(a, b float32) bool { return max(a-b, b-a) <= 1e-3 }) {
				t.Errorf("the logits at %d differ", position)
			}
		}
	}

	sequence, tokens := model.Start(nil), []int{StartToken}
	for len(tokens) < len(want.Greedy) {
		logits := must(sequence.Feed(t.Context(), tokens[len(tokens)-1]))
		tokens = append(tokens, slices.Index(logits, slices.Max(logits)))
	}
	if got := must(LoadTokenizer(testenv.Data(t, "attention", "tok512.bin"))).Decode(tokens); got != want.Text {
		t.Errorf("greedy decoding gives %q, want %q", got, want.Text)
	}
}

func TestTokenizer(t *testing.T) {
	tokenizer := must(LoadTokenizer(testenv.Data(t, "attention", "tok512.bin")))
	story := testenv.JSON[struct {
		Stories []struct {
			Tokens []int
			Text   string
		}
	}](t, testenv.Data(t, "attention", "stories_eval.json")).Stories[0]
	if got := tokenizer.Encode(story.Text); !slices.Equal(got, story.Tokens) {
		t.Errorf("got %v, want %v", got, story.Tokens)
	}
	if text := "a 猫\n"; tokenizer.Decode(tokenizer.Encode(text)) != text {
		t.Errorf("%q does not come back", text)
	}
}

func FuzzLoad(f *testing.F) {
	header := []byte("\x02\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00")
	f.Add(append(header, make([]byte, 4*32)...))
	f.Add(header)
	f.Add(make([]byte, 4+8*300))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "file")
		must(0, os.WriteFile(path, data, 0o600))
		if model, err := Load(path); err == nil {
			if logits, err := model.Start(nil).Feed(t.Context(), 0); err == nil && len(logits) != model.Vocabulary {
				t.Errorf("got %d logits for %+v", len(logits), model.Config)
			}
		}
		if tokenizer, err := LoadTokenizer(path); err == nil && tokenizer.Decode(tokenizer.Encode("a b")) != "a b" {
			t.Error("text does not come back")
		}
	})
}
