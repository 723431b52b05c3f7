package attention

import (
	"context"
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

const (
	leastPanelBytes = 128      // across, which outweighs the cost of starting a kernel
	blockBytes      = 1024     // across the panels that share a tile of keys while it is in the cache
	scoreBytes      = 24 << 10 // of a panel on a tile
)

// panelLanes is how many queries a panel holds, a multiple of the width of a product.
func panelLanes[T Float]() int { return max(linalg.PanelWidth[T](), leastPanelBytes/sizeOf[T]()) }

// panelTile is how many keys a panel takes at a time.
func panelTile[T Float]() int { return scoreBytes / sizeOf[T]() / panelLanes[T]() }

// A panel is the running softmax of a few vectors' worth of queries. It is held
// transposed, one query to a lane. Both products then broadcast elements of the
// keys and values from wherever they lie, so that neither is ever copied, and
// the softmax never has to reduce across a vector.
type panel[T Float] struct {
	sight
	queries, totals []T // width × lanes
	peaks, masses   []T // one a lane
}

// runPanels is the path for many queries, as in a prefill.
func (t *task[T]) runPanels(ctx context.Context) error {
	width, tile := panelLanes[T](), panelTile[T]()
	panels := t.panels[:ceilDiv(t.bottom-t.top, width)]
	from, to := t.to, t.from
	for i := range panels {
		p, top := &panels[i], t.top+i*width
		t.look(&p.sight, top, min(top+width, t.bottom))
		t.startPanel(p, top)
		from, to = min(from, p.from), max(to, p.to)
	}
	// Tiles start at fixed keys, so that a panel rounds alike in any block.
	for start := from - from%tile; start < to; start += tile {
		if err := ctx.Err(); err != nil {
			return err
		}
		first, last := max(start, from), min(start+tile, to)
		keys, values := t.tile(first, last, t.scratch)
		for i := range panels {
			p := &panels[i]
			if low, high := max(first, p.from), min(last, p.to); low < high {
				t.advancePanel(p, keys.RowRange(low-first, high-first), values.RowRange(low-first, high-first), low)
			}
		}
	}
	for i := range panels {
		p := &panels[i]
		totals := reshape(&t.staging, len(p.peaks), t.dst.Width)
		linalg.Copy(totals, linalg.RowMajor(t.dst.Width, len(p.peaks), p.totals).T())
		if err := t.finish(ctx, p, totals, t.top+i*width); err != nil {
			return err
		}
	}
	return nil
}

func (t *task[T]) startPanel(p *panel[T], top int) {
	lanes := ceilDiv(len(p.rows), linalg.Lanes[T]()) * linalg.Lanes[T]()
	queries := reshape(&t.staging, lanes, t.q.Width)
	clear(queries.Data[len(p.rows)*t.q.Width:])
	t.scaledQueries(queries.RowRange(0, len(p.rows)), top)
	linalg.Copy(reshape(&p.queries, t.q.Width, lanes), queries.T())
	p.reset(lanes, t.dst.Width)
}

func (p *panel[T]) reset(lanes, valueWidth int) {
	// A finite peak keeps a wholly hidden tile from computing Inf - Inf.
	lowest := -math.MaxFloat64
	if sizeOf[T]() == 4 {
		lowest = -math.MaxFloat32
	}
	linalg.Fill(resize(&p.peaks, lanes), T(lowest))
	clear(resize(&p.masses, lanes))
	clear(resize(&p.totals, lanes*valueWidth))
}

func (t *task[T]) advancePanel(p *panel[T], keys, values linalg.Matrix[T], first int) {
	lanes := len(p.peaks)
	scores, totals := reshape(&t.scores, keys.Rows, lanes), linalg.RowMajor(values.Cols, lanes, p.totals)
	var biased T
	if t.logWeights != nil {
		linalg.Fill(resize(&t.ones, lanes), 1)
		linalg.GemmInPlace(1, linalg.RowMajor(keys.Rows, 1, t.tileBias(first, first+keys.Rows)), linalg.RowMajor(1, lanes, t.ones), 0, scores)
		biased = 1
	}
	linalg.GemmInPlace(1, keys, linalg.RowMajor(keys.Cols, lanes, p.queries), biased, scores)
	t.mask(scores, first, &p.sight)
	linalg.SoftmaxColumns(scores, totals, p.peaks, p.masses)
	linalg.GemmInPlace(1, values.T(), scores, 1, totals)
}

// finish writes the outputs of the rows from top on, whose sums are in totals.
func (t *task[T]) finish(ctx context.Context, p *panel[T], totals linalg.Matrix[T], top int) error {
	for i := range p.rows {
		head, token := t.query(top + i)
		out, mass := t.out.row(head, token), p.masses[i]
		linalg.Scale(out, 1/mass, totals.Row(i))
		if !linalg.AllFinite(out) { // as it is when the mass is 0
			if err := t.runCarefully(ctx, top+i); err != nil {
				return err
			}
		} else if t.outLSE != nil {
			t.outLSE[head*t.q.Tokens+token] = float64(p.peaks[i]) + math.Log(float64(mass))
		}
	}
	return nil
}
