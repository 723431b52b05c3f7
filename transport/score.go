package transport

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

// ScorePrices turns scores into prices between low and high, as
// low + (high − low)·score with the score clipped to [0, 1]. A high score protects
// a point from being left out. It requires 0 ≤ low ≤ high.
func ScorePrices(scores []float64, low, high float64) ([]float64, error) {
	if err := cmp.Or(checkScores("scores", scores), check.NonNegative(pkg, "low price", low), check.AtLeast(pkg, "high price", high, low)); err != nil {
		return nil, err
	}
	prices := make([]float64, len(scores))
	for i, score := range scores {
		prices[i] = min(high, low+(high-low)*max(score, 0))
	}
	return prices, nil
}

func checkScores(name string, scores []float64) error {
	return cmp.Or(check.NotEmpty(pkg, name, len(scores)), check.Each(pkg, name, scores, check.Finite))
}

// ScoreRanks scores values by their order, evenly from 0 for the least to 1 for
// the greatest. Ties share their mean score, and a single value scores 0.5.
func ScoreRanks(values []float64) ([]float64, error) {
	if err := checkScores("values", values); err != nil {
		return nil, err
	}
	if len(values) == 1 {
		return []float64{0.5}, nil
	}
	scores := numeric.Ranks(values)
	for i, rank := range scores {
		scores[i] = (rank - 1) / float64(len(values)-1)
	}
	return scores, nil
}

// ScoreConfidence scores each row p of class probabilities by 1 − H(p)/ln K,
// where H is the entropy and K the number of classes: 0 for a uniform row and 1
// for a certain one. Each row must total 1 within 1e-4.
func ScoreConfidence(posteriors mat.Matrix) ([]float64, error) {
	if err := checkCloud("posteriors", posteriors); err != nil {
		return nil, err
	}
	n, classes := posteriors.Dims()
	scores, row := filled(n, 1), make([]float64, classes)
	for i := range scores {
		mat.Row(row, i, posteriors)
		all := floats.Sum(row)
		if floats.Min(row) < 0 || math.Abs(all-1) > 1e-4 {
			name := fmt.Sprintf("posteriors[%d]", i)
			return nil, cmp.Or(check.Each(pkg, name, row, check.NonNegative), check.Within(pkg, "total of "+name, all, 1, 1))
		}
		if floats.Scale(1/all, row); classes > 1 {
			scores[i] = min(1, max(0, 1-stat.Entropy(row)/math.Log(float64(classes))))
		}
	}
	return scores, nil
}

// ScoreNeighbors smooths the scores of points, one a row: each becomes the mean
// over the k points nearest to it in Euclidean distance, itself included.
func ScoreNeighbors(ctx context.Context, points mat.Matrix, scores []float64, k int) ([]float64, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	return scoreNeighbors(ctx, points, scores, k, 0)
}

func scoreNeighbors(ctx context.Context, points mat.Matrix, scores []float64, k, workers int) ([]float64, error) {
	if err := checkCloud("points", points); err != nil {
		return nil, err
	}
	n, _ := points.Dims()
	if err := cmp.Or(check.Len(pkg, "scores", len(scores), n), checkScores("scores", scores), check.Within(pkg, "k", k, 1, n)); err != nil {
		return nil, err
	}
	lists, err := nearest(ctx, Points{Source: points, Target: points}, k, workers)
	if err != nil {
		return nil, err
	}
	means := make([]float64, n)
	for i, list := range lists {
		if !slices.ContainsFunc(list.items, func(c candidate) bool { return int(c.partner) == i }) {
			list.items[0].partner = int32(i) // its own duplicates crowded it out
		}
		for _, c := range list.items {
			means[i] += scores[c.partner] / float64(k)
		}
	}
	return means, nil
}
