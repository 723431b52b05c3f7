package attention

import (
	"cmp"
	"context"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// runCarefully does one row in float64, and touches only its visible keys. It
// settles what the fast paths cannot: a row that sees nothing, a NaN behind the
// mask, an overflow of float32. What is still not finite is the input's fault.
func (t *task[T]) runCarefully(ctx context.Context, row int) error {
	head, token := t.query(row)
	query, visible := t.q.row(head, token), t.visible(row)
	from, to := t.from, t.to
	if !t.unsorted {
		from, to = t.keysIn(visible)
	}
	mean, peak, mass := resize(&t.carefulTotals, t.dst.Width), math.Inf(-1), 0.0
	clear(mean)
	for j := from; j < to; j++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		var logWeight float64
		if t.logWeights != nil {
			logWeight = t.logWeights[j]
		}
		if !visible.holds(t.position(j)) || math.IsInf(logWeight, -1) {
			continue
		}
		key, value := t.tile(j, j+1, t.scratch)
		if err := checkFiniteRow("v", t.head, j, value.Row(0)); err != nil {
			return err
		}
		var product float64
		for c, x := range key.Row(0) {
			product += float64(query[c]) * float64(x)
		}
		score := t.scale*product + logWeight
		if !check.IsFinite(score) {
			return cmp.Or(checkFiniteRow("q", head, token, query), checkFiniteRow("k", t.head, j, key.Row(0)),
				check.Errorf(pkg, quoin.ErrNotFinite, "the score of q[%d][%d] and k[%d][%d] overflows", head, token, t.head, j))
		}
		// A running mean cannot overflow, as a running sum could.
		newPeak := max(peak, score)
		old, added := mass*math.Exp(peak-newPeak), math.Exp(score-newPeak)
		peak, mass = newPeak, old+added
		for c, x := range value.Row(0) {
			mean[c] = old/mass*mean[c] + added/mass*float64(x)
		}
	}
	convert(t.out.row(head, token), mean)
	if t.outLSE != nil {
		t.outLSE[head*t.q.Tokens+token] = peak + math.Log(mass)
	}
	return nil
}
