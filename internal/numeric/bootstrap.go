package numeric

import (
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"golang.org/x/exp/stats"

	"github.com/quoin/quoin/internal/parallel"
)

// A Bootstrap draws clusters with replacement. A draw depends only on Seed, its
// number and the number of clusters, so statistics from separate runs are paired.
type Bootstrap struct {
	Draws int
	Seed  parallel.Seed
	Loop  parallel.Loop
}

// Run calls use once a draw with the number of times that each cluster was
// drawn. use may not keep counts. Worker is as for [parallel.Loop.Run].
func (b Bootstrap) Run(ctx context.Context, clusters int, use func(worker, draw int, counts []float64)) error {
	// Bytes keep the scattered increments in cache. A count is about Poisson
	// with mean 1, so it passes 255 with a chance under 1e-500.
	type space struct {
		hits   []uint8
		counts []float64
	}
	spaces := make([]space, parallel.Workers(b.Loop.Workers, b.Draws))
	return b.Loop.Run(ctx, b.Draws, func(worker, draw int) error {
		if spaces[worker].hits == nil {
			spaces[worker] = space{make([]uint8, clusters), make([]float64, clusters)}
		}
		hits, counts := spaces[worker].hits, spaces[worker].counts
		var src rand.PCG
		b.Seed.Reset(&src, draw)
		for range clusters {
			cluster, _ := bits.Mul64(src.Uint64(), uint64(clusters))
			hits[cluster]++
		}
		for i, hit := range hits {
			counts[i] = float64(hit)
		}
		clear(hits)
		use(worker, draw, counts)
		return nil
	})
}

// Percentiles returns the central interval that holds a share level of the
// draws, and how many of them were dropped for not being finite. If all were,
// the interval is [0, 0].
func Percentiles(draws []float64, level float64) (lower, upper float64, dropped int) {
	kept := slices.DeleteFunc(slices.Clone(draws), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })
	if len(kept) == 0 {
		return 0, 0, len(draws)
	}
	slices.Sort(kept)
	ends := stats.Quantiles(kept, (1-level)/2, (1+level)/2)
	return ends[0], ends[1], len(draws) - len(kept)
}
