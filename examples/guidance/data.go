package main

import (
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/examples/internal/labeled"
)

// generate imitates images: each class is a pattern of dark and bright pixels.
func generate(rng *rand.Rand) labeled.Set {
	const rows, pixels, classes = 2000, 64, 8
	patterns := mat.NewDense(classes, pixels, nil)
	patterns.Apply(func(_, _ int, _ float64) float64 { return 1.6*float64(rng.IntN(2)) - 0.8 }, patterns)
	set := labeled.Set{Points: mat.NewDense(rows, pixels, nil), Classes: classes}
	set.Points.Apply(func(i, j int, _ float64) float64 { return patterns.At(i%classes, j) + 0.2*rng.NormFloat64() }, set.Points)
	for row := range rows {
		set.Labels = append(set.Labels, row%classes)
	}
	return set
}

// read scales the features together to the range from −1 to 1.
func read(path string) (labeled.Set, error) {
	set, err := labeled.Read(path, "label")
	if err != nil {
		return set, err
	}
	low, high := mat.Min(set.Points), mat.Max(set.Points)
	if columns := set.Points.RawMatrix().Cols; low == high || columns < 2 || columns > 1024 {
		return set, fmt.Errorf("%s: there are %d features from %v to %v, want 2 to 1024 that vary", path, columns, low, high)
	}
	set.Points.Apply(func(_, _ int, x float64) float64 { return 2*(x-low)/(high-low) - 1 }, set.Points)
	return set, nil
}

func rowsOf(data labeled.Set, class int) *mat.Dense {
	var values []float64
	for row, label := range data.Labels {
		if label == class {
			values = append(values, data.Points.RawRowView(row)...)
		}
	}
	dim := data.Points.RawMatrix().Cols
	return mat.NewDense(len(values)/dim, dim, values)
}

func columnMeans(x *mat.Dense) (means []float64) {
	for j := range x.RawMatrix().Cols {
		means = append(means, stat.Mean(mat.Col(nil, j, x), nil))
	}
	return means
}

func classMoments(data labeled.Set) (means *mat.Dense, covariances []mat.Symmetric) {
	dim := data.Points.RawMatrix().Cols
	means = mat.NewDense(data.Classes, dim, nil)
	for class := range data.Classes {
		rows, covariance := rowsOf(data, class), mat.NewSymDense(dim, nil)
		if rows.RawMatrix().Rows > 1 {
			stat.CovarianceMatrix(covariance, rows, nil)
		}
		for j := range dim {
			covariance.SetSym(j, j, covariance.At(j, j)+0.01)
		}
		means.SetRow(class, columnMeans(rows))
		covariances = append(covariances, covariance)
	}
	return means, covariances
}
