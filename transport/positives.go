package transport

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/check"
)

// A Labeling holds a predicted label for each target.
type Labeling struct {
	Labels []int

	// Problem is the transport problem behind the labels, and Transport its
	// solution, whose Target.Matched and Target.Margin say how firm each label is.
	Problem   Problem `json:"-"`
	Transport *Result
}

// FindPositives learns from positive and unlabeled points, one a row. It labels
// each unlabeled point 1 if it is like the labeled ones and 0 if not, given how
// many positives to expect among them.
//
// The labeled points share a mass of expected and must place all of it. Each
// unlabeled point can take a mass of 1, and is positive if it takes more than
// half. The cost is the squared distance over its median.
//
// A price, in those units, favors an unlabeled point. Give higher ones where the
// labeling is known to have missed positives, through [ScorePrices]: up to about
// 0.2, as prices near 1 overwhelm the distances. Nil means all 0. If opts is nil,
// defaults are used.
func FindPositives(ctx context.Context, labeled, unlabeled mat.Matrix, expected float64, prices []float64, opts *Options) (*Labeling, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	n, m, axes, err := checkClouds(labeled, unlabeled)
	if err := cmp.Or(err, check.Within(pkg, "expected positives", expected, 0, float64(m))); err != nil {
		return nil, err
	}
	points := Points{Source: labeled, Target: unlabeled}
	median, err := Problem{Cost: points}.CostQuantile(ctx, 0.5)
	if err != nil {
		return nil, err
	}
	if median > 0 {
		points.Weights = filled(axes, 1/math.Sqrt(median))
	}
	if prices == nil {
		prices = []float64{0}
	}
	problem := Problem{Cost: points, SourceMass: filled(n, expected/float64(n)), TargetMass: filled(m, 1), TargetPrice: prices}
	res, err := Solve(ctx, problem, opts)
	if err != nil {
		return nil, err
	}
	out := &Labeling{Labels: make([]int, m), Problem: problem, Transport: res}
	for j, matched := range res.Target.Matched {
		if matched > mostOfIt {
			out.Labels[j] = 1
		}
	}
	return out, nil
}
