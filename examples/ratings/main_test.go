package main

import (
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	plot := filepath.Join(t.TempDir(), "ratings.svg")
	res := clitest.JSON[result](t, run, "-ratings", "5,50", "-plot", plot)
	if got := res.Ideal.Misranking["steps"][1:4]; !floats.EqualApprox(got, []float64{0.124633, 0.062072, 0.030792}, 1e-6) {
		t.Errorf("steps misrank %v", got)
	}
	if got := res.Stars.Misranking["rotating"]; got[1] >= got[0] || !strings.Contains(string(testenv.Read(t, plot)), "rotating") {
		t.Errorf("rotation misranks %v, or is not drawn", got)
	}
}

// With real raters, rotation loses to one question until ratings are many.
func TestRealBooks(t *testing.T) {
	got := clitest.JSON[result](t, run, "-stars", testenv.Data(t, "pricing", "goodbooks_star_counts.csv")).Stars.Misranking
	for design, want := range map[string][]float64{"at_least_4": {0.135, 0.067, 0.053}, "rotating": {0.154, 0.053, 0.017}} {
		if !floats.EqualApprox(got[design], want, 0.003) {
			t.Errorf("%s: got %v, want %v", design, got[design], want)
		}
	}
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "none negative", "-stars", clitest.File(t, "a.csv", "ratings_1,ratings_2\n1,2\n0,0\n"))
	clitest.Fails(t, run, "ratings_3", "-stars", clitest.File(t, "b.csv", "ratings_1,ratings_2,ratings_4\n1,2,3\n"))
	clitest.Fails(t, run, "nothing to rank", "-stars", clitest.File(t, "c.csv", "ratings_1,ratings_2\n1,2\n2,4\n"))
	clitest.Fails(t, run, "-ratings", "-ratings", "0")
}
