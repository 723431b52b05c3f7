package bench

import (
	"math/rand/v2"
	"runtime"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// Normals returns n standard normal values.
func Normals[T linalg.Float](rng *rand.Rand, n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(rng.NormFloat64())
	}
	return values
}

// PeakFlops measures the float32 operations a second of all cores together.
func (r *Run) PeakFlops() float64 {
	const rounds = 4_000_000
	cores := runtime.GOMAXPROCS(0)
	seconds, _ := r.Time(func() error {
		parallel.Do(cores, cores, func(_, _ int) { linalg.Spin[float32](rounds) })
		return nil
	})
	return float64(cores) * rounds * linalg.Spin[float32](1) / seconds
}

// Bandwidth measures the bytes a second that all cores together read from the arrays.
func (r *Run) Bandwidth(arrays ...[]float32) float64 {
	const parts = 16
	seconds, _ := r.Time(func() error {
		parallel.Do(0, parts, func(_, part int) {
			for _, a := range arrays {
				linalg.Sum(a[part*len(a)/parts : (part+1)*len(a)/parts])
			}
		})
		return nil
	})
	var bytes float64
	for _, a := range arrays {
		bytes += 4 * float64(len(a))
	}
	return bytes / seconds
}
