package bed

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

const maxCandidates = 1 << 20

// A space is where designs come from: a list, a box, or anywhere.
type space struct {
	designDim    int
	candidates   []float64
	lower, upper []float64
}

func newSpace(m *Model) (space, error) {
	s := space{designDim: cmp.Or(m.DesignDim, len(m.Lower))}
	if len(m.Lower)+len(m.Upper) > 0 {
		s.lower, s.upper = slices.Clone(m.Lower), append([]float64{}, m.Upper...)
	}
	if m.Candidates != nil {
		var err error
		if s.candidates, err = flatten("Candidates", m.Candidates, s.designDim, maxCandidates); err != nil {
			return s, err
		}
		_, s.designDim = m.Candidates.Dims()
	}
	s.designDim = cmp.Or(s.designDim, 1)
	return s, s.check()
}

func (s *space) check() error {
	if err := size("DesignDim", s.designDim, 1, maxDim); err != nil {
		return err
	}
	if s.upper != nil {
		if err := checkBox("Lower", "Upper", s.lower, s.upper, s.designDim); err != nil {
			return err
		}
	}
	for design := range slices.Chunk(s.candidates, s.designDim) {
		if err := s.checkDesign(design); err != nil {
			return err
		}
	}
	return nil
}

func checkBox(lowerName, upperName string, lower, upper []float64, dim int) error {
	if err := cmp.Or(vector(lowerName, lower, dim), vector(upperName, upper, dim)); err != nil {
		return err
	}
	for k, low := range lower {
		if width := upper[k] - low; width <= 0 || math.IsInf(width, 0) {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "%s[%d] is %v and %s[%d] is %v, want a positive, finite gap", lowerName, k, low, upperName, k, upper[k])
		}
	}
	return nil
}

// checkDesign accepts any design in the box, whether or not it is a candidate.
func (s *space) checkDesign(design []float64) error {
	if err := vector("design", design, s.designDim); err != nil {
		return err
	}
	for k, low := range s.lower {
		if design[k] < low || design[k] > s.upper[k] {
			return check.Within(pkg, fmt.Sprintf("design[%d]", k), design[k], low, s.upper[k])
		}
	}
	return nil
}

func (s *space) candidateCount() int { return len(s.candidates) / s.designDim }

func (s *space) candidate(i int) []float64 { return row(s.candidates, i, s.designDim) }

// random draws a design uniformly, or from N(0, I) where there are no bounds.
func (s *space) random(design []float64, rng *rand.Rand) {
	if s.candidates != nil {
		copy(design, s.candidate(rng.IntN(s.candidateCount())))
		return
	}
	for k := range design {
		if s.lower == nil {
			design[k] = rng.NormFloat64()
		} else {
			design[k] = s.clamp(k, s.lower[k]+(s.upper[k]-s.lower[k])*rng.Float64())
		}
	}
}

// squash maps any z to coordinate k of a design, and gives the map's slope.
func (s *space) squash(k int, z float64) (x, slope float64) {
	if s.lower == nil {
		return z, 1
	}
	share, width := numeric.Sigmoid(z), s.upper[k]-s.lower[k]
	return s.clamp(k, s.lower[k]+width*share), width * share * (1 - share)
}

// squashAll maps free coordinates to any number of designs.
func (s *space) squashAll(free []float64) []float64 {
	designs := make([]float64, len(free))
	for i, z := range free {
		designs[i], _ = s.squash(i%s.designDim, z)
	}
	return designs
}

// clamp keeps coordinate k in the box. Coordinates past the design have no bounds.
func (s *space) clamp(k int, x float64) float64 {
	if k >= len(s.lower) {
		return x
	}
	return min(max(x, s.lower[k]), s.upper[k])
}
