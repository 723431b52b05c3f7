package reward

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const (
	defaultFolds = 5
	maxFolds     = 20
)

// A partition groups the steps by trajectory, and the trajectories by fold.
type partition struct {
	trajectory []int   // of each step, numbered by first appearance
	members    [][]int // the steps of each trajectory
	byFold     [][]int // the trajectories of each fold
	steps      [][]int // the steps of each fold, trajectory by trajectory
}

func newPartition(ids []string, given []int) (*partition, error) {
	trajectory, count := number(ids)
	p := &partition{trajectory: trajectory, members: invert(trajectory, count)}
	folds, err := p.balance(), error(nil)
	if given != nil {
		folds, err = p.adopt(ids, given)
	} else if count < defaultFolds {
		err = check.Errorf(pkg, quoin.ErrShape,
			"the steps have %d distinct trajectory IDs, want at least %d; collect steps from more trajectories, 30 or more if you can", count, defaultFolds)
	}
	if err != nil {
		return nil, err
	}
	p.byFold = invert(folds, slices.Max(folds)+1)
	if len(p.byFold) < 3 || slices.ContainsFunc(p.byFold, func(members []int) bool { return len(members) == 0 }) {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Folds must number at least 3 folds from 0, and leave none empty")
	}
	for _, trajectories := range p.byFold {
		p.steps = append(p.steps, p.appendSteps(make([]int, 0, len(ids)/len(p.byFold)), trajectories))
	}
	return p, nil
}

// invert lists the indices that have each of count numbers.
func invert(numbers []int, count int) [][]int {
	sizes, space, lists := make([]int, count), make([]int, len(numbers)), make([][]int, count)
	for _, n := range numbers {
		sizes[n]++
	}
	for n, size := range sizes {
		lists[n], space = space[:0:size], space[size:]
	}
	for i, n := range numbers {
		lists[n] = append(lists[n], i)
	}
	return lists
}

// balance gives each trajectory, the longest first, to the lightest fold.
func (p *partition) balance() []int {
	order, folds := make([]int, len(p.members)), make([]int, len(p.members))
	for t := range order {
		order[t] = t
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(len(p.members[b])-len(p.members[a]), a-b) })
	loads := make([]float64, defaultFolds)
	for _, t := range order {
		folds[t] = floats.MinIdx(loads)
		loads[folds[t]] += float64(len(p.members[t]))
	}
	return folds
}

// adopt returns each trajectory's fold, given each step's.
func (p *partition) adopt(ids []string, given []int) ([]int, error) {
	if err := cmp.Or(check.Len(pkg, "Folds", len(given), len(ids)), check.Each(pkg, "Folds", given, func(pkg, name string, fold int) error {
		return check.Within(pkg, name, fold, 0, maxFolds-1)
	})); err != nil {
		return nil, err
	}
	folds := make([]int, len(p.members))
	for t, steps := range p.members {
		folds[t] = given[steps[0]]
		for _, i := range steps {
			if given[i] != folds[t] {
				return nil, check.Errorf(pkg, quoin.ErrOutOfRange,
					"Folds[%d] is %d and Folds[%d] is %d, which splits trajectory %q", steps[0], folds[t], i, given[i], ids[i])
			}
		}
	}
	return folds, nil
}

func (p *partition) appendSteps(steps, trajectories []int) []int {
	for _, t := range trajectories {
		steps = append(steps, p.members[t]...)
	}
	return steps
}

// shuffle returns the steps of a fold with whole trajectories in a random order.
func (p *partition) shuffle(dst []int, fold int, rng *rand.Rand) []int {
	for _, k := range rng.Perm(len(p.byFold[fold])) {
		dst = append(dst, p.members[p.byFold[fold][k]]...)
	}
	return dst
}
