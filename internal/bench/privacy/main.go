// This program times a step of the private regression beside the drawing of its
// normals, follows its memory, and shows how the replicable learners scale.
package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/privacy"
)

const (
	features = 10
	draws    = (features + 1) * (features + 2) / 2
	batch    = 1 << 13
)

var budget = privacy.Budget{Epsilon: 1, Delta: 1e-6}

func main() {
	bench.Main("privacy", func(r *bench.Run) error { return cmp.Or(step(r), memory(r), scaling(r)) })
}

// stepper returns a function that adds a record to a new regression and ends the step.
func stepper(horizon int64) (func() error, error) {
	regression, err := privacy.NewRegression(budget,
		privacy.Bounds{Dim: features, Norm: 3, Target: privacy.Range{Low: -1, High: 1}}, &privacy.Options{Horizon: horizon})
	records, next := bench.Normals[float64](rand.New(rand.NewPCG(1, 1)), 1024+features), 0
	return func() error {
		next = (next + 1) % 1024
		return cmp.Or(regression.Add(records[next:][:features], records[next+features]), regression.EndStep())
	}, err
}

func repeat(times int, f func() error) error {
	for range times {
		if err := f(); err != nil {
			return err
		}
	}
	return nil
}

func step(r *bench.Run) error {
	const work = "one record and step, d = 10, horizon 2^20"
	if !r.Wants(work) {
		return nil
	}
	ours, err := r.Time(func() error {
		advance, err := stepper(1 << 20)
		if err != nil {
			return err
		}
		return repeat(batch, advance)
	})
	if err != nil {
		return err
	}
	rng, normals := rand.New(rand.NewChaCha8([32]byte{})), make([]float64, draws)
	floor, err := r.Time(func() error {
		for range batch {
			for i := range normals {
				normals[i] = rng.NormFloat64()
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	advance, err := stepper(1 << 20)
	allocations := testing.AllocsPerRun(1000, func() { err = cmp.Or(err, advance()) })
	r.Report(work, "%s\t%d normals %s\t%.1fx their time (target: at most 8x)\t%v allocations",
		bench.Duration(ours/batch), draws, bench.Duration(floor/batch), ours/floor, allocations)
	return err
}

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func memory(r *bench.Run) error {
	const work = "live heap, d = 10, unknown horizon"
	if !r.Wants(work) {
		return nil
	}
	advance, err := stepper(0)
	if err = cmp.Or(err, repeat(1000, advance)); err != nil {
		return err
	}
	early := liveBytes()
	if err := repeat(10_000_000-1000, advance); err != nil {
		return err
	}
	late := liveBytes()
	runtime.KeepAlive(advance)
	r.Report(work, "%d B at step 10^3\t%d B at step 10^7\t%.3fx (target: flat)", early, late, float64(late)/float64(early))
	return nil
}

func scaling(r *bench.Run) error {
	grid := [][]float64{{0.2, 0.4, 0.6, 0.8}, {0.25, 0.5, 0.75}}
	learn := func(x mat.Matrix, labels []bool, src rand.Source) (func([]float64) bool, error) {
		stump, err := privacy.ReplicableStump(x, labels, grid, 0.02, src)
		if err != nil {
			return nil, err
		}
		return stump.Value.Classify, nil
	}
	return cmp.Or(
		tenfold(r, "ReplicableMean", func(x *mat.Dense, _ []bool) error {
			_, err := privacy.ReplicableMean(x.RawMatrix().Data, 0.05, nil)
			return err
		}),
		tenfold(r, "ReplicableStump", func(x *mat.Dense, labels []bool) error {
			_, err := learn(x, labels, nil)
			return err
		}),
		tenfold(r, "Monoculture", func(x *mat.Dense, labels []bool) error {
			_, err := privacy.Monoculture(context.Background(), learn, x, labels, 3, &privacy.MonocultureOptions{Samples: 10, Workers: 1})
			return err
		}))
}

// tenfold reports what ten times the rows cost.
func tenfold(r *bench.Run, name string, call func(x *mat.Dense, labels []bool) error) error {
	work := fmt.Sprintf("%s, 20,000 and 200,000 rows", name)
	if !r.Wants(work) {
		return nil
	}
	prepare := func(rows int) func() error {
		rng, x, labels := rand.New(rand.NewPCG(1, 1)), mat.NewDense(rows, 2, nil), make([]bool, rows)
		x.Apply(func(_, _ int, _ float64) float64 { return rng.Float64() }, x)
		for row := range labels {
			labels[row] = rng.Float64() < x.At(row, 0)
		}
		return func() error { return call(x, labels) }
	}
	seconds, err := r.Tenfold(prepare(20_000), prepare(200_000))
	if err != nil {
		return err
	}
	r.Report(work, "%s\t%s\t%.1fx (target: at most 15x)", bench.Duration(seconds[0]), bench.Duration(seconds[1]), seconds[1]/seconds[0])
	return nil
}
