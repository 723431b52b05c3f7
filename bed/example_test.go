package bed_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/bed"
)

// A sample decays at an unknown rate. When should it be measured?
func Example() {
	model := &bed.Model{
		Prior:      bed.Independent(distuv.LogNormal{Mu: 0, Sigma: 0.5}),
		Candidates: mat.NewDense(4, 1, []float64{0.1, 1, 3, 10}),
		Gaussian: func(mean, sd, rate, time []float64) {
			mean[0], sd[0] = math.Exp(-rate[0]*time[0]), 0.05
		},
	}
	choice, err := bed.Choose(context.Background(), model, &bed.ChooseOptions{Src: rand.NewPCG(1, 2)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("measure at %v to gain %.1f nats\n", choice.Designs[0], choice.Gain.Value.Value)
	// Output: measure at [1] to gain 1.2 nats
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleEstimateGain() {
	model, times := must(bed.Pharmacokinetic{}.Model()), mat.NewDense(3, 1, []float64{0.5, 4, 20})
	gain := must(bed.EstimateGain(context.Background(), model, times, &bed.GainOptions{Outer: 20_000, Inner: 4000, Src: rand.NewPCG(1, 2)}))
	fmt.Printf("between %.1f and %.1f nats\n", gain.Value.Value, gain.Upper.Value)
	// Output: between 2.6 and 2.6 nats
}

// The less the model is trusted, the more subjects go to the group that is least known.
func ExampleChoose() {
	model := must(bed.ABTest{Subjects: 25, PriorB: distuv.Beta{Alpha: 4, Beta: 4}}.Model())
	for _, alpha := range []float64{1, 0.5, 0.1} {
		choice := must(bed.Choose(context.Background(), model, &bed.ChooseOptions{Criterion: bed.Criterion{Alpha: alpha}}))
		fmt.Println(alpha, choice.Designs)
	}
	// Output:
	// 1 [[15]]
	// 0.5 [[18]]
	// 0.1 [[25]]
}

func ExampleNewLoop() {
	ctx := context.Background()
	loop := must(bed.NewLoop(must(bed.DeathProcess{}.Model()), &bed.LoopOptions{Particles: 300, Src: rand.NewPCG(1, 2)}))
	for range 6 {
		time := must(loop.Next(ctx))
		dead := math.Round(50 * (1 - math.Exp(-0.5*time[0]))) // the experiment, at a true rate of 0.5
		if err := loop.Observe(ctx, time, []float64{dead}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("rate %.1f\n", loop.Posterior().Mean())
	// Output: rate [0.5]
}

// A simulator alone is enough to learn where to measure a line, and how to read it off.
func ExampleTrain() {
	model := &bed.Model{
		Prior: bed.Independent(distuv.UnitNormal, distuv.UnitNormal),
		Lower: []float64{-1}, Upper: []float64{1},
		Simulate: func(y, theta, x []float64, rng *rand.Rand) { y[0] = theta[0]*x[0] + theta[1] + rng.NormFloat64() },
	}
	trained := must(bed.Train(context.Background(), model, nil, 4, &bed.TrainOptions{Steps: 300, Width: 8, Src: rand.NewPCG(1, 2)}))
	fmt.Printf("squared error %.1f by %v\n", trained.Risk.Value, trained.Route)
	// Output: squared error 0.4 by differences
}

func ExampleEstimateSequential() {
	model := must(bed.Psychometric{}.Model())
	greedy := func(src rand.Source) (bed.Designer, error) {
		return bed.NewLoop(model, &bed.LoopOptions{Particles: 100, Workers: 1, Src: src})
	}
	gain := must(bed.EstimateSequential(context.Background(), model, 2, greedy, &bed.GainOptions{Outer: 200, Src: rand.NewPCG(1, 2)}))
	fmt.Printf("%.1f nats in two trials\n", gain.Value.Value)
	// Output: 0.4 nats in two trials
}

func ExampleCertify() {
	model := must(bed.ABTest{Subjects: 10}.Model())
	certificate := must(bed.Certify(context.Background(), model, &bed.CertifyOptions{Alpha: 0.5, Src: rand.NewPCG(1, 2)}))
	fmt.Printf("about %.1f nats, and at least %.1f\n", certificate.Estimate, certificate.Bound)
	// Output: about 0.8 nats, and at least 0.7
}

// One reading of a standard normal, at twice the noise's scale.
var reading, twice = must(bed.LinearGaussian{Covariance: mat.NewDiagDense(1, []float64{1})}.Model()), mat.NewDense(1, 1, []float64{2})

func ExampleOrderForRadius() {
	robust := must(bed.OrderForRadius(context.Background(), reading, twice, 0.1, nil))
	fmt.Printf("order %.2f is sure of %.2f nats\n", robust.Alpha, robust.Gain.Value)
	// Output: order 0.59 is sure of 0.46 nats
}

func ExampleRadiusForOrder() {
	robust := must(bed.RadiusForOrder(context.Background(), reading, twice, &bed.GainOptions{Criterion: bed.Criterion{Alpha: 0.5}}))
	fmt.Printf("%.3f\n", robust.Radius)
	// Output: 0.167
}

func ExampleRealizedGain() {
	gain := must(bed.RealizedGain(context.Background(), reading, twice, mat.NewDense(1, 1, []float64{0}), nil))
	fmt.Printf("%.3f\n", gain.Value)
	// Output: 0.405
}

func ExampleWorstCase() {
	opts := &bed.GainOptions{Criterion: bed.Criterion{Alpha: 0.5}, Inner: 100, Src: rand.NewPCG(1, 2)}
	worst := must(bed.WorstCase(context.Background(), reading, twice, opts))
	fmt.Printf("the outcome's variance is %.0f, not the model's 5\n", worst.Covariance().At(1, 1))
	// Output: the outcome's variance is 3, not the model's 5
}

func ExampleJoint() {
	correlated, _ := distmv.NewNormal([]float64{0, 0}, mat.NewSymDense(2, []float64{1, 0.8, 0.8, 1}), nil)
	grid := must(bed.NewGrid(bed.Joint(correlated), []float64{-5, -5}, []float64{5, 5}, 50))
	fmt.Printf("covariance on a grid: %.2f\n", grid.Covariance().At(0, 1))
	// Output: covariance on a grid: 0.80
}

func ExampleNewSamples() {
	hypotheses := must(bed.NewSamples(mat.NewDense(2, 1, []float64{0, 10}), []float64{3, 1}))
	fmt.Printf("%.1f\n", hypotheses.Mean())
	// Output: [2.5]
}

// The best estimate depends on the loss: a rare large value pulls the mean, and not the median.
func ExampleSamples_BestAction() {
	belief := must(bed.NewSamples(mat.NewDense(3, 1, []float64{0, 1, 10}), []float64{2, 2, 1}))
	for _, kind := range []bed.LossKind{bed.Squared, bed.Absolute} {
		action, risk, err := belief.BestAction(context.Background(), &bed.Loss{Kind: kind})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%v: estimate %.1f, risk %.2f\n", kind, action[0], risk)
	}
	// Output:
	// squared: estimate 2.4, risk 14.64
	// absolute: estimate 1.0, risk 2.20
}
