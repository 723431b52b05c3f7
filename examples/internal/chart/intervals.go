package chart

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/quoin/quoin"
)

// Intervals draws named estimates one above another, each with its interval,
// beside a line at the reference value. An undefined one is only named.
func Intervals(title, xLabel string, names []string, estimates []quoin.Estimate, reference float64) *Chart {
	c := New(title, xLabel, "")
	segment := func(shade color.Color, width vg.Length, ends ...plotter.XY) {
		c.Add(&plotter.Line{XYs: ends, LineStyle: draw.LineStyle{Color: shade, Width: width}})
	}
	segment(Color(6), vg.Points(1), plotter.XY{X: reference, Y: 0.5}, plotter.XY{X: reference, Y: 0.5 - float64(len(names))})
	var ticks plot.ConstantTicks
	var xs, ys []float64
	for i, e := range estimates {
		tick := plot.Tick{Value: -float64(i), Label: names[i]}
		if e.Defined {
			xs, ys = append(xs, e.Value), append(ys, tick.Value)
		} else {
			tick.Label += " (undefined)"
		}
		if ticks = append(ticks, tick); e.Level > 0 {
			segment(Color(0), vg.Points(1.5), plotter.XY{X: e.Lower, Y: tick.Value}, plotter.XY{X: e.Upper, Y: tick.Value})
		}
	}
	c.Points("", xs, ys)
	margin := (c.X.Max - c.X.Min) / 10
	c.X.Min, c.X.Max, c.Y.Tick.Marker = c.X.Min-margin, c.X.Max+margin, ticks
	return c
}
