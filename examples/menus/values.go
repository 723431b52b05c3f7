package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/table"
)

// A valueFile says where the buyers' values come from.
type valueFile struct {
	path, column, where string
	cap                 float64
}

func (f *valueFile) declare(p *cli.Program) {
	p.Flags.StringVar(&f.path, "values", "", "`table` with one buyer a row (default: generated values)")
	p.Flags.StringVar(&f.column, "column", "", "`name` of its column of values (default: value, or else max_bid)")
	p.Flags.StringVar(&f.where, "where", "", "keep only the rows with `column=text`")
	p.Flags.Float64Var(&f.cap, "cap", 0, "the most that the seller thinks a unit is worth (default: the greatest value)")
}

func (f *valueFile) name() string { return cmp.Or(f.path, "generated") }

func (f *valueFile) read(rng *rand.Rand) (values []float64, limit float64, err error) {
	if f.path == "" {
		for range 500 {
			values = append(values, cmp.Or(f.cap, 1)*(rng.Float64()+rng.Float64())/2)
		}
		return values, cmp.Or(f.cap, 1), nil
	}
	t, err := table.Read(f.path)
	if err != nil {
		return nil, 0, err
	}
	column, err := f.valueColumn(t)
	if err != nil {
		return nil, 0, err
	}
	keep, err := f.filter(t)
	if err != nil {
		return nil, 0, err
	}
	for row := range t.Len() {
		if !keep(row) {
			continue
		}
		value, err := t.Float(row, column)
		switch {
		case err != nil:
			return nil, 0, err
		case value < 0:
			return nil, 0, t.Errorf(row, "the value %v is negative", value)
		case f.cap > 0 && value > f.cap:
			return nil, 0, t.Errorf(row, "the value %v is over -cap %v", value, f.cap)
		}
		values = append(values, value)
	}
	if floats.Sum(values) == 0 {
		return nil, 0, fmt.Errorf("%s: no row that was kept has a positive value", f.path)
	}
	return values, cmp.Or(f.cap, slices.Max(values)), nil
}

func (f *valueFile) valueColumn(t *table.Table) (int, error) {
	switch {
	case f.column != "":
		return t.Column(f.column)
	case t.Has("max_bid") && !t.Has("value"):
		return t.Column("max_bid")
	}
	return t.Column("value")
}

func (f *valueFile) filter(t *table.Table) (func(row int) bool, error) {
	if f.where == "" {
		return func(int) bool { return true }, nil
	}
	name, text, ok := strings.Cut(f.where, "=")
	if !ok {
		return nil, errors.New("-where must read column=text")
	}
	column, err := t.Column(name)
	return func(row int) bool { return strings.EqualFold(t.Cell(row, column), text) }, err
}

// bestSinglePrice returns the share of all value that one price for everybody can earn.
func bestSinglePrice(values []float64) float64 {
	var best float64
	for i, price := range slices.Sorted(slices.Values(values)) {
		best = max(best, price*float64(len(values)-i))
	}
	return best / floats.Sum(values)
}
