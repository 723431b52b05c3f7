package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/transport"
)

// A family makes a problem with n points a side, which is a square number.
type family struct {
	name string
	make func(rng *rand.Rand, n int) (transport.Problem, error)
}

var families = []family{
	{"uniform square", uniformSquare},
	{"2-D Gaussians", func(rng *rand.Rand, n int) (transport.Problem, error) {
		return transport.Problem{Cost: shifted(n, 2, rng.NormFloat64, 1), SourceMass: randomMass(rng, n), TargetMass: randomMass(rng, n)}, nil
	}},
	{"32-D Gaussians", func(rng *rand.Rand, n int) (transport.Problem, error) {
		return transport.Problem{Cost: shifted(n, 32, rng.NormFloat64, 1)}, nil
	}},
	{"colors", colors},
	{"histograms", histograms},
	{"independent costs", func(rng *rand.Rand, n int) (transport.Problem, error) {
		return transport.Problem{Cost: transport.Dense{Matrix: draw(n, n, rng.Float64, 0)}}, nil
	}},
	{"plain distance", func(rng *rand.Rand, n int) (transport.Problem, error) {
		points := shifted(n, 2, rng.Float64, 0.5)
		points.Metric = transport.Euclidean
		return transport.Problem{Cost: points}, nil
	}},
}

func uniformSquare(rng *rand.Rand, n int) (transport.Problem, error) {
	return transport.Problem{Cost: shifted(n, 2, rng.Float64, 0)}, nil
}

func draw(rows, cols int, next func() float64, shift float64) *mat.Dense {
	data := make([]float64, rows*cols)
	for i := range data {
		data[i] = next() + shift
	}
	return mat.NewDense(rows, cols, data)
}

func shifted(n, axes int, next func() float64, shift float64) transport.Points {
	return transport.Points{Source: draw(n, axes, next, 0), Target: draw(n, axes, next, shift)}
}

func randomMass(rng *rand.Rand, n int) []float64 {
	return normalized(draw(1, n, rng.Float64, 0).RawRowView(0))
}

func normalized(mass []float64) []float64 {
	floats.Scale(1/floats.Sum(mass), mass)
	return mass
}

func colors(_ *rand.Rand, n int) (transport.Problem, error) {
	var clouds [2]mat.Dense
	for s, name := range []string{"china_rgb.csv", "flower_rgb.csv"} {
		pixels, err := read(name, 1)
		if err != nil {
			return transport.Problem{}, err
		}
		clouds[s].Scale(1.0/255, pixels.Slice(0, n, 0, 3))
	}
	return transport.Problem{Cost: transport.Points{Source: &clouds[0], Target: &clouds[1]}}, nil
}

func histograms(_ *rand.Rand, n int) (transport.Problem, error) {
	side := int(math.Sqrt(float64(n)))
	var masses [2][]float64
	for s, name := range []string{"china_grey128.csv", "flower_grey128.csv"} {
		image, err := read(name, 0)
		if err != nil {
			return transport.Problem{}, err
		}
		masses[s] = make([]float64, n)
		for k, value := range image.RawMatrix().Data {
			masses[s][k/128*side/128*side+k%128*side/128] += value
		}
	}
	grid := mat.NewDense(n, 2, nil)
	for k := range n {
		grid.SetRow(k, []float64{float64(k / side), float64(k % side)})
	}
	return transport.Problem{Cost: transport.Points{Source: grid, Target: grid}, SourceMass: normalized(masses[0]), TargetMass: normalized(masses[1])}, nil
}

var errNoData = errors.New("skipped: QUOIN_DATA is not set")

// read returns a file of the transport data, less its header rows.
func read(name string, header int) (*mat.Dense, error) {
	folder := os.Getenv("QUOIN_DATA")
	if folder == "" {
		return nil, errNoData
	}
	text, err := os.ReadFile(filepath.Join(folder, "transport", name))
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return nil, err
	}
	out := mat.NewDense(len(rows)-header, len(rows[0]), nil)
	for i, row := range rows[header:] {
		for k, cell := range row {
			if out.RawRowView(i)[k], err = strconv.ParseFloat(cell, 64); err != nil {
				return nil, err
			}
		}
	}
	return out, nil
}

// stored returns the problem with its masses spelled out and its costs in a matrix.
func stored(p transport.Problem) (transport.Problem, *mat.Dense) {
	var cost *mat.Dense
	switch c := p.Cost.(type) {
	case transport.Dense:
		cost = c.Matrix.(*mat.Dense)
	case transport.Points:
		x, y := c.Source.(*mat.Dense), c.Target.(*mat.Dense)
		cost = mat.NewDense(x.RawMatrix().Rows, y.RawMatrix().Rows, nil)
		cost.Apply(func(i, j int, _ float64) (square float64) {
			for k, value := range x.RawRowView(i) {
				square += (value - y.At(j, k)) * (value - y.At(j, k))
			}
			if c.Metric == transport.Euclidean {
				return math.Sqrt(square)
			}
			return square
		}, cost)
	}
	if p.Cost = (transport.Dense{Matrix: cost}); p.SourceMass == nil {
		n, _ := cost.Dims()
		p.SourceMass = slices.Repeat([]float64{1 / float64(n)}, n)
		p.TargetMass = p.SourceMass
	}
	return p, cost
}
