package sampling

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A thinning is a sequence as it stood at some time.
type thinning struct {
	state       Sequence
	time, birth float64
	velocities  [][]float64 // of the state's vectors
	missing     []birth
}

// A birth is an element and the gap that it belongs in.
type birth struct {
	gap, symbol int
	vector      []float64
}

func (f Flow) thin(s Sequence, t float64, rng *rand.Rand) thinning {
	th := thinning{time: t, birth: f.birthClock(t)}
	for i := range s.Len() {
		var vector, velocity []float64
		if f.Dim > 0 {
			vector, velocity = make([]float64, f.Dim), make([]float64, f.Dim)
			for d, end := range s.Vectors[i] {
				noise := rng.NormFloat64()
				vector[d], velocity[d] = (1-t)*noise+t*end, end-noise
			}
		}
		if rng.Float64() >= th.birth {
			th.missing = append(th.missing, birth{th.state.Len(), s.symbol(i), vector})
			continue
		}
		f.appendElement(&th.state, s.symbol(i), vector)
		if f.Dim > 0 {
			th.velocities = append(th.velocities, velocity)
		}
	}
	return th
}

func (f Flow) appendElement(s *Sequence, symbol int, vector []float64) {
	if f.Symbols > 0 {
		s.Symbols = append(s.Symbols, symbol)
	}
	if f.Dim > 0 {
		s.Vectors = append(s.Vectors, vector)
	}
}

// birthSpeed is ds/dt while births last.
func (f Flow) birthSpeed() float64 {
	if f.Dim == 0 {
		return 1
	}
	return 1 / birthsEnd
}

// symbolShares returns the frequency of each symbol in the data, with half a count added.
func (f Flow) symbolShares(data []Sequence) []float64 {
	shares := make([]float64, f.kinds())
	for _, s := range data {
		for _, symbol := range s.Symbols {
			shares[symbol]++
		}
	}
	floats.AddConst(0.5, shares)
	floats.Scale(1/floats.Sum(shares), shares)
	return shares
}

// Loss scores the model on data. Each draw takes a time s, keeps each element with
// chance s, and with q the model's distribution of a new element computes
//
//	Σ over gaps of rate − Σ over missing elements of log(rate·q(element)) / (1 − s).
//
// For symbols alone its expectation bounds −log p(sequence) from above, with no
// missing constant, and for an exact model its mean over the data is the entropy.
// With vectors it adds the squared error of the velocities, and bounds nothing.
// Times are stratified, so the Monte Carlo errors are on the high side.
// If opts is nil, defaults are used.
func (f Flow) Loss(ctx context.Context, data []Sequence, opts *LossOptions) (*Loss, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o, err := opts.resolve()
	if err = cmp.Or(err, f.validate(), f.checkData(data)); err != nil {
		return nil, err
	}
	if o.Estimator != EstimatorCount {
		return nil, check.Errorf(pkg, quoin.ErrOutOfRange, "Estimator is %v, which is for masked models", o.Estimator)
	}
	seed, asker, shares := parallel.NewSeed(o.Src), flowAsker{Flow: f}, f.symbolShares(data)
	losses, bySequence := make([]float64, 0, o.Draws), make([]quoin.Estimate, len(data))
	for i, s := range data {
		// Scoring symbols against their frequencies, and paying for those apart,
		// keeps the mean and cuts the variance.
		rng, unigram := seed.Stream(i), 0.0
		for _, symbol := range s.Symbols {
			unigram -= math.Log(shares[symbol])
		}
		for losses = losses[:0]; len(losses) < o.Draws; {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			asker.reset()
			thinnings := make([]thinning, min(f.batchSize(s.Len()), o.Draws-len(losses)))
			for k := range thinnings {
				t := min((float64(len(losses)+k)+rng.Float64())/float64(o.Draws), math.Nextafter(1, 0))
				thinnings[k] = f.thin(s, t, rng)
				asker.add(thinnings[k].state, t)
			}
			if err := asker.ask(); err != nil {
				return nil, during(err, "sequence %d", i)
			}
			for k, th := range thinnings {
				losses = append(losses, unigram+f.lossOf(th, asker.batch[k], shares))
			}
		}
		bySequence[i] = numeric.Mean(losses)
		option.Report(o.Progress, "score", i+1, len(data))
	}
	return newLoss(bySequence), nil
}

func (f Flow) lossOf(th thinning, q FlowQuery, shares []float64) float64 {
	loss := 0.0
	for i, velocity := range th.velocities {
		loss += math.Pow(floats.Distance(velocity, q.Velocity[i], 2), 2)
	}
	if th.birth == 1 {
		return loss
	}
	logChance := 0.0
	for _, e := range th.missing {
		if q.Rate[e.gap] == 0 {
			return math.Inf(1)
		}
		logChance += math.Log(q.Rate[e.gap])
		if f.Symbols > 0 {
			logChance += math.Log(q.Weight[e.gap][e.symbol] / floats.Sum(q.Weight[e.gap]) / shares[e.symbol])
		}
		for d, value := range e.vector {
			at := e.symbol*f.Dim + d
			logChance += distuv.UnitNormal.LogProb((value-q.Mean[e.gap][at])/q.StdDev[e.gap][at]) - math.Log(q.StdDev[e.gap][at])
		}
	}
	return loss + f.birthSpeed()*(floats.Sum(q.Rate)-logChance/(1-th.birth))
}
