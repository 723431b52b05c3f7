package quoin_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/transport"
)

// Match tracks to detections. Leaving one out costs its own price.
func Example() {
	costs := mat.NewDense(2, 3, []float64{0.1, 0.9, 0.8, 0.7, 0.2, 0.9})
	res, err := transport.Assign(context.Background(), transport.Problem{
		Cost:        transport.Dense{Matrix: costs},
		SourcePrice: []float64{0.5, 0.05},
		TargetPrice: []float64{0.1},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Target)
	// Output: [0 -1]
}

// An error names the argument, and wraps one of this package's values.
func Example_errors() {
	problem := transport.Problem{Cost: transport.Dense{Matrix: mat.NewDense(2, 1, nil)}, SourceMass: []float64{1, -0.2}}
	_, err := transport.Solve(context.Background(), problem, nil)
	fmt.Println(err, errors.Is(err, quoin.ErrOutOfRange))
	// Output: transport: source mass[1] is -0.2, want >= 0 true
}
