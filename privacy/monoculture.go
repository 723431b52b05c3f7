package privacy

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A Learner trains a classifier on a sample, taking all its randomness from src.
// Neither it nor the classifier may change its arguments.
type Learner func(x mat.Matrix, labels []bool, src rand.Source) (classify func(x []float64) bool, err error)

// MonocultureOptions configures [Monoculture].
type MonocultureOptions struct {
	// Samples is the number of training sets drawn. The default is 200, and it
	// must be at least k and at most 2^20.
	Samples int

	// SampleSize is the number of rows in each, drawn with replacement. The
	// default is the number in the population.
	SampleSize int

	// Runs is the number of seeds tried on each sample, from k, the default, to 2^10.
	Runs int

	// Level is the confidence of Disagreement's interval. The default is 0.95.
	Level float64

	// Workers is the number of goroutines. The default is GOMAXPROCS.
	Workers int

	// Src seeds the samples and the learner. The default is a fresh seed.
	Src rand.Source

	// Progress, if set, is told of the samples finished.
	Progress func(quoin.Progress)
}

// MonocultureResult is the outcome of [Monoculture].
type MonocultureResult struct {
	// Error is the rate at which one classifier is wrong, over the population.
	Error quoin.Estimate

	// Conjunctive is the rate at which k classifiers, trained on one sample with
	// independent seeds, are all wrong. MaxConjunctive is its largest at any row.
	Conjunctive    quoin.Estimate
	MaxConjunctive float64

	// Ideal is what Conjunctive would be if each classifier had a sample of its
	// own: the mean of pᵏ, where p is a row's error rate.
	Ideal float64

	// Disagreement is the rate at which one seed and two independent samples give
	// classifiers that differ on some row, with a Clopper-Pearson interval.
	Disagreement quoin.Estimate

	// RowError, RowConjunctive and RowIdeal give the rates for each row. All
	// three are unbiased.
	RowError, RowConjunctive, RowIdeal []float64

	// RowBound is the most that a row's conjunctive error can be, at its
	// estimated p and the upper end ρ of Disagreement's interval:
	//
	//	π + (1−π)(p − v/(1−p))ᵏ,   v = min(ρ/2, p(1−p)),   π = v/(v + (1−p)²).
	RowBound []float64
}

// Monoculture measures how often k organizations that train on the same data all
// fail the same person. It treats the rows of x as the population, draws samples
// from it, and runs learn on each with independent seeds. For a replicable
// learner, such as [ReplicableStump], the conjunctive error comes near the ideal
// of independent data; for a deterministic one it is simply the error.
//
// The idea is from the abstract of a NeurIPS 2026 paper on monoculture
// robustness; the estimators and the bound are our own derivation. Nothing here
// is private. learn is called Samples·(Runs+1) times, from several goroutines at
// once unless Workers is 1. The population and a sample may each have 2^28
// entries. The result does not depend on the order of the rows. If opts is nil,
// defaults are used.
func Monoculture(ctx context.Context, learn Learner, x mat.Matrix, labels []bool, k int, opts *MonocultureOptions) (*MonocultureResult, error) {
	m := monoculture{MonocultureOptions: option.OrZero(opts), learn: learn, k: k}
	m.Samples, m.SampleSize = cmp.Or(m.Samples, 200), cmp.Or(m.SampleSize, len(labels))
	m.Runs, m.Level = cmp.Or(m.Runs, k), cmp.Or(m.Level, 0.95)
	if err := cmp.Or(check.Context(ctx, pkg), m.validate(x, labels)); err != nil {
		return nil, err
	}
	if err := m.setPopulation(ctx, x, labels); err != nil {
		return nil, err
	}
	m.trials = make([]trial, m.Samples)
	tallies := make([]tally, parallel.Workers(m.Workers, m.Samples))
	for i := range tallies {
		tallies[i] = tally{make([]int64, len(labels)), make([]int64, m.seriesCount()*len(labels)), make([]int64, len(labels))}
	}
	seed := parallel.NewSeed(m.Src)
	loop := parallel.Loop{Workers: len(tallies), Stage: "samples", Progress: m.Progress}
	err := loop.Run(ctx, m.Samples, func(worker, sample int) (err error) {
		m.trials[sample], err = m.try(ctx, seed.Sub(sample), tallies[worker])
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, t := range tallies[1:] {
		addTo(tallies[0].wrong, t.wrong)
		addTo(tallies[0].seriesWrong, t.seriesWrong)
		addTo(tallies[0].allWrong, t.allWrong)
	}
	return m.summarize(tallies[0]), nil
}

type monoculture struct {
	MonocultureOptions
	learn  Learner
	k      int
	trials []trial

	// The rows are sorted, so that samples do not depend on their order.
	x      *mat.Dense
	labels []bool
	places []int // where each row of the input went
}

// A trial sums up the runs on one sample.
type trial struct {
	errorRate, conjunctive float64
	disagreed              bool
}

// A tally sums over samples, for each row. It holds integers, so that the split
// among workers cannot matter.
type tally struct {
	wrong       []int64 // runs
	seriesWrong []int64 // for each series, the runs in it
	allWrong    []int64 // chances that k of a sample's runs are all wrong, in units of 1/chanceUnit
}

const chanceUnit = 1 << 42

// seriesCount is the number of series that estimate the ideal. Series r takes
// run r of every sample, so that its runs are independent of each other.
func (m *monoculture) seriesCount() int { return min(m.Runs, 8) }

func (m *monoculture) validate(x mat.Matrix, labels []bool) error {
	if err := checkLabeled(x, labels); err != nil {
		return err
	}
	_, cols := x.Dims()
	return cmp.Or(check.NotNil(pkg, "learn", m.learn), checkOptional("Src", m.Src), check.Positive(pkg, "k", m.k),
		check.AtLeast(pkg, "Runs", m.Runs, m.k), check.Limit(pkg, "Runs", 1<<10, max(m.Runs, 0)),
		check.AtLeast(pkg, "Samples", m.Samples, max(m.k, 2)), check.Limit(pkg, "Samples", 1<<20, max(m.Samples, 0)),
		check.Positive(pkg, "SampleSize", m.SampleSize), check.Limit(pkg, "the size of a sample", 1<<28, max(m.SampleSize, 0), cols),
		check.Between(pkg, "Level", m.Level, 0, 1), check.NonNegative(pkg, "Workers", m.Workers))
}

func (m *monoculture) setPopulation(ctx context.Context, x mat.Matrix, labels []bool) error {
	rows, cols := x.Dims()
	given, order := mat.DenseCopyOf(x), make([]int, 0, rows)
	for _, label := range []bool{false, true} {
		start := len(order)
		for i := range labels {
			if labels[i] == label {
				order = append(order, i)
			}
		}
		if err := numeric.SortByKey(ctx, order[start:], func(i *int) float64 { return given.At(*i, 0) },
			func(a, b int) int { return slices.Compare(given.RawRowView(a), given.RawRowView(b)) }); err != nil {
			return err
		}
	}
	m.x, m.labels, m.places = mat.NewDense(rows, cols, nil), make([]bool, rows), make([]int, rows)
	for place, i := range order {
		m.x.SetRow(place, given.RawRowView(i))
		m.labels[place], m.places[i] = labels[i], place
	}
	return nil
}

func (m *monoculture) draw(rng *rand.Rand) (*mat.Dense, []bool) {
	x, labels := mat.NewDense(m.SampleSize, m.x.RawMatrix().Cols, nil), make([]bool, m.SampleSize)
	for i := range labels {
		from := rng.IntN(len(m.labels))
		copy(x.RawRowView(i), m.x.RawRowView(from))
		labels[i] = m.labels[from]
	}
	return x, labels
}

// mistakes trains once, and returns 1 for each row of the population that the
// classifier gets wrong.
func (m *monoculture) mistakes(ctx context.Context, x *mat.Dense, labels []bool, src rand.Source) ([]int64, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	classify, err := m.learn(x, labels, src)
	if err = cmp.Or(err, check.NotNil(pkg, "the learner's classifier", classify)); err != nil {
		return nil, err
	}
	wrong := make([]int64, len(m.labels))
	for i, label := range m.labels {
		wrong[i] = int64(indicator(classify(m.x.RawRowView(i)) != label))
	}
	return wrong, nil
}

// try runs every seed on one sample, and the first seed on a second sample too.
func (m *monoculture) try(ctx context.Context, seed parallel.Seed, into tally) (trial, error) {
	rng := seed.Stream(m.Runs)
	x, labels := m.draw(rng)
	twin, err := m.mistakes(ctx, x, labels, seed.Stream(0))
	if err != nil {
		return trial{}, err
	}
	var t trial
	x, labels = m.draw(rng)
	counts := make([]int64, len(m.labels))
	for run := range m.Runs {
		wrong, err := m.mistakes(ctx, x, labels, seed.Stream(run))
		if err != nil {
			return trial{}, err
		}
		if run == 0 {
			t.disagreed = !slices.Equal(wrong, twin)
		}
		if run < m.seriesCount() {
			addTo(row(into.seriesWrong, run, len(wrong)), wrong)
		}
		addTo(counts, wrong)
	}
	addTo(into.wrong, counts)
	rowsByCount := make([]float64, m.Runs+1)
	chances := allWrongChances(m.Runs, m.k)
	for i, count := range counts {
		into.allWrong[i] += toGrid(chanceUnit * chances[count])
		rowsByCount[count]++
	}
	for count, rows := range rowsByCount {
		t.errorRate += rows / float64(len(counts)) * float64(count) / float64(m.Runs)
		t.conjunctive += rows / float64(len(counts)) * chances[count]
	}
	return t, nil
}

// allWrongChances returns binom(e, k)/binom(runs, k) for each number e of wrong
// runs. That estimates pᵏ without bias, which (e/runs)ᵏ does not.
func allWrongChances(runs, k int) []float64 {
	chances := make([]float64, runs+1)
	chances[runs] = 1
	for e := runs; e > k; e-- {
		chances[e-1] = chances[e] * float64(e-k) / float64(e)
	}
	return chances
}

func (m *monoculture) summarize(t tally) *MonocultureResult {
	errorRates, conjunctives, disagreements := make([]float64, m.Samples), make([]float64, m.Samples), 0
	for i, trial := range m.trials {
		errorRates[i], conjunctives[i] = trial.errorRate, trial.conjunctive
		if trial.disagreed {
			disagreements++
		}
	}
	samples := float64(m.Samples)
	lower, upper := numeric.ClopperPearson(disagreements, m.Samples, m.Level)
	r := &MonocultureResult{
		Error:        numeric.Mean(errorRates),
		Conjunctive:  numeric.Mean(conjunctives),
		Disagreement: quoin.Estimate{Value: float64(disagreements) / samples, Lower: lower, Upper: upper, Level: m.Level, Defined: true},
	}
	chances := allWrongChances(m.Samples, m.k)
	for _, i := range m.places {
		p := float64(t.wrong[i]) / samples / float64(m.Runs)
		r.RowError = append(r.RowError, p)
		r.RowConjunctive = append(r.RowConjunctive, float64(t.allWrong[i])/chanceUnit/samples)
		ideal := 0.0
		for series := range m.seriesCount() {
			ideal += chances[t.seriesWrong[series*len(m.labels)+i]]
		}
		r.RowIdeal = append(r.RowIdeal, ideal/float64(m.seriesCount()))
		r.RowBound = append(r.RowBound, conjunctiveBound(p, upper, m.k))
	}
	r.MaxConjunctive, r.Ideal = slices.Max(r.RowConjunctive), orderFreeMean(r.RowIdeal)
	return r
}

// conjunctiveBound maximizes E qᵏ, where q is a sample's error rate over seeds.
// It has mean p and a variance of at most ρ/2, and the worst law for it has two
// points, one of them 1: a learner may fail on rare samples whatever its seed.
func conjunctiveBound(p, rho float64, k int) float64 {
	if p == 1 {
		return 1
	}
	variance := min(rho/2, p*(1-p))
	doomed := variance / (variance + (1-p)*(1-p))
	return doomed + (1-doomed)*math.Pow(max(0, p-variance/(1-p)), float64(k))
}
