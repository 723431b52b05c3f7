package attention

import (
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
)

// packedRows holds rows of a few bits a number. Each group of consecutive
// numbers has its own offset and step, and a code stands for offset + code·step.
// Codes fill bytes from the lowest bit up, and each row starts on a byte.
type packedRows[T Float] struct {
	width, bits, group int
	codes              []byte
	ranges             []T // the offset and the step of each group
}

func (p *packedRows[T]) rowBytes() int  { return ceilDiv(p.width*p.bits, 8) }
func (p *packedRows[T]) rowRanges() int { return 2 * ceilDiv(p.width, p.group) }
func (p *packedRows[T]) rows() int      { return len(p.codes) / p.rowBytes() }
func (p *packedRows[T]) bytes() int64   { return bytesOf(p.codes) + bytesOf(p.ranges) }

func (p *packedRows[T]) push(row []T) {
	levels := float64(int(1)<<p.bits - 1)
	var pending, count uint // bits that have yet to fill a byte
	for group := range slices.Chunk(row, p.group) {
		offset := slices.Min(group)
		step := T((float64(slices.Max(group)) - float64(offset)) / levels)
		p.ranges = append(p.ranges, offset, step)
		for _, x := range group {
			if step > 0 {
				pending |= uint(min(math.RoundToEven((float64(x)-float64(offset))/float64(step)), levels)) << count
			}
			if count += uint(p.bits); count >= 8 {
				p.codes = append(p.codes, byte(pending))
				pending, count = pending>>8, count-8
			}
		}
	}
	if count > 0 {
		p.codes = append(p.codes, byte(pending))
	}
}

// unpack writes the numbers [from, to) of a row to every stride-th element of dst.
func (p *packedRows[T]) unpack(dst []T, stride, row, from, to int) {
	codes, ranges := p.codes[row*p.rowBytes():], p.ranges[row*p.rowRanges():]
	bits, next := uint(p.bits)&15, from*p.bits/8
	skip := uint(from*p.bits) % 8
	pending, count := uint(codes[next])>>skip, 8-skip
	for i, out := from, 0; i < to; {
		group := i / p.group
		offset, step := ranges[2*group], ranges[2*group+1]
		for end := min((group+1)*p.group, to); i < end; i, out = i+1, out+stride {
			if count < bits {
				next++
				pending, count = pending|uint(codes[next])<<(count&15), count+8
			}
			dst[out] = offset + T(int32(pending&(1<<bits-1)))*step
			pending, count = pending>>bits, count-bits
		}
	}
}

const (
	channelBlock    = 32 // tokens that share a channel's offset and step
	centeringTokens = 64 // whose mean is taken out
)

// A packedHead is one KV head of a [QuantizedCache]. Stored codes never change,
// and no slice is overwritten, so a copy of the struct is a snapshot.
type packedHead[T Float] struct {
	keys, values         packedRows[T] // with byChannel, a row of keys is one channel of one block
	byChannel            bool
	heldKeys, heldValues Tensor[T] // exact, until there are enough for a block or a mean
	keyMean, valueMean   []T       // nil unless centered
}

func (h *packedHead[T]) bytes() int64 {
	return h.keys.bytes() + h.values.bytes() + bytesOf(h.heldKeys.Data) + bytesOf(h.heldValues.Data) + bytesOf(h.keyMean) + bytesOf(h.valueMean)
}

// unpack fills keys and values with the tokens from first on, as they are stored:
// centered and rotated, if the layout is.
func (h *packedHead[T]) unpack(keys, values linalg.Matrix[T], first int) {
	packedKeys, packedValues := h.keys.rows(), h.values.rows()
	if h.byChannel {
		packedKeys = packedKeys / keys.Cols * channelBlock
	}
	for i := range values.Rows {
		if token := first + i; token < packedValues {
			h.values.unpack(values.Row(i), 1, token, 0, values.Cols)
		} else {
			copy(values.Row(i), h.heldValues.row(0, token-packedValues))
		}
	}
	for i := 0; i < keys.Rows; {
		token, count := first+i, 1
		switch {
		case token >= packedKeys:
			copy(keys.Row(i), h.heldKeys.row(0, token-packedKeys))
		case h.byChannel:
			block, from := token/channelBlock, token%channelBlock
			count = min(channelBlock-from, keys.Rows-i)
			for c := range keys.Cols {
				h.keys.unpack(keys.Data[i*keys.RowStride+c:], keys.RowStride, block*keys.Cols+c, from, from+count)
			}
		default:
			h.keys.unpack(keys.Row(i), 1, token, 0, keys.Cols)
		}
		i += count
	}
}
