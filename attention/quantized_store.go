package attention

import (
	"cmp"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

const quantizedCacheKind = "attention.QuantizedCache"

// MarshalBinary stores the cache, still packed.
func (c *QuantizedCache[T]) MarshalBinary() ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w, s := newWriter[T](quantizedCacheKind), &c.state
	for _, setting := range []int{c.KeyBits, c.ValueBits, c.Group, int(c.Layout)} {
		w.Int(setting)
	}
	writeOptional(w, c.Scale)
	if w.Int(s.seen); s.seen == 0 {
		return w.Finish(), nil
	}
	shape{s.shape.kvHeads, s.shape.kvHeads, s.shape.keyWidth, s.shape.valueWidth}.write(w)
	for _, r := range []rotation[T]{s.keyRotation, s.valueRotation} {
		codec.WriteSlice(w, slices.Concat(r.signs, r.secondSigns))
	}
	for _, h := range s.heads {
		codec.WriteSlice(w, h.keys.codes)
		codec.WriteSlice(w, h.values.codes)
		for _, numbers := range [][]T{h.keys.ranges, h.values.ranges, h.heldKeys.Data, h.heldValues.Data, h.keyMean, h.valueMean} {
			codec.WriteSlice(w, numbers)
		}
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces c by a stored cache of the same element type.
func (c *QuantizedCache[T]) UnmarshalBinary(data []byte) error {
	return restore[T](c, quantizedCacheKind, data, func(r *codec.Reader) (*QuantizedCache[T], error) {
		stored := &QuantizedCache[T]{
			KeyBits: r.Int(), ValueBits: r.Int(), Group: r.Int(), Layout: Layout(r.Int()), Scale: readOptional(r),
			Src: c.Src, Workers: c.Workers, Progress: c.Progress,
		}
		seen := r.Int()
		if err := cmp.Or(stored.check(), check.NonNegative(pkg, "the count of tokens", seen)); err != nil || seen == 0 {
			return stored, err
		}
		stored.state = quantizedState[T]{shape: readShape(r), packing: stored.packing(), seen: seen}
		s := &stored.state
		s.shape.heads = 0
		if err := check.Limit(pkg, "tokens × width", math.MaxInt/8, seen, max(s.shape.keyWidth, s.shape.valueWidth)); err != nil {
			return nil, err
		}
		s.keyRotation, s.valueRotation = s.readRotation(r, s.shape.keyWidth), s.readRotation(r, s.shape.valueWidth)
		for len(s.heads) < s.shape.kvHeads && r.Err() == nil {
			s.heads = append(s.heads, s.readHead(r))
		}
		return stored, nil
	})
}

func (s *quantizedState[T]) readRotation(r *codec.Reader, width int) rotation[T] {
	if !s.layout.rotated() {
		width = 0
	}
	signs := readExactly[T](r, 2*width)
	if r.Err() != nil || slices.ContainsFunc(signs, func(sign T) bool { return sign != 1 && sign != -1 }) {
		r.Failf("a rotation is not made of signs")
		return rotation[T]{}
	}
	return rotation[T]{signs[:width], signs[width:]}
}

func (s *quantizedState[T]) readHead(r *codec.Reader) packedHead[T] {
	h, keyRows, valueRows := s.emptyHead(), s.seen, s.seen
	switch {
	case h.byChannel:
		keyRows, h.heldKeys.Tokens = s.seen/channelBlock*s.shape.keyWidth, s.seen%channelBlock
	case s.waiting():
		keyRows, valueRows, h.heldKeys.Tokens, h.heldValues.Tokens = 0, 0, s.seen, s.seen
	}
	h.keys.codes, h.values.codes = codec.ReadSlice[byte](r), codec.ReadSlice[byte](r)
	if len(h.keys.codes) != keyRows*h.keys.rowBytes() || len(h.values.codes) != valueRows*h.values.rowBytes() {
		r.Failf("the codes do not match the count of tokens, %d", s.seen)
	}
	h.keys.ranges, h.values.ranges = readModerate[T](r, keyRows*h.keys.rowRanges()), readModerate[T](r, valueRows*h.values.rowRanges())
	h.heldKeys.Data = readModerate[T](r, h.heldKeys.Tokens*h.heldKeys.Width)
	h.heldValues.Data = readModerate[T](r, h.heldValues.Tokens*h.heldValues.Width)
	if s.layout.centered() && !s.waiting() {
		h.keyMean, h.valueMean = readModerate[T](r, s.shape.keyWidth), readModerate[T](r, s.shape.valueWidth)
	} else {
		readExactly[T](r, 0)
		readExactly[T](r, 0)
	}
	return h
}
