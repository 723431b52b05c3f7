package main

import (
	"path/filepath"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
)

func TestSplit(t *testing.T) {
	if got := clitest.JSON[splitReport](t, run, "-alpha", "0.5", "-prior-a", "1,1", "-plot", filepath.Join(t.TempDir(), "a.png")); got.Design != 18 {
		t.Errorf("got %+v, want 18 in group A", got)
	}
	clitest.Fails(t, run, "positive", "-prior-a", "0,0")
	clitest.Fails(t, run, "-alpha", "-alpha", "0")
	clitest.Fails(t, run, "-method", "-model", "location", "-method", "guess")
}

func TestSearch(t *testing.T) {
	for _, method := range []string{"greedy", "policy"} {
		got := clitest.JSON[searchReport](t, run, "-model", "location", "-method", method, "-rounds", "3", "-steps", "10", "-runs", "16",
			"-contrasts", "500", "-seed", "1", "-plot", filepath.Join(t.TempDir(), "a.png"))
		if len(got.Design) != 3 || got.Gain < 0.5 {
			t.Errorf("%s: got %+v", method, got)
		}
	}
}
