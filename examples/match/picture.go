package main

import (
	"image/color"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/transport"
)

// drawPlan joins the matched points by lines, and crosses out the rejected ones.
func drawPlan(path string, problem transport.Problem, res *transport.Result) error {
	c, place := layout(problem)
	for k, e := range res.Plan.Entries {
		line, err := plotter.NewLine(plotter.XYs{place(0, e.Source), place(1, e.Target)})
		if err != nil {
			return err
		}
		line.Color, line.Width = color.Gray{Y: 0x99}, vg.Points(0.7)
		if c.Add(line); k == 0 {
			c.Key("plan", line)
		}
	}
	for s, side := range [2]transport.Side{res.Source, res.Target} {
		groups := map[bool]plotter.XYs{}
		for point := range side.Matched {
			out := isRejected(side, point)
			groups[out] = append(groups[out], place(s, point))
		}
		for _, out := range []bool{false, true} {
			if len(groups[out]) == 0 {
				continue
			}
			marks, err := plotter.NewScatter(groups[out])
			if err != nil {
				return err
			}
			name := sides[s]
			marks.Color, marks.Shape, marks.Radius = chart.Color(s), draw.CircleGlyph{}, vg.Points(2.2)
			if out {
				name, marks.Shape, marks.Radius = "rejected "+name, draw.CrossGlyph{}, vg.Points(4.5)
			}
			c.Add(marks)
			c.Key(name, marks)
		}
	}
	return c.Save(path)
}

// layout places points by their first two coordinates. With fewer, the two
// sides stand in two rows.
func layout(problem transport.Problem) (*chart.Chart, func(side, point int) plotter.XY) {
	const title, rows = "The optimal plan", "sources (0) and targets (1)"
	points, ok := problem.Cost.(transport.Points)
	if !ok {
		return chart.New(title, "index", rows), func(side, point int) plotter.XY { return plotter.XY{X: float64(point), Y: float64(side)} }
	}
	clouds := [2]mat.Matrix{points.Source, points.Target}
	if _, axes := points.Source.Dims(); axes == 1 {
		return chart.New(title, "position", rows), func(side, point int) plotter.XY { return plotter.XY{X: clouds[side].At(point, 0), Y: float64(side)} }
	}
	return chart.New(title, "first coordinate", "second coordinate"), func(side, point int) plotter.XY {
		return plotter.XY{X: clouds[side].At(point, 0), Y: clouds[side].At(point, 1)}
	}
}
