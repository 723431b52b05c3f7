package pricing_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/pricing"
)

// Seven raters rank better when each is asked a different question.
func ExampleNewScales() {
	ctx := context.Background()
	for _, design := range []pricing.ScaleDesign{pricing.Linear, pricing.BestSingle, pricing.Steps} {
		scales := must(pricing.NewScales(ctx, 1024, 7, &pricing.ScaleOptions{Design: design}))
		fmt.Printf("%v misranks %.3f\n", design, must(scales.Misranking(ctx)))
	}
	// Output:
	// linear misranks 0.159
	// best_single misranks 0.131
	// steps misranks 0.062
}

func ExampleScales_Split() {
	ctx, same := context.Background(), &pricing.Scales{Yes: mat.NewDense(2, 2, []float64{0.6, 0.7, 0.6, 0.7})}
	fmt.Printf("rate %.3g, and %.3g once split\n", must(same.Rate(ctx, nil, nil)).Value, must(must(same.Split()).Rate(ctx, nil, nil)).Value)
	// Output: rate 0.0111, and 0.0246 once split
}

func ExampleNewAdaptiveScale() {
	scale := must(pricing.NewAdaptiveScale(0.1))
	for _, perceived := range []float64{0.78, 0.61, 0.70, 0.85, 0.66} {
		if err := scale.Answer(perceived >= scale.Threshold()); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.2f ± %.2f\n", scale.Score().Value, scale.Score().StdErr)
	// Output: 0.71 ± 0.07
}

func ExampleMisranking() {
	fmt.Println(must(pricing.Misranking([]float64{1, 2, 3, 4}, []float64{0, 5, 5, 4})))
	// Output: 0.4167
}

func ExampleContest_Equilibrium() {
	contest := pricing.Contest{Clicks: []float64{0.5, 0.3, 0.1, 0.1}, Costs: []float64{2}, Exponent: 2}
	e := must(contest.Equilibrium(context.Background()))
	fmt.Printf("effort by rank %.3f, median %.3f\n", e.Efforts, must(e.Quantile(0.5)))
	// Output: effort by rank [0.372 0.290 0.200 0.103], median 0.250
}

// An overview has taken clicks away. Citing and paying wins effort back.
func ExampleContest_Design() {
	ctx, worth := context.Background(), []float64{1, 0.2, 0.1}
	contest := pricing.Contest{Clicks: []float64{0.04, 0.02, 0.01}, Citations: 0.01, Exponent: 2}
	before := must(contest.Design(ctx, worth, &pricing.ContestOptions{KeepCitations: true, KeepPay: true}))
	after := must(contest.Design(ctx, worth, nil))
	fmt.Printf("profit %.3f becomes %.3f: cite %.2f, pay %.3f\n", before.Profit, after.Profit, after.CitationShares, after.Pay)
	// Output: profit 0.172 becomes 0.241: cite [1.00 0.00 0.00], pay [0.143 0.000 0.000]
}

// survey simulates incomes, and predictions of them.
func survey() *pricing.Population {
	people, rng := &pricing.Population{}, rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		predicted := 100 + 15*rng.NormFloat64()
		people.Predictions = append(people.Predictions, predicted)
		people.Outcomes = append(people.Outcomes, predicted+15*rng.NormFloat64())
	}
	return people
}

func ExamplePopulation_Welfare() {
	opts := &pricing.AllocationOptions{Src: rand.NewPCG(1, 1)}
	w := must(survey().Welfare(context.Background(), pricing.Program{Capacity: 0.1}, opts))
	fmt.Printf("reaches %.2f [%.2f, %.2f] of the poorest fifth\n", w.Recall.Value, w.Recall.Lower, w.Recall.Upper)
	// Output: reaches 0.36 [0.33, 0.39] of the poorest fifth
}

func ExamplePopulation_AccessRatio() {
	t := must(survey().AccessRatio(context.Background(), pricing.Program{Capacity: 0.1}, 0.1, 0.1, nil))
	fmt.Printf("ten points of capacity do %.1f times as much as ten of R², which are worth %.3f\n", t.Ratio.Value, t.Equivalent.Value)
	// Output: ten points of capacity do 7.5 times as much as ten of R², which are worth 0.017
}

func ExamplePopulation_Compare() {
	places := func(p pricing.Program, spend float64) pricing.Program { p.Capacity += spend / 300; return p }
	visits := func(p pricing.Program, spend float64) pricing.Program { p.Improvement += spend / 50; return p }
	t := must(survey().Compare(context.Background(), pricing.Program{Capacity: 0.1}, places, visits, 10, nil))
	fmt.Printf("%.1f spent on places matches 10 on visits\n", t.Equivalent.Value)
	// Output: 7.1 spent on places matches 10 on visits
}

func ExamplePopulation_SplitBudget() {
	program := pricing.Program{Capacity: 0.1, Benefit: pricing.CashTransfer, Transfer: 20, RiskAversion: 3}
	levers := []pricing.Lever{
		func(p pricing.Program, spend float64) pricing.Program { p.Improvement += spend; return p },
		func(p pricing.Program, spend float64) pricing.Program { p.Capacity += spend / p.Transfer; return p },
		func(p pricing.Program, spend float64) pricing.Program { p.Transfer += spend / p.Capacity; return p },
	}
	split := must(survey().SplitBudget(context.Background(), program, levers, 4, &pricing.AllocationOptions{Resamples: new(0)}))
	fmt.Println("predictions, places, transfer:", split.GridShares)
	// Output: predictions, places, transfer: [0.15 0.55 0.3]
}

func ExampleProgram_GaussianRecall() {
	fmt.Printf("%.3f\n", must(pricing.Program{Capacity: 0.1, WorstOffShare: 0.2}.GaussianRecall(0.3)))
	// Output: 0.277
}

// In this log the feature is an AI's confidence. People in arm 0 are right 85% of
// the time, and those in arm 1, who see the AI's answer, copy it half of the time.
func ExampleConsultations_Fit() {
	const rows = 4000
	ctx, rng, confidence := context.Background(), rand.New(rand.NewPCG(1, 2)), mat.NewDense(rows, 1, nil)
	draw := func(chance float64) int { return int(chance + rng.Float64()) }
	history, ai := &pricing.Consultations{Features: confidence}, make([]int, rows)
	for i := range rows {
		confidence.Set(i, 0, rng.Float64())
		ai[i] = int(confidence.At(i, 0) + 0.5)
		outcome, arm := draw(confidence.At(i, 0)), draw(0.5)
		answer := outcome ^ draw(0.15)
		if arm*draw(0.5) == 1 {
			answer = ai[i]
		}
		history.Arms, history.Propensities = append(history.Arms, arm), append(history.Propensities, 0.5)
		history.Answers, history.Outcomes = append(history.Answers, answer), append(history.Outcomes, outcome)
	}

	model, task := must(history.Fit(ctx, nil)), pricing.Task{Costs: []float64{0.05, 0.05}}
	doubtful, sure := must(model.Decide([]float64{0.5}, task)), must(model.Decide([]float64{0.97}, task))
	fmt.Printf("in doubt: ask %v, in arm %d\n", doubtful.Ask, doubtful.Arm)
	fmt.Printf("when sure: ask %v, take action %d\n", sure.Ask, sure.Action)
	fmt.Printf("risk %.2f\n", must(model.Evaluate(ctx, history, task, nil)).DoublyRobust.Value)
	fmt.Printf("showing sways %.2f\n", must(history.Impressionability(ctx, ai, 1, 0, nil)).Value)
	fmt.Println("an error stands out:", must(model.Audit(ctx, history, nil)) > 3)
	// Output:
	// in doubt: ask true, in arm 0
	// when sure: ask false, take action 1
	// risk 0.18
	// showing sways 0.18
	// an error stands out: false
}
