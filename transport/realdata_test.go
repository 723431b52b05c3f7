package transport

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/testenv"
)

func readData(t *testing.T, name string, header int) *mat.Dense {
	rows := must(csv.NewReader(bytes.NewReader(testenv.Read(t, testenv.Data(t, "transport", name)))).ReadAll())[header:]
	out := mat.NewDense(len(rows), len(rows[0]), nil)
	out.Apply(func(i, k int, _ float64) float64 { return must(strconv.ParseFloat(rows[i][k], 64)) }, out)
	return out
}

func colorCloud(t *testing.T, photograph string, count int) *mat.Dense {
	var colors mat.Dense
	colors.Apply(func(_, _ int, x float64) float64 { return x / 255 }, readData(t, photograph+"_rgb.csv", 1).Slice(0, count, 0, 3))
	return &colors
}

func byRow(points *mat.Dense, value func(row []float64) float64) []float64 {
	out := make([]float64, points.RawMatrix().Rows)
	for i := range out {
		out[i] = value(points.RawRowView(i))
	}
	return out
}

func colorProblem(t *testing.T, count int, priced bool) Problem {
	x, y := colorCloud(t, "china", count), colorCloud(t, "flower", count)
	p := Problem{Cost: Points{Source: x, Target: y}}
	if price := func(color []float64) float64 { return 0.02 + 0.2*floats.Sum(color)/3 }; priced {
		p.SourcePrice, p.TargetPrice = byRow(x, price), byRow(y, price)
	}
	return p
}

func histogramProblem(t *testing.T, width int, priced bool) Problem {
	grid := mat.NewDense(width*width, 2, nil)
	grid.Apply(func(cell, k int, _ float64) float64 { return float64([]int{cell / width, cell % width}[k]) }, grid)
	pooled := func(photograph string) []float64 {
		mass, block := make([]float64, width*width), 128/width
		for k, value := range readData(t, photograph+"_grey128.csv", 0).RawMatrix().Data {
			mass[k/128/block*width+k%128/block] += value
		}
		return scaledBy(1/floats.Sum(mass), mass)
	}
	p := Problem{Cost: Points{Source: grid, Target: grid}, SourceMass: pooled("china"), TargetMass: pooled("flower")}
	if priced {
		p.SourcePrice, p.TargetPrice = []float64{20}, byRow(grid, func(cell []float64) float64 { return 10 + cell[0] })
	}
	return p
}

// The objectives are POT 0.9.6's, but for the two largest, which a scan of all
// pairs certified.
func TestRealData(t *testing.T) {
	for _, c := range []struct {
		make         func(*testing.T, int, bool) Problem
		size         int
		priced, long bool
		want         float64
	}{
		{colorProblem, 1024, false, false, 0.5112021367983469},
		{colorProblem, 4096, false, false, 0.48786561208429335},
		{colorProblem, 16384, false, true, 0.510971027331733},
		{colorProblem, 1024, true, false, 0.1349438166810842},
		{colorProblem, 4096, true, false, 0.1344099887963764},
		{histogramProblem, 32, false, false, 33.93128875718251},
		{histogramProblem, 64, false, false, 134.9364233412321},
		{histogramProblem, 128, false, true, 538.940404323129},
		{histogramProblem, 64, true, false, 22.280417119497038},
	} {
		t.Run(fmt.Sprint(c.size, c.priced), func(t *testing.T) {
			if c.long {
				testenv.Long(t)
			}
			if testing.Short() && c.size != 32 && c.size != 1024 {
				t.Skip("too large for a short run")
			}
			wantNear(t, "objective", certified(t, c.make(t, c.size, c.priced), nil).Objective, c.want, 1e-10)
		})
	}
	digits := readData(t, "digits.csv", 1)
	var halves [2][]float64
	for i := range digits.RawMatrix().Rows {
		halves[i%2] = append(halves[i%2], digits.RawRowView(i)[:64]...)
	}
	p := Problem{Cost: Points{Source: mat.NewDense(899, 64, halves[0]), Target: mat.NewDense(898, 64, halves[1])}}
	wantNear(t, "digits", certified(t, p, nil).Objective, 428.37340053660205, 1e-10)
}

func TestSinkhornSweepsOnColors(t *testing.T) {
	p := Problem{Cost: Dense{squaredDistances(colorCloud(t, "china", 512), colorCloud(t, "flower", 512))}}
	for _, c := range []struct {
		epsilon, want float64
		sweeps        int
	}{{0.01, 0.5818209750, 150}, {0.001, 0.5632381214, 1500}} {
		res := must(Sinkhorn(t.Context(), p, &SinkhornOptions{Epsilon: &c.epsilon, MaxIterations: c.sweeps}))
		wantWithin(t, "objective", res.Objective, c.want, 1e-9)
		t.Logf("epsilon %v: %d sweeps", c.epsilon, res.Sweeps)
	}
}

func TestAlignColors(t *testing.T) {
	x := colorCloud(t, "flower", 300)
	x = centered(x, centroid(x, filled(300, 1)))
	for _, degrees := range []float64{20, 60, 150} {
		y, rotation := turned(x, degrees)
		p := Problem{Cost: Points{Source: x, Target: y}}
		got := must(Align(t.Context(), p, &AlignOptions{Local: true}))
		if degrees == 150 {
			wantWithin(t, "local minimum", got.Objective, 0.017, 0.001)
			got = must(Align(t.Context(), p, nil))
		}
		wantMatrix(t, "rotation", got.Rotation, rotation, 1e-9)
		wantWithin(t, "objective", math.Abs(got.Objective), 0, 1e-20)
	}
}
