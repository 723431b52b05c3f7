package reward

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/parallel"
	"github.com/quoin/quoin/internal/testenv"
)

// single is a few roundings of a float32, in which weights are kept.
const single = 1e-6

// The reference includes that "1 2" has two tokens.
func TestTextReference(t *testing.T) {
	cases := testenv.JSON[liftReference](t, "testdata/statelift.json").Text
	var texts []string
	for _, c := range cases {
		texts = append(texts, c.Text)
		same(t, "the tokens", fmt.Sprintf("%q", slices.Collect(tokenizer{}.tokens(c.Text))), fmt.Sprintf("%q", c.Tokens))
	}
	counts := must(countTerms(t.Context(), texts, parallel.Loop{}))
	for i, c := range cases {
		same(t, "the buckets", fmt.Sprint(slices.Sorted(slices.Values(counts[i].columns))), fmt.Sprint(c.Buckets))
	}
	corpus := must(weighTerms(t.Context(), counts, slices.Repeat([]float64{1}, len(texts)), 1))
	match := corpus.newMatcher()
	for i, state := range cases {
		for j, action := range cases {
			var wantCosine, wantCoverage float64
			for k, bucket := range action.Buckets {
				if at, found := slices.BinarySearch(state.Buckets, bucket); found {
					wantCosine += action.Weights[k] * state.Weights[at]
					wantCoverage += action.Weights[k] * action.Weights[k]
				}
			}
			cosine, coverage := match(i, j)
			near(t, "a cosine", cosine, wantCosine, single)
			near(t, "a coverage", coverage, wantCoverage, single)
		}
	}
}

// With fewer texts than components, the scores keep every distance between TF-IDF rows.
func TestTextComponentsKeepDistances(t *testing.T) {
	steps := &Steps{States: []string{"a b c", "a b c", "c d", ""}, Actions: []string{"a b c", "b b e", "f", "c d a"}}
	e := must(encodeText(t.Context(), steps, parallel.Loop{}))
	match, rows, mean := e.newMatcher(), slices.Concat(e.states, e.actions), make([]float64, e.scores.Cols)
	same(t, "the rank", e.scores.Cols, 5)
	product := func(i, j int) float64 {
		cosine, _ := match(i, j)
		return cosine
	}
	for _, i := range rows {
		floats.Add(mean, e.scores.Row(i))
		for _, j := range rows {
			near(t, "a squared distance", math.Pow(floats.Distance(e.scores.Row(i), e.scores.Row(j), 2), 2), product(i, i)+product(j, j)-2*product(i, j), single)
		}
	}
	near(t, "the scores' mean", floats.Norm(mean, 2), 0, 1e-10)
}

func TestScriptsWithoutSpaces(t *testing.T) {
	same(t, "the tokens", slices.Collect(tokenizer{true}.tokens("我要2个GPU。ok")), []string{"我", "要", "2", "个", "gpu", "。", "ok"})
	// A step is good if it is about the topic of its state. No clause ever recurs.
	for script, first := range map[string]rune{"Han": '一', "Hiragana": 'あ', "Thai": 'ก'} {
		rng := seeded(1)
		letters := func(count int) (text string) {
			for range count {
				text += string(first + rng.Int32N(44))
			}
			return text
		}
		var steps Steps
		for i := range 300 {
			topics := []string{letters(4), letters(4)}
			steps.add(fmt.Sprint(i/3), letters(4)+topics[1]+letters(4), letters(2)+topics[i%2]+letters(2), float64(i%2))
		}
		if lift := must(StateLift(t.Context(), steps, untested())).Lift; lift.Lower < 0.5 {
			t.Errorf("%s: the lift is %v", script, lift)
		}
	}
}

func TestStepBuilders(t *testing.T) {
	all := []Trajectory{
		{"p", "c", []string{"1", "2", "3"}, []float64{1, 1, 0}},
		{"lone", "", []string{"z"}, []float64{1}},
		{"q", "", []string{"x", "y", "w"}, []float64{0, 1, 0}},
	}
	same(t, "the states", must(ObservedSteps(all, 0)).States, []string{"c", "c\n1", "c\n1\n2", "", "", "x", "x\ny"})
	same(t, "the windows", must(ObservedSteps(all, 2)).States, []string{"c", "c\n1", "1\n2", "", "", "x", "x\ny"})
	same(t, "the constructed steps", must(ConstructedSteps(all)), Steps{
		IDs: strings.Split("ppppppqqqq", ""), Labels: slices.Repeat([]float64{1, 0}, 5), Constructed: true,
		States: strings.Split("cx1y2xxcy1", ""), Actions: strings.Split("112233yyww", ""),
	})
}

func FuzzTokens(f *testing.F) {
	for _, text := range []string{"", "I need 2, ok?", "需要水和食物 🙂", "a\xff\xfeb İ"} {
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, byCharacter bool) {
		tokens := slices.Collect(tokenizer{byCharacter}.tokens(text))
		if got, want := strings.Join(tokens, ""), strings.Join(strings.Fields(strings.ToLower(text)), ""); got != want || slices.Contains(tokens, "") {
			t.Errorf("%q has the tokens %q", text, tokens)
		}
	})
}
