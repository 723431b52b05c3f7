// This program times matrix products beside OpenBLAS.
package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/internal/linalg"
)

func main() {
	bench.Main("linalg", func(r *bench.Run) error {
		return cmp.Or(
			gemm[float32](r, 1024, 1024, 1024), gemm[float64](r, 1024, 1024, 1024),
			gemm[float32](r, 128, 64, 64), gemm[float64](r, 128, 64, 64))
	})
}

func gemm[T linalg.Float](r *bench.Run, rows, depth, cols int) error {
	work := fmt.Sprintf("GEMM %d x %d x %d, %T", rows, depth, cols, T(0))
	if !r.Wants(work) {
		return nil
	}
	rng := rand.New(rand.NewPCG(1, 1))
	a, b, c := bench.Normals[T](rng, rows*depth), bench.Normals[T](rng, depth*cols), make([]T, rows*cols)
	calls := max(1, 1<<26/(rows*depth*cols))
	ours, err := r.Time(func() error {
		for range calls {
			linalg.Gemm(1, linalg.RowMajor(rows, depth, a), linalg.RowMajor(depth, cols, b), 0, linalg.RowMajor(rows, cols, c), 0)
		}
		return nil
	})
	if err != nil {
		return err
	}
	theirs, err := r.Peer(bench.Call{
		Function: "gemm",
		Arrays:   map[string]bench.Array{"a": bench.NewArray(a, rows, depth), "b": bench.NewArray(b, depth, cols)},
		Numbers:  map[string]float64{"calls": float64(calls)},
	})
	if err != nil {
		return err
	}
	ours /= float64(calls)
	r.Compare(work, ours, "OpenBLAS", theirs.Seconds/float64(calls), fmt.Sprintf("%.0f GFLOP/s", 2e-9*float64(rows*depth*cols)/ours))
	return bench.Agree(work, c, theirs.Values, 1e-5)
}
