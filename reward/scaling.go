package reward

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/exp/stats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// Scaling is how a [Novelty] normalizes its inputs. After it, no coordinate may
// be over 1e6 in size.
type Scaling int

// The scalings. The first two subtract the sample's mean, and leave a constant sample's scale at 1.
const (
	SharedScale   Scaling = iota // divide by the root of the mean variance, which keeps distances in proportion
	PerCoordinate                // divide each by its own standard deviation, and clip to ±5
	Unscaled
)

// String returns the name of s.
func (s Scaling) String() string {
	return option.Name(s, "shared_scale", "per_coordinate", "unscaled")
}

const (
	maxScaledInput = 1e6
	clipLevel      = 5
)

type normalizer struct {
	mean, gain []float64
	clip       bool
}

func newNormalizer(ctx context.Context, sample linalg.Matrix[float64], scaling Scaling) (normalizer, error) {
	width := sample.Cols
	n := normalizer{make([]float64, width), slices.Repeat([]float64{1}, width), scaling == PerCoordinate}
	// Welford's update leaves a constant coordinate with a variance of exactly 0.
	mean, variances := make([]float64, width), make([]float64, width)
	for i := range sample.Rows {
		if err := cmp.Or(checkRow("sample", i, sample.Row(i), bounded), ctx.Err()); err != nil {
			return n, err
		}
		for j, x := range sample.Row(i) {
			step := x - mean[j]
			mean[j] += step / float64(i+1)
			variances[j] += step * (x - mean[j]) / float64(sample.Rows)
		}
	}
	if scaling == Unscaled {
		return n, n.admit(sample)
	}
	if n.mean = mean; scaling == SharedScale {
		linalg.Fill(variances, stats.Mean(variances))
	}
	for j, variance := range variances {
		if variance > 0 {
			n.gain[j] = 1 / math.Sqrt(variance)
		}
	}
	return n, nil
}

// admit checks inputs before anything is learned from them.
func (n *normalizer) admit(inputs linalg.Matrix[float64]) error {
	if err := check.Len(pkg, "an input", inputs.Cols, len(n.mean)); err != nil {
		return err
	}
	for i := range inputs.Rows {
		for j, x := range inputs.Row(i) {
			if math.Abs((x-n.mean[j])*n.gain[j]) <= maxScaledInput || n.clip && check.IsFinite(x) {
				continue
			}
			name := fmt.Sprintf("input[%d,%d]", i, j)
			return cmp.Or(check.Finite(pkg, name, x),
				check.Errorf(pkg, quoin.ErrOutOfRange, "%s is %v, want at most %g in size after scaling", name, x, maxScaledInput))
		}
	}
	return nil
}

func (n *normalizer) apply(dst, input []float64) {
	for j, x := range input {
		if dst[j] = (x - n.mean[j]) * n.gain[j]; n.clip {
			dst[j] = max(-clipLevel, min(dst[j], clipLevel))
		}
	}
}
