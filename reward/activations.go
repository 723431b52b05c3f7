package reward

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

func (s *Sample) layers() int { return len(s.Vectors) + len(s.Activations) }

func (s *Sample) isReal(token int) bool { return s.Padding == nil || !s.Padding[token] }

func (s *Sample) inConcept(token int) bool {
	if s.InConcept == nil {
		return s.Positive
	}
	return s.InConcept[token]
}

// checkMarks checks the masks of a sample that has so many tokens.
func (s *Sample) checkMarks(tokens int) error {
	switch {
	case s.Padding != nil && len(s.Padding) != tokens:
		return check.Len(pkg, "Padding", len(s.Padding), tokens)
	case s.InConcept != nil && len(s.InConcept) != tokens:
		return check.Len(pkg, "InConcept", len(s.InConcept), tokens)
	case tokens == 0 || s.Padding != nil && !slices.Contains(s.Padding, false):
		return check.Errorf(pkg, quoin.ErrShape, "the sample has no tokens")
	case s.Positive && s.InConcept != nil && !slices.Contains(s.InConcept, true):
		return check.Errorf(pkg, quoin.ErrOutOfRange, "the sample is Positive, but no token is InConcept")
	}
	return nil
}

// vectors returns a layer's tokens. Padding may hold anything.
func (s *Sample) vectors(layer int) (vectors linalg.Matrix[float64], err error) {
	if layer >= len(s.Vectors) || len(s.Activations) > 0 {
		return vectors, check.Errorf(pkg, quoin.ErrShape, "the sample needs Vectors for layer %d, and no Activations", layer)
	}
	tokens, _, err := shape("Vectors", s.Vectors[layer], 1<<28)
	if err := cmp.Or(err, s.checkMarks(tokens)); err != nil {
		return vectors, err
	}
	vectors = view(s.Vectors[layer])
	for i := 0; i < tokens && err == nil; i++ {
		if row := vectors.Row(i); s.isReal(i) && !(linalg.Dot(row, row) <= maxMagnitude) {
			err = checkRow("Vectors", i, row, bounded)
		}
	}
	return vectors, err
}

// An activationReader holds the real tokens of the last sample that it read.
type activationReader struct {
	layer       int
	direction   []float64 // of unit length, or zero; nil for ready-made activations
	tokens      []int
	activations []float64
}

// newReader also checks the detector, whose fields anyone may have set.
func (d *ConceptDetector) newReader() (*activationReader, error) {
	if err := check.NotNil(pkg, "the detector", d); err != nil {
		return nil, err
	}
	r := &activationReader{layer: d.Layer, direction: slices.Clone(d.Concept)}
	if length := floats.Norm(d.Concept, 2); length > 0 {
		for j := range r.direction {
			r.direction[j] /= length
		}
	}
	return r, cmp.Or(
		check.Within(pkg, "Pooling", d.Pooling, SuperActivator, LastToken), check.NonNegative(pkg, "Layer", d.Layer),
		check.Each(pkg, "Concept", d.Concept, check.Finite), check.Finite(pkg, "Threshold", d.Threshold),
		check.Within(pkg, "Tail", d.Tail, 0, 1), check.Within(pkg, "F1", d.F1, 0, 1),
	)
}

func (r *activationReader) read(s *Sample) error {
	if r.tokens, r.activations = r.tokens[:0], r.activations[:0]; r.direction == nil {
		return r.readReadyMade(s)
	}
	vectors, err := s.vectors(r.layer)
	if err := cmp.Or(err, check.Len(pkg, "a token", vectors.Cols, len(r.direction))); err != nil {
		return err
	}
	for i := range vectors.Rows {
		if row := vectors.Row(i); s.isReal(i) {
			cosine := 0.0
			if squares := linalg.Dot(row, row); squares > 0 {
				cosine = linalg.Dot(row, r.direction) / math.Sqrt(squares)
			}
			r.tokens, r.activations = append(r.tokens, i), append(r.activations, cosine)
		}
	}
	return nil
}

func (r *activationReader) readReadyMade(s *Sample) error {
	if r.layer >= len(s.Activations) || len(s.Vectors) > 0 {
		return check.Errorf(pkg, quoin.ErrShape, "the sample needs Activations for layer %d, and no Vectors", r.layer)
	}
	if err := s.checkMarks(len(s.Activations[r.layer])); err != nil {
		return err
	}
	for i, activation := range s.Activations[r.layer] {
		if !s.isReal(i) {
			continue
		}
		if !(math.Abs(activation) <= maxMagnitude) {
			return bounded(pkg, fmt.Sprintf("Activations[%d][%d]", r.layer, i), activation)
		}
		r.tokens, r.activations = append(r.tokens, i), append(r.activations, activation)
	}
	return nil
}
