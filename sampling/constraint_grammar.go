package sampling

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A grammar's rules are trees of package syntax with one more operator, a
// reference to the rule whose index is in Cap.
const opRule syntax.Op = 100

var (
	blankSyntax  = regexp.MustCompile(`^(\s|#.*)*`)
	nameSyntax   = regexp.MustCompile(`^[A-Za-z_][\w-]*`)
	defineSyntax = regexp.MustCompile(`^(::)?=`)
	classSyntax  = regexp.MustCompile(`^\[\^?\]?(\[:\^?[a-z]+:\]|\\.|[^\]\\\n])*\]`)
	repeatSyntax = regexp.MustCompile(`^([?*+]|\{ *\d+ *(, *\d* *)?\})`)
)

// A grammarParser descends recursively. Its first error empties the input, so
// that every level returns.
type grammarParser struct {
	source, rest string
	references   []reference
	err          error
}

type reference struct {
	node   *syntax.Regexp
	offset int
}

func parseGrammar(source string) (root *syntax.Regexp, rules []*syntax.Regexp, err error) {
	p := &grammarParser{source: source, rest: source}
	if !utf8.ValidString(source) {
		return nil, nil, check.Errorf(pkg, quoin.ErrOutOfRange, "the grammar is not valid UTF-8")
	}
	indices := map[string]int{}
	for p.skipBlanks(); p.rest != ""; p.skipBlanks() {
		name := p.take(nameSyntax)
		if _, again := indices[name]; again {
			p.failf(quoin.ErrOutOfRange, "rule %q is defined twice", name)
		}
		if name == "" || p.take(defineSyntax) == "" {
			p.failf(quoin.ErrOutOfRange, "found %.20q, want a rule's name and ::=", name+p.rest)
		}
		indices[name], rules = len(rules), append(rules, p.alternatives(0))
		p.takeByte(';')
	}
	for _, r := range p.references {
		var defined bool
		if r.node.Cap, defined = indices[r.node.Name]; !defined {
			p.rest = source[r.offset:]
			p.failf(quoin.ErrOutOfRange, "rule %q is not defined", r.node.Name)
		}
	}
	if len(rules) == 0 {
		p.failf(quoin.ErrShape, "there is no rule")
	}
	return &syntax.Regexp{Op: opRule, Cap: indices["root"]}, rules, p.err
}

func (p *grammarParser) offset() int { return len(p.source) - len(p.rest) }

func (p *grammarParser) where() string {
	return fmt.Sprint("grammar line ", 1+strings.Count(p.source[:p.offset()], "\n"))
}

func (p *grammarParser) failf(kind error, format string, args ...any) {
	if p.err == nil {
		p.err = check.Errorf(pkg, kind, "%s: %s", p.where(), fmt.Sprintf(format, args...))
	}
	p.rest = ""
}

// match looks no further than a token can reach, which keeps package regexp from
// clearing memory in proportion to the whole input.
func (p *grammarParser) match(token *regexp.Regexp) string {
	for reach := 32; ; reach *= 16 {
		found := token.FindString(p.rest[:min(reach, len(p.rest))])
		if len(found) < reach-utf8.UTFMax || reach >= len(p.rest) {
			return found
		}
	}
}

func (p *grammarParser) skipBlanks() { p.rest = p.rest[len(p.match(blankSyntax)):] }

func (p *grammarParser) take(token *regexp.Regexp) string {
	p.skipBlanks()
	found := p.match(token)
	p.rest = p.rest[len(found):]
	return found
}

func (p *grammarParser) takeByte(b byte) (found bool) {
	p.skipBlanks()
	p.rest, found = strings.CutPrefix(p.rest, string(rune(b)))
	return found
}

func (p *grammarParser) alternatives(depth int) *syntax.Regexp {
	if depth > maxNesting {
		p.failf(quoin.ErrTooLarge, "parentheses nest more than %d deep", maxNesting)
	}
	choice := &syntax.Regexp{Op: syntax.OpAlternate}
	for more := true; more; more = p.takeByte('|') {
		sequence := &syntax.Regexp{Op: syntax.OpConcat}
		for atom := p.atom(depth); atom != nil; atom = p.atom(depth) {
			sequence.Sub = append(sequence.Sub, p.repeats(atom))
		}
		choice.Sub = append(choice.Sub, sequence)
	}
	return choice
}

// atom returns nil at the end of a sequence.
func (p *grammarParser) atom(depth int) *syntax.Regexp {
	switch {
	case p.takeByte('('):
		group := p.alternatives(depth + 1)
		if !p.takeByte(')') {
			p.failf(quoin.ErrOutOfRange, "found %.20q, want )", p.rest)
		}
		return group
	case p.takeByte('.'):
		return &syntax.Regexp{Op: syntax.OpAnyChar}
	case p.takeByte('"'):
		return p.literal('"')
	case p.takeByte('\''):
		return p.literal('\'')
	case strings.HasPrefix(p.rest, "["):
		return p.class()
	}
	before, offset := p.rest, p.offset()
	name := p.take(nameSyntax)
	if name == "" || p.take(defineSyntax) != "" { // the next rule has begun
		p.rest = before
		return nil
	}
	node := &syntax.Regexp{Op: opRule, Name: name}
	p.references = append(p.references, reference{node, offset})
	return node
}

func (p *grammarParser) literal(quote byte) *syntax.Regexp {
	node := &syntax.Regexp{Op: syntax.OpLiteral}
	for p.rest != "" && p.rest[0] != '\n' {
		if p.rest[0] == quote {
			p.rest = p.rest[1:]
			return node
		}
		character, _, rest, err := strconv.UnquoteChar(p.rest, quote)
		if err != nil {
			p.failf(quoin.ErrOutOfRange, "bad escape at %.10q", p.rest)
			return nil
		}
		node.Rune, p.rest = append(node.Rune, character), rest
	}
	p.failf(quoin.ErrOutOfRange, "a literal has no closing quote")
	return nil
}

func (p *grammarParser) class() *syntax.Regexp {
	text := classSyntax.FindString(p.rest)
	if text == "" {
		p.failf(quoin.ErrOutOfRange, "a class has no closing ]")
		return nil
	}
	node, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		p.err, p.rest = syntaxError(p.where(), err), ""
		return nil
	}
	p.rest = p.rest[len(text):]
	return node
}

func (p *grammarParser) repeats(atom *syntax.Regexp) *syntax.Regexp {
	for repeat := p.take(repeatSyntax); repeat != ""; repeat = p.take(repeatSyntax) {
		atom = &syntax.Regexp{Op: syntax.OpRepeat, Max: -1, Sub: []*syntax.Regexp{atom}}
		switch repeat {
		case "?":
			atom.Max = 1
		case "+":
			atom.Min = 1
		case "*":
		default:
			least, most, ranged := strings.Cut(strings.Trim(repeat, "{ }"), ",")
			if !ranged {
				most = least
			}
			// Atoi saturates, and the limit on nodes then refuses the repeat.
			if atom.Min, _ = strconv.Atoi(strings.TrimSpace(least)); most != "" {
				if atom.Max, _ = strconv.Atoi(strings.TrimSpace(most)); atom.Max < atom.Min {
					p.failf(quoin.ErrOutOfRange, "the repeat %s runs backward", repeat)
				}
			}
		}
	}
	return atom
}
