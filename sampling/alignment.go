package sampling

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A TimePredictor tells from a noisy sample which step of a [NoiseGrid] it
// belongs to, for temporal alignment guidance. [GaussianMixture] is an exact one,
// and [TimeNetwork] a learned one. Its methods must not change x.
type TimePredictor interface {
	// AlphaBar returns ā at each step of its grid, noisiest first.
	AlphaBar() []float64

	// LogPosterior sets dst[r][i] to log p(step i | row r of x).
	LogPosterior(dst, x *mat.Dense) error

	// LinkedScore sets each row of dst to the gradient of log p(step | x) at that
	// row of x, which is the time-linked score.
	LinkedScore(dst, x *mat.Dense, step int) error
}

func checkPredictor(name string, p TimePredictor, alphaBar []float64) error {
	if p == nil {
		return nil
	}
	if err := check.NotNil(pkg, name, p); err != nil {
		return err
	}
	if !slices.EqualFunc(p.AlphaBar(), alphaBar, func(a, b float64) bool { return math.Abs(a-b) <= 1e-6*b }) {
		return check.Errorf(pkg, quoin.ErrShape, "%s was made for another grid", name)
	}
	return nil
}

// align makes TAG's move, and then measures the time gap.
func (r *diffusionRun) align(step int) error {
	if strength := valueOr(r.Strength, 1); r.Align != nil && strength > 0 {
		r.push.Zero()
		if err := fill("LinkedScore", r.push, func() error { return r.Align.LinkedScore(r.push, r.x, step) }); err != nil {
			return err
		}
		addScaled(r.x, strength*(1-r.alphaBar[step]), r.push)
	}
	if r.Judge == nil {
		return nil
	}
	if err := fill("LogPosterior", r.posterior, r.judge); err != nil {
		return err
	}
	total := 0.0
	for row := range r.sampleGaps {
		gap := math.Abs(float64(floats.MaxIdx(r.posterior.RawRowView(row)) - step))
		r.sampleGaps[row] += gap / float64(len(r.levels))
		total += gap
	}
	r.stepGaps = append(r.stepGaps, total/float64(len(r.sampleGaps)))
	return nil
}

// judge asks for the posterior, in which −Inf is a fair answer.
func (r *diffusionRun) judge() error {
	err := r.Judge.LogPosterior(r.posterior, r.x)
	logs := r.posterior.RawMatrix().Data
	for i, value := range logs {
		logs[i] = max(value, -math.MaxFloat64)
	}
	return err
}
