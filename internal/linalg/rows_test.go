package linalg

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAddRows(t *testing.T) { onEveryPath(t, testAddRows[float32], testAddRows[float64]) }

func testAddRows[T Float](t *testing.T) {
	const dstRows, xRows = 5, 9
	rng := rand.New(rand.NewPCG(1, 2))
	for trial := range 300 {
		cols, terms := rng.IntN(90), trial/2
		x, _ := fenced[T](rng, xRows*cols)
		weights, _ := fenced[T](rng, terms)
		got, intact := fenced[T](rng, dstRows*cols)
		want, targets, sources := slices.Clone(got), make([]int32, terms), make([]int32, terms)
		for k, weight := range weights {
			target, source := rng.IntN(dstRows), rng.IntN(xRows)
			targets[k], sources[k] = int32(target), int32(source)
			for j := range cols {
				want[target*cols+j] += weight * x[source*cols+j]
			}
		}
		AddRows(RowMajor(dstRows, cols, got), RowMajor(xRows, cols, x), targets, sources, weights)
		for i := range got {
			if !near(got[i], float64(want[i]), 200*epsilon[T]()) || !intact() {
				t.Fatalf("%d terms of %d columns: element %d is %v, want %v", terms, cols, i, got[i], want[i])
			}
		}
	}
}
