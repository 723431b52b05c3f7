// This program times the exact and entropic solvers beside POT, and measures
// the memory of large clouds. The families of real data need QUOIN_DATA, and the
// largest cloud of colors QUOIN_LONG=1.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/transport"
)

func main() {
	bench.Main("transport", func(r *bench.Run) error {
		err := errors.Join(
			cloud(r, families[0], 100_000), cloud(r, families[4], 128*128), cloud(r, families[3], 16_384),
			exact(r, 64), exact(r, 1024), exact(r, 4096), sinkhorn(r, 0.01), sinkhorn(r, 0.001))
		if err == nil && os.Getenv("QUOIN_LONG") == "1" {
			err = cloud(r, families[3], 65_536)
		}
		return err
	})
}

// prepare makes a family's problem, if it is wanted and its data is at hand.
func prepare(r *bench.Run, work string, f family, n int) (problem transport.Problem, ok bool) {
	if !r.Wants(work) {
		return problem, false
	}
	problem, err := f.make(rand.New(rand.NewPCG(1, 1)), n)
	if err != nil {
		r.Report(work, "%v", err)
	}
	return problem, err == nil
}

func arrays(p transport.Problem, cost *mat.Dense) map[string]bench.Array {
	n, m := cost.Dims()
	return map[string]bench.Array{"a": bench.NewArray(p.SourceMass, n), "b": bench.NewArray(p.TargetMass, m), "cost": bench.NewArray(cost.RawMatrix().Data, n, m)}
}

func exact(r *bench.Run, n int) error {
	var ratios []float64
	for _, f := range families {
		work := fmt.Sprintf("exact %d, %s", n, f.name)
		problem, ok := prepare(r, work, f, n)
		if !ok {
			continue
		}
		problem, cost := stored(problem)
		var res *transport.Result
		ours, err := r.Time(func() (err error) {
			res, err = transport.Solve(context.Background(), problem, nil)
			return err
		})
		if err != nil {
			return err
		}
		theirs, err := r.Peer(bench.Call{Function: "exact", Arrays: arrays(problem, cost)})
		if err != nil {
			return err
		}
		if err := bench.Agree(work, []float64{res.Objective}, theirs.Values, 1e-9); err != nil {
			return err
		}
		r.Compare(work, ours, "POT", theirs.Seconds, fmt.Sprintf("%d pivots, %.1f scans", res.Pivots, float64(res.Evaluations)/float64(n*n)))
		ratios = append(ratios, theirs.Seconds/ours)
	}
	if len(ratios) == len(families) {
		r.Report(fmt.Sprintf("exact %d, geometric mean", n), "\t\t%.3gx", stat.GeometricMean(ratios, nil))
	}
	return nil
}

func sinkhorn(r *bench.Run, epsilon float64) error {
	const tolerance, patience = 1e-9, 20
	work := fmt.Sprintf("Sinkhorn 2048 colors, epsilon %g", epsilon)
	problem, ok := prepare(r, work, families[3], 2048)
	if !ok {
		return nil
	}
	problem, cost := stored(problem)
	var res *transport.SinkhornResult
	ours, err := r.Time(func() (err error) {
		res, err = transport.Sinkhorn(context.Background(), problem, &transport.SinkhornOptions{Epsilon: &epsilon, Tolerance: tolerance})
		return err
	})
	if err != nil {
		return err
	}
	// POT is given this many times our time, which bounds the ratio if it fails.
	numbers := map[string]float64{"epsilon": epsilon, "tolerance": tolerance, "patience": max(5, patience*ours)}
	theirs, err := r.Peer(bench.Call{Function: "sinkhorn", Arrays: arrays(problem, cost), Numbers: numbers})
	if err != nil {
		return err
	}
	method := int(theirs.Values[0])
	name := []string{"unfinished, all methods, at", "plain", "stabilized", "epsilon scaling", "log"}[method+1]
	r.Compare(work, ours, "POT "+name, theirs.Seconds, fmt.Sprintf("%d sweeps", res.Sweeps))
	if method < 0 {
		return nil
	}
	return bench.Agree(work, []float64{res.Cost}, theirs.Values[1:], 1e-6)
}

// cloud solves and certifies a problem whose costs are never stored.
func cloud(r *bench.Run, f family, n int) error {
	work := fmt.Sprintf("cloud %d, %s", n, f.name)
	problem, ok := prepare(r, work, f, n)
	if !ok {
		return nil
	}
	ctx, peak, began := context.Background(), watchMemory(), time.Now()
	defer peak()
	res, err := transport.Solve(ctx, problem, nil)
	if err != nil {
		return err
	}
	solved := time.Now()
	proof, err := transport.Certify(ctx, problem, res.Plan, res.Source.Potential, res.Target.Potential, nil)
	if err != nil {
		return err
	}
	if !proof.Optimal {
		return fmt.Errorf("%s: the certificate fails: %+v", work, proof)
	}
	r.Report(work, "%s\tcertified in %s\t%.0f MB\t%d pivots, %.2g%% of pairs, objective %.12g", bench.Duration(solved.Sub(began).Seconds()),
		bench.Duration(time.Since(solved).Seconds()), peak()/1e6, res.Pivots, 100*float64(res.Evaluations)/float64(n)/float64(n), res.Objective)
	return nil
}

// watchMemory samples the bytes that the process holds from the system, until
// the function that it returns is called for their peak.
func watchMemory() func() float64 {
	debug.FreeOSMemory()
	stop, result := make(chan struct{}), make(chan uint64)
	go func() {
		var peak uint64
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for tick := time.Tick(10 * time.Millisecond); ; {
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-tick:
			case <-stop:
				result <- peak
				return
			}
		}
	}()
	return sync.OnceValue(func() float64 {
		close(stop)
		return float64(<-result)
	})
}
