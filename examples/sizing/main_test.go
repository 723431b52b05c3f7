package main

import (
	"path/filepath"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
)

func TestVariants(t *testing.T) {
	got := clitest.JSON[report](t, run, "-plot", filepath.Join(t.TempDir(), "decode.svg")).Variants
	if got[0].CacheBytes != 114688 || got[1].CacheBytes != 28672 || !(got[3].Decode < got[1].Decode && got[1].Decode < got[0].Decode) {
		t.Errorf("got %+v", got)
	}
	if got := clitest.JSON[report](t, run, "-context", "100000").Variants; got[0].Fits || !got[1].Fits {
		t.Errorf("at a long context, got %+v", got)
	}
}

func TestTimings(t *testing.T) {
	const header = "device,hidden,ffn,heads,kv_heads,tp,tokens,qkv_ms,out_ms,up_ms,act_ms,down_ms\n"
	slow := clitest.File(t, "slow.csv", header+"a100,2048,6144,16,8,1,4096,9,9,9,9,9\n")
	assumed, measured := clitest.JSON[report](t, run), clitest.JSON[report](t, run, "-timings", slow)
	if measured.Timings != 1 || measured.Variants[0].Prefill < 2*assumed.Variants[0].Prefill {
		t.Errorf("slow timings gave %+v, against %+v", measured, assumed)
	}
	clitest.Fails(t, run, `device "h100"`, "-timings", slow, "-device", "h100")
	clitest.Fails(t, run, "row 2", "-timings", clitest.File(t, "zero.csv", header+"a100,2048,6144,16,8,1,4096,0,9,9,9,9\n"))
}
