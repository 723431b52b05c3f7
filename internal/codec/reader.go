package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A Reader takes a frame apart in the order it was written. After the first
// fault every read gives zero, and [Reader.Close] reports the fault. A Reader
// never allocates more than the frame holds.
type Reader struct {
	kind    string
	version uint16
	rest    []byte
	err     error
}

// NewReader opens a frame of the given kind, in any version up to newest.
func NewReader(data []byte, kind string, newest uint16) *Reader {
	r := &Reader{kind: kind, rest: data}
	if !bytes.HasPrefix(data, []byte(magic)) {
		r.Failf("it was not written by Quoin")
	}
	r.take(len(magic))
	storedKind := string(r.take(int(r.take(1)[0])))
	r.version = binary.LittleEndian.Uint16(r.take(2))
	length, end := r.Uint64(), len(data)-checksumSize
	switch {
	case r.err != nil:
	case len(r.rest) < checksumSize || length != uint64(len(r.rest)-checksumSize):
		r.Failf("it is cut short or has extra bytes")
	case checksum(data[:end]) != binary.LittleEndian.Uint32(data[end:]):
		r.Failf("its checksum does not match")
	case storedKind != kind:
		r.Failf("it holds a %q", storedKind)
	case r.version < 1 || r.version > newest:
		r.Failf("it has format version %d, and this release reads 1 to %d", r.version, newest)
	default:
		r.rest = r.rest[:length]
	}
	return r
}

// Version returns the format version of the frame.
func (r *Reader) Version() uint16 { return r.version }

// Failf records a fault in what was read, unless one came before.
func (r *Reader) Failf(format string, args ...any) {
	if r.err == nil {
		pkg, name, _ := strings.Cut(r.kind, ".")
		r.err = check.Errorf(pkg, quoin.ErrCorrupt, "cannot load %s: %s", name, fmt.Sprintf(format, args...))
		r.rest = nil
	}
}

// Err returns the first fault so far. It wraps [quoin.ErrCorrupt].
func (r *Reader) Err() error { return r.err }

// Close returns the first fault, and counts unread bytes as one.
func (r *Reader) Close() error {
	if len(r.rest) > 0 {
		r.Failf("%d bytes are left over", len(r.rest))
	}
	return r.err
}

func (r *Reader) take(n int) []byte {
	if n > len(r.rest) {
		r.Failf("it is cut short")
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// Uint64 reads what [Writer.Uint64] wrote.
func (r *Reader) Uint64() uint64 { return binary.LittleEndian.Uint64(r.take(8)) }

// Int64 reads what [Writer.Int64] wrote.
func (r *Reader) Int64() int64 { return int64(r.Uint64()) }

// Int reads what [Writer.Int] wrote.
func (r *Reader) Int() int {
	x := r.Int64()
	if int64(int(x)) != x {
		r.Failf("a number is too large for this platform")
		return 0
	}
	return int(x)
}

// Count reads, as [Reader.Int] does, how many items follow. Each must take at
// least itemSize bytes, so the result is safe to allocate and loop by.
func (r *Reader) Count(itemSize int) int {
	n := r.Int()
	if n < 0 || n > len(r.rest)/itemSize {
		r.Failf("a length runs past the end")
		return 0
	}
	return n
}

// Float64 reads what [Writer.Float64] wrote.
func (r *Reader) Float64() float64 { return math.Float64frombits(r.Uint64()) }

// Bool reads what [Writer.Bool] wrote.
func (r *Reader) Bool() bool { return r.take(1)[0] != 0 }

// Text reads what [Writer.Text] wrote.
func (r *Reader) Text() string { return string(r.take(r.Count(1))) }

// Ints reads what [Writer.Ints] wrote.
func (r *Reader) Ints() []int {
	xs := make([]int, r.Count(8))
	for i := range xs {
		xs[i] = r.Int()
	}
	return xs
}

// ReadSlice reads what [WriteSlice] wrote, into new memory.
func ReadSlice[T Element](r *Reader) []T {
	size := binary.Size(T(0))
	xs := make([]T, r.Count(size))
	_, _ = binary.Decode(r.take(len(xs)*size), binary.LittleEndian, xs) // Count made sure of the length
	return xs
}
