package privacy

import (
	"cmp"
	cryptorand "crypto/rand"
	"fmt"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

// Two things leak: releasing a step twice with fresh noise, which can be
// averaged, and reusing noise on other data, which can be subtracted. So a
// release leaves only after its state is committed, and a checkpoint never holds
// the sampler's key. Identity and generation make every checkpoint unique, so
// that comparing bytes is a compare-and-swap on them.

const (
	checkpointVersion = 1
	maxStoredMu       = 64     // more than any budget is granted
	maxStoredFloat    = 0x1p80 // more than any counter holds
)

// attach gives the stream an identity and an empty store.
func (s *stream) attach(store Store) error {
	held, err := store.Load()
	if err != nil {
		return err
	}
	if len(held) > 0 {
		return ErrConflict
	}
	s.store, s.identity = store, cryptorand.Text()
	return nil
}

// commit writes the state to the store, if there is one. The caller holds the
// lock, or the only reference.
func (s *stream) commit() error {
	if s.store == nil {
		return nil
	}
	s.halted = true // and stays so if the store fails or panics
	s.generation++
	next := s.encode()
	if err := s.store.CompareAndSwap(s.committed, next); err != nil {
		return fmt.Errorf("%w: %w", ErrHalted, err)
	}
	s.committed, s.halted = next, false
	return nil
}

// commitOpenStep commits between releases.
func (s *stream) commitOpenStep() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case s.store == nil:
		return check.Errorf(pkg, quoin.ErrShape, "there is no Store to commit to")
	case s.halted:
		return ErrHalted
	}
	return s.commit()
}

// restoreStream loads a stream and commits it again, which both fences off any
// older live copy and makes sure that what was read is durable.
func restoreStream[D domain](store Store, decodeDomain func(*codec.Reader) D) (*stream, error) {
	if err := check.NotNil(pkg, "store", store); err != nil {
		return nil, err
	}
	data, err := store.Load()
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, ErrEmptyStore
	}
	var zero D
	r := codec.NewReader(data, zero.kind(), checkpointVersion)
	s := &stream{plan: plan{domain: decodeDomain(r)}, store: store, committed: data}
	if err := s.decode(r); err != nil {
		return nil, err
	}
	if !s.noiseless() {
		s.noise = newSampler(nil)
	}
	if err := s.commit(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *stream) encode() []byte {
	w := codec.NewWriter(s.domain.kind(), checkpointVersion)
	s.domain.encode(w)
	w.Int(int(s.counter))
	w.Int(int(s.neighbors))
	w.Int64(s.horizon)
	w.Float64(s.mu)
	w.Float64(s.spent.Epsilon)
	w.Float64(s.spent.Delta)

	w.Text(s.identity)
	w.Uint64(s.generation)
	w.Int64(s.number)
	w.Int64(s.records)
	codec.WriteSlice(w, s.open)
	codec.WriteSlice(w, s.memory.ints)
	codec.WriteSlice(w, s.memory.floats)
	for _, release := range []Release{s.base, s.last} {
		w.Int64(release.Step)
		codec.WriteSlice(w, release.Total)
		w.Float64(release.StdErr)
	}
	return w.Finish()
}

// decode reads what encode wrote after the domain. The factorization and the
// grid are recomputed, never trusted.
func (s *stream) decode(r *codec.Reader) error {
	s.counter, s.neighbors, s.horizon = Counter(r.Int()), Neighbors(r.Int()), r.Int64()
	s.grant = grant{r.Float64(), Budget{r.Float64(), r.Float64()}}

	s.identity, s.generation, s.number, s.records = r.Text(), r.Uint64(), r.Int64(), r.Int64()
	s.open = codec.ReadSlice[int64](r)
	s.memory = memory{codec.ReadSlice[int64](r), codec.ReadSlice[float64](r), make([]int64, len(s.open))}
	for _, release := range []*Release{&s.base, &s.last} {
		*release = Release{r.Int64(), codec.ReadSlice[float64](r), r.Float64(), s.spent}
	}
	if err := r.Close(); err != nil {
		return err
	}
	if err := s.replan(); err != nil {
		r.Failf("%v", err)
	} else if !s.consistent() {
		r.Failf("its state does not fit its parameters") // and says no more, as the state is secret
	}
	return r.Err()
}

func (p *plan) replan() error {
	if err := p.factorize(); err != nil {
		return err
	}
	if !p.noiseless() {
		if err := cmp.Or(check.Between(pkg, "mu", p.mu, 0, maxStoredMu), p.spent.validate()); err != nil {
			return err
		}
		if p.mu > gaussianMu(p.spent.Epsilon, p.spent.Delta) {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "its noise is too weak for the budget that it reports")
		}
	}
	return p.fitGrid()
}

func (s *stream) consistent() bool {
	width := s.domain.width()
	if cmp.Or(s.base.validate("", width), s.last.validate("", width)) != nil {
		return false
	}
	t := s.last.Step - s.base.Step
	if t < 0 || t > s.epochLength() || s.horizon == 0 && t == s.epochLength() {
		return false
	}
	ints, floats := s.factorization.memorySize(width, t)
	if len(s.open) != width || len(s.memory.ints) != ints || len(s.memory.floats) != floats {
		return false
	}
	if s.counter == BLT && s.memory.floats[floats-1] < 0 { // a sum of squares
		return false
	}
	wild := func(x float64) bool { return math.IsNaN(x) || math.Abs(x) > maxStoredFloat }
	return s.number >= unnumbered && s.records >= 0 && !slices.ContainsFunc(s.memory.floats, wild)
}
