package numeric

import (
	"testing"

	"gonum.org/v1/gonum/floats"
)

func TestProjectSimplex(t *testing.T) {
	for _, c := range []struct {
		x, want []float64
		total   float64
	}{
		{[]float64{0.2, 0.3, 0.5}, []float64{0.2, 0.3, 0.5}, 1},
		{[]float64{1, 0.1, 0.6, -3}, []float64{0.7, 0, 0.3, 0}, 1},
		{[]float64{-5, -5}, []float64{2, 2}, 4},
		{[]float64{1e40, 0}, []float64{1, 0}, 1},
		{[]float64{1, 2}, []float64{0, 0}, 0},
	} {
		if ProjectSimplex(c.x, c.total); !floats.EqualApprox(c.x, c.want, 1e-15) {
			t.Errorf("got %v, want %v", c.x, c.want)
		}
	}
}
