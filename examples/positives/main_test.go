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

func TestRealData(t *testing.T) {
	if testing.Short() {
		t.Skip("hundreds of solves")
	}
	digits, cancer := testenv.Data(t, "transport", "digits.csv"), testenv.Data(t, "transport", "breast_cancer.csv")
	for _, c := range []struct {
		args []string
		want []float64
	}{
		{[]string{"-data", digits}, []float64{0.855, 0.875, 0.792, 0.971, 0.975}},
		{[]string{"-data", digits, "-price", "1"}, []float64{0.855, 0.518}},
		{[]string{"-data", cancer, "-label", "malignant", "-standardize", "-covariate", "each"}, []float64{0.841, 0.855, 0.821, 0.841, 0.858}},
	} {
		r := clitest.JSON[report](t, run, c.args...)
		got := []float64{r.F1["uniform"], r.F1["priced"], r.F1["reversed"], r.Accuracy["uniform"], r.Accuracy["priced"]}
		if diff := cmp.Diff(c.want, got[:len(c.want)], cmpopts.EquateApprox(0, 0.01)); diff != "" {
			t.Errorf("%v:\n%s", c.args, diff)
		}
	}
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "want at least 3", "-data", clitest.File(t, "few.csv", "x,label\n1,0\n2,1\n"))
	clitest.Fails(t, run, "want features", "-data", clitest.File(t, "bare.csv", "label\n0\n1\n"))
	clitest.Fails(t, run, "total or each", "-covariate", "ink")
}
