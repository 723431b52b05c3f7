package main

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/examples/internal/table"
)

type item struct {
	meanStars float64
	atLeast   []float64 // the share who gave at least 2, 3, … stars
}

func newItem(counts []float64) item {
	it, total := item{}, floats.Sum(counts)
	for stars := range counts {
		it.meanStars += float64(stars+1) * counts[stars]
		if stars > 0 {
			it.atLeast = append(it.atLeast, floats.Sum(counts[stars:])/total)
		}
	}
	it.meanStars /= total
	return it
}

// readItems also returns a name for where they came from.
func readItems(path, prefix string, rng *rand.Rand) ([]item, string, error) {
	if path == "" {
		return generateItems(rng), "generated", nil
	}
	t, err := table.Read(path)
	if err != nil {
		return nil, "", err
	}
	var columns [][]int
	for stars := 1; stars <= 2 || t.Has(fmt.Sprint(prefix, stars)) || t.Has(fmt.Sprint(prefix, stars+1)); stars++ {
		column, err := t.Ints(fmt.Sprint(prefix, stars))
		if err != nil {
			return nil, "", err
		}
		columns = append(columns, column)
	}
	items, counts := make([]item, t.Len()), make([]float64, len(columns))
	for row := range items {
		for stars, column := range columns {
			counts[stars] = float64(column[row])
		}
		if slices.Min(counts) < 0 || slices.Max(counts) == 0 {
			return nil, "", t.Errorf(row, "the counts are %v, want none negative and one positive", counts)
		}
		items[row] = newItem(counts)
	}
	if !slices.ContainsFunc(items, func(it item) bool { return it.meanStars != items[0].meanStars }) {
		return nil, "", fmt.Errorf("%s: all items have the same mean stars, so there is nothing to rank", path)
	}
	return items, path, nil
}

// generateItems makes items that differ in how good, and in how divisive, they are.
func generateItems(rng *rand.Rand) []item {
	items := make([]item, 3000)
	for i := range items {
		opinion := distuv.Normal{Mu: 4 + 0.3*rng.NormFloat64(), Sigma: 0.8 + 0.6*rng.Float64()}
		counts, below := make([]float64, 5), 0.0
		for stars := range 4 {
			counts[stars] = opinion.CDF(float64(stars)+1.5) - below
			below += counts[stars]
		}
		counts[4] = 1 - below
		items[i] = newItem(counts)
	}
	return items
}
