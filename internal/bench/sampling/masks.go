package main

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/sampling"
)

// masks times every mask along JSON documents, starting from an empty cache.
func masks(r *bench.Run) error {
	if !r.Wants("masks") {
		return nil
	}
	if os.Getenv("QUOIN_DATA") == "" {
		r.Report("masks", "skipped: they need QUOIN_DATA")
		return nil
	}
	tokens, err := readTokens(filepath.Join(os.Getenv("QUOIN_DATA"), "sampling", "cl100k_vocab.csv"))
	if err != nil {
		return err
	}
	greedy, _, _, err := timeSampler(r, zipfLogits(len(tokens), 1.5), chains[0])
	if err != nil {
		return err
	}
	r.Report("masks: a greedy scan", "%s", bench.Duration(greedy))
	vocabulary, err := sampling.NewVocabulary(append(tokens, ""), len(tokens))
	if err != nil {
		return err
	}
	grammar, grammarErr := vocabulary.Grammar(sampling.JSONGrammar)
	pattern, err := vocabulary.Regexp(`[^\\]*`)
	if err = cmp.Or(err, grammarErr); err != nil {
		return err
	}

	ids, rng := map[string]int{}, rand.New(rand.NewPCG(1, 2))
	for id, token := range tokens {
		ids[token] = id
	}
	mask := make(sampling.Mask, len(tokens))
	for _, stage := range []struct {
		name      string
		documents int
	}{{"first document", 1}, {"next 100 documents", 100}} {
		var times []float64
		for range stage.documents {
			text, err := json.MarshalIndent(randomObject(rng, 4), "", " ")
			if err != nil {
				return err
			}
			for cursor, rest := grammar.Start(), string(text); rest != ""; {
				start := time.Now()
				mask, err = cursor.Mask(mask)
				times = append(times, time.Since(start).Seconds())
				token := longestToken(ids, rest)
				if err = cmp.Or(err, cursor.Accept(ids[token])); err != nil {
					return err
				}
				rest = rest[len(token):]
			}
		}
		slices.Sort(times)
		median, high, worst := times[len(times)/2], times[len(times)*9/10], times[len(times)-1]
		r.Report("masks: JSON, "+stage.name, "median %s\t%.2f greedy scans\t90%% within %s\tworst %s\t%d masks",
			bench.Duration(median), median/greedy, bench.Duration(high), bench.Duration(worst), len(times))
	}

	cursor, start := pattern.Start(), time.Now()
	mask, err = cursor.Mask(mask)
	first := time.Since(start).Seconds()
	allocations := testing.AllocsPerRun(100, func() { mask, _ = cursor.Mask(mask) })
	r.Report("masks: a pattern that allows nearly all", "first %s\t%.0f allocations on a repeat", bench.Duration(first), allocations)
	return err
}

func readTokens(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var tokens []string
	for _, line := range strings.Fields(strings.TrimPrefix(string(data), "token_base64")) {
		token, err := base64.StdEncoding.DecodeString(line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		tokens = append(tokens, string(token))
	}
	return tokens, nil
}

func longestToken(ids map[string]int, text string) string {
	for length := min(len(text), 32); length > 1; length-- {
		if _, found := ids[text[:length]]; found {
			return text[:length]
		}
	}
	return text[:1]
}

var words = strings.Fields(`name id value price café items "quoted" address created the of user 東京 status`)

func randomObject(rng *rand.Rand, depth int) map[string]json.RawMessage {
	object := map[string]json.RawMessage{}
	for range 3 + rng.IntN(4) {
		object[words[rng.IntN(len(words))]] = randomValue(rng, depth)
	}
	return object
}

// randomValue ignores the errors of json.Marshal, which these types cannot cause.
func randomValue(rng *rand.Rand, depth int) (text json.RawMessage) {
	switch kind := rng.IntN(3 + 2*min(depth, 1)); kind {
	case 0:
		text, _ = json.Marshal(strings.Join(words[rng.IntN(len(words)):], " "))
	case 1:
		text, _ = json.Marshal(float64(rng.IntN(1e6)) / 100)
	case 2:
		text, _ = json.Marshal(rng.IntN(2) == 0)
	case 3:
		text, _ = json.Marshal(randomObject(rng, depth-1))
	default:
		text, _ = json.Marshal([]json.RawMessage{randomValue(rng, depth-1), randomValue(rng, depth-1)})
	}
	return text
}
