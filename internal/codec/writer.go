// Package codec frames stored state, so that damage and mix-ups are detected
// and old versions stay readable. All numbers are little-endian:
//
//	"QUOIN"   magic
//	uint8     length of the kind, then the kind, such as "attention.Coreset"
//	uint16    format version of that kind, from 1
//	uint64    length of the payload, then the payload
//	uint32    CRC-32C of everything before it
//
// In the payload an integer takes 8 bytes on every platform, and a slice is its
// length followed by its elements. The checksum finds accidents, not forgery,
// so a decoder still validates what it reads.
package codec

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

const (
	magic        = "QUOIN"
	checksumSize = 4
)

func checksum(data []byte) uint32 {
	return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
}

// Element is a type whose slices can be stored.
type Element interface {
	uint8 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// A Writer builds one frame.
type Writer struct {
	frame   []byte
	payload int // offset of the payload in frame
}

// NewWriter starts a frame. The kind is "package.Type".
func NewWriter(kind string, version uint16) *Writer {
	frame := append([]byte(magic), byte(len(kind)))
	frame = append(frame, kind...)
	frame = binary.LittleEndian.AppendUint16(frame, version)
	frame = binary.LittleEndian.AppendUint64(frame, 0)
	return &Writer{frame, len(frame)}
}

// Uint64 appends x.
func (w *Writer) Uint64(x uint64) { w.frame = binary.LittleEndian.AppendUint64(w.frame, x) }

// Int64 appends x.
func (w *Writer) Int64(x int64) { w.Uint64(uint64(x)) }

// Int appends x.
func (w *Writer) Int(x int) { w.Int64(int64(x)) }

// Float64 appends x.
func (w *Writer) Float64(x float64) { w.Uint64(math.Float64bits(x)) }

// Bool appends x.
func (w *Writer) Bool(x bool) {
	var b byte
	if x {
		b = 1
	}
	w.frame = append(w.frame, b)
}

// Text appends s.
func (w *Writer) Text(s string) { WriteSlice(w, []byte(s)) }

// Ints appends xs.
func (w *Writer) Ints(xs []int) {
	w.Int(len(xs))
	for _, x := range xs {
		w.Int(x)
	}
}

// WriteSlice appends xs.
func WriteSlice[T Element](w *Writer, xs []T) {
	w.Int(len(xs))
	w.frame, _ = binary.Append(w.frame, binary.LittleEndian, xs) // every Element has a fixed size
}

// Finish returns the frame. The Writer must not be used again.
func (w *Writer) Finish() []byte {
	binary.LittleEndian.PutUint64(w.frame[w.payload-8:], uint64(len(w.frame)-w.payload))
	return binary.LittleEndian.AppendUint32(w.frame, checksum(w.frame))
}
