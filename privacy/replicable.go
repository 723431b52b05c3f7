package privacy

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/parallel"
)

// A Replica is the answer of a replicable learner: one that, given the same seed
// and a new sample, most likely gives the very same answer. It is not private.
type Replica[T any] struct {
	Value T

	// Disagreement bounds the probability, over the seed and the samples, that
	// two independent samples of this size give different Values. It is the ρ of
	// ρ-replicability, and adds up over several answers.
	Disagreement float64

	// ErrorBound is the price of that. For a mean, it bounds the distance from
	// the population's with probability 0.95. For a choice, it bounds the expected
	// error rate in excess of the best hypothesis's.
	ErrorBound float64
}

// ReplicableMean estimates the mean of values in [0, 1] by rounding it to a grid
// of the given width, in [1e-12, 1], at a random offset. From n values,
// Disagreement is 1/(width·√(2n)), and with probability 1 − β the error is at
// most width/2 + √(ln(2/β)/2n). It promises no privacy.
//
// The offset depends on one draw from src alone, so several queries that share a
// source get separate offsets. A nil src means a fresh seed.
func ReplicableMean(values []float64, width float64, src rand.Source) (*Replica[float64], error) {
	err := cmp.Or(check.NotEmpty(pkg, "values", len(values)), check.Each(pkg, "values", values, checkUnit), checkWidth(width), checkOptional("src", src))
	if err != nil {
		return nil, err
	}
	n, offset := float64(len(values)), width*parallel.NewSeed(src).Stream(0).Float64()
	return &Replica[float64]{
		Value:        Range{0, 1}.clamp(offset + width*math.Round((orderFreeMean(values)-offset)/width)),
		Disagreement: min(1, 1/(width*math.Sqrt(2*n))),
		ErrorBound:   min(1, width/2+math.Sqrt(math.Log(2/0.05)/(2*n))),
	}, nil
}

// ReplicableMeanSize returns how many values [ReplicableMean] needs to keep its
// Disagreement within the given one. For q queries, pass a q-th of the total.
func ReplicableMeanSize(width, disagreement float64) (int64, error) {
	if err := cmp.Or(checkWidth(width), check.Between(pkg, "disagreement", disagreement, 0, 1)); err != nil {
		return 0, err
	}
	n := math.Ceil(0.5 / (width * disagreement) / (width * disagreement))
	if n > 1<<62 {
		return 0, check.Errorf(pkg, quoin.ErrTooLarge, "width %v and disagreement %v need over 2^62 values", width, disagreement)
	}
	return int64(n), nil
}

func checkWidth(width float64) error              { return check.Within(pkg, "width", width, 1e-12, 1) }
func checkUnit(pkg, name string, x float64) error { return check.Within(pkg, name, x, 0, 1) }

// orderFreeMean sums in 128-bit fixed point, where order cannot matter.
func orderFreeMean(values []float64) float64 {
	var high, low, carry uint64
	for _, x := range values {
		low, carry = bits.Add64(low, uint64(int64(x*0x1p62)), 0)
		high += carry
	}
	return (float64(high)*0x1p2 + float64(low)*0x1p-62) / float64(len(values))
}

// ReplicableChoice picks the index of one of a fixed list of hypotheses, given
// their error rates on a sample of n records. It picks h with probability
// proportional to exp(−errorRates[h]/temperature), by Gumbel noise that depends
// only on h and one draw from src. For H hypotheses and temperature T,
//
//	Disagreement = √(ln(2H)/n)/T,   ErrorBound = T·ln H + √(2·ln(2H)/n).
//
// A temperature of 0 picks the first of the best. A nil src means a fresh seed.
// The learner and its bounds are our own derivation, and promise no privacy.
func ReplicableChoice(errorRates []float64, n int, temperature float64, src rand.Source) (*Replica[int], error) {
	err := cmp.Or(check.NotEmpty(pkg, "errorRates", len(errorRates)), check.Each(pkg, "errorRates", errorRates, checkUnit),
		check.Positive(pkg, "n", n), check.NonNegative(pkg, "temperature", temperature), checkOptional("src", src))
	if err != nil {
		return nil, err
	}
	rng, best, least := parallel.NewSeed(src).Stream(0), 0, math.Inf(1)
	for h, rate := range errorRates {
		gumbel := -math.Log(max(rng.ExpFloat64(), math.SmallestNonzeroFloat64))
		// Dividing through by 1+T keeps a huge temperature from overflowing.
		if score := rate/(1+temperature) - temperature/(1+temperature)*gumbel; score < least {
			best, least = h, score
		}
	}
	count := float64(len(errorRates))
	deviation := math.Sqrt(math.Log(2*count) / float64(n))
	return &Replica[int]{best, min(1, deviation/math.Abs(temperature)), min(1, temperature*math.Log(count)+math.Sqrt2*deviation)}, nil
}

// A Stump classifies by a threshold on one feature.
type Stump struct {
	Feature   int
	Threshold float64

	// Above is the label of rows whose feature exceeds Threshold. The other rows
	// get the other label.
	Above bool
}

// Classify returns the label of the row x. A row that lacks the feature counts
// as not exceeding the threshold.
func (s Stump) Classify(x []float64) bool {
	exceeds := s.Feature >= 0 && s.Feature < len(x) && x[s.Feature] > s.Threshold
	return exceeds == s.Above
}

// ReplicableStump is [ReplicableChoice] among the stumps on a public grid, in
// both directions. grid[j] lists the thresholds of column j of x in ascending
// order, and must not depend on the sample. With one column, it learns a
// threshold. It takes O(log thresholds) time for each entry of x, of which there
// may be 2^28. It promises no privacy.
func ReplicableStump(x mat.Matrix, labels []bool, grid [][]float64, temperature float64, src rand.Source) (*Replica[Stump], error) {
	if err := checkLabeled(x, labels); err != nil {
		return nil, err
	}
	rows, cols := x.Dims()
	if err := checkGrid(grid, cols); err != nil {
		return nil, err
	}
	var (
		stumps []Stump
		rates  []float64
		column = make([]float64, rows)
	)
	for j, thresholds := range grid {
		for i, wrong := range stumpMistakes(mat.Col(column, j, x), labels, thresholds) {
			stumps = append(stumps, Stump{j, thresholds[i], true}, Stump{j, thresholds[i], false})
			rates = append(rates, float64(wrong)/float64(rows), float64(rows-wrong)/float64(rows))
		}
	}
	choice, err := ReplicableChoice(rates, rows, temperature, src)
	if err != nil {
		return nil, err
	}
	return &Replica[Stump]{stumps[choice.Value], choice.Disagreement, choice.ErrorBound}, nil
}

// stumpMistakes counts, for each threshold, the mistakes of "true above it".
func stumpMistakes(column []float64, labels []bool, thresholds []float64) []int {
	changes, wrong := make([]int, len(thresholds)+1), 0
	for i, x := range column {
		positive := indicator(labels[i])
		changes[countBelow(thresholds, x)] += 2*positive - 1 // from here on, x is not above
		wrong += 1 - positive
	}
	for i, change := range changes {
		wrong += change
		changes[i] = wrong
	}
	return changes[:len(thresholds)]
}

// countBelow is slices.BinarySearch without branches, which on random rows would
// be mispredicted half the time.
func countBelow(sorted []float64, x float64) (count int) {
	for size := len(sorted); size > 0; size /= 2 {
		half := (size + 1) / 2
		count += half & -indicator(sorted[count+half-1] < x)
	}
	return count
}

func indicator(b bool) int {
	if b {
		return 1
	}
	return 0
}

func checkLabeled(x mat.Matrix, labels []bool) error {
	if err := check.NotNil(pkg, "x", x); err != nil {
		return err
	}
	rows, cols := x.Dims()
	if err := cmp.Or(check.Len(pkg, "labels", len(labels), rows), check.Limit(pkg, "the size of x", 1<<28, rows, cols)); err != nil {
		return err
	}
	return check.Matrix(pkg, "x", x)
}

func checkGrid(grid [][]float64, cols int) error {
	count := 0
	for j, thresholds := range grid {
		name := fmt.Sprintf("grid[%d]", j)
		if err := check.Each(pkg, name, thresholds, check.Finite); err != nil {
			return err
		}
		if !slices.IsSorted(thresholds) {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "%s is not in ascending order", name)
		}
		count += len(thresholds)
	}
	return cmp.Or(check.Len(pkg, "grid", len(grid), cols), check.NotEmpty(pkg, "grid", count))
}
