package reward

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A corpus holds the TF-IDF rows of distinct texts. Most terms occur in one text
// only and matter to no other, so they are kept as just their squared length.
type corpus struct {
	shared  sparseMatrix
	columns int
	private []float64
}

// encodeText weighs the terms of states and actions, and finds their principal components.
func encodeText(ctx context.Context, steps *Steps, loop parallel.Loop) (*encoding, error) {
	n, all := len(steps.States), slices.Concat(steps.States, steps.Actions)
	numbers, distinct := number(all)
	texts, copies := make([]string, distinct), make([]float64, distinct)
	for i, k := range numbers {
		texts[k] = all[i]
		copies[k]++
	}
	rows, err := countTerms(ctx, texts, loop)
	if err != nil {
		return nil, err
	}
	c, err := weighTerms(ctx, rows, copies, loop.Workers)
	if err != nil {
		return nil, err
	}
	scores, err := c.components(ctx, copies, loop)
	return &encoding{
		states: numbers[:n], actions: numbers[n:], stateGroups: numbers[:n], actionGroups: numbers[n:],
		scores: scores, unit: 1, newMatcher: c.newMatcher,
	}, err
}

// countTerms returns how often each bucket occurs in each text.
func countTerms(ctx context.Context, texts []string, loop parallel.Loop) (sparseMatrix, error) {
	var unspaced atomic.Bool
	if err := forRows(ctx, parallel.Loop{Workers: loop.Workers}, len(texts), func(_, begin, end int) error {
		if !unspaced.Load() && slices.ContainsFunc(texts[begin:end], hasUnspacedPhrase) {
			unspaced.Store(true)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	type space struct{ buckets, distinct, counts []int32 }
	cutter, rows := tokenizer{unspaced.Load()}, make(sparseMatrix, len(texts))
	loop.Stage, loop.Workers = "tokenize", parallel.Workers(loop.Workers, len(texts)/rowsPerTask+1)
	spaces := make([]space, loop.Workers)
	return rows, forRows(ctx, loop, len(texts), func(worker, begin, end int) error {
		s := spaces[worker]
		if s.counts == nil {
			s.counts = make([]int32, 1<<bucketBits)
		}
		for i := begin; i < end && ctx.Err() == nil; i++ {
			s.buckets, s.distinct = cutter.appendBuckets(s.buckets[:0], texts[i]), s.distinct[:0]
			for _, bucket := range s.buckets {
				if s.counts[bucket]++; s.counts[bucket] == 1 {
					s.distinct = append(s.distinct, bucket)
				}
			}
			rows[i] = sparseRow{slices.Clone(s.distinct), make([]float32, len(s.distinct))}
			for k, bucket := range s.distinct {
				rows[i].values[k], s.counts[bucket] = float32(s.counts[bucket]), 0
			}
		}
		spaces[worker] = s
		return ctx.Err()
	})
}

// weighTerms turns counts into unit rows of sublinear TF-IDF weights, in place.
// Row i stands for copies[i] equal texts.
func weighTerms(ctx context.Context, rows sparseMatrix, copies []float64, workers int) (*corpus, error) {
	const private = -1
	type term struct{ frequency, column int32 }
	terms := make([]term, 1<<bucketBits)
	c := &corpus{shared: rows, private: make([]float64, len(rows))}
	if err := forRows(ctx, parallel.Loop{Workers: 1}, len(rows), func(_, begin, end int) error {
		for i := begin; i < end; i++ {
			for _, bucket := range rows[i].columns {
				t := &terms[bucket]
				if t.frequency == 0 {
					t.column = private
				} else if t.column == private {
					t.column = int32(c.columns)
					c.columns++
				}
				t.frequency += int32(copies[i])
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	logs := make([]float64, int(floats.Sum(copies))+2)
	for i := range logs {
		logs[i] = math.Log(float64(i))
	}
	return c, forRows(ctx, parallel.Loop{Workers: workers}, len(rows), func(_, begin, end int) error {
		for i := begin; i < end; i++ {
			row, kept, squares := rows[i], 0, 0.0
			for k, bucket := range row.columns {
				t := terms[bucket]
				weight := 1 + logs[len(logs)-1] - logs[1+t.frequency]
				if row.values[k] > 1 {
					weight *= 1 + math.Log(float64(row.values[k]))
				}
				if squares += weight * weight; t.column == private {
					c.private[i] += weight * weight
				} else {
					row.columns[kept], row.values[kept] = t.column, float32(weight)
					kept++
				}
			}
			if rows[i] = (sparseRow{row.columns[:kept], row.values[:kept]}); squares > 0 {
				linalg.Scale(rows[i].values, float32(1/math.Sqrt(squares)), rows[i].values)
				c.private[i] /= squares
			}
		}
		return nil
	})
}

func (c *corpus) components(ctx context.Context, copies []float64, loop parallel.Loop) (linalg.Matrix[float64], error) {
	transposed, err := c.shared.transpose(ctx, c.columns)
	if err != nil {
		return linalg.Matrix[float64]{}, err
	}
	var byTerm, byText linalg.Matrix[float32]
	return iterateComponents(ctx, copies, 8, loop.Progress, func(dst, src linalg.Matrix[float64]) error {
		if byText.Data == nil {
			byTerm = linalg.NewMatrix[float32](c.columns, src.Cols)
			byText = linalg.NewMatrix[float32](src.Rows, src.Cols)
		}
		for i, x := range src.Data {
			byText.Data[i] = float32(x)
		}
		if err := cmp.Or(transposed.times(ctx, loop.Workers, byTerm, byText), c.shared.times(ctx, loop.Workers, byText, byTerm)); err != nil {
			return err
		}
		for i, squares := range c.private {
			for j := i * src.Cols; j < (i+1)*src.Cols; j++ {
				dst.Data[j] = float64(byText.Data[j]) + squares*src.Data[j]
			}
		}
		return nil
	})
}

func (c *corpus) newMatcher() matcher {
	weights := make([]float32, c.columns)
	return func(state, action int) (cosine, coverage float64) {
		stateRow, actionRow := c.shared[state], c.shared[action]
		for k, column := range actionRow.columns {
			weights[column] = actionRow.values[k]
		}
		for k, column := range stateRow.columns {
			weight := float64(weights[column])
			cosine, coverage = cosine+weight*float64(stateRow.values[k]), coverage+weight*weight
		}
		for _, column := range actionRow.columns {
			weights[column] = 0
		}
		if state == action {
			return cosine + c.private[state], coverage + c.private[state]
		}
		return cosine, coverage
	}
}
