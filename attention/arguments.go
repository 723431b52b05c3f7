package attention

import (
	"cmp"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

func (x Tensor[T]) check(name string) error {
	if x.fits() {
		return nil
	}
	if x.Heads < 1 || x.Width < 1 || x.Tokens < 0 {
		return check.Errorf(pkg, quoin.ErrShape, "%s is %d × %d × %d, want at least one head and a positive width",
			name, x.Heads, x.Tokens, x.Width)
	}
	return check.Errorf(pkg, quoin.ErrShape, "%s is %d × %d × %d with strides %d and %d, whose rows overlap or overrun its %d elements",
		name, x.Heads, x.Tokens, x.Width, x.HeadStride, x.TokenStride, len(x.Data))
}

func (x Tensor[T]) checkShape(name string, heads, tokens, width int) error {
	if x.Heads != heads || x.Tokens != tokens || x.Width != width {
		return check.Errorf(pkg, quoin.ErrShape, "%s is %d × %d × %d, want %d × %d × %d",
			name, x.Heads, x.Tokens, x.Width, heads, tokens, width)
	}
	return x.check(name)
}

func (x Tensor[T]) checkFinite(name string) error {
	for h := range x.Heads {
		if x.TokenStride == x.Width && linalg.AllFinite(x.matrix(h).Data[:x.Tokens*x.Width]) {
			continue
		}
		for t := range x.Tokens {
			if err := checkFiniteRow(name, h, t, x.row(h, t)); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkFiniteRow[T Float](name string, head, token int, row []T) error {
	if linalg.AllFinite(row) {
		return nil
	}
	c := 0
	for check.IsFinite(row[c]) {
		c++
	}
	return check.Errorf(pkg, quoin.ErrNotFinite, "%s[%d][%d][%d] is %v, want a finite number", name, head, token, c, row[c])
}

// maxNorm keeps the product of any two rows far from overflow in float32, so
// that a stateful call can refuse its input before it changes anything.
const maxNorm = 1e12

func (x Tensor[T]) checkBounded(name string) error {
	for h := range x.Heads {
		for t := range x.Tokens {
			if err := checkBoundedRow(name, h, t, x.row(h, t)); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkBoundedRow[T Float](name string, head, token int, row []T) error {
	if linalg.Dot(row, row) <= maxNorm*maxNorm {
		return nil
	}
	return cmp.Or(checkFiniteRow(name, head, token, row),
		check.Errorf(pkg, quoin.ErrOutOfRange, "%s[%d][%d] has a norm above %g", name, head, token, maxNorm))
}

func checkBoundedVector[T Float](name string, x []T, norm T) error {
	if linalg.Dot(x, x) <= norm*norm {
		return nil
	}
	return cmp.Or(check.Each(pkg, name, x, check.Finite), check.Errorf(pkg, quoin.ErrOutOfRange, "%s has a norm above %g", name, norm))
}

// checkPairs requires one value for each key.
func checkPairs[T Float](k, v Tensor[T]) error {
	return cmp.Or(k.check("k"), v.checkShape("v", k.Heads, k.Tokens, v.Width))
}

// checkInputs requires queries that can attend to the keys and values.
func checkInputs[T Float](q, k, v Tensor[T]) error {
	if err := cmp.Or(q.checkShape("q", q.Heads, q.Tokens, q.Width), checkPairs(k, v)); err != nil {
		return err
	}
	return checkQueries(q, k.Heads, k.Width)
}

func checkQueries[T Float](q Tensor[T], kvHeads, keyWidth int) error {
	if q.Width != keyWidth {
		return check.Errorf(pkg, quoin.ErrShape, "q has width %d, want that of the keys, %d", q.Width, keyWidth)
	}
	if q.Heads%kvHeads != 0 {
		return check.Errorf(pkg, quoin.ErrShape, "q has %d heads, want a multiple of the %d heads of the keys", q.Heads, kvHeads)
	}
	return nil
}

// checkCall is checkInputs with room for the output.
func checkCall[T Float](dst, q, k, v Tensor[T]) error {
	if err := cmp.Or(checkInputs(q, k, v), dst.checkShape("dst", q.Heads, q.Tokens, v.Width)); err != nil {
		return err
	}
	return cmp.Or(checkApart(dst, "q", q), checkApart(dst, "k", k), checkApart(dst, "v", v))
}

// checkApart catches the likely overlap: an input passed as dst too.
func checkApart[T Float](dst Tensor[T], name string, x Tensor[T]) error {
	if dst.Tokens > 0 && x.Tokens > 0 && &dst.Data[0] == &x.Data[0] {
		return check.Errorf(pkg, quoin.ErrShape, "dst is the same memory as %s", name)
	}
	return nil
}
