package sampling

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const (
	scheduleLevels = 1000
	maxLevels      = 1 << 16
)

// A NoiseGrid is the schedule that a diffusion model was trained with, and the
// levels of it that a sampler visits. At a level with signal share ā,
//
//	x = √ā·x₀ + √(1 − ā)·ε.
//
// The zero value takes 50 steps through the linear schedule, whose β runs from
// 1e-4 to 0.02 over 1,000 levels. Its method only reads it.
type NoiseGrid struct {
	// Cosine selects the cosine schedule of Nichol and Dhariwal, over 1,000 levels.
	Cosine bool

	// AlphaBar is a schedule of your own: ā by level, falling strictly within
	// [0, 1), for at most 65,536 levels.
	AlphaBar []float64

	// Steps is how many evenly spaced levels to visit, from the noisiest. 0 means
	// 50, or all of a shorter schedule. Levels lists them instead, falling.
	Steps  int
	Levels []int
}

// Resolve returns the level of each step and its ā, noisiest first.
func (g NoiseGrid) Resolve() (levels []int, alphaBar []float64, err error) {
	schedule, err := g.schedule()
	if err != nil {
		return nil, nil, err
	}
	if levels = slices.Clone(g.Levels); levels == nil {
		steps := cmp.Or(g.Steps, min(50, len(schedule)))
		if err := check.Within(pkg, "Steps", steps, 1, len(schedule)); err != nil {
			return nil, nil, err
		}
		for i := range steps {
			levels = append(levels, int(math.Round(float64(len(schedule))*float64(steps-i)/float64(steps)))-1)
		}
	} else if g.Steps != 0 || len(levels) == 0 {
		return nil, nil, check.Errorf(pkg, quoin.ErrShape, "the grid has %d Levels and Steps is %d, want exactly one of them", len(levels), g.Steps)
	}
	above := len(schedule)
	for i, level := range levels {
		if level < 0 || level >= above {
			return nil, nil, check.Within(pkg, fmt.Sprintf("Levels[%d]", i), level, 0, above-1)
		}
		alphaBar, above = append(alphaBar, schedule[level]), level
	}
	return levels, alphaBar, nil
}

func (g NoiseGrid) schedule() ([]float64, error) {
	if g.AlphaBar != nil {
		if g.Cosine {
			return nil, check.Errorf(pkg, quoin.ErrShape, "the grid has both Cosine and AlphaBar, want one of them")
		}
		return g.AlphaBar, checkSchedule(g.AlphaBar)
	}
	signal := func(level int) float64 {
		return math.Pow(math.Cos((float64(level)/scheduleLevels+0.008)/1.008*math.Pi/2), 2)
	}
	schedule, product := make([]float64, scheduleLevels), 1.0
	for level := range schedule {
		beta := 1e-4 + (0.02-1e-4)*float64(level)/(scheduleLevels-1)
		if g.Cosine {
			beta = min(1-signal(level+1)/signal(level), 0.999)
		}
		product *= 1 - beta
		schedule[level] = product
	}
	return schedule, nil
}

func checkSchedule(alphaBar []float64) error {
	above := 1.0
	for level, share := range alphaBar {
		if !(share >= 0 && share < above) {
			return cmp.Or(check.Each(pkg, "AlphaBar", alphaBar, check.Finite),
				check.Errorf(pkg, quoin.ErrOutOfRange, "AlphaBar[%d] is %v, want in [0, %v)", level, share, above))
		}
		above = share
	}
	return cmp.Or(check.NotEmpty(pkg, "AlphaBar", len(alphaBar)), check.Limit(pkg, "AlphaBar", maxLevels, len(alphaBar)))
}
