package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/transport"
)

const (
	step       = 10 // degrees
	directions = 360 / step

	lowestHertz, highestHertz = 0.06, 0.25
)

// A band is what a buoy reports at one frequency: its energy, and two Fourier
// terms of that energy's spread over directions.
type band struct{ hertz, density, alpha1, alpha2, r1, r2 float64 }

func (b band) energy(degrees float64) float64 {
	return b.density * max(0, 0.5+b.r1*cos(degrees-b.alpha1)+b.r2*cos(2*(degrees-b.alpha2)))
}

func cos(degrees float64) float64 { return math.Cos(degrees * math.Pi / 180) }

// read returns the bands of one record in every few. Blank measurements are 0.
func read(path string, every int) ([][]band, error) {
	t, err := table.Read(path)
	if err != nil {
		return nil, err
	}
	times, err := t.Strings("time")
	if err != nil {
		return nil, err
	}
	var seas [][]band
	records := map[string]int{}
	for row, time := range times {
		if _, seen := records[time]; !seen {
			records[time], seas = len(seas), append(seas, nil)
		}
		b, err := readBand(t, row)
		if err != nil {
			return nil, err
		}
		if b.hertz >= lowestHertz && b.hertz <= highestHertz {
			seas[records[time]] = append(seas[records[time]], b)
		}
	}
	var chosen [][]band
	for group := range slices.Chunk(seas, every) {
		if slices.ContainsFunc(group[0], func(b band) bool { return b.density > 0 }) {
			chosen = append(chosen, group[0])
		}
	}
	if chosen == nil {
		return nil, fmt.Errorf("%s: no chosen record has energy between %v and %v Hz", path, lowestHertz, highestHertz)
	}
	return chosen, nil
}

func readBand(t *table.Table, row int) (band, error) {
	var values [6]float64
	for k, name := range []string{"freq_hz", "density", "alpha1", "alpha2", "r1", "r2"} {
		column, err := t.Column(name)
		if err == nil && (k == 0 || t.Cell(row, column) != "") {
			values[k], err = t.Float(row, column)
		}
		if err != nil {
			return band{}, err
		}
	}
	if values[1] < 0 {
		return band{}, t.Errorf(row, "density is %v, want 0 or more", values[1])
	}
	return band{values[0], values[1], values[2], values[3], values[4], values[5]}, nil
}

// generate makes swells with one peak and one heading each.
func generate(rng *rand.Rand) [][]band {
	seas := make([][]band, 4)
	for k := range seas {
		peak, heading := 0.09+0.05*rng.Float64(), 360*rng.Float64()
		for _, hertz := range floats.Span(make([]float64, 20), lowestHertz, highestHertz) {
			offset := (hertz - peak) / 0.03
			seas[k] = append(seas[k], band{hertz, math.Exp(-offset * offset), heading, heading, 0.8, 0.5})
		}
	}
	return seas
}

// A scene is one sea as the two sensors report it, by cell.
type scene struct {
	cells                 *mat.Dense // frequency and direction
	source, target, noise []float64
}

// observe simulates the sensors. The source is turned by 20°, and is blind to
// short waves along its track. The target adds noise across its track.
func observe(sea []band) scene {
	s := scene{cells: mat.NewDense(len(sea)*directions, 2, nil)}
	for _, b := range sea {
		for degrees := 0.0; degrees < 360; degrees += step {
			s.cells.SetRow(len(s.source), []float64{b.hertz, degrees})
			cutoff := math.Exp(-math.Pow(b.hertz/0.15, 4) * cos(degrees) * cos(degrees))
			s.source, s.target = append(s.source, b.energy(degrees-20)*cutoff), append(s.target, b.energy(degrees))
			if s.noise = append(s.noise, 0); math.Abs(math.Mod(degrees, 180)-90) <= 10 {
				s.noise[len(s.noise)-1] = 1
			}
		}
	}
	scale := 1 / floats.Sum(s.target)
	floats.Scale(scale, s.source)
	floats.Scale(scale, s.target)
	floats.Scale(0.5/floats.Sum(s.noise), s.noise)
	floats.Add(s.target, s.noise)
	return s
}

// prices let the noisy cells go unmatched for free.
func (s scene) prices() []float64 {
	prices := make([]float64, len(s.noise))
	for cell, noise := range s.noise {
		if noise == 0 {
			prices[cell] = 2
		}
	}
	return prices
}

// spurious is the share of the matched energy that is noise.
func (s scene) spurious(res *transport.Result) float64 {
	if res.Mass == 0 {
		return 0
	}
	return floats.Dot(res.Target.Matched, s.noise) / res.Mass
}
