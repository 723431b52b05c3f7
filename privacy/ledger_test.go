package privacy

import (
	"bytes"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func spend(l *Ledger, label string, fraction float64) error {
	return errorOf(NewSum(l.Share(label, fraction), unit, &Options{Horizon: 8}))
}

func TestLedgerFitsSharesThatSumToOne(t *testing.T) {
	for _, shares := range [][]float64{{0.1, 0.9}, {1}, {0.1, 0.2, 0.3, 0.4}, {1.0 / 3, 1.0 / 3, 1.0 / 3}} {
		l := must(NewLedger(usual, nil))
		for _, fraction := range shares {
			ok(spend(l, "share", fraction))
		}
		wantError(t, "a further share", spend(l, "more", 1e-6), quoin.ErrInfeasible)
		wantRelative(t, "capacity", float64(l.Capacity()), usualMu*usualMu/2*(1-1e-9), 1e-11)
		wantRelative(t, "spent", float64(l.Spent()), float64(l.Capacity()), 1e-15)
		wantWithin(t, "remaining", float64(l.Remaining()), 0, 1e-16)
		if epsilon := must(l.Epsilon(1e-6)); epsilon > 1 || epsilon < 1-1e-8 || len(l.Charges()) != len(shares) {
			t.Errorf("%v: epsilon %v with charges %v", shares, epsilon, l.Charges())
		}
	}
}

func TestShareSetsTheNoise(t *testing.T) {
	sum := must(NewSum(must(NewLedger(usual, nil)).Share("quarter", 0.25), unit, &Options{Horizon: 1}))
	release := must(sum.EndStep(nil))
	wantRelative(t, "StdErr", release.StdErr, 2/(usualMu/2), 1e-6)
	wantRelative(t, "epsilon", release.Spent.Epsilon, must(GDP(usualMu/2).Epsilon(0.99e-6)), 1e-6)
}

func TestLedgerEpsilonLeavesTheGaussianCurveAtSmallDelta(t *testing.T) {
	l := must(NewLedger(usual, nil))
	wantWithin(t, "epsilon of nothing", must(l.Epsilon(1e-6)), 0, 0)
	must(NewSum(l.Share("endless", 1), unit, nil))
	wantRelative(t, "epsilon", must(l.Epsilon(1e-12)), must(l.Spent().Epsilon(0.99e-12)), 1e-12)
	wantError(t, "a delta below the sampler's precision", errorOf(l.Epsilon(1e-30)), quoin.ErrOutOfRange)
}

func TestRefusedMechanismsAreNotCharged(t *testing.T) {
	l, used := must(NewLedger(usual, nil)), NewMemoryStore()
	must(NewSum(usual, unit, &Options{Store: used}))
	half := l.Share("half", 0.5)
	wantError(t, "too many draws", errorOf(NewVectorSum(half, 65, 1, nil)), quoin.ErrInfeasible)
	wantError(t, "another unit of privacy", errorOf(NewSum(half, unit, &Options{Neighbors: AddRemove})), quoin.ErrOutOfRange)
	wantError(t, "bad bounds", errorOf(NewSum(half, Range{1, 0}, nil)), quoin.ErrOutOfRange)
	wantError(t, "a store in use", errorOf(NewSum(half, unit, &Options{Store: used})), ErrConflict)
	if l.Spent() != 0 || len(l.Charges()) != 0 {
		t.Errorf("charged %v", l.Charges())
	}
	must(NewVectorSum(half, 64, 1, nil))
	must(NewVectorSum(must(NewLedger(usual, &LedgerOptions{MaxDraws: 1 << 37})).Share("wide", 1), 65, 1, nil))
}

func TestInterceptIsOneCharge(t *testing.T) {
	l := must(NewLedger(usual, nil))
	r := must(NewRegression(l.Share("model", 0.5), Bounds{Features: []Range{{0, 9}}, Target: Range{3, 5}, Intercept: true}, &Options{Horizon: 4}))
	ok(r.Add([]float64{1}, 4))
	ok(r.EndStep())
	must(r.Fit())
	if diff := cmp.Diff([]Charge{{"model", l.Capacity() / 2, 6 * 4}}, l.Charges()); diff != "" {
		t.Error(diff)
	}
}

func TestLedgerUnderContention(t *testing.T) {
	l := must(NewLedger(usual, nil))
	var admitted atomic.Int32
	var group sync.WaitGroup
	for range 40 {
		group.Go(func() {
			if spend(l, "tenth", 0.1) == nil {
				admitted.Add(1)
			}
			must(l.MarshalBinary())
		})
	}
	group.Wait()
	if admitted.Load() != 10 {
		t.Errorf("admitted %d tenths", admitted.Load())
	}
}

func TestLedgerVersion1Opens(t *testing.T) {
	data := testenv.Read(t, "testdata/ledger_v1.bin")
	var l Ledger
	ok(l.UnmarshalBinary(data))
	rho := ZCDP(usualMu * usualMu / 2)
	near := cmp.Transformer("float", func(rho ZCDP) float64 { return float64(rho) })
	if diff := cmp.Diff([]Charge{{"visits", rho / 4, 8}, {"sales", rho / 2, 8}}, l.Charges(), near, cmpopts.EquateApprox(1e-8, 0)); diff != "" {
		t.Error(diff)
	}
	if !bytes.Equal(must(l.MarshalBinary()), data) {
		t.Error("saving changed the ledger")
	}
	wantError(t, "overspending", spend(&l, "more", 0.26), quoin.ErrInfeasible)
	ok(spend(&l, "rest", 0.25))
	wantError(t, "a refund by loading", l.UnmarshalBinary(data), quoin.ErrOutOfRange)
	for _, damaged := range damage(data) {
		wantError(t, "a damaged ledger", new(Ledger).UnmarshalBinary(damaged), quoin.ErrCorrupt)
	}
}

func FuzzLedger(f *testing.F) {
	f.Add(testenv.Read(f, "testdata/ledger_v1.bin"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var l Ledger
		if err := l.UnmarshalBinary(resealed(data)); err != nil {
			wantError(t, "loading", err, quoin.ErrCorrupt)
		} else if l.Spent() > l.Capacity()*(1+1e-9) || math.IsNaN(float64(l.Remaining())) {
			t.Errorf("spent %v of %v", l.Spent(), l.Capacity())
		}
	})
}
