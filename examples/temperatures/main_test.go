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
	got := clitest.JSON[report](t, run, "-plot", filepath.Join(t.TempDir(), "pass.svg"))
	if !got.Generated || !got.Mix || got.SingleRate >= got.PlugInRate || got.PlugInRate >= got.OracleRate {
		t.Errorf("report = %+v, want the two models mixed", got)
	}
}

func TestBigCodeBench(t *testing.T) {
	got := clitest.JSON[report](t, run, "-counts", testenv.Data(t, "sampling", "bigcodebench_counts.csv"))
	if math.Abs(got.PlugInRate-0.64192) > 5e-6 || math.Abs(got.HeldOutGain.Value-0.044) > 5e-4 || got.Settings[9] != "llama 1.4" {
		t.Errorf("report = %+v", got)
	}
}

func TestSmallTables(t *testing.T) {
	path := clitest.File(t, "counts.csv", "Question;T;N;Correct\na;0,20;4;2\nb;1;4;2\nb;0,2;4;0\na;1,0;4;0\n")
	if got := clitest.JSON[report](t, run, "-counts", path, "-k", "6"); !slices.Equal(got.Allocation, []int{3, 3}) || got.HeldOutGain.Defined {
		t.Errorf("report = %+v", got)
	}
	const header = "question,temperature,n,correct\n"
	clitest.Fails(t, run, "twice", "-counts", clitest.File(t, "twice.csv", header+"a,1,4,2\na,1,4,2\n"))
	clitest.Fails(t, run, "no row for", "-counts", clitest.File(t, "missing.csv", header+"a,1,4,2\nb,2,4,2\n"))
	clitest.Fails(t, run, "5 correct of 4", "-counts", clitest.File(t, "many.csv", header+"a,1,4,5\n"))
	clitest.Fails(t, run, "-k is 0", "-k", "0")
}
