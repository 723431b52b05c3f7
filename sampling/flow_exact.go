package sampling

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

// maxCorpusLength keeps the counts of embeddings, up to C(L, L/2), within float64.
const maxCorpusLength = 1000

// A lengthPrior gives the exact total rate of births for a distribution of lengths.
type lengthPrior struct {
	logs, logFactorials []float64
}

func newLengthPrior(weights []float64) lengthPrior {
	p := lengthPrior{make([]float64, len(weights)), make([]float64, len(weights))}
	for length, weight := range weights {
		p.logFactorials[length], _ = math.Lgamma(float64(length + 1))
		p.logs[length] = math.Log(weight) + p.logFactorials[length]
	}
	return p
}

// rate is E[L − n]/(1 − s), where P(L | n, s) ∝ π(L)·L!/(L − n)!·(1 − s)^(L − n).
// It is 0 past the longest length. scratch is as long as the prior.
func (p lengthPrior) rate(n int, s float64, scratch []float64) float64 {
	if n >= len(p.logs) || s == 1 {
		return 0
	}
	posterior, logUnborn := scratch[:len(p.logs)-n], math.Log1p(-s)
	for missing := range posterior {
		posterior[missing] = p.logs[n+missing] - p.logFactorials[missing] + float64(missing)*logUnborn
	}
	peak := linalg.Max(posterior)
	if math.IsInf(peak, -1) {
		return 0
	}
	total, mean := linalg.ExpSum(posterior, posterior, peak), 0.0
	for missing, weight := range posterior {
		mean += float64(missing) * weight
	}
	return mean / total / (1 - s)
}

// NewLengthFlow returns the exact flow for sequences whose length L has a chance
// proportional to lengths[L], and whose symbols are independent, with chances
// proportional to symbols. Nil means a single symbol. It is the baseline that a
// trained model has to beat.
func NewLengthFlow(lengths, symbols []float64) (Flow, error) {
	f := Flow{Symbols: max(len(symbols), 1)}
	if err := cmp.Or(f.checkElements(), check.Limit(pkg, "lengths", maxLength+1, len(lengths)), checkWeights("lengths", lengths)); err != nil {
		return Flow{}, err
	}
	symbols, err := normalized("symbols", symbols, f.Symbols)
	if err != nil {
		return Flow{}, err
	}
	prior := newLengthPrior(lengths)
	return f.builtIn(func(batch []FlowQuery) {
		scratch := make([]float64, len(prior.logs))
		for _, q := range batch {
			linalg.Fill(q.Rate, prior.rate(q.State.Len(), q.Birth, scratch)/float64(len(q.Rate)))
			for _, weights := range q.Weight {
				copy(weights, symbols)
			}
		}
	}), nil
}

// NewCorpusFlow returns the exact flow that draws one of a list of sequences, of
// at most 1,000 symbols each. Nil weights are equal. A query costs O(length²) for
// each sequence, so it suits tests and small sets. A state that is part of no
// sequence, which tau-leaping can reach, gets no more births.
func NewCorpusFlow(corpus []Sequence, symbols int, weights []float64) (Flow, error) {
	f := Flow{Symbols: symbols}
	if err := cmp.Or(f.checkElements(), f.checkData(corpus)); err != nil {
		return Flow{}, err
	}
	weights, err := normalized("weights", weights, len(corpus))
	texts := make([][]int, len(corpus))
	for i, s := range corpus {
		texts[i], err = slices.Clone(s.Symbols), cmp.Or(err, check.Limit(pkg, "the length of a sequence", maxCorpusLength, s.Len()))
	}
	if err != nil {
		return Flow{}, err
	}
	return f.builtIn(func(batch []FlowQuery) {
		var e embeddings
		for _, q := range batch {
			e.answer(q, texts, weights)
		}
	}), nil
}

// embeddings counts the ways in which a state is a subsequence of a text.
type embeddings struct {
	// before[i][j] counts state[:i] in text[:j], and after[i][j] state[i:] in text[j:].
	before, after linalg.Matrix[float64]
	arena         []float64
}

func (e *embeddings) count(state, text []int) float64 {
	n, length := len(state), len(text)
	if n > length {
		return 0
	}
	e.arena = e.arena[:0]
	e.before = linalg.RowMajor(n+1, length+1, carve(&e.arena, (n+1)*(length+1)))
	e.after = linalg.RowMajor(n+1, length+1, carve(&e.arena, (n+1)*(length+1)))
	linalg.Fill(e.before.Row(0), 1)
	linalg.Fill(e.after.Row(n), 1)
	for i, symbol := range state {
		above, row := e.before.Row(i), e.before.Row(i+1)
		for j, other := range text {
			if row[j+1] = row[j]; other == symbol {
				row[j+1] += above[j]
			}
		}
	}
	for i, symbol := range slices.Backward(state) {
		row, below := e.after.Row(i), e.after.Row(i+1)
		for j, other := range slices.Backward(text) {
			if row[j] = row[j+1]; other == symbol {
				row[j] += below[j+1]
			}
		}
	}
	return e.after.At(0, 0)
}

// answer averages the missing symbols of each gap over all embeddings in all texts.
func (e *embeddings) answer(q FlowQuery, texts [][]int, weights []float64) {
	state := q.State.Symbols
	peak, total := math.Inf(-1), 0.0 // sums are kept relative to exp(peak)
	for t, text := range texts {
		ways := e.count(state, text)
		if ways == 0 || weights[t] == 0 {
			continue
		}
		logMass := math.Log(weights[t]) + math.Log(ways) + float64(len(text)-len(state))*math.Log1p(-q.Birth)
		if logMass > peak {
			shrink := math.Exp(peak - logMass)
			for _, row := range q.Weight {
				floats.Scale(shrink, row)
			}
			peak, total = logMass, total*shrink
		}
		mass := math.Exp(logMass - peak)
		total += mass
		for g, row := range q.Weight {
			for j, symbol := range text {
				row[symbol] += mass * (e.before.At(g, j) * e.after.At(g, j+1) / ways)
			}
		}
	}
	for g, row := range q.Weight {
		if sum := floats.Sum(row); sum >= 0x1p-1022 {
			q.Rate[g] = sum / total / (1 - q.Birth)
		}
	}
}
