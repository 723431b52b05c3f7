package reward

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// UpdateOptions are the settings of [UpdateGeometry].
type UpdateOptions struct {
	// Rank is the number k of principal directions, and is below the matrix's
	// shorter side. Nil is 8, or as many as fit. 0 measures only which weights
	// changed, which is far faster.
	Rank *int

	// MaskShare is the share α of the weights in each mask. 0 is 0.3.
	MaskShare float64

	// Tolerance is the share of its larger size that a weight must move by to
	// have changed. Nil is 0.001, which for bfloat16 means that its bits differ.
	Tolerance *float64

	Workers  int // 0 is GOMAXPROCS; at most two are used
	Progress func(quoin.Progress)
}

// An UpdateResult describes the change Δ of one matrix of weights. What needs a
// Rank above 0, or a change, is undefined without. It is safe for concurrent use.
type UpdateResult struct {
	// Sparsity is 1 − Changed/Weights. For a whole model, sum both over its matrices.
	Sparsity         float64
	Changed, Weights int64

	// RelativeNorm is |Δ|/|before|, in the Frobenius norm. It bounds SpectralShift,
	// which is the same of the lists of singular values.
	RelativeNorm, SpectralShift quoin.Estimate

	// The principal angles between the top-k singular subspaces, in radians, ascending.
	LeftAngles, RightAngles []float64

	// SpectralGap is σₖ − σₖ₊₁ before. The smaller it is, the less it takes to turn the subspaces.
	SpectralGap quoin.Estimate

	// The shares of the changed weights that lie in two masks: the largest of the
	// rank-k reconstruction of before, and the smallest of before. By chance each
	// is MaskShare.
	PrincipalOverlap, LowMagnitudeOverlap quoin.Estimate

	// What the overlaps would be if Δ were Gaussian noise that, once rounded,
	// changed as many weights. Rounding hides changes to large weights, so judge
	// the overlaps against these and not against MaskShare. They are undefined if
	// no noise changes so few, as when many weights are 0.
	PrincipalControl, LowMagnitudeControl quoin.Estimate

	// PrincipalEnergy is the share |UₖᵀΔVₖ|²/|Δ|² that lies in the principal
	// directions. By chance it is ChanceEnergy, k²/Weights.
	PrincipalEnergy quoin.Estimate
	ChanceEnergy    float64

	Warnings []Warning

	changed bitset
	cols    int
}

// UpdateGeometry asks whether fine-tuning moved a matrix of weights off its
// principal directions. Before and after hold rows of cols weights; a uint16 is
// the bits of a bfloat16. The controls round to the coarsest of bfloat16, float16,
// float32 and float64 whose digits hold every weight.
//
// It takes at most 2²⁸ weights, about 50 bytes for each, and O(weights × the
// shorter side) time. Ties at the edge of a mask go to the earlier weight, and
// otherwise the order of rows matters only to rounding. If opts is nil, defaults
// are used.
func UpdateGeometry[T float64 | float32 | uint16](ctx context.Context, before, after []T, cols int, opts *UpdateOptions) (*UpdateResult, error) {
	if err := cmp.Or(
		check.Context(ctx, pkg),
		check.NotEmpty(pkg, "before", len(before)), check.Len(pkg, "after", len(after), len(before)),
		check.Limit(pkg, "the number of weights", 1<<28, len(before)), check.Positive(pkg, "cols", cols),
	); err != nil {
		return nil, err
	}
	if len(before)%cols != 0 {
		return nil, check.Errorf(pkg, quoin.ErrShape, "before has length %d, want a multiple of cols, which is %d", len(before), cols)
	}
	o, rows := option.OrZero(opts), len(before)/cols
	u := &update{share: cmp.Or(o.MaskShare, 0.3), tolerance: *cmp.Or(o.Tolerance, new(1e-3)), rank: *cmp.Or(o.Rank, new(min(8, rows-1, cols-1)))}
	if err := cmp.Or(
		check.Within(pkg, "Rank", u.rank, 0, min(rows, cols)-1), check.Between(pkg, "MaskShare", u.share, 0, 1),
		check.Within(pkg, "Tolerance", u.tolerance, 0, 0.5), check.NonNegative(pkg, "Workers", o.Workers),
	); err != nil {
		return nil, err
	}
	var beforeErr, afterErr error
	u.before, beforeErr = widen(ctx, "before", before, cols)
	u.after, afterErr = widen(ctx, "after", after, cols)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return nil, err
	}
	res := &UpdateResult{Weights: int64(len(before)), cols: cols, ChanceEnergy: float64(u.rank*u.rank) / float64(len(before))}
	err := u.compare(ctx, res)
	if err == nil && u.rank > 0 {
		err = u.decompose(ctx, res, parallel.Loop{Workers: o.Workers, Stage: "decompose", Progress: o.Progress})
	}
	if err != nil {
		return nil, err
	}
	return res, nil
}

// An update is the input of [UpdateGeometry], checked.
type update struct {
	before, after    linalg.Matrix[float64]
	rank             int
	share, tolerance float64

	digits uint64  // the bits that any weight has set
	norm   float64 // of Δ
}

// compare finds the weights that changed.
func (u *update) compare(ctx context.Context, res *UpdateResult) error {
	res.changed = newBitset(len(u.before.Data))
	var normBefore float64
	err := forSpans(ctx, len(u.before.Data), func(begin, end int) {
		before, after := u.before.Data[begin:end], u.after.Data[begin:end]
		for i, old := range before {
			res.changed.put(begin+i, math.Abs(after[i]-old) > u.tolerance*max(math.Abs(old), math.Abs(after[i])))
			u.digits |= math.Float64bits(old) | math.Float64bits(after[i])
		}
		normBefore, u.norm = math.Hypot(normBefore, floats.Norm(before, 2)), math.Hypot(u.norm, floats.Distance(before, after, 2))
	})
	res.Changed = int64(res.changed.shared(res.changed))
	res.Sparsity, res.RelativeNorm = 1-float64(res.Changed)/float64(res.Weights), estimateOf(ratio(u.norm, normBefore))
	return err
}

// forSpans covers [0, count) in spans short enough to notice cancellation.
func forSpans(ctx context.Context, count int, do func(begin, end int)) error {
	const span = 1 << 16
	for begin := 0; begin < count && ctx.Err() == nil; begin += span {
		do(begin, min(begin+span, count))
	}
	return ctx.Err()
}

func (u *update) decompose(ctx context.Context, res *UpdateResult, loop parallel.Loop) error {
	var svds [2]numeric.Singular
	if err := loop.Run(ctx, 2, func(_, k int) (err error) {
		svds[k], err = numeric.TopSingular(ctx, [...]linalg.Matrix[float64]{u.before, u.after}[k], u.rank)
		return err
	}); err != nil {
		return err
	}
	old, now := svds[0], svds[1]
	res.SpectralShift = estimateOf(ratio(floats.Distance(old.Values, now.Values, 2), floats.Norm(old.Values, 2)))
	res.SpectralGap = estimateOf(old.Values[u.rank-1] - old.Values[u.rank])
	res.Warnings = raised(map[Warning]bool{SmallSpectralGap: res.SpectralGap.Value <= 1e-8*old.Values[0]})
	if u.norm == 0 {
		res.LeftAngles, res.RightAngles = make([]float64, u.rank), make([]float64, u.rank)
		return nil
	}
	var leftErr, rightErr error
	res.LeftAngles, leftErr = principalAngles(ctx, old.Left, now.Left)
	res.RightAngles, rightErr = principalAngles(ctx, old.Right, now.Right)
	if err := cmp.Or(leftErr, rightErr); err != nil {
		return err
	}
	reconstruction, err := u.project(ctx, res, old)
	if err != nil {
		return err
	}
	return u.overlap(ctx, res, reconstruction)
}

// project sets the principal energy, and returns the rank-k reconstruction of before.
func (u *update) project(ctx context.Context, res *UpdateResult, old numeric.Singular) ([]float64, error) {
	rows, cols := u.before.Rows, u.before.Cols
	reconstruction, core := linalg.NewMatrix[float64](rows, cols), linalg.NewMatrix[float64](u.rank, u.rank)
	weighted, along := linalg.NewMatrix[float64](u.rank, cols), linalg.NewMatrix[float64](rowsPerTask, u.rank)
	for k := range u.rank {
		linalg.Scale(weighted.Row(k), old.Values[k], old.Right.Row(k))
	}
	err := forRows(ctx, parallel.Loop{Workers: 1}, rows, func(_, begin, end int) error {
		// These rows hold Δ until they are needed for the reconstruction.
		tile, left := reconstruction.RowRange(begin, end), old.Left.Slice(0, u.rank, begin, end)
		floats.SubTo(tile.Data[:tile.Rows*cols], u.after.Data[begin*cols:end*cols], u.before.Data[begin*cols:end*cols])
		linalg.Gemm(1, tile, old.Right.T(), 0, along.RowRange(0, tile.Rows), 1)
		linalg.Gemm(1, left, along.RowRange(0, tile.Rows), 1, core, 1)
		linalg.Gemm(1, left.T(), weighted, 0, tile, 1)
		return nil
	})
	res.PrincipalEnergy = estimateOf(min(1, math.Pow(floats.Norm(core.Data, 2)/u.norm, 2)))
	return reconstruction.Data, err
}

// principalAngles returns the angles between the spans of two sets of orthonormal
// rows. It takes them from sines and cosines together, since cosines alone lose
// any angle under 1e-8.
func principalAngles(ctx context.Context, a, b linalg.Matrix[float64]) ([]float64, error) {
	overlap, rest := linalg.NewMatrix[float64](b.Rows, a.Rows), linalg.NewMatrix[float64](b.Rows, b.Cols)
	linalg.Copy(rest, b)
	if err := forRows(ctx, parallel.Loop{Workers: 1}, b.Rows, func(_, begin, end int) error {
		linalg.Gemm(1, b.RowRange(begin, end), a.T(), 0, overlap.RowRange(begin, end), 1)
		linalg.Gemm(-1, overlap.RowRange(begin, end), a, 1, rest.RowRange(begin, end), 1)
		return nil
	}); err != nil {
		return nil, err
	}
	cosines, cosineErr := numeric.TopSingular(ctx, overlap, 0)
	sines, sineErr := numeric.TopSingular(ctx, rest, 0)
	if err := cmp.Or(cosineErr, sineErr); err != nil {
		return nil, err
	}
	angles := make([]float64, a.Rows)
	for k := range angles {
		angles[k] = math.Atan2(sines.Values[a.Rows-1-k], cosines.Values[k])
	}
	return angles, nil
}

// Jaccard compares two updates of one matrix: of the weights that either changed,
// the share that both did. Chance is what independent updates of the same
// sparsities would give. Both are undefined if nothing changed.
func (r *UpdateResult) Jaccard(other *UpdateResult) (observed, chance quoin.Estimate, err error) {
	if r == nil || other == nil || r.changed == nil || r.cols != other.cols || r.Weights != other.Weights || len(r.changed) != len(other.changed) {
		return observed, chance, check.Errorf(pkg, quoin.ErrShape, "want two results of UpdateGeometry for matrices of one shape")
	}
	both, sum := float64(r.changed.shared(other.changed)), float64(r.Changed+other.Changed)
	expected := float64(r.Changed) * float64(other.Changed) / float64(r.Weights)
	return estimateOf(ratio(both, sum-both)), estimateOf(ratio(expected, sum-expected)), nil
}
