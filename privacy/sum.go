package privacy

import (
	"cmp"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

// A Sum publishes a running total again and again, under one budget for all
// time. Add any number of records to a step, then end it to get one [Release].
// The noise grows with the number of steps, not of records.
//
// The unit of privacy is one record (see [Neighbors]). Steps and their timing
// are public, so they must not depend on the records. Records may depend on
// earlier releases. Errors are for the data holder, and not safe to publish.
// The noise is safe against floating-point attacks, but not constant-time.
//
// A Sum is safe for concurrent use. Printing or marshaling it shows nothing of
// its state, which persists only through [Options.Store].
type Sum struct {
	hidden func() *stream
}

// NewSum returns a Sum of single numbers, each clamped to bounds. Its
// sensitivity is High − Low under [Replace], which refuses bounds more than 2^20
// widths away from zero, and the larger of |Low| and |High| under [AddRemove].
// If opts is nil, defaults are used.
func NewSum(funding Funding, bounds Range, opts *Options) (*Sum, error) {
	return wrapSum(startStream(funding, sumDomain{dim: 1, bounds: bounds}, opts))
}

// NewVectorSum returns a Sum of vectors of length dim, each scaled down to a
// Euclidean norm of at most norm. Its sensitivity is 2·norm under [Replace] and
// norm under [AddRemove]. The limits are 2^20 for dim, and 2^26 for dim times
// the numbers that the [Counter] keeps. If opts is nil, defaults are used.
func NewVectorSum(funding Funding, dim int, norm float64, opts *Options) (*Sum, error) {
	if err := check.Positive(pkg, "norm", norm); err != nil {
		return nil, err
	}
	return wrapSum(startStream(funding, sumDomain{dim: dim, bounds: Range{-norm, norm}}, opts))
}

// RestoreSum continues the Sum that store holds, from its last commit and at no
// cost in privacy. Any older copy that is still running fails its next commit.
// [Sum.Last] says which steps have ended; do not end those again. Replay the
// records from there or from any earlier point, and skip those that give
// [ErrDuplicate].
func RestoreSum(store Store) (*Sum, error) {
	return wrapSum(restoreStream(store, func(r *codec.Reader) sumDomain {
		return sumDomain{r.Int(), Range{r.Float64(), r.Float64()}}
	}))
}

func wrapSum(s *stream, err error) (*Sum, error) {
	if err != nil {
		return nil, err
	}
	return &Sum{func() *stream { return s }}, nil
}

func (s *Sum) stream() (*stream, error) {
	if s == nil || s.hidden == nil {
		return nil, errUnconstructed("Sum")
	}
	return s.hidden(), nil
}

// Add puts one record, a number or the entries of a vector, in the open step. A
// record outside the bounds is clipped silently. One that is not finite or has
// the wrong length is an error, and changes nothing.
func (s *Sum) Add(record ...float64) error { return s.add(unnumbered, record) }

// AddNumbered is [Sum.Add] for records that may be replayed, and the only way to
// add to a durable Sum. It returns [ErrDuplicate] unless number is above that
// of the last record accepted.
//
// Assign the numbers yourself: not negative, increasing in feed order, and the
// same on a replay. Never take them from a record or its sender, since one large
// number would suppress every later record.
func (s *Sum) AddNumbered(number int64, record ...float64) error {
	if err := checkNumber(number); err != nil {
		return err
	}
	return s.add(number, record)
}

func (s *Sum) add(number int64, record []float64) error {
	st, err := s.stream()
	if err != nil {
		return err
	}
	d := st.domain.(sumDomain)
	if err := checkRecord("record", record, d.dim); err != nil {
		return err
	}
	return st.add(number, func(open []int64, scale float64) { d.accumulate(open, scale, record) })
}

// EndStep ends the open step, which may be empty, and returns its release. The
// Total is written to dst, or to new memory if dst is nil. With a dst and no
// Store, only the [SquareRoot] counter allocates.
//
// A durable Sum commits first, and gives [ErrHalted] if that fails.
func (s *Sum) EndStep(dst []float64) (Release, error) {
	st, err := s.stream()
	if err == nil && dst != nil {
		err = check.Len(pkg, "dst", len(dst), st.domain.width())
	}
	if err != nil {
		return Release{}, err
	}
	release := Release{Total: dst}
	if err := st.endStep(&release); err != nil {
		return Release{}, err
	}
	return release, nil
}

// Last repeats the latest release bit for bit, at no cost in privacy. Before
// the first step it is a total of zero at step 0.
func (s *Sum) Last() (Release, error) {
	st, err := s.stream()
	if err != nil {
		return Release{}, err
	}
	return st.lastRelease()
}

// Commit saves the open step of a durable Sum without releasing anything, so
// that the records added so far survive a crash.
func (s *Sum) Commit() error {
	st, err := s.stream()
	if err != nil {
		return err
	}
	return st.commitOpenStep()
}

// sumDomain is an interval if dim is 1, and otherwise the ball of radius bounds.High.
type sumDomain struct {
	dim    int
	bounds Range
}

func (d sumDomain) validate(neighbors Neighbors) error {
	if err := cmp.Or(check.Positive(pkg, "dim", d.dim), d.bounds.validate("bounds")); err != nil {
		return err
	}
	if d.dim > 1 && d.bounds.Low != -d.bounds.High {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the bounds of a vector are not symmetric")
	}
	// Further out, the error of scaling a value to the grid would outgrow clipMargin.
	if neighbors == Replace && d.peak() > 0x1p20*d.sensitivity(Replace) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "bounds [%v, %v] are too narrow for their distance from zero; center the data first",
			d.bounds.Low, d.bounds.High)
	}
	return check.Limit(pkg, "dim", maxWidth, d.dim)
}

func (d sumDomain) width() int    { return d.dim }
func (d sumDomain) peak() float64 { return max(math.Abs(d.bounds.Low), math.Abs(d.bounds.High)) }
func (sumDomain) kind() string    { return "privacy.Sum" }

func (d sumDomain) sensitivity(neighbors Neighbors) float64 {
	if neighbors == Replace {
		return d.bounds.High - d.bounds.Low
	}
	return d.peak()
}

func (d sumDomain) encode(w *codec.Writer) {
	w.Int(d.dim)
	w.Float64(d.bounds.Low)
	w.Float64(d.bounds.High)
}

func (d sumDomain) accumulate(open []int64, scale float64, record []float64) {
	if d.dim == 1 {
		open[0] += toGrid(scale * d.bounds.clamp(record[0]))
		return
	}
	largest, relative := splitNorm(record)
	if largest == 0 {
		return
	}
	norm := d.bounds.High
	length := min(largest/norm, 1/relative) * (scale * norm)
	for i, x := range record {
		open[i] += toGrid(x / largest * length)
	}
}

func toGrid(x float64) int64 { return int64(math.RoundToEven(x)) }

// splitNorm returns the norm of x as two factors: the largest magnitude, and the
// norm relative to it. The product itself may overflow, and a bound divided by
// it may be subnormal and so clip to the wrong length.
func splitNorm(x []float64) (largest, relative float64) {
	for _, v := range x {
		largest = max(largest, math.Abs(v))
	}
	if largest == 0 {
		return 0, 0
	}
	for _, v := range x {
		relative += (v / largest) * (v / largest)
	}
	return largest, math.Sqrt(relative)
}
