package numeric

import (
	"math"
	"testing"
)

func TestLogAdd(t *testing.T) {
	never := math.Inf(-1)
	for _, c := range [][3]float64{{math.Log(2), math.Log(3), math.Log(5)}, {-1000, -1000, math.Ln2 - 1000}, {never, 3, 3}, {never, never, never}} {
		if got := LogAdd(c[0], c[1]); got != c[2] && !(math.Abs(got-c[2]) < 1e-12) {
			t.Errorf("LogAdd(%v, %v) = %v, want %v", c[0], c[1], got, c[2])
		}
	}
}
