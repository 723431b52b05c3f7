package main

import (
	"math"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	got := clitest.JSON[report](t, run, "-plot", filepath.Join(t.TempDir(), "waves.svg"))
	if !got.Generated || got.Spurious >= got.BudgetSpurious {
		t.Errorf("report = %+v, want less noise matched by prices", got)
	}
}

func TestBuoy(t *testing.T) {
	if testing.Short() {
		t.Skip("twenty large solves")
	}
	r := clitest.JSON[report](t, run, "-data", testenv.Data(t, "transport", "ndbc_41010_spectra.csv"))
	got, want := []float64{r.Admissible, r.Matched, r.Spurious, r.BudgetSpurious}, []float64{0.03, 0.967, 0.063, 0.162}
	if !floats.EqualApprox(got, want, 0.01) || math.Abs(r.Objectives[0]-0.502265855835) > 1e-11 {
		t.Errorf("report = %+v, want shares of %v", r, want)
	}
}

func TestBadInput(t *testing.T) {
	const header = "time,freq_hz,density,alpha1,alpha2,r1,r2\n"
	clitest.Fails(t, run, "no chosen record", "-data", clitest.File(t, "calm.csv", header+"noon,0.1,0,,,,\n"))
	clitest.Fails(t, run, "density is -1", "-data", clitest.File(t, "negative.csv", header+"noon,0.1,-1,,,,\n"))
	clitest.Fails(t, run, "-every is 0", "-every", "0")
}
