// Package chart draws the examples' pictures in one style.
package chart

import (
	"cmp"
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Chart collects series, and keeps the first error for [Chart.Save]. Other
// gonum plotters can be added to the embedded Plot.
type Chart struct {
	*plot.Plot

	series     int
	logX, logY bool
	keys       plot.Legend
	keyWidth   vg.Length
	err        error
}

// New starts a chart with a title and the names of its axes.
func New(title, xLabel, yLabel string) *Chart {
	c := &Chart{Plot: plot.New(), keys: plot.NewLegend()}
	c.Title.Text, c.X.Label.Text, c.Y.Label.Text = title, xLabel, yLabel
	c.Title.Padding = vg.Points(8)
	for _, style := range []*draw.TextStyle{
		&c.Title.TextStyle, &c.X.Label.TextStyle, &c.Y.Label.TextStyle, &c.X.Tick.Label, &c.Y.Tick.Label, &c.keys.TextStyle,
	} {
		style.Font.Variant = "Sans"
	}
	c.keys.Top, c.keys.Left, c.keys.Padding, c.keys.TextStyle.Font.Size = true, true, vg.Points(4), vg.Points(10)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xe8}, color.Gray{Y: 0xe8}
	c.Add(grid)
	return c
}

// LogX makes the horizontal axis logarithmic. Call it before adding series:
// they leave out the points that such an axis cannot show.
func (c *Chart) LogX() *Chart {
	c.logX, c.X.Scale, c.X.Tick.Marker = true, plot.LogScale{}, logTicks{}
	return c
}

// LogY is [Chart.LogX] for the vertical axis.
func (c *Chart) LogY() *Chart {
	c.logY, c.Y.Scale, c.Y.Tick.Marker = true, plot.LogScale{}, logTicks{}
	return c
}

// Color returns the i-th color of a palette that color-blind readers can tell apart.
func Color(i int) color.Color {
	palette := []uint32{0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x555555, 0x882255}
	rgb := palette[i%len(palette)]
	return color.RGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}
}

// Line adds a curve, with markers if it has few points. An empty name stays
// out of the legend.
func (c *Chart) Line(name string, xs, ys []float64) {
	line, marks, err := plotter.NewLinePoints(c.drawable(xs, ys))
	if c.err = cmp.Or(c.err, err); err != nil {
		return
	}
	line.Color, line.Width, line.Dashes = Color(c.series), vg.Points(1.5), plotutil.Dashes(c.series/8)
	marks.Color, marks.Shape, marks.Radius = line.Color, draw.CircleGlyph{}, vg.Points(2.5)
	if c.Add(line); len(xs) <= 16 {
		c.Add(marks)
	}
	c.Key(name, line)
}

// Points adds a scatter of dots.
func (c *Chart) Points(name string, xs, ys []float64) {
	dots, err := plotter.NewScatter(c.drawable(xs, ys))
	if c.err = cmp.Or(c.err, err); err != nil {
		return
	}
	dots.Color, dots.Shape = Color(c.series), draw.CircleGlyph{}
	dots.Radius = vg.Points(max(1, 3.5-0.7*math.Log10(float64(len(xs)+1))))
	c.Add(dots)
	c.Key(name, dots)
}

// Key names a series in the legend, and moves on to the next color.
func (c *Chart) Key(name string, thumbnail plot.Thumbnailer) {
	if c.series++; name != "" {
		c.keys.Add(name, thumbnail)
		c.keyWidth = max(c.keyWidth, c.keys.TextStyle.Width(name)+vg.Points(40))
	}
}

func (c *Chart) drawable(xs, ys []float64) plotter.XYs {
	var points plotter.XYs
	for i, x := range xs {
		if plotter.CheckFloats(x, ys[i]) == nil && (x > 0 || !c.logX) && (ys[i] > 0 || !c.logY) {
			points = append(points, plotter.XY{X: x, Y: ys[i]})
		}
	}
	return points
}

// logTicks labels 1, 2 and 5 times the powers of ten, or only the powers on a
// long axis. gonum's own leave an axis of under a decade with no label.
type logTicks struct{}

func (logTicks) Ticks(low, high float64) []plot.Tick {
	decades := math.Log10(high) - math.Log10(low)
	if decades < 0.7 {
		return plot.DefaultTicks{}.Ticks(low, high)
	}
	var ticks []plot.Tick
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) <= high; power += 1 + int(decades/12) {
		for _, digit := range []float64{1, 2, 5} {
			tick := plot.Tick{Value: digit * math.Pow10(power)}
			if digit == 1 || decades < 3 {
				tick.Label = fmt.Sprintf("%.6g", tick.Value)
			}
			ticks = append(ticks, tick)
		}
	}
	return ticks
}
