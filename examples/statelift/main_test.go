package main

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	plot := filepath.Join(t.TempDir(), "lift.svg")
	res := clitest.JSON[result](t, run, "-permutations", "1", "-plot", plot)
	if res.Decision != "PRM supported" || res.Interval[0] < 0.1 || res.PValue.Value != 0.5 || !strings.Contains(string(testenv.Read(t, plot)), "(undefined)") {
		t.Errorf("got %+v", res)
	}
}

func TestRealData(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	res := clitest.JSON[result](t, run, "-data", testenv.Data(t, "reward", "mistake_tracking.jsonl"), "-permutations", "0")
	if math.Abs(res.StateLift-0.319) > 0.01 || len(res.Warnings) != 1 || !strings.HasPrefix(res.Warnings[0], "possibly level only") {
		t.Errorf("got %+v", res)
	}
}

func TestEmbeddingsAndConstructedLabels(t *testing.T) {
	var lines, states, actions strings.Builder
	for i := range 60 {
		fmt.Fprintf(&lines, "{\"id\": %d, \"context\": \"say w%d\", \"steps\": [\"w%[2]d\"], \"labels\": [%t]}\r\n\r\n", i, i%7, i%2 == i/2%2)
		fmt.Fprintf(&states, "%d,0\n", i%2)
		fmt.Fprintf(&actions, "0,%d\n", i/2%2)
	}
	data := clitest.File(t, "steps.jsonl", "\ufeff"+lines.String())
	for _, flags := range [][]string{{"-constructed"}, {"-states", clitest.File(t, "s.csv", states.String()), "-actions", clitest.File(t, "a.csv", actions.String())}} {
		if res := clitest.JSON[result](t, run, append(flags, "-data", data, "-permutations", "0")...); res.StateLift < 0.9 {
			t.Errorf("%v gives %+v", flags, res)
		}
	}
}

func TestBadInput(t *testing.T) {
	const good = `{"steps": ["a"], "labels": [1]}` + "\n"
	for content, want := range map[string]string{
		"":                        "no trajectories",
		good + "[1]":              "row 2: want one JSON object",
		good + `{"steps": ["a"]}`: "row 2: there are 0 labels",
		good + `{"step": ["a"]}`:  `row 2: want "steps"`,
		good:                      "collect about 500",
		strings.Repeat(good, 30):  "every label is 1; collect",

		`{"steps": ["a"], "labels": [null]}`: "row 1: labels[0] is null",
	} {
		clitest.Fails(t, run, want, "-data", clitest.File(t, "steps.jsonl", content))
	}
	clitest.Fails(t, run, "go together", "-states", "s.npy")
}
