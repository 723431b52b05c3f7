package privacy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

var errDisk = errors.New("the disk failed")

// A flakyStore fails the writes that fails picks, before or after they land.
type flakyStore struct {
	Store
	writes int
	fails  func(write int) bool
	lands  bool
}

func (f *flakyStore) CompareAndSwap(old, next []byte) error {
	f.writes++
	if !f.fails(f.writes) {
		return f.Store.CompareAndSwap(old, next)
	}
	if f.lands {
		ok(f.Store.CompareAndSwap(old, next))
	}
	return errDisk
}

func holding(data []byte) Store {
	store := NewMemoryStore()
	ok(store.CompareAndSwap(nil, data))
	return store
}

// serve does what a service would after any start: it opens the store, publishes
// the last release again, and replays every record that is not yet released.
// Step t has two records of t each, with a commit between them.
func serve(store Store, width int, opts Options, publish func(Release)) error {
	opts.Store = store
	sum, err := RestoreSum(store)
	if errors.Is(err, ErrEmptyStore) {
		sum, err = NewVectorSum(usual, width, 1<<12, &opts)
	}
	if err != nil {
		return err
	}
	release := must(sum.Last())
	for publish(release); release.Step < opts.Horizon; publish(release) {
		step, record := release.Step+1, make([]float64, width)
		record[0] = float64(step)
		for number := max(0, 2*step-5); number < 2*step; number++ { // starting too early is harmless
			if err := sum.AddNumbered(number, record...); err != nil && !errors.Is(err, ErrDuplicate) {
				return err
			}
			if number == 2*step-2 {
				err = sum.Commit()
			}
			if err != nil {
				return err
			}
		}
		if release, err = sum.EndStep(nil); err != nil {
			return err
		}
	}
	return nil
}

// A bulletin is all that the public has seen.
type bulletin map[int64]Release

func (b bulletin) post(t *testing.T, release Release) {
	t.Helper()
	if earlier, seen := b[release.Step]; seen && !cmp.Equal(earlier, release) {
		t.Errorf("step %d was released twice: %v and %v", release.Step, earlier.Total[0], release.Total[0])
	}
	b[release.Step] = release
}

func TestStoreFailsAtEveryWrite(t *testing.T) {
	const steps = 9
	for _, counter := range allCounters {
		for failing := 1; failing <= 2*steps+1; failing++ {
			for mode := range 4 {
				noiseless := mode&1 == 1
				// The second failure hits the restore itself.
				store := &flakyStore{Store: NewMemoryStore(), lands: mode&2 == 2, fails: func(write int) bool { return write == failing || write == failing+1 }}
				seen, failures := bulletin{}, 0
				for {
					err := serve(store, 1, Options{Horizon: steps, Counter: counter, InsecureNoNoise: noiseless}, func(r Release) { seen.post(t, r) })
					if err == nil {
						break
					}
					if failures++; !errors.Is(err, errDisk) || !errors.Is(err, ErrHalted) {
						t.Fatal(err)
					}
				}
				if failures != 2 || len(seen) != steps+1 {
					t.Fatalf("%v, write %d: %d failures and %d releases", counter, failing, failures, len(seen))
				}
				for step, release := range seen {
					if noiseless {
						wantWithin(t, fmt.Sprint(counter, " at step ", step), release.Total[0], float64(step*(step+1)), 1e-9)
					}
				}
			}
		}
	}
}

func TestVarianceSurvivesRestores(t *testing.T) {
	const steps = 7
	for _, counter := range allCounters {
		store := &flakyStore{Store: NewMemoryStore(), fails: func(write int) bool { return write%5 == 0 }}
		publish := func(r Release) {
			if r.Step > 0 {
				wantNoise(t, fmt.Sprint(counter, " at step ", r.Step), r.Total[1:], 0x1p13/usualMu*math.Sqrt(must(counter.Variance(r.Step, steps))))
			}
		}
		for err := errDisk; err != nil; err = serve(store, effort(8000), Options{Horizon: steps, Counter: counter}, publish) {
			if !errors.Is(err, errDisk) {
				t.Fatal(err)
			}
		}
	}
}

// With the sampler's key put back, a restore must be invisible.
func TestCheckpointHoldsTheWholeStateButTheKey(t *testing.T) {
	x, y := linearData(40, 3, 1, -2)
	bounds := Bounds{Features: []Range{{-3, 4}, {-2, 2}}, Target: Range{-9, 7}, Intercept: true, Norm: 1.2}
	for _, counter := range allCounters {
		store, opts := NewMemoryStore(), Options{Horizon: 40, Counter: counter, Neighbors: AddRemove, InsecureSrc: seeded(1)}
		steady := must(NewRegression(usual, bounds, &opts))
		opts.Store, opts.InsecureSrc = store, seeded(1)
		restarted := must(NewRegression(usual, bounds, &opts))
		for i := range y {
			ok(steady.Add(x.RawRowView(i), y[i]))
			ok(restarted.AddNumbered(int64(i), x.RawRowView(i), y[i]))
			ok(restarted.Commit())
			noise := restarted.hidden().noise
			restarted = must(RestoreRegression(store))
			restarted.hidden().noise = noise
			ok(errors.Join(steady.EndStep(), restarted.EndStep()))
			if !cmp.Equal(must(steady.Last()), must(restarted.Last())) || !cmp.Equal(must(steady.FitPlain()), must(restarted.FitPlain())) {
				t.Fatalf("%v differs at step %d", counter, i+1)
			}
		}
	}
}

func TestRestoreDrawsANewKey(t *testing.T) {
	store := NewMemoryStore()
	must(NewVectorSum(usual, 4, 1, &Options{Store: store, InsecureSrc: seeded(1)}))
	next := func() []float64 { return must(must(RestoreSum(holding(must(store.Load())))).EndStep(nil)).Total }
	if slices.Equal(next(), next()) {
		t.Error("two restores drew the same noise")
	}
}

func TestAFailedCommitHaltsEverything(t *testing.T) {
	for name, fails := range map[string]func(int) bool{
		"an error": func(write int) bool { return write == 2 },
		"a panic": func(write int) bool {
			if write == 2 {
				panic(errDisk)
			}
			return false
		},
	} {
		store, dst := &flakyStore{Store: NewMemoryStore(), fails: fails}, []float64{7}
		sum := must(NewSum(usual, unit, &Options{Store: store}))
		wantError(t, name, panicOf(func() { must(sum.EndStep(dst)) }), errDisk)
		wantWithin(t, "dst after "+name, dst[0], 7, 0)
		for _, err := range []error{sum.AddNumbered(1, 0), sum.Commit(), errorOf(sum.Last()), errorOf(sum.EndStep(nil))} {
			wantError(t, "a call after "+name, err, ErrHalted)
		}
	}
	r := must(NewRegression(usual, unitBounds(1), &Options{Store: &flakyStore{Store: NewMemoryStore(), fails: func(write int) bool { return write == 2 }}}))
	for _, err := range []error{r.EndStep(), errorOf(r.Fit()), errorOf(r.FitPlain()), errorOf(r.Moments()), errorOf(r.Unscale([]float64{0}))} {
		wantError(t, "a halted regression", err, ErrHalted)
	}
}

func panicOf(f func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	f()
	return nil
}

func TestRestoreFencesOffTheOlderCopy(t *testing.T) {
	store := NewMemoryStore()
	older := must(NewSum(usual, unit, &Options{Store: store}))
	wantError(t, "a record with no number", older.Add(1), quoin.ErrShape)
	newer := must(RestoreSum(store))
	wantError(t, "the older copy", errorOf(older.EndStep(nil)), ErrConflict)
	must(newer.EndStep(nil))
	wantError(t, "starting over", errorOf(NewSum(usual, unit, &Options{Store: store})), ErrConflict)
	wantError(t, "another kind", errorOf(RestoreRegression(store)), quoin.ErrCorrupt)
}

func TestRecoveryStartsAnEpochAtNoCharge(t *testing.T) {
	const width = 5000
	l := must(NewLedger(usual, nil))
	published := must(must(NewVectorSum(l.Share("sum", 0.6), width, 1, &Options{Horizon: 2})).EndStep(nil))
	opts := &Options{Horizon: 2, Store: NewMemoryStore(), RecoverFrom: &published}
	wantError(t, "another label", errorOf(NewVectorSum(l.Share("other", 0.1), width, 1, opts)), quoin.ErrInfeasible)
	wantError(t, "a larger share", errorOf(NewVectorSum(l.Share("sum", 0.7), width, 1, opts)), quoin.ErrInfeasible)
	wantError(t, "another width", errorOf(NewSum(l.Share("sum", 0.6), unit, opts)), quoin.ErrShape)
	must(NewVectorSum(l.Share("sum", 0.6), width, 1, opts))
	sum := must(RestoreSum(opts.Store))
	if !cmp.Equal(must(sum.Last()), published) || len(l.Charges()) != 1 {
		t.Errorf("recovery changed the release, or the charges %v", l.Charges())
	}
	next := must(sum.EndStep(nil))
	wantNoise(t, "both parts", next.Total, published.StdErr*math.Sqrt2)
	wantRelative(t, "StdErr", next.StdErr, published.StdErr*math.Sqrt2, 1e-12)
	wantError(t, "a step past the horizon", errorOf(sum.EndStep(nil)), quoin.ErrOutOfRange)
}

// damage returns data cut at each length, with each byte altered, and extended.
func damage(data []byte) [][]byte {
	all := [][]byte{append(bytes.Clone(data), 0)}
	for i := range data {
		altered := bytes.Clone(data)
		altered[i] ^= 1 << (i % 8)
		all = append(all, altered, data[:max(i, 1)])
	}
	return all
}

// resealed repairs the checksum, so that a change reaches the decoder behind it.
func resealed(data []byte) []byte {
	if len(data) < 4 {
		return data
	}
	body := bytes.Clone(data[:len(data)-4])
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func storedSum(tb testing.TB, counter Counter) []byte {
	return testenv.Read(tb, fmt.Sprintf("testdata/sum_v1_%v.bin", counter))
}

func TestDamagedCheckpointsAreRefusedAndKept(t *testing.T) {
	for _, damaged := range damage(storedSum(t, BLT)) {
		store := holding(damaged)
		wantError(t, "a damaged checkpoint", errorOf(RestoreSum(store)), quoin.ErrCorrupt)
		if !bytes.Equal(must(store.Load()), damaged) {
			t.Fatal("the store was changed")
		}
	}
	for name, alter := range map[string]func(*stream){
		"weaker noise":    func(s *stream) { s.mu *= 2 },
		"another counter": func(s *stream) { s.counter = Tree },
		"a later step":    func(s *stream) { s.last.Step = 21 },
		"a huge width":    func(s *stream) { s.domain = sumDomain{math.MaxInt32, unit} },
		"a NaN":           func(s *stream) { s.memory.floats[0] = math.NaN() },
	} {
		s := must(RestoreSum(holding(storedSum(t, BLT)))).hidden()
		alter(s)
		wantError(t, name, errorOf(RestoreSum(holding(s.encode()))), quoin.ErrCorrupt)
	}
}

// Each stored sum has had 5 of 20 steps, with the record (0.25, −0.5) numbered 0
// to 4, and holds a sixth in its open step.
func TestCheckpointVersion1Opens(t *testing.T) {
	for _, counter := range allCounters {
		twin := must(NewVectorSum(usual, 2, 1, &Options{Horizon: 20, Counter: counter, InsecureSrc: seeded(1)}))
		for range 5 {
			ok(twin.Add(0.25, -0.5))
			must(twin.EndStep(nil))
		}
		ok(twin.Add(0.25, -0.5))
		sum := must(RestoreSum(holding(storedSum(t, counter))))
		wantVector(t, "the stored release", must(sum.Last()).Total, must(twin.Last()).Total, 1e-6)
		wantError(t, "the stored record", sum.AddNumbered(5, 0, 0), ErrDuplicate)
		sum.hidden().noise, twin.hidden().noise = newSampler(seeded(2)), newSampler(seeded(2))
		for range 15 {
			got, want := must(sum.EndStep(nil)), must(twin.EndStep(nil))
			wantVector(t, counter.String(), append(got.Total, got.StdErr), append(want.Total, want.StdErr), 1e-6)
		}
	}
	// The stored regression is without noise, and has seen y = 3 + 2x at x = 0 to 4.
	model := must(must(RestoreRegression(holding(testenv.Read(t, "testdata/regression_v1.bin")))).Fit())
	wantVector(t, "the stored model", []float64{model.Coefficients[0], model.Intercept, float64(model.Step)}, []float64{2, 3, 5}, 1e-7)
}

func FuzzCheckpoint(f *testing.F) {
	for _, counter := range allCounters {
		f.Add(storedSum(f, counter))
	}
	f.Add(testenv.Read(f, "testdata/regression_v1.bin"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) == 0 {
			return
		}
		var s *stream
		if sum, err := RestoreSum(holding(resealed(data))); err == nil {
			s = sum.hidden()
			_ = sum.AddNumbered(math.MaxInt64, slices.Repeat([]float64{1}, len(s.open))...) // may be refused
		} else if r, other := RestoreRegression(holding(resealed(data))); other == nil {
			s = r.hidden().stream
			_, _ = r.Fit() // may overflow
		} else {
			wantError(t, "restoring a sum", err, quoin.ErrCorrupt)
			wantError(t, "restoring a regression", other, quoin.ErrCorrupt)
			return
		}
		var release Release
		if s.endStep(&release) == nil && slices.ContainsFunc(append(release.Total, release.StdErr), math.IsNaN) {
			t.Errorf("released %v", release)
		}
	})
}
