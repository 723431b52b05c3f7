package privacy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"
)

func TestReplicableMeanOfAFairCoin(t *testing.T) {
	const n, width = 20_000, 0.05
	trials, coin, flips := effort(1200), distuv.Binomial{N: n, P: 0.5, Src: seeded(0)}, make([]float64, n)
	disagreed, far, bound := 0.0, 0.0, 0.0
	for seed := range trials {
		estimate := func() *Replica[float64] {
			clear(flips)
			for i := range int(coin.Rand()) {
				flips[i] = 1
			}
			return must(ReplicableMean(flips, width, seeded(seed+1)))
		}
		first, second := estimate(), estimate()
		if first.Value != second.Value {
			disagreed++
		}
		if math.Abs(first.Value-0.5) > first.ErrorBound {
			far++
		}
		bound = first.Disagreement
	}
	t.Logf("disagreement %.3f", disagreed/float64(trials))
	want := 1 / (width * math.Sqrt(math.Pi*n))
	wantWithin(t, "the disagreement", disagreed/float64(trials), want, 4*math.Sqrt(want*(1-want)/float64(trials)))
	wantWithin(t, "the rate of errors past the bound", far/float64(trials), 0, 0.05)
	wantWithin(t, "the bound on the disagreement", bound, 0.1, 1e-12)
	wantWithin(t, "the size for that bound", float64(must(ReplicableMeanSize(width, 0.1))), n, 0)
}

func TestReplicableMeanIsUnbiasedAndInRange(t *testing.T) {
	const trials = 4000
	src, errs := seeded(1), make([]float64, trials)
	for i := range errs { // one source, so each query has its own offset
		errs[i] = must(ReplicableMean([]float64{0.2, 0.4}, 0.1, src)).Value - 0.3
		if low, high := must(ReplicableMean([]float64{0}, 1, src)).Value, must(ReplicableMean([]float64{1}, 1, src)).Value; low < 0 || high > 1 {
			t.Fatalf("the means are %v and %v", low, high)
		}
	}
	wantNoise(t, "rounding", errs, 0.1/math.Sqrt(12))
}

func TestReplicableChoiceFollowsTheGibbsLaw(t *testing.T) {
	const trials = 20_000
	rates, src := []float64{0.3, 0.2, 0.25, 0.2}, seeded(1)
	observed, expected, total := make([]float64, 4), make([]float64, 4), 0.0
	for range trials {
		observed[must(ReplicableChoice(rates, 10, 0.05, src)).Value]++
	}
	for _, rate := range rates {
		total += math.Exp(-rate / 0.05)
	}
	for h, rate := range rates {
		expected[h] = trials * math.Exp(-rate/0.05) / total
	}
	wantFit(t, "choices", observed, expected)

	choice := must(ReplicableChoice(rates, 1e6, 0.05, nil))
	wantRelative(t, "Disagreement", choice.Disagreement, math.Sqrt(math.Log(8)/1e6)/0.05, 1e-12)
	wantRelative(t, "ErrorBound", choice.ErrorBound, 0.05*math.Log(4)+math.Sqrt(2*math.Log(8)/1e6), 1e-12)
	if best := must(ReplicableChoice(rates, 10, 0, nil)); best.Value != 1 || best.Disagreement != 1 {
		t.Errorf("at temperature 0 the choice is %+v", best)
	}
}

// labeledData has ties, and labels that both of its columns predict in part.
func labeledData(rows int) (x *mat.Dense, labels []bool, grid [][]float64) {
	rng, x, labels := seeded(rows), mat.NewDense(rows, 2, nil), make([]bool, rows)
	x.Apply(func(_, _ int, _ float64) float64 { return float64(rng.IntN(10)) }, x)
	for i := range labels {
		labels[i] = x.At(i, 0)-x.At(i, 1)+rng.NormFloat64() > 0
	}
	return x, labels, [][]float64{{2, 4, 4, 4.5, 7}, {-1, 3, 5, 9}}
}

func reversed(x *mat.Dense, labels []bool) (*mat.Dense, []bool) {
	out, labels := mat.DenseCopyOf(x), slices.Clone(labels)
	slices.Reverse(labels)
	for i := range labels {
		out.SetRow(i, x.RawRowView(len(labels)-1-i))
	}
	return out, labels
}

func TestReplicableStumpIsAChoiceAmongAllStumps(t *testing.T) {
	x, labels, grid := labeledData(200)
	var stumps []Stump
	var rates []float64
	for j, thresholds := range grid {
		for _, threshold := range thresholds {
			for _, above := range []bool{true, false} {
				stump, wrong := Stump{j, threshold, above}, 0.0
				for i, label := range labels {
					if stump.Classify(x.RawRowView(i)) != label {
						wrong++
					}
				}
				stumps, rates = append(stumps, stump), append(rates, wrong/200)
			}
		}
	}
	backX, backLabels := reversed(x, labels)
	for seed := range 200 {
		temperature := float64(seed%4) / 10
		want := stumps[must(ReplicableChoice(rates, 200, temperature, seeded(seed))).Value]
		got, back := must(ReplicableStump(x, labels, grid, temperature, seeded(seed))), must(ReplicableStump(backX, backLabels, grid, temperature, seeded(seed)))
		if got.Value != want || *back != *got {
			t.Fatalf("seed %d: %v, and %v in reverse, want %v", seed, got.Value, back.Value, want)
		}
	}
}

func TestReplicableMeanIgnoresOrder(t *testing.T) {
	rng, values := seeded(1), make([]float64, 10_000)
	for i := range values {
		values[i] = rng.Float64()
	}
	want := must(ReplicableMean(values, 1e-12, seeded(2))).Value
	for i := range 20 {
		rng.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		wantWithin(t, fmt.Sprint("the mean after shuffle ", i), must(ReplicableMean(values, 1e-12, seeded(2))).Value, want, 0)
	}
}

func stumpLearner(grid [][]float64, temperature float64) Learner {
	return func(x mat.Matrix, labels []bool, src rand.Source) (func([]float64) bool, error) {
		stump, err := ReplicableStump(x, labels, grid, temperature, src)
		if err != nil {
			return nil, err
		}
		return stump.Value.Classify, nil
	}
}

func TestCountBelowIsBinarySearch(t *testing.T) {
	var sorted []float64
	for size := range 40 {
		for x := -1.0; x < 22; x += 0.5 {
			if want, _ := slices.BinarySearch(sorted, x); countBelow(sorted, x) != want {
				t.Fatalf("%v in %v: %d, want %d", x, sorted, countBelow(sorted, x), want)
			}
		}
		sorted = append(sorted, float64(size/2))
	}
}
