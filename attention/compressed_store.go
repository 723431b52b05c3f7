package attention

import (
	"cmp"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/parallel"
)

const compressedCacheKind = "attention.CompressedCache"

// MarshalBinary stores the cache.
func (c *CompressedCache[T]) MarshalBinary() ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w, s := newWriter[T](compressedCacheKind), &c.state
	for _, setting := range []int{c.Budget, c.Chunk, int(c.Method), c.History, c.Horizon, c.Recent} {
		w.Int(setting)
	}
	writeOptional(w, c.QueryNorm)
	writeOptional(w, c.Scale)
	if w.Bool(c.RoPE != nil); c.RoPE != nil {
		w.Float64(c.RoPE.Base)
		w.Int(c.RoPE.Width)
		w.Bool(c.RoPE.HalfSplit)
		codec.WriteSlice(w, c.RoPE.Frequencies)
	}
	if w.Int64(s.seen); s.seen == 0 {
		return w.Finish(), nil
	}
	s.write(w)
	w.Uint64(uint64(s.seed))
	w.Int(s.load)
	for h, kept := range s.kept {
		kept.write(w)
		codec.WriteSlice(w, s.received[h])
	}
	codec.WriteSlice(w, s.ring.queries)
	codec.WriteSlice(w, s.ring.lse)
	return w.Finish(), nil
}

// UnmarshalBinary replaces c by a stored cache of the same element type.
func (c *CompressedCache[T]) UnmarshalBinary(data []byte) error {
	return restore[T](c, compressedCacheKind, data, func(r *codec.Reader) (*CompressedCache[T], error) {
		stored := &CompressedCache[T]{
			Budget: r.Int(), Chunk: r.Int(), Method: Method(r.Int()), History: r.Int(), Horizon: r.Int(), Recent: r.Int(),
			QueryNorm: readOptional(r), Scale: readOptional(r), Src: c.Src, Workers: c.Workers, Progress: c.Progress,
		}
		if r.Bool() {
			stored.RoPE = &RoPE{Base: r.Float64(), Width: r.Int(), HalfSplit: r.Bool()}
			if frequencies := codec.ReadSlice[float64](r); len(frequencies) > 0 {
				stored.RoPE.Frequencies = frequencies
			}
		}
		seen := readSeen(r)
		if err := stored.check(); err != nil || seen == 0 {
			return stored, err
		}
		return stored, stored.readState(r, seen)
	})
}

func (c *CompressedCache[T]) readState(r *codec.Reader, seen int64) error {
	c.state = compressedState[T]{shape: readShape(r), method: c.Method, seed: parallel.Seed(r.Uint64()), seen: seen, load: r.Int()}
	s := &c.state
	for range s.kvHeads {
		kept, scored := readCoreset[T](r), 0
		if c.Method == HeavyHitters {
			scored = kept.len()
		}
		s.kept, s.received, s.receiving = append(s.kept, kept), append(s.received, readExactly[float64](r, scored)), append(s.receiving, nil)
		if err := cmp.Or(r.Err(), kept.Keys.checkShape("keys", 1, kept.len(), s.keyWidth), kept.Values.checkShape("values", 1, kept.len(), s.valueWidth),
			kept.checkBefore(seen), check.Within(pkg, "the load", s.load, kept.len(), 2*maxCount)); err != nil {
			return err
		}
	}
	s.ring = queryRing[T]{capacity: c.ringCapacity(), heads: s.heads, width: s.keyWidth}
	tokens := int(min(seen, int64(s.ring.capacity)))
	if err := check.Limit(pkg, "the probes", 4*maxWorkspace, tokens, s.heads, s.keyWidth); err != nil {
		return err
	}
	s.ring.queries, s.ring.lse = readExactly[T](r, tokens*s.heads*s.keyWidth), readExactly[float64](r, tokens*s.heads)
	return nil
}
