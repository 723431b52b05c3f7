package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/privacy"
)

// The ranges of a power plant's sensors, and of its output in megawatts.
var plantBounds = privacy.Bounds{
	Features:  []privacy.Range{{Low: 0, High: 40}, {Low: 25, High: 85}, {Low: 990, High: 1035}, {Low: 20, High: 105}},
	Target:    privacy.Range{Low: 420, High: 500},
	Intercept: true,
	Norm:      1,
}

type privacyResult struct {
	Data     string  `json:"data"`
	Releases int64   `json:"releases"`
	Epsilon  float64 `json:"epsilon"`
	Delta    float64 `json:"delta"`
	RMSE     float64 `json:"rmse"`
	Exact    float64 `json:"rmse_without_noise"`
}

func (r privacyResult) String() string {
	return fmt.Sprintf("%s: %d releases of a linear model, all under epsilon %g and delta %g.\nThe last has an RMSE of %.2f MW, against %.2f without noise.",
		r.Data, r.Releases, r.Epsilon, r.Delta, r.RMSE, r.Exact)
}

func visitPrivacy(_ context.Context, s setting) (fmt.Stringer, error) {
	name, records, err := plantRecords(s)
	if err != nil {
		return nil, err
	}
	// The tour seeds its noise so that it repeats. A real service must not.
	model, rmse, err := streamPlant(records, privacy.Options{InsecureSrc: s.rng})
	if err != nil {
		return nil, err
	}
	_, exact, err := streamPlant(records, privacy.Options{InsecureNoNoise: true})
	return privacyResult{name, model.Step, model.Spent.Epsilon, model.Spent.Delta, rmse, exact}, err
}

// streamPlant releases a model after every record, and scores the last.
func streamPlant(records *mat.Dense, opts privacy.Options) (model *privacy.Model, rmse float64, err error) {
	rows, _ := records.Dims()
	opts.Horizon = int64(rows)
	regression, err := privacy.NewRegression(privacy.Budget{Epsilon: 1, Delta: 1e-6}, plantBounds, &opts)
	for i := 0; i < rows && err == nil; i++ {
		record := records.RawRowView(i)
		err = cmp.Or(regression.Add(record[:4], record[4]), regression.EndStep())
	}
	if err != nil {
		return nil, 0, err
	}
	if model, err = regression.Fit(); err != nil {
		return nil, 0, err
	}
	squares := 0.0
	for i := range rows {
		record := records.RawRowView(i)
		residual := model.Intercept + floats.Dot(model.Coefficients, record[:4]) - record[4]
		squares += residual * residual
	}
	return model, math.Sqrt(squares / float64(rows)), nil
}

func plantRecords(s setting) (name string, records *mat.Dense, err error) {
	if s.data != "" {
		path := filepath.Join(s.data, "privacy", "power.csv")
		if records, err = table.ReadMatrix(path); err == nil && records.RawMatrix().Cols != 5 {
			err = fmt.Errorf("%s: there are %d columns, want 5", path, records.RawMatrix().Cols)
		}
		return "Power plant data", records, err
	}
	records = mat.NewDense(10_000, 5, nil)
	for i := range 10_000 {
		record := records.RawRowView(i)
		for j, r := range plantBounds.Features {
			record[j] = r.Low + (r.High-r.Low)*s.rng.Float64()
		}
		record[4] = 505 - 1.5*record[0] - 0.2*record[1] - 0.1*record[3] + 4*s.rng.NormFloat64()
	}
	return "Generated data", records, nil
}
