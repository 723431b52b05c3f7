package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestRegrets(t *testing.T) {
	got := clitest.JSON[result](t, run, "-gamma", "0.8", "-rounds", "1e4").Regret
	for name, want := range map[string]float64{"minimax": 3.476253, "tariff": 4.5, "phased": 24.895675, "prrfes": 61.287275, "fast_search": 7502.072083} {
		if math.Abs(got[name]-want) > 1e-6 {
			t.Errorf("%s: got %v, want %v", name, got[name], want)
		}
	}
}

func TestTraceAndPlot(t *testing.T) {
	plot := filepath.Join(t.TempDir(), "regret.svg")
	text := clitest.Text(t, run, "-gamma", "0.5", "-rounds", "3", "-value", "0.6", "-trace", "tariff", "-plot", plot)
	if !strings.Contains(text, "0.300000   0.025714") || !strings.Contains(string(testenv.Read(t, plot)), "prrfes") {
		t.Errorf("got\n%s", text)
	}
}

func TestValuesFromFile(t *testing.T) {
	file := clitest.File(t, "bids.csv", "Item;Value\na;1,5\nb;9\na;4,5\n")
	got := clitest.JSON[result](t, run, "-value", "1", "-values", file, "-where", "item=a").RevenueShare
	if got["best_single_price"] != 0.75 || got["tariff"] < 0.99 {
		t.Errorf("got %v", got)
	}
	clitest.Fails(t, run, "over -cap", "-values", file, "-cap", "5")
	clitest.Fails(t, run, "no row", "-values", file, "-where", "item=c")
	clitest.Fails(t, run, "factor", "-gamma", "2")
	clitest.Fails(t, run, "-rounds", "-rounds", "2.5")
}
