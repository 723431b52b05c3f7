package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	if testing.Short() {
		t.Skip("trains a network")
	}
	saved := filepath.Join(t.TempDir(), "flow.bin")
	got := clitest.JSON[report](t, run, "-steps", "300", "-count", "100", "-save", saved, "-plot", filepath.Join(t.TempDir(), "lengths.svg"))
	if !got.Generated || got.Bound.Value >= got.Baseline.Value || got.LengthDistance > 0.2 {
		t.Errorf("bound %v, baseline %v, length distance %v", got.Bound, got.Baseline, got.LengthDistance)
	}
	for _, s := range clitest.JSON[report](t, run, "-load", saved, "-count", "10", "-motif", "wwh").Sequences {
		if !strings.Contains(s, "WWH") {
			t.Errorf("%s lacks the motif", s)
		}
	}
}

func TestRealPeptides(t *testing.T) {
	testenv.Long(t)
	got := clitest.JSON[report](t, run, "-data", testenv.Data(t, "sampling", "peptides.csv"))
	if got.Bound.Value > 79 || got.LengthDistance > 0.05 {
		t.Errorf("bound %v, length distance %v", got.Bound, got.LengthDistance)
	}
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "'Z' is not", "-data", clitest.File(t, "odd.csv", "sequence\nACD\nAZ\n"))
	clitest.Fails(t, run, "train or test", "-data", clitest.File(t, "split.csv", "sequence,split\nACD,dev\n"))
	clitest.Fails(t, run, "some of each", "-data", clitest.File(t, "one.csv", "sequence\nACD\n"))
	clitest.Fails(t, run, "model.bin", "-load", clitest.File(t, "model.bin", "not a model"))
}
