// Bloodsampling asks when to draw blood if each patient can give only a few
// samples. It takes a prior from an earlier study, chooses the times, and tests
// them by predicting each earlier subject's whole curve from those readings alone.
//
//	go run ./examples/bloodsampling -data theophylline.csv -plot times.png
package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/study"
)

type report struct {
	Generated bool           `json:"generated"`
	Times     []float64      `json:"times"`
	Gain      quoin.Estimate `json:"gain"`
	RMSE      float64        `json:"rmse"`      // from the chosen readings
	LateRMSE  float64        `json:"late_rmse"` // from the last ones
	PriorRMSE float64        `json:"prior_rmse"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("data", "", "`file` of subject, dose_mg_per_kg, time_h and conc_mg_per_l; without it, data is generated")
	dose := p.Flags.Float64("dose", 4.5, "the dose of the new study")
	count := p.Flags.Int("samples", 3, "samples from each patient")
	draws := p.Flags.Int("draws", 8000, "simulated patients that score each schedule")
	particles := p.Flags.Int("particles", 4000, "particles in each left-out subject's posterior")
	seeded, picture := p.SeedFlag(), p.PlotFlag("the subjects' curves and the chosen readings")
	err := p.Parse("Bloodsampling chooses when to draw blood, and tests the choice on subjects left out.")
	if err != nil {
		return err
	}
	if !(*dose > 0) || *count < 1 {
		return fmt.Errorf("-dose is %v and -samples is %d, want both positive", *dose, *count)
	}
	rng, out := seeded(), report{Generated: *path == ""}
	var subjects []study.Subject
	if out.Generated {
		p.Printf("Generated data: twelve subjects.\n")
		subjects, err = study.Generate(rng)
	} else {
		subjects, err = study.Read(*path)
	}
	if err != nil {
		return err
	}
	model, err := study.Model(subjects, *dose)
	if err != nil {
		return err
	}
	times, err := medianTimes(subjects)
	if err != nil {
		return fmt.Errorf("%s: %w", *path, err)
	}
	model.Candidates = mat.NewDense(len(times), 1, times)
	choice, err := bed.Choose(ctx, model, &bed.ChooseOptions{Count: *count, Outer: *draws, Src: rng, Progress: p.Progress})
	if err != nil {
		return err
	}
	out.Times, out.Gain = slices.Concat(choice.Designs...), choice.Gain.Value

	var late []int
	for i := range *count {
		late = append(late, len(times)-1-i)
	}
	for i, result := range []*float64{&out.RMSE, &out.LateRMSE, &out.PriorRMSE} {
		if *result, err = leaveOut(ctx, subjects, [][]int{choice.Indices, late, nil}[i], &bed.LoopOptions{Particles: *particles, Src: rng}); err != nil {
			return err
		}
	}
	p.Printf("Draw blood at %.3g hours, to gain %v nats.\n", out.Times, out.Gain)
	p.Printf("A subject left out is predicted with an RMSE of %.3f from those readings, %.3f from the last %d, and %.3f from none.\n",
		out.RMSE, out.LateRMSE, *count, out.PriorRMSE)
	if *picture != "" {
		c := chart.New("Each subject's readings", "hours", "concentration")
		var chosenTimes, chosenLevels []float64
		for _, s := range subjects {
			c.Line("", s.Times, s.Levels)
			for _, slot := range choice.Indices {
				chosenTimes, chosenLevels = append(chosenTimes, s.Times[slot]), append(chosenLevels, s.Levels[slot])
			}
		}
		c.Points("chosen", chosenTimes, chosenLevels)
		if err := c.Save(*picture); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

// medianTimes recovers the study's schedule from the times that were kept.
func medianTimes(subjects []study.Subject) ([]float64, error) {
	medians := make([]float64, len(subjects[0].Times))
	for slot := range medians {
		var times []float64
		for _, s := range subjects {
			if len(s.Times) != len(medians) {
				return nil, fmt.Errorf("subject %s has %d readings after time 0, want %d as subject %s has", s.Name, len(s.Times), len(medians), subjects[0].Name)
			}
			times = append(times, s.Times[slot])
		}
		slices.Sort(times)
		medians[slot] = times[len(times)/2]
	}
	return medians, nil
}

// leaveOut predicts all of each subject's readings from those in the slots, under
// the other subjects' prior, and returns the root mean squared error.
func leaveOut(ctx context.Context, subjects []study.Subject, slots []int, opts *bed.LoopOptions) (float64, error) {
	var squares float64
	for i, s := range subjects {
		model, err := study.Model(slices.Concat(subjects[:i], subjects[i+1:]), s.Dose)
		if err != nil {
			return 0, err
		}
		loop, err := bed.NewLoop(model, opts)
		if err != nil {
			return 0, err
		}
		for _, slot := range slots {
			if err := loop.Observe(ctx, s.Times[slot:slot+1], s.Levels[slot:slot+1]); err != nil {
				return 0, err
			}
		}
		predicted, _, err := loop.Posterior().BestAction(ctx, &bed.Loss{Dim: len(s.Times), Target: func(levels, theta []float64) {
			for j, time := range s.Times {
				levels[j] = s.Curve(theta, time)
			}
		}})
		if err != nil {
			return 0, err
		}
		for j, level := range s.Levels {
			squares += (predicted[j] - level) * (predicted[j] - level) / float64(len(s.Levels))
		}
	}
	return math.Sqrt(squares / float64(len(subjects))), nil
}
