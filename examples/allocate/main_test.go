package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	plot := filepath.Join(t.TempDir(), "welfare.svg")
	res := clitest.JSON[result](t, run, "-plot", plot)
	sum := res.Shares["prediction"].Value + res.Shares["capacity"].Value + res.Shares["transfer"].Value
	if math.Abs(sum-1) > 1e-12 || res.WelfareMultiple <= 1 || !strings.Contains(string(testenv.Read(t, plot)), "lottery") {
		t.Errorf("got %+v, or no picture", res)
	}
}

func TestRealHouseholds(t *testing.T) {
	path := testenv.Data(t, "pricing", "vietnam_households.csv")
	res := clitest.JSON[result](t, run, "-data", path, "-outcome", "log_spend", "-prediction", "pred_log_spend", "-log", "-budget", "50")
	if math.Abs(res.Recall.Value-0.247706) > 1e-6 || math.Abs(res.AccessRatio.Value-3.053) > 1e-3 || res.WelfareMultiple < 2.19215 {
		t.Errorf("got %+v", res)
	}
}

func TestSmallFile(t *testing.T) {
	file := clitest.File(t, "people.csv", "Outcome;Prediction;w\n1,5;1,5;1\n2;2;-1\n3;3;1\n4;4;1\n")
	if res := clitest.JSON[result](t, run, "-data", file, "-capacity", "0.25", "-worst-off", "0.5"); res.Recall.Value != 0.5 || res.AccessRatio.Defined {
		t.Errorf("got %+v, want half reached, and no room for better predictions", res)
	}
	clitest.Fails(t, run, "negative", "-data", file, "-weight", "w")
	clitest.Fails(t, run, "income", "-data", file, "-outcome", "income")
}
