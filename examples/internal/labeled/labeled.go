// Package labeled holds the tables of features and classes that the examples of
// classification read or generate.
package labeled

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/table"
)

// A Set is points, one a row, and their classes, which count from 0.
type Set struct {
	Points  *mat.Dense
	Labels  []int
	Classes int
}

// Read reads a table whose named column holds whole-number classes, and whose
// other columns are features.
func Read(path, column string) (Set, error) {
	t, err := table.Read(path)
	if err != nil {
		return Set{}, err
	}
	at, err := t.Column(column)
	if err != nil {
		return Set{}, err
	}
	labels, err := t.Ints(column)
	if err != nil {
		return Set{}, err
	}
	all, err := t.Matrix()
	if err != nil {
		return Set{}, err
	}
	if len(t.Header) == 1 {
		return Set{}, fmt.Errorf("%s: %q is the only column, want features too", path, column)
	}
	classes := slices.Compact(slices.Sorted(slices.Values(labels)))
	set := Set{Points: mat.NewDense(t.Len(), len(t.Header)-1, nil), Labels: labels, Classes: len(classes)}
	for i, label := range labels {
		set.Points.SetRow(i, slices.Delete(all.RawRowView(i), at, at+1))
		set.Labels[i], _ = slices.BinarySearch(classes, label)
	}
	return set, nil
}

// Generate draws Gaussian classes, whose centers are spread as widely as the
// noise around them times separation.
func Generate(rng *rand.Rand, count, axes, classes int, separation float64) Set {
	centers := mat.NewDense(classes, axes, nil)
	centers.Apply(func(_, _ int, _ float64) float64 { return separation * rng.NormFloat64() }, centers)
	set := Set{Points: mat.NewDense(count, axes, nil), Labels: make([]int, count), Classes: classes}
	for i := range set.Labels {
		set.Labels[i] = rng.IntN(classes)
	}
	set.Points.Apply(func(i, k int, _ float64) float64 { return centers.At(set.Labels[i], k) + rng.NormFloat64() }, set.Points)
	return set
}

// Rows returns the indices of the rows of one parity whose class passes.
func (s Set) Rows(parity int, pass func(class int) bool) (rows []int) {
	for i := parity; i < len(s.Labels); i += 2 {
		if pass(s.Labels[i]) {
			rows = append(rows, i)
		}
	}
	return rows
}

// Pick copies the listed rows, of which there is at least one.
func (s Set) Pick(rows []int) Set {
	out := Set{Points: mat.NewDense(len(rows), s.Points.RawMatrix().Cols, nil), Classes: s.Classes}
	for k, i := range rows {
		out.Points.SetRow(k, s.Points.RawRowView(i))
		out.Labels = append(out.Labels, s.Labels[i])
	}
	return out
}
