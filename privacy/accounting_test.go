package privacy

import (
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func TestAccountingMatchesMpmath(t *testing.T) {
	type row struct{ Epsilon, Delta, Mu, Rho float64 }
	reference := testenv.JSON[struct{ Mu, Delta, ZCDP []row }](t, "testdata/accounting.json")
	for _, c := range reference.Mu {
		wantRelative(t, fmt.Sprint("mu of ", c), float64(must(Budget{c.Epsilon, c.Delta}.GDP())), c.Mu, 1e-8)
		wantWithin(t, fmt.Sprint("epsilon of ", c), must(GDP(c.Mu).Epsilon(c.Delta)), c.Epsilon, 1e-8*c.Epsilon+1e-15)
	}
	for _, c := range reference.Delta {
		wantRelative(t, fmt.Sprint("delta of ", c), must(GDP(c.Mu).Delta(c.Epsilon)), c.Delta, 1e-8)
	}
	for _, c := range reference.ZCDP {
		wantRelative(t, fmt.Sprint("epsilon of ", c), must(ZCDP(c.Rho).Epsilon(c.Delta)), c.Epsilon, 1e-8)
	}
	wantWithin(t, "sigma by GDP", 1/float64(must(usual.GDP())), 4.224679, 1e-6)
	wantWithin(t, "sigma by zCDP", 1/math.Sqrt(2*float64(must(usual.ZCDP()))), 4.530877, 1e-6)
}

func TestInversesReturnTheSafeEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Budget{rapid.Float64Range(0, 2000).Draw(t, "epsilon"), math.Exp(-rapid.Float64Range(0.01, 300).Draw(t, "surprise"))}
		mu, rho := must(b.GDP()), must(b.ZCDP())
		if must(mu.Delta(b.Epsilon)) > b.Delta || must((mu*1.000001).Delta(b.Epsilon)) <= b.Delta {
			t.Fatalf("mu %v is unsafe or slack", mu)
		}
		if must(rho.Epsilon(b.Delta)) > b.Epsilon || math.Sqrt(2*float64(rho)) > float64(mu) {
			t.Fatalf("rho %v is unsafe beside mu %v", rho, mu)
		}
	})
}

func TestConversionsAtTheEdges(t *testing.T) {
	wantWithin(t, "epsilon at a delta near 1", must(ZCDP(0.01).Epsilon(0.9)), 0, 0)
	wantError(t, "a delta of 0", errorOf(ZCDP(0.01).Epsilon(0)), quoin.ErrOutOfRange)
	wantWithin(t, "sigma at an epsilon of 0", 1/float64(must(Budget{0, 1e-6}.GDP())), 398942.28, 0.01)
	wantWithin(t, "sigma where exp(epsilon) overflows", 1/float64(must(Budget{1000, 1e-6}.GDP())), 0.0248504, 1e-7)
}

func TestCalibrationPaysForTheSampler(t *testing.T) {
	usable := Budget{1, 0.99e-6}
	limit := 1e-8 / (1 + math.E) * 0x1p67
	wantRelative(t, "mu just within the Gaussian route", must(usual.calibrate(int64(limit*0.999))), usualMu, 1e-10)
	wantRelative(t, "mu just past it", must(usual.calibrate(int64(limit*1.001))), math.Sqrt(2*float64(must(usable.ZCDP()))), 1e-10)
	ok(errorOf(Budget{35, 1e-6}.calibrate(1 << 30)))
	for _, epsilon := range []float64{40, 1000, math.MaxFloat64} {
		wantError(t, fmt.Sprint("epsilon ", epsilon), errorOf(NewSum(Budget{epsilon, 1e-6}, unit, nil)), quoin.ErrOutOfRange)
	}
}
