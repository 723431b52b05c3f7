package sampling

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/testenv"
)

func spell(alphabet string, words ...string) (data []Sequence) {
	for _, word := range words {
		var s Sequence
		for _, letter := range word {
			s.Symbols = append(s.Symbols, strings.IndexRune(alphabet, letter))
		}
		data = append(data, s)
	}
	return data
}

var (
	corpus        = spell("AB", "AB", "AAB", "BABA")
	corpusWeights = []float64{0.5, 0.3, 0.2}
)

func answerOf(t *testing.T, f Flow, state Sequence, time float64) FlowQuery {
	asker := flowAsker{Flow: f}
	asker.add(state, time)
	noError(t, asker.ask())
	return asker.batch[0]
}

func TestCorpusFlow(t *testing.T) {
	type reference struct {
		Cases []struct {
			State string
			S     float64
			Rate  [][]float64
		}
	}
	f := must(NewCorpusFlow(corpus, 2, corpusWeights))
	for _, c := range testenv.JSON[reference](t, "testdata/insertion.json").Cases {
		q := answerOf(t, f, spell("AB", c.State)[0], c.S)
		for gap, rates := range c.Rate {
			for symbol, want := range rates {
				wantNear(t, "rate", q.Rate[gap]*q.Weight[gap][symbol]/max(floats.Sum(q.Weight[gap]), 1e-300), want, 1e-9)
			}
		}
	}
	loss, entropy := must(f.Loss(t.Context(), corpus, &LossOptions{Draws: 20000, Src: seeded(1)})), 0.0
	for i, e := range loss.BySequence {
		entropy += corpusWeights[i] * e.Value
	}
	wantNear(t, "the expected loss", entropy, 1.0296530141, 4*loss.MonteCarloError)
	if loss := must(f.Loss(t.Context(), spell("AB", "BBB"), nil)); !math.IsInf(loss.Mean.Value, 1) || loss.Mean.StdErr != 0 {
		t.Errorf("an impossible sequence has the loss %+v", loss)
	}
	samples := must(f.Sample(t.Context(), 1000, &FlowOptions{Method: FlowEvents, Src: seeded(2)})).Sequences
	for i, s := range corpus {
		share := 1 - float64(len(slices.DeleteFunc(slices.Clone(samples), func(x Sequence) bool { return slices.Equal(x.Symbols, s.Symbols) })))/1000
		wantNear(t, "share", share, corpusWeights[i], 0.06)
	}
}

func TestLengthFlowClosedForms(t *testing.T) {
	poisson := make([]float64, 80)
	for length := range poisson {
		poisson[length] = distuv.Poisson{Lambda: 6}.Prob(float64(length))
	}
	state := Sequence{Symbols: make([]int, 3)}
	wantNear(t, "Poisson", floats.Sum(answerOf(t, must(NewLengthFlow(poisson, nil)), state, 0.4).Rate), 6, 1e-9)
	wantNear(t, "fixed", floats.Sum(answerOf(t, must(NewLengthFlow(allIn(9, 10, 1.0), nil)), state, 0.4).Rate), 6/0.6, 1e-9)
	doubled := must(must(NewLengthFlow(poisson, nil)).Sample(t.Context(), 1000, &FlowOptions{Steps: 5, RateScale: new(2.0), Src: seeded(3)}))
	wantNear(t, "the mean length at twice the rate", stat.Mean(lengthsOf(doubled.Sequences), nil), 12, 0.45)
}

func lengthsOf(data []Sequence) (sorted []float64) {
	for _, s := range data {
		sorted = append(sorted, float64(s.Len()))
	}
	slices.Sort(sorted)
	return sorted
}

// lengthDistance is the Kolmogorov distance from the lengths of data to a distribution.
func lengthDistance(data []Sequence, weights []float64) (distance float64) {
	lengths, below := lengthsOf(data), 0.0
	for length, weight := range weights {
		below += weight / floats.Sum(weights)
		distance = max(distance, math.Abs(below-stat.CDF(float64(length), stat.Empirical, lengths, nil)))
	}
	return distance
}

func readPeptides(t *testing.T) (train, test []Sequence) {
	for _, row := range readRows(t, "peptides.csv") {
		if s := spell("ACDEFGHIKLMNPQRSTVWY", row[0]); row[1] == "train" {
			train = append(train, s...)
		} else {
			test = append(test, s...)
		}
	}
	return train, test
}

func TestLengthSamplers(t *testing.T) {
	testenv.Long(t)
	train, _ := readPeptides(t)
	lengths := must(newFlowNetwork(train, 20, TrainOptions{Hidden: 1})).lengths
	for method, want := range map[FlowMethod][2]float64{FlowBernoulli: {.120, .015}, FlowTauLeap: {.027, .007}, FlowEvents: {.011, .012}} {
		for i, steps := range []int{20, 100} {
			samples := must(must(NewLengthFlow(lengths, nil)).Sample(t.Context(), 20000, &FlowOptions{Method: method, Steps: steps, Src: seeded(4)}))
			distance := lengthDistance(samples.Sequences, lengths)
			t.Logf("%v, %d steps: %.3f", method, steps, distance)
			wantNear(t, "Kolmogorov distance", distance, want[i], 0.012)
		}
	}
}

func TestPeptides(t *testing.T) {
	testenv.Long(t)
	train, test := readPeptides(t)
	network := must(TrainFlow(t.Context(), train, 20, &TrainOptions{Src: seeded(5)}))
	loss := must(network.Flow().Loss(t.Context(), test, &LossOptions{Src: seeded(6)}))
	baseline := must(must(NewLengthFlow(network.lengths, network.elements.symbolShares(train))).Loss(t.Context(), test, &LossOptions{Src: seeded(6)}))
	wantNear(t, "the baseline", baseline.Mean.Value, 84.18, 4*baseline.MonteCarloError)
	samples := must(network.Flow().Sample(t.Context(), 1000, &FlowOptions{Src: seeded(7)})).Sequences
	distance := lengthDistance(samples, network.lengths)
	if t.Logf("bound %v (Monte Carlo %.2f), baseline %v, distance %.3f", loss.Mean, loss.MonteCarloError, baseline.Mean, distance); loss.Mean.Value > 79 || distance > 0.05 {
		t.Error("want a bound of at most 79 and a distance of at most 0.05")
	}
}

// jointModel is exact, but for taking births as Gaussian, for three elements from
// N(−2, 0.25) or eight from N(2, 0.25).
func jointModel(batch []FlowQuery) error {
	lengths, means := [2]float64{3, 8}, [2]float64{-2, 2}
	for _, q := range batch {
		t, n := q.Time, float64(q.State.Len())
		variance, posterior := (1-t)*(1-t)+0.25*t*t, make([]float64, 2)
		for c, length := range lengths {
			for i := range int(n) {
				offset := q.State.Vectors[i][0] - t*means[c]
				posterior[c] += math.Log(max(length-float64(i), 1e-9)) - offset*offset/variance/2
			}
			posterior[c] += max(length-n, 0) * math.Log(max(1-q.Birth, 1e-9))
		}
		linalg.Softmax(posterior, posterior)
		var missing, first, second float64
		for c, share := range posterior {
			for i, x := range q.State.Vectors {
				q.Velocity[i][0] += share * (means[c] + (0.25*t-(1-t))/variance*(x[0]-t*means[c]))
			}
			weight := share * max(lengths[c]-n, 0)
			missing, first, second = missing+weight, first+weight*t*means[c], second+weight*t*t*4
		}
		for gap := range q.Rate {
			mean := first / missing
			q.Rate[gap], q.Mean[gap][0], q.StdDev[gap][0] = missing/(1-q.Birth)/(n+1), mean, math.Sqrt(variance+second/missing-mean*mean)
		}
	}
	return nil
}

func checkJoint(t *testing.T, samples []Sequence, slack float64) {
	t.Helper()
	values := map[int][]float64{}
	for _, s := range samples {
		values[s.Len()] = append(values[s.Len()], slices.Concat(s.Vectors...)...)
	}
	for length, want := range map[int]float64{3: -2, 8: 2} {
		share := float64(len(values[length])/length) / float64(len(samples))
		mean, deviation := stat.MeanStdDev(values[length], nil)
		t.Logf("length %d: share %.2f, mean %.2f, deviation %.2f", length, share, mean, deviation)
		wantNear(t, "share", share, 0.5, slack)
		wantNear(t, "mean", mean, want, slack)
		wantNear(t, "deviation", deviation, 0.5, slack)
	}
}

func TestJointLengthsAndVectors(t *testing.T) {
	skipIfShort(t)
	for _, method := range []FlowMethod{FlowTauLeap, FlowEvents} {
		checkJoint(t, must(Flow{Dim: 1, Model: jointModel}.Sample(t.Context(), 600, &FlowOptions{Method: method, Steps: 400, Src: seeded(8)})).Sequences, 0.08)
	}
}

// mixedData has symbols whose vectors lie around −2 and 2.
func mixedData() (data []Sequence) {
	rng := seeded(9)
	for i := range 400 {
		var s Sequence
		for range 3 + i%3 {
			symbol := rng.IntN(2)
			s.Symbols, s.Vectors = append(s.Symbols, symbol), append(s.Vectors, []float64{float64(4*symbol-2) + 0.5*rng.NormFloat64()})
		}
		data = append(data, s)
	}
	return data
}

func TestTrainMixedElements(t *testing.T) {
	skipIfShort(t)
	f := must(TrainFlow(t.Context(), mixedData(), 2, &TrainOptions{Steps: 1500, Hidden: 32, Src: seeded(10)})).Flow()
	samples := must(f.Sample(t.Context(), 300, &FlowOptions{Src: seeded(11)})).Sequences
	var values [2][]float64
	for _, s := range samples {
		for i, symbol := range s.Symbols {
			values[symbol] = append(values[symbol], s.Vectors[i][0])
		}
	}
	wantNear(t, "mean length", stat.Mean(lengthsOf(samples), nil), 4, 0.3)
	for symbol, xs := range values {
		wantNear(t, "mean", stat.Mean(xs, nil), float64(4*symbol-2), 0.15)
		wantNear(t, "deviation", stat.StdDev(xs, nil), 0.5, 0.1)
	}
}

func TestFlowGradient(t *testing.T) {
	data := mixedData()
	n := must(TrainFlow(t.Context(), data, 2, &TrainOptions{Steps: 20, Hidden: 4, Src: seeded(12)}))
	for _, time := range []float64{0.25, 0.8} {
		th, pass, gradient := n.elements.thin(data[2], time, seeded(13)), n.newPass(), make([]float32, len(n.network.Params))
		pass.add(th.state, th.time, th.birth)
		pass.backward([]thinning{th}, gradient, 1)
		for i, old := range n.network.Params {
			var losses [2]float64
			for side, step := range []float32{0.01, -0.01} {
				n.network.Params[i] = old + step
				losses[side] = n.elements.lossOf(th, answerOf(t, n.Flow(), th.state, time), []float64{1, 1})
			}
			n.network.Params[i] = old
			wantNear(t, fmt.Sprint("derivative ", i), float64(gradient[i]), (losses[0]-losses[1])/0.02, 0.01)
		}
	}
}

func TestMotifsAndMaxLength(t *testing.T) {
	eager := Flow{Symbols: 3, Dim: 1, Model: func(batch []FlowQuery) error {
		for _, q := range batch {
			linalg.Fill(q.Rate, 1e300)
			for gap := range q.Rate {
				q.Weight[gap][0], q.StdDev[gap][0], q.StdDev[gap][1], q.StdDev[gap][2] = 1, 1, 1, 1
			}
		}
		return nil
	}}
	motif := Sequence{[]int{1, 2, 1}, [][]float64{{0.1}, {0.2}, {0.3}}}
	for method := range FlowEvents + 1 {
		r := must(eager.Sample(t.Context(), 3, &FlowOptions{Method: method, Steps: 10, Motif: motif, Closed: []int{0, 1, 3}, MaxLength: 9}))
		s := r.Sequences[2]
		if !slices.Equal(s.Symbols, []int{1, 2, 0, 0, 0, 0, 0, 0, 1}) || s.Vectors[1][0] != 0.2 || s.Vectors[8][0] != 0.3 || len(r.Truncated) != 3 {
			t.Errorf("%v: %+v", method, r)
		}
	}
}

func TestFlowBadInput(t *testing.T) {
	ctx, good, fault := t.Context(), must(NewCorpusFlow(corpus, 2, nil)), errors.New("fault")
	for text, o := range map[string]FlowOptions{
		"Method": {Method: 3}, "Steps": {Steps: -1}, "RateScale": {RateScale: new(math.NaN())}, "Motif": {Motif: Sequence{Symbols: []int{2}}},
		"Closed[0]": {Closed: []int{1}}, "MaxLength": {MaxLength: 1 << 20},
	} {
		wantRefused(t, errorOf(good.Sample(ctx, 1, &o)), text)
	}
	for text, spoil := range map[string]func(*FlowQuery){
		"Rate[0] is NaN": func(q *FlowQuery) { q.Rate[0] = math.NaN() }, "Rate[0] is -1": func(q *FlowQuery) { q.Rate[0] = -1 },
		"sum of Weight": func(q *FlowQuery) { q.Rate[0] = 1 }, "Weight": func(q *FlowQuery) { q.Weight = nil },
		"Rate": func(q *FlowQuery) { *q = FlowQuery{} },
	} {
		f := Flow{Symbols: 2, Model: func(batch []FlowQuery) error { spoil(&batch[0]); return nil }}
		wantRefused(t, errorOf(f.Sample(ctx, 1, nil)), "step 0")
		wantRefused(t, errorOf(f.Loss(ctx, corpus, nil)), text)
	}
	wantError(t, errorOf(Flow{Symbols: 1, Model: func([]FlowQuery) error { return fault }}.Sample(ctx, 1, nil)), fault, "step 0")
	wantRefused(t, errorOf((*FlowNetwork)(nil).Flow().Sample(ctx, 1, nil)), "no symbols")
	wantRefused(t, errorOf(good.Sample(ctx, math.MaxInt, nil)), "count")
	wantRefused(t, errorOf(good.Loss(ctx, nil, nil)), "data")
	wantRefused(t, errorOf(good.Loss(ctx, corpus, &LossOptions{Draws: 1})), "Draws")
	wantRefused(t, good.Model(make([]FlowQuery, 1)), "Rate")
	wantRefused(t, errorOf(NewLengthFlow(nil, nil)), "lengths")
	wantRefused(t, errorOf(NewLengthFlow([]float64{1}, []float64{-1})), "symbols[0]")
	wantRefused(t, errorOf(NewCorpusFlow(corpus, 1, nil)), "sequence 0")
	wantRefused(t, errorOf(NewCorpusFlow([]Sequence{{Symbols: make([]int, 1001)}}, 1, nil)), "length")
	wantRefused(t, errorOf(TrainFlow(ctx, nil, 2, nil)), "data")
	wantRefused(t, errorOf(TrainFlow(ctx, corpus, math.MaxInt, nil)), "Symbols")
	wantRefused(t, errorOf(TrainFlow(ctx, corpus, 2, &TrainOptions{MaxLength: new(3)})), "MaxLength")
	wantRefused(t, errorOf(TrainFlow(ctx, []Sequence{{Vectors: [][]float64{{1}, {math.Inf(1)}}}}, 0, nil)), "Vectors[1]")
	for _, err := range []error{errorOf(good.Sample(testenv.EndsAtEntry(), 1, nil)), errorOf(good.Loss(testenv.EndsAtEntry(), corpus, nil)), errorOf(TrainFlow(testenv.EndsAtEntry(), corpus, 2, nil))} {
		wantError(t, err, context.Canceled, "")
	}
}
