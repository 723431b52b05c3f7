package privacy

import (
	"bufio"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoin/quoin"
)

func TestStoresCompareAndSwap(t *testing.T) {
	path, memory := filepath.Join(t.TempDir(), "state"), NewMemoryStore()
	for name, open := range map[string]func() Store{"memory": func() Store { return memory }, "file": func() Store { return must(NewFileStore(path)) }} {
		if held := must(open().Load()); held != nil {
			t.Errorf("%s: a new store holds %q", name, held)
		}
		wantError(t, name, open().CompareAndSwap([]byte("a"), []byte("b")), ErrConflict)
		ok(open().CompareAndSwap(nil, []byte("a")))
		wantError(t, name, open().CompareAndSwap(nil, []byte("b")), ErrConflict)
		var winners atomic.Int32
		var group sync.WaitGroup
		for i := range byte(8) {
			group.Go(func() {
				if open().CompareAndSwap([]byte("a"), []byte{i, i}) == nil {
					winners.Add(1)
				}
			})
		}
		group.Wait()
		if held := must(open().Load()); winners.Load() != 1 || len(held) != 2 {
			t.Errorf("%s: %d swaps won, leaving %q", name, winners.Load(), held)
		}
	}
}

func TestFileStoreKeepsItsFilePrivateAndWhole(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "state")
	ok(os.WriteFile(path+".tmp", []byte("left by a crash"), 0o644))
	store := must(NewFileStore(path))
	ok(store.CompareAndSwap(nil, []byte("a")))
	if runtime.GOOS != "windows" {
		if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
			t.Errorf("the mode is %v", mode)
		}
		ok(os.Symlink(path, path+".link"))
		ok(must(NewFileStore(path+".link")).CompareAndSwap([]byte("a"), []byte("b")))
		wantError(t, "a swap behind the link's back", store.CompareAndSwap([]byte("a"), []byte("c")), ErrConflict)
	}
	ok(os.Truncate(path, 0))
	wantError(t, "starting over on an emptied file", errorOf(NewSum(usual, unit, &Options{Store: store})), quoin.ErrCorrupt)
	wantError(t, "a missing directory", errorOf(NewFileStore(filepath.Join(dir, "missing", "state"))), fs.ErrNotExist)
}

const (
	victimPath  = "QUOIN_TEST_STORE"
	victimExact = "QUOIN_TEST_EXACT"
)

// TestMain lets the test binary act as a service that runs until it is killed.
func TestMain(m *testing.M) {
	if path := os.Getenv(victimPath); path != "" {
		out := json.NewEncoder(os.Stdout)
		ok(serve(must(NewFileStore(path)), 1, Options{Horizon: 1 << 12, InsecureNoNoise: os.Getenv(victimExact) != ""}, func(r Release) { ok(out.Encode(r)) }))
		return
	}
	m.Run()
}

// killMidWrite runs the service, and kills it when its temporary file appears
// after some releases. It reports whether the kill left that file behind.
func killMidWrite(t *testing.T, path, exact string, releases int, seen bulletin) bool {
	t.Helper()
	victim := exec.CommandContext(t.Context(), must(os.Executable()))
	victim.Env, victim.Stderr = append(os.Environ(), victimPath+"="+path, victimExact+"="+exact), os.Stderr
	lines := bufio.NewScanner(must(victim.StdoutPipe()))
	ok(victim.Start())
	writing := func() bool { return !errors.Is(errorOf(os.Stat(path+".tmp")), fs.ErrNotExist) }
	for ; lines.Scan(); releases-- {
		var release Release
		ok(json.Unmarshal(lines.Bytes(), &release))
		seen.post(t, release)
		if releases == 0 {
			for deadline := time.Now().Add(time.Second); !writing() && time.Now().Before(deadline); {
				runtime.Gosched()
			}
			ok(victim.Process.Kill())
		}
	}
	if victim.Wait() == nil || releases >= 0 {
		t.Fatal("the service ended before it was killed")
	}
	return writing()
}

func TestProcessKilledMidWrite(t *testing.T) {
	for _, exact := range []string{"", "yes"} {
		path, seen := filepath.Join(t.TempDir(), "state"), bulletin{}
		kills, torn := 0, 0
		for ; kills < effort(12) || torn == 0 && kills < 200; kills++ {
			if killMidWrite(t, path, exact, kills%3, seen) {
				torn++
			}
		}
		last := must(must(RestoreSum(must(NewFileStore(path)))).Last())
		seen.post(t, last)
		t.Logf("%d kills, %d of them mid-write, over %d steps", kills, torn, last.Step)
		if torn == 0 || int64(len(seen)) != last.Step+1 {
			t.Errorf("%d kills fell mid-write, and %d releases were seen of %d steps", torn, len(seen), last.Step)
		}
		for step, release := range seen {
			if exact != "" {
				wantWithin(t, "a total", release.Total[0], float64(step*(step+1)), 0)
			}
		}
	}
}
