// This program times state-lift beside scikit-learn, a step of each novelty
// predictor, and how every diagnostic scales with its rows.
package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/reward"
)

func main() {
	bench.Main("reward", func(r *bench.Run) error { return cmp.Or(paperMode(r), noveltySteps(r), scaling(r)) })
}

func normals(rng *rand.Rand, rows, cols int) *mat.Dense {
	return mat.NewDense(rows, cols, bench.Normals[float64](rng, rows*cols))
}

// embeddings has trajectories of five steps, and variances that decay as those of sentence embeddings do.
func embeddings(rng *rand.Rand, rows int) reward.Steps {
	const width = 384
	states, actions := normals(rng, rows, width), normals(rng, rows, width)
	steps := reward.Steps{StateVectors: states, ActionVectors: actions}
	for i := range rows {
		s, a := states.RawRowView(i), actions.RawRowView(i)
		steps.IDs, steps.Labels = append(steps.IDs, strconv.Itoa(i/5)), append(steps.Labels, a[0]+s[1]*a[1]+rng.NormFloat64())
		for j := range width {
			scale := 1 / math.Sqrt(float64(j+1))
			s[j], a[j] = scale*s[j], scale*a[j]
		}
	}
	return steps
}

func paperMode(r *bench.Run) error {
	const work, rows = "state-lift, paper mode, 10,000 x 384", 10_000
	if !r.Wants(work) {
		return nil
	}
	steps := embeddings(rand.New(rand.NewPCG(1, 1)), rows)
	var res *reward.LiftResult
	ours, err := r.Time(func() (err error) {
		res, err = reward.StateLift(context.Background(), steps, &reward.LiftOptions{Paper: true})
		return err
	})
	if err != nil {
		return err
	}
	folds := make([]float64, rows)
	for i, fold := range res.Folds {
		folds[i] = float64(fold)
	}
	array := func(m mat.Matrix) bench.Array { return bench.NewArray(mat.DenseCopyOf(m).RawMatrix().Data, rows, 384) }
	theirs, err := r.Peer(bench.Call{Function: "state_lift", Arrays: map[string]bench.Array{
		"states": array(steps.StateVectors), "actions": array(steps.ActionVectors), "labels": bench.NewArray(steps.Labels, rows), "folds": bench.NewArray(folds, rows),
	}})
	if err != nil {
		return err
	}
	r.Compare(work, ours, "scikit-learn", theirs.Seconds, fmt.Sprintf("lifts differ by %.1g", math.Abs(res.Lift.Value-theirs.Values[2])))
	return bench.Agree(work, []float64{res.ActionR2, res.FullR2, res.Lift.Value}, theirs.Values, 1e-5)
}

func noveltySteps(r *bench.Run) error {
	for _, predictor := range []string{"network", "ridge"} {
		work := "novelty, 64 inputs, " + predictor
		if !r.Wants(work) {
			continue
		}
		sample := normals(rand.New(rand.NewPCG(1, 1)), 256, 64)
		n, err := reward.NewNovelty(context.Background(), sample, &reward.NoveltyOptions{RidgePredictor: predictor == "ridge"})
		if err != nil {
			return err
		}
		var seconds [2]float64
		for k, call := range []func([]float64) (float64, error){n.Energy, n.Observe} {
			if seconds[k], err = r.Time(func() (err error) {
				for i := 0; i < 256 && err == nil; i++ {
					_, err = call(sample.RawRowView(i))
				}
				return err
			}); err != nil {
				return err
			}
		}
		r.Report(work, "Energy %s\tObserve %s", bench.Duration(seconds[0]/256), bench.Duration(seconds[1]/256))
	}
	return nil
}
