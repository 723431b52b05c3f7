package pricing_test

import (
	"encoding/csv"
	"math"
	"os"
	"strconv"
	"testing"

	"github.com/quoin/quoin/internal/testenv"
)

// must stops the test at an error that it does not expect.
func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func failure[T any](_ T, err error) error { return err }

type reporter interface {
	Helper()
	Errorf(string, ...any)
}

func near(t reporter, what string, got, want, tolerance float64) {
	t.Helper()
	if got != want && !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %v, want %v ± %.2g", what, got, want, tolerance)
	}
}

// realRows returns the rows of a real data set, without its header.
func realRows(t *testing.T, name string) [][]string {
	t.Helper()
	file := must(os.Open(testenv.Data(t, "pricing", name)))
	rows := must(csv.NewReader(file).ReadAll())
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	return rows[1:]
}

func parse(cell string) float64 { return must(strconv.ParseFloat(cell, 64)) }

// evenly returns k/n for k = 1, …, n.
func evenly(n int) []float64 {
	values := make([]float64, n)
	for k := range values {
		values[k] = float64(k+1) / float64(n)
	}
	return values
}
