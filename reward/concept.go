package reward

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/exp/stats"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

// A Sample is a text or an image, as its tokens' vectors or ready-made
// activations. Samples may differ in length.
type Sample struct {
	// One of these has an element for each layer.
	Vectors     []mat.Matrix // a row for each token
	Activations [][]float64  // a number for each token

	// Padding marks the tokens to ignore. It may be nil.
	Padding []bool

	// InConcept marks the tokens that show the concept, and the sample is
	// positive if any does. If it is nil, all tokens have the label Positive.
	InConcept []bool
	Positive  bool
}

// Pooling is how a [ConceptDetector] scores a sample and finds its threshold.
type Pooling int

// SuperActivator scores a sample by its largest activation, and takes thresholds
// from the upper tail of in-concept tokens. The others are baselines, which take
// them from the pooled scores of positive samples.
const (
	SuperActivator Pooling = iota
	MaxPooling
	MeanPooling
	FirstToken // such as CLS
	LastToken
)

// String returns the name of p.
func (p Pooling) String() string {
	return option.Name(p, "superactivator", "max", "mean", "first", "last")
}

// pool reduces the activations of a sample's real tokens to its score.
func (p Pooling) pool(activations []float64) float64 {
	switch p {
	case MeanPooling:
		return stats.Mean(activations)
	case FirstToken:
		return activations[0]
	case LastToken:
		return activations[len(activations)-1]
	}
	return slices.Max(activations)
}

// ConceptOptions are the settings of [NewConceptDetector].
type ConceptOptions struct {
	Pooling Pooling

	// Concepts gives the concept's vector in each layer, in place of training samples.
	Concepts [][]float64

	// Tails are the shares δ to try, at most 1000: a threshold is the 1 − δ
	// quantile. Nil is 0.02, 0.05, 0.1, 0.2, …, 0.9 and 0.95.
	Tails []float64
}

// thresholdSlack lets a score that set a threshold reach it, whatever the rounding.
const thresholdSlack = 1e-12

// A ConceptDetector finds a concept in a sample, and the tokens that show it. It
// is safe for concurrent use.
type ConceptDetector struct {
	Pooling   Pooling
	Layer     int
	Concept   []float64 // in that layer; nil for ready-made activations
	Threshold float64
	Tail      float64 // the δ that gave Threshold
	F1        float64 // on the calibration samples, and so a little high
}

// NewConceptDetector picks the layer and the threshold with the best F1 on the
// calibration samples, which must have both classes. Ties go to the smaller tail,
// and then the earlier layer.
//
// An activation is the cosine of a token with the concept, which is the mean
// in-concept token of training less the mean of the rest. Training must be nil
// with ready-made activations or Concepts. The order of samples matters only to
// rounding. If opts is nil, defaults are used.
//
// SuperActivator is max pooling with another rule for the threshold, so expect
// the two to be close.
func NewConceptDetector(ctx context.Context, training, calibration []Sample, opts *ConceptOptions) (*ConceptDetector, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	if len(o.Tails) == 0 {
		o.Tails = []float64{0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95}
	}
	if err := cmp.Or(
		check.NotEmpty(pkg, "calibration", len(calibration)),
		check.Within(pkg, "Pooling", o.Pooling, SuperActivator, LastToken), check.Limit(pkg, "the number of Tails", 1000, len(o.Tails)),
		check.Each(pkg, "Tails", o.Tails, func(pkg, name string, x float64) error { return check.Within(pkg, name, x, 0, 1) }),
	); err != nil {
		return nil, err
	}
	layers, needsConcept := max(1, calibration[0].layers()), len(calibration[0].Vectors) > 0
	if indicator(len(training) > 0)+indicator(o.Concepts != nil) != indicator(needsConcept) {
		return nil, check.Errorf(pkg, quoin.ErrShape, "samples with Vectors need either training samples or Concepts, and samples with Activations neither")
	}
	if o.Concepts != nil && len(o.Concepts) != layers {
		return nil, check.Len(pkg, "Concepts", len(o.Concepts), layers)
	}
	best := &ConceptDetector{F1: -1}
	for layer := range layers {
		d, err := &ConceptDetector{Pooling: o.Pooling, Layer: layer}, error(nil)
		if o.Concepts != nil {
			d.Concept = slices.Clone(o.Concepts[layer])
		} else if needsConcept {
			d.Concept, err = meanDifference(ctx, training, layer, layers)
		}
		if err == nil {
			err = d.calibrate(ctx, calibration, layers, o.Tails)
		}
		if err != nil {
			return nil, err
		}
		if d.F1 > best.F1 || d.F1 == best.F1 && d.Tail < best.Tail {
			best = d
		}
	}
	return best, nil
}

// meanDifference returns the mean in-concept token of a layer less the mean of the rest.
func meanDifference(ctx context.Context, training []Sample, layer, layers int) ([]float64, error) {
	var sums linalg.Matrix[float64]
	var counts [2]float64
	for k := range training {
		s := &training[k]
		vectors, err := s.vectors(layer)
		if k == 0 && err == nil {
			sums = linalg.NewMatrix[float64](2, vectors.Cols)
		}
		if err := cmp.Or(err, check.Len(pkg, "the list of layers", s.layers(), layers), check.Len(pkg, "a token", vectors.Cols, sums.Cols), s.checkMarks(vectors.Rows)); err != nil {
			return nil, inSample(err, "training", k)
		}
		for i := range vectors.Rows {
			if class := int(indicator(s.inConcept(i))); s.isReal(i) {
				linalg.Axpy(1, vectors.Row(i), sums.Row(class))
				counts[class]++
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	if min(counts[0], counts[1]) == 0 {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "training has %.0f tokens in the concept and %.0f outside it; collect both kinds", counts[1], counts[0])
	}
	concept := floats.ScaleTo(make([]float64, sums.Cols), 1/counts[1], sums.Row(1))
	floats.AddScaled(concept, -1/counts[0], sums.Row(0))
	return concept, nil
}

func inSample(err error, list string, k int) error { return fmt.Errorf("%w, in %s[%d]", err, list, k) }

func (d *ConceptDetector) calibrate(ctx context.Context, samples []Sample, layers int, tails []float64) error {
	reader, err := d.newReader()
	if err != nil {
		return err
	}
	var positives, negatives, reference []float64
	for k := range samples {
		s := &samples[k]
		if err := cmp.Or(reader.read(s), check.Len(pkg, "the list of layers", s.layers(), layers)); err != nil {
			return inSample(err, "calibration", k)
		}
		before, score := len(reference), d.Pooling.pool(reader.activations)
		for j, i := range reader.tokens {
			if s.inConcept(i) {
				reference = append(reference, reader.activations[j])
			}
		}
		if len(reference) > before {
			positives = append(positives, score)
		} else {
			negatives = append(negatives, score)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if len(positives) == 0 || len(negatives) == 0 {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "calibration has %d positive samples and %d negative; collect both kinds", len(positives), len(negatives))
	}
	if d.F1 = -1; d.Pooling != SuperActivator {
		reference = slices.Clone(positives)
	}
	for _, tail := range slices.Sorted(slices.Values(tails)) {
		threshold := numeric.Quantile(reference, 1-tail)
		reaches := func(score float64) bool { return score >= threshold-thresholdSlack }
		hits := floats.Count(reaches, positives)
		if f1 := 2 * float64(hits) / float64(hits+floats.Count(reaches, negatives)+len(positives)); f1 > d.F1 {
			d.F1, d.Tail, d.Threshold = f1, tail, threshold
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Detect reports whether a sample's score reaches the threshold, and lists the
// tokens whose own activations do. It ignores the sample's labels.
func (d *ConceptDetector) Detect(sample Sample) (found bool, tokens []int, err error) {
	sample.InConcept, sample.Positive = nil, false
	reader, err := d.newReader()
	if err != nil {
		return false, nil, err
	}
	if err := reader.read(&sample); err != nil {
		return false, nil, err
	}
	for j, activation := range reader.activations {
		if activation >= d.Threshold-thresholdSlack {
			tokens = append(tokens, reader.tokens[j])
		}
	}
	return d.Pooling.pool(reader.activations) >= d.Threshold-thresholdSlack, tokens, nil
}

const conceptKind = "reward.ConceptDetector"

// MarshalBinary saves the detector.
func (d *ConceptDetector) MarshalBinary() ([]byte, error) {
	if _, err := d.newReader(); err != nil {
		return nil, err
	}
	w := codec.NewWriter(conceptKind, 1)
	w.Int(int(d.Pooling))
	w.Int(d.Layer)
	codec.WriteSlice(w, d.Concept)
	for _, x := range []float64{d.Threshold, d.Tail, d.F1} {
		w.Float64(x)
	}
	return w.Finish(), nil
}

// UnmarshalBinary restores what [ConceptDetector.MarshalBinary] saved.
func (d *ConceptDetector) UnmarshalBinary(data []byte) error {
	r := codec.NewReader(data, conceptKind, 1)
	in := ConceptDetector{Pooling(r.Int()), r.Int(), codec.ReadSlice[float64](r), r.Float64(), r.Float64(), r.Float64()}
	if len(in.Concept) == 0 {
		in.Concept = nil
	}
	if _, err := in.newReader(); err != nil {
		r.Failf("%v", err)
	}
	if err := cmp.Or(check.NotNil(pkg, "the detector", d), r.Close()); err != nil {
		return err
	}
	*d = in
	return nil
}
