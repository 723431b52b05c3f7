package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/examples/internal/llama"
	"github.com/quoin/quoin/internal/testenv"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRandomModel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	got := clitest.JSON[report](t, run)
	if !got.Generated || got.KL["full"] > 1e-9 || !(got.KL["coreset"] < got.KL["sink_recent"]) || got.Bytes["hybrid"] >= got.Bytes["full"] {
		t.Errorf("got %+v", got)
	}
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "model.bin", "-model", clitest.File(t, "model.bin", "not a model"))
	clitest.Fails(t, run, "story 0 has token 999", "-stories", clitest.File(t, "stories.json", `{"stories": [{"tokens": [1, 999]}]}`))
	clitest.Fails(t, run, "-budget", "-budget", "0")
}

func realModel(t *testing.T) (*llama.Model, [][]int) {
	if testing.Short() {
		t.Skip("slow")
	}
	model := must(llama.Load(testenv.Data(t, "attention", "stories260K.bin")))
	return model, must(model.ReadStories(testenv.Data(t, "attention", "stories_eval.json")))
}

// The expected figures come from an independent prototype in NumPy.
func about(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if t.Logf("%s: %.4g", what, got); !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s = %.4g, want %.4g within %g%%", what, got, want, 100*share)
	}
}

func TestCompressionOfTheRealModel(t *testing.T) {
	model, stories := realModel(t)
	for _, row := range []struct {
		prompt, budget int
		want           map[attention.Method]float64
	}{
		{384, 48, map[attention.Method]float64{
			attention.Refit: 0.0011, attention.Subset: 0.0019, attention.TopAttention: 0.0095, attention.ObservationWindow: 0.020,
			attention.SinkRecent: 0.027, attention.HeavyHitters: 0.034, attention.Uniform: 0.059,
		}},
		{384, 24, map[attention.Method]float64{
			attention.Refit: 0.0047, attention.Subset: 0.0070, attention.TopAttention: 0.021, attention.ObservationWindow: 0.039,
			attention.SinkRecent: 0.043, attention.HeavyHitters: 0.051,
		}},
		{384, 96, map[attention.Method]float64{
			attention.Refit: 0.00026, attention.Subset: 0.00040, attention.TopAttention: 0.0045, attention.ObservationWindow: 0.011,
			attention.SinkRecent: 0.0091, attention.HeavyHitters: 0.019, attention.Uniform: 0.033,
		}},
		{0, 32, map[attention.Method]float64{attention.Refit: 0.0047, attention.Subset: 0.0064, attention.SinkRecent: 0.080, attention.HeavyHitters: 0.089}},
		{0, 128, map[attention.Method]float64{attention.SinkRecent: 0.0096}},
	} {
		for method, want := range row.want {
			t.Run(fmt.Sprintf("%v, prompt %d, budget %d", method, row.prompt, row.budget), func(t *testing.T) {
				if method != attention.Refit || row.budget != 48 && row.budget != 32 {
					testenv.Long(t)
				}
				share := 0.1
				if method == attention.Uniform {
					share = 0.25 // one random draw
				}
				c := compressed(method, row.budget, row.prompt, rand.New(rand.NewPCG(1, 1)))
				about(t, "KL", must(must(model.NewTrial(t.Context(), stories, row.prompt)).Score(t.Context(), c.newCache)).KL, want, share)
			})
		}
	}
}

func TestHybridCacheOfTheRealModel(t *testing.T) {
	model, stories := realModel(t)
	teacher, heldOut := must(model.Record(t.Context(), stories[:4])), must(model.Record(t.Context(), stories[4:]))
	for i := range stories {
		stories[i] = append(stories[i], llama.EndToken) // so that all 512 positions are scored
	}
	trial := must(model.NewTrial(t.Context(), stories[4:], 0))
	for i, row := range []struct {
		sinks, window, routed int
		state                 string
		headError, kl         float64
	}{
		{1, 47, 16, "delta", 0.070, 0.0157}, {1, 47, 16, "accumulate", 0.070, 0.0154}, {1, 47, 16, "off", 0.100, 0.0282},
		{0, 64, 0, "off", 0.109, 0.0440}, {8, 56, 0, "off", 0.113, 0.0416}, {8, 56, 0, "delta", 0.091, 0.0321},
		{1, 1, 0, "delta", 0.616, 0.60}, {1, 1, 0, "accumulate", 0.649, 0.81},
	} {
		t.Run(fmt.Sprint(row), func(t *testing.T) {
			if i > 0 {
				testenv.Long(t)
			}
			like := &attention.HybridCache[float32]{Sinks: &row.sinks, Window: row.window, Routed: &row.routed}
			if row.state == "accumulate" {
				like.Rule = attention.Accumulate
			}
			c := contender{newCache: func(int) cache { return like.Clone() }}
			if row.state != "off" {
				c = must(hybrid(t.Context(), like, teacher))
			}
			about(t, "error", headError(t, c, heldOut), row.headError, 0.05)
			about(t, "KL", must(trial.Score(t.Context(), c.newCache)).KL, row.kl, 0.05)
		})
	}
}

// headError is the relative error of a head's output on the exact model's
// activations, averaged over heads.
func headError(t *testing.T, c contender, layers []llama.Activations) (mean float64) {
	for layer, a := range layers {
		heads := a.Q[0].Heads
		wrong, size := make([]float64, heads), make([]float64, heads)
		for i, q := range a.Q {
			got, want := attention.HeadsFirst[float32](heads, q.Tokens, q.Width, nil), attention.HeadsFirst[float32](heads, q.Tokens, q.Width, nil)
			must(0, c.newCache(layer).Step(t.Context(), got, q, a.K[i], a.V[i]))
			must(0, attention.Exact(t.Context(), want, q, a.K[i], a.V[i], &attention.ExactOptions{Causal: true}))
			for j, x := range want.Data {
				wrong[j/want.HeadStride] += math.Pow(float64(got.Data[j]-x), 2)
				size[j/want.HeadStride] += float64(x * x)
			}
		}
		for h := range heads {
			mean += math.Sqrt(wrong[h]/size[h]) / float64(heads*len(layers))
		}
	}
	return mean
}

func TestCompressionWithoutProbes(t *testing.T) {
	testenv.Long(t)
	model, stories := realModel(t)
	layers, trial := must(model.Record(t.Context(), stories)), must(model.NewTrial(t.Context(), stories, 384))
	norms := make([]float64, len(layers)) // the largest of a query
	for layer, a := range layers {
		for _, q := range a.Q {
			for i := range q.Heads * q.Tokens {
				row := blas32.Vector{N: q.Width, Inc: 1, Data: q.Row(i/q.Tokens, i%q.Tokens)}
				norms[layer] = max(norms[layer], float64(blas32.Nrm2(row)))
			}
		}
	}
	rng := rand.New(rand.NewPCG(1, 1))
	kl := func(method attention.Method, budget int) float64 {
		return must(trial.Score(t.Context(), func(layer int) cache {
			c := compressed(method, budget, 384, rng).newCache(layer).(*promptCache)
			c.Recent, c.QueryNorm = 16, &norms[layer]
			return c
		})).KL
	}
	about(t, "a ball's subset", kl(attention.Subset, 48), 0.016, 0.1)
	about(t, "a uniform sample", kl(attention.Uniform, 24), 0.12, 0.25)
}
