package attention

import (
	"cmp"
	"context"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/option"
)

// A CoresetStream keeps a coreset of one head's pairs as they arrive, with no
// queries, by merge and reduce: every 4·Size pairs are reduced to Size, and so
// are every four coresets of one level. Time is linear, and memory is
// O(Size·log(n/Size)). Streams merge, so shards can be compressed apart.
//
// Set Size and start adding. A failed call leaves the stream as it was.
// A CoresetStream is not safe for concurrent use.
type CoresetStream[T Float] struct {
	// Size is the number of pairs that each reduction keeps, at most 8192.
	Size int

	// Method is Refit, the default, or Subset.
	Method Method

	// Scale and QueryNorm are as in [CoresetOptions].
	Scale, QueryNorm *float64

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far a call has come.
	Progress func(quoin.Progress)

	seen   int64
	open   *Coreset[T]     // exact pairs; nil until the first arrive
	levels [][]*Coreset[T] // which are never changed once made
}

const (
	streamFanIn   = 4
	maxStreamSize = 8192 // whose blocks just fit maxWorkspace
	streamKind    = "attention.CoresetStream"
)

// reduceAsStream is [Compress] for more pairs than fit in one piece.
func reduceAsStream[T Float](ctx context.Context, input *Coreset[T], size int, o *CoresetOptions[T]) (*Coreset[T], error) {
	s := &CoresetStream[T]{Size: size, Method: o.Method, Scale: o.Scale, QueryNorm: o.QueryNorm, Workers: o.Workers, Progress: o.Progress}
	if err := check.Limit(pkg, "size", maxStreamSize, size); err != nil {
		return nil, err
	}
	if err := s.add(ctx, input, 0); err != nil {
		return nil, err
	}
	return s.reduce(ctx, s.Union())
}

func (s *CoresetStream[T]) check() error {
	if s == nil {
		return check.NotNil(pkg, "stream", s)
	}
	return cmp.Or(check.AtLeast(pkg, "Size", s.Size, 1), check.Limit(pkg, "Size", maxStreamSize, max(s.Size, 0)),
		checkEnum("Method", s.Method, Subset), checkScale(s.Scale), checkQueryNorm(s.QueryNorm), check.NonNegative(pkg, "Workers", s.Workers))
}

func (s *CoresetStream[T]) checkWidths(k, v Tensor[T]) error {
	if s.open == nil {
		return nil
	}
	return cmp.Or(k.checkShape("k", 1, k.Tokens, s.open.Keys.Width), v.checkShape("v", 1, v.Tokens, s.open.Values.Width))
}

// Add takes any number of pairs, of one head. It copies them.
func (s *CoresetStream[T]) Add(ctx context.Context, k, v Tensor[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), s.check(), k.checkShape("k", 1, k.Tokens, k.Width), checkPairs(k, v)); err != nil {
		return err
	}
	if err := cmp.Or(s.checkWidths(k, v), k.checkFinite("k"), v.checkFinite("v")); err != nil {
		return err
	}
	next := s.draft()
	if err := next.add(ctx, viewPairs(k, v, nil, 0), s.seen); err != nil {
		return err
	}
	next.seen += int64(k.Tokens)
	*s = *next
	return nil
}

// Merge adds what other holds, as if its pairs came after those of s.
// It does not change other.
func (s *CoresetStream[T]) Merge(ctx context.Context, other *CoresetStream[T]) error {
	if err := cmp.Or(check.Context(ctx, pkg), s.check(), other.check()); err != nil || other.open == nil {
		return err
	}
	if err := s.checkWidths(other.open.Keys, other.open.Values); err != nil {
		return err
	}
	width := other.open.Keys.Width
	if mine, theirs := scaleOr(s.Scale, width), scaleOr(other.Scale, width); mine != theirs {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the other stream's Scale is %g, want %g", theirs, mine)
	}
	if err := check.Within(pkg, "the pairs seen by both streams", s.seen+other.seen, 0, maxSeen); err != nil {
		return err
	}
	next := s.draft()
	for level, coresets := range other.levels {
		for _, c := range coresets {
			shifted := union(c)
			for i := range shifted.Indices {
				shifted.Indices[i] += s.seen
			}
			if err := next.place(ctx, shifted, level); err != nil {
				return err
			}
		}
	}
	if err := next.add(ctx, other.open, s.seen); err != nil {
		return err
	}
	next.seen += other.seen
	*s = *next
	return nil
}

// draft returns a copy that can grow without changing s.
func (s *CoresetStream[T]) draft() *CoresetStream[T] {
	next := *s
	next.levels = slices.Clone(s.levels)
	if s.open != nil {
		next.open = new(*s.open)
	}
	return &next
}

func (s *CoresetStream[T]) add(ctx context.Context, pairs *Coreset[T], indexOffset int64) error {
	for i := range pairs.len() {
		if s.open == nil {
			s.open = emptyCoreset[T](pairs.Keys.Width, pairs.Values.Width)
		}
		if s.open.pushEntry(pairs, i, indexOffset); s.open.len() < streamFanIn*s.Size {
			continue
		}
		reduced, err := s.reduce(ctx, s.open)
		if err != nil {
			return err
		}
		if err := s.place(ctx, reduced, 0); err != nil {
			return err
		}
		s.open = emptyCoreset[T](pairs.Keys.Width, pairs.Values.Width)
		option.Report(s.Progress, "reduce", i+1, pairs.len())
	}
	return ctx.Err()
}

// place puts c on a level, and carries a full level to the next.
func (s *CoresetStream[T]) place(ctx context.Context, c *Coreset[T], level int) (err error) {
	for ; ; level++ {
		for len(s.levels) <= level {
			s.levels = append(s.levels, nil)
		}
		if s.levels[level] = append(s.levels[level], c); len(s.levels[level]) < streamFanIn {
			return nil
		}
		if c, err = s.reduce(ctx, union(s.levels[level]...)); err != nil {
			return err
		}
		s.levels[level] = nil
	}
}

func (s *CoresetStream[T]) reduce(ctx context.Context, c *Coreset[T]) (*Coreset[T], error) {
	o := &CoresetOptions[T]{Method: s.Method, Scale: new(scaleOr(s.Scale, c.Keys.Width)), QueryNorm: s.QueryNorm, Workers: s.Workers}
	if o.QueryNorm == nil {
		o.QueryNorm = new(largestNorm(c.Keys))
	}
	b := newBuilder(c, o)
	b.onePiece = true
	return b.build(ctx, s.Size)
}

// Seen returns the number of pairs added so far.
func (s *CoresetStream[T]) Seen() int64 { return option.OrZero(s).seen }

// Union returns a copy of all that the stream holds, or nil if that is nothing.
// It is larger than the result of [CoresetStream.Coreset], but more accurate,
// and takes no fitting.
func (s *CoresetStream[T]) Union() *Coreset[T] {
	if s == nil || s.open == nil {
		return nil
	}
	return union(append(slices.Concat(s.levels...), s.open)...)
}

// Coreset reduces all that the stream holds to at most Size pairs. The stream
// can go on.
func (s *CoresetStream[T]) Coreset(ctx context.Context) (*Coreset[T], error) {
	if err := cmp.Or(check.Context(ctx, pkg), s.check()); err != nil {
		return nil, err
	}
	if s.open == nil {
		return nil, check.NotEmpty(pkg, "stream", 0)
	}
	return s.reduce(ctx, s.Union())
}

// MarshalBinary stores the stream with its settings, but for Workers and Progress.
func (s *CoresetStream[T]) MarshalBinary() ([]byte, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	w := newWriter[T](streamKind)
	w.Int(s.Size)
	w.Int(int(s.Method))
	writeOptional(w, s.Scale)
	writeOptional(w, s.QueryNorm)
	if w.Int64(s.seen); s.seen > 0 {
		s.open.write(w)
		w.Int(len(s.levels))
		for _, level := range s.levels {
			w.Int(len(level))
			for _, c := range level {
				c.write(w)
			}
		}
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces s by a stored stream of the same element type. It
// keeps Workers and Progress.
func (s *CoresetStream[T]) UnmarshalBinary(data []byte) error {
	return restore[T](s, streamKind, data, func(r *codec.Reader) (*CoresetStream[T], error) {
		stored := &CoresetStream[T]{
			Size: r.Int(), Method: Method(r.Int()), Scale: readOptional(r), QueryNorm: readOptional(r), seen: readSeen(r),
			Workers: s.Workers, Progress: s.Progress,
		}
		if stored.seen == 0 {
			return stored, stored.check()
		}
		stored.open = readCoreset[T](r)
		stored.levels = make([][]*Coreset[T], r.Count(8))
		for level := range stored.levels {
			for range r.Count(8) {
				c := readCoreset[T](r)
				if err := cmp.Or(r.Err(), stored.checkWidths(c.Keys, c.Values)); err != nil {
					return nil, err
				}
				stored.levels[level] = append(stored.levels[level], c)
			}
		}
		if err := r.Err(); err != nil {
			return nil, err
		}
		all := stored.Union()
		return stored, cmp.Or(stored.check(), all.check(), check.NotEmpty(pkg, "stream", all.len()), all.checkBefore(stored.seen))
	})
}

// checkBefore requires that every entry be among the first seen.
func (c *Coreset[T]) checkBefore(seen int64) error {
	if c.len() == 0 {
		return nil
	}
	return check.Within(pkg, "the last index", c.Indices[c.len()-1], 0, seen-1)
}
