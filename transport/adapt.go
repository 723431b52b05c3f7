package transport

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
)

// A Pricing is a way for [Adapt] to tell which targets are likely to belong to a
// known class. Those get higher prices.
type Pricing int

// The pricings of [Adapt].
const (
	NeighborhoodPricing Pricing = iota // its 10 nearest targets lie close to sources
	EntropyPricing                     // it is clearly nearest to one class's mean
	ConstantPricing                    // all are priced alike
)

// String returns the pricing's name.
func (p Pricing) String() string {
	return option.Name(p, "neighborhood", "entropy", "constant")
}

// AdaptOptions are the settings of [Adapt].
type AdaptOptions struct {
	// Pricing is NeighborhoodPricing by default.
	Pricing Pricing

	// Price is the typical cosine distance beyond which a target is [Unknown].
	// By the rank of its score, a target's own price is from half to one and a half
	// times this. The default of 0.35 was chosen on handwritten digits; tune it.
	Price *float64

	// Capacity is how many targets one source can label. The default is 2.
	Capacity float64

	// Workers and Progress are as in [Options].
	Workers  int
	Progress func(quoin.Progress)
}

const (
	adaptNeighbors   = 10
	adaptTemperature = 0.1
)

// Adapt carries labels from a source domain to a target domain, one point a row,
// when each may have classes that the other lacks: open-partial adaptation.
// Labels are not negative, and a target of no known class is [Unknown].
//
// Each domain is centered on its own mean, and the cost is the cosine distance.
// Sources go unused for free, and each target has a price for staying unknown.
// If opts is nil, defaults are used.
func Adapt(ctx context.Context, source, target mat.Matrix, sourceLabels []int, opts *AdaptOptions) (*Labeling, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o, price := option.OrZero(opts), 0.35
	if o.Price != nil {
		price = *o.Price
	}
	n, m, _, err := checkClouds(source, target)
	if err := cmp.Or(err, checkLabels(sourceLabels, n),
		check.Within(pkg, "pricing", o.Pricing, NeighborhoodPricing, ConstantPricing), check.NonNegative(pkg, "price", price),
		check.NonNegative(pkg, "capacity", o.Capacity), check.NonNegative(pkg, "workers", o.Workers),
	); err != nil {
		return nil, err
	}
	x, sourceErr := directions(sources, source)
	y, targetErr := directions(targets, target)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return nil, err
	}
	scores, err := o.scores(ctx, x, y, sourceLabels)
	if err != nil {
		return nil, err
	}
	prices, err := ScoreRanks(scores)
	if err != nil {
		return nil, err
	}
	floats.AddConst(0.5, prices)
	floats.Scale(price, prices)
	out := &Labeling{Problem: Problem{
		Cost:       Points{Source: x, Target: y, Metric: Cosine},
		SourceMass: filled(n, cmp.Or(o.Capacity, 2)), SourcePrice: []float64{0},
		TargetMass: filled(m, 1), TargetPrice: prices,
	}}
	if out.Transport, err = Solve(ctx, out.Problem, &Options{Workers: o.Workers, Progress: o.Progress}); err != nil {
		return nil, err
	}
	if out.Labels, err = TransferLabels(ctx, out.Transport.Plan, sourceLabels, out.Problem.TargetMass); err != nil {
		return nil, err
	}
	return out, nil
}

// directions returns the unit vectors from a domain's mean to its points.
func directions(s side, points mat.Matrix) (*mat.Dense, error) {
	n, _ := points.Dims()
	out := centered(points, centroid(mat.DenseCopyOf(points), filled(n, 1)))
	if !linalg.AllFinite(out.RawMatrix().Data) {
		return nil, errOverflow
	}
	for i := range n {
		if !makeUnit(out.RawRowView(i)) {
			return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "%v point[%d] is the mean of its domain, want a direction from it", s, i)
		}
	}
	return out, nil
}

// scores is higher for targets that look more like a known class.
func (o AdaptOptions) scores(ctx context.Context, x, y *mat.Dense, labels []int) ([]float64, error) {
	m, _ := y.Dims()
	scores := make([]float64, m)
	switch o.Pricing {
	case EntropyPricing:
		means := linalg.FromDense(classDirections(x, labels))
		posterior := mat.NewDense(1, means.Rows, nil)
		for j, row := 0, posterior.RawRowView(0); j < m; j++ {
			linalg.Gemv(row, means, y.RawRowView(j))
			floats.Scale(1/adaptTemperature, row)
			floats.Scale(1/linalg.ExpSum(row, row, 0), row)
			confidence, err := ScoreConfidence(posterior)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			scores[j] = confidence[0]
		}
	case NeighborhoodPricing:
		lists, err := nearest(ctx, Points{Source: y, Target: x}, 1, o.Workers)
		if err != nil {
			return nil, err
		}
		for j, list := range lists {
			scores[j] = -list.items[0].cost
		}
		return scoreNeighbors(ctx, y, scores, min(adaptNeighbors, m), o.Workers)
	}
	return scores, nil
}

// classDirections returns the direction of each class's mean, or 0 if it has none.
func classDirections(points *mat.Dense, labels []int) *mat.Dense {
	classes := slices.Compact(slices.Sorted(slices.Values(labels)))
	means := mat.NewDense(len(classes), points.RawMatrix().Cols, nil)
	for i, label := range labels {
		class, _ := slices.BinarySearch(classes, label)
		floats.Add(means.RawRowView(class), points.RawRowView(i))
	}
	for class := range classes {
		makeUnit(means.RawRowView(class))
	}
	return means
}
