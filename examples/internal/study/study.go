// Package study turns blood concentrations after one dose by mouth into a model
// for planning the next study.
package study

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/examples/internal/table"
)

// Schedule returns the hours at which the theophylline study drew blood.
func Schedule() []float64 { return []float64{0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24} }

// A Subject holds one person's readings in order of time, and the curve that fits them.
type Subject struct {
	Name          string
	Dose          float64
	Times, Levels []float64
	theta         []float64
	squares       float64 // of the residuals
}

// Read reads the columns subject, dose_mg_per_kg, time_h and conc_mg_per_l,
// drops the readings at time 0, and fits each subject.
func Read(path string) ([]Subject, error) {
	t, err := table.Read(path)
	if err != nil {
		return nil, err
	}
	names, errNames := t.Strings("subject")
	doses, errDoses := t.Floats("dose_mg_per_kg")
	times, errTimes := t.Floats("time_h")
	levels, errLevels := t.Floats("conc_mg_per_l")
	if err := cmp.Or(errNames, errDoses, errTimes, errLevels); err != nil {
		return nil, err
	}
	var subjects []Subject
	for row, name := range names {
		at := slices.IndexFunc(subjects, func(s Subject) bool { return s.Name == name })
		if at < 0 {
			at, subjects = len(subjects), append(subjects, Subject{Name: name, Dose: doses[row]})
		}
		switch s := &subjects[at]; {
		case doses[row] <= 0 || doses[row] != s.Dose:
			return nil, t.Errorf(row, "the dose is %v, want one positive dose for subject %s", doses[row], name)
		case times[row] < 0:
			return nil, t.Errorf(row, "the time is %v, want at least 0", times[row])
		case times[row] > 0:
			place, _ := slices.BinarySearch(s.Times, times[row])
			s.Times, s.Levels = slices.Insert(s.Times, place, times[row]), slices.Insert(s.Levels, place, levels[row])
		}
	}
	if err := fit(subjects); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return subjects, nil
}

// Generate makes up twelve subjects who follow the schedule.
func Generate(rng *rand.Rand) ([]Subject, error) {
	subjects := make([]Subject, 12)
	for i := range subjects {
		s := Subject{Name: fmt.Sprint(i + 1), Dose: 4.5, Times: Schedule()}
		theta := []float64{0.5 + 0.7*rng.NormFloat64(), -2.4 + 0.2*rng.NormFloat64(), -0.8 + 0.15*rng.NormFloat64()}
		for _, time := range s.Times {
			s.Levels = append(s.Levels, s.Curve(theta, time)+0.7*rng.NormFloat64())
		}
		subjects[i] = s
	}
	return subjects, fit(subjects)
}

// The constants are valid, so there is no error.
var unitDose, _ = bed.Pharmacokinetic{Dose: 1}.Model()

// Curve returns the subject's mean level at a time, if the parameters are theta.
func (s *Subject) Curve(theta []float64, time float64) float64 {
	space := []float64{0, 0, time}
	unitDose.Gaussian(space[:1], space[1:2], theta, space[2:])
	return s.Dose * space[0]
}

func fit(subjects []Subject) error {
	if len(subjects) < 5 {
		return fmt.Errorf("there are %d subjects, want at least 5", len(subjects))
	}
	for i := range subjects {
		s := &subjects[i]
		if len(s.Times) < 4 || slices.Max(s.Levels) <= 0 {
			return fmt.Errorf("subject %s has %d readings after time 0, want at least 4 and one above 0", s.Name, len(s.Times))
		}
		last := slices.Max(s.Times)
		start := []float64{math.Log(36 / last), math.Log(2.4 / last), math.Log(s.Dose / slices.Max(s.Levels))}
		best, err := optimize.Minimize(optimize.Problem{Func: func(theta []float64) (squares float64) {
			for j, time := range s.Times {
				squares += math.Pow(s.Curve(theta, time)-s.Levels[j], 2)
			}
			return squares
		}}, start, nil, nil)
		if err != nil {
			return fmt.Errorf("subject %s: %w", s.Name, err)
		}
		s.theta, s.squares = best.X, best.F
	}
	return nil
}

// Model returns the model of a new subject given dose. Its prior is the normal
// with the mean and covariance of the fits, and its noise is their residuals'.
func Model(subjects []Subject, dose float64) (*bed.Model, error) {
	fits, mean := mat.NewDense(len(subjects), 3, nil), make([]float64, 3)
	var squares, freedom float64
	for i, s := range subjects {
		fits.SetRow(i, s.theta)
		squares, freedom = squares+s.squares, freedom+float64(len(s.Times)-3)
	}
	for k := range mean {
		mean[k] = stat.Mean(mat.Col(nil, k, fits), nil)
	}
	var covariance mat.SymDense
	stat.CovarianceMatrix(&covariance, fits, nil)
	prior, ok := distmv.NewNormal(mean, &covariance, nil)
	if !ok {
		return nil, errors.New("the subjects' curves are too alike to give a prior")
	}
	return bed.Pharmacokinetic{Dose: dose, MaxTime: math.MaxFloat32, Noise: math.Sqrt(squares / freedom), RelativeNoise: new(0.0), Prior: bed.Joint(prior)}.Model()
}
