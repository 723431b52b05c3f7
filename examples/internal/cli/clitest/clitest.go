// Package clitest runs an example program inside its own test.
package clitest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli"
)

// Text runs the program and returns its standard output.
func Text(t *testing.T, body cli.Body, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if err := cli.Run(t.Context(), body, args, &stdout, &stderr); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, &stderr)
	}
	return stdout.String()
}

// JSON runs the program with -json, and decodes the whole of its standard output.
func JSON[T any](t *testing.T, body cli.Body, args ...string) T {
	t.Helper()
	var result T
	out := Text(t, body, append([]string{"-json"}, args...)...)
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		t.Fatalf("%q: %v in %.200s", args, err, out)
	}
	return result
}

// Fails requires that the program fail with a message that contains want.
func Fails(t *testing.T, body cli.Body, want string, args ...string) {
	t.Helper()
	var output bytes.Buffer
	if err := cli.Run(t.Context(), body, args, &output, &output); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: error %v, want one with %q", args, err, want)
	}
}

// File writes a temporary file and returns its path.
func File(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
