package privacy_test

import (
	"context"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/privacy"
)

// Two labs agree on a seed, poll different people, and report the same number.
func ExampleReplicableMean() {
	n, err := privacy.ReplicableMeanSize(0.05, 0.1)
	check(err)
	for lab := range uint64(2) {
		people, answers := rand.New(rand.NewPCG(lab, 0)), make([]float64, n)
		for i := range answers {
			answers[i] = float64(people.IntN(2))
		}
		mean, err := privacy.ReplicableMean(answers, 0.05, rand.NewPCG(7, 7))
		check(err)
		fmt.Printf("%d answers: %.6f ± %.3f\n", n, mean.Value, mean.ErrorBound)
	}
	// Output:
	// 20000 answers: 0.497549 ± 0.035
	// 20000 answers: 0.497549 ± 0.035
}

// Two test sets rank the best models differently, and one seed picks the same.
func ExampleReplicableChoice() {
	for _, errorRates := range [][]float64{{0.101, 0.099, 0.3}, {0.098, 0.102, 0.3}} {
		choice, err := privacy.ReplicableChoice(errorRates, 50_000, 0.03, rand.NewPCG(7, 7))
		check(err)
		fmt.Printf("model %d; another sample disagrees with probability at most %.2f\n", choice.Value, choice.Disagreement)
	}
	// Output:
	// model 1; another sample disagrees with probability at most 0.20
	// model 1; another sample disagrees with probability at most 0.20
}

// applicants makes up people who repay if the mean of three scores is above ½.
func applicants(n int) (scores *mat.Dense, repays []bool, grid [][]float64) {
	rng, scores, repays := rand.New(rand.NewPCG(1, 1)), mat.NewDense(n, 3, nil), make([]bool, n)
	for i := range repays {
		a, b, c := rng.Float64(), rng.Float64(), rng.Float64()
		scores.SetRow(i, []float64{a, b, c})
		repays[i] = a+b+c > 1.5
	}
	cuts := []float64{0.25, 0.5, 0.75}
	return scores, repays, [][]float64{cuts, cuts, cuts}
}

func ExampleReplicableStump() {
	scores, repays, grid := applicants(50_000)
	stump, err := privacy.ReplicableStump(scores, repays, grid, 0.02, rand.NewPCG(7, 7))
	check(err)
	fmt.Printf("%+v, within %.2f of the best\n", stump.Value, stump.ErrorBound)
	// Output:
	// {Feature:1 Threshold:0.5 Above:true}, within 0.07 of the best
}

// Three banks train on the same data. If each takes the best rule, whoever one
// misjudges is misjudged by all. A little temperature spreads their mistakes.
func ExampleMonoculture() {
	scores, repays, grid := applicants(2000)
	for _, temperature := range []float64{0, 0.03} {
		learn := func(x mat.Matrix, labels []bool, src rand.Source) (func([]float64) bool, error) {
			stump, err := privacy.ReplicableStump(x, labels, grid, temperature, src)
			if err != nil {
				return nil, err
			}
			return stump.Value.Classify, nil
		}
		result, err := privacy.Monoculture(context.Background(), learn, scores, repays, 3, &privacy.MonocultureOptions{Src: demoSeed()})
		check(err)
		fmt.Printf("temperature %.2f: one is wrong on %.0f%%, all three on %.0f%%, with data of their own %.0f%%\n",
			temperature, 100*result.Error.Value, 100*result.Conjunctive.Value, 100*result.Ideal)
	}
	// Output:
	// temperature 0.00: one is wrong on 29%, all three on 29%, with data of their own 17%
	// temperature 0.03: one is wrong on 31%, all three on 7%, with data of their own 6%
}
