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
	plot := filepath.Join(t.TempDir(), "audit.svg")
	if text := clitest.Text(t, run, "-plot", plot); !strings.Contains(text, "REVERSED") || !strings.Contains(string(testenv.Read(t, plot)), "wordy") {
		t.Errorf("got\n%s", text)
	}
}

func TestRealData(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	for _, c := range []struct {
		file, flags            string
		gap, kappa, compliance float64
	}{
		{"mrgsm8k_judge.csv", "-slices question_type", 0.0864, 0.5717, 0.9866},
		{"geneval_counts.csv", "-human count1,count2,count3,count4 -judge count5 -cluster caption -system generator", 0.0108, 0.8261, 1},
	} {
		p := clitest.JSON[result](t, run, append(strings.Fields(c.flags), "-data", testenv.Data(t, "reward", c.file))...).Profile
		if !floats.EqualApprox([]float64{p.Gap.Value, p.Kappa.Value, p.Compliance.Value}, []float64{c.gap, c.kappa, c.compliance}, 1e-4) || len(p.Distortions) != 3 {
			t.Errorf("%s gives\n%v", c.file, p)
		}
	}
}

func TestRival(t *testing.T) {
	data := clitest.File(t, "a.csv", "Human;Judge;Other\nyes;PASS;1\n0;Correct;0\ninvalid;reject;0\n1;hmm;1\n")
	res := clitest.JSON[result](t, run, "-data", data, "-rival", "other")
	if res.Profile.Compliance.Value != 0.75 || res.Profile.RejectRecall.Value != 1 || res.Change.FalsePass.Value != 0.5 {
		t.Errorf("got\n%v\n%v", res.Profile, res.Change)
	}
}

func TestBadInput(t *testing.T) {
	for content, want := range map[string]string{
		"human,judge\n1,1\nmaybe,0\n":  `human is "maybe"`,
		"human,judge\n3,3\n":           "-target",
		"human,grade\n1,1\n":           "-judge",
		"human,judge\n1,good\n":        "no row has a count",
		"human,judge,target\n1,1,-2\n": "the target is",

		"human,judge,system\n1,1,a\n0,1,A\n": "spell it one way",
	} {
		clitest.Fails(t, run, want, "-data", clitest.File(t, "a.csv", content))
	}
	clitest.Fails(t, run, "need -data", "-judge", "x")
}
