// Package counts holds the tables of correct answers, by question and setting,
// that the examples of package sampling read or generate.
package counts

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/sampling"
)

// A Set is trials with the names of their settings.
type Set struct {
	sampling.Trials
	Settings []string
}

// LeastSamples is the greatest budget that can be scored without bias.
func (s Set) LeastSamples() int { return slices.Min(slices.Concat(s.Samples...)) }

// Read reads a table with the columns question, n and correct. A column named
// split is ignored, and the others name the setting. Questions and settings are
// numbered in the order they first appear.
func Read(path string) (Set, error) {
	t, err := table.Read(path)
	if err != nil {
		return Set{}, err
	}
	names, err := t.Strings("question")
	if err != nil {
		return Set{}, err
	}
	samples, err := t.Ints("n")
	if err != nil {
		return Set{}, err
	}
	correct, err := t.Ints("correct")
	if err != nil {
		return Set{}, err
	}

	var set Set
	var questions []string
	rows, known := map[[2]string]int{}, map[[2]string]bool{}
	for row, question := range names {
		setting := settingOf(t, row)
		if _, again := rows[[2]string{question, setting}]; again {
			return Set{}, t.Errorf(row, "question %q has the setting %q twice", question, setting)
		}
		if question == "" || samples[row] < 1 || correct[row] < 0 || correct[row] > samples[row] {
			return Set{}, t.Errorf(row, "question %q has %d correct of %d, want a name, n >= 1 and 0 <= correct <= n", question, correct[row], samples[row])
		}
		if !known[[2]string{question, ""}] {
			questions = append(questions, question)
		}
		if !known[[2]string{"", setting}] {
			set.Settings = append(set.Settings, setting)
		}
		rows[[2]string{question, setting}], known[[2]string{question, ""}], known[[2]string{"", setting}] = row, true, true
	}
	for _, question := range questions {
		var n, c []int
		for _, setting := range set.Settings {
			row, found := rows[[2]string{question, setting}]
			if !found {
				return Set{}, t.Errorf(slices.Index(names, question), "question %q has no row for the setting %q", question, setting)
			}
			n, c = append(n, samples[row]), append(c, correct[row])
		}
		set.Samples, set.Correct = append(set.Samples, n), append(set.Correct, c)
	}
	return set, nil
}

// settingOf spells numbers one way, so that 0,20 and 0.2 are one temperature.
func settingOf(t *table.Table, row int) string {
	var parts []string
	for column, name := range t.Header {
		if slices.Contains([]string{"question", "n", "correct", "split", ""}, strings.ToLower(strings.TrimSpace(name))) {
			continue
		}
		part := t.Cell(row, column)
		if number, err := t.Float(row, column); err == nil {
			part = strconv.FormatFloat(number, 'g', -1, 64)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

// Generate imitates two models at three temperatures. Each model finds its own
// questions hard, and heat helps on hard questions and hurts on easy ones.
func Generate(rng *rand.Rand) Set {
	const questions, samples = 300, 128
	temperatures := []float64{0.2, 0.8, 1.4}
	var set Set
	for _, model := range []string{"A", "B"} {
		for _, temperature := range temperatures {
			set.Settings = append(set.Settings, fmt.Sprint(model, " ", temperature))
		}
	}
	for range questions {
		var correct []int
		ease := 2*rng.NormFloat64() - 3
		for range 2 {
			own := ease + 2*rng.NormFloat64()
			for _, temperature := range temperatures {
				chance := 1 / (1 + math.Exp(0.8*temperature*temperature-own/(0.4+0.6*temperature)))
				correct = append(correct, int(distuv.Binomial{N: samples, P: chance, Src: rng}.Rand()))
			}
		}
		set.Samples, set.Correct = append(set.Samples, slices.Repeat([]int{samples}, len(correct))), append(set.Correct, correct)
	}
	return set
}
