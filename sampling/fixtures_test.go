package sampling

import (
	"encoding/csv"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 8)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantNear(t testing.TB, what string, got, want, tolerance float64) {
	t.Helper()
	if got != want && !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.10g, want %.10g ± %.2g", what, got, want, tolerance)
	}
}

func wantError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want %v with %q", err, kind, text)
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("takes about a second")
	}
}

// readRows returns a real data file without its header.
func readRows(t testing.TB, name string) [][]string {
	t.Helper()
	return must(csv.NewReader(strings.NewReader(string(testenv.Read(t, testenv.Data(t, "sampling", name))))).ReadAll())[1:]
}

func atoi(text string) int { return must(strconv.Atoi(text)) }

// readDigits returns rows of 64 pixels and a label, with every fifth held out.
func readDigits(t *testing.T) (train, test [][]int) {
	for i, row := range readRows(t, "digits.csv") {
		values := make([]int, len(row))
		for j, cell := range row {
			values[j] = atoi(cell)
		}
		if i%5 == 0 {
			test = append(test, values)
		} else {
			train = append(train, values)
		}
	}
	return train, test
}

// wantRefused requires one of the errors for a bad argument.
func wantRefused(t testing.TB, err error, text string) {
	t.Helper()
	for _, kind := range []error{quoin.ErrShape, quoin.ErrNotFinite, quoin.ErrTooLarge} {
		if errors.Is(err, kind) {
			wantError(t, err, kind, text)
			return
		}
	}
	wantError(t, err, quoin.ErrOutOfRange, text)
}
