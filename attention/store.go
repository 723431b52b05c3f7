package attention

import (
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
)

// formatVersion is that of every stored kind. Each has a sample in testdata.
const formatVersion = 1

func newWriter[T Float](kind string) *codec.Writer {
	w := codec.NewWriter(kind, formatVersion)
	w.Int(8 * sizeOf[T]())
	return w
}

// restore sets *dst to what read finds, but only if the whole frame is valid.
func restore[T Float, State any](dst *State, kind string, data []byte, read func(*codec.Reader) (*State, error)) error {
	if dst == nil {
		return check.NotNil(pkg, "receiver", dst)
	}
	r := codec.NewReader(data, kind, formatVersion)
	if bits := r.Int(); r.Err() == nil && bits != 8*sizeOf[T]() {
		return check.Errorf(pkg, quoin.ErrCorrupt, "the stored %s holds float%d, want %T", kind, bits, T(0))
	}
	state, invalid := read(r)
	if invalid != nil {
		r.Failf("%v", invalid)
	}
	if err := r.Close(); err != nil {
		return err
	}
	*dst = *state
	return nil
}

func writeTensor[T Float](w *codec.Writer, x Tensor[T]) {
	dense := HeadsFirst(x.Heads, x.Tokens, x.Width, make([]T, x.Heads*x.Tokens*x.Width))
	copyTensor(dense, x)
	w.Ints([]int{x.Heads, x.Tokens, x.Width})
	codec.WriteSlice(w, dense.Data)
}

// readTensor returns a valid, finite tensor, even after a fault.
func readTensor[T Float](r *codec.Reader) Tensor[T] {
	shape, data := r.Ints(), append([]T{}, codec.ReadSlice[T](r)...)
	if len(shape) == 3 {
		x := HeadsFirst(shape[0], shape[1], shape[2], data)
		if x.fits() && x.Heads*x.Tokens*x.Width == len(data) && linalg.AllFinite(data) {
			return x
		}
	}
	r.Failf("a tensor of shape %v has %d elements, or one that is not finite", shape, len(data))
	return HeadsFirst(1, 0, 1, []T{})
}

// readExactly reads count finite numbers. After a fault it may return fewer.
func readExactly[T Float](r *codec.Reader, count int) []T {
	xs := codec.ReadSlice[T](r)
	if len(xs) != count || !linalg.AllFinite(xs) {
		r.Failf("found %d numbers, want %d that are finite", len(xs), count)
	}
	return xs
}

func writeOptional(w *codec.Writer, x *float64) {
	w.Bool(x != nil)
	if x != nil {
		w.Float64(*x)
	}
}

func readOptional(r *codec.Reader) *float64 {
	if !r.Bool() {
		return nil
	}
	return new(r.Float64())
}

// maxSeen keeps a stored count of tokens far from overflow.
const maxSeen int64 = 1 << 61

func readSeen(r *codec.Reader) int64 {
	seen := r.Int64()
	if seen < 0 || seen > maxSeen {
		r.Failf("the count of tokens is %d", seen)
		return 0
	}
	return seen
}

// readModerate is readExactly for numbers made from rows within maxNorm.
func readModerate[T Float](r *codec.Reader, count int) []T {
	xs := readExactly[T](r, count)
	if slices.ContainsFunc(xs, func(x T) bool { return max(x, -x) > 4*maxNorm }) {
		r.Failf("a number is larger than any step could have left it")
	}
	return xs
}
