package bed

import (
	"cmp"
	"context"

	"github.com/quoin/quoin/internal/linalg"
)

// set makes table that of the designs alone.
func (p *pool) set(ctx context.Context, table linalg.Matrix[float64], designs []float64, firstSlot int) error {
	// The product can overwrite, which saves a pass over a table too large for the cache.
	fresh := len(designs) > 0 && p.usesProduct()
	if !fresh {
		clear(table.Data)
	}
	for i := range p.rows {
		table.Row(i)[p.inner] = 0
	}
	return p.add(ctx, table, fresh, designs, designs, firstSlot)
}

func (p *pool) usesProduct() bool { return p.Gaussian != nil && p.rows > 1 && !p.NaNIsImpossible }

// add simulates an outcome at each of the designs in at, and adds to the table
// its log-likelihoods at the matching one of designs. The inner columns of a fresh
// table count as 0.
func (p *pool) add(ctx context.Context, table linalg.Matrix[float64], fresh bool, designs, at []float64, firstSlot int) error {
	for first, count := 0, len(designs)/p.designDim; first < count; first += p.designsInHand() {
		from, to := first*p.designDim, min(first+p.designsInHand(), count)*p.designDim
		hand := designs[from:to]
		if err := p.simulateHand(ctx, table, hand, at[from:to], firstSlot+first); err != nil {
			return err
		}
		if p.usesProduct() {
			p.setPowers(len(hand) / p.designDim * p.OutcomeDim)
		}
		for left := 0; left < p.inner; left += blockColumns {
			right := min(left+blockColumns, p.inner)
			block, thetas := table.Slice(0, p.rows, left, right), p.contrasts[left*p.params:right*p.params]
			var err error
			if p.usesProduct() {
				err = p.addByProduct(block, fresh && first == 0, thetas, hand)
			} else {
				err = p.addByRows(block, thetas, hand)
			}
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
		}
	}
	return nil
}

// simulateHand sets the outcomes, and adds to the truth's column. The noise depends on
// the slot alone, so candidates for one slot are compared on common random numbers.
func (p *pool) simulateHand(ctx context.Context, table linalg.Matrix[float64], hand, at []float64, firstSlot int) error {
	for t := range len(hand) / p.designDim {
		for i := range p.rows {
			p.restart(p.seed.Sub(firstSlot+t), i)
			if err := cmp.Or(ctx.Err(), p.simulate(p.outcome(t, i), p.truth(i), row(at, t, p.designDim))); err != nil {
				return err
			}
			own, err := p.ownLikelihood(p.logs, p.truth(i), row(hand, t, p.designDim), p.outcome(t, i))
			if err != nil {
				return err
			}
			table.Row(i)[p.inner] += own
		}
	}
	return nil
}

func (p *pool) addByRows(block linalg.Matrix[float64], thetas, designs []float64) error {
	logs := p.logs[:block.Cols]
	for t := range len(designs) / p.designDim {
		for i := range p.rows {
			if err := p.logLikelihoods(logs, thetas, row(designs, t, p.designDim), p.outcome(t, i)); err != nil {
				return err
			}
			linalg.Axpy(1, logs, block.Row(i))
		}
	}
	return nil
}
