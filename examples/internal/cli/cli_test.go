package cli

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"strings"
	"testing"
)

func TestRun(t *testing.T) {
	body := func(_ context.Context, p *Program) error {
		p.RepeatFlag()
		if err := p.Parse("Counts calls."); err != nil {
			return err
		}
		calls := 0
		if _, err := p.Timed(func() error { calls++; return nil }); err != nil {
			return err
		}
		p.Printf("report\n")
		return p.Emit(map[string]int{"calls": calls})
	}
	for _, c := range []struct{ args, stdout, stderr, err string }{
		{"", "report\n", "", ""},
		{"-json -repeat 3", "{\"calls\":3}\n", "report\n", ""},
		{"-h", "", "Counts calls.", flag.ErrHelp.Error()},
		{"-repeat 0", "", "", "-repeat is 0"},
		{"-nope", "", "", "-nope"},
		{"stray.csv", "", "", "stray.csv"},
	} {
		var stdout, stderr bytes.Buffer
		err := Run(t.Context(), body, strings.Fields(c.args), &stdout, &stderr)
		if (err == nil) != (c.err == "") || !strings.Contains(errors.Join(err, errors.New("")).Error(), c.err) {
			t.Errorf("%q: error %v, want %q", c.args, err, c.err)
		}
		if stdout.String() != c.stdout || !strings.HasPrefix(stderr.String(), c.stderr) {
			t.Errorf("%q: stdout %q, stderr %q", c.args, &stdout, &stderr)
		}
	}
}
