package attention

import (
	"cmp"
	"math"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
)

const hybridCacheKind = "attention.HybridCache"

// MarshalBinary stores the cache with its Calibration.
func (c *HybridCache[T]) MarshalBinary() ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w, s, counts := newWriter[T](hybridCacheKind), &c.state, c.counts()
	if err := c.checkStorable(); err != nil {
		return nil, err
	}
	for _, setting := range []int{counts.sinks, counts.window, counts.routed, int(c.Rule)} {
		w.Int(setting)
	}
	writeOptional(w, c.Scale)
	w.Int(len(c.Calibration))
	for _, fit := range c.Calibration {
		w.Float64(fit.Decay)
		w.Float64(fit.Strength)
		codec.WriteSlice(w, fit.Share[:])
		codec.WriteSlice(w, fit.Readout)
	}
	if w.Int64(s.seen); s.seen == 0 {
		return w.Finish(), nil
	}
	s.write(w)
	w.Float64(s.shareSum)
	for _, near := range s.near {
		codec.WriteSlice(w, near.keys.Data)
		codec.WriteSlice(w, near.values.Data)
	}
	for _, pool := range s.pools {
		codec.WriteSlice(w, pool.keys.Data)
		codec.WriteSlice(w, pool.values.Data)
		codec.WriteSlice(w, pool.scores)
		codec.WriteSlice(w, pool.windowScores)
		codec.WriteSlice(w, pool.tokens)
	}
	for _, far := range s.far {
		codec.WriteSlice(w, far.numbers)
	}
	return w.Finish(), nil
}

// checkStorable is checkFit, with the shape that the Calibration implies if no
// step has given one.
func (c *HybridCache[T]) checkStorable() error {
	switch {
	case c.state.seen > 0:
		return c.checkFit(c.state.shape)
	case len(c.Calibration) > 0:
		width := int(math.Sqrt(float64(len(c.Calibration[0].Readout))))
		return c.checkFit(shape{len(c.Calibration), 1, width, 1})
	}
	return nil
}

// UnmarshalBinary replaces c by a stored cache of the same element type.
func (c *HybridCache[T]) UnmarshalBinary(data []byte) error {
	return restore[T](c, hybridCacheKind, data, func(r *codec.Reader) (*HybridCache[T], error) {
		stored := &HybridCache[T]{
			Sinks: new(r.Int()), Window: r.Int(), Routed: new(r.Int()), Rule: Rule(r.Int()), Scale: readOptional(r),
			Workers: c.Workers, Progress: c.Progress,
		}
		for range r.Count(32) {
			fit := Calibration{Decay: r.Float64(), Strength: r.Float64()}
			copy(fit.Share[:], readExactly[float64](r, shareFeatures))
			fit.Readout = codec.ReadSlice[float64](r)
			stored.Calibration = append(stored.Calibration, fit)
		}
		s := &stored.state
		if s.seen, s.slotCounts = readSeen(r), stored.counts(); s.seen > 0 {
			s.shape, s.shareSum = readShape(r), r.Float64()
		}
		if err := stored.check(); err != nil {
			return nil, err
		}
		if err := cmp.Or(stored.checkStorable(), check.NonNegative(pkg, "the sum of shares", s.shareSum)); err != nil || s.seen == 0 {
			return stored, err
		}
		s.readSlots(r)
		return stored, nil
	})
}

// readSlots allocates only what the frame has been found to hold.
func (s *hybridState[T]) readSlots(r *codec.Reader) {
	matrix := func(rows, cols int) linalg.Matrix[T] {
		return linalg.Matrix[T]{Rows: rows, Cols: cols, RowStride: cols, ColStride: 1, Data: readModerate[T](r, rows*cols)}
	}
	for len(s.near) < s.kvHeads && r.Err() == nil {
		s.near = append(s.near, nearSlots[T]{matrix(s.sinks+s.window, s.keyWidth), matrix(s.sinks+s.window, s.valueWidth)})
	}
	for len(s.pools) < s.heads && r.Err() == nil {
		pool := routedSlots[T]{
			keys: matrix(s.routed, s.keyWidth), values: matrix(s.routed, s.valueWidth),
			scores: readExactly[float64](r, s.routed), windowScores: readExactly[float64](r, s.window), tokens: codec.ReadSlice[int64](r),
		}
		if err := cmp.Or(check.Len(pkg, "tokens", len(pool.tokens), s.routed), check.Each(pkg, "tokens", pool.tokens, check.NonNegative)); err != nil {
			r.Failf("%v", err)
		}
		s.pools = append(s.pools, pool)
	}
	for s.calibrated && len(s.far) < s.heads && r.Err() == nil {
		const largest = 1e60 // far above the sum of any stream's squares
		numbers := readExactly[float64](r, farStateSize(s.keyWidth, s.valueWidth))
		if r.Err() != nil || numbers[0] < 0 || linalg.Dot(numbers, numbers) > largest*largest {
			r.Failf("the state is not one that steps could have left")
			return
		}
		s.far = append(s.far, newFarState(s.keyWidth, s.valueWidth))
		copy(s.far[len(s.far)-1].numbers, numbers)
	}
	if r.Err() == nil {
		s.makeScratch()
	}
}
