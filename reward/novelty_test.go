package reward

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/testenv"
)

func energiesOf(n *Novelty, x *mat.Dense) []float64 {
	energies := make([]float64, x.RawMatrix().Rows)
	return must(energies, n.Energies(energies, x))
}

// outputsOf returns the target's and the predictor's outputs for the rows of x.
func outputsOf(n *Novelty, x *mat.Dense) (targets, predictions, features *mat.Dense) {
	var rows [3][][]float64
	w := n.borrow()
	for i := range x.RawMatrix().Rows {
		residual := slices.Clone(n.residuals(w, nil, linalg.FromDense(x).RowRange(i, i+1), 0).Row(0))
		prediction := slices.Clone(n.predictor.predict(w, w.inputs.RowRange(0, 1)).Row(0))
		rows[0], rows[1] = append(rows[0], floats.SubTo(residual, prediction, residual)), append(rows[1], prediction)
		rows[2] = append(rows[2], append(slices.Clone(w.features.Data), 0))
	}
	return dense(rows[0]), dense(rows[1]), dense(rows[2])
}

// Frequencies with half the variance would give 0.7788.
func TestFourierCovariance(t *testing.T) {
	points, covariance := dense([][]float64{{0.3, 1}, {0.9, 1.8}}), 0.0
	for draw := range 40 {
		targets, _, _ := outputsOf(must(NewNovelty(t.Context(), points, &NoveltyOptions{
			Bandwidth: 1, Scaling: Unscaled, Outputs: 1024, RidgePredictor: true, Features: 1, Src: seeded(draw),
		})), points)
		covariance += mat.Dot(targets.RowView(0), targets.RowView(1)) / (40 * 1024)
	}
	near(t, "the covariance at distance 1", covariance, 0.6065, 0.015)
}

func TestNetworkGradient(t *testing.T) {
	x := normals(seeded(1), chunkRows+6, 3)
	n := must(NewNovelty(t.Context(), x, &NoveltyOptions{Src: seeded(1)}))
	p := n.predictor.(*networkPredictor)
	before := slices.Clone(p.net.Params)
	if err := n.ObserveBatch(nil, x); err != nil {
		t.Fatal(err)
	}
	copy(p.net.Params, before)
	for k := 0; k < len(before); k += len(before) / 24 {
		energy := func(step float64) float64 {
			p.net.Params[k] = before[k] + step
			return stat.Mean(energiesOf(n, x), nil)
		}
		near(t, "a derivative", p.gradient[k], (energy(1e-6)-energy(-1e-6))/2e-6, 1e-8)
		p.net.Params[k] = before[k]
	}
}

func TestRecursiveRidgeEqualsBatchRidge(t *testing.T) {
	x := normals(seeded(1), 150, 4)
	build := func() *Novelty {
		return must(NewNovelty(t.Context(), x, &NoveltyOptions{RidgePredictor: true, Features: 100, Outputs: 5, Src: seeded(2)}))
	}
	stepwise, batched, first := build(), build(), make([]float64, 150)
	for i := range 150 {
		near(t, "the energy that Observe returns", must(stepwise.Energy(x.RawRowView(i))), must(stepwise.Observe(x.RawRowView(i))), 0)
	}
	same(t, "the energies that ObserveBatch returns", must(first, batched.ObserveBatch(first, x)), energiesOf(build(), x))
	targets, _, features := outputsOf(stepwise, x)
	var gram, cross, weights, want mat.Dense
	gram.Mul(features.T(), features)
	for i := range gram.RawMatrix().Rows {
		gram.Set(i, i, gram.At(i, i)+0.01)
	}
	if cross.Mul(features.T(), targets); weights.Solve(&gram, &cross) != nil {
		t.Fatal("the reference is singular")
	}
	want.Mul(features, &weights)
	for _, n := range []*Novelty{stepwise, batched} {
		inverse := mat.NewDense(100, 100, n.predictor.(*ridgePredictor).inverse.Data)
		if _, got, _ := outputsOf(n, x); !mat.EqualApprox(got, &want, 1e-6) || !mat.Equal(inverse, inverse.T()) {
			t.Error("the predictions differ from batch ridge, or the inverse is not symmetric")
		}
	}
}

func TestRidgeSurvivesExtremeInput(t *testing.T) {
	rng := seeded(1)
	n := must(NewNovelty(t.Context(), normals(rng, 1, 2), &NoveltyOptions{RidgePredictor: true, Features: 32, Penalty: 1e-8, Scaling: Unscaled, Bandwidth: 1, Src: rng}))
	for range 300 {
		x := normals(rng, 1+rng.IntN(20), 2)
		x.Scale(math.Pow10(rng.IntN(6)), x)
		if err := n.ObserveBatch(make([]float64, x.RawMatrix().Rows), x); err != nil {
			t.Fatal(err)
		}
	}
	if err := new(Novelty).UnmarshalBinary(must(n.MarshalBinary())); err != nil {
		t.Error(err)
	}
}

// eachNovelty runs a test with both predictors and both targets.
func eachNovelty(t *testing.T, test func(t *testing.T, n *Novelty, x *mat.Dense)) {
	for _, o := range []NoveltyOptions{{}, {NetworkTarget: true, Scaling: PerCoordinate}, {RidgePredictor: true}, {RidgePredictor: true, NetworkTarget: true}} {
		x := normals(seeded(1), 70, 3)
		o.Batches, o.Features, o.Src = 3, 40, seeded(2)
		test(t, must(FitNovelty(t.Context(), x, &o)), x)
	}
}

func TestRestoredNoveltyGoesOnIdentically(t *testing.T) {
	eachNovelty(t, func(t *testing.T, n *Novelty, x *mat.Dense) {
		play := func(n *Novelty) (bonuses []float64) {
			for i := range 6 {
				bonuses = append(bonuses, must(n.Bonus(i%2, must(n.Observe(x.RawRowView(i))))))
			}
			return bonuses
		}
		play(n)
		var restored Novelty
		if err := restored.UnmarshalBinary(must(n.MarshalBinary())); err != nil {
			t.Fatal(err)
		}
		same(t, "the bonuses", play(&restored), play(n))
	})
}

func TestScoringAndRejectionChangeNothing(t *testing.T) {
	eachNovelty(t, func(t *testing.T, n *Novelty, x *mat.Dense) {
		before, want := must(n.MarshalBinary()), energiesOf(n, x)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for i := range 10 {
					near(t, "a single energy", must(n.Energy(x.RawRowView(i))), want[i], 1e-10)
				}
			})
		}
		wg.Wait()
		x.Set(69, 2, math.NaN())
		for _, err := range []error{
			n.ObserveBatch(nil, x), errOf(n.Observe([]float64{1, 2})), errOf(n.Observe([]float64{1, 2, math.Inf(1)})),
			errOf(n.Bonus(-1, 1)), errOf(n.Bonus(5, math.NaN())), n.UnmarshalBinary(before[:len(before)-1]),
		} {
			if err == nil || !bytes.Equal(must(n.MarshalBinary()), before) {
				t.Errorf("a bad call gives %v, or changes the state", err)
			}
		}
	})
}

func TestSingleStepsDoNotAllocate(t *testing.T) {
	eachNovelty(t, func(t *testing.T, n *Novelty, x *mat.Dense) {
		testenv.NoAllocs(t, func() {
			must(n.Energy(x.RawRowView(0)))
			must(n.Bonus(3, must(n.Observe(x.RawRowView(1)))))
		})
	})
}

// Returns are discounted along time, not across environments.
func TestBonus(t *testing.T) {
	n := must(NewNovelty(t.Context(), normals(seeded(1), 5, 1), nil))
	same(t, "the first bonuses", []float64{must(n.Bonus(0, 1)), must(n.Bonus(1, 1)), must(n.Bonus(0, 0)), must(n.Bonus(1, 0))}, []float64{1, 1, 0, 0})
	same(t, "the returns", n.returns.byEnvironment, []float64{0.99, 0.99})
	near(t, "the next", must(n.Bonus(0, 2)), 2/(stat.PopStdDev([]float64{1, 1, 0.99, 0.99, 2.9801}, nil)+1e-8), 1e-12)
}

func TestScalingAndMedian(t *testing.T) {
	x := dense([][]float64{{1, 0.1}, {1, 0.1}, {7, 0.1}, {7, 0.1}})
	for scaling, want := range map[Scaling][3]float64{SharedScale: {96 / math.Sqrt(4.5), 1 / math.Sqrt(4.5), 3 / math.Sqrt(4.5)}, PerCoordinate: {5, 1, 1}, Unscaled: {100, 1.1, 3}} {
		n, got := must(NewNovelty(t.Context(), x, &NoveltyOptions{Scaling: scaling})), make([]float64, 2)
		n.apply(got, []float64{100, 1.1})
		near(t, fmt.Sprint("the error of ", scaling), floats.Distance(append(got, n.Bandwidth()), want[:], 1), 0, 1e-12)
	}
}

func TestAutoBandwidth(t *testing.T) {
	slow(t)
	rng := seeded(1)
	for _, c := range []struct{ rows, width, choice int }{{300, 1, 4}, {300, 3, 2}, {10, 100, 0}} {
		n := must(NewNovelty(t.Context(), normals(rng, c.rows, c.width), &NoveltyOptions{AutoBandwidth: true, RidgePredictor: true, Features: 100, Src: rng}))
		bandwidths, energies := n.BandwidthCurve()
		chosen := slices.Index(bandwidths, n.Bandwidth())
		if chosen < 0 || chosen > 0 && energies[chosen] > 0.5 || slices.Min(append(energies[chosen+1:], 1)) <= 0.5 || max(chosen-c.choice, c.choice-chosen) > 1 {
			t.Errorf("%+v: chose %g of %.3g, with energies %.3g", c, n.Bandwidth(), bandwidths, energies)
		}
	}
}

func TestExpectedEnergyReference(t *testing.T) {
	reference := testenv.JSON[struct {
		Train, Query [][]float64
		Cases        []struct {
			Target, Predictor json.RawMessage
			Ridge             float64
			Energy            []float64
		}
	}](t, "testdata/rnd.json")
	kernel := func(name json.RawMessage) Kernel {
		bandwidth, _ := strconv.ParseFloat(string(name), 64)
		return Kernel{Bandwidth: bandwidth, ReLU: string(name) == `"relu"`, Tangent: string(name) == `"relu_ntk"`}
	}
	seen, queries, gaussian := dense(reference.Train), dense(reference.Query), Kernel{Bandwidth: 1}
	for _, c := range reference.Cases {
		got := must(ExpectedEnergy(t.Context(), seen, queries, kernel(c.Target), kernel(c.Predictor), c.Ridge))
		near(t, "the error", floats.Distance(got, c.Energy, math.Inf(1)), 0, 1e-6)
	}
	near(t, "the energy of what was seen", floats.Max(must(ExpectedEnergy(t.Context(), seen, seen, gaussian, gaussian, 0))), 0, 1e-12)
	near(t, "the energy with no data", must(ExpectedEnergy(t.Context(), nil, dense([][]float64{{2, 2}}), Kernel{Bandwidth: 1, ReLU: true}, gaussian, 0))[0], 1+5, 1e-12)
	if err := errOf(ExpectedEnergy(t.Context(), pickRows(seen, []int{0, 1, 2, 1}), queries, gaussian, gaussian, 0)); !errors.Is(err, quoin.ErrInfeasible) {
		t.Errorf("a repeated row gives %v", err)
	}
}

func TestExpectedEnergyIsTheRidgePredictorsMean(t *testing.T) {
	slow(t)
	seen, queries := normals(seeded(1), 20, 2), normals(seeded(2), 5, 2)
	n := must(FitNovelty(t.Context(), seen, &NoveltyOptions{RidgePredictor: true, Features: 50, Outputs: 1024, Bandwidth: 1, Scaling: Unscaled, Src: seeded(3)}))
	features := func(x []float64) mat.Vector {
		_, _, features := outputsOf(n, dense([][]float64{x}))
		return features.RowView(0)
	}
	want := must(ExpectedEnergy(t.Context(), seen, queries, Kernel{Bandwidth: 1}, Kernel{Func: func(x, y []float64) float64 { return mat.Dot(features(x), features(y)) }}, 0.01))
	for i, got := range energiesOf(n, queries) {
		near(t, "an energy over its expectation", got/want[i], 1, 0.25)
	}
}

// digitScores returns the mean AUROC, over some draws, of novel digits and of blends.
func digitScores(t *testing.T, draws int, o NoveltyOptions) (novel, blends float64) {
	pixels, digits := readDigits(t)
	var sets [4][][]float64 // training, familiar, novel, blends
	previous := -1
	for i, row := range pixels {
		switch {
		case digits[i] < 5 && i%2 == 1:
			if previous >= 0 && digits[previous] != digits[i] {
				blend := floats.AddTo(make([]float64, 64), row, pixels[previous])
				sets[3] = append(sets[3], floats.ScaleTo(blend, 0.5, blend))
			}
			sets[1], previous = append(sets[1], row), i
		case digits[i] < 5:
			sets[0] = append(sets[0], row)
		case i%2 == 1:
			sets[2] = append(sets[2], row)
		}
	}
	same(t, "the sizes", []int{len(sets[0]), len(sets[1]), len(sets[3])}, []int{452, 449, 375})
	for draw := range draws {
		o.Src = seeded(draw)
		n := must(FitNovelty(t.Context(), dense(sets[0]), &o))
		familiar := energiesOf(n, dense(sets[1]))
		novel += must(AUROC(energiesOf(n, dense(sets[2])), familiar)).Value / float64(draws)
		blends += must(AUROC(energiesOf(n, dense(sets[3])), familiar)).Value / float64(draws)
	}
	t.Logf("network target %t, ridge %t, factor %g: novel %.3f, blends %.3f", o.NetworkTarget, o.RidgePredictor, o.BandwidthFactor, novel, blends)
	return novel, blends
}

func TestDigits(t *testing.T) {
	slow(t)
	novel, blends := digitScores(t, 3, NoveltyOptions{})
	if _, baseline := digitScores(t, 1, NoveltyOptions{NetworkTarget: true}); novel < 0.97 || blends < 0.78 || blends < baseline+0.25 {
		t.Error("want 0.97 on novel digits, and on blends 0.78 and 0.25 above the network target")
	}
}

func TestDigitsTable(t *testing.T) {
	testenv.Long(t)
	for factor, want := range map[float64][4]float64{
		0: {0.963, 0.465, 0.970, 0.636}, 1: {0.975, 0.946, 0.970, 0.634}, 0.5: {0.977, 0.821, 0.978, 0.692}, 0.25: {0.951, 0.647, 0.973, 0.714}, 0.125: {0.866, 0.314, 0.941, 0.517},
	} {
		for k, ridge := range []bool{false, true} {
			// Three standard errors of a difference between means of three.
			novel, blends := digitScores(t, 3, NoveltyOptions{NetworkTarget: factor == 0, BandwidthFactor: factor, RidgePredictor: ridge})
			near(t, "AUROC of novel digits", novel, want[2*k], 0.035)
			near(t, "AUROC of blends", blends, want[2*k+1], 0.1)
		}
	}
}
