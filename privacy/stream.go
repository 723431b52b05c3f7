package privacy

import (
	"cmp"
	"math"
	"sync"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/option"
)

const (
	maxWidth  = 1 << 20 // also keeps the error of a norm below clipMargin
	maxMemory = 1 << 26 // numbers in a counter
)

// A domain is the public description of one record, as a vector to be summed.
type domain interface {
	validate(Neighbors) error
	width() int

	// sensitivity bounds the L2 distance that one record can move a sum.
	sensitivity(Neighbors) float64

	// peak bounds the magnitude of a coordinate of a clipped record.
	peak() float64

	// kind names the stored format, and encode writes the domain in it.
	kind() string
	encode(*codec.Writer)
}

// A plan holds the public parameters of a stream, and what follows from them.
type plan struct {
	domain    domain
	counter   Counter
	neighbors Neighbors
	horizon   int64 // 0 if unknown
	grant

	factorization factorization
	scale         float64 // γ, integer units per unit of data
	maxRecords    int64   // in one epoch, under Replace
}

// epochLength is the number of steps that one set of noise serves. A stream of
// unknown horizon then starts afresh on top of its last release. That costs no
// privacy, because each record lies in one epoch.
func (p *plan) epochLength() int64 { return cmp.Or(p.horizon, maxHorizon) }

func (p *plan) draws() int64 { return int64(p.domain.width()) * p.factorization.rows() }

func (p *plan) noiseless() bool { return p.grant == noGuarantee }

// factorize validates the parameters other than the grant, and sets the factorization.
func (p *plan) factorize() (err error) {
	if err := cmp.Or(p.neighbors.validate(), p.domain.validate(p.neighbors), check.NonNegative(pkg, "Horizon", p.horizon)); err != nil {
		return err
	}
	if p.horizon == 0 && p.counter != BLT {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Horizon is 0, and the %v counter needs a known one", p.counter)
	}
	if p.factorization, err = p.counter.factorize(p.epochLength()); err != nil {
		return err
	}
	ints, floats := p.factorization.memorySize(1, p.epochLength())
	return check.Limit(pkg, "the counter's memory in numbers", maxMemory, ints+floats, p.domain.width())
}

// fitGrid sets the scale from the grant.
func (p *plan) fitGrid() error {
	sensitivity := p.domain.sensitivity(p.neighbors)
	if err := check.Positive(pkg, "the sensitivity that the bounds imply", sensitivity); err != nil {
		return err
	}
	if p.noiseless() {
		_, exponent := math.Frexp(p.domain.peak())
		p.scale = math.Ldexp(1, 33-exponent) // a power of two keeps whole numbers exact
	} else {
		p.scale = gridScale(p.factorization, p.epochLength(), p.domain.width(), sensitivity, p.mu)
	}
	if p.scale <= 0 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the budget is too small for %d steps of %d coordinates", p.epochLength(), p.domain.width())
	}
	if !check.IsFinite(p.scale) || 0x1p80/p.scale > maxTotal {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the bounds imply a sensitivity of %v, too near the limits of float64", sensitivity)
	}
	p.maxRecords = recordLimit(p.scale * p.domain.peak())
	return nil
}

// recordLimit returns how many records with coordinates up to peak, in integer
// units, keep a sum within 2^62.
func recordLimit(peak float64) int64 { return 1 << 62 / int64(math.Ceil(peak*clipMargin)) }

// A stream is the running sum behind [Sum] and [Regression]. The exported types
// reach it only through a closure, which neither fmt nor reflection can open.
type stream struct {
	plan

	mutex sync.Mutex
	noise *sampler
	state

	store     Store  // nil unless durable
	committed []byte // what store holds
	halted    bool
}

// state is what a checkpoint holds beside the plan.
type state struct {
	identity   string
	generation uint64
	number     int64   // of the last record accepted, or −1
	records    int64   // accepted in this epoch
	open       []int64 // sum of the open step
	memory     memory
	base       Release // where this epoch started
	last       Release
}

// newStream returns a stream that is not yet paid for and has no store.
func newStream(funding Funding, d domain, o Options) (*stream, error) {
	s := &stream{plan: plan{domain: d, counter: o.Counter, neighbors: o.Neighbors, horizon: o.Horizon, grant: noGuarantee}}
	err := cmp.Or(s.factorize(), checkOptional("Store", o.Store), checkOptional("InsecureSrc", o.InsecureSrc))
	if err == nil && !o.InsecureNoNoise {
		if err = check.NotNil(pkg, "funding", funding); err == nil {
			s.grant, err = funding.quote(s.neighbors, s.draws())
		}
	}
	if err == nil {
		err = s.fitGrid()
	}
	if err != nil {
		return nil, err
	}
	s.number, s.open, s.last.Total = -1, make([]int64, d.width()), make([]float64, d.width())
	if o.RecoverFrom != nil {
		if err := o.RecoverFrom.validate("RecoverFrom", d.width()); err != nil {
			return nil, err
		}
		s.last.copyFrom(*o.RecoverFrom)
	}
	s.last.Spent = s.spent
	s.startEpoch()
	if !s.noiseless() {
		s.noise = newSampler(o.InsecureSrc)
	}
	return s, nil
}

// startStream returns a stream that is paid for and, if durable, committed.
func startStream(funding Funding, d domain, opts *Options) (*stream, error) {
	o := option.OrZero(opts)
	s, err := newStream(funding, d, o)
	if err == nil && o.Store != nil {
		err = s.attach(o.Store)
	}
	if err == nil && !s.noiseless() {
		err = funding.pay(s.draws(), o.RecoverFrom != nil)
	}
	if err == nil {
		err = s.commit()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *stream) startEpoch() {
	s.base.copyFrom(s.last)
	s.records = 0
	s.memory = newMemory(s.factorization, len(s.open))
}

// checkOpen fails unless there is a step to add to.
func (s *stream) checkOpen() error {
	if s.halted {
		return ErrHalted
	}
	if s.horizon > 0 && s.last.Step >= s.horizon {
		return errPastHorizon(s.horizon)
	}
	return nil
}

func errPastHorizon(horizon int64) error {
	return check.Errorf(pkg, quoin.ErrOutOfRange, "all %d steps of the horizon have ended", horizon)
}

// unnumbered stands for the number of a record that has none.
const unnumbered = -1

func checkNumber(number int64) error {
	if number < 0 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the record's number is negative")
	}
	return nil
}

// add lets accumulate add one valid record to the open step's sum. No refusal
// depends on a sum, or else one record could decide the fate of many.
func (s *stream) add(number int64, accumulate func(open []int64, scale float64)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.checkOpen(); err != nil {
		return err
	}
	switch {
	case number == unnumbered && s.store != nil:
		return check.Errorf(pkg, quoin.ErrShape, "a durable mechanism needs AddNumbered, so that a replay cannot count a record twice")
	case number != unnumbered && number <= s.number:
		return ErrDuplicate
	case s.neighbors == Replace && s.records >= s.maxRecords:
		return check.Errorf(pkg, quoin.ErrTooLarge, "more records could overflow the total")
	}
	accumulate(s.open, s.scale)
	s.number = max(s.number, number)
	if s.neighbors == Replace {
		s.records++
	}
	return nil
}

// endStep closes the open step and, once that is committed, copies its release
// to dst, which may be nil.
func (s *stream) endStep(dst *Release) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.checkOpen(); err != nil {
		return err
	}
	s.last.Step++
	t := s.last.Step - s.base.Step
	rowSquare := s.factorization.advance(&s.memory, s.noise, t, s.open, s.last.Total)
	clear(s.open)
	for i, total := range s.last.Total {
		s.last.Total[i] = s.base.Total[i] + total/s.scale
	}
	if !s.noiseless() {
		s.last.StdErr = math.Hypot(s.base.StdErr, noiseScale/s.scale*math.Sqrt(rowSquare))
	}
	if s.horizon == 0 && t == s.epochLength() {
		s.startEpoch()
	}
	if err := s.commit(); err != nil {
		return err
	}
	if dst != nil {
		dst.copyFrom(s.last)
	}
	return nil
}

func (s *stream) lastRelease() (release Release, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.halted {
		return Release{}, ErrHalted
	}
	release.copyFrom(s.last)
	return release, nil
}
