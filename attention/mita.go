package attention

import (
	"cmp"
	"context"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A MiTAMode is a form of [MiTA].
type MiTAMode int

// Only MiTATail approximates softmax attention. The others are layers of their
// own, and ruin a model that was not trained with them.
const (
	// MiTATail sends a query to its nearest landmark, and sums up all the keys
	// outside that expert as one more pair. It is exact when Top covers the keys,
	// or a query is its own landmark, and its LSE is never above the true one.
	// This form is our own.
	MiTATail MiTAMode = iota

	// MiTAPublished sends a query to the landmarks of largest inner product. One
	// softmax covers their experts and the landmarks themselves, each with the
	// value that it finds by attending to all keys.
	MiTAPublished

	// MiTARoutedOnly is MiTAPublished with the experts alone.
	MiTARoutedOnly

	// MiTASharedOnly is MiTAPublished with the landmarks alone.
	MiTASharedOnly
)

// String returns a name such as "tail".
func (m MiTAMode) String() string {
	return option.Name(m, "tail", "published", "routed_only", "shared_only")
}

// MiTAOptions are the settings of [MiTA].
type MiTAOptions[T Float] struct {
	// Mode is the form of the layer. The default is MiTATail.
	Mode MiTAMode

	// Landmarks is their number, at most that of the queries. 0 means 25.
	// They start as the means of runs of consecutive queries.
	Landmarks int

	// Top is the number of keys in an expert, at most all. 0 means 25.
	Top int

	// Routes is the number of experts that a query visits, at most all. 0 means 1,
	// which MiTATail requires. A key in two of them counts twice.
	Routes int

	// Grid, if set, says that the queries are the cells of an image, row by row,
	// with so many rows and columns. The landmarks are then the means of the blocks
	// of a LandmarkGrid laid over it, and Landmarks is ignored.
	Grid, LandmarkGrid [2]int

	// Centers, if set, are the landmarks to start from, with the heads and width
	// of q. The authors' checkpoints that have a class token need this.
	Centers Tensor[T]

	// LloydSteps is how many rounds of k-means MiTATail runs on the landmarks. Nil means 5.
	LloydSteps *int

	// Scale multiplies each inner product. Nil means 1/√width.
	Scale *float64

	// LandmarkScale multiplies the landmarks' scores once more, outside MiTATail.
	// Nil means 1/√width, as in the authors' code.
	LandmarkScale *float64

	// LSE is as in [ExactOptions].
	LSE []float64

	// Workers limits the goroutines. 0 is GOMAXPROCS. It never changes the result.
	Workers int

	// Progress, if not nil, is told how far the call has come.
	Progress func(quoin.Progress)
}

// A MiTAResult says how [MiTA] routed each query head.
type MiTAResult[T Float] struct {
	// Landmarks has the heads and width of q.
	Landmarks Tensor[T]

	// Experts[head][landmark] lists an expert's keys in ascending order.
	Experts [][][]int

	// Routes[head] lists the landmarks of each query in turn, the best first.
	Routes [][]int

	// Unused[head] is the share of keys in no expert that a query visited.
	Unused []float64
}

// MiTA writes mixture-of-top-k attention (arXiv:2602.01219) to dst. A few
// landmarks summarize the queries. The keys that a landmark scores highest form
// its expert, and each query attends to the expert of a landmark like it. Time is
// O((Landmarks·keys + queries·(Landmarks + Routes·Top))·width).
//
// It is for encoders and images: landmarks see every token, so there is no causal
// form. Shapes are as for [Exact], and rows must have a norm of at most 10¹².
// The lists in the result are limited to 2²⁸ numbers. If opts is nil, defaults
// are used.
func MiTA[T Float](ctx context.Context, dst, q, k, v Tensor[T], opts *MiTAOptions[T]) (*MiTAResult[T], error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	if err := cmp.Or(checkCall(dst, q, k, v), check.NotEmpty(pkg, "q", q.Tokens), check.NotEmpty(pkg, "k", k.Tokens)); err != nil {
		return nil, err
	}
	if err := o.resolve(q, k); err != nil {
		return nil, err
	}
	if err := cmp.Or(q.checkBounded("q"), k.checkBounded("k"), v.checkBounded("v"), o.Centers.checkBounded("Centers")); err != nil {
		return nil, err
	}
	result := &MiTAResult[T]{Landmarks: HeadsFirst[T](q.Heads, o.Landmarks, q.Width, nil)}
	for h := range q.Heads {
		kvHead := h / (q.Heads / k.Heads)
		m := &mixture[T]{
			opts: &o, out: dst.matrix(h), queries: q.matrix(h), keys: k.matrix(kvHead), values: v.matrix(kvHead),
			landmarks: result.Landmarks.matrix(h),
		}
		if m.lse = make([]float64, q.Tokens); o.LSE != nil {
			m.lse = o.LSE[h*q.Tokens:][:q.Tokens]
		}
		if err := m.run(ctx, h); err != nil {
			return nil, err
		}
		result.Experts, result.Routes, result.Unused = append(result.Experts, m.experts), append(result.Routes, m.routes), append(result.Unused, m.unused())
		option.Report(o.Progress, "attend", h+1, q.Heads)
	}
	return result, nil
}

// resolve checks the settings, and fills in their defaults and limits.
func (o *MiTAOptions[T]) resolve(q, k Tensor[T]) error {
	if o.LloydSteps == nil {
		o.LloydSteps = new(5)
	}
	if err := cmp.Or(
		checkEnum("Mode", o.Mode, MiTASharedOnly), check.NonNegative(pkg, "Landmarks", o.Landmarks), check.NonNegative(pkg, "Top", o.Top),
		check.NonNegative(pkg, "Routes", o.Routes), check.Within(pkg, "LloydSteps", *o.LloydSteps, 0, 1000), check.NonNegative(pkg, "Workers", o.Workers),
		checkBoundedScale("Scale", o.Scale), checkBoundedScale("LandmarkScale", o.LandmarkScale), checkOptional("LSE", o.LSE, q.Heads*q.Tokens),
	); err != nil {
		return err
	}
	if o.Mode == MiTATail && o.Routes > 1 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "Routes is %d, want 1 in tail mode", o.Routes)
	}
	if o.Grid == [2]int{} && o.LandmarkGrid == [2]int{} {
		o.Grid, o.LandmarkGrid = [2]int{1, q.Tokens}, [2]int{1, cmp.Or(o.Landmarks, 25)}
	}
	if min(o.Grid[0], o.Grid[1], o.LandmarkGrid[0], o.LandmarkGrid[1]) < 1 || q.Tokens%o.Grid[0] != 0 || q.Tokens/o.Grid[0] != o.Grid[1] {
		return check.Errorf(pkg, quoin.ErrShape, "Grid is %v and LandmarkGrid %v, want positive sizes and a cell for each of %d queries", o.Grid, o.LandmarkGrid, q.Tokens)
	}
	o.LandmarkGrid = [2]int{min(o.LandmarkGrid[0], o.Grid[0]), min(o.LandmarkGrid[1], o.Grid[1])}
	o.Landmarks = o.LandmarkGrid[0] * o.LandmarkGrid[1]
	if !o.Centers.unset() {
		if err := cmp.Or(o.Centers.checkShape("Centers", q.Heads, o.Centers.Tokens, q.Width), check.NotEmpty(pkg, "Centers", o.Centers.Tokens)); err != nil {
			return err
		}
		o.Landmarks = o.Centers.Tokens
	}
	o.Top, o.Routes = min(cmp.Or(o.Top, 25), k.Tokens), min(cmp.Or(o.Routes, 1), o.Landmarks)
	o.Scale, o.LandmarkScale = new(scaleOr(o.Scale, q.Width)), new(scaleOr(o.LandmarkScale, q.Width))
	return cmp.Or(check.Limit(pkg, "heads × Landmarks × Top", maxWorkspace, q.Heads, o.Landmarks, o.Top),
		check.Limit(pkg, "heads × queries × Routes", maxWorkspace, q.Heads, q.Tokens, o.Routes))
}
