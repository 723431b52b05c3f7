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
	got := clitest.JSON[report](t, run, "-price", "0.5", "-plot", filepath.Join(t.TempDir(), "scores.svg"))
	if !got.Generated || got.Scores["neighborhood"][0] < 0.7 {
		t.Errorf("report = %+v, want well separated classes told apart", got)
	}
}

func wantDigits(t *testing.T, want map[string][]float64, args ...string) {
	got := clitest.JSON[report](t, run, append(args, "-data", testenv.Data(t, "transport", "digits.csv"))...)
	if diff := cmp.Diff(want, got.Scores, cmpopts.EquateApprox(0, 0.01)); diff != "" {
		t.Error(diff)
	}
}

func TestDigits(t *testing.T) {
	if testing.Short() {
		t.Skip("thirty large solves")
	}
	wantDigits(t, map[string][]float64{"constant": {0.833}, "entropy": {0.822}, "neighborhood": {0.879}}, "-price", "0.35")
}

func TestDigitsAtEveryPrice(t *testing.T) {
	testenv.Long(t)
	wantDigits(t, map[string][]float64{
		"constant":     {0.590, 0.839, 0.833, 0.762, 0.446},
		"entropy":      {0.713, 0.823, 0.822, 0.801, 0.709},
		"neighborhood": {0.740, 0.871, 0.879, 0.863, 0.784},
	})
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "at least 3", "-data", clitest.File(t, "two.csv", "x,label\n1,0\n2,1\n"))
	clitest.Fails(t, run, "too few rows", "-data", clitest.File(t, "few.csv", "x,label\n1,0\n2,1\n3,2\n"))
	clitest.Fails(t, run, "price is -1", "-price", "-1")
}
