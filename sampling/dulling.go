package sampling

import (
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/numeric"
)

// Dulling explains why one setting is often nearly as good as any mix, even when
// questions differ in the setting that suits them. All its rates are plug-in.
//
// Below, a setting's hazard on a question is −log(1 − p), and a* is the greatest
// hazard that the question has.
type Dulling struct {
	// Oracle is the pass rate when each question gets its own best setting. A
	// mix cannot reach it, since it gives a question the mean of its hazards.
	// Uniform is the rate of an even spread, and Relaxed that of
	// [Allocation.Weights].
	Oracle, Uniform, Relaxed float64

	// Active is the share of questions with 0.1 ≤ budget·a* ≤ 10. The others
	// are solved, or not, under almost any choice.
	Active float64

	// LossBound bounds the oracle's lead over the best single setting at any
	// budget. A question at a share r of its a* loses at most (1−r)·r^(r/(1−r)).
	LossBound float64

	// SettingRates holds the pass rate of each setting alone, and NearBest the
	// settings within 0.01 of the best.
	SettingRates []float64
	NearBest     []int

	// Multiplier is the factor by which the best single setting needs its budget
	// multiplied to equal the mix. It is +Inf if no budget would do.
	Multiplier quoin.Estimate

	// Efficient is the mean number of settings with a hazard of at least a*/2,
	// by decade of hardness ⌊−log₁₀ a*⌋. Questions counts each decade.
	Efficient map[int]float64
	Questions map[int]int

	// Unsolved counts the questions that no setting solved, which have no decade.
	Unsolved int
}

func (f *failure) dulling(budget int, a *Allocation) Dulling {
	settings, samples, share := len(f.hazards), float64(budget), 1/float64(f.questions)
	d := Dulling{
		Uniform: f.passRate(slices.Repeat([]float64{samples / float64(settings)}, settings)), Relaxed: f.passRate(a.Weights),
		Efficient: map[int]float64{}, Questions: map[int]int{}, Unsolved: f.questions - len(f.exponents),
	}
	for q, chosen := range f.hazards[a.Single] {
		best := 0.0
		for _, hazards := range f.hazards {
			best = max(best, hazards[q])
		}
		d.Oracle += share * passOf(-samples*best)
		if 0.1 <= samples*best && samples*best <= 10 {
			d.Active += share
		}
		if r := chosen / best; r < 1 {
			d.LossBound += share * (1 - r) * math.Pow(r, r/(1-r))
		}
		decade := int(math.Floor(-math.Log10(best)))
		d.Questions[decade]++
		for _, hazards := range f.hazards {
			if hazards[q] >= best/2 {
				d.Efficient[decade]++
			}
		}
	}
	for decade, count := range d.Questions {
		d.Efficient[decade] /= float64(count)
	}

	for j := range settings {
		d.SettingRates = append(d.SettingRates, f.passRate(allIn(j, settings, samples)))
	}
	for j, rate := range d.SettingRates {
		if rate >= d.SettingRates[a.Single]-0.01 {
			d.NearBest = append(d.NearBest, j)
		}
	}

	const farthest = 60 // in the logarithm of the factor
	shortfall := func(logFactor float64) float64 {
		return a.PlugInRate - f.passRate(allIn(a.Single, settings, samples*math.Exp(logFactor)))
	}
	d.Multiplier = quoin.Estimate{Value: math.Inf(1), Defined: true}
	if shortfall(farthest) <= 0 {
		d.Multiplier.Value = math.Exp(numeric.Crossing(shortfall, 0, farthest, 1e-9))
	}
	return d
}
