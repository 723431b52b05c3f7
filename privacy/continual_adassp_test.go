package privacy

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
)

func TestContinualAdaSSPHasThePublishedConstants(t *testing.T) {
	for epsilon, want := range map[float64]float64{0.3: 180271.6, 1: 54081.5, 4: 13520.4} {
		c := must(NewContinualAdaSSP(Budget{epsilon, 1e-6}, unitBounds(5), 1503, nil)).hidden()
		wantWithin(t, "U", c.ridgeBound, want, 0.06)
		wantRelative(t, "beta", c.test.noiseScale, 4*math.Sqrt(32*11*math.Log(3e6))/(epsilon/3), 1e-12)
	}
}

func TestContinualAdaSSPHasThePublishedNoise(t *testing.T) {
	const dim, levels = 60, 11 // 1024 steps have 11 levels, not 10
	var gram, cross []float64
	for seed := range 30 {
		c := must(NewContinualAdaSSP(usual, unitBounds(dim), 1024, &ContinualAdaSSPOptions{InsecureSrc: seeded(seed)}))
		for range 3 {
			ok(c.Add(make([]float64, dim), 0))
		}
		gram, cross = append(gram, c.hidden().gram.total...), append(cross, c.hidden().cross.total...)
	}
	twoNodes := math.Sqrt(2 * 8 * levels * math.Log(3.75e6) * 9)
	wantNoise(t, "the Gram matrix", gram, twoNodes)
	wantNoise(t, "the cross moments", cross, twoNodes)
}

func TestLaplaceNoise(t *testing.T) {
	const n = 100_000
	s, sizes, sum := newSampler(seeded(1)), make([]float64, n), 0.0
	for i := range sizes {
		x := s.laplace(3)
		sizes[i], sum = math.Abs(x), sum+x
	}
	mean, deviation := stat.MeanStdDev(sizes, nil)
	wantWithin(t, "the mean", sum/n, 0, 6*math.Sqrt(18.0/n))
	wantRelative(t, "the mean size", mean, 3, 6/math.Sqrt(n))
	wantRelative(t, "the deviation of the size", deviation, 3, 6*math.Sqrt(2.0/n))
}

func TestEigenvalueTestHasThePublishedNoise(t *testing.T) {
	const n = 2000
	src, noise, size, passed := seeded(1), newSampler(seeded(2)), 0.0, 0.0
	for range n {
		test := must(NewContinualAdaSSP(usual, unitBounds(1), 2, &ContinualAdaSSPOptions{InsecureSrc: src})).hidden().test
		size += math.Abs(test.offset) / test.noiseScale / n
		test.offset = 2*test.noiseScale - test.threshold
		ok(test.observe(noise, 1, []float64{0}))
		passed += float64(1-test.passesLeft) / n
	}
	wantWithin(t, "the size of the threshold's noise", size, 1, 6/math.Sqrt(n))
	p := math.Exp(-1) / 2
	wantWithin(t, "the rate of passes by noise alone", passed, p, 6*math.Sqrt(p*(1-p)/n))
}

func TestEigenvalueTestStopsAfterItsPasses(t *testing.T) {
	test, noise := eigenvalueTest{gram: []float64{0}, passesLeft: 3, threshold: 4}, newSampler(seeded(1))
	var floors []float64
	for step := range int64(40) {
		ok(test.observe(noise, step+1, []float64{1}))
		floors = append(floors, test.floor)
	}
	wantVector(t, "the floors", []float64{floors[2], floors[3], floors[6], floors[7], floors[15], floors[39]}, []float64{0, 4, 4, 8, 16, 16}, 0)
}

func TestContinualAdaSSPLearnsAndEnds(t *testing.T) {
	const n = 30_000
	x, y := linearData(n, 0.7, 0.5, -0.3)
	c := must(NewContinualAdaSSP(Budget{8, 1e-6}, unitBounds(2), n, &ContinualAdaSSPOptions{RidgeScale: new(0.0), InsecureSrc: seeded(1)}))
	wantVector(t, "theta before step 1", must(c.Fit()).Coefficients, []float64{0, 0}, 0)
	wantError(t, "NaN", c.Add([]float64{0, math.NaN()}, 0), quoin.ErrNotFinite)
	wantError(t, "a short row", c.Add([]float64{0}, 0), quoin.ErrShape)
	for i := range n {
		ok(c.Add(x.RawRowView(i), y[i]))
	}
	wantError(t, "a step past the horizon", c.Add([]float64{0, 0}, 0), quoin.ErrOutOfRange)
	model := must(c.Fit())
	wantVector(t, "theta", model.Coefficients, []float64{0.5, -0.3}, 0.06)
	wantVector(t, "theta, asked again", must(c.Fit()).Coefficients, model.Coefficients, 0)
	wantError(t, "a budget that its noise misses", errorOf(NewContinualAdaSSP(Budget{60, 1e-6}, unitBounds(2), n, nil)), quoin.ErrOutOfRange)
}

// The documented limit holds even on rows that carry no signal at all.
func TestNoiseUsesUpThePassesEarly(t *testing.T) {
	steps := make([]float64, 51)
	for seed := range steps {
		c := must(NewContinualAdaSSP(usual, unitBounds(1), 10_000, &ContinualAdaSSPOptions{InsecureSrc: seeded(seed)}))
		for ; c.hidden().test.passesLeft > 0 && steps[seed] < 1000; steps[seed]++ {
			ok(c.Add([]float64{0}, 0))
		}
	}
	t.Logf("the passes last a median of %v steps", median(steps))
	wantWithin(t, "the median step of the last pass", median(steps), 35, 15)
}
