package sampling

import (
	"regexp"
	"regexp/syntax"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const (
	maxSourceBytes = 1 << 18
	maxNesting     = 200
	maxWideClasses = 256
)

// A Constraint is a language over the tokens of a [Vocabulary]. It allows a token
// exactly when the output with that token can still become a string of the
// language, and an end id exactly when the output is one.
//
// Masking step by step is not the model's distribution conditioned on validity:
// the model cannot see that a likely token leads only to unlikely endings.
//
// A Constraint is safe for concurrent use, with one [Cursor] for each text. It
// builds states as they are reached, and keeps them and their masks in a cache
// that it empties at 32 MiB. A pattern or grammar is refused with
// [quoin.ErrTooLarge] past 256 KiB of source, 200 levels of nesting, 256 Unicode
// classes such as \pL, or 2²⁰ nodes once repeats are written out. So is a call of
// a Cursor that alone needs 32 MiB of new states or 2²⁴ steps.
type Constraint struct {
	vocabulary *Vocabulary
	automaton  *automaton
	start      *state
}

// Regexp compiles a regular expression in Go's syntax, which must match the whole
// output. Alternatives are a set, with no preference for the leftmost, and the
// output is always valid UTF-8. Word boundaries, anchors other than at the two
// ends, and a pattern that matches nothing are errors.
func (v *Vocabulary) Regexp(pattern string) (*Constraint, error) {
	if err := v.checkSource("pattern", pattern); err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, syntaxError("pattern", err)
	}
	return v.constrain(tree, nil)
}

// Grammar compiles a context-free grammar in EBNF, such as
//
//	root ::= sum
//	sum  ::= sum ("+" | "-") term | term   # left recursion is fine
//	term ::= [0-9]+ | "(" sum ")"
//
// A rule is a name, then ::= or =, then an expression and an optional semicolon.
// Expressions are made of rule names, literals in single or double quotes with
// Go's escapes, classes as in package regexp, a dot for any character, parentheses,
// | and the repeats ? * + {n} {n,} {n,m}. The language is that of the rule named
// root, or else of the first. Rules that derive nothing are dropped. An ambiguous
// grammar works, but each byte may then take time quadratic in the output so far.
func (v *Vocabulary) Grammar(source string) (*Constraint, error) {
	if err := v.checkSource("grammar", source); err != nil {
		return nil, err
	}
	root, rules, err := parseGrammar(source)
	if err != nil {
		return nil, err
	}
	return v.constrain(root, rules)
}

// JSONGrammar is JSON (RFC 8259) for [Vocabulary.Grammar].
const JSONGrammar = `
root   ::= ws value ws
value  ::= object | array | string | number | "true" | "false" | "null"
object ::= "{" ws (member ("," ws member)*)? "}"
member ::= string ws ":" ws value ws
array  ::= "[" ws (value ws ("," ws value ws)*)? "]"
string ::= '"' ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* '"'
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [+-]? [0-9]+)?
ws     ::= [ \t\n\r]*
`

// These find what costs package syntax far more than its length: named Unicode
// classes, and wide ranges whose case it must fold.
var (
	unicodeClass = regexp.MustCompile(`\\[pP]`)
	foldFlag     = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideRange    = regexp.MustCompile(`-(\\x\{|[^\x00-\x7f])`)
)

func (v *Vocabulary) checkSource(name, source string) error {
	if v.Len() == 0 {
		return notMade("NewVocabulary")
	}
	if err := check.Limit(pkg, "the length of the "+name, maxSourceBytes, len(source)); err != nil {
		return err
	}
	wide := len(unicodeClass.FindAllStringIndex(source, maxWideClasses+1))
	if foldFlag.MatchString(source) {
		wide += len(wideRange.FindAllStringIndex(source, maxWideClasses+1))
	}
	if wide > maxWideClasses {
		return check.Errorf(pkg, quoin.ErrTooLarge, "the %s has more than %d Unicode classes", name, maxWideClasses)
	}
	return nil
}

func syntaxError(where string, err error) error {
	kind := quoin.ErrOutOfRange
	if fault, ok := err.(*syntax.Error); ok { //nolint:errorlint // Parse does not wrap it
		if fault.Code == syntax.ErrLarge || fault.Code == syntax.ErrNestingDepth || fault.Code == syntax.ErrInvalidRepeatSize {
			kind = quoin.ErrTooLarge
		}
		return check.Errorf(pkg, kind, "%s: %s: %.60q", where, fault.Code, fault.Expr)
	}
	return check.Errorf(pkg, kind, "%s: %w", where, err)
}

func (v *Vocabulary) constrain(root *syntax.Regexp, rules []*syntax.Regexp) (*Constraint, error) {
	p, err := compileProgram(root, rules)
	if err != nil {
		return nil, err
	}
	a := newAutomaton(p)
	start, err := a.initial()
	if err != nil {
		return nil, err
	}
	return &Constraint{v, a, start}, nil
}

// Start returns a cursor with no output yet.
func (c *Constraint) Start() *Cursor {
	if c == nil || c.start == nil {
		return new(Cursor)
	}
	return &Cursor{constraint: c, history: append(make([]position, 0, 64), position{state: c.start})}
}
