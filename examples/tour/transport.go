package main

import (
	"context"
	"fmt"
	"path/filepath"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/transport"
)

type transportResult struct {
	Data      string  `json:"data"`
	Points    int     `json:"points"`
	Balanced  float64 `json:"balanced"`
	Objective float64 `json:"objective"`
	Matched   float64 `json:"matched"`
	Optimal   bool    `json:"optimal"`
}

func (t transportResult) String() string {
	return fmt.Sprintf("%d colors a side, %s. Moving them all costs %.4f.\n"+
		"With bright colors dearer to leave out, %.0f%% move and the objective is %.4f. Certified optimal: %v.",
		t.Points, t.Data, t.Balanced, 100*t.Matched, t.Objective, t.Optimal)
}

// visitTransport matches two palettes, first in full and then with a price on each color.
func visitTransport(ctx context.Context, s setting) (fmt.Stringer, error) {
	out := transportResult{Data: "generated", Points: 4096}
	var palettes [2]*mat.Dense
	var prices [2][]float64
	for side, photograph := range []string{"china_rgb.csv", "flower_rgb.csv"} {
		colors := mat.NewDense(out.Points, 3, nil)
		colors.Apply(func(_, _ int, _ float64) float64 { return 0.7*s.rng.Float64() + 0.3*float64(side) }, colors)
		if s.data != "" {
			path := filepath.Join(s.data, "transport", photograph)
			pixels, err := table.ReadMatrix(path)
			if err != nil {
				return nil, err
			}
			if rows, cols := pixels.Dims(); rows < out.Points || cols != 3 {
				return nil, fmt.Errorf("%s: the table is %d by %d, want at least %d rows of r, g and b", path, rows, cols, out.Points)
			}
			colors.Scale(1.0/255, pixels.Slice(0, out.Points, 0, 3))
			out.Data = "from two photographs"
		}
		palettes[side] = colors
		for i := range out.Points {
			prices[side] = append(prices[side], 0.02+0.2*mat.Sum(colors.RowView(i))/3)
		}
	}

	problem := transport.Problem{Cost: transport.Points{Source: palettes[0], Target: palettes[1]}}
	balanced, err := transport.Solve(ctx, problem, nil)
	if err != nil {
		return nil, err
	}
	problem.SourcePrice, problem.TargetPrice = prices[0], prices[1]
	priced, err := transport.Solve(ctx, problem, nil)
	if err != nil {
		return nil, err
	}
	proof, err := transport.Certify(ctx, problem, priced.Plan, priced.Source.Potential, priced.Target.Potential, nil)
	if err != nil {
		return nil, err
	}
	out.Balanced, out.Objective, out.Matched, out.Optimal = balanced.Objective, priced.Objective, priced.Mass, proof.Optimal
	return out, nil
}
