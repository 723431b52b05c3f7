package sampling

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A Prediction is what a diffusion model outputs.
type Prediction int

// The four usual outputs.
const (
	PredictScore    Prediction = iota // ∇ log p(x), which is −ε/√(1 − ā)
	PredictNoise                      // ε
	PredictData                       // x₀
	PredictVelocity                   // v = √ā·ε − √(1 − ā)·x₀
)

// String returns the usual name of the output.
func (p Prediction) String() string { return option.Name(p, "score", "noise", "x0", "v") }

// A DiffusionMethod is a rule for one reverse step.
type DiffusionMethod int

// The reverse steps.
const (
	DiffusionDDIM DiffusionMethod = iota // deterministic, unless Eta is set
	DiffusionDDPM                        // DDIM with an Eta of 1
	DiffusionSDE                         // Euler–Maruyama on the reverse SDE
)

// String returns the name of the method.
func (m DiffusionMethod) String() string { return option.Name(m, "ddim", "ddpm", "sde") }

// A Diffusion is a model that turns Gaussian noise into vectors. Its method only
// reads it, so it is as safe for concurrent use as its Model.
type Diffusion struct {
	Dim  int
	Grid NoiseGrid

	// Model sets each row of dst to its prediction for that row of x, at a level
	// of the schedule whose signal share is alphaBar. It must not change x.
	Model    func(dst, x *mat.Dense, level int, alphaBar float64) error
	Predicts Prediction
}

// DiffusionOptions are the settings of [Diffusion.Sample].
type DiffusionOptions struct {
	Method DiffusionMethod

	// Eta, from 0 to 1, scales the fresh noise of [DiffusionDDIM].
	Eta float64

	// Start replaces the standard normal noise that the samples begin as.
	Start mat.Matrix

	// Guidance sets dst to a term that is added to the score.
	Guidance func(dst, x *mat.Dense, level int, alphaBar float64) error

	// Perturb may change x before each step.
	Perturb func(x *mat.Dense, step int) error

	// Align turns on temporal alignment guidance (TAG). Before step i, x moves by
	//
	//	Strength·(1 − ā)·∇ log p(i | x),
	//
	// toward where samples of that step belong. That repairs the harm of strong
	// guidance or drift, but it also tilts the distribution, and makes the samples
	// of a run that needed no repair worse. A nil Strength means 1.
	Align    TimePredictor
	Strength *float64

	// Judge measures the time gap. Nil means Align, if that is set.
	Judge TimePredictor

	// Src seeds the noise. Nil means a fresh seed.
	Src rand.Source

	// Progress, if not nil, counts the steps.
	Progress func(quoin.Progress)
}

// A DiffusionResult holds samples, one a row.
type DiffusionResult struct {
	Samples *mat.Dense

	// TimeGap is the mean distance, in steps, from the step that a sample is at
	// to the one that the judge finds likeliest for it, after TAG's move. StepGaps
	// has it by step. They are undefined and nil without a judge. A lower gap does
	// not prove better samples.
	TimeGap  quoin.Estimate
	StepGaps []float64
}

// Sample draws count vectors, of at most 2²⁷ numbers in all. Each step aims at
// the next level of the grid, and the last at no noise. A level with ā = 0 needs
// DDIM or DDPM, a model of x₀ or v, and no Guidance.
//
// A callback or time predictor gets all the samples at once, and cancellation
// waits for it to return. Its error or non-finite output stops the run with an
// error that names the step. If opts is nil, defaults are used.
func (d Diffusion) Sample(ctx context.Context, count int, opts *DiffusionOptions) (*DiffusionResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	r := diffusionRun{Diffusion: d, DiffusionOptions: option.OrZero(opts)}
	if err := r.prepare(ctx, count); err != nil {
		return nil, err
	}
	for step, level := range r.levels {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := r.advance(ctx, step); err != nil {
			return nil, during(err, "step %d, level %d", step, level)
		}
		option.Report(r.Progress, "sample", step+1, len(r.levels))
	}
	result := &DiffusionResult{Samples: r.x}
	if r.Judge != nil {
		result.TimeGap, result.StepGaps = numeric.Mean(r.sampleGaps), r.stepGaps
	}
	return result, nil
}

type diffusionRun struct {
	Diffusion
	DiffusionOptions
	levels   []int
	alphaBar []float64
	rng      *rand.Rand

	x, output, push, posterior *mat.Dense
	sampleGaps, stepGaps       []float64
}

func (r *diffusionRun) prepare(ctx context.Context, count int) (err error) {
	if r.levels, r.alphaBar, err = r.Grid.Resolve(); err != nil {
		return err
	}
	if err := r.validate(count); err != nil {
		return err
	}
	r.rng = parallel.NewSeed(r.Src).Stream(0)
	r.x, r.output, r.push = mat.NewDense(count, r.Dim, nil), mat.NewDense(count, r.Dim, nil), mat.NewDense(count, r.Dim, nil)
	if r.Start != nil {
		r.x.Copy(r.Start)
	} else if err := r.disturb(ctx, 1); err != nil {
		return err
	}
	if r.Judge == nil {
		r.Judge = r.Align
	}
	if r.Judge != nil {
		r.posterior, r.sampleGaps = mat.NewDense(count, len(r.levels), nil), make([]float64, count)
	}
	if r.Method == DiffusionDDPM {
		r.Eta = 1
	}
	return nil
}

func (r *diffusionRun) validate(count int) error {
	err := cmp.Or(
		check.Positive(pkg, "count", count), check.Positive(pkg, "Dim", r.Dim), check.NotNil(pkg, "Model", r.Model),
		check.Within(pkg, "Predicts", r.Predicts, PredictScore, PredictVelocity),
		check.Within(pkg, "Method", r.Method, DiffusionDDIM, DiffusionSDE),
		check.Within(pkg, "Eta", r.Eta, 0, 1), check.NonNegative(pkg, "Strength", valueOr(r.Strength, 1)),
		checkPredictor("Align", r.Align, r.alphaBar), checkPredictor("Judge", r.Judge, r.alphaBar))
	if err != nil {
		return err
	}
	if r.Eta != 0 && r.Method != DiffusionDDIM {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Eta is %v, want 0 for %v", r.Eta, r.Method)
	}
	if r.alphaBar[0] == 0 && (r.Method == DiffusionSDE || r.Predicts < PredictData || r.Guidance != nil) {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "AlphaBar[%d] is 0, which needs DDIM or DDPM, a model of x0 or v, and no Guidance", r.levels[0])
	}
	if r.Align != nil || r.Judge != nil {
		err = check.Limit(pkg, "count × steps", maxElements, count, len(r.levels))
	}
	if r.Start != nil {
		err = cmp.Or(err, checkMatrix("Start", r.Start, count, r.Dim))
	}
	return cmp.Or(err, check.Limit(pkg, "count × Dim", maxElements, count, r.Dim))
}

func (r *diffusionRun) advance(ctx context.Context, step int) error {
	level, alphaBar := r.levels[step], r.alphaBar[step]
	if r.Perturb != nil {
		if err := fill("Perturb", r.x, func() error { return r.Perturb(r.x, step) }); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.align(step), ctx.Err()); err != nil {
		return err
	}
	if err := fill("Model", r.output, func() error { r.output.Zero(); return r.Model(r.output, r.x, level, alphaBar) }); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.push.Zero(); r.Guidance != nil {
		if err := fill("Guidance", r.push, func() error { return r.Guidance(r.push, r.x, level, alphaBar) }); err != nil {
			return err
		}
	}
	return cmp.Or(r.reverse(ctx, step), checkOutput("the sample", r.x))
}

// disturb adds noise to the samples.
func (r *diffusionRun) disturb(ctx context.Context, deviation float64) error {
	for row := range r.x.RawMatrix().Rows {
		for some := range slices.Chunk(r.x.RawRowView(row), 1<<16) {
			if err := ctx.Err(); err != nil {
				return err
			}
			addNoise(some, deviation, r.rng)
		}
	}
	return nil
}

// reverse takes the step, which is linear in x, the model's output, the guidance
// and fresh noise.
func (r *diffusionRun) reverse(ctx context.Context, step int) error {
	now, next, last := r.alphaBar[step], 1.0, step == len(r.levels)-1
	if !last {
		next = r.alphaBar[step+1]
	}
	signal, noise := math.Sqrt(now), math.Sqrt(1-now)

	// The estimates of ε and x₀, as coefficients of x, the output and the guidance.
	var epsilon, data [3]float64
	switch r.Predicts {
	case PredictScore:
		epsilon, data = [3]float64{0, -noise}, [3]float64{1 / signal, (1 - now) / signal}
	case PredictNoise:
		epsilon, data = [3]float64{0, 1}, [3]float64{1 / signal, -noise / signal}
	case PredictData:
		epsilon, data = [3]float64{1 / noise, -signal / noise}, [3]float64{0, 1}
	case PredictVelocity:
		epsilon, data = [3]float64{noise, signal}, [3]float64{signal, -noise}
	}
	if r.Guidance != nil {
		epsilon[2], data[2] = -noise, (1-now)/signal
	}

	var total [3]float64
	var variance float64
	if r.Method == DiffusionSDE {
		variance = math.Log(next / now)
		total = [3]float64{1 + variance/2}
		linalg.Axpy(-variance/noise, epsilon[:], total[:])
	} else {
		variance = r.Eta * r.Eta * (1 - next) / (1 - now) * (1 - now/next)
		linalg.Axpy(math.Sqrt(next), data[:], total[:])
		linalg.Axpy(math.Sqrt(max(1-next-variance, 0)), epsilon[:], total[:])
	}
	r.x.Scale(total[0], r.x)
	addScaled(r.x, total[1], r.output)
	addScaled(r.x, total[2], r.push)
	if variance > 0 && !last {
		return r.disturb(ctx, math.Sqrt(variance))
	}
	return nil
}
