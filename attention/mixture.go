package attention

import (
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A mixture is [MiTA] for one query head.
type mixture[T Float] struct {
	opts                       *MiTAOptions[T] // resolved
	out, queries, keys, values linalg.Matrix[T]
	lse                        []float64

	landmarks linalg.Matrix[T]
	routes    []int
	experts   [][]int

	// One pair for each landmark: its tail, or itself and what it attends to.
	summaries memory[T]
}

func (m *mixture[T]) tail() bool { return m.opts.Mode == MiTATail }

func (m *mixture[T]) run(ctx context.Context, head int) error {
	if m.opts.Centers.unset() {
		m.pool()
	} else {
		linalg.Copy(m.landmarks, m.opts.Centers.matrix(head))
	}
	m.routes = make([]int, m.queries.Rows*m.opts.Routes)
	for step := 0; ; step++ {
		if err := m.route(ctx); err != nil {
			return err
		}
		if !m.tail() || step == *m.opts.LloydSteps {
			break
		}
		m.recenter()
	}
	if err := m.buildExperts(ctx); err != nil {
		return err
	}
	if m.opts.Mode == MiTASharedOnly {
		return attend(ctx, tensorOf(m.out), tensorOf(m.queries), m.summaries, *m.opts.Scale, m.lse, m.opts.Workers)
	}
	for rank := range m.opts.Routes {
		if err := m.visit(ctx, rank); err != nil {
			return err
		}
	}
	return nil
}

// pool is PyTorch's adaptive average pooling, whose bins can overlap.
func (m *mixture[T]) pool() {
	grid, bins := m.opts.Grid, m.opts.LandmarkGrid
	bin := func(axis, i int) (from, to int) {
		cells, count := int64(grid[axis]), int64(bins[axis])
		return int(int64(i) * cells / count), int((int64(i+1)*cells + count - 1) / count)
	}
	for j := range m.landmarks.Rows {
		top, bottom := bin(0, j/bins[1])
		left, right := bin(1, j%bins[1])
		mean := m.landmarks.Row(j)
		for row := top; row < bottom; row++ {
			for col := left; col < right; col++ {
				linalg.Axpy(1, m.queries.Row(row*grid[1]+col), mean)
			}
		}
		linalg.Scale(mean, 1/T((bottom-top)*(right-left)), mean)
	}
}

// route ranks the landmarks for each query, by distance in tail mode.
func (m *mixture[T]) route(ctx context.Context) error {
	landmarks, offsets := transposed(m.landmarks), make([]T, m.landmarks.Rows)
	for j := 0; j < len(offsets) && m.tail(); j++ {
		offsets[j] = -linalg.Dot(m.landmarks.Row(j), m.landmarks.Row(j)) / 2
	}
	strips := ceilDiv(m.queries.Rows, pairTileRows)
	tiles := make([][]T, parallel.Workers(m.opts.Workers, strips))
	return parallel.For(ctx, len(tiles), strips, func(worker, strip int) error {
		top, bottom := strip*pairTileRows, min((strip+1)*pairTileRows, m.queries.Rows)
		scores := reshape(&tiles[worker], bottom-top, len(offsets))
		for i := range scores.Rows {
			copy(scores.Row(i), offsets)
		}
		linalg.Gemm(1, m.queries.RowRange(top, bottom), landmarks, 1, scores, 1)
		for i := range scores.Rows {
			for rank, row := 0, scores.Row(i); rank < m.opts.Routes; rank++ {
				best := slices.Index(row, linalg.Max(row))
				m.routes[(top+i)*m.opts.Routes+rank], row[best] = best, T(math.Inf(-1))
			}
		}
		return nil
	})
}

// recenter moves each landmark that has queries to their mean.
func (m *mixture[T]) recenter() {
	sums, counts := linalg.NewMatrix[T](m.landmarks.Rows, m.landmarks.Cols), make([]int, m.landmarks.Rows)
	for i, j := range m.routes {
		linalg.Axpy(1, m.queries.Row(i), sums.Row(j))
		counts[j]++
	}
	for j, count := range counts {
		if count > 0 {
			linalg.Scale(m.landmarks.Row(j), 1/T(count), sums.Row(j))
		}
	}
}

func (m *mixture[T]) buildExperts(ctx context.Context) error {
	const block = 32 // landmarks whose scores exist at once
	count := m.landmarks.Rows
	m.experts = make([][]int, count)
	m.summaries = memory[T]{keys: linalg.NewMatrix[T](count, m.keys.Cols), values: linalg.NewMatrix[T](count, m.values.Cols)}
	if m.tail() {
		m.summaries.logWeights = make([]float64, count)
	}
	return parallel.For(ctx, m.opts.Workers, ceilDiv(count, block), func(_, i int) error {
		pool := poolOf[T](&expertPools)
		space := borrow[expertSpace[T]](pool)
		defer pool.Put(space)
		top, bottom := i*block, min((i+1)*block, count)
		return m.buildBlock(ctx, reshape(&space.scores, bottom-top, m.keys.Rows), top)
	})
}

// expertSpace is the working space of one task of a mixture.
type expertSpace[T Float] struct {
	scores, keys, values, queries, outputs []T
	logWeights, lse                        []float64
}

var expertPools pools

// buildBlock does the landmarks from top on, one for each row of weights.
func (m *mixture[T]) buildBlock(ctx context.Context, weights linalg.Matrix[T], top int) error {
	const slab = 4096 // keys between looks at the context
	bottom, scale := top+weights.Rows, *m.opts.Scale
	landmarks, keys, values := m.landmarks.RowRange(top, bottom), m.summaries.keys.RowRange(top, bottom), m.summaries.values.RowRange(top, bottom)
	for from := 0; from < m.keys.Rows && ctx.Err() == nil; from += slab {
		to := min(from+slab, m.keys.Rows)
		linalg.Gemm(T(scale), landmarks, m.keys.RowRange(from, to).T(), 0, weights.Slice(0, weights.Rows, from, to), 1)
	}
	masses, lse := make([]T, weights.Rows), make([]float64, weights.Rows)
	for i := range masses {
		if err := ctx.Err(); err != nil {
			return err
		}
		row := weights.Row(i)
		if m.experts[top+i] = topIndices(row, m.opts.Top); m.tail() {
			// The tail gets a softmax of its own: the total less the top would cancel.
			for _, key := range m.experts[top+i] {
				row[key] = T(math.Inf(-1))
			}
		}
		peak := linalg.Max(row)
		masses[i] = linalg.ExpSum(row, row, peak)
		lse[i] = float64(peak) + math.Log(float64(masses[i]))
	}
	if m.opts.Mode == MiTARoutedOnly || m.tail() && m.opts.Top == m.keys.Rows {
		return nil
	}
	for from := 0; from < m.keys.Rows && ctx.Err() == nil; from += panelTile[T]() {
		to := min(from+panelTile[T](), m.keys.Rows)
		tile := weights.Slice(0, weights.Rows, from, to)
		if linalg.GemmInPlace(1, tile, m.values.RowRange(from, to), 1, values); m.tail() {
			linalg.GemmInPlace(1, tile, m.keys.RowRange(from, to), 1, keys)
		}
	}
	for i, mass := range masses {
		linalg.Scale(values.Row(i), 1/mass, values.Row(i))
		if !m.tail() {
			linalg.Scale(keys.Row(i), T(*m.opts.LandmarkScale), landmarks.Row(i))
			continue
		}
		// The entropy of a softmax is its LSE less its mean score.
		linalg.Scale(keys.Row(i), 1/mass, keys.Row(i))
		m.summaries.logWeights[top+i] = lse[i] - scale*float64(linalg.Dot(landmarks.Row(i), keys.Row(i)))
	}
	return ctx.Err()
}

// visit takes every query to the expert that it ranks so, and merges what it
// finds with what the better ranks gave.
func (m *mixture[T]) visit(ctx context.Context, rank int) error {
	const batch = 1024 // queries, so that one popular expert is still shared out
	visitors := make([][]int, len(m.experts))
	for i := range m.queries.Rows {
		expert := m.routes[i*m.opts.Routes+rank]
		visitors[expert] = append(visitors[expert], i)
	}
	var batches [][]int
	for _, queries := range visitors {
		batches = slices.AppendSeq(batches, slices.Chunk(queries, batch))
	}
	return parallel.For(ctx, m.opts.Workers, len(batches), func(_, b int) error {
		pool := poolOf[T](&expertPools)
		space := borrow[expertSpace[T]](pool)
		defer pool.Put(space)
		members := batches[b]
		queries, outputs := reshape(&space.queries, len(members), m.queries.Cols), reshape(&space.outputs, len(members), m.out.Cols)
		for i, query := range members {
			copy(queries.Row(i), m.queries.Row(query))
		}
		expert, lse := m.gatherExpert(space, m.routes[members[0]*m.opts.Routes+rank], rank), resize(&space.lse, len(members))
		if err := attend(ctx, tensorOf(outputs), tensorOf(queries), expert, *m.opts.Scale, lse, 1); err != nil {
			return err
		}
		for i, query := range members {
			if rank == 0 {
				copy(m.out.Row(query), outputs.Row(i))
				m.lse[query] = lse[i]
			} else {
				merge(tensorOf(m.out.RowRange(query, query+1)), m.lse[query:], tensorOf(outputs.RowRange(i, i+1)), lse[i:i+1])
			}
		}
		return nil
	})
}

// gatherExpert returns an expert's pairs, then the summaries that go with them.
func (m *mixture[T]) gatherExpert(space *expertSpace[T], expert, rank int) memory[T] {
	var from, to int
	top := m.opts.Top
	switch {
	case m.tail() && top < m.keys.Rows:
		from, to = expert, expert+1
	case m.opts.Mode == MiTAPublished && rank == 0:
		to = len(m.experts)
	}
	size := top + to - from
	pairs := memory[T]{keys: reshape(&space.keys, size, m.keys.Cols), values: reshape(&space.values, size, m.values.Cols)}
	for i, key := range m.experts[expert] {
		copy(pairs.keys.Row(i), m.keys.Row(key))
		copy(pairs.values.Row(i), m.values.Row(key))
	}
	linalg.Copy(pairs.keys.RowRange(top, size), m.summaries.keys.RowRange(from, to))
	linalg.Copy(pairs.values.RowRange(top, size), m.summaries.values.RowRange(from, to))
	if m.tail() {
		pairs.logWeights = resize(&space.logWeights, size)
		clear(pairs.logWeights)
		copy(pairs.logWeights[top:], m.summaries.logWeights[from:to])
	}
	return pairs
}

func (m *mixture[T]) unused() float64 {
	visited, used, count := make([]bool, len(m.experts)), make([]bool, m.keys.Rows), 0
	for _, expert := range m.routes {
		visited[expert] = m.opts.Mode != MiTASharedOnly
	}
	for expert, keys := range m.experts {
		for _, key := range keys {
			if visited[expert] && !used[key] {
				used[key] = true
				count++
			}
		}
	}
	return 1 - float64(count)/float64(len(used))
}
