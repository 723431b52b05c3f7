package main

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	got := clitest.JSON[report](t, run, "-seed", "1", "-draws", "200", "-particles", "200", "-samples", "2", "-plot", filepath.Join(t.TempDir(), "a.png"))
	if len(got.Times) != 2 || got.RMSE >= got.PriorRMSE {
		t.Errorf("got %+v", got)
	}
	clitest.Fails(t, run, "dose", "-data", clitest.File(t, "a.csv", "subject,dose_mg_per_kg,time_h,conc_mg_per_l\n1,0,1,1\n"))
}

func TestTheophylline(t *testing.T) {
	if testing.Short() {
		t.Skip("scores many schedules")
	}
	got := clitest.JSON[report](t, run, "-seed", "1", "-data", testenv.Data(t, "bed", "theophylline.csv"))
	if got.RMSE > 0.9 || math.Abs(got.Gain.Value-2.1) > 0.06 || got.LateRMSE < got.RMSE || got.LateRMSE > got.PriorRMSE || math.Abs(got.PriorRMSE-1.69) > 0.03 {
		t.Errorf("got %+v", got)
	}
}
