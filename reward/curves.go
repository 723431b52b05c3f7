package reward

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"golang.org/x/exp/stats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// Curves are the held-out accuracies, from 0 to 1, of one brief training run of
// each reward model.
type Curves struct {
	Budgets     []float64 // increasing, such as steps or examples
	Conditioned []float64 // of the model that sees the state, at each budget
	Blind       []float64 // of the model that does not

	// Shuffled is of the conditioned model trained on shuffled states. It is
	// optional, but every run must have it if one does.
	Shuffled []float64
}

// A CurveResult is the verdict on brief training runs.
type CurveResult struct {
	Decision Decision

	// At each budget that all runs share, the mean and the sample standard
	// deviation over runs of Conditioned − Blind.
	Budgets, Mean, StdDev []float64

	// Onset is the first budget from which the mean always has its final sign and
	// exceeds the standard deviation in size. It is undefined if there is none.
	// ShuffledOnset is the same for Shuffled − Blind, if that ends above 0.
	Onset, ShuffledOnset quoin.Estimate

	// Final is the last mean, with a 95% t-interval.
	Final quoin.Estimate
}

// CompareCurves settles a [StateLift] that said Escalate, from two or more runs.
// A PRM is supported if its advantage has an onset and shuffled states give none.
// Otherwise an ORM is sufficient if the interval of the final advantage lies
// below 0.02, and the question is undecided if it does not.
func CompareCurves(runs []Curves) (*CurveResult, error) {
	if len(runs) < 2 {
		return nil, check.Errorf(pkg, quoin.ErrShape, "there are %d runs; train both models at least twice, with different seeds", len(runs))
	}
	res := &CurveResult{Budgets: slices.Clone(runs[0].Budgets)}
	hasShuffled := slices.ContainsFunc(runs, func(run Curves) bool { return len(run.Shuffled) > 0 })
	for i, run := range runs {
		if err := run.check(fmt.Sprintf("runs[%d].", i), hasShuffled); err != nil {
			return nil, err
		}
		res.Budgets = slices.DeleteFunc(res.Budgets, func(budget float64) bool {
			_, found := slices.BinarySearch(run.Budgets, budget)
			return !found
		})
	}
	if len(res.Budgets) == 0 {
		return nil, check.Errorf(pkg, quoin.ErrShape, "the runs have no budget in common; evaluate them at the same budgets")
	}
	last := len(res.Budgets) - 1
	res.Mean, res.StdDev = advantages(runs, res.Budgets, func(run Curves) []float64 { return run.Conditioned })
	res.Onset = onset(res.Budgets, res.Mean, res.StdDev)
	if hasShuffled {
		if means, deviations := advantages(runs, res.Budgets, func(run Curves) []float64 { return run.Shuffled }); means[last] > 0 {
			res.ShuffledOnset = onset(res.Budgets, means, deviations)
		}
	}
	final, stdErr := res.Mean[last], res.StdDev[last]/math.Sqrt(float64(len(runs)))
	margin := stdErr * distuv.StudentsT{Sigma: 1, Nu: float64(len(runs) - 1)}.Quantile(0.975)
	res.Final = quoin.Estimate{Value: final, StdErr: stdErr, Lower: final - margin, Upper: final + margin, Level: 0.95, Defined: true}
	if res.Onset.Defined && final > 0 && !res.ShuffledOnset.Defined {
		res.Decision = PRMSupported
	} else if res.Final.Upper < 0.02 {
		res.Decision = ORMSufficient
	}
	return res, nil
}

func (c Curves) check(prefix string, hasShuffled bool) error {
	accuracies := func(name string, curve []float64) error {
		return cmp.Or(check.Len(pkg, prefix+name, len(curve), len(c.Budgets)),
			check.Each(pkg, prefix+name, curve, func(pkg, name string, x float64) error { return check.Within(pkg, name, x, 0, 1) }))
	}
	err := cmp.Or(check.Each(pkg, prefix+"Budgets", c.Budgets, check.Finite), accuracies("Conditioned", c.Conditioned), accuracies("Blind", c.Blind))
	if hasShuffled {
		err = cmp.Or(err, accuracies("Shuffled", c.Shuffled))
	}
	for k := 1; k < len(c.Budgets) && err == nil; k++ {
		if c.Budgets[k] <= c.Budgets[k-1] {
			err = check.Errorf(pkg, quoin.ErrOutOfRange, "%sBudgets[%d] is %v, want more than %v", prefix, k, c.Budgets[k], c.Budgets[k-1])
		}
	}
	return err
}

// advantages summarizes over runs how far a curve is above the blind one.
func advantages(runs []Curves, budgets []float64, curve func(Curves) []float64) (means, deviations []float64) {
	differences := make([]float64, len(runs))
	for _, budget := range budgets {
		for i, run := range runs {
			k, _ := slices.BinarySearch(run.Budgets, budget)
			differences[i] = round12(curve(run)[k] - run.Blind[k])
		}
		mean, deviation := stats.MeanAndStdDev(differences)
		means, deviations = append(means, mean), append(deviations, deviation)
	}
	return means, deviations
}

func onset(budgets, means, deviations []float64) (first quoin.Estimate) {
	sign := math.Copysign(1, means[len(means)-1])
	for k := len(means) - 1; k >= 0 && sign*means[k] > deviations[k]; k-- {
		first = estimateOf(budgets[k])
	}
	return first
}
