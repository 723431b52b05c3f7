package numeric

import (
	"slices"
	"testing"
)

func TestRanks(t *testing.T) {
	got, want := Ranks([]float64{3, -1, 3, 7, 0, 3}), []float64{4, 1, 4, 6, 2, 4}
	if !slices.Equal(got, want) || len(Ranks(nil)) != 0 {
		t.Errorf("Ranks = %v, want %v", got, want)
	}
}
