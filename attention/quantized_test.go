package attention

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
)

func remembered(t *testing.T, cache *QuantizedCache[float64], x tensor) tensor {
	t.Helper()
	ok(t, cache.Append(t.Context(), x, x))
	k, _ := cache.Tensors()
	return k
}

func values(estimates []quoin.Estimate) (xs []float64) {
	for _, e := range estimates {
		xs = append(xs, e.Value)
	}
	return xs
}

func TestQuantizationReference(t *testing.T) {
	for _, c := range cases[struct {
		X, Rotated, Dequantized rows
		Signs1, Signs2          []float64
		Pooled                  float64   `json:"kurtosis_pooled"`
		PerChannel              []float64 `json:"kurtosis_per_channel"`
		PooledRotated           float64   `json:"kurtosis_pooled_rotated"`
		Bits, Group             int
	}](t, "quant_cases.json") {
		x, r := stack(c.X), rotation[float64]{c.Signs1, c.Signs2}
		cache := &QuantizedCache[float64]{KeyBits: c.Bits, Group: c.Group, Layout: PerToken}
		near(t, "dequantized", remembered(t, cache, x).Data, stack(c.Dequantized).Data, 1e-9)
		kurtosis := must(Kurtosis(x))
		near(t, "kurtosis", append(values(kurtosis.Channels), kurtosis.Pooled.Value), append(c.PerChannel, c.Pooled), 1e-9)
		near(t, "by token", values(must(Kurtosis(tensorOf(transposed(x.matrix(0))))).Tokens), c.PerChannel, 1e-9)
		for row := range slices.Chunk(x.Data, x.Width) {
			r.apply(row)
		}
		near(t, "rotated", append(x.Data, must(Kurtosis(x)).Pooled.Value), append(stack(c.Rotated).Data, c.PooledRotated), 1e-9)
		r.undo(x.Row(0, 0))
		near(t, "rotated back", x.Row(0, 0), c.X[0], 1e-12)
	}
}

func TestCodesArePackedAndWithinHalfAStep(t *testing.T) {
	x := gaussian[float64](seeded(1), 2, 10, 21)
	for bits := 2; bits <= 8; bits++ {
		cache := &QuantizedCache[float64]{KeyBits: bits, ValueBits: 2, Group: 8, Layout: PerToken}
		got := remembered(t, cache, x)
		for i, value := range x.Data {
			start := i - i%21%8
			group := x.Data[start:min(start+8, i-i%21+21)]
			if step := (floats.Max(group) - floats.Min(group)) / float64(int(1)<<bits-1); math.Abs(got.Data[i]-value) > step/2+1e-15 {
				t.Fatalf("%d bits: %v became %v, with a step of %v", bits, value, got.Data[i], step)
			}
		}
		if want := int64(20 * ((21*bits+7)/8 + 6 + 2*3*2*8)); cache.Bytes() != want {
			t.Errorf("%d bits: Bytes = %d, want %d", bits, cache.Bytes(), want)
		}
	}
}

func TestConstantGroupsRoundTrip(t *testing.T) {
	x := stack(rows{{9, 9}, {-9, -9}})
	near(t, "remembered", remembered(t, &QuantizedCache[float64]{Group: 2, Layout: PerToken}, x).Data, x.Data, 0)
}

// A width of 96 is no power of two, and no multiple of the group.
func TestPackedAttentionIsExactOnWhatIsRemembered(t *testing.T) {
	rng := seeded(2)
	q, k, v := gaussian[float64](rng, 4, 230, 96), gaussian[float64](rng, 2, 230, 96), gaussian[float64](rng, 2, 230, 7)
	for layout := range CenteredRotated + 1 {
		for _, span := range [][2]int{{20, 30}, {63, 64}, {229, 230}, {192, 222}} { // in which nothing is repacked
			from, to := span[0], span[1]
			cache := &QuantizedCache[float64]{Layout: layout, Group: 64, Src: rng}
			ok(t, cache.Append(t.Context(), k.Slice(0, from), v.Slice(0, from)))
			got := decode(t, cache, q.Slice(from, to), k.Slice(from, to), v.Slice(from, to), to-from)
			keys, values := cache.Tensors()
			near(t, layout.String(), got.Data, exact(q.Slice(from, to), keys, values, &ExactOptions{Causal: true}).Data, 1e-10)
			if e := max(frobeniusError(keys, k.Slice(0, to)), frobeniusError(values, v.Slice(0, to))); e > 0.12 {
				t.Errorf("%v remembers with an error of %v", layout, e)
			}
		}
	}
}

func TestRotationPaysWithOutlyingChannels(t *testing.T) {
	for width, target := range map[int]float64{128: 21.5, 96: 20.5} {
		rng := seeded(3)
		outliers := rng.Perm(width)[:4]
		x := mapped(gaussian[float64](rng, 1, 2048, width), func(x float64, c int) float64 {
			if slices.Contains(outliers, c) {
				return 20 * x
			}
			return x
		})
		decibels := func(layout Layout) float64 {
			return -20 * math.Log10(frobeniusError(remembered(t, &QuantizedCache[float64]{Layout: layout, Group: width, Src: rng}, x), x))
		}
		within(t, "plain", decibels(PerToken), 11, 15)
		within(t, "rotated", decibels(Rotated), target, 25)
	}
}

func TestLayoutsOnRealHeads(t *testing.T) {
	skipIfShort(t)
	for _, row := range []struct {
		files  []string
		stride int
		want   map[Layout]float64
	}{
		{storyHeads, 1, map[Layout]float64{PerToken: 0.366, Rotated: 0.39, CenteredRotated: 0.32, KeysPerChannel: 0.166}},
		// CenteredRotated is the mean of 30 draws in NumPy, which scatter by 0.003.
		{ocrHeads, 8, map[Layout]float64{PerToken: 0.013, Rotated: 0.021, CenteredRotated: 0.0162, KeysPerChannel: 0.019}},
	} {
		const draws = 3
		rng, means := seeded(4), map[Layout]float64{}
		for _, file := range slices.Repeat(row.files, draws) {
			q, k, v := realHead(t, file)
			cache := &QuantizedCache[float64]{Src: rng}
			errors := must(cache.ChooseLayout(t.Context(), every(q, 0, row.stride), k, v))
			for layout, e := range errors {
				if means[layout] += e / float64(draws*len(row.files)); e < errors[cache.Layout] {
					t.Errorf("chose %v from %v", cache.Layout, errors)
				}
			}
		}
		for layout, want := range row.want {
			if layout.rotated() { // a mean of three random draws
				about(t, layout.String(), means[layout], want, 0.25)
			} else {
				within(t, layout.String(), means[layout], want-0.0005, want+0.0005)
			}
		}
	}
}

func laplace(seed uint64, n int) []float64 {
	xs, source := make([]float64, n), distuv.Laplace{Scale: 1, Src: seeded(seed)}
	for i := range xs {
		xs[i] = source.Rand()
	}
	return xs
}

func TestMomentsMergeAndIgnoreAnOffset(t *testing.T) {
	xs := laplace(5, 1000)
	var whole, left, right Moments
	ok(t, whole.Add(xs...))
	for _, x := range xs[:300] {
		ok(t, left.Add(x+1e8))
	}
	floats.AddConst(1e8, xs)
	ok(t, right.Add(xs[300:]...))
	fails(t, right.Add(1, math.NaN()), quoin.ErrNotFinite, "xs[1]")
	ok(t, left.Merge(&right))
	within(t, "the change", left.Kurtosis().Value-whole.Kurtosis().Value, -1e-5, 1e-5)

	var constant Moments
	for range 3 {
		if ok(t, constant.Add(0.1, 0.1, 0.1)); constant.Kurtosis().Defined {
			t.Errorf("equal numbers have kurtosis %v", constant.Kurtosis())
		}
	}
}

func TestPropagateKurtosis(t *testing.T) {
	weights := mat.NewDense(4, 4, []float64{1, -1, 1, -1, 0, 1e300, 0, 0, 0, 0, 0, 0, 1, 0.5, 0, -2})
	got := must(PropagateKurtosis(weights, []float64{2, 2, 2, 2}, []float64{3, 3, 3, 3}))
	if near(t, "even mixing and none", values(got[:2]), []float64{0.75, 3}, 1e-14); got[2].Defined {
		t.Errorf("a zero row has kurtosis %v", got[2])
	}
	var sampled Moments
	for x := range slices.Chunk(laplace(6, 4*200_000), 4) {
		ok(t, sampled.Add(floats.Dot(weights.RawRowView(3), x)))
	}
	about(t, "against a sample", sampled.Kurtosis().Value, got[3].Value, 0.1)
}

func TestResidualCumulantsAddUp(t *testing.T) {
	x, f := laplace(7, 500), laplace(8, 500)
	floats.AddScaled(f, 0.5, x)
	cumulant := func(xs []float64) float64 {
		m := momentsOf(xs)
		return m.Kurtosis().Value * m.second * m.second / (m.count * m.count)
	}
	terms := must(ResidualCumulants(x, f))
	// The terms are the coefficients of a quartic in the branch's gain.
	for _, gain := range []float64{1, 0, -1, 2, -2} {
		got := terms[0] + gain*(terms[1]+gain*(terms[2]+gain*(terms[3]+gain*terms[4])))
		near(t, "cumulant", []float64{got}, []float64{cumulant(floats.AddScaledTo(make([]float64, 500), x, gain, f))}, 1e-11)
	}
}
