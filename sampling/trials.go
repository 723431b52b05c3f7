package sampling

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

const (
	maxSettings = 1 << 10
	maxCells    = 1 << 24
	maxSamples  = math.MaxInt32

	// certain caps −log(1 − p), so that p = 1 stays finite. exp(−40) is lost in
	// the rounding of 1.
	certain = 40
)

// PassAtK returns the unbiased estimate of the chance that k samples hold a
// correct one, when correct of n samples were:
//
//	1 − C(n − correct, k) / C(n, k).
//
// No unbiased estimate exists for k > n, so that is an error. n is below 2³¹.
func PassAtK(n, correct, k int) (float64, error) {
	err := cmp.Or(checkCount("n", n, maxSamples), check.Within(pkg, "correct", correct, 0, n), check.Within(pkg, "k", k, 1, n))
	if err != nil {
		return 0, err
	}
	return passOf(logAllWrong(n, correct, k)), nil
}

// passOf turns the logarithm of a chance of failure into a chance of success.
func passOf(logFailure float64) float64 { return math.Abs(math.Expm1(logFailure)) }

// logAllWrong is log C(n − correct, k)/C(n, k), which is symmetric in correct and k.
func logAllWrong(n, correct, k int) float64 {
	if n-correct < k {
		return math.Inf(-1)
	}
	sum := 0.0
	for i := 0; i < min(correct, k) && sum > -certain; i++ {
		sum += math.Log1p(-float64(max(correct, k)) / float64(n-i))
	}
	return sum
}

// Trials records how often each setting answered each question correctly. A
// setting is a temperature, or any other way to sample, such as a model or a
// prompt. Give either the counts or the probabilities, for at most 1,024
// settings and 2²⁴ cells. Its methods only read it, so they may run concurrently.
type Trials struct {
	// Samples[q][j] answers were drawn for question q under setting j, and
	// Correct[q][j] of them were accepted.
	Samples, Correct [][]int

	// Probabilities holds known chances of success, a row for each question.
	Probabilities mat.Matrix
}

// dims validates the trials. Each cell must have at least leastSamples.
func (t Trials) dims(leastSamples int) (questions, settings int, err error) {
	if t.Probabilities != nil {
		return t.probabilityDims()
	}
	questions = len(t.Samples)
	if err := cmp.Or(check.NotEmpty(pkg, "Samples", questions), check.Len(pkg, "Correct", len(t.Correct), questions)); err != nil {
		return 0, 0, err
	}
	settings = len(t.Samples[0])
	if err := checkTableSize(questions, settings); err != nil {
		return 0, 0, err
	}
	for q, samples := range t.Samples {
		if len(samples) != settings || len(t.Correct[q]) != settings {
			return 0, 0, check.Errorf(pkg, quoin.ErrShape, "question %d has %d Samples and %d Correct, want %d of each", q, len(samples), len(t.Correct[q]), settings)
		}
		for j, n := range samples {
			if correct := t.Correct[q][j]; n < leastSamples || n > maxSamples || correct < 0 || correct > n {
				cell := fmt.Sprintf("[%d][%d]", q, j)
				return 0, 0, cmp.Or(check.Within(pkg, "Samples"+cell, n, leastSamples, maxSamples), check.Within(pkg, "Correct"+cell, correct, 0, n))
			}
		}
	}
	return questions, settings, nil
}

func (t Trials) probabilityDims() (questions, settings int, err error) {
	if t.Samples != nil || t.Correct != nil {
		return 0, 0, check.Errorf(pkg, quoin.ErrShape, "the trials have both counts and Probabilities, want one of them")
	}
	if err := check.Matrix(pkg, "Probabilities", t.Probabilities); err != nil {
		return 0, 0, err
	}
	questions, settings = t.Probabilities.Dims()
	if err := checkTableSize(questions, settings); err != nil {
		return 0, 0, err
	}
	for q := range questions {
		for j := range settings {
			if p := t.Probabilities.At(q, j); p < 0 || p > 1 {
				return 0, 0, check.Within(pkg, fmt.Sprintf("Probabilities[%d][%d]", q, j), p, 0, 1)
			}
		}
	}
	return questions, settings, nil
}

func checkTableSize(questions, settings int) error {
	return cmp.Or(check.NotEmpty(pkg, "a row of settings", settings), check.Limit(pkg, "settings", maxSettings, settings),
		check.Limit(pkg, "questions × settings", maxCells, questions, settings))
}

// hazard is −log(1 − p) for the cell's chance p, known or observed.
func (t Trials) hazard(q, j int) float64 {
	if t.Probabilities != nil {
		return min(-math.Log1p(-t.Probabilities.At(q, j)), certain)
	}
	return min(-math.Log1p(-float64(t.Correct[q][j])/float64(t.Samples[q][j])), certain)
}

// PassRate returns the unbiased estimate of the share of questions solved by
// drawing counts[j] samples under each setting j, with its standard error over
// questions. No count may exceed its cell's Samples, though their sum may. With
// known probabilities the rate is exact.
func (t Trials) PassRate(counts []int) (quoin.Estimate, error) {
	questions, settings, err := t.dims(0)
	if err = cmp.Or(err, check.Len(pkg, "counts", len(counts), settings), check.Each(pkg, "counts", counts, check.NonNegative)); err != nil {
		return quoin.Estimate{}, err
	}
	if err := t.checkScorable(counts); err != nil {
		return quoin.Estimate{}, err
	}
	return t.passRate(questions, counts), nil
}

func (t Trials) checkScorable(counts []int) error {
	for q, samples := range t.Samples {
		for j, n := range samples {
			if counts[j] > n {
				return check.Errorf(pkg, quoin.ErrOutOfRange, "%d samples cannot be scored without bias, since Samples[%d][%d] is %d", counts[j], q, j, n)
			}
		}
	}
	return nil
}

// passRate is undefined if the counts cannot be scored without bias.
func (t Trials) passRate(questions int, counts []int) quoin.Estimate {
	if t.checkScorable(counts) != nil {
		return quoin.Estimate{}
	}
	passes := make([]float64, questions)
	for q := range passes {
		passes[q] = t.pass(q, counts)
	}
	return numeric.Mean(passes)
}

func (t Trials) pass(q int, counts []int) float64 {
	logFailure := 0.0
	for j, k := range counts {
		if t.Probabilities != nil {
			logFailure -= float64(k) * t.hazard(q, j)
		} else {
			logFailure += logAllWrong(t.Samples[q][j], t.Correct[q][j], k)
		}
	}
	return passOf(logFailure)
}
