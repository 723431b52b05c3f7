package privacy

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// AuditOptions configures [Audit].
type AuditOptions struct {
	// Runs is the number of runs in each world to fit the test, and again to
	// score it. The default is 50,000, and the limit 2^28.
	Runs int

	// Level is the confidence of the lower bound, so a correct mechanism is
	// refuted with probability at most 1 − Level. The default is 0.95.
	Level float64

	// Workers is the number of goroutines. The default is GOMAXPROCS.
	Workers int

	// Src seeds the sources that the runs are given. The default is a fresh seed.
	Src rand.Source

	// Progress, if set, is told of the runs made.
	Progress func(quoin.Progress)
}

// AuditResult is the outcome of [Audit].
type AuditResult struct {
	// Refuted reports that Lower exceeds Claimed, so the mechanism leaks more
	// than it says. That it is false proves nothing.
	Refuted bool

	// Claimed is the μ of ideal Gaussian noise at the claimed budget. Lower is a
	// bound on the mechanism's true μ that holds with confidence Level.
	Claimed, Lower GDP
	Level          float64

	// Of Runs runs in each world, FalsePositives of world 0 were taken for
	// world 1, and FalseNegatives the other way round.
	Runs, FalsePositives, FalseNegatives int
}

const (
	maxAuditRuns   = 1 << 28
	maxAuditLength = 512
	auditBatch     = 256
)

// Audit looks for evidence that a Gaussian mechanism leaks more than it claims.
// The function run must build the mechanism afresh, feed it one of two
// neighboring streams, world 0 or 1, and return its releases as one vector of at
// most 512 numbers. It is called from several goroutines at once unless Workers
// is 1. For a repeatable audit, pass src on as [Options.InsecureSrc].
//
// Audit fits Fisher's linear discriminant to one set of runs, counts its two
// kinds of error on a fresh set, and turns their Clopper-Pearson upper bounds u
// and v into μ ≥ −Φ⁻¹(u) − Φ⁻¹(v). That is far more sensitive than the usual
// bound on ε, but it tests μ-[GDP], so it can refute a mechanism whose noise is
// not Gaussian even though that meets (ε, δ). The test is our own derivation.
// If opts is nil, defaults are used.
func Audit(ctx context.Context, claim Budget, run func(world int, src rand.Source) ([]float64, error), opts *AuditOptions) (*AuditResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	a := auditor{AuditOptions: option.OrZero(opts), run: run}
	a.Runs, a.Level = cmp.Or(a.Runs, 50_000), cmp.Or(a.Level, 0.95)
	claimed, err := claim.GDP()
	err = cmp.Or(err, check.NotNil(pkg, "run", run), checkOptional("Src", a.Src),
		check.AtLeast(pkg, "Runs", a.Runs, 2), check.Limit(pkg, "Runs", maxAuditRuns, max(a.Runs, 0)),
		check.Between(pkg, "Level", a.Level, 0, 1), check.NonNegative(pkg, "Workers", a.Workers))
	if err != nil {
		return nil, err
	}
	a.seed = parallel.NewSeed(a.Src)

	var worlds [2]scatter
	for world := range worlds {
		if err := a.sample(ctx, world, worlds[world].add); err != nil {
			return nil, err
		}
	}
	test, err := fitDiscriminant(&worlds[0], &worlds[1])
	if err != nil {
		return nil, err
	}
	var wrong [2]int
	for world := range wrong {
		err := a.sample(ctx, world, func(releases []float64) {
			if test.guess(releases) != world {
				wrong[world]++
			}
		})
		if err != nil {
			return nil, err
		}
	}
	lower := lowerMu(wrong[0], wrong[1], a.Runs, a.Level)
	return &AuditResult{lower > claimed, claimed, lower, a.Level, a.Runs, wrong[0], wrong[1]}, nil
}

func lowerMu(falsePositives, falseNegatives, runs int, level float64) GDP {
	_, u := numeric.ClopperPearson(falsePositives, runs, level)
	_, v := numeric.ClopperPearson(falseNegatives, runs, level)
	return GDP(max(0, -distuv.UnitNormal.Quantile(u)-distuv.UnitNormal.Quantile(v)))
}

type auditor struct {
	AuditOptions
	run    func(world int, src rand.Source) ([]float64, error)
	seed   parallel.Seed
	done   int // runs so far, which also numbers their streams
	length int // of every run's releases
}

// sample makes Runs new runs in parallel and passes them to use in order, so
// that sums do not depend on the workers.
func (a *auditor) sample(ctx context.Context, world int, use func(releases []float64)) error {
	batch := make([][]float64, auditBatch)
	for left := a.Runs; left > 0; left -= len(batch) {
		batch = batch[:min(left, auditBatch)]
		err := parallel.For(ctx, a.Workers, len(batch), func(_, i int) error {
			releases, err := a.run(world, a.seed.Stream(a.done+i))
			if err = cmp.Or(err, check.Limit(pkg, "the length of a run's releases", maxAuditLength, len(releases))); err == nil {
				batch[i] = append(batch[i][:0], releases...) // run may reuse its slice
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, releases := range batch {
			a.length = cmp.Or(a.length, len(releases))
			if err := cmp.Or(check.NotEmpty(pkg, "releases", len(releases)), checkRecord("releases", releases, a.length)); err != nil {
				return err
			}
			use(releases)
		}
		a.done += len(batch)
		option.Report(a.Progress, "audit", a.done, 4*a.Runs)
	}
	return nil
}

// scatter accumulates a mean and the sums of products about it, by Welford's method.
type scatter struct {
	count           float64
	mean, deviation []float64
	products        *mat.SymDense
}

func (s *scatter) add(x []float64) {
	if s.count == 0 {
		s.mean, s.deviation, s.products = make([]float64, len(x)), make([]float64, len(x)), mat.NewSymDense(len(x), nil)
	}
	s.count++
	floats.SubTo(s.deviation, x, s.mean)
	floats.AddScaled(s.mean, 1/s.count, s.deviation)
	s.products.SymRankOne(s.products, 1-1/s.count, mat.NewVecDense(len(x), s.deviation))
}

type discriminant struct{ weights, midpoint []float64 }

func fitDiscriminant(zero, one *scatter) (discriminant, error) {
	n := len(zero.mean)
	gap := floats.SubTo(make([]float64, n), one.mean, zero.mean)
	var pooled mat.SymDense
	pooled.AddSym(zero.products, one.products)
	pooled.ScaleSym(1/(zero.count+one.count-2), &pooled)
	for i, g := range gap {
		// The ridge follows each coordinate's own scale, and keeps one that has
		// no noise at all from making the matrix singular.
		spread := pooled.At(i, i) + g*g
		if !check.IsFinite(spread) {
			return discriminant{}, errNotFinite("the variance of the releases")
		}
		pooled.SetSym(i, i, pooled.At(i, i)+cmp.Or(1e-9*spread, 1))
	}
	var cholesky mat.Cholesky
	if !cholesky.Factorize(&pooled) {
		return discriminant{}, check.Errorf(pkg, quoin.ErrNotConverged, "the covariance of the releases cannot be factored")
	}
	d := discriminant{make([]float64, n), slices.Clone(zero.mean)}
	floats.AddScaled(d.midpoint, 0.5, gap)
	// The only error is a warning of ill conditioning, and any weights give a valid test.
	_ = cholesky.SolveVecTo(mat.NewVecDense(n, d.weights), mat.NewVecDense(n, gap))
	return d, nil
}

func (d discriminant) guess(releases []float64) (world int) {
	score := 0.0
	for i, x := range releases {
		score += d.weights[i] * (x - d.midpoint[i])
	}
	return indicator(score > 0)
}
