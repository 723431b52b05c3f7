package check

import (
	"cmp"
	"errors"
	"io"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
)

func TestFailures(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		err, kind error
		want      string
	}{
		{Each("p", "mass", []float64{1, -0.2}, NonNegative), quoin.ErrOutOfRange, "p: mass[1] is -0.2, want >= 0"},
		{Positive("p", "x", 0), quoin.ErrOutOfRange, "p: x is 0, want > 0"},
		{Positive("p", "x", inf), quoin.ErrNotFinite, "p: x is +Inf, want a finite number"},
		{AtLeast("p", "x", nan, 1), quoin.ErrNotFinite, "p: x is NaN, want a finite number"},
		{Within("p", "x", 3, 0, 2), quoin.ErrOutOfRange, "p: x is 3, want in [0, 2]"},
		{Between("p", "x", 1.0, 0, 1), quoin.ErrOutOfRange, "p: x is 1, want in (0, 1)"},
		{Len("p", "x", 2, 3), quoin.ErrShape, "p: x has length 2, want 3"},
		{Limit("p", "x", 11, 3, 4), quoin.ErrTooLarge, "p: x is 12, over the limit of 11"},
		{Limit("p", "x", 9, 1<<30, 1<<30, 16), quoin.ErrTooLarge, "p: x is 18446744073709551616, over the limit of 9"},
		{Matrix("p", "m", nil), quoin.ErrShape, "p: m is nil"},
		{Matrix("p", "m", (*mat.Dense)(nil)), quoin.ErrShape, "p: m is nil"},
		{Matrix("p", "m", &mat.Dense{}), quoin.ErrShape, "p: m is empty"},
		{Matrix("p", "m", mat.NewDense(1, 2, []float64{0, nan}).T()), quoin.ErrNotFinite, "p: m[1,0] is NaN, want a finite number"},
		{Errorf("p", quoin.ErrCorrupt, "read: %w", io.EOF), io.EOF, "p: read: EOF"},
	} {
		if !errors.Is(c.err, c.kind) || c.err.Error() != c.want {
			t.Errorf("got %v, want %q wrapping %v", c.err, c.want, c.kind)
		}
	}
}

func TestPassingIsFree(t *testing.T) {
	xs := []float64{0, 1e300}
	allocs := testing.AllocsPerRun(10, func() {
		err := cmp.Or(Each("p", "x", xs, NonNegative), Within("p", "x", 2, 0, 2), Limit("p", "x", 12, 3, 4), Limit("p", "x", 1, 5, 0))
		if err != nil {
			t.Error(err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations, want 0", allocs)
	}
}
