package reward

import (
	"context"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// The predictors that a study compares.
const (
	meanModel = iota
	actionModel
	additiveModel
	fullModel
	modelCount
)

// A study is the steps made ready for regression.
type study struct {
	*encoding
	*partition
	layout

	labels       []float64 // standardized
	center, span float64   // a label in the input's units is center + span·labels[i]

	// origin is subtracted from every row of features. It makes a constant
	// feature exactly zero, where centering the moments would leave noise.
	origin []float64
}

func newStudy(ctx context.Context, steps *Steps, o *LiftOptions) (*study, error) {
	p, err := newPartition(steps.IDs, o.Folds)
	if err != nil {
		return nil, err
	}
	encode := encodeVectors
	if steps.isText() {
		encode = encodeText
	}
	e, err := encode(ctx, steps, parallel.Loop{Workers: o.Workers, Progress: o.Progress})
	if err != nil {
		return nil, err
	}
	d := e.scores.Cols
	s := &study{encoding: e, partition: p, layout: layout{components: d}}
	if !o.Paper {
		s.crossed, s.matches = min(d, crossedComponents), 2
	}
	if !o.NoProduct {
		s.products = s.crossed*(s.crossed-1) + d
	}
	s.standardize(steps.Labels)
	s.origin = make([]float64, s.width())
	s.fill(s.origin, e, e.newMatcher(), e.states[0], e.actions[0])
	return s, nil
}

func (s *study) standardize(labels []float64) {
	low, reach := slices.Min(labels), slices.Max(labels)-slices.Min(labels)
	s.labels = make([]float64, len(labels))
	for i, label := range labels {
		s.labels[i] = (label - low) / reach
	}
	mean, deviation := stat.PopMeanStdDev(s.labels, nil)
	for i, label := range s.labels {
		s.labels[i] = (label - mean) / deviation
	}
	s.center, s.span = low+reach*mean, reach*deviation
}

// A tiler builds rows of (features, 1, label) a few at a time, so that they are
// never all in memory. It is not safe for concurrent use.
type tiler struct {
	*study
	match matcher
	space linalg.Matrix[float64]
}

const tileHeight = 64

func (s *study) newTiler() *tiler {
	return &tiler{s, s.newMatcher(), linalg.NewMatrix[float64](tileHeight, s.width()+2)}
}

// each passes on the rows of the steps, in which the state of donors[k] stands in for that of steps[k].
func (t *tiler) each(ctx context.Context, steps, donors []int, use func(steps []int, tile linalg.Matrix[float64])) error {
	for begin, width := 0, t.width(); begin < len(steps) && ctx.Err() == nil; begin += t.space.Rows {
		some := steps[begin:min(begin+t.space.Rows, len(steps))]
		for k, step := range some {
			row := t.space.Row(k)
			t.fill(row, t.encoding, t.match, t.states[donors[begin+k]], t.actions[step])
			linalg.Axpy(-1, t.origin, row[:width])
			row[width], row[width+1] = 1, t.labels[step]
		}
		use(some, t.space.RowRange(0, len(some)))
	}
	return ctx.Err()
}

func (t *tiler) sum(ctx context.Context, dst moments, steps, donors []int) error {
	clear(dst.Data)
	return t.each(ctx, steps, donors, func(_ []int, tile linalg.Matrix[float64]) { linalg.GemmInPlace(1, tile.T(), tile, 1, dst) })
}

// observe returns a ridge that holds the moments of the steps as they were given.
func (s *study) observe(ctx context.Context, workers int) (*ridge, error) {
	r := newRidge(len(s.steps), s.width())
	return r, parallel.For(ctx, workers, len(s.steps), func(_, fold int) error {
		return s.newTiler().sum(ctx, r.folds[fold], s.steps[fold], s.steps[fold])
	})
}

// fitModels fits the four predictors, with the penalty searched for or as in the paper.
func (s *study) fitModels(r *ridge, paper bool) (fits [modelCount]fit) {
	scales, fitOne := r.blockScales(s.blocks()), r.fitNested
	if paper {
		linalg.Fill(scales, min(s.unit, 1e50))
		linalg.Fill(scales[2*s.components:], min(s.unit*s.unit, 1e100))
		fitOne = func(scales []float64) fit {
			return r.fitWith(scales, func(_ int, count float64) float64 { return 1 / count })
		}
	}
	for model, features := range [modelCount]int{0, s.components, 2 * s.components, s.width()} {
		fits[model] = fitOne(scales[:features])
	}
	return fits
}

// residuals returns each step's out-of-fold prediction less its label, by model.
func (s *study) residuals(ctx context.Context, fits [modelCount]fit, workers int) ([][modelCount]float64, error) {
	residuals := make([][modelCount]float64, len(s.labels))
	return residuals, parallel.For(ctx, workers, len(s.steps), func(_, fold int) error {
		models, products := linalg.NewMatrix[float64](modelCount, s.width()+2), linalg.NewMatrix[float64](tileHeight, modelCount)
		for model := range fits {
			copy(models.Row(model), fits[model].models.Row(fold))
		}
		return s.newTiler().each(ctx, s.steps[fold], s.steps[fold], func(steps []int, tile linalg.Matrix[float64]) {
			linalg.Dots(products.RowRange(0, tile.Rows), tile, models)
			for k, step := range steps {
				residuals[step] = [modelCount]float64(products.Row(k))
			}
		})
	})
}

// permute returns the p-value of a full model's squared error against refits in
// which the states of whole trajectories have changed places within their fold.
func (s *study) permute(ctx context.Context, observed float64, permutations int, seed parallel.Seed, loop parallel.Loop) (float64, error) {
	type space struct {
		*tiler
		*ridge
		donors []int
	}
	spaces := make([]space, parallel.Workers(loop.Workers, permutations))
	var asGood atomic.Int64
	loop.Stage = "permute"
	err := loop.Run(ctx, permutations, func(worker, permutation int) error {
		w, rng := &spaces[worker], seed.Stream(permutation)
		if w.tiler == nil {
			w.tiler, w.ridge = s.newTiler(), newRidge(len(s.steps), s.width())
		}
		for fold, steps := range s.steps {
			w.donors = s.shuffle(w.donors[:0], fold, rng)
			if err := w.sum(ctx, w.folds[fold], steps, w.donors); err != nil {
				return err
			}
		}
		// Errors from moments carry rounding in proportion to the labels' sum of squares.
		if w.fitNested(w.blockScales(s.blocks())).squaredError <= observed+1e-12*float64(len(s.labels)) {
			asGood.Add(1)
		}
		return nil
	})
	return float64(1+asGood.Load()) / float64(1+permutations), err
}
