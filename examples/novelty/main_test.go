package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestRooms(t *testing.T) {
	open := 0
	for i := range side * side {
		if (cell{i / side, i % side}).isOpen() {
			open++
		}
	}
	plot := filepath.Join(t.TempDir(), "rooms.svg")
	cells := clitest.JSON[result](t, run, "-ridge", "-runs", "1", "-steps", "100", "-plot", plot).Cells
	if open != 404 || cells["Fourier target"] <= cells["random walk"] || !strings.Contains(string(testenv.Read(t, plot)), "Fourier target") {
		t.Errorf("of %d cells, saw %v", open, cells)
	}
}

func TestFourierTargetKeepsExploring(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if cells := clitest.JSON[result](t, run, "-runs", "1").Cells; cells["Fourier target"] < 2*cells["network target"] {
		t.Errorf("saw %v", cells)
	}
}

func TestTwentyRuns(t *testing.T) {
	testenv.Long(t)
	cells := clitest.JSON[result](t, run, "-runs", "20").Cells
	if t.Log(cells); cells["Fourier target"] < 180 {
		t.Error("want at least 180 cells")
	}
}

func TestDigits(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	got := clitest.JSON[result](t, run, "-ridge", "-runs", "0", "-data", testenv.Data(t, "reward", "digits.csv")).AUROC["Fourier target"]
	if math.Abs(got.Novel.Value-0.978) > 0.02 || math.Abs(got.Blends.Value-0.692) > 0.1 {
		t.Errorf("got %v", got)
	}
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "-steps", "-steps", "0")
	clitest.Fails(t, run, "-familiar", "-data", clitest.File(t, "a.csv", "digit,x\n0,1\n1,2\n0,3\n"))
	clitest.Fails(t, run, "all equal", "-familiar", "1", "-data", clitest.File(t, "b.csv", "digit,x\n0,1\n0,1\n0,1\n1,1\n"))
}
