// This program times nested Monte Carlo beside Pyro's nmc_eig, on one thread.
package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/internal/bench"
)

const draws = 2000

func main() {
	bench.Main("bed", func(r *bench.Run) error {
		linear, errLinear := bed.LinearGaussian{Covariance: mat.NewDiagDense(3, []float64{1, 1, 1})}.Model()
		location, errLocation := bed.LocationFinding{}.Model()
		drug, errDrug := bed.Pharmacokinetic{}.Model()
		if err := cmp.Or(errLinear, errLocation, errDrug); err != nil {
			return err
		}
		return cmp.Or(
			nested(r, "linear", linear, mat.NewDense(3, 3, []float64{2, 0, 0, 0, 2, 0, 0, 0, 2})),
			nested(r, "location", location, mat.NewDense(3, 2, []float64{0.7, 0, -0.35, 0.6, -0.35, -0.6})),
			nested(r, "pharmacokinetic", drug, mat.NewDense(3, 1, []float64{0.5, 4, 20})))
	})
}

func nested(r *bench.Run, name string, model *bed.Model, designs *mat.Dense) error {
	work := "nested Monte Carlo, " + name
	if !r.Wants(work) {
		return nil
	}
	var gain *bed.Gain
	ours, err := r.Time(func() (err error) {
		opts := &bed.GainOptions{Criterion: bed.Criterion{Method: bed.Pooled}, Outer: draws, Inner: draws, Workers: 1, Src: rand.NewPCG(1, 1)}
		gain, err = bed.EstimateGain(context.Background(), model, designs, opts)
		return err
	})
	if err != nil {
		return err
	}
	raw := designs.RawMatrix()
	theirs, err := r.Peer(bench.Call{
		Function: name, Threads: 1,
		Arrays:  map[string]bench.Array{"designs": bench.NewArray(raw.Data, raw.Rows, raw.Cols)},
		Numbers: map[string]float64{"draws": draws},
	})
	if err != nil {
		return err
	}
	r.Compare(work, ours, "Pyro", theirs.Seconds, fmt.Sprintf("%.0f against %.0f million pairs a second; %.2f against %.2f nats",
		draws*draws/ours/1e6, draws*draws/theirs.Seconds/1e6, gain.Upper.Value, theirs.Values[0]))
	if math.Abs(gain.Upper.Value-theirs.Values[0]) > 6*gain.Upper.StdErr {
		return fmt.Errorf("%s: Quoin gives %v and Pyro %v", work, gain.Upper, theirs.Values[0])
	}
	return nil
}
