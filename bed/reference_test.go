package bed

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/testenv"
)

func atOrder(alpha float64) *GainOptions { return &GainOptions{Criterion: Criterion{Alpha: alpha}} }

func TestLinearGaussianReference(t *testing.T) {
	manyDraws(t)
	for _, c := range testenv.JSON[struct {
		Cases []struct {
			Name     string
			Mean     []float64   `json:"prior_mean"`
			Cov      [][]float64 `json:"prior_cov"`
			H        [][]float64
			Variance []float64 `json:"noise_var"`
			Y        []float64
			EIG      float64
			Risk     float64 `json:"bayes_risk_squared_error"`
			First    float64 `json:"eig_first_coordinate"`
			Evidence float64 `json:"log_evidence"`
			Orders   []struct {
				Alpha, Sibson, Radius float64
				Mean                  []float64   `json:"tilted_mean"`
				Cov                   [][]float64 `json:"tilted_cov"`
				Realized              float64     `json:"renyi_gain"`
				Worst                 float64     `json:"worst_case_gain"`
			} `json:"by_alpha"`
		}
	}](t, "testdata/linear_gaussian.json").Cases {
		t.Run(c.Name, func(t *testing.T) {
			ctx, dim := t.Context(), len(c.Mean)
			linear := LinearGaussian{Mean: c.Mean, Covariance: mat.NewSymDense(dim, slices.Concat(c.Cov...)), Features: func(features, design []float64) float64 {
				copy(features, c.H[int(design[0])])
				return math.Sqrt(c.Variance[int(design[0])])
			}}
			model, designs := must(linear.Model()), mat.NewDense(len(c.H), 1, nil)
			designs.Apply(func(i, _ int, _ float64) float64 { return float64(i) }, designs)
			gain := func(c Criterion) *Gain {
				return must(EstimateGain(ctx, model, designs, &GainOptions{Criterion: c, Outer: 400, Inner: 400, Src: seeded(1)}))
			}
			near(t, "EIG", gain(Criterion{}).Value.Value, c.EIG, 1e-9*c.EIG)
			near(t, "Laplace", gain(Criterion{Method: Laplace}).Value.Value, c.EIG, 1e-6)
			near(t, "risk", gain(Criterion{Loss: &Loss{}}).Risk.Value, c.Risk, 1e-9)
			near(t, "first coordinate", gain(Criterion{Targets: []int{0}}).Value.Value, c.First, 1e-9)
			if c.EIG < 2 {
				agrees(t, "pooled", gain(Criterion{Method: Pooled}).Value, c.EIG, 0.02)
				agrees(t, "nested first coordinate", gain(Criterion{Method: Nested, Targets: []int{0}}).Value, c.First, 0.02)
				agrees(t, "pooled risk", gain(Criterion{Method: Pooled, Loss: &Loss{}}).Risk, c.Risk, 0.02*c.Risk)
			}
			for _, o := range c.Orders {
				near(t, "Sibson", gain(Criterion{Alpha: o.Alpha}).Value.Value, o.Sibson, 1e-9)
				near(t, "realized", must(RealizedGain(ctx, model, designs, column(c.Y...), atOrder(o.Alpha))).Value, o.Realized, 1e-9)
				r := must(RadiusForOrder(ctx, model, designs, atOrder(o.Alpha)))
				near(t, "radius", r.Radius, o.Radius, 1e-9*max(1, o.Radius))
				near(t, "worst case", r.Gain.Value, o.Worst, 1e-9)
				if c.EIG > 0.1 {
					near(t, "order", must(OrderForRadius(ctx, model, designs, o.Radius, nil)).Alpha, o.Alpha, 1e-9)
				}
				exact, evidence, err := linear.Posterior(designs, c.Y, o.Alpha)
				ok(err)
				var covariance mat.SymDense
				exact.CovarianceMatrix(&covariance)
				for k, want := range o.Mean {
					near(t, "mean", exact.Mean(nil)[k], want, 1e-9)
					near(t, "covariance", covariance.At(0, k), o.Cov[0][k], 1e-9)
				}
				if o.Alpha == 1 {
					near(t, "evidence", evidence, c.Evidence, 1e-9)
				} else if o.Alpha != 0.5 {
					continue
				}
				loop := must(NewLoop(model, &LoopOptions{Criterion: Criterion{Alpha: o.Alpha}, Src: seeded(2)}))
				for i, y := range c.Y {
					ok(loop.Observe(ctx, []float64{float64(i)}, []float64{y}))
				}
				near(t, "the loop's evidence", loop.Status().LogEvidence, evidence, 0.4)
				for k, want := range o.Mean {
					near(t, "the loop's mean", loop.Posterior().Mean()[k], want, 0.2*math.Sqrt(o.Cov[k][k]))
					near(t, "the loop's variance", loop.Posterior().Covariance().At(k, k), o.Cov[k][k], 0.25*o.Cov[k][k])
				}
			}
		})
	}
}

func TestFiniteChannelReference(t *testing.T) {
	for _, c := range testenv.JSON[struct {
		Cases []struct {
			Name    string
			Prior   []float64
			Channel [][]float64
			Orders  []struct {
				Alpha, Sibson float64
				Marginal      []float64  `json:"tilted_marginal"`
				Realized      []*float64 `json:"renyi_gain"`
			} `json:"by_alpha"`
		}
	}](t, "testdata/finite_channels.json").Cases {
		model, ctx := table(c.Prior, c.Channel), t.Context()
		for _, o := range c.Orders {
			near(t, c.Name, must(EstimateGain(ctx, model, column(0), atOrder(o.Alpha))).Value.Value, o.Sibson, 1e-9)
			worst, marginal := must(WorstCase(ctx, model, column(0), atOrder(o.Alpha))), make([]float64, len(o.Marginal))
			for i, w := range worst.weights {
				marginal[int(worst.point(i)[1])] += w
			}
			for y, want := range o.Realized {
				near(t, c.Name+": tilted marginal", marginal[y], o.Marginal[y], 1e-9)
				got, err := RealizedGain(ctx, model, column(0), column(float64(y)), atOrder(o.Alpha))
				if (err != nil) != (want == nil) {
					t.Errorf("%s: outcome %d gives %v", c.Name, y, err)
				} else if want != nil {
					near(t, c.Name+": realized", got.Value, *want, 1e-9)
				}
			}
		}
	}
}

func TestBetaBinomialReference(t *testing.T) {
	reference := testenv.JSON[struct {
		Single []struct{ N, A, B, Alpha, Sibson float64 }
		Tests  []struct {
			Total  int
			A      [2]float64 `json:"prior_a"`
			B      [2]float64 `json:"prior_b"`
			Orders []struct {
				Alpha  float64
				Best   int       `json:"best_n_a"`
				Values []float64 `json:"value_by_n_a"`
			} `json:"by_alpha"`
		} `json:"ab_tests"`
	}](t, "testdata/beta_binomial.json")
	for _, c := range reference.Single {
		near(t, "one group", binomialInformation(int(c.N), c.A, c.B, c.Alpha), c.Sibson, 1e-9)
	}
	for _, c := range reference.Tests {
		model := must(ABTest{c.Total, distuv.Beta{Alpha: c.A[0], Beta: c.A[1]}, distuv.Beta{Alpha: c.B[0], Beta: c.B[1]}}.Model())
		for _, o := range c.Orders {
			choice := must(Choose(t.Context(), model, &ChooseOptions{Criterion: Criterion{Alpha: o.Alpha}}))
			near(t, "the best split", choice.Designs[0][0], float64(o.Best), 0)
			for _, r := range choice.Ranking {
				near(t, "a split", r.Gain.Value, o.Values[r.Index], 1e-9)
			}
			pooled := must(EstimateGain(t.Context(), model, column(12), &GainOptions{Criterion: Criterion{Alpha: o.Alpha, Method: Pooled}, Outer: 800, Inner: 400, Src: seeded(1)}))
			agrees(t, "a simulated split", pooled.Value, o.Values[12], 0.02)
		}
	}
}

func TestBuiltInModelReference(t *testing.T) {
	manyDraws(t)
	type point struct {
		Time, X, EIG float64
		Half         float64 `json:"sibson_half"`
	}
	reference := testenv.JSON[struct {
		Death, Psychometric []point
		Best                float64                                         `json:"death_best_time"`
		Means               []struct{ Ka, Ke, V, Dose, Time, Mean float64 } `json:"pk_mean"`
	}](t, "testdata/models.json")
	death, response := must(DeathProcess{}.Model()), must(Psychometric{Range: 10}.Model())
	for model, points := range map[*Model][]point{death: reference.Death, response: reference.Psychometric} {
		for _, p := range points {
			for alpha, want := range map[float64]float64{1: p.EIG, 0.5: p.Half} {
				agrees(t, "the gain", must(EstimateGain(t.Context(), model, column(p.Time+p.X), &GainOptions{Criterion: Criterion{Alpha: alpha}, Src: seeded(1)})).Value, want, 0.002)
			}
		}
	}
	for _, c := range reference.Means { // among them equal and nearly equal rates
		near(t, "the concentration", c.Dose*concentration([]float64{math.Log(c.Ka), math.Log(c.Ke), math.Log(c.V)}, c.Time), c.Mean, 1e-12*c.Mean)
	}
	death.Prior = must(NewGrid(death.Prior, []float64{0}, []float64{8}, 800))
	choice := must(Choose(t.Context(), death, &ChooseOptions{Starts: 2, Src: seeded(1)}))
	near(t, "the best time", choice.Designs[0][0], reference.Best, 0.005)
	near(t, "its gain", choice.Gain.Value.Value, 1.35592, 1e-3)
	agrees(t, "four times", must(EstimateGain(t.Context(), death, column(0.8, 1, 1.4, 2), &GainOptions{Inner: 300, Src: seeded(1)})).Value, 1.986788, 0.015)
}
