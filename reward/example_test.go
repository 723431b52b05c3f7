package reward_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/reward"
)

// A step is good if it fetches what the camp needs, so it cannot be judged alone.
func ExampleStateLift() {
	rng := rand.New(rand.NewPCG(1, 2))
	goods := []string{"water", "firewood", "rope", "bread"}
	var steps reward.Steps
	for i := range 600 {
		needed, fetched := goods[i/4%4], goods[i%4]
		quality := 0.3 * rng.NormFloat64()
		if fetched == needed {
			quality++
		}
		steps.IDs = append(steps.IDs, fmt.Sprint("errand ", i/4))
		steps.States = append(steps.States, "The camp needs "+needed)
		steps.Actions = append(steps.Actions, "Fetch "+fetched)
		steps.Labels = append(steps.Labels, quality)
	}

	res, err := reward.StateLift(context.Background(), steps, &reward.LiftOptions{Src: rng})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res)
	// Output:
	// State-lift     0.662 [0.606, 0.709], on 600 steps of 150 trajectories
	// Interaction    0.662 [0.606, 0.709]
	// Within states  0.662 [0.606, 0.709]
	// Held-out R²    action 0.000, with the state added 0.000, full 0.662
	// Test           p = 0.005 against shuffled states
	// Effective gap  0.715 [0.641, 0.807], from the within-state lift: state noise dominates
	// Audit          admissible: 100.0% of states have contrasting actions, 100.0% of actions recur, ICC 0.001
	// Decision       PRM supported: the lift is over 0.10.
}

func ExampleObservedSteps() {
	steps, err := reward.ObservedSteps([]reward.Trajectory{
		{ID: "q1", Context: "2+3×4?", Steps: []string{"3×4 = 12", "2+12 = 15"}, Labels: []float64{1, 0}},
	}, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q\n%q\n", steps.States, steps.Actions)
	// Output:
	// ["2+3×4?" "2+3×4?\n3×4 = 12"]
	// ["3×4 = 12" "2+12 = 15"]
}

func ExampleConstructedSteps() {
	steps, err := reward.ConstructedSteps([]reward.Trajectory{
		{ID: "q1", Context: "3×4?", Steps: []string{"12"}},
		{ID: "q2", Context: "2+5?", Steps: []string{"7"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for i, label := range steps.Labels {
		fmt.Println(steps.States[i], steps.Actions[i], label)
	}
	// Output:
	// 3×4? 12 1
	// 2+5? 12 0
	// 2+5? 7 1
	// 3×4? 7 0
}

func ExampleBlindRegret() {
	for _, gap := range []float64{0, 1, 3} {
		const noise = 1
		regret, _, err := reward.BlindRegret(noise, 2*noise*gap, 2)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("effective gap %g: %.3g lost a step\n", gap, regret)
	}
	// Output:
	// effective gap 0: 0.564 lost a step
	// effective gap 1: 0.0503 lost a step
	// effective gap 3: 3.36e-06 lost a step
}

// The model that sees the state starts no better, and then pulls ahead in both runs.
func ExampleCompareCurves() {
	budgets := []float64{100, 200, 400, 800}
	res, err := reward.CompareCurves([]reward.Curves{
		{Budgets: budgets, Conditioned: []float64{0.50, 0.58, 0.69, 0.78}, Blind: []float64{0.53, 0.59, 0.62, 0.63}},
		{Budgets: budgets, Conditioned: []float64{0.55, 0.62, 0.66, 0.76}, Blind: []float64{0.52, 0.57, 0.61, 0.62}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Decision, "from a budget of", res.Onset)
	// Output:
	// PRM supported from a budget of 400
}

// judged has a judge that passes every fourth wrong answer, and fails as many right ones if it is strict.
func judged(strict bool) (items []reward.Judgment) {
	for i := range 400 {
		item := reward.Judgment{Cluster: fmt.Sprint("question ", i/2), Target: 1, Human: i / 2 % 2, Verifier: i / 2 % 2}
		if i/4%4 == 0 && (strict || item.Human == 0) {
			item.Verifier = 1 - item.Human
		}
		items = append(items, item)
	}
	return items
}

// This judge's score equals the human score, yet it is wrong on a quarter of the items.
func ExampleProfileVerifier() {
	p, err := reward.ProfileVerifier(context.Background(), judged(true), &reward.BootstrapOptions{Src: rand.NewPCG(1, 2)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("gap:", p.Gap)
	fmt.Println("kappa:", p.Kappa)
	fmt.Println("false pass:", p.FalsePass)
	fmt.Println("reject recall:", p.RejectRecall)
	// Output:
	// gap: 0 [-0.065, 0.07] of 400
	// kappa: 0.5 [0.3702, 0.6137] of 400
	// false pass: 0.25 [0.1636, 0.3334] of 200
	// reject recall: undefined: no item is invalid
}

func ExampleProfile_Minus() {
	ctx, opts := context.Background(), &reward.BootstrapOptions{Src: rand.NewPCG(1, 2)}
	lenient, lenientErr := reward.ProfileVerifier(ctx, judged(false), opts)
	strict, strictErr := reward.ProfileVerifier(ctx, judged(true), opts)
	if err := errors.Join(lenientErr, strictErr); err != nil {
		log.Fatal(err)
	}
	change, err := lenient.Minus(ctx, strict)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the lenient judge's lead in kappa:", change.Kappa)
	// Output:
	// the lenient judge's lead in kappa: 0.25 [0.163, 0.3412] of 400
}

func ExampleKappa() {
	kappa, err := reward.Kappa([]string{"cat", "cat", "dog", "dog", "fox", "fox"}, []string{"cat", "dog", "dog", "dog", "fox", "cat"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(kappa)
	// Output:
	// 0.5 of 6
}

func ExampleAUROC() {
	area, err := reward.AUROC([]float64{0.9, 0.4}, []float64{0.1, 0.4})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(area)
	// Output:
	// 0.875
}

// A place stops being news once it has been visited, and the rest of the world does not.
func ExampleNewNovelty() {
	here, there := []float64{0, 0}, []float64{3, 4}
	novelty, err := reward.NewNovelty(context.Background(), mat.NewDense(1, 2, here), &reward.NoveltyOptions{
		Scaling: reward.Unscaled, Bandwidth: 1, RidgePredictor: true, Src: rand.NewPCG(1, 2),
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, place := range [][]float64{here, here, there} {
		energy, err := novelty.Observe(place)
		if err != nil {
			log.Fatal(err)
		}
		bonus, err := novelty.Bonus(0, energy)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%v: energy %.2f, bonus %.2f\n", place, energy, bonus)
	}
	// Output:
	// [0 0]: energy 1.03, bonus 1.03
	// [0 0]: energy 0.00, bonus 0.02
	// [3 4]: energy 3.95, bonus 2.13
}

// The center of a ring is the mean of everything seen, and still unfamiliar.
func ExampleFitNovelty() {
	ring := mat.NewDense(100, 2, nil)
	for i := range 100 {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / 100)
		ring.SetRow(i, []float64{cos, sin})
	}
	novelty, err := reward.FitNovelty(context.Background(), ring, &reward.NoveltyOptions{RidgePredictor: true, Src: rand.NewPCG(1, 2)})
	if err != nil {
		log.Fatal(err)
	}
	energies := make([]float64, 3)
	if err := novelty.Energies(energies, mat.NewDense(3, 2, []float64{0.6, 0.8, 0, 0, 2, 2})); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("on the ring %.2f, at its center %.2f, outside %.2f\n", energies[0], energies[1], energies[2])
	// Output:
	// on the ring 0.00, at its center 0.57, outside 7.41
}

// A target as smooth as its predictor is learned far from the data too, and so reports little.
func ExampleExpectedEnergy() {
	seen, queries := mat.NewDense(3, 1, []float64{-1, 0, 1}), mat.NewDense(3, 1, []float64{0, 0.5, 2})
	predictor := reward.Kernel{ReLU: true}
	for _, target := range []reward.Kernel{predictor, {Bandwidth: 0.5}} {
		energies, err := reward.ExpectedEnergy(context.Background(), seen, queries, target, predictor, 1e-6)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.3f\n", energies)
	}
	// Output:
	// [0.000 0.012 0.183]
	// [0.000 0.364 5.464]
}
