package bed

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
)

func TestStandardErrorsMatchTheSpread(t *testing.T) {
	manyDraws(t)
	for _, model := range []*Model{readings(1, 0.5), must(Psychometric{}.Model())} {
		for _, c := range []Criterion{{}, {Alpha: 0.5}, {Method: Nested}, {Loss: &Loss{}}} {
			var values, variances []float64
			for seed := range uint64(150) {
				g := must(EstimateGain(t.Context(), model, column(1), &GainOptions{Criterion: c, Outer: 320, Inner: 16, Workers: 1, Src: seeded(seed)}))
				values, variances = append(values, g.Value.Value), append(variances, g.Value.StdErr*g.Value.StdErr)
			}
			ratio := math.Sqrt(stat.Mean(variances, nil)) / stat.StdDev(values, nil)
			t.Logf("reported over real: %.2f", ratio)
			near(t, "reported over real error", ratio, 1, 0.2)
		}
	}
}

func TestBoundsBracketTheTruth(t *testing.T) {
	manyDraws(t)
	model, truth := readings(3, 0.5), 1.5*math.Log(5)
	few := must(EstimateGain(t.Context(), model, column(1), &GainOptions{Criterion: Criterion{Method: Nested}, Inner: 15, Src: seeded(1)}))
	agrees(t, "averaged PCE", few.Value, 1.84, 0.02)
	agrees(t, "PCE", few.Contrastive, 1.84, 0.02)
	agrees(t, "NMC", few.Upper, 3.39, 0.05)
	tight := must(EstimateGain(t.Context(), model, column(1), &GainOptions{Outer: 200, Inner: 15, Tolerance: 0.05, Src: seeded(1)}))
	agrees(t, "the refined gain", tight.Value, truth, 0.05)
	if !few.Saturated || !tight.Converged || tight.Inner == 15 || tight.Value.StdErr > 0.05 {
		t.Errorf("got %+v and %+v", few, tight)
	}
	for _, alpha := range []float64{1e-4, 0.1, 0.5, 0.9, 1 - 1e-9} {
		for _, omit := range []bool{false, true} {
			g := must(EstimateGain(t.Context(), model, column(1), &GainOptions{Criterion: Criterion{Alpha: alpha, OmitTruth: omit}, Src: seeded(1)}))
			agrees(t, "Sibson's information", g.Value, 1.5*math.Log1p(4*alpha), 0.03*alpha)
		}
	}
}

func TestProductMatchesDirectDifferences(t *testing.T) {
	sharp := readings(1, 1e-5)
	for _, model := range []*Model{must(Pharmacokinetic{}.Model()), readings(40, 3), sharp} {
		direct := *model
		direct.NaNIsImpossible = true
		var gains [2]*Gain
		for i, m := range []*Model{model, &direct} {
			gains[i] = must(EstimateGain(t.Context(), m, column(0.5, 4, 20), &GainOptions{Outer: 70, Inner: 300, Src: seeded(1)}))
		}
		near(t, "the upper bound", gains[0].Upper.Value, gains[1].Upper.Value, 1e-9*gains[1].Upper.Value)
	}
}

func TestZeroProbabilitiesAreLegal(t *testing.T) {
	model := table([]float64{1, 1, 1, 1}, [][]float64{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}})
	near(t, "the exact gain", must(EstimateGain(t.Context(), model, column(0), nil)).Value.Value, math.Log(4), 1e-15)
	g := must(EstimateGain(t.Context(), model, column(0), &GainOptions{Criterion: Criterion{Method: Nested}, Inner: 2, Src: seeded(1)}))
	if !math.IsInf(g.Upper.Value, 1) || !(g.Value.Value > 0) {
		t.Errorf("got %+v, want an infinite upper bound and a finite lower one", g)
	}
}

func TestPruningChangesNothing(t *testing.T) {
	model := must(LocationFinding{}.Model())
	policy := must(Train(t.Context(), model, nil, 12, &TrainOptions{Strategy: Random, Steps: 1, Rollouts: 2, Src: seeded(1)})).Policy
	estimate := func() *Gain {
		return must(EstimateSequential(t.Context(), model, 12, startPolicy(policy), &GainOptions{Outer: 64, Inner: 5000, Src: seeded(1)}))
	}
	pruned := estimate()
	model.MaxLogLikelihood, model.LogLikelihood = nil, nil
	full := estimate()
	near(t, "sPCE", pruned.Value.Value, full.Value.Value, 1e-8)
	near(t, "sNMC", pruned.Upper.Value, full.Upper.Value, 1e-8)
}

func TestChoose(t *testing.T) {
	manyDraws(t)
	for _, method := range []Method{AutoMethod, Pooled, Laplace} {
		opts := &ChooseOptions{Criterion: Criterion{Method: method}, Count: 2, Starts: 4, MaxIterations: 40, Outer: 400, Inner: 100, Src: seeded(1)}
		model := line()
		for range 2 { // the box, then a list in which the two best single designs are both at one end
			designs := must(Choose(t.Context(), model, opts)).Designs
			near(t, method.String()+": the gap", designs[1][0]-designs[0][0], 2, 0.11)
			model.Candidates = column(-0.9, 0, 0.95, 1)
		}
	}
	death := must(DeathProcess{}.Model())
	opts := &ChooseOptions{Count: 2, Starts: 2, Outer: 200, Inner: 64, Src: seeded(1)}
	for _, design := range must(Choose(t.Context(), death, opts)).Designs {
		near(t, "a time found by the score function", design[0], 1.25, 0.6)
	}
	model := readings(1, 1)
	model.Candidates = column(0.2, 1, 3, 0.5, 2)
	choice := must(Choose(t.Context(), model, &ChooseOptions{Halving: true, Outer: 200, Inner: 200, Src: seeded(1)}))
	agrees(t, "the runner-up's shortfall", choice.Ranking[1].Shortfall, math.Log(2)/2, 0.03)
	cheap := must(Choose(t.Context(), model, &ChooseOptions{Criterion: Criterion{Method: Laplace, Cost: func(d []float64) float64 { return 1 + d[0]*d[0] }}, Outer: 2}))
	twice := must(Choose(t.Context(), model, &ChooseOptions{Criterion: Criterion{Method: Laplace}, Count: 2, Repeats: true, Outer: 2}))
	if choice.Indices[0] != 2 || cheap.Indices[0] != 1 || twice.Indices[0] != 2 || twice.Indices[1] != 2 {
		t.Errorf("chose %v, %v and %v", choice.Indices, cheap.Indices, twice.Indices)
	}
}

func TestRiskIsTheTraceOfTheInverse(t *testing.T) {
	model := must(LinearGaussian{Covariance: mat.NewDiagDense(2, []float64{1, 1})}.Model())
	for want, squares := range map[float64][2]float64{1.01: {99, 0}, 0.5: {3, 3}} {
		designs := mat.NewDiagDense(2, []float64{math.Sqrt(squares[0]), math.Sqrt(squares[1])})
		near(t, "the risk", must(EstimateGain(t.Context(), model, designs, &GainOptions{Criterion: Criterion{Loss: &Loss{}}})).Risk.Value, want, 1e-12)
	}
}

func TestRobustEstimatesMatchClosedForms(t *testing.T) {
	manyDraws(t)
	model, opts := readings(1, 0.5), &GainOptions{Criterion: Criterion{Alpha: 0.5}, Outer: 4000, Inner: 200, Src: seeded(1)}
	worst := must(WorstCase(t.Context(), model, column(1), opts)).Covariance()
	near(t, "the tilted marginal's variance", worst.At(1, 1), 0.5+0.25, 0.07)
	near(t, "the tilted posterior's slope", worst.At(0, 1)/worst.At(1, 1), 2.0/3, 0.05)
	near(t, "the order", must(OrderForRadius(t.Context(), model, column(1), 1.0/6, opts)).Alpha, 0.5, 0.03)
	near(t, "the order past every radius", must(OrderForRadius(t.Context(), model, column(1), 9, opts)).Alpha, 0, 0)
	exact := (&spectrum{strengths: []float64{4}, surprises: []float64{2.6}}).realized(0.5)
	agrees(t, "the realized gain", must(RealizedGain(t.Context(), model, column(1), column(1.3), opts)), exact, 0)
}

func TestCertificateAllowsForTheWinnersCurse(t *testing.T) {
	near(t, "the inverse of KL", invertBernoulli(0.3, 0.05), 0.4545968338, 1e-10)
	model := readings(1, 0.5)
	for _, alpha := range []float64{0.5, 1} {
		truth := math.Log1p(4*alpha) / 2
		model.Lower, model.Upper = []float64{0}, []float64{1}
		for _, candidates := range []mat.Matrix{evenly(20, 0.999, 1), nil} {
			model.Candidates = candidates
			c := must(Certify(t.Context(), model, &CertifyOptions{Alpha: alpha, Outer: 1000, Inner: 31, Src: seeded(1)}))
			if c.Bound > truth || c.Bound < truth/2 || c.DesignBound.Value > c.Bound || must(c.Draw(seeded(2)))[0] < 0.7 {
				t.Errorf("got %+v for a truth of %v", c, truth)
			}
		}
	}
}

func TestPriorsDrawTheirMeans(t *testing.T) {
	prior := Independent(distuv.LogNormal{Sigma: 0.1}, distuv.Uniform{Max: 2}, distuv.Beta{Alpha: 1, Beta: 3}, distuv.Gamma{Alpha: 2, Beta: 4},
		TruncatedNormal{Sigma: 1, Max: math.Inf(1)}, TruncatedNormal{Sigma: 1, Min: 20, Max: 30})
	draws, _, err := (&problem{Model: Model{Prior: prior}, params: 6}).support(t.Context(), 1, 40_000)
	ok(err)
	for k, want := range []float64{1.005, 1, 0.25, 0.5, math.Sqrt(2 / math.Pi), 20.0498} {
		near(t, "a mean", draws.Mean()[k], want, 0.015)
	}
	fails(t, errorOf(NewGrid(Independent(distuv.Beta{}), nil, nil, 1)), quoin.ErrOutOfRange, "marginals[0].Alpha")
}

func BenchmarkPooled(b *testing.B) {
	model := must(Pharmacokinetic{}.Model())
	for b.Loop() {
		must(EstimateGain(b.Context(), model, column(0.5, 4, 20), &GainOptions{Inner: 2000, Workers: 1}))
	}
}
