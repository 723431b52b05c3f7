package bed

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
)

// must panics, which fails the test with the error and the line.
func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func seeded(seed uint64) rand.Source { return rand.NewPCG(seed, 0) }

func column(values ...float64) *mat.Dense { return mat.NewDense(len(values), 1, values) }

func evenly(count int, low, high float64) *mat.Dense {
	return column(floats.Span(make([]float64, count), low, high)...)
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v within %.2g", what, got, want, tolerance)
	}
}

// agrees allows four standard errors, and a stated bias.
func agrees(t *testing.T, what string, got quoin.Estimate, want, bias float64) {
	t.Helper()
	near(t, what, got.Value, want, 4*got.StdErr+bias)
}

func fails(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// readings is theta ~ N(0, I) and outcome = design·theta + sd·noise, in each of dim coordinates.
func readings(dim int, sd float64) *Model {
	marginals := make([]Marginal, dim)
	for k := range marginals {
		marginals[k] = distuv.UnitNormal
	}
	return &Model{Prior: Independent(marginals...), OutcomeDim: dim, Gaussian: func(means, sds, theta, design []float64) {
		for k, x := range theta {
			means[k], sds[k] = design[0]*x, sd
		}
	}}
}

// line is outcome = design·slope + intercept + noise, on [−1, 1].
func line() *Model {
	m := must(LinearGaussian{Covariance: mat.NewDiagDense(2, []float64{1, 1}), Features: func(features, design []float64) float64 {
		features[0], features[1] = design[0], 1
		return 1
	}}.Model())
	m.Lower, m.Upper = []float64{-1}, []float64{1}
	return m
}

// table is the model whose theta indexes the rows of a channel.
func table(prior []float64, rows [][]float64) *Model {
	return &Model{
		Prior: must(NewSamples(evenly(len(prior), 0, float64(len(prior)-1)), prior)), Outcomes: len(rows[0]),
		Probabilities: func(p, theta, _ []float64) { copy(p, rows[int(math.Round(theta[0]))]) },
	}
}

func startPolicy(p *Policy) func(rand.Source) (Designer, error) {
	return func(src rand.Source) (Designer, error) { return p.Start(src) }
}

func startLoop(m *Model) func(rand.Source) (Designer, error) {
	return func(src rand.Source) (Designer, error) { return NewLoop(m, &LoopOptions{Src: src, Workers: 1}) }
}

func manyDraws(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("takes many draws")
	}
}
