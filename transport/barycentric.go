package transport

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// A Map is the barycentric map of a plan: it sends each source to the mean of
// the places its mass goes. It is safe for concurrent use.
type Map struct {
	// Moved holds where each source goes. Matched reports whether it sends any
	// mass; one that does not stays where it was.
	Moved   *mat.Dense
	Matched []bool

	anchors, displacements *mat.Dense // of the matched sources; nil if there is none
}

// NewMap returns the barycentric map of any plan between two clouds, which hold
// one point a row.
func NewMap(ctx context.Context, source, target, plan mat.Matrix) (*Map, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	n, m, axes, err := checkClouds(source, target)
	if err != nil {
		return nil, err
	}
	if err := checkPlan(plan, n, m); err != nil {
		return nil, err
	}
	out := &Map{Moved: mat.DenseCopyOf(source), Matched: make([]bool, n)}
	places, sent := mat.DenseCopyOf(target), make([]float64, n)
	err = eachMass(ctx, plan, func(e Entry) {
		sent[e.Source] += e.Value
		mean, share := out.Moved.RawRowView(e.Source), e.Value/sent[e.Source]
		for k, y := range places.RawRowView(e.Target) {
			mean[k] = (1-share)*mean[k] + share*y // a running mean cannot overflow
		}
	})
	if err != nil {
		return nil, err
	}
	if !linalg.AllFinite(sent) {
		return nil, errOverflow
	}
	matched := pointsWhere(sent, func(mass float64) bool { return mass > 0 })
	if len(matched) > 0 {
		out.anchors, out.displacements = mat.NewDense(len(matched), axes, nil), mat.NewDense(len(matched), axes, nil)
	}
	for k, i := range matched {
		out.Matched[i] = true
		floats.SubTo(out.displacements.RawRowView(k), out.Moved.RawRowView(int(i)), mat.Row(out.anchors.RawRowView(k), int(i), source))
	}
	return out, nil
}

// Apply moves new points, one a row, each as its nearest matched source moves.
// If no source is matched, no point moves.
func (m *Map) Apply(ctx context.Context, points mat.Matrix) (*mat.Dense, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if m == nil || m.Moved == nil {
		return nil, check.NotEmpty(pkg, "map", 0)
	}
	if err := checkCloud("points", points); err != nil {
		return nil, err
	}
	_, axes := m.Moved.Dims()
	if _, got := points.Dims(); got != axes {
		return nil, check.Len(pkg, "a point", got, axes)
	}
	out := mat.DenseCopyOf(points)
	if m.anchors == nil {
		return out, nil
	}
	lists, err := nearest(ctx, Points{Source: points, Target: m.anchors}, 1, 0)
	if err != nil {
		return nil, err
	}
	for i, list := range lists {
		floats.Add(out.RawRowView(i), m.displacements.RawRowView(int(list.items[0].partner)))
	}
	if !linalg.AllFinite(out.RawMatrix().Data) {
		return nil, errOverflow
	}
	return out, nil
}

// nearest lists each source's nearest targets, in order.
func nearest(ctx context.Context, points Points, count, workers int) ([]shortlist, error) {
	c, err := points.open()
	if err != nil {
		return nil, err
	}
	n, m := c.dims()
	if err := check.Limit(pkg, "number of neighbors of all points", maxNeighbors, n, count); err != nil {
		return nil, err
	}
	j := &job{ctx: ctx, workers: workers}
	return j.search(c, sources, make([]float64, m), filled(n, math.Inf(1)), count)
}

// Unknown is the label of a point that belongs to no known class.
const Unknown = -1

// mostOfIt is the share of a point's mass that must be matched for it to take a
// label: more than half, by a margin that rounding cannot supply.
const mostOfIt = 0.5 + 1e-9

// TransferLabels gives each target the label whose sources send it the most
// mass under any plan, the smallest if several do. A target with at most half of
// its mass matched is [Unknown]. Labels are not negative, and targetMass is that
// of the [Problem], so nil means equal masses with a total of 1.
func TransferLabels(ctx context.Context, plan mat.Matrix, sourceLabels []int, targetMass []float64) ([]int, error) {
	if err := cmp.Or(check.Context(ctx, pkg), check.NotNil(pkg, "plan", plan)); err != nil {
		return nil, err
	}
	n, m := plan.Dims()
	if err := cmp.Or(checkDims(n, m), check.NotEmpty(pkg, "plan", min(n, m)), checkLabels(sourceLabels, n)); err != nil {
		return nil, err
	}
	mass, _, err := openMass(targets, targetMass, m)
	if err != nil {
		return nil, err
	}
	type vote struct{ target, label int }
	votes, received := map[vote]float64{}, make([]float64, m)
	err = eachMass(ctx, plan, func(e Entry) {
		votes[vote{e.Target, sourceLabels[e.Source]}] += e.Value
		received[e.Target] += e.Value
	})
	if err != nil {
		return nil, err
	}
	labels, most := unassigned(m), make([]float64, m)
	for v, weight := range votes {
		j := v.target
		if received[j] > mostOfIt*mass[j] && (weight > most[j] || weight == most[j] && v.label < labels[j]) {
			labels[j], most[j] = v.label, weight
		}
	}
	return labels, nil
}

func checkLabels(labels []int, count int) error {
	return cmp.Or(check.Len(pkg, "source labels", len(labels), count), check.Each(pkg, "source labels", labels, check.NonNegative))
}
