package transport

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// A sum adds with Neumaier's compensation.
type sum struct{ high, low float64 }

func (s *sum) add(x float64) {
	next := s.high + x
	if math.Abs(s.high) >= math.Abs(x) {
		s.low += s.high - next + x
	} else {
		s.low += x - next + s.high
	}
	s.high = next
}

// addProduct adds mass·value, which is 0 for no mass even at an infinite value.
func (s *sum) addProduct(mass, value float64) {
	if mass != 0 {
		s.add(mass * value)
	}
}

func (s *sum) value() float64 {
	if math.IsInf(s.high, 0) {
		return s.high
	}
	return s.high + s.low
}

func total(xs []float64) float64 {
	var s sum
	for _, x := range xs {
		s.add(x)
	}
	return s.value()
}

func weightedTotal(masses, values []float64) float64 {
	var s sum
	for i, mass := range masses {
		s.addProduct(mass, values[i])
	}
	return s.value()
}

func filled(n int, value float64) []float64 {
	xs := make([]float64, n)
	linalg.Fill(xs, value)
	return xs
}
