package privacy

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type auditReference struct {
	Audit []struct {
		N        int
		FalsePos int `json:"false_pos"`
		FalseNeg int `json:"false_neg"`
		Alpha    float64
		MuLower  float64 `json:"mu_lower"`
	}
	Conjunctive []struct {
		P, Rho, Bound float64
		K             int
	}
}

func TestLowerBoundMatchesSciPy(t *testing.T) {
	for _, c := range testenv.JSON[auditReference](t, "testdata/audit.json").Audit {
		wantRelative(t, fmt.Sprint(c), float64(lowerMu(c.FalsePos, c.FalseNeg, c.N, 1-c.Alpha)), c.MuLower, 1e-8)
	}
	wantWithin(t, "a test that is always wrong", float64(lowerMu(10, 0, 10, 0.95)), 0, 0)
}

type auditRun = func(world int, src rand.Source) ([]float64, error)

// sumRun differs at step 1. A fault of 2 doubles the grid's scale, which halves σ.
func sumRun(budget Budget, counter Counter, steps int64, fault float64) auditRun {
	return func(world int, src rand.Source) (releases []float64, err error) {
		sum := must(NewSum(budget, Range{0, 1}, &Options{Horizon: steps, Counter: counter, InsecureSrc: src}))
		sum.hidden().scale *= fault
		err = sum.Add(float64(world))
		releases = make([]float64, steps)
		for i := range releases {
			must(sum.EndStep(releases[i : i+1]))
		}
		return releases, err
	}
}

// regressionRun sets (e₁, 1) against (e₁, −1), which attains the sensitivity.
func regressionRun(budget Budget, steps int64, fault float64) auditRun {
	return func(world int, src rand.Source) (releases []float64, err error) {
		r := must(NewRegression(budget, unitBounds(2), &Options{Horizon: steps, InsecureSrc: src}))
		r.hidden().scale *= fault
		err = r.Add([]float64{1, 0}, float64(2*world-1))
		for range steps {
			ok(r.EndStep())
			m := must(r.Moments())
			releases = append(append(append(releases, m.Gram...), m.Cross...), m.Squares)
		}
		return releases, err
	}
}

func wantVerdict(t *testing.T, name string, claim Budget, run auditRun, runs int, refuted bool) {
	t.Helper()
	result := must(Audit(t.Context(), claim, run, &AuditOptions{Runs: runs, Level: 1 - 1e-6, Src: seeded(1)}))
	t.Logf("%s: mu is at least %.3f, and claimed to be %.3f", name, result.Lower, result.Claimed)
	if result.Refuted != refuted {
		t.Errorf("%s: %+v", name, result)
	}
}

func auditEverything(t *testing.T, claim Budget, steps int64, runs int) {
	for _, fault := range []float64{1, 2} {
		for _, counter := range allCounters {
			wantVerdict(t, fmt.Sprint(counter, " with sigma over ", fault), claim, sumRun(claim, counter, steps, fault), runs, fault > 1)
		}
		wantVerdict(t, fmt.Sprint("regression with sigma over ", fault), claim, regressionRun(claim, steps/4, fault), runs, fault > 1)
	}
}

// A large budget lets a few runs tell the cases apart.
func TestAuditPassesEveryMechanismAndCatchesHalvedNoise(t *testing.T) {
	if testing.Short() {
		claim := Budget{12, 1e-6}
		wantVerdict(t, "correct", claim, sumRun(claim, BLT, 4, 1), 600, false)
		wantVerdict(t, "halved", claim, sumRun(claim, BLT, 4, 2), 600, true)
		return
	}
	auditEverything(t, Budget{8, 1e-6}, 16, 1500)
}

func TestAuditAtTheUsualBudget(t *testing.T) {
	testenv.Long(t)
	auditEverything(t, usual, 16, 50_000)
	wantVerdict(t, "a lost root of 2", usual, sumRun(usual, SquareRoot, 16, 1.41421356), 50_000, true)
	wantVerdict(t, "kappa left out", usual, sumRun(usual, SquareRoot, 16, 1.3942), 50_000, true)
}

func TestAuditFindsAnExactLeakAmongLargeNoise(t *testing.T) {
	wantVerdict(t, "reused noise", usual, func(world int, src rand.Source) ([]float64, error) {
		noise := 1000 * rand.New(src).NormFloat64()
		return []float64{noise, noise + float64(world), 7}, nil
	}, 500, true)
}

func TestAuditRefusesBadRuns(t *testing.T) {
	for want, run := range map[error]auditRun{
		errDisk:            func(int, rand.Source) ([]float64, error) { return nil, errDisk },
		quoin.ErrShape:     func(world int, _ rand.Source) ([]float64, error) { return make([]float64, 1+world), nil },
		quoin.ErrTooLarge:  func(int, rand.Source) ([]float64, error) { return make([]float64, 513), nil },
		quoin.ErrNotFinite: func(world int, _ rand.Source) ([]float64, error) { return []float64{1e300 * float64(world)}, nil },
	} {
		wantError(t, "the audit", errorOf(Audit(t.Context(), usual, run, &AuditOptions{Runs: 10})), want)
	}
}
