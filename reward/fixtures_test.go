package reward

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 7)) }

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %.12g, want %.12g ± %g", name, got, want, tolerance)
	}
}

// matches compares an estimate with a reference value, where null is undefined.
func matches(t *testing.T, name string, got quoin.Estimate, want *float64, tolerance float64) {
	t.Helper()
	if got.Defined != (want != nil) {
		t.Errorf("%s is %v, want it defined: %t", name, got, want != nil)
	} else if want != nil {
		near(t, name, got.Value, *want, tolerance)
	}
}

func same[T any](t *testing.T, name string, got, want T) {
	t.Helper()
	if a, b := must(json.Marshal(got)), must(json.Marshal(want)); !bytes.Equal(a, b) {
		t.Errorf("%s is\n%.600s, want\n%.600s", name, a, b)
	}
}

func dense(rows [][]float64) *mat.Dense {
	return mat.NewDense(len(rows), len(rows[0]), slices.Concat(rows...))
}

func normals(rng *rand.Rand, rows, cols int) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	m.Apply(func(_, _ int, _ float64) float64 { return rng.NormFloat64() }, m)
	return m
}

func pickRows(m *mat.Dense, rows []int) *mat.Dense {
	var picked [][]float64
	for _, i := range rows {
		picked = append(picked, m.RawRowView(i))
	}
	return dense(picked)
}

func pick[T any](values []T, indices []int) (picked []T) {
	for _, i := range indices {
		picked = append(picked, values[i])
	}
	return picked
}

// failable reads reference scores, in which null is a failure.
func failable(rows ...[]*float64) *mat.Dense {
	m := mat.NewDense(len(rows), len(rows[0]), nil)
	m.Apply(func(i, j int, _ float64) float64 { return *cmp.Or(rows[i][j], new(math.NaN())) }, m)
	return m
}

func names(numbers []int) (texts []string) {
	for _, n := range numbers {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}

// readRecords returns the rows of a table of real data, without the header.
func readRecords(t *testing.T, name string) [][]string {
	return must(csv.NewReader(bytes.NewReader(testenv.Read(t, testenv.Data(t, "reward", name)))).ReadAll())[1:]
}

func readDigits(t *testing.T) (pixels [][]float64, digits []int) {
	for _, record := range readRecords(t, "digits.csv") {
		var row []float64
		for _, cell := range record[1:] {
			row = append(row, must(strconv.ParseFloat(cell, 64)))
		}
		pixels, digits = append(pixels, row), append(digits, must(strconv.Atoi(record[0])))
	}
	return pixels, digits
}

func readTrajectories(t *testing.T, name string) (all []Trajectory) {
	for line := range bytes.Lines(testenv.Read(t, testenv.Data(t, "reward", name+".jsonl"))) {
		var trajectory Trajectory
		if err := json.Unmarshal(line, &trajectory); err != nil {
			t.Fatal(err)
		}
		all = append(all, trajectory)
	}
	return all
}

// planted has four actions in each state, and labels with the given variances of level, action and interaction.
func planted(rng *rand.Rand, states, width int, level, action, interaction float64) Steps {
	distinct, actions := normals(rng, states, width), normals(rng, 4*states, width)
	var owners []int
	steps := Steps{ActionVectors: actions}
	for i := range 4 * states {
		s, a := distinct.RawRowView(i/4), actions.RawRowView(i)
		owners = append(owners, i/4)
		steps.Labels = append(steps.Labels, math.Sqrt(level)*s[0]+math.Sqrt(action)*a[0]+math.Sqrt(interaction)*s[1]*a[2]+math.Sqrt(0.2)*rng.NormFloat64())
	}
	steps.IDs, steps.StateVectors = names(owners), pickRows(distinct, owners)
	return steps
}

func untested() *LiftOptions { return &LiftOptions{Permutations: new(0), Src: seeded(1)} }

// slow skips a test that takes seconds.
func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
}
