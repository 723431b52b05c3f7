package sampling

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/testenv"
)

var minusInf = float32(math.Inf(-1))

func zipfLogits(size int, exponent float64) []float32 {
	logits := make([]float32, size)
	for i := range logits {
		logits[i] = float32(12 - exponent*math.Log(float64(1+(7919*int64(i)+12345)%int64(size))))
	}
	return logits
}

func distributionOf(t *testing.T, logits []float32, mask Mask, o TokenOptions, history ...int) ([]float64, *TokenSampler) {
	t.Helper()
	s, p := must(NewTokenSampler(len(logits), &o)), make([]float64, len(logits))
	noError(t, s.Accept(history...))
	token := must(s.Sample(logits, mask))
	if noError(t, s.Distribution(p)); p[token] == 0 {
		t.Fatalf("drew token %d, which has no chance", token)
	}
	wantNear(t, "LogProb", must(s.LogProb(token)), math.Log(p[token]), 1e-9)
	return p, s
}

func survivors(p []float64) int { return floats.Count(func(x float64) bool { return x > 0 }, p) }

func TestTokenSamplerMatchesLlamaCpp(t *testing.T) {
	type reference struct {
		Cases []struct {
			V, Kept                                     int
			S, Temperature, Repeat, Frequency, Presence float64
			Order                                       string
			TopK                                        int     `json:"top_k"`
			TopP                                        float64 `json:"top_p"`
			MinP                                        float64 `json:"min_p"`
			LastN                                       int     `json:"last_n"`
			History, IDs                                []int
			Probs                                       []float64
		}
	}
	for _, c := range testenv.JSON[reference](t, "testdata/token_sampler.json").Cases {
		p, s := distributionOf(t, zipfLogits(c.V, c.S), nil, TokenOptions{
			Temperature: &c.Temperature, TopK: c.TopK, TopP: &c.TopP, MinP: c.MinP, Window: c.LastN,
			Order:         map[string]StageOrder{"ollama": OrderOllama, "llama.cpp": OrderLlamaCpp}[c.Order],
			RepeatPenalty: c.Repeat, FrequencyPenalty: c.Frequency, PresencePenalty: c.Presence,
		}, c.History...)
		if top := must(s.Top(make([]int, 8))); survivors(p) != c.Kept || !slices.Equal(top, c.IDs) {
			t.Errorf("%+v: kept %d, led by %v", c, survivors(p), top)
		}
		for i, id := range c.IDs {
			wantNear(t, "probability", p[id], c.Probs[i], 1e-5)
		}
	}
	logits := zipfLogits(262144, 1.5)
	for temperature, want := range map[float64]float64{0.7: 5, 1: 57, 1.5: 71059} {
		p, _ := distributionOf(t, logits, nil, TokenOptions{Temperature: &temperature, TopP: new(0.9)})
		wantNear(t, "the nucleus", float64(survivors(p)), want, 0)
	}
}

// sortEverything is the definition: each stage in turn on a sorted list.
func sortEverything(logits []float32, mask Mask, o TokenOptions) (p []float64, ranked []int) {
	for id, logit := range logits {
		if logit > minusInf && (mask == nil || mask.Allows(id)) {
			ranked = append(ranked, id)
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	temperature := 1.0
	weights := func() (w []float64) {
		for _, id := range ranked {
			w = append(w, math.Exp((float64(logits[id])-float64(logits[ranked[0]]))/temperature))
		}
		return w
	}
	for _, stage := range []string{"tmkp", "ktpm", "kpmt"}[o.Order] {
		switch w := weights(); {
		case stage == 't':
			temperature = *o.Temperature
		case stage == 'k' && o.TopK > 0:
			ranked = ranked[:min(o.TopK, len(ranked))]
		case stage == 'm':
			ranked = ranked[:floats.Count(func(x float64) bool { return x >= o.MinP }, w)]
		case stage == 'p' && *o.TopP < 1:
			floats.CumSum(w, w)
			ranked = ranked[:1+slices.IndexFunc(w, func(x float64) bool { return x >= *o.TopP*w[len(w)-1] })]
		}
	}
	p = make([]float64, len(logits))
	for i, weight := range weights() {
		p[ranked[i]] = weight
	}
	floats.Scale(1/floats.Sum(p), p)
	return p, ranked
}

func TestTokenSamplerMatchesSorting(t *testing.T) {
	rng := seeded(3)
	for trial := range 600 {
		logits, spread := make([]float32, 1+rng.IntN([]int{40, 700, 6000}[trial%3])), []float64{0, 0.3, 3, 20}[rng.IntN(4)]
		var mask Mask
		for i := range logits {
			if logits[i] = float32(spread * rng.NormFloat64()); trial%2 == 0 {
				logits[i] = float32(math.Round(float64(logits[i]))) // ties, and both zeros
			}
			if i > 0 && rng.IntN(20) == 0 {
				logits[i] = minusInf
			}
			if trial%5 == 0 && i%70 == 0 {
				mask = append(mask, rng.Uint64()|1)
			}
		}
		if trial%7 == 0 {
			slices.Sort(logits[1:])
		}
		o := TokenOptions{
			Temperature: new(0.4 + 2*rng.Float64()), TopK: []int{0, 0, 1, 7, 900}[rng.IntN(5)], Order: StageOrder(rng.IntN(3)),
			TopP: new([]float64{1, 0, rng.Float64(), rng.Float64()}[rng.IntN(4)]), MinP: []float64{0, 0, 1, rng.Float64() / 9}[rng.IntN(4)],
		}
		before := slices.Clone(logits)
		got, s := distributionOf(t, logits, mask, o)
		want, ranked := sortEverything(logits, mask, o)
		if !floats.EqualApprox(got, want, 1e-12) || !slices.Equal(must(s.Top(make([]int, 9))), ranked[:min(9, len(ranked))]) || !slices.Equal(logits, before) {
			t.Fatalf("trial %d, %+v: %d survivors, want %d", trial, o, survivors(got), survivors(want))
		}
	}
}

func TestDrawsFollowTheDistribution(t *testing.T) {
	logits := zipfLogits(1100, 0.7)
	for _, o := range []TokenOptions{{}, {TopK: 30}, {TopP: new(0.6)}} {
		o.Src = seeded(4)
		p, s := distributionOf(t, logits, nil, o)
		const draws = 30000
		counts := make([]float64, len(p))
		for range draws {
			counts[must(s.Sample(logits, nil))]++
		}
		floats.Scale(draws, p)
		if chance := (distuv.ChiSquared{K: float64(survivors(p) - 1)}).Survival(stat.ChiSquare(counts, p)); !(chance > 1e-4) {
			t.Errorf("%+v: χ² has p = %v", o, chance)
		}
	}
	if index, _ := numeric.Locate([]float64{0, 1, 0}, 1.5); index != 1 {
		t.Errorf("a target past the total landed on %d", index)
	}
}

func TestTokenMistakesOfPeers(t *testing.T) {
	log := func(p float64) float32 { return float32(math.Log(p)) }
	for name, c := range map[string]struct {
		logits []float32
		o      TokenOptions
		want   []float64
	}{
		"top-k 1, then top-p":  {[]float32{1, 2}, TokenOptions{TopK: 1, TopP: new(0.8)}, []float64{0, 1}},
		"a tie at top-k":       {[]float32{log(.4), log(.3), log(.3), minusInf}, TokenOptions{TopK: 2}, []float64{4.0 / 7, 3.0 / 7, 0, 0}},
		"top-p 0":              {[]float32{1, 2}, TokenOptions{TopP: new(0.0)}, []float64{0, 1}},
		"penalties and greedy": {[]float32{2, 1}, TokenOptions{Temperature: new(0.0), RepeatPenalty: 5}, []float64{0, 1}},
		"a tiny temperature":   {[]float32{3e38, -3e38}, TokenOptions{Temperature: new(1e-30)}, []float64{1, 0}},
		"the least one":        {[]float32{1, 2}, TokenOptions{Temperature: new(5e-324), TopP: new(0.5), MinP: 0.1}, []float64{0, 1}},
		"a huge one":           {[]float32{1, minusInf, 2}, TokenOptions{Temperature: new(1e308), MinP: 0.1}, []float64{0.5, 0, 0.5}},
		"bias":                 {[]float32{1, 2, 3}, TokenOptions{Bias: map[int]float32{0: 1, 2: minusInf}}, []float64{0.5, 0.5, 0}},
	} {
		if p, _ := distributionOf(t, c.logits, nil, c.o, 0); !floats.EqualApprox(p, c.want, 1e-7) {
			t.Errorf("%s: got %v, want %v", name, p, c.want)
		}
	}
}

func TestPenaltyWindow(t *testing.T) {
	rng := seeded(5)
	for _, window := range []int{0, 1, 5} {
		s := must(NewTokenSampler(6, &TokenOptions{FrequencyPenalty: 1, PresencePenalty: 0.5, Window: window}))
		var history []int
		for step := range 200 {
			if step == 100 {
				s.Reset()
				history = nil
			}
			history = append(history, rng.IntN(6))
			noError(t, s.Accept(history[len(history)-1]))
			want := make([]float32, 6)
			for _, token := range history[max(len(history)-cmp.Or(window, 999), 0):] {
				want[token] = min(want[token], -0.5) - 1
			}
			if got := s.adjust(make([]float32, 6), nil); !slices.Equal(got, want) {
				t.Fatalf("window %d: logits = %v, want %v", window, got, want)
			}
		}
	}
}

func TestTokenSamplerAllocatesNothing(t *testing.T) {
	logits, mask, top := zipfLogits(20000, 1.1), Mask(slices.Repeat([]uint64{0xf0f0f}, 400)), make([]int, 5)
	for _, o := range []TokenOptions{{}, {Temperature: new(0.0)}, {TopK: 40, RepeatPenalty: 1.1}, {TopP: new(0.95)}, {MinP: 0.05, TopP: new(0.9), Order: OrderOllama}} {
		s := must(NewTokenSampler(len(logits), &o))
		testenv.NoAllocs(t, func() {
			must(s.Sample(logits, mask))
			token := must(s.Sample(logits, nil))
			must(s.LogProb(token))
			must(s.Top(top))
			noError(t, s.Accept(token))
		})
	}
}

func TestTokenSamplerBadInput(t *testing.T) {
	nan := float32(math.NaN())
	for text, o := range map[string]TokenOptions{
		"Temperature": {Temperature: new(-1.0)}, "TopK": {TopK: -1}, "TopP": {TopP: new(1.1)}, "MinP": {MinP: math.NaN()},
		"Order": {Order: 3}, "RepeatPenalty": {RepeatPenalty: -1}, "Window": {Window: 1 << 30},
		"a token of Bias": {Bias: map[int]float32{3: 0}}, "Bias[0]": {Bias: map[int]float32{0: nan}},
	} {
		wantRefused(t, errorOf(NewTokenSampler(3, &o)), text)
	}
	wantError(t, errorOf(NewTokenSampler(math.MaxInt, nil)), quoin.ErrTooLarge, "size")
	for _, zero := range []*TokenSampler{nil, {}} {
		zero.Reset()
		for _, err := range []error{errorOf(zero.Sample(nil, nil)), zero.Accept(0), zero.SetTemperature(1), zero.Distribution(nil), errorOf(zero.LogProb(0)), errorOf(zero.Top(nil))} {
			wantError(t, err, quoin.ErrShape, "NewTokenSampler")
		}
	}

	s := must(NewTokenSampler(3, nil))
	wantError(t, errorOf(s.LogProb(0)), quoin.ErrShape, "first Sample")
	must(s.Sample([]float32{0, nan, 1}, Mask{0b101})) // NaN under the mask is harmless
	wantError(t, errorOf(s.Sample([]float32{0, nan, 0}, nil)), quoin.ErrNotFinite, "logits[1]")
	wantError(t, errorOf(s.Sample([]float32{0, 0, -minusInf}, nil)), quoin.ErrNotFinite, "logits[2]")
	wantError(t, errorOf(s.Sample([]float32{minusInf, 0, 0}, Mask{0b11001})), quoin.ErrInfeasible, "no token")
	wantError(t, errorOf(s.Sample([]float32{0, 0, 0}, Mask{})), quoin.ErrInfeasible, "no token")
	wantError(t, errorOf(s.Sample(nil, nil)), quoin.ErrShape, "logits")
	wantError(t, s.Accept(0, 3), quoin.ErrOutOfRange, "token")
	wantError(t, s.SetTemperature(math.Inf(1)), quoin.ErrNotFinite, "temperature")
	if top := must(s.Top(make([]int, 3))); !slices.Equal(top, []int{2, 0}) {
		t.Errorf("failed calls changed the distribution: Top = %v", top)
	}
}
