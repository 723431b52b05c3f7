// Package cli is the plumbing that the example programs share: flags, exit
// codes, JSON output, timing and the progress bar.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"
)

// A Body is what a program does. It declares its flags on p.Flags, calls
// p.Parse, writes its report with p.Printf and ends with p.Emit.
type Body func(ctx context.Context, p *Program) error

// A Program is one run of an example.
type Program struct {
	Flags *flag.FlagSet

	// Out takes the report: standard output, or standard error with -json.
	Out io.Writer

	args           []string
	stdout, stderr io.Writer
	json           *bool
	repeat         *int
	bar            progressBar
}

// Main runs body and exits: with 1 and a one-line message if it fails.
func Main(body Body) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := Run(ctx, body, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name(), strings.ReplaceAll(err.Error(), "\n", " "))
		os.Exit(1)
	}
}

// Run runs body with the given arguments and streams.
func Run(ctx context.Context, body Body, args []string, stdout, stderr io.Writer) error {
	p := &Program{Flags: flag.NewFlagSet(name(), flag.ContinueOnError), Out: stdout, args: args, stdout: stdout, stderr: stderr}
	p.Flags.SetOutput(io.Discard)
	p.json = p.Flags.Bool("json", false, "write one JSON object to standard output, and all else to standard error")
	defer p.bar.close()
	return body(ctx, p)
}

func name() string { return filepath.Base(os.Args[0]) }

// Parse reads the flags. The summary heads the text that -h prints.
func (p *Program) Parse(summary string) error {
	err := p.Flags.Parse(p.args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(p.stderr, "%s\n\nFlags:\n", summary)
		p.Flags.SetOutput(p.stderr)
		p.Flags.PrintDefaults()
		return err
	case err != nil:
		return fmt.Errorf("%w (see -h)", err)
	case p.Flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q (see -h)", p.Flags.Arg(0))
	case p.repeat != nil && *p.repeat < 1:
		return fmt.Errorf("-repeat is %d, want at least 1", *p.repeat)
	}
	if *p.json {
		p.Out = p.stderr
	}
	return nil
}

// IsSet reports whether the user gave the flag.
func (p *Program) IsSet(flagName string) bool {
	set := false
	p.Flags.Visit(func(f *flag.Flag) { set = set || f.Name == flagName })
	return set
}

// SeedFlag declares -seed. Call the result after Parse; a *rand.Rand also
// serves as a rand.Source.
func (p *Program) SeedFlag() func() *rand.Rand {
	seed := p.Flags.Int64("seed", 1, "seed of all random draws")
	return func() *rand.Rand { return rand.New(rand.NewPCG(uint64(*seed), 0)) }
}

// PlotFlag declares -plot, for a picture of what.
func (p *Program) PlotFlag(what string) *string {
	return p.Flags.String("plot", "", "draw "+what+" in this `file` (.png, .svg or .pdf)")
}

// RepeatFlag declares -repeat, for [Program.Timed].
func (p *Program) RepeatFlag() {
	p.repeat = p.Flags.Int("repeat", 1, "time the library call this many times and report the best")
}

// Timed returns the shortest wall time of call, in seconds, over -repeat runs.
func (p *Program) Timed(call func() error) (float64, error) {
	best := math.Inf(1)
	for run := 0; run == 0 || p.repeat != nil && run < *p.repeat; run++ {
		start := time.Now()
		if err := call(); err != nil {
			return 0, err
		}
		best = min(best, time.Since(start).Seconds())
	}
	return best, nil
}

// Printf adds to the report.
func (p *Program) Printf(format string, args ...any) {
	p.bar.close()
	fmt.Fprintf(p.Out, format, args...)
}

// Emit writes result as the program's JSON object, if -json was given.
func (p *Program) Emit(result any) error {
	if !*p.json {
		return nil
	}
	p.bar.close()
	return json.NewEncoder(p.stdout).Encode(result)
}
