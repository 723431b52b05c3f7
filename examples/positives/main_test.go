package main

import (
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	got := clitest.JSON[report](t, run, "-plot", filepath.Join(t.TempDir(), "f1.svg"))
	if !got.Generated || got.Tasks != 8 || got.F1["priced"] <= got.F1["reversed"] {
		t.Errorf("report = %+v, want true prices to beat reversed ones", got)
	}
}

// wantScores compares the F1 of each pricing, and then the accuracy of the first two.
func wantScores(t *testing.T, want []float64, file string, args ...string) {
	if testing.Short() {
		t.Skip("dozens of large solves")
	}
	r := clitest.JSON[report](t, run, append(args, "-data", testenv.Data(t, "transport", file))...)
	got := []float64{r.F1["uniform"], r.F1["priced"], r.F1["reversed"], r.Accuracy["uniform"], r.Accuracy["priced"]}
	if diff := cmp.Diff(want, got[:len(want)], cmpopts.EquateApprox(0, 0.01)); diff != "" {
		t.Error(diff)
	}
}

func TestDigits(t *testing.T) {
	wantScores(t, []float64{0.855, 0.875, 0.792, 0.971, 0.975}, "digits.csv")
}

func TestHighPricesOverwhelmTheDistances(t *testing.T) {
	testenv.Long(t)
	wantScores(t, []float64{0.855, 0.518}, "digits.csv", "-price", "1")
}

func TestBreastCancer(t *testing.T) {
	testenv.Long(t)
	wantScores(t, []float64{0.841, 0.855, 0.821, 0.841, 0.858}, "breast_cancer.csv", "-label", "malignant", "-standardize", "-covariate", "each")
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "want at least 3", "-data", clitest.File(t, "few.csv", "x,label\n1,0\n2,1\n"))
	clitest.Fails(t, run, "want features", "-data", clitest.File(t, "bare.csv", "label\n0\n1\n"))
	clitest.Fails(t, run, "total or each", "-covariate", "ink")
}
