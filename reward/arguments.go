package reward

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

const pkg = "reward"

// maxMagnitude keeps squares and their sums finite.
const maxMagnitude = 1e100

func bounded(pkg, name string, x float64) error {
	return check.Within(pkg, name, x, -maxMagnitude, maxMagnitude)
}

// boundedOrFailed also accepts NaN, which stands for a score that failed.
func boundedOrFailed(pkg, name string, x float64) error {
	if math.IsNaN(x) {
		return nil
	}
	return bounded(pkg, name, x)
}

// shape returns the size of m, which must have from 1 to limit elements.
func shape(name string, m mat.Matrix, limit int64) (rows, cols int, err error) {
	if err := check.NotNil(pkg, name, m); err != nil {
		return 0, 0, err
	}
	if rows, cols = m.Dims(); min(rows, cols) < 1 {
		return 0, 0, check.NotEmpty(pkg, name, 0)
	}
	if float64(rows)*float64(cols) > float64(limit) {
		return 0, 0, check.Limit(pkg, "the size of "+name, limit, rows, cols)
	}
	return rows, cols, nil
}

// view returns the elements of m, in place if it is dense. They must not be changed.
func view(m mat.Matrix) linalg.Matrix[float64] {
	dense, ok := m.(*mat.Dense)
	if !ok {
		dense = mat.DenseCopyOf(m)
	}
	return linalg.FromDense(dense)
}

// checkedView is view for a matrix whose shape and elements are yet to be checked.
func checkedView(name string, m mat.Matrix, limit int64, rule func(pkg, name string, x float64) error) (linalg.Matrix[float64], error) {
	if _, _, err := shape(name, m, limit); err != nil {
		return linalg.Matrix[float64]{}, err
	}
	elements := view(m)
	for i := range elements.Rows {
		if err := checkRow(name, i, elements.Row(i), rule); err != nil {
			return elements, err
		}
	}
	return elements, nil
}

// checkRow applies a rule that every number up to maxMagnitude passes.
func checkRow(name string, i int, row []float64, rule func(pkg, name string, x float64) error) error {
	for j, x := range row {
		if !(math.Abs(x) <= maxMagnitude) && rule(pkg, name, x) != nil {
			return rule(pkg, fmt.Sprintf("%s[%d,%d]", name, i, j), x)
		}
	}
	return nil
}

// number gives each distinct key a number, in order of first appearance.
func number[K comparable](keys []K) (numbers []int, count int) {
	numbers = make([]int, len(keys))
	seen := map[K]int{}
	for i, key := range keys {
		if i > 0 && key == keys[i-1] { // runs are common, and need no lookup
			numbers[i] = numbers[i-1]
			continue
		}
		n, ok := seen[key]
		if !ok {
			n = len(seen)
			seen[key] = n
		}
		numbers[i] = n
	}
	return numbers, len(seen)
}

// numberSorted numbers the distinct names in sorted order, which the order of rows cannot change.
func numberSorted(names []string) (numbers []int, distinct []string) {
	numbers, count := number(names)
	first, order, place := make([]string, count), make([]int, count), make([]int, count)
	for i, n := range numbers {
		first[n], order[n] = names[i], n
	}
	slices.SortFunc(order, func(a, b int) int { return strings.Compare(first[a], first[b]) })
	distinct = make([]string, count)
	for rank, n := range order {
		place[n], distinct[rank] = rank, first[n]
	}
	for i, n := range numbers {
		numbers[i] = place[n]
	}
	return numbers, distinct
}
