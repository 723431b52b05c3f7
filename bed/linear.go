package bed

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// LinearGaussian is Bayesian linear regression, whose gains have closed forms:
//
//	theta ~ N(Mean, Covariance),   outcome ~ N(features(design)·theta, sd(design)²)
type LinearGaussian struct {
	Mean       []float64 // nil is zero
	Covariance mat.Symmetric

	// Features sets one feature for each element of theta, and returns the noise's
	// standard deviation. If it is nil, the design is the features and the noise is 1.
	Features func(features, design []float64) (sd float64)

	// DesignDim is the length of a design for Features. Zero means 1.
	DesignDim int
}

type linearForm struct {
	prior    *normal
	features func(features, design []float64) float64
	dim      int // of a design
}

// Model returns the model. It has no bounds or candidates until they are set.
func (l LinearGaussian) Model() (*Model, error) {
	if err := check.NotNil(pkg, "Covariance", l.Covariance); err != nil {
		return nil, err
	}
	if l.Mean == nil {
		l.Mean = make([]float64, min(l.Covariance.SymmetricDim(), maxDim))
	}
	prior, err := newNormal(l.Mean, l.Covariance)
	if err != nil {
		return nil, err
	}
	form := &linearForm{prior, l.Features, cmp.Or(l.DesignDim, 1)}
	if l.Features == nil {
		form.dim, form.features = prior.Dim(), func(features, design []float64) float64 { copy(features, design); return 1 }
	}
	m := &Model{Prior: prior, DesignDim: form.dim, Gaussian: func(mean, sd, theta, design []float64) {
		features := design
		if sd[0] = 1; l.Features != nil {
			features = make([]float64, len(theta))
			sd[0] = l.Features(features, design)
		}
		mean[0] = 0
		for k, x := range theta {
			mean[0] += features[k] * x
		}
	}}
	if l.Features == nil {
		m.Pullback = func(dDesign, dOutcome, theta, _ []float64, _ *rand.Rand) { floats.ScaleTo(dDesign, dOutcome[0], theta) }
	}
	return checked(m.withClosedForm(form))
}

// Posterior returns the exact posterior after an outcome at each row of designs,
// with the likelihood raised to alpha, and the log of the prior mean of that
// power. At alpha = 1 those are the usual posterior and the log evidence.
func (l LinearGaussian) Posterior(designs mat.Matrix, outcomes []float64, alpha float64) (posterior *distmv.Normal, logEvidence float64, err error) {
	m, err := l.Model()
	if err != nil {
		return nil, 0, err
	}
	form := m.builtin.form.(*linearForm)
	flat, err := flatten("designs", designs, form.dim, maxRounds)
	if err := cmp.Or(err, vector("outcomes", outcomes, len(flat)/form.dim), order(alpha)); err != nil {
		return nil, 0, err
	}
	s, err := form.decompose(flat, outcomes)
	if err != nil {
		return nil, 0, err
	}
	mean := slices.Clone(form.prior.mean)
	logEvidence = alpha * (s.logPeak - s.unexplained/2)
	for k, x := range s.strengths {
		floats.AddScaled(mean, alpha*math.Sqrt(x)*s.surprises[k]/(1+alpha*x), mat.Col(nil, k, &s.axes))
		logEvidence -= (math.Log1p(alpha*x) + alpha*s.surprises[k]*s.surprises[k]/(1+alpha*x)) / 2
	}
	posterior, ok := distmv.NewNormal(mean, s.covariance(alpha), nil)
	if !ok || !check.IsFinite(logEvidence+floats.Sum(mean)) {
		return nil, 0, check.Errorf(pkg, quoin.ErrNotFinite, "the posterior is beyond the range of float64")
	}
	return posterior, logEvidence, nil
}

// A spectrum splits an experiment into independent scalar ones, along axes on
// which the prior is N(0, 1).
type spectrum struct {
	axes        mat.Dense // as columns, in the coordinates of theta
	strengths   []float64 // the information along each
	surprises   []float64 // the standardized outcome along each
	unexplained float64   // the squared residual that no theta removes
	logPeak     float64
}

// decompose takes singular values, so that faint and sharp directions both keep their digits.
func (l *linearForm) decompose(designs, outcomes []float64) (*spectrum, error) {
	count, dim, s := len(designs)/l.dim, l.prior.Dim(), new(spectrum)
	// Rows of zeros give a short experiment a full set of axes.
	features, residuals := mat.NewDense(max(count, dim), dim, nil), mat.NewVecDense(max(count, dim), nil)
	for t := range count {
		f, design := features.RawRowView(t), row(designs, t, l.dim)
		sd := l.features(f, design)
		if !(sd > 0 && check.IsFinite(sd)) {
			return nil, fault("sd", -1, sd, "a finite number > 0", nil, design)
		}
		if outcomes != nil {
			residuals.SetVec(t, (outcomes[t]-floats.Dot(f, l.prior.mean))/sd)
		}
		floats.Scale(1/sd, f)
		if norm := floats.Dot(f, f); !check.IsFinite(norm) {
			return nil, fault("squared norm of the features", -1, norm, "a finite number", nil, design)
		}
		s.logPeak -= math.Log(sd) + logRoot2Pi
	}
	var whitened, left, right mat.Dense
	var svd mat.SVD
	whitened.Mul(features, l.prior.factor)
	if !check.IsFinite(whitened.Norm(2)) || !svd.Factorize(&whitened, mat.SVDThin) {
		return nil, check.Errorf(pkg, quoin.ErrNotFinite, "the information of the designs overflows")
	}
	svd.UTo(&left)
	svd.VTo(&right)
	s.axes.Mul(l.prior.factor, &right)
	s.strengths = svd.Values(nil)
	floats.Mul(s.strengths, s.strengths)
	var along, explained mat.VecDense
	along.MulVec(left.T(), residuals)
	explained.MulVec(&left, &along)
	residuals.SubVec(residuals, &explained)
	s.surprises, s.unexplained = along.RawVector().Data, mat.Dot(residuals, residuals)
	return s, nil
}

func (s *spectrum) covariance(alpha float64) *mat.SymDense {
	var root mat.Dense
	var covariance mat.SymDense
	root.Apply(func(_, k int, x float64) float64 { return x / math.Sqrt(1+alpha*s.strengths[k]) }, &s.axes)
	covariance.SymOuterK(1, &root)
	return &covariance
}

// slope returns the derivative of Sibson's information by its order.
func (s *spectrum) slope(alpha float64) (sum float64) {
	for _, x := range s.strengths {
		sum += x / (1 + alpha*x) / 2
	}
	return sum
}

// realized returns the Rényi divergence of the ordinary posterior from the prior.
func (s *spectrum) realized(alpha float64) (sum float64) {
	for k, x := range s.strengths {
		shrink, spread := x/(1+x), -x/(1+x) // the second is its own limit at order 1
		if step := (alpha - 1) * shrink; step != 0 {
			spread = -math.Log1p(step) / (alpha - 1)
		}
		sum += (math.Log1p(x) + spread + alpha*shrink*s.surprises[k]*s.surprises[k]/(1+alpha*x)) / 2
	}
	return max(sum, 0)
}

func (l *linearForm) covers(e *estimator) bool {
	return e.designDim == l.dim && (e.rule == nil || e.rule.Kind == Squared && e.rule.Func == nil && e.rule.Target == nil && e.rule.Objects == 1)
}

func (l *linearForm) score(e *estimator, designs []float64) (score, error) {
	result := score{accuracy: Exact}
	s, err := l.decompose(designs, nil)
	switch {
	case err != nil:
	case e.rule != nil:
		result.risk.value = mat.Trace(s.covariance(1))
		result.gain.value = mat.Trace(l.prior.covariance) - result.risk.value
	case e.Targets != nil:
		var before, after mat.SymDense
		before.SubsetSym(l.prior.covariance, e.Targets)
		after.SubsetSym(s.covariance(1), e.Targets)
		logBefore, _ := mat.LogDet(&before)
		logAfter, _ := mat.LogDet(&after)
		result.gain.value = (logBefore - logAfter) / 2
	default:
		for _, x := range s.strengths {
			result.gain.value += math.Log1p(e.Alpha*x) / 2
		}
	}
	return result, err
}
