package main

import (
	"fmt"
	"image/color"
	"math"
	"math/bits"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/plot/plotter"

	"github.com/quoin/quoin/examples/internal/chart"
)

// The grid is four rooms, parted by walls along its middle row and column, each with two doors.
const (
	side, middle = 21, 10
	cellsPerUnit = 6.0
)

type cell struct{ row, column int }

func (c cell) isOpen() bool {
	if min(c.row, c.column) < 0 || max(c.row, c.column) >= side {
		return false
	}
	return c.row != middle && c.column != middle || c.row%middle == 5 || c.column%middle == 5
}

// neighbors returns where each of the four moves leads. A blocked move stays.
func (c cell) neighbors() []cell {
	next := []cell{{c.row - 1, c.column}, {c.row + 1, c.column}, {c.row, c.column - 1}, {c.row, c.column + 1}}
	for i := range next {
		if !next[i].isOpen() {
			next[i] = c
		}
	}
	return next
}

func inputs(cells ...cell) *mat.Dense {
	m := mat.NewDense(len(cells), 2, nil)
	for i, c := range cells {
		m.SetRow(i, []float64{float64(c.row-middle) / cellsPerUnit, float64(c.column-middle) / cellsPerUnit})
	}
	return m
}

// visits counts the steps that ended in each cell. It is a plotter.GridXYZ.
type visits map[cell]int

func (visits) Dims() (columns, rows int) { return side, side }
func (visits) X(column int) float64      { return float64(column) }
func (visits) Y(row int) float64         { return float64(row) }

// Z is the index of a cell's shade, or NaN for a wall.
func (v visits) Z(column, row int) float64 {
	if c := (cell{row, column}); c.isOpen() {
		return float64(min(bits.Len(uint(v[c])), len(shades{}.Colors())-1))
	}
	return math.NaN()
}

// shades is white for no visit, and darker for each doubling.
type shades struct{}

func (shades) Colors() []color.Color {
	colors := []color.Color{color.White}
	for k := range uint8(6) {
		colors = append(colors, color.RGBA{R: 190 - 38*k, G: 220 - 32*k, B: 240 - 22*k, A: 0xff})
	}
	return colors
}

func (v visits) heatMap(name string) *chart.Chart {
	picture := chart.New(fmt.Sprintf("%s: %d cells in the first run", name, len(v)), "darker with each doubling of visits; the start is at (0, 0)", "")
	heat := plotter.NewHeatMap(v, shades{})
	heat.Min, heat.Max, heat.NaN = 0, float64(len(shades{}.Colors())-1), color.Gray{Y: 0x70}
	picture.Add(heat)
	return picture
}
