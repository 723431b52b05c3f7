package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/array"
	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func lastErrors(r report) map[string]float64 {
	last := map[string]float64{}
	for _, c := range r.Comparison {
		last[c.Method] = c.RMSE[len(c.RMSE)-1]
	}
	return last
}

func TestGeneratedData(t *testing.T) {
	if testing.Short() {
		t.Skip("streams 100,000 rows through four mechanisms")
	}
	plot := filepath.Join(t.TempDir(), "error.png")
	r := clitest.JSON[report](t, run, "-insecure-seed", "1", "-plot", plot)
	if !r.Generated || !r.InsecureSeed || !floats.EqualApprox(r.Coefficients, []float64{0.3, 6, 2}, 0.1) {
		t.Errorf("the model is %v", r.Coefficients)
	}
	last := lastErrors(r)
	if len(last) != 5 || last["Regression"] > 1.05*last["least squares"] || last["ContinualAdaSSP"] < 1.5*last["Regression"] {
		t.Errorf("the errors are %v", last)
	}
	if _, err := os.Stat(plot); err != nil {
		t.Error(err)
	}
}

// records has y = 10 + 2a − b in its middle column, as a table and as its cells.
func records() (text string, cells []float64) {
	rng, lines := rand.New(rand.NewPCG(1, 1)), []string{"a,Y,b"}
	for range 5000 {
		a, b := float64(rng.IntN(41))/4, float64(rng.IntN(11)-5)
		cells = append(cells, a, 10+2*a-b, b)
		lines = append(lines, fmt.Sprintf("%v,%v,%v", a, 10+2*a-b, b))
	}
	return strings.Join(lines, "\n"), cells
}

func TestOwnFile(t *testing.T) {
	text, cells := records()
	fit := func(path string, more ...string) report {
		return clitest.JSON[report](t, run, append([]string{"-data", path, "-bounds", "0:10,5:35,-5:5", "-epsilon", "8"}, more...)...)
	}
	path := clitest.File(t, "records.csv", text)
	want := fit(path, "-target", "y", "-insecure-seed", "0")
	if !floats.EqualApprox(want.Coefficients, []float64{2, -1}, 0.15) || math.Abs(want.Intercept-10) > 1 || want.Steps != 5000 || want.Comparison != nil {
		t.Errorf("the report is %+v", want)
	}
	npy := filepath.Join(t.TempDir(), "records.npy")
	if err := array.Write(npy, []int{5000, 3}, cells); err != nil {
		t.Fatal(err)
	}
	european := clitest.File(t, "european.csv", "\ufeffVisits\r\n"+strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(text))
	for _, got := range []report{fit(european, "-target", "Y", "-insecure-seed", "0"), fit(npy, "-target", "1", "-insecure-seed", "0"), fit(path, "-target", "1", "-insecure-seed", "0", "-compare")} {
		if diff := cmp.Diff(want.Coefficients, got.Coefficients); diff != "" {
			t.Error(diff)
		}
	}
	if first := fit(path, "-target", "y"); first.InsecureSeed || slices.Equal(first.Coefficients, fit(path, "-target", "y").Coefficients) {
		t.Error("the noise is repeatable by default")
	}
}

func TestOneRowLeavesOutThePublishedMechanism(t *testing.T) {
	out := clitest.Text(t, run, "-data", clitest.File(t, "one.csv", "a,y\n1,2\n"), "-bounds", "0:2,0:4", "-compare")
	if !strings.Contains(out, "ContinualAdaSSP is left out") || !strings.Contains(out, "NOT private") {
		t.Error(out)
	}
}

func TestPowerPlant(t *testing.T) {
	last := lastErrors(clitest.JSON[report](t, run, "-data", testenv.Data(t, "privacy", "power.csv"),
		"-bounds", "0:40,25:85,990:1035,20:105,420:500", "-insecure-seed", "1", "-compare"))
	if math.Abs(last["least squares"]-4.56) > 0.01 || last["Regression"] > 9 {
		t.Errorf("the errors are %v", last)
	}
}

func TestBadInput(t *testing.T) {
	good := clitest.File(t, "good.csv", "a,y\n1,2\n3,4\n")
	for want, args := range map[string][]string{
		"needs -bounds":          {"-data", good},
		"need -data":             {"-bounds", "0:1"},
		"-bounds has 1 ranges":   {"-data", good, "-bounds", "0:1"},
		`range 1 is "4:4"`:       {"-data", good, "-bounds", "0:1,4:4"},
		`range 0 is "NaN:1"`:     {"-data", good, "-bounds", "NaN:1,0:1"},
		`no column "z"`:          {"-data", good, "-bounds", "0:1,0:1", "-target", "z"},
		"an index from 0 to 1":   {"-data", good, "-bounds", "0:1,0:1", "-target", "2"},
		"delta is 0":             {"-data", good, "-bounds", "0:1,0:1", "-delta", "0"},
		"bad.csv: row 3: column": {"-data", clitest.File(t, "bad.csv", "a,y\n1,2\nNaN,4\n"), "-bounds", "0:1,0:1"},
		"there is one column":    {"-data", clitest.File(t, "thin.csv", "y\n1\n"), "-bounds", "0:1"},
	} {
		clitest.Fails(t, run, want, args...)
	}
}
