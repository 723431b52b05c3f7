package reward_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/reward"
)

// Four designs were tuned until one oracle liked them. Only one convinces the whole panel.
func ExampleDisagreement() {
	panel := []reward.Oracle{{Name: "fold-a", Family: "physics"}, {Name: "fold-b", Family: "physics"}, {Name: "net", Family: "learned"}}
	scores := mat.NewDense(4, 3, []float64{
		0.90, 0.88, 0.86,
		0.95, 0.80, 0.20,
		0.85, 0.75, 0.45,
		0.90, 0.70, math.NaN(),
	})
	res, err := reward.Disagreement(context.Background(), scores, panel, &reward.DisagreementOptions{OptimizedAgainst: panel[:1]})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("all pass:", res.AllPass, "optimism:", res.Optimism, "tiers:", res.Tiers)
	for _, warning := range res.Warnings {
		fmt.Println(warning)
	}
	// Output:
	// all pass: 0.25 optimism: 0.3967 tiers: [high low low incomplete]
	// an oracle that was optimized against is also a judge
	// a judge shares a family with an oracle that was optimized against
	// the tiers are uncalibrated: no measured outcomes support them
}

// Designs on which two oracles differ more turn out worse in the lab.
func ExampleDisagreementResult_Calibrate() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 2))
	scores, outcomes := mat.NewDense(90, 2, nil), make([]float64, 90)
	for i := range outcomes {
		doubt := rng.Float64() / 2
		scores.SetRow(i, []float64{0.9, 0.9 - doubt})
		outcomes[i] = 0.9 - doubt + 0.1*rng.NormFloat64()
	}
	res, err := reward.Disagreement(ctx, scores, []reward.Oracle{{Name: "physics"}, {Name: "learned"}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	c, err := res.Calibrate(ctx, outcomes, nil, &reward.BootstrapOptions{Src: rng})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("holds: %t; Spearman %.2f; outcomes by tier %.2f, %.2f, %.2f\n", c.Holds, c.Spearman.Value, c.Outcomes[0].Value, c.Outcomes[1].Value, c.Outcomes[2].Value)
	// Output:
	// holds: true; Spearman -0.85; outcomes by tier 0.82, 0.61, 0.45
}

// Every molecule beats its off-targets on average, but only one beats them all.
func ExampleSelectivity() {
	onTarget := []float64{-9, -8.5, -8, -9.5}
	offTarget := mat.NewDense(4, 3, []float64{
		-7.0, -7.5, -8.0,
		-9.0, -6.0, -6.5,
		-5.0, -8.4, -6.0,
		-6.0, -7.0, -9.9,
	})
	res, err := reward.Selectivity(context.Background(), onTarget, offTarget, reward.LowerIsBetter, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("by a margin of %g: pooled %.2f, strict %.2f\n", res.Thresholds[1], res.Pooled[1].Value, res.Strict[1].Value)
	// Output:
	// by a margin of 1: pooled 1.00, strict 0.25
}

// One strong token gives the concept away, where a mean over tokens would drown it.
func ExampleNewConceptDetector() {
	calibration := []reward.Sample{
		{Activations: [][]float64{{0.1, 0.9, 0.0, 0.1, 0.0}}, InConcept: []bool{false, true, true, false, false}},
		{Activations: [][]float64{{0.8, 0.1, 0.0, 0.0}}, InConcept: []bool{true, true, false, false}},
		{Activations: [][]float64{{0.3, 0.4, 0.3}}},
		{Activations: [][]float64{{0.2, 0.3}}},
	}
	detector, err := reward.NewConceptDetector(context.Background(), nil, calibration, nil)
	if err != nil {
		log.Fatal(err)
	}
	found, tokens, err := detector.Detect(reward.Sample{Activations: [][]float64{{0, 0.1, 0, 0.85, 0, 0.2}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("threshold %.2f; found: %t, at token %v\n", detector.Threshold, found, tokens)
	// Output:
	// threshold 0.66; found: true, at token [3]
}

// This update is pure noise. Stored as bfloat16 it looks sparse and seems to
// avoid the principal weights, and the control shows that rounding explains it.
func ExampleUpdateGeometry() {
	const rows, cols = 128, 64
	rng := rand.New(rand.NewPCG(1, 2))
	before, after := make([]uint16, rows*cols), make([]uint16, rows*cols)
	for i := range before {
		before[i] = reward.RoundBFloat16(float32(math.Sin(float64(i/cols))*math.Cos(float64(i%cols)) + 0.1*rng.NormFloat64()))
		weight := math.Float32frombits(uint32(before[i]) << 16)
		after[i] = reward.RoundBFloat16(weight + float32(4e-4*rng.NormFloat64()))
	}
	res, err := reward.UpdateGeometry(context.Background(), before, after, cols, &reward.UpdateOptions{Rank: new(1)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("unchanged %.2f; principal overlap %.3f, against 0.3 by chance and %.3f for rounded noise\n",
		res.Sparsity, res.PrincipalOverlap.Value, res.PrincipalControl.Value)
	// Output:
	// unchanged 0.82; principal overlap 0.002, against 0.3 by chance and 0.001 for rounded noise
}

func ExampleRoundBFloat16() {
	fmt.Printf("%#x %#x %#x\n", reward.RoundBFloat16(1), reward.RoundBFloat16(1.003), reward.RoundBFloat16(1.005))
	// Output:
	// 0x3f80 0x3f80 0x3f81
}
