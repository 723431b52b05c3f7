// Guidance steers a diffusion model toward one class, hard enough to push the
// samples off the data, and then repairs them with temporal alignment guidance.
//
//	go run ./examples/guidance -data digits.csv -plot guided.png
//
// The score model is one Gaussian for each class, so that the only network to
// train is the time predictor.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/labeled"
	"github.com/quoin/quoin/sampling"
)

const sampleCount = 200

type report struct {
	Generated bool    `json:"generated"`
	Without   outcome `json:"without_tag"`
	With      outcome `json:"with_tag"`
}

type outcome struct {
	Distance float64 `json:"distance"` // to the nearest row of the data, on average
	Share    float64 `json:"share"`    // of samples whose nearest row is in the class
	TimeGap  float64 `json:"time_gap"`
	samples  *mat.Dense
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`file` of features and a column named label; without it, patterns are generated")
	class := p.Flags.Int("class", 0, "the `index` of the class to steer toward")
	scale := p.Flags.Float64("scale", 0.4, "the strength of the steering")
	steps := p.Flags.Int("steps", 3000, "the `number` of training steps")
	seeded, picture := p.SeedFlag(), p.PlotFlag("the data and the guided samples, with and without TAG")
	err := p.Parse("Guidance compares guided diffusion samples with and without temporal alignment guidance (TAG).")
	if err != nil {
		return err
	}
	rng := seeded()
	data := generate(rng)
	if *path == "" {
		p.Printf("Generated data: eight noisy patterns of 64 pixels.\n")
	} else if data, err = read(*path); err != nil {
		return err
	}
	if *class < 0 || *class >= data.Classes {
		return fmt.Errorf("-class is %d, want 0 to %d", *class, data.Classes-1)
	}

	var grid sampling.NoiseGrid // 50 steps of the linear schedule
	means, covariances := classMoments(data)
	mixture, err := sampling.NewGaussianMixture(ctx, grid, nil, means, covariances)
	if err != nil {
		return err
	}
	predictor, err := sampling.TrainTimeNetwork(ctx, grid, data.Points, &sampling.TrainOptions{Steps: *steps, Src: rng, Progress: p.Progress})
	if err != nil {
		return err
	}

	push := floats.SubTo(make([]float64, means.RawMatrix().Cols), means.RawRowView(*class), columnMeans(means))
	floats.Scale(*scale, push)
	out, noise := report{Generated: *path == ""}, rng.Uint64()
	for strength, o := range []*outcome{&out.Without, &out.With} {
		result, err := mixture.Diffusion().Sample(ctx, sampleCount, &sampling.DiffusionOptions{
			Guidance: func(dst, _ *mat.Dense, _ int, _ float64) error {
				dst.Apply(func(_, j int, _ float64) float64 { return push[j] }, dst)
				return nil
			},
			Align: predictor, Strength: new(float64(strength)), Src: rand.NewPCG(noise, 0),
		})
		if err != nil {
			return err
		}
		*o = judge(result, data, *class)
		p.Printf("TAG strength %d: %.0f%% in the class, %.2f from the nearest row, time gap %.1f\n", strength, 100*o.Share, o.Distance, o.TimeGap)
	}
	if *picture != "" {
		if err := draw(*picture, data, *class, out); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func judge(result *sampling.DiffusionResult, data labeled.Set, class int) outcome {
	o, distances := outcome{TimeGap: result.TimeGap.Value, samples: result.Samples}, make([]float64, len(data.Labels))
	for i := range sampleCount {
		for row := range distances {
			distances[row] = floats.Distance(result.Samples.RawRowView(i), data.Points.RawRowView(row), 2)
		}
		if o.Distance += floats.Min(distances); data.Labels[floats.MinIdx(distances)] == class {
			o.Share++
		}
	}
	o.Distance, o.Share = o.Distance/sampleCount, o.Share/sampleCount
	return o
}
