package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Save writes the chart in the format that the path's extension names.
func (c *Chart) Save(path string) error { return Save(path, c) }

// Save writes charts side by side. Each legend stands to the right of its
// chart, where it can hide no data.
func Save(path string, charts ...*Chart) error {
	const panel, height, margin = 5.2 * vg.Inch, 4 * vg.Inch, vg.Inch / 10
	var width vg.Length
	for _, c := range charts {
		if c.err != nil {
			return fmt.Errorf("%s: %w", path, c.err)
		}
		width += panel + c.keyWidth
	}
	canvas, err := draw.NewFormattedCanvas(width, height, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")))
	if err != nil {
		return fmt.Errorf("%s: %w; use .png, .svg or .pdf", path, err)
	}
	rest := draw.New(canvas)
	rest.SetColor(color.White)
	rest.Fill(rest.Path())
	for _, c := range charts {
		widen(&c.X, c.logX)
		widen(&c.Y, c.logY)
		c.Draw(draw.Crop(rest, margin, panel-rest.Size().X-margin, margin, -margin))
		c.keys.Draw(draw.Crop(rest, panel, 0, 0, -4*margin))
		rest = draw.Crop(rest, panel+c.keyWidth, 0, 0, 0)
	}
	var picture bytes.Buffer
	if _, err := canvas.WriteTo(&picture); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, picture.Bytes(), 0o644)
}

// widen gives a logarithmic axis a positive range, without which gonum panics.
func widen(axis *plot.Axis, logarithmic bool) {
	switch {
	case !logarithmic:
	case axis.Min > axis.Max || axis.Min <= 0:
		axis.Min, axis.Max = 1, 10
	case axis.Min == axis.Max:
		axis.Min, axis.Max = axis.Min/2, axis.Max*2
	}
}
