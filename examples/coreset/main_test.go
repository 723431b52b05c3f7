package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
)

func TestFiles(t *testing.T) {
	pairs := clitest.File(t, "pairs.csv", strings.Repeat("1,0\n", 5)+strings.Repeat("0,1\n", 3))
	picture := filepath.Join(t.TempDir(), "error.png")
	got := clitest.JSON[report](t, run, "-k", pairs, "-v", pairs, "-zeta", "1", "-size", "2", "-test", pairs, "-plot", picture)
	if !floats.EqualApprox(got.Weights, []float64{5, 3}, 1e-6) || *got.Certificate > 1e-6 || got.Error.Value > 1e-6 || len(got.Values) != 2 {
		t.Errorf("got %+v", got)
	}
	if _, err := os.Stat(picture); err != nil {
		t.Error(err)
	}
	if got := clitest.JSON[report](t, run, "-k", pairs, "-v", pairs, "-probes", pairs, "-size", "2"); got.Certificate != nil || len(got.Indices) != 2 {
		t.Errorf("with probes, got %+v", got)
	}
	clitest.Fails(t, run, "narrow.csv", "-k", pairs, "-v", pairs, "-probes", clitest.File(t, "narrow.csv", "1\n2\n"))
	clitest.Fails(t, run, "size", "-k", pairs, "-v", pairs, "-size", "0")
}

func TestEpsilon(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if got := clitest.JSON[report](t, run, "-epsilon", "0.1"); !got.Generated || *got.Certificate > 0.1 || len(got.Indices) > 100 {
		t.Errorf("got a bound of %v with %d pairs", *got.Certificate, len(got.Indices))
	}
}
