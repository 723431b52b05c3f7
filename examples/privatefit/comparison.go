package main

import (
	"cmp"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/privacy"
)

// A comparison scores several methods as the stream goes by. It is for the data
// holder only: the scores are exact, and each rival spends the budget again.
type comparison struct {
	data    *dataset
	methods []method
	refused []string // why a rival cannot take part
	next    int      // the step at which to score again
}

type method struct {
	curve
	step func(x []float64, y float64) error // nil if the stream is fed elsewhere
	fit  func() (*privacy.Model, error)
}

// A curve is the root-mean-square error, on all rows, of the model at some steps.
type curve struct {
	Method string    `json:"method"`
	Steps  []float64 `json:"steps"`
	RMSE   []float64 `json:"rmse"`
}

func newComparison(data *dataset, budget privacy.Budget, regression *privacy.Regression, src rand.Source) *comparison {
	horizon := int64(len(data.y))
	c := &comparison{data: data, next: max(1, len(data.y)/1000)}

	unweighted := data.bounds
	unweighted.Norm = 0
	exact, err := privacy.NewRegression(nil, unweighted, &privacy.Options{Horizon: horizon, InsecureNoNoise: true})
	c.enter("least squares", stepOf(exact), exact.Fit, err)

	rerun, err := privacy.NewRegression(budget, data.bounds, &privacy.Options{Horizon: horizon, Counter: privacy.Rerun, InsecureSrc: src})
	c.enter("re-run", stepOf(rerun), rerun.Fit, err)

	published, err := privacy.NewContinualAdaSSP(budget, data.bounds, horizon, &privacy.ContinualAdaSSPOptions{RidgeScale: new(1.0 / 16), InsecureSrc: src})
	c.enter("ContinualAdaSSP", published.Add, published.Fit, err)

	c.enter("plain fit", nil, regression.FitPlain, nil)
	c.enter("Regression", nil, regression.Fit, nil) // last, so that it is drawn on top
	return c
}

func stepOf(r *privacy.Regression) func(x []float64, y float64) error {
	return func(x []float64, y float64) error { return cmp.Or(r.Add(x, y), r.EndStep()) }
}

func (c *comparison) enter(name string, step func([]float64, float64) error, fit func() (*privacy.Model, error), refusal error) {
	if refusal != nil {
		c.refused = append(c.refused, name+" is left out: "+refusal.Error())
		return
	}
	c.methods = append(c.methods, method{curve{Method: name}, step, fit})
}

// observe feeds a row to the rivals, and scores everyone at steps that grow geometrically.
func (c *comparison) observe(row int) error {
	step := row + 1
	for i := range c.methods {
		m := &c.methods[i]
		if m.step != nil {
			if err := m.step(c.data.x.RawRowView(row), c.data.y[row]); err != nil {
				return err
			}
		}
		if step != c.next {
			continue
		}
		// A baseline may have no usable model at some step. Its curve then skips that one.
		if model, err := m.fit(); err == nil {
			if rmse := c.score(model); rmse <= math.MaxFloat64 {
				m.Steps, m.RMSE = append(m.Steps, float64(step)), append(m.RMSE, rmse)
			}
		}
	}
	if step == c.next {
		c.next = min(step+1+step/8, len(c.data.y))
	}
	return nil
}

func (c *comparison) score(model *privacy.Model) float64 {
	squares := 0.0
	for i, y := range c.data.y {
		residual := model.Intercept + floats.Dot(model.Coefficients, c.data.x.RawRowView(i)) - y
		squares += residual * residual
	}
	return math.Sqrt(squares / float64(len(c.data.y)))
}

func (c *comparison) curves() (curves []curve) {
	for _, m := range c.methods {
		if len(m.Steps) > 0 {
			curves = append(curves, m.curve)
		}
	}
	return curves
}

func (c *comparison) show(p *cli.Program, plot string) error {
	picture := chart.New("Error of the model as the stream goes by", "records so far", "RMSE of "+c.data.target+" on all rows").LogX().LogY()
	p.Printf("\nLast RMSE on all rows. This comparison is NOT private:\n")
	for _, curve := range c.curves() {
		p.Printf("  %-28s %12.5g\n", curve.Method, curve.RMSE[len(curve.RMSE)-1])
		picture.Line(curve.Method, curve.Steps, curve.RMSE)
	}
	for _, reason := range c.refused {
		p.Printf("  %s\n", reason)
	}
	if plot == "" {
		return nil
	}
	return picture.Save(plot)
}
