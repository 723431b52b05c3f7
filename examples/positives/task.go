package main

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/examples/internal/labeled"
)

// A task is to find one class among the unlabeled rows.
type task struct {
	class, positives   int
	labeled, unlabeled []int
	covariate          []float64 // by row
}

// makeTasks standardizes the set in place, if asked to.
func makeTasks(set labeled.Set, covariate string, standardize bool) ([]task, error) {
	rows, axes := set.Points.Dims()
	var covariates [][]float64
	total := make([]float64, rows)
	for k := range axes {
		feature := mat.Col(nil, k, set.Points)
		if deviation := stat.StdDev(feature, nil); standardize && deviation > 0 {
			floats.Scale(1/deviation, feature)
			set.Points.SetCol(k, feature)
		}
		floats.Add(total, feature)
		covariates = append(covariates, feature)
	}
	if covariate == "total" {
		covariates = [][]float64{total}
	} else if covariate != "each" {
		return nil, fmt.Errorf("-covariate is %q, want total or each", covariate)
	}
	var tasks []task
	for _, values := range covariates {
		for k := range 2 * set.Classes {
			class, parity := k/2, k%2
			isPositive := func(label int) bool { return label == class }
			pool := set.Rows(1-parity, isPositive)
			if len(pool) < 3 {
				return nil, fmt.Errorf("a class has only %d of the even or of the odd rows, want at least 3", len(pool))
			}
			slices.SortStableFunc(pool, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
			tasks = append(tasks, task{
				class: class, positives: len(set.Rows(parity, isPositive)), covariate: values,
				labeled: pool[:len(pool)/3], unlabeled: set.Rows(parity, func(int) bool { return true }),
			})
		}
	}
	return tasks, nil
}

func (t task) score(predicted, classes []int) (f1, accuracy float64) {
	var hits, errors float64
	for k, class := range classes {
		if positive := class == t.class; positive != (predicted[k] == 1) {
			errors++
		} else if positive {
			hits++
		}
	}
	return 2 * hits / (2*hits + errors), 1 - errors/float64(len(classes))
}
