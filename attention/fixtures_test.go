package attention

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/testenv"
)

type (
	tensor = Tensor[float64]
	rows   = [][]float64
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func cases[Case any](t *testing.T, file string) []Case {
	t.Helper()
	all := testenv.JSON[struct{ Cases []Case }](t, "testdata/"+file).Cases
	if len(all) == 0 {
		t.Fatalf("%s has no cases", file)
	}
	return all
}

func stack(heads ...rows) tensor {
	return HeadsFirst(len(heads), len(heads[0]), len(heads[0][0]), slices.Concat(slices.Concat(heads...)...))
}

func column(xs ...float64) tensor { return HeadsFirst(1, len(xs), 1, xs) }

func gaussian[T Float](rng *rand.Rand, heads, tokens, width int) Tensor[T] {
	x := HeadsFirst[T](heads, tokens, width, nil)
	for i := range x.Data {
		x.Data[i] = T(rng.NormFloat64())
	}
	return x
}

func flat[T Float](x Tensor[T]) []float64 { return widen(x).Data }

func outputFor[T Float](q, v Tensor[T]) Tensor[T] {
	return HeadsFirst[T](q.Heads, q.Tokens, v.Width, nil)
}

// mapped returns a copy of x with f applied to each element.
func mapped(x tensor, f func(x float64, channel int) float64) tensor {
	y := widen(x)
	for i, value := range y.Data {
		y.Data[i] = f(value, i%y.Width)
	}
	return y
}

// every returns the tokens first, first+step, ... of x.
func every(x tensor, first, step int) tensor {
	x = x.Slice(first, x.Tokens)
	x.Tokens, x.TokenStride = ceilDiv(x.Tokens, step), step*x.TokenStride
	return widen(x)
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for calls whose errors are tested elsewhere.
func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func second[Value any](_ Value, err error) error { return err }

func fails(t *testing.T, err, kind error, mention string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got error %v, want %v about %q", err, kind, mention)
	}
}

// near requires agreement within the tolerance, absolute plus relative.
func near(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d numbers, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		if got[i] != w && !(math.Abs(got[i]-w) <= tolerance*(1+math.Abs(w)) && !math.IsInf(w, 0)) {
			t.Fatalf("%s[%d] = %v, want %v within %g", what, i, got[i], w, tolerance)
		}
	}
}

func within(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	t.Logf("%s: %.4g", what, got)
	if !(low <= got && got <= high) {
		t.Errorf("%s = %.5g, want %.5g to %.5g", what, got, low, high)
	}
}

// about requires a figure within a share of the expected one.
func about(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	within(t, what, got, want-share*math.Abs(want), want+share*math.Abs(want))
}

func exact[T Float](q, k, v Tensor[T], opts *ExactOptions) Tensor[T] {
	dst := outputFor(q, v)
	return must(dst, Exact(context.Background(), dst, q, k, v, opts))
}

func attendTo[T Float](q Tensor[T], c *Coreset[T], scale *float64) Tensor[T] {
	return exact(q, c.Keys, c.Values, &ExactOptions{LogWeights: c.LogWeights, Scale: scale})
}

// naive is attention by its definition, sharing no code with the package.
func naive(q, k, v tensor, o ExactOptions) (out, lse []float64) {
	scale := 1 / math.Sqrt(float64(q.Width))
	if o.Scale != nil {
		scale = *o.Scale
	}
	for h := range q.Heads {
		g := h / (q.Heads / k.Heads)
		for i := range q.Tokens {
			scores := make([]float64, k.Tokens+1)
			scores[k.Tokens] = math.Inf(-1)
			for j := range k.Tokens {
				from, to := int64(i+k.Tokens-q.Tokens), int64(j)
				if o.QueryPositions != nil {
					from = o.QueryPositions[i]
				}
				if o.KeyPositions != nil {
					to = o.KeyPositions[j]
				}
				if scores[j] = scale * floats.Dot(q.Row(h, i), k.Row(g, j)); o.LogWeights != nil {
					scores[j] += o.LogWeights[g*k.Tokens+j]
				}
				if o.Causal && to > from || o.Window > 0 && max(from-to, to-from) >= o.Window {
					scores[j] = math.Inf(-1)
				}
			}
			total, row := floats.LogSumExp(scores), make([]float64, v.Width)
			for j, score := range scores {
				if !math.IsInf(score, -1) {
					floats.AddScaled(row, math.Exp(score-total), v.Row(g, j))
				}
			}
			out, lse = append(out, row...), append(lse, total)
		}
	}
	return out, lse
}

// realHead reads the queries, keys and values of a recorded head.
func realHead(t *testing.T, file string) (q, k, v tensor) {
	t.Helper()
	data := testenv.Read(t, testenv.Data(t, "attention", file))
	x := HeadsFirst[float32](4, 512, 8, nil)
	if strings.Contains(file, "ocr") {
		x = HeadsFirst[float32](3, 4096, 15, nil)
	}
	must(binary.Decode(data[len(data)-4*len(x.Data):], binary.LittleEndian, x.Data))
	return widen(x.heads(0, x.Heads-2)), widen(x.Head(x.Heads - 2)), widen(x.Head(x.Heads - 1))
}

var (
	ocrHeads   = []string{"qkv_ocr_l0_h0.npy", "qkv_ocr_l0_h7.npy", "qkv_ocr_l1_h1.npy", "qkv_ocr_l1_h3.npy"}
	storyHeads = []string{
		"qkv_stories_l0_kv1.npy", "qkv_stories_l1_kv3.npy", "qkv_stories_l2_kv3.npy",
		"qkv_stories_l3_kv0.npy", "qkv_stories_l4_kv0.npy", "qkv_stories_l4_kv3.npy",
	}
)

func frobeniusError(got, want tensor) float64 {
	return floats.Distance(flat(got), flat(want), 2) / floats.Norm(flat(want), 2)
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow")
	}
}
