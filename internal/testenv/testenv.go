// Package testenv gives tests their files: reference values, real data and
// samples of stored formats.
package testenv

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// Data returns the path of a file in the folder that QUOIN_DATA names, and
// skips the test if that is unset.
func Data(tb testing.TB, elem ...string) string {
	tb.Helper()
	dir := os.Getenv("QUOIN_DATA")
	if dir == "" {
		tb.Skip("needs real data: set QUOIN_DATA (see docs/data.md)")
	}
	return filepath.Join(dir, filepath.Join(elem...))
}

// Long skips the test unless QUOIN_LONG is 1.
func Long(tb testing.TB) {
	tb.Helper()
	if os.Getenv("QUOIN_LONG") != "1" {
		tb.Skip("long reproduction: set QUOIN_LONG=1")
	}
}

// Read returns the contents of a file.
func Read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// JSON decodes a file into a new T.
func JSON[T any](tb testing.TB, path string) T {
	tb.Helper()
	var value T
	if err := json.Unmarshal(Read(tb, path), &value); err != nil {
		tb.Fatalf("%s: %v", path, err)
	}
	return value
}

// NoAllocs fails the test if a call of f, after a first one, allocates. It
// skips under the race detector, which allocates and empties pools.
func NoAllocs(tb testing.TB, f func()) {
	tb.Helper()
	if race {
		tb.Skip("allocations are not counted under the race detector")
	}
	if n := testing.AllocsPerRun(20, f); n != 0 {
		tb.Errorf("%v allocations a call, want 0", n)
	}
}
