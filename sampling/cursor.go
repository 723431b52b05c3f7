package sampling

import (
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const maxForcedBytes = 1 << 12

// A Cursor follows one text through a [Constraint]. It is not safe for
// concurrent use.
type Cursor struct {
	constraint *Constraint
	history    []position // the start, and one more for each accepted step
	text       []byte
}

type position struct {
	state  *state
	length int  // of the text
	ended  bool // by an end id
}

func (c *Cursor) ready() error {
	if c == nil || c.constraint == nil {
		return notMade("Constraint.Start")
	}
	return nil
}

func (c *Cursor) now() *position { return &c.history[len(c.history)-1] }

// open requires a cursor that can take more.
func (c *Cursor) open() error {
	if err := c.ready(); err != nil {
		return err
	}
	if c.now().ended {
		return check.Errorf(pkg, quoin.ErrInfeasible, "the text has ended")
	}
	return nil
}

// Mask returns the tokens that may come next, in dst if that has room. With a dst
// from an earlier call, a state that was seen before costs one copy and no
// allocation. If no token fits, the error wraps [quoin.ErrInfeasible].
func (c *Cursor) Mask(dst Mask) (Mask, error) {
	if err := c.open(); err != nil {
		return nil, err
	}
	current, mask, err := c.constraint.mask(c.now().state)
	if err != nil {
		return nil, err
	}
	c.now().state = current
	if !slices.ContainsFunc(mask, func(word uint64) bool { return word != 0 }) {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "no token of the vocabulary can follow byte %d of the output", len(c.text))
	}
	return append(dst[:0], mask...), nil
}

// Accept adds a token to the output. One that the constraint does not allow
// changes nothing, and its error wraps [quoin.ErrInfeasible].
func (c *Cursor) Accept(token int) error {
	if err := c.open(); err != nil {
		return err
	}
	v := c.constraint.vocabulary
	if err := check.Within(pkg, "token", token, 0, v.Len()-1); err != nil {
		return err
	}
	if v.tokens[token] != "" {
		return c.AcceptText(v.tokens[token])
	}
	if !c.Complete() || !slices.Contains(v.ends, token) {
		return check.Errorf(pkg, quoin.ErrInfeasible, "special token %d is not allowed after byte %d of the output", token, len(c.text))
	}
	c.history = append(c.history, position{c.now().state, len(c.text), true})
	return nil
}

// AcceptText is [Cursor.Accept] for any bytes, such as a prefix or the result of
// [Cursor.Forced]. It counts as one step.
func (c *Cursor) AcceptText(text string) error {
	if err := c.open(); err != nil {
		return err
	}
	a, read := c.constraint.automaton, 0
	a.begin()
	row := a.adopt(c.now().state).row
	for ; read < len(text) && row != dead; read++ {
		row = a.step(row, text[read])
	}
	next := a.state(row)
	if err := a.end(); err != nil {
		return err
	}
	if row == dead {
		return check.Errorf(pkg, quoin.ErrInfeasible, "%q is not allowed at byte %d of the output", text[read-1:read], len(c.text)+read-1)
	}
	c.text = append(c.text, text...)
	c.history = append(c.history, position{state: next, length: len(c.text)})
	return nil
}

// Complete reports whether the output is a string of the language. It may still
// be able to go on.
func (c *Cursor) Complete() bool { return c.ready() == nil && c.now().state.accepts }

// Ended reports whether an end id has been accepted.
func (c *Cursor) Ended() bool { return c.ready() == nil && c.now().ended }

// Text returns the output. If that is not complete, as when a budget of tokens
// has run out, it comes with an error that wraps [quoin.ErrNotConverged].
func (c *Cursor) Text() (string, error) {
	if err := c.ready(); err != nil {
		return "", err
	}
	if !c.Complete() {
		return string(c.text), check.Errorf(pkg, quoin.ErrNotConverged, "the output is incomplete after %d bytes", len(c.text))
	}
	return string(c.text), nil
}

// Forced returns the bytes that every valid continuation starts with, up to
// 4,096. A caller can add them without asking the model.
func (c *Cursor) Forced() (string, error) {
	if err := c.ready(); err != nil {
		return "", err
	}
	var forced []byte
	a := c.constraint.automaton
	a.begin()
	for s := a.adopt(c.now().state); !s.accepts && len(s.scans) > 0 && len(forced) < maxForcedBytes; {
		only := a.closure.nodes[s.scans[0].node].low
		if slices.ContainsFunc(s.scans, func(it item) bool { n := a.closure.nodes[it.node]; return n.low != only || n.high != only }) {
			break
		}
		forced, s = append(forced, only), a.state(a.step(s.row, only))
	}
	if err := a.end(); err != nil {
		return "", err
	}
	return string(forced), nil
}

// Rollback undoes the last steps that were accepted.
func (c *Cursor) Rollback(steps int) error {
	if err := c.ready(); err != nil {
		return err
	}
	if err := check.Within(pkg, "steps", steps, 0, len(c.history)-1); err != nil {
		return err
	}
	c.history = c.history[:len(c.history)-steps]
	c.text = c.text[:c.now().length]
	return nil
}

// Clone returns an independent cursor with the same history.
func (c *Cursor) Clone() *Cursor {
	if c == nil {
		return new(Cursor)
	}
	return &Cursor{c.constraint, slices.Clone(c.history), slices.Clone(c.text)}
}
