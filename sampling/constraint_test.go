package sampling

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

// byteVocabulary has the 256 bytes, then the words, then an end id.
func byteVocabulary(words ...string) *Vocabulary {
	var tokens []string
	for b := range 256 {
		tokens = append(tokens, string([]byte{byte(b)}))
	}
	return must(NewVocabulary(slices.Concat(tokens, words, []string{"<end>"}), 256+len(words)))
}

func realVocabulary(t *testing.T) *Vocabulary {
	var tokens []string
	for _, row := range readRows(t, "cl100k_vocab.csv") {
		tokens = append(tokens, string(must(base64.StdEncoding.DecodeString(row[0]))))
	}
	return must(NewVocabulary(append(tokens, ""), len(tokens)))
}

var jsonWords = []string{`{"`, `":`, `",`, `"}`, `"]`, `"}]`, `},{"`, `]]`, `[[`, `true`, `null`, `ull,`, `12`, `.5e`, `\u00`, `ab`, `a`, "", "é", "\xa9\""}

func TestRegexpMasksMatchReference(t *testing.T) {
	type reference struct {
		Cases []struct {
			Pattern string
			Prefix  string `json:"prefix_hex"`
			Allowed int
			Sum     int64 `json:"id_sum"`
			First   []int `json:"first_ids"`
			End     bool  `json:"end_allowed"`
		}
	}
	v := realVocabulary(t)
	for _, c := range testenv.JSON[reference](t, "testdata/regex_masks.json").Cases {
		cursor := must(v.Regexp(c.Pattern)).Start()
		noError(t, cursor.AcceptText(string(must(hex.DecodeString(c.Prefix)))))
		mask := must(cursor.Mask(nil))
		ids, sum := slices.DeleteFunc(slices.Collect(mask.Tokens()), func(id int) bool { return id == v.Len()-1 }), int64(0)
		for _, id := range ids {
			sum += int64(id)
		}
		if len(ids) != c.Allowed || sum != c.Sum || !slices.Equal(ids[:len(c.First)], c.First) || mask.Allows(v.Len()-1) != c.End || cursor.Complete() != c.End {
			t.Errorf("%+v: %d tokens that sum to %d", c, len(ids), sum)
		}
		testenv.NoAllocs(t, func() { mask = must(cursor.Mask(mask)) })
	}
}

// randomWalk takes allowed tokens, with a taste for those in favorites.
func randomWalk(c *Constraint, rng *rand.Rand, favorites []int, visit func(*Cursor, Mask)) (text string, ended bool) {
	cursor := c.Start()
	var mask Mask
	for step := 0; step < 60 && !cursor.Ended(); step++ {
		if mask = must(cursor.Mask(mask)); visit != nil {
			visit(cursor, mask)
		}
		token := -1
		for try := 0; try < 8 && !mask.Allows(token); try++ {
			token = favorites[rng.IntN(len(favorites))]
		}
		for word := rng.IntN(len(mask)); !mask.Allows(token); word = (word + 1) % len(mask) {
			turn := rng.IntN(64)
			token = 64*word + (turn+bits.TrailingZeros64(bits.RotateLeft64(mask[word], -turn)))%64
		}
		if err := cursor.Accept(token); err != nil {
			panic(err)
		}
	}
	text, _ = cursor.Text()
	return text, cursor.Ended()
}

func punctuation(v *Vocabulary) (ids []int) {
	for id, token := range v.tokens {
		if len(token) <= 2 && strings.Trim(token, `{}[]":,01`) == "" && (token != "" || slices.Contains(v.ends, id)) {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestRandomWalksAreValid(t *testing.T) {
	t.Run("bytes", func(t *testing.T) { checkWalks(t, byteVocabulary(jsonWords...), 300) })
	t.Run("real", func(t *testing.T) { skipIfShort(t); checkWalks(t, realVocabulary(t), 10000) })
}

func checkWalks(t *testing.T, v *Vocabulary, walks int) {
	const pattern = `(?i)^(k[é😀-🙏]{1,3}|"[^"\\]*"|\d+(\.\d+)?)(, \pL)?$`
	favorites := punctuation(v)
	for c, valid := range map[*Constraint]func([]byte) bool{must(v.Grammar(JSONGrammar)): json.Valid, must(v.Regexp(pattern)): regexp.MustCompile(pattern).Match} {
		var group sync.WaitGroup
		for worker := range 2 {
			group.Go(func() {
				rng := seeded(uint64(worker))
				for finished := 0; finished < walks/2; {
					if text, ended := randomWalk(c, rng, favorites, nil); ended {
						if finished++; !valid([]byte(text)) || !utf8.ValidString(text) {
							t.Errorf("%q is not valid", text)
							return
						}
					}
				}
			})
		}
		group.Wait()
	}
}

// The masks come from the trie and the local masks, and Accept from neither.
func TestMasksAgreeWithAccept(t *testing.T) {
	v, rng := byteVocabulary(append([]string{"1+", "))", "(1", "1)+(", "aab", "ba", "abba"}, jsonWords...)...), seeded(6)
	for _, grammar := range []string{
		JSONGrammar, `s ::= s "+" t | t  t ::= "1"+ | "(" s ")"`, `s ::= "a" s "a" | "b" s "b" | ""`,
		`s ::= s s | "a" | e  e ::= e e | "b"?`, `a ::= b "a" | "1"  b ::= a "b" | c  c ::= "a" c | ""`,
	} {
		c := must(v.Grammar(grammar))
		for range 4 {
			randomWalk(c, rng, punctuation(v), func(cursor *Cursor, mask Mask) {
				if rng.IntN(10) == 0 {
					c.automaton.empty()
				}
				for token := range v.Len() {
					accepted := cursor.Accept(token) == nil
					if accepted != mask.Allows(token) {
						t.Fatalf("%s: after %q, token %q is accepted: %v", grammar, cursor.text, v.tokens[token], accepted)
					} else if accepted {
						noError(t, cursor.Rollback(1))
					}
				}
			})
		}
	}
}

func recognizes(c *Constraint, text string) bool {
	cursor := c.Start()
	return cursor.AcceptText(text) == nil && cursor.Complete()
}

// Random grammars are held against the least fixed point of their short strings.
func TestGrammarsEqualEnumeration(t *testing.T) {
	v, rng := byteVocabulary(), seeded(7)
	const longest = 5
	texts := []string{""}
	for i := 0; len(texts[i]) < longest; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b")
	}
	for range 300 {
		symbols, source := []string{"x", "y", "z", `"a"`, `"b"`}, ""
		derived := map[string]map[string]bool{"x": {}, "y": {}, "z": {}, `"a"`: {"a": true}, `"b"`: {"b": true}}
		var rules [][]string
		for _, name := range symbols[:3] {
			var choices []string
			for range 1 + rng.IntN(3) {
				rule := []string{name}
				for range rng.IntN(4) {
					rule = append(rule, symbols[rng.IntN(5)])
				}
				rules, choices = append(rules, rule), append(choices, strings.Join(rule[1:], " "))
			}
			source += name + " ::= " + strings.Join(choices, " | ") + "\n"
		}
		var derives func(body []string, text string) bool
		derives = func(body []string, text string) bool {
			for cut := 0; len(body) > 0 && cut <= len(text); cut++ {
				if derived[body[0]][text[:cut]] && derives(body[1:], text[cut:]) {
					return true
				}
			}
			return len(body) == 0 && text == ""
		}
		for _, text := range texts {
			for range 3 {
				for _, rule := range rules {
					derived[rule[0]][text] = derived[rule[0]][text] || derives(rule[1:], text)
				}
			}
		}
		c, err := v.Grammar(source)
		for _, text := range texts {
			if got := err == nil && recognizes(c, text); got != derived["x"][text] {
				t.Fatalf("%s recognizes %q: %v (%v)", source, text, got, err)
			}
		}
	}
}

func TestRegularGrammarHasTheSameMasks(t *testing.T) {
	v := byteVocabulary(jsonWords...)
	grammar := must(v.Grammar(`n = "-"? ("0" | [1-9] d) f; d = [0-9] d | ""; f = f [0-9] | "." [0-9] | 'e'{0}`))
	pattern := must(v.Regexp(`-?(0|[1-9][0-9]*)(\.[0-9]+)?[0-9]*`))
	for seed := range uint64(30) {
		randomWalk(pattern, seeded(seed), punctuation(v), func(cursor *Cursor, want Mask) {
			other := grammar.Start()
			if noError(t, other.AcceptText(string(cursor.text))); !slices.Equal(must(other.Mask(nil)), want) {
				t.Fatalf("the masks differ after %q", cursor.text)
			}
		})
	}
}

func TestEveryTokenizationIsAccepted(t *testing.T) {
	v := byteVocabulary(jsonWords...)
	var follow func(cursor *Cursor, rest string) int
	follow = func(cursor *Cursor, rest string) (ways int) {
		if rest == "" && cursor.Accept(v.Len()-1) == nil {
			return 1
		}
		for id, token := range v.tokens {
			if token != "" && strings.HasPrefix(rest, token) {
				next := cursor.Clone()
				if !must(cursor.Mask(nil)).Allows(id) || next.Accept(id) != nil {
					t.Fatalf("%q is refused before %q", token, rest)
				}
				ways += follow(next, rest[len(token):])
			}
		}
		return ways
	}
	if ways := follow(must(v.Grammar(JSONGrammar)).Start(), `[[{"ab":"é"}],null]`); ways < 100 {
		t.Errorf("only %d tokenizations ended", ways)
	}
}

func TestClassesAreExactUTF8(t *testing.T) {
	v, rng := byteVocabulary(), seeded(8)
	edges := []rune{0, 0x7f, 0x7ff, 0x1000, 0xd7ff, 0xe000, 0xffff, 0x40000, 0x10ffff}
	near := func() rune { return min(max(edges[rng.IntN(len(edges))]+rng.Int32N(200)-100, 0), utf8.MaxRune) }
	for range 100 {
		a, b := near(), near()
		c, err := v.Regexp(fmt.Sprintf(`[\x{%x}-\x{%x}]`, min(a, b), max(a, b)))
		for range 200 {
			if r := near(); utf8.ValidRune(r) && (err == nil && recognizes(c, string(r))) != (min(a, b) <= r && r <= max(a, b)) {
				t.Fatalf("%x to %x is wrong about %x", a, b, r)
			}
		}
	}
	for _, invalid := range []string{"\xc0\x80", "\xe0\x9f", "\xed\xa0", "\xf4\x90", "\x80"} {
		wantError(t, must(v.Regexp(`(?s).*`)).Start().AcceptText(invalid), quoin.ErrInfeasible, "not allowed")
	}
	cursor := must(v.Regexp(`[😀-🙏]+`)).Start() // a peer could not spell this with bytes
	for _, b := range []byte("😨") {
		if !must(cursor.Mask(nil)).Allows(int(b)) || cursor.Accept(int(b)) != nil {
			t.Fatalf("byte %X is refused", b)
		}
	}
}

func TestCursor(t *testing.T) {
	v := byteVocabulary()
	cursor := must(v.Regexp(`no|not sure|x[^\x00-\x{10ffff}]`)).Start()
	if forced := must(cursor.Forced()); forced != "no" {
		t.Errorf("Forced = %q", forced)
	}
	wantError(t, cursor.AcceptText("nx"), quoin.ErrInfeasible, "byte 1")
	wantError(t, cursor.Accept(256), quoin.ErrInfeasible, "special token")
	wantError(t, cursor.Accept(257), quoin.ErrOutOfRange, "token")
	noError(t, cursor.AcceptText("not"))
	wantError(t, errorOf(cursor.Text()), quoin.ErrNotConverged, "incomplete")
	noError(t, cursor.AcceptText(must(cursor.Forced())))
	noError(t, cursor.Accept(256))
	wantError(t, errorOf(cursor.Mask(nil)), quoin.ErrInfeasible, "ended")
	wantError(t, cursor.Rollback(4), quoin.ErrOutOfRange, "steps")
	if noError(t, cursor.Rollback(1)); must(cursor.Text()) != "not sure" || cursor.Ended() {
		t.Errorf("cursor = %+v", cursor)
	}
	wantError(t, errorOf(must(must(NewVocabulary([]string{"a"})).Regexp("b")).Start().Mask(nil)), quoin.ErrInfeasible, "no token")
	for _, zero := range []*Cursor{nil, (*Constraint)(nil).Start(), (*Cursor)(nil).Clone()} {
		for _, err := range []error{errorOf(zero.Mask(nil)), zero.Accept(0), zero.AcceptText(""), errorOf(zero.Text()), errorOf(zero.Forced()), zero.Rollback(0)} {
			wantError(t, err, quoin.ErrShape, "Start")
		}
	}
}

func TestConstraintBadInput(t *testing.T) {
	v := byteVocabulary()
	wantError(t, errorOf(NewVocabulary(nil)), quoin.ErrShape, "tokens")
	wantError(t, errorOf(NewVocabulary([]string{"a"}, 1)), quoin.ErrOutOfRange, "end id")
	wantError(t, errorOf(NewVocabulary([]string{strings.Repeat("a", 5000)})), quoin.ErrTooLarge, "tokens[0]")
	wantError(t, errorOf((*Vocabulary)(nil).Regexp("a")), quoin.ErrShape, "NewVocabulary")
	for _, pattern := range []string{`a\b`, `a^b`, `a$b`, `(^a)*`, `(`, "\xff"} {
		wantError(t, errorOf(v.Regexp(pattern)), quoin.ErrOutOfRange, "pattern")
	}
	wantError(t, errorOf(v.Regexp(`[\x{d800}-\x{dfff}]`)), quoin.ErrInfeasible, "empty")
	wantError(t, errorOf(v.Grammar(`a ::= a "x"`)), quoin.ErrInfeasible, "empty")
	for grammar, text := range map[string]string{
		"a ::= b\n\nb ::= c": `line 3: rule "c" is not defined`, "a ::= 'x'\na ::= 'y'": "line 2", "# nothing": "no rule", `a ::= "x`: "quote",
		`a ::= [x`: "closing ]", `a ::= ("x"`: "want )", `a ::= "x"{3,2}`: "backward", `a ::= "\q"`: "escape", `a ::= [z-a]`: "line 1", `a "x"`: "::=", `a ::= )`: "found",
	} {
		wantRefused(t, errorOf(v.Grammar(grammar)), text)
	}
}

func TestLimitsAreCheap(t *testing.T) {
	skipIfShort(t)
	v := byteVocabulary()
	for i, refuse := range []func() error{
		func() error { return errorOf(v.Regexp(strings.Repeat("a", maxSourceBytes+1))) },
		func() error { return errorOf(v.Regexp(strings.Repeat("(", 900) + strings.Repeat(")", 900))) },
		func() error { return errorOf(v.Regexp(strings.Repeat(`\pL`, 50000))) },
		func() error { return errorOf(v.Regexp(`\pL{1000}`)) },
		func() error { return errorOf(v.Grammar("a ::= " + strings.Repeat("(", 100000))) },
		func() error { return errorOf(v.Grammar(`a ::= "x"` + strings.Repeat("?", 100000))) },
		func() error { return errorOf(v.Grammar(`a ::= ""{99999}{99999}{99999999999999999999}`)) },
		func() error {
			return must(v.Grammar(`s ::= s s | "a"`)).Start().AcceptText(strings.Repeat("a", 100000))
		},
		func() error { return must(v.Grammar(JSONGrammar)).Start().AcceptText(strings.Repeat("[", 1<<20)) },
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		wantError(t, refuse(), quoin.ErrTooLarge, "")
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 256<<20 {
			t.Errorf("case %d allocated %d MiB", i, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

func TestCacheStaysBounded(t *testing.T) {
	skipIfShort(t)
	c, rng := must(byteVocabulary().Regexp(`[ab]*a[ab]{40}`)), seeded(9) // 2⁴¹ states
	cursor, most := c.Start(), 0
	for step := range 100000 {
		noError(t, cursor.Accept('a'+rng.IntN(2)))
		if most = max(most, c.automaton.bytes); step > 40 && cursor.Complete() != (cursor.text[step-40] == 'a') {
			t.Fatalf("step %d is wrong", step)
		}
	}
	if most > cacheBytes+4096 || most == c.automaton.bytes {
		t.Errorf("the cache reached %d bytes and ended at %d", most, c.automaton.bytes)
	}
}

func FuzzGrammar(f *testing.F) {
	for _, seed := range []string{JSONGrammar, `a = a a | 'x'{2,3} | ;`, `a ::= [^\]a-c]+ . # c`, `a ::= ("`, `a ::= [[:alpha:]\pL]`} {
		f.Add(seed)
	}
	v := byteVocabulary("xx", "ab")
	f.Fuzz(func(t *testing.T, source string) {
		c, err := v.Grammar(source)
		if err != nil {
			return
		}
		cursor := c.Start()
		for step := 0; step < 8 && !cursor.Ended(); step++ {
			mask, err := cursor.Mask(nil)
			if err == nil {
				err = cursor.Accept(slices.Collect(mask.Tokens())[step%mask.Count()])
			}
			if err != nil { // with every byte a token, there is no dead end
				wantError(t, err, quoin.ErrTooLarge, "")
				return
			}
		}
	})
}
