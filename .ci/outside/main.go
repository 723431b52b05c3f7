// This program uses every package of Quoin from another module.
package main

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/pricing"
	"github.com/quoin/quoin/privacy"
	"github.com/quoin/quoin/reward"
	"github.com/quoin/quoin/sampling"
	"github.com/quoin/quoin/transport"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func expect(name string, got, want float64) {
	if math.IsNaN(got) || math.Abs(got-want) > 1e-6 {
		log.Fatalf("%s gives %v, want %v", name, got, want)
	}
	fmt.Println(name, "works")
}

func main() {
	ctx := context.Background()

	zeros, out := attention.HeadsFirst[float64](1, 2, 1, nil), attention.HeadsFirst[float64](1, 2, 1, nil)
	must(0, attention.Exact(ctx, out, zeros, zeros, attention.HeadsFirst(1, 2, 1, []float64{1, 3}), nil))
	expect("attention", out.Data[0], 2)

	costs := transport.Dense{Matrix: mat.NewDense(2, 2, []float64{5, 1, 3, 5})}
	expect("transport", must(transport.Solve(ctx, transport.Problem{Cost: costs}, nil)).Objective, 2)

	expect("pricing", must(pricing.NewGeometricDiscount(0.5, 3)).Total(), 1.75)

	expect("privacy", must(privacy.GDP(1).Delta(0)), math.Erf(0.5/math.Sqrt2))

	line := must(bed.LinearGaussian{Covariance: mat.NewSymDense(1, []float64{3})}.Model())
	expect("bed", must(bed.EstimateGain(ctx, line, mat.NewDense(1, 1, []float64{1}), nil)).Value.Value, math.Ln2)

	expect("reward", must(reward.AUROC([]float64{1, 3}, []float64{0, 2})).Value, 0.75)

	expect("sampling", must(sampling.PassAtK(4, 1, 2)), 0.5)
}
