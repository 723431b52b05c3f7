package sampling

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/testenv"
)

var schedules = []MaskSchedule{{}, {Cosine: true}, {Power: 2}, {SigmaMin: 0.01, SigmaMax: 5}}

// equalBits has four tokens, 10 or 11, that are always equal.
func equalBits() Masked {
	m := Masked{Modalities: []Modality{{First: 10, Count: 2, Mask: 99}}, Layout: make([]int, 4)}
	m.Denoise = must(m.MixtureDenoiser(nil, [][][]float64{slices.Repeat([][]float64{{1, 0}}, 4), slices.Repeat([][]float64{{0, 1}}, 4)}))
	return m
}

func TestSchedules(t *testing.T) {
	for i, s := range schedules {
		wantNear(t, "m(0)", must(s.At(0)), 0, 0)
		wantNear(t, "m(1)", must(s.At(1)), 1, 0)
		geometric := func(t float64) float64 { return 1 - math.Exp(-math.Pow(0.01, 1-t)*math.Pow(5, t)) }
		want := []float64{0.3, 1 - math.Cos(0.15*math.Pi), 0.09, (geometric(0.3) - geometric(0)) / (geometric(1) - geometric(0))}[i]
		wantNear(t, "m", must(s.At(0.3)), want, 1e-12)
		wantNear(t, "the inverse", s.time(want), 0.3, 1e-12)
		wantNear(t, "the slope", s.slope(0.3), (s.share(0.300001)-s.share(0.299999))/2e-6, 1e-8)
	}
}

func TestEstimatorsAreUnbiased(t *testing.T) {
	for _, schedule := range schedules {
		exact, timed := equalBits(), equalBits()
		exact.Schedule, timed.Schedule = schedule, schedule
		// Each token costs m(t), so the ELBO is 4·∫m dm = 2.
		timed.Denoise = func(logits [][]float32, _ []int, time float64) error {
			for _, row := range logits {
				copy(row, []float32{0, float32(math.Log(math.Expm1(schedule.share(time))))})
			}
			return nil
		}
		for estimator := range EstimatorIndependent + 1 {
			for m, want := range map[*Masked]float64{&exact: math.Ln2, &timed: 2} {
				loss := must(m.Loss(t.Context(), [][]int{{10, 10, 10, 10}}, &LossOptions{Draws: 4000, Estimator: estimator, Src: seeded(1)}))
				wantNear(t, estimator.String(), loss.Mean.Value, want, 4*loss.MonteCarloError)
			}
		}
	}
}

func TestDigitsELBO(t *testing.T) {
	skipIfShort(t)
	train, test := readDigits(t)
	m := Masked{Modalities: []Modality{{0, 17, 27}, {17, 10, 28}}, Layout: append(make([]int, 64), 1)}
	weights, chances := make([]float64, 10), make([][][]float64, 10)
	for class := range chances {
		for range 64 {
			chances[class] = append(chances[class], slices.Repeat([]float64{0.5}, 17))
		}
		chances[class] = append(chances[class], allIn(class, 10, 1.0))
	}
	for _, row := range train {
		weights[row[64]]++
		for i, pixel := range row[:64] {
			chances[row[64]][i][pixel]++
		}
	}
	exact := 0.0
	for _, row := range test {
		exact -= math.Log(weights[row[64]] / float64(len(train)))
		for i, pixel := range row[:64] {
			exact -= math.Log(chances[row[64]][i][pixel] / floats.Sum(chances[row[64]][i]))
		}
		row[64] += 17
	}
	wantNear(t, "the exact loss", exact/float64(len(test)), 99.712, 0.0005)
	m.Denoise = must(m.MixtureDenoiser(weights, chances))
	previous := 0.0
	for estimator := range EstimatorIndependent + 1 {
		draws := map[Estimator]int{EstimatorAntiMask: 16} // as many calls as the default
		loss := must(m.Loss(t.Context(), test, &LossOptions{Estimator: estimator, Draws: draws[estimator], Src: seeded(2)}))
		t.Logf("%v: %.2f ± %.2f, with a deviation of %.0f for two calls", estimator, loss.Mean.Value, loss.MonteCarloError, loss.MonteCarloError*math.Sqrt(16*360))
		wantNear(t, estimator.String(), loss.Mean.Value, 99.712, 3*loss.MonteCarloError)
		wantNear(t, "the sum of the modalities", loss.ByModality[0].Value+loss.ByModality[1].Value, loss.Mean.Value, 1e-9)
		if estimator > EstimatorCount && loss.MonteCarloError < previous {
			t.Errorf("%v varies less than the count form", estimator)
		} else if estimator == EstimatorCount {
			previous = loss.MonteCarloError
		}
	}
}

func TestMaskedSamplers(t *testing.T) {
	m := equalBits()
	for o, want := range map[*MaskedOptions]float64{
		{Steps: 1}: 0.125, {Steps: 2}: 0.515625, {Steps: 4}: 0.751953, {Method: MaskedOneByOne}: 1, {Block: 1, Steps: 1}: 1,
		{Method: MaskedByConfidence}: 1, {Method: MaskedByMargin, Steps: 2}: 0.5, {Method: MaskedByEntropy, Block: 2, Steps: 1}: 0.5,
	} {
		const draws = 2500
		valid := 0.0
		o.Src = seeded(3)
		for range draws {
			tokens := must(m.Sample(t.Context(), nil, o))
			if slices.Max(tokens) > 11 {
				t.Fatalf("%+v left a mask in %v", o, tokens)
			} else if slices.Min(tokens) == slices.Max(tokens) {
				valid++
			}
		}
		wantNear(t, o.Method.String(), valid/draws, want, 4*math.Sqrt(want*(1-want)/draws))
	}
}

func TestRankedOrder(t *testing.T) {
	chances := [][]float64{{.55, .44, .01, 0}, {.52, .16, .16, .16}, {.5, .5, 0, 0}}
	for method, want := range map[MaskedMethod]int{MaskedByConfidence: 0, MaskedByMargin: 1, MaskedByEntropy: 2} {
		m, calls := Masked{Modalities: []Modality{{0, 4, 4}}, Layout: make([]int, 3)}, 0
		exact := must(m.MixtureDenoiser(nil, [][][]float64{chances}))
		m.Denoise = func(logits [][]float32, tokens []int, time float64) error {
			if calls++; calls == 2 && tokens[want] == 4 {
				t.Errorf("%v first revealed %v", method, tokens)
			}
			return exact(logits, tokens, time)
		}
		// A peer sampled at temperature 1 when asked for 0.
		got := must(m.Sample(t.Context(), nil, &MaskedOptions{Method: method, Steps: 50, Tokens: []TokenOptions{{Temperature: new(0.0)}}}))
		if slices.Max(got) != 0 || calls != 3 {
			t.Errorf("%v: greedy gave %v in %d calls", method, got, calls)
		}
	}
}

func TestPromptAndGuidance(t *testing.T) {
	m := Masked{Modalities: []Modality{{0, 2, 9}, {2, 3, 4}}, Layout: []int{0, -1, 1}, Prompt: []bool{true, false, false}}
	m.Denoise = func(logits [][]float32, tokens []int, _ float64) error {
		if logits[0] != nil || logits[1] != nil || tokens[1] != 77 {
			t.Errorf("a fixed position was touched: %v", tokens)
		}
		copy(logits[2], map[int][]float32{1: {1, 0, 50}, 9: {3, 0, 50}}[tokens[0]]) // the last is the mask's
		return nil
	}
	for weight, want := range map[float64]int{0: 2, 1: 2, 1.4: 2, 1.6: 3} {
		got := must(m.Sample(t.Context(), []int{1, 77, -5}, &MaskedOptions{Guidance: &weight, Tokens: []TokenOptions{{}, {Temperature: new(0.0)}}}))
		if !slices.Equal(got, []int{1, 77, want}) {
			t.Errorf("guidance %v gave %v", weight, got)
		}
	}
	if got := must(m.Sample(t.Context(), []int{1, 77, 0}, &MaskedOptions{Tokens: []TokenOptions{{}, {Bias: map[int]float32{2: minusInf}}}})); got[2] != 3 {
		t.Errorf("a banned token was drawn: %v", got)
	}
	wantNear(t, "the loss", must(m.Loss(t.Context(), [][]int{{1, 77, 3}}, nil)).Mean.Value, math.Log(1+math.E), 1e-9)
	if pair := must(m.Corrupt([]int{1, 77, 3}, EstimatorAntiMask, nil)); pair[0].Tokens[2]+pair[1].Tokens[2] != 7 || pair[0].Weights[0]+pair[1].Weights[0] != 0 {
		t.Errorf("the masks are %+v, want complements of the free position", pair)
	}
}

func TestMaskedBadInput(t *testing.T) {
	ctx, tokens, fault := t.Context(), []int{10, 10, 10, 10}, errors.New("fault")
	for text, spoil := range map[string]func(*Masked){
		"Modalities": func(m *Masked) { *m = Masked{} }, "overlaps": func(m *Masked) { m.Modalities = append(m.Modalities, Modality{11, 5, 99}) },
		"Count": func(m *Masked) { m.Modalities[0].Count = math.MaxInt }, "Layout[0]": func(m *Masked) { m.Layout[0] = 1 },
		"Prompt": func(m *Masked) { m.Prompt = []bool{true} }, "free positions": func(m *Masked) { m.Layout = []int{-1, -1, -1, -1} },
		"one variant": func(m *Masked) { m.Schedule = MaskSchedule{Cosine: true, Power: 2} }, "SigmaMin": func(m *Masked) { m.Schedule.SigmaMax = 1 },
		"Denoise": func(m *Masked) { m.Denoise = nil },
		"from Denoise is NaN": func(m *Masked) {
			m.Denoise = func(logits [][]float32, _ []int, _ float64) error {
				for _, row := range logits {
					linalg.Fill(row, float32(math.NaN()))
				}
				return nil
			}
		},
	} {
		m := equalBits()
		spoil(&m)
		wantRefused(t, errorOf(m.Sample(ctx, tokens, nil)), text)
		wantRefused(t, errorOf(m.Loss(ctx, [][]int{tokens}, nil)), text)
	}
	m := equalBits()
	for text, o := range map[string]MaskedOptions{
		"Method": {Method: 5}, "Steps": {Steps: -1}, "Block": {Block: -1}, "Guidance": {Guidance: new(math.Inf(1))}, "TopK": {Tokens: []TokenOptions{{TopK: -1}}},
	} {
		wantRefused(t, errorOf(m.Sample(ctx, nil, &o)), text)
	}
	wantRefused(t, errorOf(m.Corrupt([]int{10, 12, 10, 10}, 0, nil)), "tokens[1] is 12")
	wantRefused(t, errorOf(m.Corrupt(tokens, 3, nil)), "Estimator")
	wantRefused(t, errorOf(m.MixtureDenoiser(nil, nil)), "chances")
	wantRefused(t, errorOf(m.Schedule.At(2)), "t is 2")
	wantError(t, errorOf(m.Sample(testenv.EndsAtEntry(), nil, nil)), context.Canceled, "")
	wantError(t, errorOf(m.Loss(testenv.EndsAtEntry(), [][]int{tokens}, nil)), context.Canceled, "")
	m.Denoise = func([][]float32, []int, float64) error { return fault }
	wantError(t, errorOf(m.Sample(ctx, nil, &MaskedOptions{Steps: 1})), fault, "step 0")
}

// noisyQuadratic returns the mean final loss of 128 runs of 2¹⁷ examples.
func noisyQuadratic(a AdamW) (loss float64) {
	const runs = 128
	curvatures, rng := floats.LogSpan(make([]float64, 16), 0.01, 1), seeded(4)
	x, gradient, adam := slices.Repeat([]float64{1}, 16*runs), make([]float64, 16*runs), nn.NewAdam[float64](16*runs)
	adam.Beta1, adam.Beta2, adam.Epsilon, adam.WeightDecay = a.Beta1, a.Beta2, a.Epsilon, a.WeightDecay
	for range int(a.Tokens / a.Batch) {
		for i := range x {
			gradient[i] = curvatures[i%16] * x[i]
		}
		addNoise(gradient, 16/math.Sqrt(a.Batch), rng)
		adam.Step(x, gradient, a.LearningRate)
	}
	for i := range x {
		loss += curvatures[i%16] * x[i] * x[i] / 2 / runs
	}
	return loss
}

func TestAdamWRescale(t *testing.T) {
	base := AdamW{LearningRate: 2e-3, Beta1: 0.99, Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.1, Batch: 16, Tokens: 1 << 17, SequenceLength: 8, CriticalSteps: 32}
	twice, once := must(must(base.Rescale(64, 1e6, 0.44)).Rescale(32, 1e7, 0.44)), must(base.Rescale(32, 1e7, 0.44))
	wantNear(t, "√κ", once.LearningRate/base.LearningRate, math.Sqrt(2*math.Pow(0.0131072, 0.44)), 1e-12)
	wantNear(t, "two rescalings", floats.Distance(
		[]float64{twice.LearningRate, twice.Beta1, twice.Beta2, 1e8 * twice.Epsilon, twice.WeightDecay},
		[]float64{once.LearningRate, once.Beta1, once.Beta2, 1e8 * once.Epsilon, once.WeightDecay}, 2), 0, 1e-12)
	if must(must(base.Rescale(512, base.Tokens, 0)).PastCritical()) || !must(must(base.Rescale(513, base.Tokens, 0)).PastCritical()) {
		t.Error("the critical batch is not 512")
	}
	wantError(t, errorOf(base.Rescale(1, 1, 2)), quoin.ErrOutOfRange, "gamma")
	wantRefused(t, errorOf(base.Rescale(1e-300, 1, 0)), "after rescaling")
	wantRefused(t, errorOf(AdamW{}.PastCritical()), "LearningRate")

	skipIfShort(t)
	for _, batch := range []float64{16, 64, 1024, 4096} {
		loss := noisyQuadratic(must(base.Rescale(batch, base.Tokens, 0)))
		t.Logf("batch %v: loss %.4f", batch, loss)
		wantNear(t, "the rescaled loss", loss, 0.0151, 0.002)
	}
	base.Batch = 1024
	wantNear(t, "the loss without rescaling", noisyQuadratic(base), 1.25, 0.05)
}
