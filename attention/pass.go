package attention

import (
	"context"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

// A memory is what the queries of one KV head attend to.
type memory[T Float] struct {
	keys, values linalg.Matrix[T] // only their shapes, if packed is set
	packed       *packedHead[T]
	logWeights   []float64 // nil for zeros
	positions    []int64   // nil for 0, 1, 2, ...
	unsorted     bool
}

// tile returns the keys and values [from, to), which may lie in s.
func (m *memory[T]) tile(from, to int, s *scratch[T]) (keys, values linalg.Matrix[T]) {
	if m.packed == nil {
		return m.keys.RowRange(from, to), m.values.RowRange(from, to)
	}
	keys, values = reshape(&s.unpackedKeys, to-from, m.keys.Cols), reshape(&s.unpackedValues, to-from, m.values.Cols)
	m.packed.unpack(keys, values, from)
	return keys, values
}

// A pass is one run of exact attention, on checked arguments. Every method in
// the package that takes a softmax over keys goes through it.
//
// The queries that share a KV head are numbered as rows, token by token, so
// that each key is read once for the whole group. A task takes a block of rows
// through a part of the keys. Many rows go through panels.go, and few through
// rows.go. Neither looks at what hidden keys hold, so a row that comes out
// non-finite is done again by careful.go, which does.
type pass[T Float] struct {
	dst, q         Tensor[T]
	heads          []memory[T]
	lse            []float64 // may be nil
	scale          float64
	causal         bool
	window         int64
	queryPositions []int64 // if nil, they count up from first
	first          int64
	workers        int
	progress       func(quoin.Progress)

	group, rows, blockRows, blocks, parts int

	// When the keys are cut into parts, all parts but the first write here.
	spill    []T
	spillLSE []float64
}

// A task is the rows [top, bottom) of a KV head against its keys [from, to).
type task[T Float] struct {
	*pass[T]
	*scratch[T]
	*memory[T]
	head, top, bottom, from, to int
	out                         Tensor[T]
	outLSE                      []float64
}

// scratch is the working space of one task.
type scratch[T Float] struct {
	panels                       [blockBytes / leastPanelBytes]panel[T]
	staging, scores, bias, ones  []T
	unpackedKeys, unpackedValues []T
	carefulTotals                []float64
}

var passPools, scratchPools pools

func newPass[T Float](dst, q Tensor[T], scale float64, workers int) *pass[T] {
	p := borrow[pass[T]](poolOf[T](&passPools))
	p.dst, p.q, p.scale, p.workers = dst, q, scale, workers
	return p
}

func (p *pass[T]) release() {
	clear(p.heads)
	*p = pass[T]{heads: p.heads[:0], spill: p.spill, spillLSE: p.spillLSE}
	poolOf[T](&passPools).Put(p)
}

// attend is exact attention with no mask, of every query to one memory.
func attend[T Float](ctx context.Context, dst, q Tensor[T], m memory[T], scale float64, lse []float64, workers int) error {
	p := newPass(dst, q, scale, workers)
	defer p.release()
	p.heads, p.lse = append(p.heads, m), lse
	return p.run(ctx)
}

// plan cuts the work into tasks. Where the cuts change the rounding, they
// depend on the shapes alone.
func (p *pass[T]) plan() {
	const (
		enoughTasks  = 16
		keysPerPart  = 2048
		parallelWork = 1 << 19 // multiplications that are worth waking a worker for
	)
	p.group = p.q.Heads / len(p.heads)
	p.rows = p.group * p.q.Tokens
	width := panelLanes[T]()
	panels := len(p.heads) * ceilDiv(p.rows, width)
	p.blockRows = width * min(max(panels/enoughTasks, 1), blockBytes/sizeOf[T]()/width)
	p.blocks = ceilDiv(p.rows, p.blockRows)

	keys := p.heads[0].keys.Rows
	if p.window > 0 {
		keys = 0 // the visible keys would fall to one part
	}
	p.parts = max(min(enoughTasks/panels, keys/keysPerPart), 1)
	if float64(len(p.heads)*max(p.rows, 4))*float64(p.heads[0].keys.Rows)*float64(p.q.Width+p.dst.Width) < parallelWork {
		p.workers = 1
	}
	if p.parts > 1 {
		outputs := p.q.Heads * p.q.Tokens
		resize(&p.spill, (p.parts-1)*outputs*p.dst.Width)
		resize(&p.spillLSE, p.parts*outputs)
	}
}

func (p *pass[T]) run(ctx context.Context) error {
	if err := ctx.Err(); err != nil || p.q.Tokens == 0 {
		return err
	}
	p.plan()
	tasks := len(p.heads) * p.blocks * p.parts
	if p.progress != nil || parallel.Workers(p.workers, tasks) > 1 {
		loop := parallel.Loop{Workers: p.workers, Stage: "attend", Progress: p.progress}
		if err := loop.Run(ctx, tasks, func(_, i int) error { return p.runTask(ctx, i) }); err != nil {
			return err
		}
	} else {
		for i := range tasks {
			if err := p.runTask(ctx, i); err != nil {
				return err
			}
		}
	}
	_, lse := p.output(0)
	for part := 1; part < p.parts; part++ {
		other, otherLSE := p.output(part)
		merge(p.dst, lse, other, otherLSE)
	}
	return nil
}

func (p *pass[T]) output(part int) (Tensor[T], []float64) {
	outputs := p.q.Heads * p.q.Tokens
	switch {
	case part > 0:
		return HeadsFirst(p.q.Heads, p.q.Tokens, p.dst.Width, p.spill[(part-1)*outputs*p.dst.Width:]), p.spillLSE[part*outputs:][:outputs]
	case p.lse == nil && p.parts > 1:
		return p.dst, p.spillLSE[:outputs]
	}
	return p.dst, p.lse
}

func (p *pass[T]) runTask(ctx context.Context, index int) error {
	pool := poolOf[T](&scratchPools)
	t := task[T]{pass: p, scratch: borrow[scratch[T]](pool), head: index / (p.blocks * p.parts)}
	defer pool.Put(t.scratch)
	t.memory = &p.heads[t.head]

	// Under a causal mask the last rows take longest, so they start first.
	block, part := p.blocks-1-index/p.parts%p.blocks, index%p.parts
	t.top, t.bottom = block*p.blockRows, min((block+1)*p.blockRows, p.rows)
	keys := t.keys.Rows
	perPart := ceilDiv(keys, p.parts)
	t.from, t.to = min(part*perPart, keys), min((part+1)*perPart, keys)
	t.out, t.outLSE = p.output(part)
	if t.bottom-t.top <= min(fewRows, linalg.Lanes[T]()-1) {
		return t.runRows(ctx)
	}
	return t.runPanels(ctx)
}

// query returns the query head and the token of a row.
func (t *task[T]) query(row int) (head, token int) {
	return t.head*t.group + row%t.group, row / t.group
}

// scaledQueries writes the rows from top on, times the scale, to dst.
func (t *task[T]) scaledQueries(dst linalg.Matrix[T], top int) {
	for i := range dst.Rows {
		linalg.Scale(dst.Row(i), T(t.scale), t.q.row(t.query(top+i)))
	}
}

// tileBias returns the log-weights of the keys [from, to).
func (t *task[T]) tileBias(from, to int) []T {
	bias := resize(&t.bias, to-from)
	convert(bias, t.logWeights[from:to])
	return bias
}
