package reward

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	hiddenWidth    = 128
	maxInputWidth  = 1 << 14
	maxOutputs     = 1024
	maxFeatures    = 2048
	medianSample   = 1000
	familiarEnergy = 0.5
)

// NoveltyOptions are the settings of [NewNovelty] and [FitNovelty].
type NoveltyOptions struct {
	// NetworkTarget selects the classic target, a random ReLU network. That is so
	// smooth that the predictor fits it on unseen input too. The default target
	// is random Fourier features, whose covariance is exp(−distance²/2·bandwidth²).
	NetworkTarget bool

	// RidgePredictor selects ridge regression on random ReLU features, which
	// learns an input in one exact step. The default is a ReLU network with two
	// hidden layers of 128, trained by Adam.
	RidgePredictor bool

	// Bandwidth is the distance over which a Fourier target changes, in units of
	// the scaled input. Too small a one makes everything novel. 0 is
	// BandwidthFactor times the median distance between distinct rows of the sample.
	Bandwidth       float64
	BandwidthFactor float64 // 0 is 0.5

	// AutoBandwidth trains on four fifths of the sample at factors of 2, 1, ½, ¼
	// and ⅛. It takes the least that leaves the rest a mean energy of at most
	// 0.5, or else 2. See [Novelty.BandwidthCurve].
	AutoBandwidth bool

	Scaling Scaling

	Outputs      int     // of the target, at most 1024; 0 is 64
	LearningRate float64 // of the network, at most 1; 0 is 0.001
	Batches      int     // of 64 rows, that train the network on a sample; 0 is 1500
	Features     int     // of the ridge predictor, at most 2048; 0 is 512
	Penalty      float64 // of the ridge predictor, at least 1e-8; 0 is 0.01

	// Discount is that of the returns which scale [Novelty.Bonus]. Nil is 0.99.
	Discount *float64

	Workers  int         // for AutoBandwidth; 0 is GOMAXPROCS
	Src      rand.Source // nil is a fresh seed
	Progress func(quoin.Progress)
}

func (o *NoveltyOptions) resolve() error {
	if indicator(o.Bandwidth != 0)+indicator(o.BandwidthFactor != 0)+indicator(o.AutoBandwidth)+indicator(o.NetworkTarget) > 1 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "set at most one of Bandwidth, BandwidthFactor, AutoBandwidth and NetworkTarget")
	}
	o.BandwidthFactor, o.Discount = cmp.Or(o.BandwidthFactor, 0.5), cmp.Or(o.Discount, new(0.99))
	o.Outputs, o.LearningRate, o.Batches = cmp.Or(o.Outputs, 64), cmp.Or(o.LearningRate, 1e-3), cmp.Or(o.Batches, 1500)
	o.Features, o.Penalty = cmp.Or(o.Features, 512), cmp.Or(o.Penalty, 0.01)
	return cmp.Or(
		check.Within(pkg, "Bandwidth", cmp.Or(o.Bandwidth, 1), 1/maxMagnitude, maxMagnitude),
		check.Within(pkg, "BandwidthFactor", o.BandwidthFactor, 1e-6, 1e6),
		check.Within(pkg, "Scaling", o.Scaling, SharedScale, Unscaled),
		check.Within(pkg, "Outputs", o.Outputs, 1, maxOutputs),
		check.Within(pkg, "LearningRate", o.LearningRate, 0, 1),
		check.Positive(pkg, "Batches", o.Batches),
		check.Within(pkg, "Features", o.Features, 1, maxFeatures),
		check.Within(pkg, "Penalty", o.Penalty, 1e-8, maxMagnitude),
		check.Within(pkg, "Discount", *o.Discount, 0, 1),
		check.NonNegative(pkg, "Workers", o.Workers),
	)
}

// NewNovelty returns a Novelty that has learned nothing, for online use. The
// sample, an input a row, fixes the scaling and the bandwidth for good, since
// moving them would move the target. With Unscaled input and a given Bandwidth it
// fixes only the width, and one row will do.
//
// Inputs are at most 16,384 wide, and the sample holds at most 2²⁸ numbers. If
// opts is nil, defaults are used.
func NewNovelty(ctx context.Context, sample mat.Matrix, opts *NoveltyOptions) (*Novelty, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	recipe, err := newNoveltyRecipe(ctx, sample, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	return recipe.build(recipe.Bandwidth), nil
}

// FitNovelty is [NewNovelty], and then learns the sample, so that other inputs
// can be scored against it.
func FitNovelty(ctx context.Context, sample mat.Matrix, opts *NoveltyOptions) (*Novelty, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	recipe, err := newNoveltyRecipe(ctx, sample, option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	n := recipe.build(recipe.Bandwidth)
	if err := recipe.train(ctx, n, recipe.order, recipe.Progress); err != nil {
		return nil, err
	}
	return n, nil
}

// A noveltyRecipe builds scorers that differ only in their bandwidth.
type noveltyRecipe struct {
	NoveltyOptions
	normalizer
	sample         linalg.Matrix[float64]
	order          []int // the sample's rows, shuffled
	seed           parallel.Seed
	tried, heldOut []float64
}

// The random streams of a recipe.
const (
	orderStream = iota
	targetStream
	predictorStream
	batchStream
)

func newNoveltyRecipe(ctx context.Context, sample mat.Matrix, o NoveltyOptions) (r *noveltyRecipe, err error) {
	_, width, err := shape("sample", sample, 1<<28)
	if err := cmp.Or(err, check.Limit(pkg, "the width of sample", maxInputWidth, width), o.resolve()); err != nil {
		return nil, err
	}
	r = &noveltyRecipe{NoveltyOptions: o, sample: view(sample), seed: parallel.NewSeed(o.Src)}
	if r.normalizer, err = newNormalizer(ctx, r.sample, o.Scaling); err != nil {
		return nil, err
	}
	if r.order = r.seed.Stream(orderStream).Perm(r.sample.Rows); o.NetworkTarget || o.Bandwidth > 0 {
		return r, nil
	}
	median, err := r.medianDistance(ctx)
	if r.Bandwidth = o.BandwidthFactor * median; err == nil && o.AutoBandwidth {
		err = r.searchBandwidth(ctx, median)
	}
	return r, err
}

func (r *noveltyRecipe) medianDistance(ctx context.Context) (float64, error) {
	points := linalg.NewMatrix[float64](min(medianSample, len(r.order)), r.sample.Cols)
	gap, squares := make([]float64, points.Cols), make([]float64, 0, points.Rows*points.Rows/2)
	for i := range points.Rows {
		r.apply(points.Row(i), r.sample.Row(r.order[i]))
		for j := range i {
			copy(gap, points.Row(i))
			linalg.Axpy(-1, points.Row(j), gap)
			if square := linalg.Dot(gap, gap); square > 1/maxMagnitude {
				squares = append(squares, square)
			}
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
	}
	if len(squares) == 0 {
		return 0, check.Errorf(pkg, quoin.ErrOutOfRange, "the sample's rows are all equal; collect inputs that differ, or set Bandwidth")
	}
	slices.Sort(squares)
	return (math.Sqrt(squares[(len(squares)-1)/2]) + math.Sqrt(squares[len(squares)/2])) / 2, nil
}

func (r *noveltyRecipe) searchBandwidth(ctx context.Context, median float64) error {
	if err := check.AtLeast(pkg, "the size of a sample for AutoBandwidth", len(r.order), 5); err != nil {
		return err
	}
	held, kept := r.order[:len(r.order)/5], r.order[len(r.order)/5:]
	tried := []float64{2 * median, median, median / 2, median / 4, median / 8}
	energies := make([]float64, len(tried))
	loop := parallel.Loop{Workers: r.Workers, Stage: "bandwidth", Progress: r.Progress}
	if err := loop.Run(ctx, len(tried), func(_, k int) error {
		n := r.build(tried[k])
		if err := r.train(ctx, n, kept, nil); err != nil {
			return err
		}
		for _, i := range held {
			energy, err := n.Energy(r.sample.Row(i))
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			energies[k] += energy / float64(len(held))
		}
		return nil
	}); err != nil {
		return err
	}
	r.Bandwidth, r.tried, r.heldOut = tried[0], tried, energies
	for k, energy := range energies {
		if energy <= familiarEnergy {
			r.Bandwidth = tried[k]
		}
	}
	return nil
}

func (r *noveltyRecipe) build(bandwidth float64) *Novelty {
	n := &Novelty{
		normalizer: r.normalizer, bandwidth: bandwidth, returns: returns{discount: *r.Discount},
		tried: r.tried, heldOut: r.heldOut, spaces: new(sync.Pool),
	}
	width, rng := r.sample.Cols, r.seed.Stream(targetStream)
	if r.NetworkTarget {
		n.target = randomNetwork(width, r.Outputs, rng)
	} else {
		n.target = randomLayer(width, r.Outputs, 1/bandwidth, rng, func() float64 { return 2 * math.Pi * rng.Float64() })
	}
	if rng = r.seed.Stream(predictorStream); r.RidgePredictor {
		n.predictor = newRidgePredictor(randomLayer(width, r.Features, 1/math.Sqrt(float64(width)), rng, rng.NormFloat64), r.Outputs, r.Penalty)
	} else {
		net := randomNetwork(width, r.Outputs, rng)
		n.predictor = &networkPredictor{net: net, adam: nn.NewAdam[float64](len(net.Params)), rate: r.LearningRate}
	}
	return n
}

func randomNetwork(inputs, outputs int, rng *rand.Rand) *nn.MLP[float64] {
	net := nn.NewMLP[float64](nn.ReLU, inputs, hiddenWidth, hiddenWidth, outputs)
	net.InitHe(rng)
	return net
}

// randomLayer returns an affine map with normal weights.
func randomLayer(inputs, outputs int, deviation float64, rng *rand.Rand, bias func() float64) *nn.MLP[float64] {
	layer := nn.NewMLP[float64](nn.ReLU, inputs, outputs)
	weights, biases := layer.Layer(0)
	for i := range weights.Data {
		weights.Data[i] = deviation * rng.NormFloat64()
	}
	for j := range biases {
		biases[j] = bias()
	}
	return layer
}

// train teaches n some rows of the sample: a ridge predictor each once, and a network in random batches.
func (r *noveltyRecipe) train(ctx context.Context, n *Novelty, rows []int, progress func(quoin.Progress)) error {
	batches, rng := r.Batches, r.seed.Stream(batchStream)
	if r.RidgePredictor {
		batches = (len(rows) + chunkRows - 1) / chunkRows
	}
	w, batch := n.borrow(), linalg.NewMatrix[float64](chunkRows, r.sample.Cols)
	defer n.spaces.Put(w)
	return parallel.Loop{Workers: 1, Stage: "train", Progress: progress}.Run(ctx, batches, func(_, b int) error {
		if r.RidgePredictor {
			batch.Rows = min(chunkRows, len(rows)-b*chunkRows)
		}
		for i := range batch.Rows {
			pick := b*chunkRows + i
			if !r.RidgePredictor {
				pick = rng.IntN(len(rows))
			}
			copy(batch.Row(i), r.sample.Row(rows[pick]))
		}
		return n.run(w, nil, batch, true)
	})
}
