package sampling_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/sampling"
)

// must stands in for error handling.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExamplePassAtK() {
	fmt.Printf("%.3f\n", must(sampling.PassAtK(200, 7, 10)))
	_, err := sampling.PassAtK(2, 0, 5)
	fmt.Println(err != nil)
	// Output:
	// 0.306
	// true
}

func ExampleTrials_PassRate() {
	trials := sampling.Trials{Samples: [][]int{{10, 10}, {10, 10}}, Correct: [][]int{{3, 0}, {1, 4}}}
	fmt.Printf("%.3f\n", must(trials.PassRate([]int{2, 2})).Value)
	// Output: 0.633
}

func ExampleTrials_Allocate() {
	// The chance of a correct answer to three questions, at a low and a high temperature.
	trials := sampling.Trials{Probabilities: mat.NewDense(3, 2, []float64{
		0.9, 0.1,
		0.0, 0.2,
		0.3, 0.3,
	})}
	a := must(trials.Allocate(context.Background(), 8, nil))
	fmt.Printf("draw %v to pass %.3f (optimal: %v)\n", a.Counts, a.PlugInRate, a.Optimal)
	fmt.Printf("setting %d alone passes %.3f, and an oracle %.3f\n", a.Single, a.SinglePlugInRate, a.Dulling.Oracle)
	// Output:
	// draw [1 7] to pass 0.895 (optimal: true)
	// setting 1 alone passes 0.781, and an oracle 0.925
}

func ExampleTrials_Recommend() {
	// Two models were each asked 60 questions 20 times. They are good at different ones.
	var trials sampling.Trials
	for q := range 60 {
		trials.Samples = append(trials.Samples, []int{20, 20})
		trials.Correct = append(trials.Correct, [][]int{{9, 0}, {12, 3}, {0, 7}}[q%3])
	}
	for _, r := range must(trials.Recommend(context.Background(), []int{1, 8}, nil)) {
		fmt.Printf("K=%d: gain %.2f to %.2f, mix: %v, draw %v\n", r.Budget, r.Gain.Lower, r.Gain.Upper, r.Mix, r.Counts)
	}
	// Output:
	// K=1: gain 0.00 to 0.00, mix: false, draw [1 0]
	// K=8: gain 0.10 to 0.41, mix: true, draw [4 4]
}

func ExampleNewTokenSampler() {
	logits := []float32{2, 1.5, 0.5, -1, -3}
	sampler := must(sampling.NewTokenSampler(len(logits), &sampling.TokenOptions{
		Temperature: new(0.8), TopP: new(0.95), RepeatPenalty: 1.5, Src: rand.NewPCG(1, 2),
	}))
	check(sampler.Accept(0)) // the prompt

	token := must(sampler.Sample(logits, nil))
	fmt.Println("drew", token)
	for _, id := range must(sampler.Top(make([]int, 5))) {
		fmt.Printf("token %d had the chance %.3f\n", id, math.Exp(must(sampler.LogProb(id))))
	}
	// Output:
	// drew 0
	// token 1 had the chance 0.477
	// token 0 had the chance 0.387
	// token 2 had the chance 0.137
}

func ExampleVocabulary_Regexp() {
	tokens := []string{"yes", "no", "t", " sure", "maybe", "</s>"}
	vocabulary := must(sampling.NewVocabulary(tokens, 5))
	cursor := must(vocabulary.Regexp(`yes|no|not sure`)).Start()
	sampler := must(sampling.NewTokenSampler(len(tokens), &sampling.TokenOptions{Temperature: new(0.0)}))

	var mask sampling.Mask
	for !cursor.Ended() {
		logits := []float32{0, 2, 1, 0, 9, 0} // the model would like to say "maybe"
		mask = must(cursor.Mask(mask))
		check(cursor.Accept(must(sampler.Sample(logits, mask))))
	}
	fmt.Println(must(cursor.Text()))
	// Output: not sure
}

func ExampleVocabulary_Grammar() {
	tokens := []string{"[", "]", "]]", "]]]", "}", ",", "1"}
	cursor := must(must(sampling.NewVocabulary(tokens)).Grammar(sampling.JSONGrammar)).Start()
	check(cursor.AcceptText("[[tr"))
	forced := must(cursor.Forced())
	check(cursor.AcceptText(forced))

	fmt.Printf("forced %q, then one of", forced)
	for id := range must(cursor.Mask(nil)).Tokens() {
		fmt.Printf(" %q", tokens[id])
	}
	fmt.Println()
	// Output: forced "ue", then one of "]" "]]" ","
}

func ExampleDiffusion_Sample() {
	// An exact model of the noise in data from N(3, 1). Yours would call a network.
	model := sampling.Diffusion{Dim: 1, Predicts: sampling.PredictNoise,
		Model: func(dst, x *mat.Dense, _ int, alphaBar float64) error {
			dst.Apply(func(_, _ int, x float64) float64 { return math.Sqrt(1-alphaBar) * (x - 3*math.Sqrt(alphaBar)) }, x)
			return nil
		},
	}
	result := must(model.Sample(context.Background(), 5000, &sampling.DiffusionOptions{Src: rand.NewPCG(1, 2)}))
	fmt.Printf("mean %.1f\n", stat.Mean(mat.Col(nil, 0, result.Samples), nil))
	// Output: mean 3.0
}

func ExampleNoiseGrid_Resolve() {
	levels, alphaBar, err := sampling.NoiseGrid{Cosine: true, Steps: 4}.Resolve()
	fmt.Printf("%v %.3f %v\n", levels, alphaBar, err)
	// Output: [999 749 499 249] [0.000 0.144 0.494 0.847] <nil>
}

// Drift carries samples away from the data, and alignment brings them back.
func ExampleNewGaussianMixture() {
	const dim = 32
	variances := make([]float64, dim)
	for i := range variances {
		variances[i] = 0.04
	}
	mixture := must(sampling.NewGaussianMixture(context.Background(), sampling.NoiseGrid{}, nil,
		mat.NewDense(1, dim, nil), []mat.Symmetric{mat.NewDiagDense(dim, variances)}))

	for _, strength := range []float64{0, 1} {
		result := must(mixture.Diffusion().Sample(context.Background(), 100, &sampling.DiffusionOptions{
			Perturb: func(x *mat.Dense, _ int) error { x.Scale(1.03, x); return nil },
			Align:   mixture, Strength: &strength, Src: rand.NewPCG(1, 2),
		}))
		fmt.Printf("strength %v: deviation %.1f\n", strength, stat.StdDev(result.Samples.RawMatrix().Data, nil))
	}
	// Output:
	// strength 0: deviation 0.8
	// strength 1: deviation 0.2
}

func ExampleTrainTimeNetwork() {
	grid := sampling.NoiseGrid{AlphaBar: []float64{0.999, 0.01}}
	data := mat.NewDense(1, 4, []float64{1, 1, 1, 1})
	network := must(sampling.TrainTimeNetwork(context.Background(), grid, data,
		&sampling.TrainOptions{Steps: 200, Hidden: 16, LearningRate: 0.02, Src: rand.NewPCG(1, 2)}))

	var loaded sampling.TimeNetwork
	check(loaded.UnmarshalBinary(must(network.MarshalBinary())))
	logs := mat.NewDense(1, 2, nil)
	check(loaded.LogPosterior(logs, data))
	fmt.Println("clean data looks like the last step:", logs.At(0, 1) > logs.At(0, 0))
	// Output: clean data looks like the last step: true
}

func ExampleFlow_Sample() {
	// Sequences of exactly six symbols, all 0, grown around the motif 1 1.
	flow := must(sampling.NewLengthFlow([]float64{6: 1}, []float64{1, 0}))
	result := must(flow.Sample(context.Background(), 2, &sampling.FlowOptions{
		Motif: sampling.Sequence{Symbols: []int{1, 1}}, Closed: []int{1},
		Method: sampling.FlowEvents, Src: rand.NewPCG(1, 2),
	}))
	for _, s := range result.Sequences {
		fmt.Println(s.Symbols)
	}
	// Output:
	// [1 1 0 0 0 0]
	// [0 0 0 1 1 0]
}

// The loss of an exact model is the entropy, which is log 2 here.
func ExampleFlow_Loss() {
	corpus := []sampling.Sequence{{Symbols: []int{0}}, {Symbols: []int{1, 1}}}
	flow := must(sampling.NewCorpusFlow(corpus, 2, nil))
	loss := must(flow.Loss(context.Background(), corpus, &sampling.LossOptions{Draws: 5000, Src: rand.NewPCG(1, 2)}))
	fmt.Printf("%.1f nats\n", loss.Mean.Value)
	// Output: 0.7 nats
}

func ExampleTrainFlow() {
	ctx := context.Background()
	data := []sampling.Sequence{{Symbols: []int{0, 1}}, {Symbols: []int{0, 0, 1, 1}}}
	network := must(sampling.TrainFlow(ctx, data, 2,
		&sampling.TrainOptions{Steps: 300, Hidden: 16, LearningRate: 0.01, Src: rand.NewPCG(1, 2)}))

	baseline := must(sampling.NewLengthFlow([]float64{2: 1, 4: 1}, []float64{1, 1}))
	opts := &sampling.LossOptions{Draws: 500, Src: rand.NewPCG(3, 4)}
	trained, independent := must(network.Flow().Loss(ctx, data, opts)), must(baseline.Loss(ctx, data, opts))
	fmt.Println("better than independent symbols:", trained.Mean.Value < independent.Mean.Value)
	// Output: better than independent symbols: true
}

// captioned has a word, 0 or 1, and three pixels, from 2 to 4, that depend on it.
func captioned() sampling.Masked {
	m := sampling.Masked{
		Modalities: []sampling.Modality{{First: 0, Count: 2, Mask: 5}, {First: 2, Count: 3, Mask: 6}},
		Layout:     []int{0, 1, 1, 1},
	}
	dark, bright := []float64{0.8, 0.1, 0.1}, []float64{0.1, 0.1, 0.8}
	m.Denoise = must(m.MixtureDenoiser(nil, [][][]float64{{{1, 0}, dark, dark, dark}, {{0, 1}, bright, bright, bright}}))
	return m
}

func ExampleMasked_Sample() {
	model := captioned()
	model.Prompt = []bool{true, false, false, false}
	fmt.Println(must(model.Sample(context.Background(), []int{1, 0, 0, 0}, &sampling.MaskedOptions{
		Method: sampling.MaskedByConfidence, Guidance: new(2.0),
		Tokens: []sampling.TokenOptions{{}, {Temperature: new(0.0)}},
	})))
	// Output: [1 4 4 4]
}

func ExampleMasked_Loss() {
	loss := must(captioned().Loss(context.Background(), [][]int{{0, 2, 2, 2}}, &sampling.LossOptions{Draws: 5000, Src: rand.NewPCG(1, 2)}))
	exact := -math.Log(0.5 * 0.8 * 0.8 * 0.8)
	fmt.Printf("within three standard errors of %.2f: %v\n", exact, math.Abs(loss.Mean.Value-exact) < 3*loss.MonteCarloError)
	// Output: within three standard errors of 1.36: true
}

func ExampleMasked_Corrupt() {
	for _, c := range must(captioned().Corrupt([]int{0, 2, 2, 3}, sampling.EstimatorAntiMask, rand.NewPCG(1, 2))) {
		fmt.Printf("%v weighs %.2f\n", c.Tokens, c.Weights)
	}
	// Output:
	// [0 6 6 3] weighs [0.00 0.95 0.95 0.00]
	// [5 2 2 6] weighs [1.05 0.00 0.00 1.05]
}

func ExampleAdamW_Rescale() {
	tuned := sampling.AdamW{LearningRate: 1e-3, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-8, WeightDecay: 0.1, Batch: 256, Tokens: 1e9}
	large := must(tuned.Rescale(1024, 1e9, 0.44))
	fmt.Printf("rate %.3g, betas %.3f and %.3f\n", large.LearningRate, large.Beta1, large.Beta2)
	// Output: rate 0.002, betas 0.656 and 0.961
}
