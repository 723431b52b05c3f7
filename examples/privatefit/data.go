package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/privacy"
)

// A dataset is the records, and what is publicly known about them.
type dataset struct {
	features []string
	target   string
	x        *mat.Dense
	y        []float64
	bounds   privacy.Bounds
}

func load(path, target, bounds string) (*dataset, error) {
	if path == "" {
		if target != "" || bounds != "" {
			return nil, errors.New("-target and -bounds describe a file, so they need -data")
		}
		return generate(), nil
	}
	ranges, err := parseRanges(bounds)
	if err != nil {
		return nil, err
	}
	names, cells, column, err := read(path, target)
	switch {
	case err != nil:
		return nil, err
	case len(names) < 2:
		return nil, fmt.Errorf("%s: there is one column, want a target and at least one feature", path)
	case len(ranges) != len(names):
		return nil, fmt.Errorf("%s: there are %d columns, and -bounds has %d ranges", path, len(names), len(ranges))
	}
	return split(names, cells, ranges, column), nil
}

func parseRanges(text string) ([]privacy.Range, error) {
	if text == "" {
		return nil, errors.New("-data needs -bounds, a public lo:hi for every column")
	}
	var ranges []privacy.Range
	for field := range strings.SplitSeq(text, ",") {
		lowText, highText, _ := strings.Cut(field, ":")
		low, lowErr := strconv.ParseFloat(strings.TrimSpace(lowText), 64)
		high, highErr := strconv.ParseFloat(strings.TrimSpace(highText), 64)
		if ordered := low < high; lowErr != nil || highErr != nil || !ordered || math.IsInf(low, 0) || math.IsInf(high, 0) {
			return nil, fmt.Errorf("-bounds: range %d is %q, want finite lo:hi with lo below hi", len(ranges), field)
		}
		ranges = append(ranges, privacy.Range{Low: low, High: high})
	}
	return ranges, nil
}

// read returns the names of the columns, the finite cells, and the target's column.
func read(path, target string) (names []string, cells *mat.Dense, column int, err error) {
	if strings.EqualFold(filepath.Ext(path), ".npy") {
		if names, cells, err = readArray(path); err == nil {
			column, err = columnAt(path, target, len(names))
		}
		return names, cells, column, err
	}
	t, err := table.Read(path)
	if err != nil {
		return nil, nil, 0, err
	}
	if _, notIndex := strconv.Atoi(target); target != "" && (notIndex != nil || t.Has(target)) {
		column, err = t.Column(target)
	} else {
		column, err = columnAt(path, target, len(t.Header))
	}
	cells, cellErr := t.Matrix()
	return t.Header, cells, column, cmp.Or(err, cellErr)
}

func readArray(path string) (names []string, cells *mat.Dense, err error) {
	if cells, err = table.ReadMatrix(path); err != nil {
		return nil, nil, err
	}
	rows, cols := cells.Dims()
	for i := range rows {
		if j := slices.IndexFunc(cells.RawRowView(i), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }); j >= 0 {
			return nil, nil, fmt.Errorf("%s: row %d: column %d is not a finite number", path, i, j)
		}
	}
	for j := range cols {
		names = append(names, fmt.Sprint("column ", j))
	}
	return names, cells, nil
}

func columnAt(path, index string, columns int) (int, error) {
	column, err := strconv.Atoi(cmp.Or(index, strconv.Itoa(columns-1)))
	if err != nil || column < 0 || column >= columns {
		return 0, fmt.Errorf("%s: -target is %q, want an index from 0 to %d", path, index, columns-1)
	}
	return column, nil
}

func without[T any](xs []T, i int) []T { return slices.Concat(xs[:i], xs[i+1:]) }

// split sets the target's column apart.
func split(names []string, cells *mat.Dense, ranges []privacy.Range, column int) *dataset {
	rows, cols := cells.Dims()
	d := &dataset{
		features: without(names, column), target: names[column],
		x: mat.NewDense(rows, cols-1, nil), y: mat.Col(nil, column, cells),
		bounds: privacy.Bounds{Features: without(ranges, column), Target: ranges[column], Intercept: true},
	}
	for i := range rows {
		d.x.SetRow(i, without(cells.RawRowView(i), column))
	}
	return d
}

const generatedLaw = "cost = 5 + 0.3 age + 6 nights + 2 tests, give or take 4"

func generate() *dataset {
	const rows = 100_000
	rng, cells := rand.New(rand.NewPCG(1, 1)), mat.NewDense(rows, 4, nil)
	for i := range rows {
		age, nights, tests := 20+70*rng.Float64(), float64(rng.IntN(11)), float64(rng.IntN(9))
		cells.SetRow(i, []float64{age, nights, tests, 5 + 0.3*age + 6*nights + 2*tests + 4*rng.NormFloat64()})
	}
	ranges := []privacy.Range{{Low: 20, High: 90}, {High: 10}, {High: 8}, {High: 120}}
	return split([]string{"age", "nights", "tests", "cost"}, cells, ranges, 3)
}
