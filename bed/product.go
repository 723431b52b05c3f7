package bed

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
)

// Under Gaussian noise a block of a pool's table is one matrix product, since
//
//	log p = y²·(−1/2s²) + y·(m/s²) + 1·(−m²/2s² − log s − log √2π)
//
// and so the model runs once for each draw and not once for each pair.
const (
	blockColumns = 256

	// Beyond this many standard deviations from the center, the three parts cancel too many digits.
	productReach = 1e4
)

type gaussianSpace struct {
	powers, coefficients []float64
	centers, reaches     []float64 // of each outcome coordinate, over the pool's rows
	means, sds           []float64 // for each outcome coordinate, then each theta of the block
	scratch              []float64
}

func (p *pool) addByProduct(block linalg.Matrix[float64], thetas, designs []float64) error {
	g, count := &p.gaussian, len(designs)/p.designDim*p.OutcomeDim
	if len(g.centers) < count {
		*g = gaussianSpace{
			floats64(p.base.Rows * (2*count + 1)), floats64((2*count + 1) * blockColumns),
			floats64(count), floats64(count), floats64(count * blockColumns), floats64(count * blockColumns), floats64(5 * blockColumns),
		}
	}
	if err := p.blockMoments(thetas, designs); err != nil {
		return err
	}
	powers, coefficients := p.outcomePowers(count), linalg.RowMajor(2*count+1, block.Cols, g.coefficients)
	lastProduct, logProduct := 1.0, 0.0
	for j := range block.Cols {
		constant, product, safe := -float64(count)*logRoot2Pi, 1.0, true
		for k := range count {
			sd := g.sds[k*blockColumns+j]
			mean, precision := g.means[k*blockColumns+j]-g.centers[k], 1/(sd*sd)
			safe = safe && math.Abs(mean)+g.reaches[k] <= productReach*sd && sd > 1e-100 && sd < 1e100
			coefficients.Data[2*k*block.Cols+j], coefficients.Data[(2*k+1)*block.Cols+j] = -precision/2, mean*precision
			constant -= mean * mean * precision / 2
			// One logarithm serves many factors.
			if product *= sd; product < 1e-100 || product > 1e100 {
				constant, product = constant-math.Log(product), 1
			}
		}
		if product != lastProduct {
			lastProduct, logProduct = product, math.Log(product)
		}
		if coefficients.Data[2*count*block.Cols+j] = constant - logProduct; !safe {
			for k := range coefficients.Rows {
				coefficients.Data[k*block.Cols+j] = 0
			}
			p.addColumn(block, j, count)
		}
	}
	linalg.GemmInPlace(1, powers, coefficients, 1, block)
	return nil
}

func (p *pool) blockMoments(thetas, designs []float64) error {
	g, count := &p.gaussian, len(thetas)/p.params
	batched := p.builtin.batch != nil && p.builtin.functions == p.functions() && p.params == 3 && p.OutcomeDim == 1
	for t := range len(designs) / p.designDim {
		design, means, sds := row(designs, t, p.designDim), g.means[t*p.OutcomeDim*blockColumns:], g.sds[t*p.OutcomeDim*blockColumns:]
		if batched {
			p.builtin.batch(means[:count], sds[:count], g.scratch, thetas, design)
			if linalg.AllFinite(sds[:count]) && linalg.AllFinite(means[:count]) {
				continue // otherwise the slow way names the fault
			}
		}
		for j := range count {
			if err := p.moments(row(thetas, j, p.params), design); err != nil {
				return err
			}
			for k, mean := range p.mean {
				means[k*blockColumns+j], sds[k*blockColumns+j] = mean, p.sd[k]
			}
		}
	}
	return nil
}

func (p *pool) coordinate(k, i int) float64 { return p.outcome(k/p.OutcomeDim, i)[k%p.OutcomeDim] }

// outcomePowers returns y², y for each centered coordinate and then 1, for each row.
func (p *pool) outcomePowers(count int) linalg.Matrix[float64] {
	g := &p.gaussian
	powers := linalg.RowMajor(p.rows, 2*count+1, g.powers)
	for k := range count {
		var center, reach float64
		for i := range p.rows {
			powers.Data[i*powers.Cols+2*k] = p.coordinate(k, i)
			center += powers.Data[i*powers.Cols+2*k] / float64(p.rows)
		}
		for i := range p.rows {
			pair := powers.Data[i*powers.Cols+2*k:]
			y := min(max(pair[0]-center, -1e150), 1e150) // beyond that every column is unsafe, and 0·Inf would spoil it
			pair[0], pair[1], reach = y*y, y, max(reach, math.Abs(y))
		}
		g.centers[k], g.reaches[k] = center, reach
	}
	for i := range p.rows {
		powers.Row(i)[2*count] = 1
	}
	return powers
}

// addColumn adds one theta's log-likelihoods by direct differences.
func (p *pool) addColumn(block linalg.Matrix[float64], j, count int) {
	for k := range count {
		mean, sd := p.gaussian.means[k*blockColumns+j], p.gaussian.sds[k*blockColumns+j]
		logScale := math.Log(sd) + logRoot2Pi
		for i := range p.rows {
			z := (p.coordinate(k, i) - mean) / sd
			block.Data[i*block.RowStride+j] -= z*z/2 + logScale
		}
	}
}
