package pricing

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// OmnimechanismOptions are the settings of the methods of [Consultations] and
// [Omnimechanism].
type OmnimechanismOptions struct {
	// MaxIterations limits the boosting steps of Fit. Reaching it is no error:
	// see Omnimechanism.Audit. The default is 300.
	MaxIterations int

	// Level is the confidence of intervals. The default is 0.95.
	Level float64

	// Workers is how many goroutines share the rows. The default is GOMAXPROCS.
	Workers int

	// Progress, if not nil, is called after each step, or as rows are forecast.
	Progress func(quoin.Progress)
}

func (o *OmnimechanismOptions) check() error {
	return cmp.Or(check.NonNegative(pkg, "MaxIterations", o.MaxIterations), checkLevel(o.Level), check.NonNegative(pkg, "Workers", o.Workers))
}

// An Omnimechanism forecasts, for each case and each way of asking a person, the
// joint law of the truth and her answer. One fit thus serves every [Task].
// It is safe for concurrent use, except for UnmarshalBinary.
type Omnimechanism struct {
	shape
	steps []boost
}

// A boost adds corrections to one arm's forecast, and then makes it a law again.
type boost struct {
	arm         int
	corrections []correction
}

// A correction shifts a forecast in proportion to a probe.
type correction struct {
	probe probe
	shift []float64
}

// A forecast holds, for each arm, the chance of each outcome and answer, with
// the answer running fastest.
type forecast []float64

func (s shape) arm(f forecast, arm int) []float64 { return f[arm*s.cells():][:s.cells()] }

func (s shape) apply(step *boost, features []float64, f forecast) {
	law, moved := s.arm(f, step.arm), false
	for k := range step.corrections {
		c := &step.corrections[k]
		if strength := c.probe.at(s, features, f, step.arm); strength > 0 {
			for i, shift := range c.shift {
				law[i] += strength * shift
			}
			moved = true
		}
	}
	if moved {
		numeric.ProjectSimplex(law, 1)
	}
}

func (m *Omnimechanism) forecastInto(f forecast, features []float64) {
	for i := range f {
		f[i] = 1 / float64(m.cells())
	}
	for i := range m.steps {
		m.apply(&m.steps[i], features, f)
	}
}

func (m *Omnimechanism) check() error {
	if m == nil || m.arms == 0 {
		return unbuilt("Omnimechanism")
	}
	return nil
}

func (m *Omnimechanism) forecast(features []float64) (forecast, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	if err := cmp.Or(check.Len(pkg, "features", len(features), m.features), check.Each(pkg, "features", features, checkShare)); err != nil {
		return nil, err
	}
	f := make(forecast, m.arms*m.cells())
	m.forecastInto(f, features)
	return f, nil
}

// Forecast returns a matrix for each arm. Its element (y, h) is the chance that
// the outcome of this case is y, and that a person asked that way answers h.
func (m *Omnimechanism) Forecast(features []float64) ([]*mat.Dense, error) {
	f, err := m.forecast(features)
	if err != nil {
		return nil, err
	}
	var laws []*mat.Dense
	for law := range slices.Chunk(f, m.cells()) {
		laws = append(laws, mat.NewDense(m.labels, m.labels, law))
	}
	return laws, nil
}

// Audit returns the clearest error of the forecasts on a log, as the greatest
// ratio of a region's squared residual to its variance. Fit stops at 3. On new
// rows even the truth scores up to about 10, since hundreds of regions are
// tried. If opts is nil, defaults are used.
func (m *Omnimechanism) Audit(ctx context.Context, log *Consultations, opts *OmnimechanismOptions) (float64, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return 0, err
	}
	f, err := m.forecastAll(ctx, log, opts)
	if err != nil {
		return 0, err
	}
	scans, err := f.newScans(ctx)
	if err != nil {
		return 0, err
	}
	var worst float64
	if err := f.scan(ctx, scans, func(_ int, _ probe, t tally) {
		if t.variance() > 0 {
			worst = max(worst, t.size()/t.variance())
		}
	}); err != nil {
		return 0, err
	}
	return worst, nil
}

// forecasts are a log's rows, each with its forecast.
type forecasts struct {
	shape
	opts   OmnimechanismOptions
	rows   []consultation
	values []float64
}

func (m *Omnimechanism) forecastAll(ctx context.Context, log *Consultations, opts *OmnimechanismOptions) (*forecasts, error) {
	o := option.OrZero(opts)
	if err := cmp.Or(m.check(), o.check()); err != nil {
		return nil, err
	}
	rows, err := log.rows(ctx, m.shape)
	if err != nil {
		return nil, err
	}
	f := &forecasts{m.shape, o, rows, make([]float64, len(rows)*m.arms*m.cells())}
	return f, f.each(ctx, o.Progress, func(i int) { m.forecastInto(f.at(i), rows[i].features) })
}

func (f *forecasts) at(row int) forecast { return f.values[row*f.arms*f.cells():][:f.arms*f.cells()] }

func (f *forecasts) each(ctx context.Context, progress func(quoin.Progress), do func(row int)) error {
	chunk := max(1, 4096/f.cells())
	loop := parallel.Loop{Workers: f.opts.Workers, Stage: "forecast", Progress: progress}
	return loop.Run(ctx, (len(f.rows)+chunk-1)/chunk, func(_, item int) error {
		for row := item * chunk; row < min(len(f.rows), (item+1)*chunk); row++ {
			do(row)
		}
		return nil
	})
}
