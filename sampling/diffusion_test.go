package sampling

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func stack(rows [][]float64) *mat.Dense {
	return mat.NewDense(len(rows), len(rows[0]), slices.Concat(rows...))
}

func TestMixtureMatchesReference(t *testing.T) {
	type reference struct {
		Weights     []float64
		Means       [][]float64
		Covariances [][][]float64
		AlphaBar    []float64 `json:"alpha_bar"`
		Cases       []struct {
			X         []float64
			Posterior []float64 `json:"log_time_posterior"`
			Score     [][]float64
			Linked    [][]float64 `json:"time_linked_score"`
		}
	}
	r := testenv.JSON[reference](t, "testdata/tag.json")
	g := must(NewGaussianMixture(t.Context(), NoiseGrid{AlphaBar: r.AlphaBar}, r.Weights, stack(r.Means),
		[]mat.Symmetric{mat.NewSymDense(3, slices.Concat(r.Covariances[0]...)), mat.NewSymDense(3, slices.Concat(r.Covariances[1]...))}))
	for _, c := range r.Cases {
		x, posterior, got, mean := mat.NewDense(1, 3, c.X), mat.NewDense(1, 5, nil), mat.NewDense(1, 3, nil), make([]float64, 3)
		noError(t, g.LogPosterior(posterior, x))
		for level, alphaBar := range r.AlphaBar {
			wantNear(t, "log posterior", posterior.At(0, 4-level), c.Posterior[level], 1e-9)
			noError(t, g.Diffusion().Model(got, x, level, alphaBar))
			wantNear(t, "score's error", floats.Distance(got.RawRowView(0), c.Score[level], 2), 0, 1e-9)
			noError(t, g.LinkedScore(got, x, 4-level))
			wantNear(t, "linked score's error", floats.Distance(got.RawRowView(0), c.Linked[level], 2), 0, 1e-9)
			floats.AddScaled(mean, math.Exp(c.Posterior[level]), got.RawRowView(0))
		}
		wantNear(t, "the posterior mean of the linked scores", floats.Norm(mean, 2), 0, 1e-9)
	}
}

func TestNoiseGrid(t *testing.T) {
	levels, alphaBar, _ := NoiseGrid{}.Resolve()
	if wantNear(t, "the last ā", alphaBar[0], 4.0358e-5, 1e-9); len(levels) != 50 || levels[0] != 999 || levels[49] != 19 {
		t.Errorf("levels = %v", levels)
	}
	_, alphaBar, _ = NoiseGrid{Cosine: true, Levels: []int{499}}.Resolve()
	wantNear(t, "cosine", alphaBar[0], 0.49384359, 1e-8)

	// A peer aimed at level 923 and then went on from 922. With no predicted noise
	// x/√ā stays constant only if each step lands where the next begins.
	var visited []int
	d := Diffusion{Dim: 1, Grid: NoiseGrid{Steps: 13}, Predicts: PredictNoise, Model: func(_, x *mat.Dense, level int, alphaBar float64) error {
		visited = append(visited, level)
		wantNear(t, "x/√ā", x.At(0, 0)/math.Sqrt(alphaBar), 157.4104572515, 1e-6)
		return nil
	}}
	if must(d.Sample(t.Context(), 1, &DiffusionOptions{Start: mat.NewDense(1, 1, []float64{1})})); visited[1] != 922 {
		t.Errorf("levels = %v", visited)
	}
}

// gaussianModel is exact for data N(2, 0.25).
func gaussianModel(predicts Prediction, grid NoiseGrid) Diffusion {
	return Diffusion{Dim: 1, Grid: grid, Predicts: predicts, Model: func(dst, x *mat.Dense, _ int, alphaBar float64) error {
		signal, noise := math.Sqrt(alphaBar), math.Sqrt(1-alphaBar)
		for i, value := range x.RawMatrix().Data {
			score := -(value - 2*signal) / (0.25*alphaBar + 1 - alphaBar)
			epsilon, data := -noise*score, 2-0.25*signal*score
			dst.Set(i, 0, []float64{score, epsilon, data, signal*epsilon - noise*data}[predicts])
		}
		return nil
	}}
}

func TestSamplersRecoverAGaussian(t *testing.T) {
	for _, method := range []DiffusionMethod{DiffusionDDIM, DiffusionDDPM, DiffusionSDE} {
		samples := must(gaussianModel(PredictScore, NoiseGrid{Steps: 500}).Sample(t.Context(), 2000, &DiffusionOptions{Method: method, Src: seeded(1)})).Samples
		mean, deviation := stat.MeanStdDev(samples.RawMatrix().Data, nil)
		wantNear(t, method.String()+" mean", mean, 2, 0.04)
		wantNear(t, method.String()+" deviation", deviation, 0.5, 0.03)

		// Every output gives the same path, and guidance equals a changed score.
		shifted := gaussianModel(PredictScore, NoiseGrid{Cosine: true})
		inner := shifted.Model
		shifted.Model = func(dst, x *mat.Dense, level int, alphaBar float64) error {
			defer floats.AddConst(0.3, dst.RawMatrix().Data)
			return inner(dst, x, level, alphaBar)
		}
		want := must(shifted.Sample(t.Context(), 5, &DiffusionOptions{Method: method, Src: seeded(2)})).Samples
		for predicts := range PredictVelocity + 1 {
			got := must(gaussianModel(predicts, shifted.Grid).Sample(t.Context(), 5, &DiffusionOptions{Method: method, Src: seeded(2), Guidance: constantGuidance(0.3)})).Samples
			if !mat.EqualApprox(got, want, 1e-8) {
				t.Errorf("%v with %v: got %v, want %v", method, predicts, got, want)
			}
		}
	}
	pureNoise := NoiseGrid{AlphaBar: floats.Span(make([]float64, 200), 0.999, 0)}
	pureNoise.AlphaBar[199] = 0
	samples := must(gaussianModel(PredictVelocity, pureNoise).Sample(t.Context(), 2000, &DiffusionOptions{Src: seeded(1)})).Samples
	wantNear(t, "the mean from ā = 0", stat.Mean(samples.RawMatrix().Data, nil), 2, 0.04)
	wantError(t, errorOf(gaussianModel(PredictNoise, pureNoise).Sample(t.Context(), 1, nil)), quoin.ErrOutOfRange, "AlphaBar[199] is 0")
}

func constantGuidance(push ...float64) func(dst, x *mat.Dense, level int, alphaBar float64) error {
	return func(dst, _ *mat.Dense, _ int, _ float64) error {
		for i := range dst.RawMatrix().Data {
			dst.RawMatrix().Data[i] = push[i%len(push)]
		}
		return nil
	}
}

func disturbed(how string) *DiffusionOptions {
	o, rng := &DiffusionOptions{Src: seeded(3)}, seeded(4)
	switch how {
	case "noise":
		o.Perturb = func(x *mat.Dense, _ int) error { addNoise(x.RawMatrix().Data, 0.2, rng); return nil }
	case "drift":
		o.Perturb = func(x *mat.Dense, _ int) error { x.Scale(1.03, x); return nil }
	case "guidance":
		o.Guidance = constantGuidance(2)
	}
	return o
}

func meanNearest(samples, others *mat.Dense, power float64) (mean float64) {
	for i := range samples.RawMatrix().Rows {
		least := math.Inf(1)
		for j := range others.RawMatrix().Rows {
			least = min(least, floats.Distance(samples.RawRowView(i), others.RawRowView(j), 2))
		}
		mean += math.Pow(least, power) / float64(samples.RawMatrix().Rows)
	}
	return mean
}

func TestAlignmentOnEightGaussians(t *testing.T) {
	skipIfShort(t)
	means, data, rng := mat.NewDense(8, 32, nil), mat.NewDense(8000, 32, nil), seeded(5)
	for k := range 8 {
		means.Set(k, k, 4)
	}
	data.Apply(func(i, j int, _ float64) float64 { return means.At(i%8, j) + 0.2*rng.NormFloat64() }, data)
	exact := must(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, means, slices.Repeat([]mat.Symmetric{mat.NewDiagDense(32, slices.Repeat([]float64{0.04}, 32))}, 8)))
	learned := must(TrainTimeNetwork(t.Context(), NoiseGrid{}, data, &TrainOptions{Src: rng}))
	// The error and the time gap with no predictor, the exact one and the learned one.
	for how, want := range map[string][6]float64{
		"clean": {0.87, 8.2, 0.90, 6.6, 0.92, 6.4}, "noise": {2.26, 12.0, 1.27, 6.1, 1.65, 7.3},
		"drift": {3.99, 16.5, 1.11, 6.7, 2.90, 11.6}, "guidance": {10.6, 20.1, 1.08, 7.6, 1.03, 11.5},
	} {
		for i, predictor := range []TimePredictor{nil, exact, learned} {
			o := disturbed(how)
			o.Align, o.Judge = predictor, exact
			result := must(exact.Diffusion().Sample(t.Context(), 200, o))
			miss := math.Sqrt(meanNearest(result.Samples, means, 2)/32) / 0.2
			t.Logf("%s, predictor %d: error %.2f, gap %.1f", how, i, miss, result.TimeGap.Value)
			slack := []float64{0.1, 0.1, 0.25}[i] // training adds its own chance
			wantNear(t, how+" error", miss, want[2*i], slack*want[2*i])
			wantNear(t, how+" gap", result.TimeGap.Value, want[2*i+1], slack*want[2*i+1])
			wantNear(t, "the mean of StepGaps", stat.Mean(result.StepGaps, nil), result.TimeGap.Value, 1e-9)
		}
	}
	off := must(exact.Diffusion().Sample(t.Context(), 9, &DiffusionOptions{Method: DiffusionDDPM, Src: seeded(1), Align: learned, Strength: new(0.0)}))
	if !mat.Equal(off.Samples, must(exact.Diffusion().Sample(t.Context(), 9, &DiffusionOptions{Method: DiffusionDDPM, Src: seeded(1)})).Samples) {
		t.Error("a strength of 0 changed the samples")
	}
}

func moments(x *mat.Dense) (mean []float64, covariance *mat.SymDense) {
	for j := range x.RawMatrix().Cols {
		mean = append(mean, stat.Mean(mat.Col(nil, j, x), nil))
	}
	covariance = new(mat.SymDense)
	stat.CovarianceMatrix(covariance, x, nil)
	return mean, covariance
}

func squaredFrechet(x, y *mat.Dense) float64 {
	meanX, covarianceX := moments(x)
	meanY, covarianceY := moments(y)
	var product mat.Dense
	product.Mul(covarianceX, covarianceY)
	var eigen mat.Eigen
	eigen.Factorize(&product, mat.EigenNone)
	total := math.Pow(floats.Distance(meanX, meanY, 2), 2) + covarianceX.Trace() + covarianceY.Trace()
	for _, value := range eigen.Values(nil) {
		total -= 2 * math.Sqrt(max(real(value), 0))
	}
	return total
}

func TestAlignmentOnDigits(t *testing.T) {
	testenv.Long(t)
	train, test := readDigits(t)
	images := func(rows [][]int, class int) *mat.Dense {
		var pixels []float64
		for _, row := range rows {
			for j := 0; j < 64 && (class < 0 || row[64] == class); j++ {
				pixels = append(pixels, float64(row[j])/8-1)
			}
		}
		return mat.NewDense(len(pixels)/64, 64, pixels)
	}
	means, covariances := mat.NewDense(10, 64, nil), make([]mat.Symmetric, 10)
	for class := range 10 {
		mean, covariance := moments(images(train, class))
		for j := range 64 {
			covariance.SetSym(j, j, covariance.At(j, j)+0.01)
		}
		means.SetRow(class, mean)
		covariances[class] = covariance
	}
	exact, all := must(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, means, covariances)), images(slices.Concat(train, test), -1)
	learned := must(TrainTimeNetwork(t.Context(), NoiseGrid{}, images(train, -1), &TrainOptions{Src: seeded(6)}))
	sample := func(o *DiffusionOptions, predictor TimePredictor) *mat.Dense {
		o.Align = predictor
		return must(exact.Diffusion().Sample(t.Context(), 500, o)).Samples
	}
	for how, most := range map[string]float64{"noise": 4, "drift": 40, "clean": 2} {
		without, with := squaredFrechet(sample(disturbed(how), nil), all), squaredFrechet(sample(disturbed(how), learned), all)
		if t.Logf("%s: %.2f without, %.2f with", how, without, with); with > most || (with < without) == (how == "clean") {
			t.Errorf("%s: want at most %v, and a gain only when disturbed", how, most)
		}
	}
	t.Run("limits", func(t *testing.T) {
		distance := squaredFrechet(sample(disturbed("drift"), exact), all)
		if t.Logf("drift with the exact predictor: %.0f", distance); distance < 189 {
			t.Error("the documented harm did not show")
		}
		center, _ := moments(means)
		floats.Sub(center, means.RawRowView(0))
		floats.Scale(-0.3, center)
		o := &DiffusionOptions{Src: seeded(7), Guidance: constantGuidance(center...)}
		without, with := meanNearest(sample(o, nil), images(test, -1), 1), meanNearest(sample(o, learned), images(test, -1), 1)
		if t.Logf("guided: nearest image %.2f without, %.2f with", without, with); with >= without {
			t.Error("guided samples came no nearer")
		}
	})
}

func smallTimeNetwork(ctx context.Context) (*TimeNetwork, error) {
	return TrainTimeNetwork(ctx, NoiseGrid{Steps: 4}, mat.NewDense(2, 2, []float64{1, 2, -1, 0}),
		&TrainOptions{Steps: 100, Hidden: 8, LearningRate: 0.02, Conditions: mat.NewDense(2, 1, []float64{0, 1}), Src: seeded(1)})
}

func TestLinkedScoreIsTheGradient(t *testing.T) {
	network := must(smallTimeNetwork(t.Context()))
	x, score, logs := mat.NewDense(1, 2, []float64{0.7, -1.2}), mat.NewDense(1, 2, nil), mat.NewDense(2, 4, nil)
	wantError(t, network.LinkedScore(score, x, 0), quoin.ErrShape, "Given")
	network = must(network.Given([]float64{1}))
	for step := range 4 {
		noError(t, network.LinkedScore(score, x, step))
		for j := range 2 {
			pair := stack([][]float64{x.RawRowView(0), x.RawRowView(0)})
			pair.Set(0, j, x.At(0, j)+0.005)
			pair.Set(1, j, x.At(0, j)-0.005)
			noError(t, network.LogPosterior(logs, pair))
			wantNear(t, "the derivative", score.At(0, j), (logs.At(0, step)-logs.At(1, step))/0.01, 2e-3)
		}
	}
}

func TestDiffusionBadInput(t *testing.T) {
	ctx, good, fault := t.Context(), gaussianModel(PredictScore, NoiseGrid{}), errors.New("fault")
	one := mat.NewDense(1, 1, []float64{1})
	unit := []mat.Symmetric{mat.NewSymDense(1, []float64{1})}
	for text, o := range map[string]DiffusionOptions{
		"Method": {Method: 9}, "Eta": {Eta: 2}, "want 0 for sde": {Eta: 1, Method: DiffusionSDE}, "Strength": {Strength: new(math.NaN())},
		"Start": {Start: mat.NewDense(2, 1, nil)}, "Align": {Align: (*TimeNetwork)(nil)},
		"another grid":      {Align: must(NewGaussianMixture(t.Context(), NoiseGrid{Cosine: true}, nil, one, unit))},
		"step 0, level 999": {Guidance: constantGuidance(math.NaN())},
		"of Perturb":        {Perturb: func(x *mat.Dense, _ int) error { x.Reset(); return nil }},
	} {
		wantRefused(t, errorOf(good.Sample(ctx, 1, &o)), text)
	}
	for text, grid := range map[string]NoiseGrid{
		"Steps": {Steps: 1001}, "Levels[1]": {Levels: []int{3, 3}}, "AlphaBar[1]": {AlphaBar: []float64{0.5, 0.6}},
		"AlphaBar[0]": {AlphaBar: []float64{math.NaN()}}, "both": {Cosine: true, AlphaBar: []float64{0.5}}, "exactly one": {Levels: []int{}},
	} {
		wantRefused(t, errorOf(gaussianModel(PredictScore, grid).Sample(ctx, 1, nil)), text)
	}
	wantError(t, errorOf(good.Sample(ctx, 1, &DiffusionOptions{Perturb: func(_ *mat.Dense, step int) error { return map[int]error{3: fault}[step] }})), fault, "step 3")
	wantError(t, errorOf(good.Sample(ctx, math.MaxInt, nil)), quoin.ErrTooLarge, "count")
	wantError(t, errorOf(good.Sample(testenv.EndsAtEntry(), 1, nil)), context.Canceled, "")
	wantError(t, errorOf(NewGaussianMixture(testenv.EndsAtEntry(), NoiseGrid{}, nil, one, unit)), context.Canceled, "")
	wantError(t, errorOf(smallTimeNetwork(testenv.EndsAtEntry())), context.Canceled, "")
	wantRefused(t, errorOf((*GaussianMixture)(nil).Diffusion().Sample(ctx, 1, nil)), "Dim")
	wantRefused(t, errorOf(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, nil, nil)), "means")
	wantRefused(t, errorOf(NewGaussianMixture(t.Context(), NoiseGrid{}, []float64{0}, one, unit)), "weights")
	wantRefused(t, errorOf(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, one, []mat.Symmetric{nil})), "covariances[0]")
	wantRefused(t, errorOf(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, one, []mat.Symmetric{mat.NewSymDense(1, []float64{-1})})), "eigenvalue")
	wantRefused(t, errorOf(TrainTimeNetwork(ctx, NoiseGrid{}, nil, nil)), "data")
	wantRefused(t, errorOf(TrainTimeNetwork(ctx, NoiseGrid{}, one, &TrainOptions{Hidden: 1 << 30})), "Hidden")
	wantRefused(t, errorOf(TrainTimeNetwork(ctx, NoiseGrid{}, mat.NewDense(1, 1, []float64{1e200}), nil)), "training step 0")
	for _, p := range []TimePredictor{(*TimeNetwork)(nil), new(TimeNetwork), (*GaussianMixture)(nil), must(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, one, unit))} {
		wantRefused(t, p.LogPosterior(nil, one), "")
		wantRefused(t, p.LinkedScore(one, nil, 0), "")
		wantRefused(t, p.LinkedScore(one, one, len(p.AlphaBar())), "")
	}
}

// The score of one Gaussian is a linear solve, whatever its spectrum.
func TestMixtureScoreOnHardSpectra(t *testing.T) {
	const dim, alphaBar = 96, 0.99
	rng := rand.New(rand.NewPCG(1, 1))
	normals := func(rows int) *mat.Dense {
		m := mat.NewDense(rows, dim, nil)
		addNoise(m.RawMatrix().Data, 1, rng)
		return m
	}
	for name, variance := range map[string]func(i float64) float64{
		"zero":      func(float64) float64 { return 0 },
		"equal":     func(float64) float64 { return 2 },
		"low rank":  func(i float64) float64 { return max(0, 5-i) },
		"repeated":  func(i float64) float64 { return math.Floor(i / 20) },
		"clustered": func(i float64) float64 { return 1 + i*1e-15 },
		"graded":    func(i float64) float64 { return 100 * math.Exp(-i/2) },
	} {
		var qr mat.QR
		var axes, want mat.Dense
		qr.Factorize(normals(dim))
		qr.QTo(&axes)
		covariance, noisy := mat.NewSymDense(dim, nil), mat.NewSymDense(dim, nil)
		for i := range dim {
			covariance.SymRankOne(covariance, variance(float64(i)), axes.ColView(i))
			noisy.SymRankOne(noisy, -alphaBar*variance(float64(i))-(1-alphaBar), axes.ColView(i))
		}
		g := must(NewGaussianMixture(t.Context(), NoiseGrid{}, nil, mat.NewDense(1, dim, nil), []mat.Symmetric{covariance}))
		x, got := normals(3), mat.NewDense(3, dim, nil)
		if err := errors.Join(g.Diffusion().Model(got, x, 0, alphaBar), want.Solve(noisy, x.T())); err != nil {
			t.Fatal(err)
		}
		if !mat.EqualApprox(got, want.T(), 1e-7) {
			t.Errorf("%s: got %v, want %v", name, got.At(0, 0), want.At(0, 0))
		}
	}
}
