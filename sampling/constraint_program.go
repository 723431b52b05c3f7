package sampling

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const maxNodes = 1 << 20

type nodeKind uint8

const (
	nodeFail   nodeKind = iota
	nodeAccept          // the output is complete
	nodeByte            // read a byte in [low, high], then go to next
	nodeSplit           // go to both next and other
	nodeCall            // read the rule numbered other, then go to next
	nodeReturn          // the rule numbered other is complete
)

type node struct {
	kind        nodeKind
	low, high   byte
	next, other int32
}

// A program is a nondeterministic automaton over bytes for each rule, in which a
// node may call a rule. A regular expression is a program with no rules.
type program struct {
	nodes []node // node 0 fails
	start int32
	rules []int32 // the first node of each

	// live marks the nodes from which the end of their rule can be reached, and
	// nullable those from which that takes no byte.
	live, nullable []bool

	work int
	err  error
}

// A site is where an expression stands: how deep, and whether at an end of the whole.
type site struct {
	depth       int
	first, last bool
}

func compileProgram(root *syntax.Regexp, rules []*syntax.Regexp) (*program, error) {
	p := &program{nodes: []node{{kind: nodeFail}}}
	p.start = p.compile(root, p.add(node{kind: nodeAccept}), site{first: true, last: true})
	for i, rule := range rules {
		p.rules = append(p.rules, p.compile(rule, p.add(node{kind: nodeReturn, other: int32(i)}), site{}))
	}
	if p.err != nil {
		return nil, p.err
	}
	if p.live, p.nullable = p.reachEnd(true), p.reachEnd(false); !p.live[p.start] {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "the language is empty")
	}
	return p, nil
}

func (p *program) add(n node) int32 {
	if len(p.nodes) == maxNodes {
		p.tooLarge()
		return 0
	}
	p.nodes = append(p.nodes, n)
	return int32(len(p.nodes) - 1)
}

func (p *program) tooLarge() {
	p.err = check.Errorf(pkg, quoin.ErrTooLarge, "the language needs more than %d nodes", maxNodes)
}

func (p *program) either(a, b int32) int32 {
	if a == 0 {
		return b
	}
	return p.add(node{kind: nodeSplit, next: a, other: b})
}

// compile returns the first node of an automaton for re that goes on to next.
func (p *program) compile(re *syntax.Regexp, next int32, at site) int32 {
	if p.work++; p.work > 4*maxNodes { // a repeat of nothing adds no node
		p.tooLarge()
	}
	if at.depth++; at.depth > 3*maxNesting+5 { // a group is a choice of sequences of repeats
		p.err = check.Errorf(pkg, quoin.ErrTooLarge, "expressions nest more than %d deep", maxNesting)
	}
	if p.err != nil {
		return 0
	}
	switch re.Op {
	case syntax.OpNoMatch:
		return 0
	case syntax.OpEmptyMatch:
		return next
	case syntax.OpLiteral:
		for _, r := range slices.Backward(re.Rune) {
			ranges := []rune{r, r}
			for other := unicode.SimpleFold(r); re.Flags&syntax.FoldCase != 0 && other != r; other = unicode.SimpleFold(other) {
				ranges = append(ranges, other, other)
			}
			next = p.class(ranges, next)
		}
		return next
	case syntax.OpCharClass:
		return p.class(re.Rune, next)
	case syntax.OpAnyChar:
		return p.class([]rune{0, unicode.MaxRune}, next)
	case syntax.OpAnyCharNotNL:
		return p.class([]rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune}, next)
	case syntax.OpCapture, syntax.OpAlternate:
		var first int32
		for _, sub := range re.Sub {
			first = p.either(first, p.compile(sub, next, at))
		}
		return first
	case syntax.OpConcat:
		for i, sub := range slices.Backward(re.Sub) {
			next = p.compile(sub, next, site{at.depth, at.first && i == 0, at.last && i == len(re.Sub)-1})
		}
		return next
	case syntax.OpQuest:
		return p.either(p.compile(re.Sub[0], next, at), next)
	case syntax.OpStar:
		return p.repeat(re.Sub[0], 0, -1, next, site{depth: at.depth})
	case syntax.OpPlus:
		return p.repeat(re.Sub[0], 1, -1, next, site{depth: at.depth})
	case syntax.OpRepeat:
		return p.repeat(re.Sub[0], re.Min, re.Max, next, site{depth: at.depth})
	case opRule:
		return p.add(node{kind: nodeCall, next: next, other: int32(re.Cap)})
	}
	begins, ends := re.Op == syntax.OpBeginText || re.Op == syntax.OpBeginLine, re.Op == syntax.OpEndText || re.Op == syntax.OpEndLine
	if begins && at.first || ends && at.last {
		return next
	}
	p.err = check.Errorf(pkg, quoin.ErrOutOfRange, "pattern: %v is a word boundary or an inner anchor, want neither", re)
	return 0
}

// repeat takes a negative most as no bound.
func (p *program) repeat(re *syntax.Regexp, least, most int, next int32, at site) int32 {
	first := next
	if most < 0 {
		loop := p.add(node{kind: nodeSplit, other: next})
		body := p.compile(re, loop, at)
		if p.nodes[loop].next, first = body, loop; least > 0 {
			first, least = body, least-1
		}
	}
	for i := least; i < most && p.err == nil; i++ {
		first = p.either(p.compile(re, first, at), next)
	}
	for i := 0; i < least && p.err == nil; i++ {
		first = p.compile(re, first, at)
	}
	return first
}

// class reads one character from pairs of bounds, as bytes, since tokens split
// characters. Encodings that end alike share their nodes.
func (p *program) class(ranges []rune, next int32) (first int32) {
	shared := map[node]int32{}
	for bounds := range slices.Chunk(ranges, 2) {
		splitUTF8(bounds[0], bounds[1], func(low, high rune) {
			var lows, highs [utf8.UTFMax]byte
			utf8.EncodeRune(highs[:], high)
			head := next
			for i := utf8.EncodeRune(lows[:], low) - 1; i >= 0; i-- {
				n := node{kind: nodeByte, low: lows[i], high: highs[i], next: head}
				if head = shared[n]; head == 0 {
					head = p.add(n)
					shared[n] = head
				}
			}
			first = p.either(first, head)
		})
	}
	return first
}

// splitUTF8 divides a range of characters into parts whose encodings are a
// product of byte ranges. It leaves out the surrogates.
func splitUTF8(low, high rune, emit func(low, high rune)) {
	cut := func(last rune) bool {
		if last < low || last >= high {
			return false
		}
		splitUTF8(low, last, emit)
		splitUTF8(last+1, high, emit)
		return true
	}
	if cut(0x7f) || cut(0x7ff) || cut(0xd7ff) || cut(0xdfff) || cut(0xffff) || !utf8.ValidRune(low) {
		return
	}
	for tail := 1; tail < utf8.RuneLen(low); tail++ {
		bits := rune(1)<<(6*tail) - 1
		if low&bits != 0 && cut(low|bits) || high&bits != bits && cut(high&^bits-1) {
			return
		}
	}
	emit(low, high)
}

// reachEnd marks the nodes that lead to the end of their rule, working backward
// from the ends in linear time.
func (p *program) reachEnd(readBytes bool) []bool {
	// Edge 2i and 2i+1 belong to node i. They are chained by their target, from 1.
	heads, chain := make([]int32, len(p.nodes)), make([]int32, 2*len(p.nodes))
	link := func(edge int, target int32) { chain[edge], heads[target] = heads[target], int32(edge+1) }
	missing, reached := make([]int8, len(p.nodes)), make([]bool, len(p.nodes))
	var queue []int32
	for i, n := range p.nodes {
		switch missing[i] = 1; {
		case n.kind == nodeAccept || n.kind == nodeReturn:
			queue = append(queue, int32(i))
		case n.kind == nodeByte && readBytes:
			link(2*i, n.next)
		case n.kind == nodeSplit:
			link(2*i, n.next)
			link(2*i+1, n.other)
		case n.kind == nodeCall:
			link(2*i, n.next)
			link(2*i+1, p.rules[n.other])
			missing[i] = 2
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		reached[queue[0]] = true
		for edge := heads[queue[0]]; edge != 0; edge = chain[edge-1] {
			source := (edge - 1) / 2
			if missing[source]--; missing[source] == 0 {
				queue = append(queue, source)
			}
		}
	}
	return reached
}
