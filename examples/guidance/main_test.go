package main

import (
	"path/filepath"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestAlignmentRepairsGuidance(t *testing.T) {
	if testing.Short() {
		t.Skip("trains a network")
	}
	check := func(t *testing.T, args ...string) {
		got := clitest.JSON[report](t, run, append(args, "-steps", "600", "-plot", filepath.Join(t.TempDir(), "guided.svg"))...)
		if got.With.Distance >= got.Without.Distance || got.With.Share < 0.9 {
			t.Errorf("report = %+v, want samples of the class, and nearer the data with TAG", got)
		}
	}
	t.Run("generated", func(t *testing.T) { check(t) })
	t.Run("digits", func(t *testing.T) { check(t, "-data", testenv.Data(t, "sampling", "digits.csv")) })
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "-class is 8", "-class", "8")
	clitest.Fails(t, run, "that vary", "-data", clitest.File(t, "flat.csv", "a,b,label\n1,1,0\n1,1,1\n"))
}
