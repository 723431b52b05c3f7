// Package bench times Quoin beside its peers, in one run, on the same inputs
// and the same number of threads.
//
// Each folder here is a program for one package, with a peer.py if it has a
// peer in Python. The script run sets the peers up and starts the programs:
//
//	internal/bench/run attention linalg
package bench

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/quoin/quoin/internal/linalg"
)

// A Run is one program's measurements.
type Run struct {
	name   string
	only   *regexp.Regexp
	budget time.Duration
	table  *tabwriter.Writer
	peer   *peer
}

// Main parses the flags, calls body and prints its table. The name is that of
// the program's folder. Programs run from the root of the module.
func Main(name string, body func(*Run) error) {
	r := &Run{name: name, only: regexp.MustCompile(""), table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	flag.TextVar(r.only, "only", r.only, "run only the work whose name matches this `regexp`")
	flag.DurationVar(&r.budget, "time", time.Second, "repeat each measurement for about this long, and keep the best")
	flag.Parse()
	fmt.Printf("%s: %s kernels, GOMAXPROCS %d, %s\n", name, linalg.Path(), runtime.GOMAXPROCS(0), runtime.Version())
	err := body(r)
	if r.peer != nil {
		r.peer.close()
	}
	_ = r.table.Flush() // standard output is all there is to report on
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Wants reports whether -only selects the named work.
func (r *Run) Wants(work string) bool { return r.only.MatchString(work) }

// Time returns the shortest time of f in seconds, repeating it for -time. The
// peers' best_of does the same.
func (r *Run) Time(f func() error) (float64, error) {
	runtime.GC()
	best := math.Inf(1)
	for began, runs := time.Now(), 0; time.Since(began) < r.budget || runs < 2 && best < 3; runs++ {
		start := time.Now()
		if err := f(); err != nil {
			return 0, err
		}
		best = min(best, time.Since(start).Seconds())
	}
	return best, nil
}

// Tenfold returns the times of a call and of one on ten times the input. A short
// run finds a quiet moment more often than a long one, so it times ten small
// calls together, in turn with one large call.
func (r *Run) Tenfold(small, large func() error) (seconds [2]float64, err error) {
	runtime.GC()
	seconds = [2]float64{math.Inf(1), math.Inf(1)}
	for began, runs := time.Now(), 0; time.Since(began) < 2*r.budget || runs < 2 && seconds[1] < 3; runs++ {
		for k, calls := range []int{10, 1} {
			start := time.Now()
			for range calls {
				if err := [...]func() error{small, large}[k](); err != nil {
					return seconds, err
				}
			}
			seconds[k] = min(seconds[k], time.Since(start).Seconds()/float64(calls))
		}
	}
	return seconds, nil
}

// Compare adds a row with both times and how many times faster Quoin was.
func (r *Run) Compare(work string, ours float64, peerName string, theirs float64, note string) {
	r.Report(work, "%s\t%s %s\t%.3gx\t%s", Duration(ours), peerName, Duration(theirs), theirs/ours, note)
}

// Report adds a row. Tabs in the format separate its columns.
func (r *Run) Report(work, format string, args ...any) {
	fmt.Fprintf(r.table, "%s\t%s\n", work, fmt.Sprintf(format, args...))
}

// Duration formats seconds to three digits.
func Duration(seconds float64) string {
	for _, unit := range []string{"s", "ms", "µs"} {
		if seconds >= 0.9995 {
			return fmt.Sprintf("%.3g %s", seconds, unit)
		}
		seconds *= 1000
	}
	return fmt.Sprintf("%.3g ns", seconds)
}

// Agree requires that no element of two answers differ by more than tolerance
// times the largest.
func Agree[T linalg.Float](work string, ours []T, theirs []float64, tolerance float64) error {
	if len(ours) != len(theirs) || len(ours) == 0 {
		return fmt.Errorf("%s: %d values against the peer's %d", work, len(ours), len(theirs))
	}
	var gap, largest float64
	for i, x := range theirs {
		gap, largest = max(gap, math.Abs(float64(ours[i])-x)), max(largest, math.Abs(x))
	}
	if !(gap <= tolerance*largest) {
		return fmt.Errorf("%s: the answers differ by %.3g, where the largest is %.3g", work, gap, largest)
	}
	return nil
}
