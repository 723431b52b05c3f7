package attention

import (
	"context"
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

const (
	fewRows = 8
	rowTile = 128 // keys
)

// runRows is the path for too few queries to fill a vector, as in decoding.
// It lays the keys along the lanes instead.
func (t *task[T]) runRows(ctx context.Context) error {
	p, rows := &t.panels[0], t.bottom-t.top
	t.look(&p.sight, t.top, t.bottom)
	p.reset(rows, t.dst.Width)
	queries, totals := reshape(&p.queries, rows, t.q.Width), linalg.RowMajor(rows, t.dst.Width, p.totals)
	t.scaledQueries(queries, t.top)
	for first := p.from; first < p.to; first += rowTile {
		if err := ctx.Err(); err != nil {
			return err
		}
		last := min(first+rowTile, p.to)
		keys, values := t.tile(first, last, t.scratch)
		scores := reshape(&t.scores, rows, keys.Rows)
		linalg.Dots(scores, queries, keys)
		if t.logWeights != nil {
			bias := t.tileBias(first, last)
			for i := range rows {
				linalg.Axpy(1, bias, scores.Row(i))
			}
		}
		t.mask(scores.T(), first, &p.sight)
		for i := range rows {
			if peak := linalg.Max(scores.Row(i)); peak > p.peaks[i] {
				factor := T(math.Exp(float64(p.peaks[i]) - float64(peak)))
				linalg.Scale(totals.Row(i), factor, totals.Row(i))
				p.peaks[i], p.masses[i] = peak, p.masses[i]*factor
			}
			p.masses[i] += linalg.ExpSum(scores.Row(i), scores.Row(i), p.peaks[i])
		}
		linalg.GemmInPlace(1, scores, values, 1, totals)
	}
	return t.finish(ctx, p, totals, t.top)
}
