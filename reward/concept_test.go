package reward

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/testenv"
)

func TestConceptsOnDigits(t *testing.T) {
	slow(t)
	pixels, digits := readDigits(t)
	mean := make([]float64, 64)
	for i := 0; i < len(pixels); i += 3 {
		floats.AddScaled(mean, 1.0/599, pixels[i])
	}
	var splits [3][]Sample
	var members [3][][]int
	for _, row := range pixels {
		floats.Sub(row, mean)
	}
	for i := range pixels {
		var rows []int
		for token := range 8 {
			rows = append(rows, (i/3+19*token*(token+1)/2)%599*3+i%3)
		}
		splits[i%3], members[i%3] = append(splits[i%3], Sample{Vectors: []mat.Matrix{dense(pick(pixels, rows))}}), append(members[i%3], rows)
	}
	reference := testenv.JSON[struct {
		Digits []map[string]struct {
			Delta, Threshold float64
			F1               float64 `json:"test_f1"`
		} `json:"by_digit"`
	}](t, "testdata/superactivators.json")
	means := map[Pooling]float64{}
	for digit, wants := range reference.Digits {
		for i := range pixels {
			sample := &splits[i%3][i/3]
			sample.InConcept = nil
			for _, row := range members[i%3][i/3] {
				sample.InConcept = append(sample.InConcept, digits[row] == digit)
			}
		}
		for pooling := range LastToken + 1 {
			d, want := must(NewConceptDetector(t.Context(), splits[0], splits[1], &ConceptOptions{Pooling: pooling})), wants[pooling.String()]
			var hits, claims float64
			for _, sample := range splits[2] {
				found, _, err := d.Detect(sample)
				positive := slices.Contains(sample.InConcept, true)
				hits, claims = hits+indicator(must(found, err) && positive), claims+indicator(found)+indicator(positive)
			}
			near(t, "the tail", d.Tail, want.Delta, 0)
			near(t, "the threshold", d.Threshold, want.Threshold, 1e-10)
			near(t, "the test F1", 2*hits/claims, want.F1, 1e-12)
			means[pooling] += hits / claims / 5
		}
	}
	t.Log(means)
}

func TestConceptFromActivations(t *testing.T) {
	nan := math.NaN()
	samples := []Sample{
		{Activations: [][]float64{{0, 0, 0}, {1, 8, nan}}, Padding: []bool{false, false, true}, Positive: true},
		{Activations: [][]float64{{0, 0, 0}, {2, 3, 9}}, Positive: true},
		{Activations: [][]float64{{0}, {4}}},
	}
	// Layer 1 has the in-concept tokens 1, 2, 3, 8 and 9. Tails of 0.3 and 0.4 tie.
	want := &ConceptDetector{Layer: 1, Threshold: 7, Tail: 0.3, F1: 1}
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}} {
		d := must(NewConceptDetector(t.Context(), nil, pick(samples, order), &ConceptOptions{Tails: []float64{0.4, 0.9, 0.3, 0.1}}))
		d.Threshold = round12(d.Threshold)
		same(t, "the detector", d, want)
	}
	found, tokens, err := want.Detect(Sample{Activations: [][]float64{nil, {99, 7, 1, 8}}, Padding: []bool{true, false, false, false}})
	if !found || !slices.Equal(tokens, []int{1, 3}) || err != nil {
		t.Errorf("got %t, %v, %v", found, tokens, err)
	}
}

func TestConceptFromVectors(t *testing.T) {
	samples := []Sample{
		{Vectors: []mat.Matrix{dense([][]float64{{math.Inf(1), 0}, {4, 3}, {0, 0}})}, Padding: []bool{true, false, false}, InConcept: []bool{true, true, false}},
		{Vectors: []mat.Matrix{dense([][]float64{{0, 6}})}},
	}
	want := &ConceptDetector{Concept: []float64{4, 0}, Threshold: 0.8, Tail: 0.02, F1: 1}
	same(t, "the detector", must(NewConceptDetector(t.Context(), samples, samples, nil)), want)
	same(t, "that of a given concept", must(NewConceptDetector(t.Context(), nil, samples, &ConceptOptions{Concepts: [][]float64{{4, 0}}})), want)
}
