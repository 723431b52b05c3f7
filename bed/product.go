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

// addByProduct needs setPowers first. If fresh, it overwrites the block.
func (p *pool) addByProduct(block linalg.Matrix[float64], fresh bool, thetas, designs []float64) error {
	if err := p.blockMoments(thetas, designs); err != nil {
		return err
	}
	g, count, keep := &p.gaussian, len(designs)/p.designDim*p.OutcomeDim, 1.0
	if fresh {
		keep = 0
	}
	coefficients := linalg.RowMajor(2*count+1, block.Cols, g.coefficients)
	constants, logSDs := coefficients.Row(2*count), g.scratch[:block.Cols]
	linalg.Fill(constants, -float64(count)*logRoot2Pi)
	var direct [blockColumns]bool // the columns that the product would spoil
	for k := range count {
		means, sds := g.means[k*blockColumns:][:block.Cols], g.sds[k*blockColumns:][:block.Cols]
		squares, slopes, center, reach := coefficients.Row(2*k), coefficients.Row(2*k+1), g.centers[k], g.reaches[k]
		linalg.Log(logSDs, sds)
		for j, sd := range sds {
			mean, precision := means[j]-center, 1/(sd*sd)
			if !(math.Abs(mean)+reach <= productReach*sd && sd > 1e-100 && sd < 1e100) {
				direct[j] = true
			}
			squares[j], slopes[j] = -precision/2, mean*precision
			constants[j] -= mean*mean*precision/2 + logSDs[j]
		}
	}
	for j := range block.Cols {
		for k := 0; direct[j] && k < coefficients.Rows; k++ {
			coefficients.Row(k)[j] = 0
		}
	}
	linalg.GemmInPlace(1, linalg.RowMajor(p.rows, 2*count+1, g.powers), coefficients, keep, block)
	for j := range block.Cols {
		if direct[j] {
			p.addColumn(block, j, count)
		}
	}
	return nil
}

func (p *pool) blockMoments(thetas, designs []float64) error {
	g, count := &p.gaussian, len(thetas)/p.params
	batched := p.builtin.batch != nil && p.builtin.functions == p.functions() && p.params == p.builtin.params && p.OutcomeDim == 1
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

// setPowers lists y², y for each centered coordinate and then 1, for each row.
func (p *pool) setPowers(count int) {
	g := &p.gaussian
	if len(g.centers) < count {
		*g = gaussianSpace{
			floats64(p.base.Rows * (2*count + 1)), floats64((2*count + 1) * blockColumns),
			floats64(count), floats64(count), floats64(count * blockColumns), floats64(count * blockColumns), floats64(5 * blockColumns),
		}
	}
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
