package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/transport"
)

// inputs are the flags that describe the problem. Pairs are source, then target.
type inputs struct {
	cost                string
	points, mass, price [2]string
	budget              float64
	seeded              func() *rand.Rand
}

var sides = [2]string{"source", "target"}

func declareInputs(p *cli.Program) *inputs {
	in := &inputs{seeded: p.SeedFlag()}
	p.Flags.StringVar(&in.cost, "cost", "", "`file` of costs, with a row for each source; inf forbids a pair")
	for s, side := range sides {
		p.Flags.StringVar(&in.points[s], side, "", "`file` of "+side+" points, one a row; the cost is the squared distance")
		p.Flags.StringVar(&in.mass[s], side+"-mass", "", "`file` of "+side+" masses (default equal, with a total of 1)")
		p.Flags.StringVar(&in.price[s], side+"-price", "", "what unmatched "+side+" mass pays: a `number`, or a file of them (default: all must be matched)")
	}
	p.Flags.Float64Var(&in.budget, "budget", 0, "move exactly this `mass`, in place of prices")
	return in
}

func (in *inputs) generated() bool { return in.cost == "" && in.points == [2]string{} }

func (in *inputs) problem(p *cli.Program) (problem transport.Problem, err error) {
	switch {
	case in.generated():
		problem = generate(in.seeded())
		if p.IsSet("budget") {
			problem.SourcePrice, problem.TargetPrice = nil, nil
		}
	case in.cost != "" && in.points == [2]string{}:
		var costs *mat.Dense
		costs, err = table.ReadMatrix(in.cost)
		problem.Cost = transport.Dense{Matrix: costs}
	case in.cost == "" && in.points[0] != "" && in.points[1] != "":
		source, sourceErr := table.ReadMatrix(in.points[0])
		target, targetErr := table.ReadMatrix(in.points[1])
		problem.Cost, err = transport.Points{Source: source, Target: target}, cmp.Or(sourceErr, targetErr)
		if err == nil {
			orderColumns(target, columnNames(in.points[1]), columnNames(in.points[0]))
		}
	default:
		err = errors.New("give either -cost, or both -source and -target")
	}
	if p.IsSet("budget") {
		problem.Budget = &in.budget
	}
	return problem, cmp.Or(err,
		readVector(&problem.SourceMass, in.mass[0]), readVector(&problem.TargetMass, in.mass[1]),
		readPrices(&problem.SourcePrice, in.price[0]), readPrices(&problem.TargetPrice, in.price[1]))
}

// columnNames returns a table's header in lower case, or nil if it has none.
func columnNames(path string) (names []string) {
	t, err := table.Read(path)
	if err != nil {
		return nil // an array, as the file has been read once already
	}
	for _, name := range t.Header {
		if name == "" || strings.ContainsAny(name[:1], "+-.0123456789") {
			return nil
		}
		names = append(names, strings.ToLower(name))
	}
	return names
}

// orderColumns puts columns in the wanted order, if they have the wanted names.
func orderColumns(points *mat.Dense, names, wanted []string) {
	var order []int
	for _, name := range wanted {
		k := slices.Index(names, name)
		if k < 0 || slices.Contains(order, k) {
			return
		}
		order = append(order, k)
	}
	if _, axes := points.Dims(); len(order) == axes && len(names) == axes {
		points.PermuteCols(order, false)
	}
}

func readVector(dst *[]float64, path string) (err error) {
	if path != "" {
		*dst, err = table.ReadVector(path)
	}
	return err
}

func readPrices(dst *[]float64, numberOrPath string) error {
	price, err := strconv.ParseFloat(numberOrPath, 64)
	if err != nil {
		return readVector(dst, numberOrPath)
	}
	*dst = []float64{price}
	return nil
}

// blame puts the files that a library error speaks of in front of it.
func (in *inputs) blame(err error) error {
	var files []string
	add := func(argument, file string) {
		if _, notNumber := strconv.ParseFloat(file, 64); file != "" && notNumber != nil && strings.Contains(err.Error(), argument) {
			files = append(files, file)
		}
	}
	add("cost[", in.cost)
	for s, side := range sides {
		add(side+" point", in.points[s])
		add(side+" mass", in.mass[s])
		add(side+" price", in.price[s])
	}
	if files == nil {
		return err
	}
	return fmt.Errorf("%s: %w", strings.Join(files, ", "), err)
}

// generate scans one curve twice. Each scan also reports clutter, and tends to
// be less sure of it, so clutter is cheaper to leave out.
func generate(rng *rand.Rand) transport.Problem {
	const onCurve, clutter = 60, 14
	var clouds [2]*mat.Dense
	var prices [2][]float64
	for s := range clouds {
		clouds[s] = mat.NewDense(onCurve+clutter, 2, nil)
		for i := range onCurve + clutter {
			x := 6 * (float64(i) + rng.Float64()) / onCurve
			y, price := math.Sin(x)+0.6*float64(s)+0.08*rng.NormFloat64(), 0.3+0.3*rng.Float64()
			if i >= onCurve {
				x, y, price = 6*rng.Float64(), 4*rng.Float64()-1.7, 0.02*rng.Float64()
			}
			clouds[s].SetRow(i, []float64{x, y})
			prices[s] = append(prices[s], price)
		}
	}
	ones := slices.Repeat([]float64{1}, onCurve+clutter)
	return transport.Problem{
		Cost:       transport.Points{Source: clouds[0], Target: clouds[1]},
		SourceMass: ones, TargetMass: ones, SourcePrice: prices[0], TargetPrice: prices[1],
	}
}
