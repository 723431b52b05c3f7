package main

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/array"
	"github.com/quoin/quoin/examples/internal/cli/clitest"
)

func TestFiles(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.npy")
	x, v := clitest.File(t, "x.csv", "0,0\n1,0\n"), clitest.File(t, "v.csv", "value\n2\n4\n")
	sharp := 2 + 2/(1+math.Exp(-1))
	for flag, want := range map[string][]float64{"-scale=1": {3, sharp}, "-scale=0": {3, 3}, "-window=1": {2, 4}} {
		clitest.JSON[report](t, run, "-q", x, "-k", x, "-v", v, "-out", out, flag)
		if got, err := array.Read(out); err != nil || !slices.Equal(got.Shape, []int{2, 1}) || !floats.EqualApprox(got.Double, want, 1e-12) {
			t.Errorf("%s: got %+v and %v, want %v", flag, got, err, want)
		}
	}
	clitest.Fails(t, run, "v.csv", "-q", x, "-k", v, "-v", v)
	clitest.Fails(t, run, "all of", "-q", x)
	clitest.Fails(t, run, "-causal", "-method", "mita", "-causal")
	clitest.Fails(t, run, "row 1", "-q", clitest.File(t, "q.csv", "0,0\ninf,0\n"), "-k", x, "-v", v)
}

func TestMiTAOnGeneratedData(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if got := clitest.JSON[report](t, run, "-method", "mita"); !got.Generated || got.Seconds <= 0 || *got.Error <= 0 || *got.Error > 0.5 {
		t.Errorf("got %+v with error %v", got, *got.Error)
	}
}
