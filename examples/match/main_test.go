package main

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	picture := filepath.Join(t.TempDir(), "plan.svg")
	got := clitest.JSON[report](t, run, "-plot", picture)
	if !got.Generated || !got.Optimal || got.Mass < 50 || got.Mass >= 74 || len(testenv.Read(t, picture)) == 0 {
		t.Errorf("report = %+v, want an optimal plan that leaves clutter out", got)
	}
	if got := clitest.JSON[report](t, run, "-budget", "10"); got.Mass != 10 {
		t.Errorf("a budget of 10 moved %v", got.Mass)
	}
}

func TestFiles(t *testing.T) {
	got := clitest.JSON[report](t, run, "-cost", clitest.File(t, "cost.csv", "0.3\n0.2\n"), "-plot", filepath.Join(t.TempDir(), "plan.svg"),
		"-source-mass", clitest.File(t, "a.csv", "1\n1\n"), "-source-price", clitest.File(t, "s.csv", "price\n1\n0\n"), "-target-price", "0")
	if math.Abs(got.Objective-0.3) > 1e-15 || !slices.Equal(got.Plan, [][3]float64{{0, 0, 1}}) {
		t.Errorf("report = %+v, want the farther source matched", got)
	}
	got = clitest.JSON[report](t, run, "-source", clitest.File(t, "x.csv", "x;y\n0,5;0\n3;0\n"), "-target", clitest.File(t, "y.csv", "3,2\n0.5,1\n"))
	if got.Objective != 2.5 {
		t.Errorf("objective = %v, want 2.5", got.Objective)
	}
}

func TestColumnsMatchByName(t *testing.T) {
	source, target := clitest.File(t, "x.csv", "r,g,b\n1,2,3\n"), clitest.File(t, "y.csv", "B,R,G\n3,1,2\n")
	if got := clitest.JSON[report](t, run, "-source", source, "-target", target); got.Objective != 0 {
		t.Errorf("objective = %v between equal points", got.Objective)
	}
}

func TestBadInput(t *testing.T) {
	cost := clitest.File(t, "cost.csv", "1.5,inf\n2.5,inf\n")
	clitest.Fails(t, run, "cannot carry", "-cost", cost)
	clitest.Fails(t, run, "a.csv: transport: source mass[1] is -1", "-cost", cost, "-source-mass", clitest.File(t, "a.csv", "2\n-1\n"))
	clitest.Fails(t, run, "both -source and -target", "-source", cost)
}
