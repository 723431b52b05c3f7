package transport_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/transport"
)

// Two sensors report positions along a road. The last report of the first is
// doubtful, so it is cheap to leave out.
func Example() {
	problem := transport.Problem{
		Cost: transport.Points{
			Source: mat.NewDense(3, 1, []float64{0, 4, 5.1}),
			Target: mat.NewDense(2, 1, []float64{0.5, 5}),
		},
		SourceMass:  []float64{1, 1, 1},
		TargetMass:  []float64{1, 1},
		SourcePrice: []float64{3, 3, 0.1},
	}
	res, err := transport.Solve(context.Background(), problem, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("plan:", res.Plan.Entries)
	fmt.Println("matched:", res.Source.Matched)
	fmt.Printf("objective: %.2f\n", res.Objective)
	// Output:
	// plan: [{0 0 1} {1 1 1}]
	// matched: [1 1 0]
	// objective: 1.35
}

// A budget moves only the cheapest part of the mass.
func ExampleSolve() {
	problem := transport.Problem{
		Cost:   transport.Dense{Matrix: mat.NewDense(2, 2, []float64{1, 6, 5, 3})},
		Budget: new(0.75),
	}
	res, err := transport.Solve(context.Background(), problem, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v\ncost %.2f, and %.0f for each further unit\n", mat.Formatted(res.Plan), res.Cost, res.Rebate)
	// Output:
	// ⎡ 0.5     0⎤
	// ⎣   0  0.25⎦
	// cost 1.25, and 3 for each further unit
}

// A tracker matches tracks to detections that lie within 2 of them.
func ExampleAssign() {
	tracks := mat.NewDense(3, 2, []float64{0, 0, 5, 5, 9, 0})
	detections := mat.NewDense(3, 2, []float64{5, 6, 20, 20, 1, 0})
	pairs, err := transport.Assign(context.Background(), transport.Problem{
		Cost:   transport.Points{Source: tracks, Target: detections, Metric: transport.Euclidean},
		Rebate: new(2.0),
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pairs.Target)
	// Output: [2 0 -1]
}

func ExampleCertify() {
	ctx := context.Background()
	problem := transport.Problem{Cost: transport.Dense{Matrix: mat.NewDense(2, 2, []float64{1, 6, 5, 3})}}
	res, err := transport.Solve(ctx, problem, nil)
	if err != nil {
		log.Fatal(err)
	}
	even := mat.NewDense(2, 2, []float64{0.25, 0.25, 0.25, 0.25})
	for _, plan := range []mat.Matrix{res.Plan, even} {
		proof, err := transport.Certify(ctx, problem, plan, res.Source.Potential, res.Target.Potential, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("optimal %v, gap %.2f\n", proof.Optimal, proof.Gap)
	}
	// Output:
	// optimal true, gap 0.00
	// optimal false, gap 1.75
}

func ExampleRowFunc() {
	cost := transport.RowFunc{Sources: 100, Targets: 100, Fill: func(dst []float64, source int) {
		for target := range dst {
			dst[target] = math.Abs(float64(target + 3 - source))
		}
	}}
	res, err := transport.Solve(context.Background(), transport.Problem{Cost: cost}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", res.Cost)
	// Output: 3.00
}

func ExampleProblem_Admissible() {
	problem := transport.Problem{
		Cost:        transport.Dense{Matrix: mat.NewDense(2, 2, []float64{1, 6, 5, 3})},
		SourcePrice: []float64{1, 5},
		TargetPrice: []float64{0},
	}
	pairs, err := problem.Admissible(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pairs.Entries)
	// Output: [{1 1 3}]
}

// Prices run from 0 to the median cost, by the rank of each source's confidence.
func ExampleScorePrices() {
	problem := transport.Problem{Cost: transport.Dense{Matrix: mat.NewDense(3, 1, []float64{1, 4, 9})}}
	median, err := problem.CostQuantile(context.Background(), 0.5)
	if err != nil {
		log.Fatal(err)
	}
	scores, err := transport.ScoreRanks([]float64{0.99, 0.2, 0.97})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(transport.ScorePrices(scores, 0, median))
	// Output: [4 0 2] <nil>
}

func ExampleProblem_CostQuantile() {
	problem := transport.Problem{Cost: transport.Dense{Matrix: mat.NewDense(2, 2, []float64{1, 6, 5, 3})}}
	fmt.Println(problem.CostQuantile(context.Background(), 0.5))
	// Output: 4 <nil>
}

func ExampleScoreRanks() {
	fmt.Println(transport.ScoreRanks([]float64{70, 10, 70}))
	// Output: [0.75 0 0.75] <nil>
}

func ExampleScoreConfidence() {
	scores, err := transport.ScoreConfidence(mat.NewDense(3, 2, []float64{1, 0, 0.9, 0.1, 0.5, 0.5}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", scores)
	// Output: [1.00 0.53 0.00]
}

func ExampleScoreNeighbors() {
	points := mat.NewDense(4, 1, []float64{0, 1, 10, 11})
	fmt.Println(transport.ScoreNeighbors(context.Background(), points, []float64{1, 0, 0, 0}, 2))
	// Output: [0.5 0.5 0 0] <nil>
}

func ExampleSinkhorn() {
	problem := transport.Problem{Cost: transport.Dense{Matrix: mat.NewDense(2, 2, []float64{0, 1, 1, 0})}}
	res, err := transport.Sinkhorn(context.Background(), problem, &transport.SinkhornOptions{Epsilon: new(0.5)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\ncost %.3f, objective %.3f\n", mat.Formatted(res.Plan), res.Cost, res.Objective)
	// Output:
	// ⎡0.440  0.060⎤
	// ⎣0.060  0.440⎦
	// cost 0.119, objective 0.283
}

// A product with ones gives the mass that each source sends.
func ExampleSinkhornPlan_Apply() {
	ctx := context.Background()
	problem := transport.Problem{Cost: transport.Dense{Matrix: mat.NewDense(2, 2, []float64{0, 1, 1, 0})}, SourceMass: []float64{0.2, 0.8}}
	res, err := transport.Sinkhorn(ctx, problem, nil)
	if err != nil {
		log.Fatal(err)
	}
	sent, err := res.Plan.Apply(ctx, mat.NewVecDense(2, []float64{1, 1}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", mat.Col(nil, 0, sent))
	// Output: [0.200 0.800]
}

func ExampleSinkhornDivergence() {
	x, y := mat.NewDense(2, 1, []float64{0, 1}), mat.NewDense(2, 1, []float64{3, 4})
	loss, err := transport.SinkhornDivergence(context.Background(), transport.Problem{Cost: transport.Points{Source: x, Target: y}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f, gradient %.2f\n", loss.Value, mat.Col(nil, 0, loss.Gradient))
	// Output: 9.00, gradient [-3.00 -3.00]
}

func ExampleLine() {
	res, err := transport.Line(context.Background(), []float64{3, 0}, []float64{1, 10}, nil, nil, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("cost %.1f, distance %.1f, plan %v\n", res.Cost, res.Distance, res.Plan.Entries)
	// Output: cost 25.0, distance 5.0, plan [{0 1 0.5} {1 0 0.5}]
}

// A shift of length 5 in two dimensions has a mean sliced cost of 25/2.
func ExampleSliced() {
	x, y := mat.NewDense(2, 2, []float64{0, 0, 1, 0}), mat.NewDense(2, 2, []float64{3, 4, 4, 4})
	res, err := transport.Sliced(context.Background(), x, y, nil, nil, 2, &transport.SlicedOptions{Slices: 1000, Src: rand.NewPCG(1, 2)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f ± %.1f\n", res.Cost.Value, res.Cost.StdErr)
	// Output: 12.7 ± 0.3
}

func ExampleNewMap() {
	ctx := context.Background()
	x, y := mat.NewDense(2, 1, []float64{0, 10}), mat.NewDense(4, 1, []float64{1, 3, 20, 22})
	res, err := transport.Solve(ctx, transport.Problem{Cost: transport.Points{Source: x, Target: y}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	m, err := transport.NewMap(ctx, x, y, res.Plan)
	if err != nil {
		log.Fatal(err)
	}
	fresh, err := m.Apply(ctx, mat.NewDense(1, 1, []float64{9}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mat.Col(nil, 0, m.Moved), fresh.At(0, 0))
	// Output: [2 21] 20
}

func ExampleTransferLabels() {
	plan := mat.NewDense(2, 3, []float64{
		0.8, 0.1, 0.2,
		0.2, 0.9, 0,
	})
	fmt.Println(transport.TransferLabels(context.Background(), plan, []int{4, 7}, []float64{1, 1, 1}))
	// Output: [4 7 -1] <nil>
}

// The targets are the sources in another order, turned by a quarter and shifted.
func ExampleAlign() {
	x := mat.NewDense(4, 2, []float64{0, 0, 4, 0, 4, 1, 1, 2})
	y := mat.NewDense(4, 2, []float64{9, 9, 10, 5, 8, 6, 10, 9})
	motion, err := transport.Align(context.Background(), transport.Problem{Cost: transport.Points{Source: x, Target: y}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	angle := math.Atan2(motion.Rotation.At(0, 1), motion.Rotation.At(0, 0))
	fmt.Printf("turn %.0f°, shift %.0f, objective %.3f\n", angle*180/math.Pi, motion.Shift, motion.Objective)
	// Output: turn 90°, shift [10 5], objective 0.000
}

func ExampleAlignPlan() {
	x, y := mat.NewDense(2, 2, []float64{0, 0, 5, 0}), mat.NewDense(2, 2, []float64{1, 1, 4, 5})
	motion, err := transport.AlignPlan(context.Background(), x, y, mat.NewDiagDense(2, []float64{1, 1}), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f %.1f\n", motion.Rotation.RawMatrix().Data, motion.Shift)
	// Output: [0.6 0.8 -0.8 0.6] [1.0 1.0]
}

func ExampleFindPositives() {
	labeled := mat.NewDense(2, 1, []float64{0, 1})
	unlabeled := mat.NewDense(5, 1, []float64{0.2, 8, 1.5, 9, 2})
	found, err := transport.FindPositives(context.Background(), labeled, unlabeled, 3, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found.Labels)
	// Output: [1 0 1 0 1]
}

// Class 2 is missing from the targets, and the last target is of a new class.
func ExampleAdapt() {
	source := mat.NewDense(3, 3, []float64{2, 0, 0, 0, 2, 0, 0, 0, 2})
	target := mat.NewDense(3, 3, []float64{9, 5, 5, 5, 9, 5, 5, 5, 2})
	found, err := transport.Adapt(context.Background(), source, target, []int{0, 1, 2}, &transport.AdaptOptions{Price: new(0.6)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found.Labels)
	// Output: [0 1 -1]
}

// The transpose carries the sources' values to the targets. Carrying ones gives
// the mass that each target receives.
func ExampleSinkhornPlan_ApplyTranspose() {
	ctx := context.Background()
	res, err := transport.Sinkhorn(ctx, transport.Problem{
		Cost:       transport.Dense{Matrix: mat.NewDense(2, 2, []float64{0, 1, 1, 0})},
		TargetMass: []float64{0.25, 0.75},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	received, err := res.Plan.ApplyTranspose(ctx, mat.NewDense(2, 1, []float64{1, 1}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", mat.Col(nil, 0, received))
	// Output: [0.25 0.75]
}
