package main

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/labeled"
)

// draw shows how far each point lies from the class's mean, along the direction
// of the steering and across it.
func draw(path string, data labeled.Set, class int, out report) error {
	rows := rowsOf(data, class)
	center := columnMeans(rows)
	axis := floats.SubTo(make([]float64, len(center)), center, columnMeans(data.Points))
	floats.Scale(1/max(floats.Norm(axis, 2), 1e-12), axis)

	c := chart.New("Guided samples, from the mean of their class", "along the steering", "distance across it")
	add := func(name string, points *mat.Dense) {
		var along, across []float64
		offset := make([]float64, len(center))
		for row := range points.RawMatrix().Rows {
			along = append(along, floats.Dot(floats.SubTo(offset, points.RawRowView(row), center), axis))
			floats.AddScaled(offset, -along[row], axis)
			across = append(across, floats.Norm(offset, 2))
		}
		c.Points(name, along, across)
	}
	add("data", rows)
	add("without TAG", out.Without.samples)
	add("with TAG", out.With.samples)
	return c.Save(path)
}
