package privacy

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func TestSensitivitySetsTheNoise(t *testing.T) {
	for _, c := range []struct {
		bounds             Range
		replace, addRemove float64
	}{{Range{0, 100}, 100, 100}, {Range{-100, 0}, 100, 100}, {Range{-3, 5}, 8, 5}, {Range{-12, -10}, 2, 12}} {
		for neighbors, want := range map[Neighbors]float64{Replace: c.replace, AddRemove: c.addRemove} {
			sum := must(NewSum(usual, c.bounds, &Options{Horizon: 1, Neighbors: neighbors}))
			wantRelative(t, fmt.Sprint(c.bounds, neighbors), must(sum.EndStep(nil)).StdErr, want/usualMu, 1e-6)
		}
	}
	for neighbors, want := range map[Neighbors]float64{Replace: 6, AddRemove: 3} {
		sum := must(NewVectorSum(usual, 4, 3, &Options{Horizon: 1, Neighbors: neighbors}))
		wantRelative(t, fmt.Sprint("a vector under ", neighbors), must(sum.EndStep(nil)).StdErr, want/usualMu, 1e-6)
	}
}

// anyFloat draws from all finite magnitudes.
func anyFloat(t *rapid.T, label string) float64 {
	return math.Ldexp(rapid.Float64Range(-1, 1).Draw(t, label), rapid.IntRange(-1074, 1023).Draw(t, label+" exponent"))
}

// nearOrAny draws either close to the bound, where clipping begins, or anything.
func nearOrAny(t *rapid.T, label string, bound float64) float64 {
	if rapid.IntRange(0, 3).Draw(t, label+" is near") > 0 {
		return bound * (float64(rapid.IntRange(-4, 4).Draw(t, label)) / 4)
	}
	return anyFloat(t, label)
}

// wantBoundedShift is the step of the proof that clipping must provide. It takes
// the integers that one record adds in each of two worlds.
func wantBoundedShift(t *rapid.T, s *stream, a, b []int64) {
	if s.neighbors == AddRemove {
		clear(b)
	}
	squares := 0.0
	for i := range a {
		squares += float64(a[i]-b[i]) * float64(a[i]-b[i])
		if math.Abs(float64(a[i]))*float64(s.maxRecords) > 0x1p62 {
			t.Fatalf("%d records of %d overflow", s.maxRecords, a[i])
		}
	}
	if mu := math.Sqrt(squares*s.factorization.columnSquare()) / noiseScale; mu > s.mu {
		t.Fatalf("the shift gives mu %v, over %v", mu, s.mu)
	}
}

func TestNoRecordMovesASumTooFar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		opts := &Options{Horizon: 1, Neighbors: Neighbors(rapid.IntRange(0, 1).Draw(t, "neighbors"))}
		dim, size := rapid.IntRange(1, 5).Draw(t, "dim"), math.Ldexp(rapid.Float64Range(1, 2).Draw(t, "size"), rapid.IntRange(-900, 800).Draw(t, "exponent"))
		sum := must(NewVectorSum(usual, dim, size, opts))
		if dim == 1 {
			low := size * rapid.Float64Range(-1e6, 1e6).Draw(t, "offset")
			sum = must(NewSum(usual, Range{low, low + size}, opts))
		}
		record := make([]float64, dim)
		for i := range record {
			record[i] = nearOrAny(t, "entry", size)
		}
		s := sum.hidden()
		ok(sum.Add(record...))
		first := slices.Clone(s.open)
		clear(s.open)
		floats.Scale(-1, record)
		ok(sum.Add(record...))
		wantBoundedShift(t, s, first, s.open)
	})
}

func TestClippingAtExtremeScales(t *testing.T) {
	for _, c := range []struct{ norm, size, want float64 }{{3e-16, 4e307, 3e-16}, {1, 1e9, 1}, {1e-200, 1e-250, 5e-250}, {10, 1, 5}, {4.5, 1, 4.5}, {1e200, 1e300, 1e200}} {
		sum := must(NewVectorSum(nil, 2, c.norm, &Options{InsecureNoNoise: true}))
		ok(sum.Add(3*c.size, -4*c.size))
		ok(sum.Add(0, 0))
		total := must(sum.EndStep(nil)).Total
		wantWithin(t, fmt.Sprint(c), total[0], 0.6*c.want, 1e-9*c.norm)
		wantWithin(t, fmt.Sprint(c), total[1], -0.8*c.want, 1e-9*c.norm)
	}
}

func TestBadRecordsChangeNothing(t *testing.T) {
	sum := must(NewVectorSum(usual, 2, 1, &Options{Horizon: 2}))
	r := must(NewRegression(usual, unitBounds(2), &Options{Horizon: 2}))
	ok(sum.AddNumbered(5, 0.1, 0.2))
	ok(r.AddNumbered(5, []float64{0.1, 0.2}, 0.3))
	state := func() []byte { return append(sum.hidden().encode(), r.hidden().encode()...) }
	before := state()
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		wantError(t, "an entry", sum.AddNumbered(9, 0.5, bad), quoin.ErrNotFinite)
		wantError(t, "a feature", r.AddNumbered(9, []float64{0.5, bad}, 0), quoin.ErrNotFinite)
		wantError(t, "a target", r.Add([]float64{0.5, 0.5}, bad), quoin.ErrNotFinite)
	}
	for _, record := range [][]float64{nil, {1}, {1, 2, 3}} {
		wantError(t, "a record's length", sum.Add(record...), quoin.ErrShape)
		wantError(t, "a row's length", r.Add(record, 0), quoin.ErrShape)
	}
	wantError(t, "dst", errorOf(sum.EndStep(make([]float64, 3))), quoin.ErrShape)
	wantError(t, "the same number", sum.AddNumbered(5, 1, 0), ErrDuplicate)
	wantError(t, "a lower number", r.AddNumbered(4, []float64{1, 0}, 0), ErrDuplicate)
	wantError(t, "a negative number", sum.AddNumbered(-1, 1, 0), quoin.ErrOutOfRange)
	wantError(t, "a negative number", r.AddNumbered(-1, []float64{1, 0}, 0), quoin.ErrOutOfRange)
	wantError(t, "a commit to nowhere", sum.Commit(), quoin.ErrShape)
	if !bytes.Equal(state(), before) {
		t.Error("the state changed")
	}
}

func TestReplaceRefusesByCountAlone(t *testing.T) {
	const far = 1 << 20
	accepted := func(x float64) (count int) {
		sum := must(NewSum(usual, Range{far - 1, far}, &Options{Horizon: 1}))
		for count < 1e6 && sum.Add(x) == nil {
			count++
		}
		wantError(t, "one more", sum.Add(x), quoin.ErrTooLarge)
		release := must(sum.EndStep(nil))
		wantWithin(t, "the total", release.Total[0], x*float64(count), 6*release.StdErr)
		return count
	}
	wantWithin(t, "the count", float64(accepted(far)), 0x1p11/usualMu, 1)
	if accepted(far) != accepted(far-1) {
		t.Error("the values decided how many records were accepted")
	}
	wantError(t, "bounds further out", errorOf(NewSum(usual, Range{far, far + 1}, nil)), quoin.ErrOutOfRange)
}

func TestAddRemoveWrapsAndRefusesNothing(t *testing.T) {
	sum := must(NewSum(usual, unit, &Options{Horizon: 1, Neighbors: AddRemove}))
	s := sum.hidden()
	s.open[0], s.records = math.MaxInt64, math.MaxInt64
	for _, x := range []float64{1, 1, -1} {
		ok(sum.Add(x))
	}
	wantRelative(t, "the wrapped total", math.Abs(must(sum.EndStep(nil)).Total[0]), 0x1p63/s.scale, 1e-6)
}

func TestANewEpochContinuesFromTheLastRelease(t *testing.T) {
	const width = 5000
	store := NewMemoryStore()
	sum := must(NewVectorSum(usual, width, 1, &Options{Store: store}))
	first := must(sum.EndStep(nil))
	sum.hidden().last.Step = maxHorizon - 1 // as if the steps between had passed
	ok(sum.AddNumbered(0, make([]float64, width)...))
	end := must(sum.EndStep(nil))
	sum = must(RestoreSum(store))
	next := must(sum.EndStep(nil))
	if next.Step != maxHorizon+1 || next.Spent != usual || sum.hidden().records != 0 {
		t.Errorf("step %d, spent %v, %d records in the epoch", next.Step, next.Spent, sum.hidden().records)
	}
	wantRelative(t, "StdErr", next.StdErr, math.Hypot(end.StdErr, first.StdErr), 1e-12)
	wantNoise(t, "the new epoch", floats.SubTo(make([]float64, width), next.Total, end.Total), first.StdErr)
}

func TestIntervalsCover(t *testing.T) {
	const width = 20_000
	release := must(must(NewVectorSum(usual, width, 1, &Options{Horizon: 5, InsecureSrc: seeded(1)})).EndStep(nil))
	for level, want := range map[float64]float64{0: 0.95, 0.5: 0.5} {
		covered := 0.0
		for i := range width {
			if e := must(release.Estimate(i, level)); e.Lower < 0 && 0 < e.Upper {
				covered++
			}
		}
		wantWithin(t, "coverage", covered/width, want, 6*math.Sqrt(want*(1-want)/width))
	}
}

func TestReleasesShareNoMemory(t *testing.T) {
	sum := must(NewSum(usual, unit, nil))
	release := must(sum.EndStep(nil))
	want := release.Total[0]
	release.Total[0]++
	must(sum.Last()).Total[0]++
	wantWithin(t, "the last release", must(sum.Last()).Total[0], want, 0)
}

func TestConcurrentUse(t *testing.T) {
	sum := must(NewSum(nil, unit, &Options{InsecureNoNoise: true}))
	r := must(NewRegression(nil, unitBounds(1), &Options{InsecureNoNoise: true}))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 100 {
				ok(sum.Add(1))
				must(sum.EndStep(nil))
				ok(r.Add([]float64{1}, 0.5))
				ok(r.EndStep())
				must(r.Fit())
			}
		})
	}
	group.Wait()
	wantWithin(t, "the total", must(sum.Last()).Total[0], 400, 0)
	wantWithin(t, "the Gram matrix", must(r.Moments()).Gram[0], 400, 0)
}

func TestStepsDoNotAllocate(t *testing.T) {
	x, dst := slices.Repeat([]float64{0.5}, 10), make([]float64, 10)
	for _, counter := range []Counter{BLT, Tree, Honaker, SmoothBinary, Rerun} {
		opts := &Options{Horizon: 1 << 20, Counter: counter}
		sum, r := must(NewVectorSum(usual, 10, 1, opts)), must(NewRegression(usual, unitBounds(10), opts))
		testenv.NoAllocs(t, func() {
			ok(sum.Add(x...))
			must(sum.EndStep(dst))
			ok(r.Add(x, 0.5))
			ok(r.EndStep())
		})
	}
}
