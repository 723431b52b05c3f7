package privacy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/privacy"
)

var budget = privacy.Budget{Epsilon: 1, Delta: 1e-6}

// What is known about a visit without looking at any.
var visitBounds = privacy.Bounds{
	Features:  []privacy.Range{{Low: 20, High: 90}, {Low: 0, High: 10}}, // age, nights
	Target:    privacy.Range{Low: 0, High: 100},                         // cost
	Intercept: true,
}

// visits makes up n hospital visits that cost about 5 + 0.3·age + 6·nights.
func visits(n int) (*mat.Dense, []float64) {
	rng, x, cost := rand.New(rand.NewPCG(1, 1)), mat.NewDense(n, 2, nil), make([]float64, n)
	for i := range cost {
		age, nights := 20+70*rng.Float64(), 10*rng.Float64()
		x.SetRow(i, []float64{age, nights})
		cost[i] = 5 + 0.3*age + 6*nights + 2*rng.NormFloat64()
	}
	return x, cost
}

// demoSeed makes an example's output repeatable. A real program sets no seed.
func demoSeed() rand.Source { return rand.NewPCG(1, 2) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A hospital refits its model of costs after every visit, for ever, under one budget.
func Example() {
	regression, err := privacy.NewRegression(budget, visitBounds, &privacy.Options{InsecureSrc: demoSeed()})
	check(err)
	x, cost := visits(100_000)
	for i := range cost {
		check(regression.Add(x.RawRowView(i), cost[i]))
		check(regression.EndStep())
		if n := i + 1; n == 1000 || n == 10_000 || n == 100_000 {
			model, err := regression.Fit()
			check(err)
			fmt.Printf("%d visits: %.2f a year of age, %.2f a night, spent %v\n", n, model.Coefficients[0], model.Coefficients[1], model.Spent)
		}
	}
	// Output:
	// 1000 visits: 0.15 a year of age, 1.36 a night, spent {1 1e-06}
	// 10000 visits: 0.32 a year of age, 6.16 a night, spent {1 1e-06}
	// 100000 visits: 0.31 a year of age, 5.94 a night, spent {1 1e-06}
}

// A model of the nights alone costs nothing more.
func ExampleRegression_Moments() {
	regression, err := privacy.NewRegression(budget, visitBounds, &privacy.Options{Horizon: 1, InsecureSrc: demoSeed()})
	check(err)
	x, cost := visits(20_000)
	for i := range cost {
		check(regression.Add(x.RawRowView(i), cost[i]))
	}
	check(regression.EndStep())

	moments, err := regression.Moments()
	check(err)
	var theta mat.VecDense // of the last two columns: nights and the intercept
	check(theta.SolveVec(mat.NewSymDense(3, moments.Gram).SliceSym(1, 3), mat.NewVecDense(2, moments.Cross[1:])))
	model, err := regression.Unscale([]float64{0, theta.AtVec(0), theta.AtVec(1)})
	check(err)
	fmt.Printf("cost = %.1f + %.1f a night\n", model.Intercept, model.Coefficients[1])
	// Output:
	// cost = 21.7 + 6.0 a night
}

func ExampleNewSum() {
	// Count cases daily for a year, hiding whether any one case occurred.
	cases, err := privacy.NewSum(budget, privacy.Range{Low: 0, High: 1},
		&privacy.Options{Horizon: 365, Neighbors: privacy.AddRemove, InsecureSrc: demoSeed()})
	check(err)
	for range 3 {
		for range 200 {
			check(cases.Add(1))
		}
		release, err := cases.EndStep(nil)
		check(err)
		total, err := release.Estimate(0, 0.95)
		check(err)
		fmt.Printf("day %d: %.0f cases (%.0f to %.0f)\n", release.Step, total.Value, total.Lower, total.Upper)
	}
	// Output:
	// day 1: 208 cases (193 to 222)
	// day 2: 408 cases (392 to 424)
	// day 3: 610 cases (593 to 626)
}

func ExampleNewVectorSum() {
	// Each vote is a vector with a single 1.
	votes, err := privacy.NewVectorSum(budget, 3, 1, &privacy.Options{Horizon: 24, InsecureSrc: demoSeed()})
	check(err)
	for range 1000 {
		check(errors.Join(votes.Add(1, 0, 0), votes.Add(1, 0, 0), votes.Add(0, 0, 1)))
	}
	release, err := votes.EndStep(nil)
	check(err)
	fmt.Printf("%.0f ± %.0f\n", release.Total, release.StdErr)
	// Output:
	// [2013 7 1008] ± 12
}

func ExampleCounter_Variance() {
	for _, counter := range []privacy.Counter{privacy.BLT, privacy.SmoothBinary, privacy.Tree, privacy.Rerun} {
		variance, err := counter.Variance(1023, 1024)
		check(err)
		fmt.Printf("%v: %.1f\n", counter, variance)
	}
	// Output:
	// blt: 10.7
	// smooth_binary: 49.0
	// tree: 110.0
	// rerun: 1024.0
}

func ExampleFit() {
	x, cost := visits(20_000)
	model, err := privacy.Fit(context.Background(), budget, visitBounds, x, cost, &privacy.FitOptions{InsecureSrc: demoSeed()})
	check(err)
	predicted, err := model.Predict([]float64{50, 5})
	check(err)
	fmt.Printf("five nights at 50 cost %.0f\n", predicted)
	// Output:
	// five nights at 50 cost 50
}

func ExampleFitAdaSSP() {
	x, cost := visits(20_000)
	model, err := privacy.FitAdaSSP(context.Background(), budget, visitBounds, x, cost,
		&privacy.FitOptions{Neighbors: privacy.AddRemove, InsecureSrc: demoSeed()})
	check(err)
	fmt.Printf("%.1f\n", model.Coefficients)
	// Output:
	// [0.3 6.0]
}

// Even at the authors' tuned ridge, the true 0.3 and 6 are still well shrunk.
func ExampleContinualAdaSSP() {
	x, cost := visits(100_000)
	published, err := privacy.NewContinualAdaSSP(budget, visitBounds, 100_000,
		&privacy.ContinualAdaSSPOptions{RidgeScale: new(1.0 / 16), InsecureSrc: demoSeed()})
	check(err)
	for i := range cost {
		check(published.Add(x.RawRowView(i), cost[i]))
	}
	model, err := published.Fit()
	check(err)
	fmt.Printf("%.1f\n", model.Coefficients)
	// Output:
	// [0.2 4.0]
}

func ExampleBudget() {
	mu, err := budget.GDP()
	check(err)
	rho, err := budget.ZCDP()
	check(err)
	twice, err := (2 * rho).Epsilon(budget.Delta)
	check(err)
	fmt.Printf("noise is %.3f times the sensitivity; two such mechanisms spend epsilon %.2f\n", 1/mu, twice)
	// Output:
	// noise is 4.225 times the sensitivity; two such mechanisms spend epsilon 1.45
}

func ExampleLedger() {
	ledger, err := privacy.NewLedger(budget, nil)
	check(err)
	_, err = privacy.NewRegression(ledger.Share("model", 0.7), visitBounds, nil)
	check(err)
	_, err = privacy.NewSum(ledger.Share("revenue", 0.2), visitBounds.Target, nil)
	check(err)
	_, err = privacy.NewSum(ledger.Share("nights", 0.2), visitBounds.Features[1], nil)
	fmt.Println("a third fits:", err == nil)

	epsilon, err := ledger.Epsilon(budget.Delta)
	check(err)
	fmt.Printf("spent epsilon %.2f, with %.0f%% left\n", epsilon, 100*ledger.Remaining()/ledger.Capacity())
	// Output:
	// a third fits: false
	// spent epsilon 0.94, with 10% left
}

func ExampleRestoreSum() {
	dir, err := os.MkdirTemp("", "privacy")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	store, err := privacy.NewFileStore(filepath.Join(dir, "revenue"))
	check(err)

	// A service runs this on every start.
	open := func() *privacy.Sum {
		sum, err := privacy.RestoreSum(store)
		if errors.Is(err, privacy.ErrEmptyStore) {
			sum, err = privacy.NewSum(budget, privacy.Range{Low: 0, High: 100}, &privacy.Options{Store: store})
		}
		check(err)
		return sum
	}
	sum := open()
	check(sum.AddNumbered(0, 42))
	published, err := sum.EndStep(nil)
	check(err)

	sum = open() // after a crash
	last, err := sum.Last()
	check(err)
	fmt.Println("step", last.Step, "is as published:", last.Total[0] == published.Total[0])
	fmt.Println("a replayed record is skipped:", errors.Is(sum.AddNumbered(0, 42), privacy.ErrDuplicate))
	// Output:
	// step 1 is as published: true
	// a replayed record is skipped: true
}

func ExampleRestoreRegression() {
	store := privacy.NewMemoryStore()
	older, err := privacy.NewRegression(budget, visitBounds, &privacy.Options{Store: store})
	check(err)
	check(older.AddNumbered(0, []float64{61, 3}, 40))
	check(older.Commit())

	newer, err := privacy.RestoreRegression(store)
	check(err)
	check(newer.EndStep())
	fmt.Println("the older copy is fenced off:", errors.Is(older.EndStep(), privacy.ErrConflict))
	// Output:
	// the older copy is fenced off: true
}

// A pipeline that feeds each record twice by mistake leaks twice as much.
func ExampleAudit() {
	claim := privacy.Budget{Epsilon: 4, Delta: 1e-6}
	for copies := 1; copies <= 2; copies++ {
		pipeline := func(world int, src rand.Source) ([]float64, error) {
			sum, err := privacy.NewSum(claim, privacy.Range{Low: 0, High: 1}, &privacy.Options{Horizon: 1, InsecureSrc: src})
			if err != nil {
				return nil, err
			}
			for range copies {
				check(sum.Add(float64(world)))
			}
			release, err := sum.EndStep(nil)
			return release.Total, err
		}
		result, err := privacy.Audit(context.Background(), claim, pipeline, &privacy.AuditOptions{Runs: 1000, Src: demoSeed()})
		check(err)
		fmt.Printf("claimed %.2f, found at least %.2f, refuted: %v\n", result.Claimed, result.Lower, result.Refuted)
	}
	// Output:
	// claimed 0.84, found at least 0.60, refuted: false
	// claimed 0.84, found at least 1.36, refuted: true
}
