package transport

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

const (
	maxDrift  = 30     // in units of ε, before the kernel is rebuilt
	faintSum  = 1e-250 // a column sum below this may have lost terms to underflow
	maxBlocks = 32     // of rows, each with column sums of its own
)

// An iteration is Sinkhorn's method on points that all have mass and a partner.
//
// Its state is the targets' potentials g. A sweep reads the kernel once: a
// row's product with the scalings of g gives the source's potential, and the
// row, still in cache, is then added to the column sums. The kernel is
//
//	K[i,j] = b[j]·exp((anchor[j] − C[i,j])/ε − peak[i]),
//
// with 1 as the largest entry of each row, so no row can overflow or vanish.
// It is kept while g stays near the anchor, if the costs are in memory.
type iteration struct {
	problem *entropic
	in      *instance
	logMass bySide
	epsilon float64

	kernel        [][]float64 // nil if rows are recomputed in every sweep
	anchor, peaks []float64
	stale         bool
	levels        []float64 // anchor/ε + ln b
	scalings      []float64 // exp((g − anchor)/ε)
	buffers       [][]float64
	blocks        [][]float64

	// What the last sweep found. A ratio is ln(marginal / mass).
	potentials, ratios   bySide
	next                 []float64 // the plain update of g
	shortfalls           []float64 // the mass that it would add to each target
	dual, noise          float64   // the dual value, and its rounding
	mass, residual, unit float64   // unit is the mass that tolerances are shares of
	sweeps               int
}

func newIteration(problem *entropic, in *instance) *iteration {
	n, m := in.cost.dims()
	it := &iteration{
		problem: problem, in: in, peaks: make([]float64, n),
		anchor: make([]float64, m), levels: linalg.Aligned[float64](m), scalings: linalg.Aligned[float64](m),
		next: make([]float64, m), shortfalls: make([]float64, m),
		buffers: rowBuffers(2*workersFor(in.cost, problem.opts.Workers), max(m, in.cost.bufferLen())),
		// The blocks do not depend on the workers, so neither do the sums.
		blocks: rowBuffers(min(maxBlocks, 1+n/max(64, batchRows(in.cost))), m),
	}
	for s, mass := range in.mass {
		it.logMass[s], it.potentials[s], it.ratios[s] = logs(mass), make([]float64, len(mass)), make([]float64, len(mass))
	}
	if _, sparse := in.cost.(*sparseCosts); sparse || inMemory(in.cost) {
		it.kernel = make([][]float64, n)
	}
	return it
}

// setEpsilon starts a stage.
func (it *iteration) setEpsilon(epsilon float64) { it.epsilon, it.stale = epsilon, true }

// sweep updates the sources' potentials for those of the targets, measures the
// pair, and prepares the targets' next update.
func (it *iteration) sweep() error {
	g := it.potentials[targets]
	rebuild := it.stale || it.kernel == nil || floats.Distance(g, it.anchor, math.Inf(1)) > maxDrift*it.epsilon
	if it.stale = false; rebuild {
		copy(it.anchor, g)
		floats.AddScaledTo(it.levels, it.logMass[targets], 1/it.epsilon, g)
	}
	for j := range g {
		it.scalings[j] = (g[j] - it.anchor[j]) / it.epsilon
	}
	linalg.Exp(it.scalings, it.scalings)

	n, ctx := int64(it.in.size(sources)), it.problem.ctx
	err := parallel.For(ctx, len(it.buffers)/2, len(it.blocks), func(worker, block int) error {
		clear(it.blocks[block])
		count := int64(len(it.blocks))
		for i := int64(block) * n / count; i < int64(block+1)*n/count; i++ {
			if err := ctx.Err(); err != nil {
				return err
			}
			it.sweepRow(int(i), worker, rebuild, it.blocks[block])
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := it.sumColumns(); err != nil {
		return err
	}
	it.measure()
	return nil
}

// sweepRow updates one source, and adds its share of the total mass to sums.
func (it *iteration) sweepRow(i, worker int, rebuild bool, sums []float64) {
	var columns []int32
	var row []float64
	if sparse, ok := it.in.cost.(*sparseCosts); ok {
		columns, _ = sparse.row(nil, i)
	}
	if rebuild {
		row = it.buildRow(i, worker)
	} else {
		row = it.kernel[i]
	}
	var product float64
	if columns == nil {
		product = linalg.Dot(row, it.scalings)
	}
	for k, j := range columns {
		product += row[k] * it.scalings[j]
	}
	potential, ratio := it.update(sources, i, 0, math.Log(product)+it.peaks[i])
	it.potentials[sources][i], it.ratios[sources][i] = potential, ratio
	share := it.in.mass[sources][i] / it.in.total[sources] * math.Exp(ratio) / product
	if columns == nil {
		linalg.Axpy(share, row, sums)
	}
	for k, j := range columns {
		sums[j] += share * row[k]
	}
}

func (it *iteration) buildRow(i, worker int) []float64 {
	columns, values := it.in.cost.row(it.buffers[2*worker], i)
	row := exponents(it.buffers[2*worker+1], it.levels, columns, values, it.epsilon)
	it.peaks[i] = linalg.Max(row)
	dst := row
	if it.kernel != nil {
		if it.kernel[i] == nil {
			it.kernel[i] = make([]float64, len(row))
		}
		dst = it.kernel[i]
	}
	linalg.ExpSum(dst, row, it.peaks[i])
	return dst
}

// update returns a point's best potential and the ratio that it gives, from the
// ratio at some other potential.
func (it *iteration) update(s side, p int, potential, ratio float64) (best, newRatio float64) {
	matching := potential - it.epsilon*ratio // at which the marginal is the mass
	if relaxation := it.problem.relaxation[s]; relaxation < math.Inf(1) {
		return matching / (1 + it.epsilon/relaxation), -matching / (relaxation + it.epsilon)
	}
	if price := it.in.price[s][p]; price < matching {
		return price, ratio + (price-potential)/it.epsilon
	}
	return matching, 0
}

// sumColumns sets the targets' ratios.
func (it *iteration) sumColumns() error {
	sums, g, ratios := it.blocks[0], it.potentials[targets], it.ratios[targets]
	for _, block := range it.blocks[1:] {
		linalg.Axpy(1, block, sums)
	}
	reliable, logTotal := true, math.Log(it.in.total[sources])
	for j, sum := range sums {
		ratios[j] = math.Log(max(sum, faintSum)*it.scalings[j]) + logTotal - it.logMass[targets][j]
		// A faint sum does not matter at a target that would still take its price.
		rejected := it.in.price[targets][j] < g[j]-it.epsilon*ratios[j]
		reliable = reliable && sum <= 1/faintSum && (sum > faintSum || rejected)
	}
	if reliable {
		return nil
	}
	levels := floats.AddScaledTo(make([]float64, len(it.peaks)), it.logMass[sources], 1/it.epsilon, it.potentials[sources])
	exact, err := logSums(it.problem.ctx, it.in.cost, targets, levels, it.epsilon)
	if err == nil {
		floats.AddScaledTo(ratios, exact, 1/it.epsilon, g)
	}
	return err
}

// measure sets the next update, the residual and the dual value.
func (it *iteration) measure() {
	it.residual = 0
	for j, ratio := range it.ratios[targets] {
		var wanted float64
		it.next[j], wanted = it.update(targets, j, it.potentials[targets][j], ratio)
		it.shortfalls[j] = it.in.mass[targets][j] * (math.Exp(wanted) - math.Exp(ratio))
		it.residual += math.Abs(it.shortfalls[j])
	}
	it.evaluate(sources)
}

// finish takes the last update. A target that receives almost nothing has a
// small residual however far it is from its price, which the dual would miss.
func (it *iteration) finish() {
	g, ratios := it.potentials[targets], it.ratios[targets]
	for j := range g {
		g[j], ratios[j] = it.update(targets, j, g[j], ratios[j])
	}
	it.evaluate(targets)
}

// evaluate sets the mass and the dual value, from the side updated last.
func (it *iteration) evaluate(last side) {
	var mass, dual sum
	for p, ratio := range it.ratios[last] {
		mass.add(it.in.mass[last][p] * math.Exp(ratio))
	}
	it.noise = 0
	for s, potentials := range it.potentials {
		for p, value := range potentials {
			if relaxation := it.problem.relaxation[s]; relaxation < math.Inf(1) {
				value = -relaxation * math.Expm1(-value/relaxation)
			}
			dual.addProduct(it.in.mass[s][p], value)
			it.noise += 0x1p-50 * it.in.mass[s][p] * (math.Abs(value) + it.epsilon)
		}
	}
	it.mass = mass.value()
	it.dual = dual.value() - it.epsilon*it.mass
	it.unit = max(it.in.total[sources], it.in.total[targets], it.mass)
}

// exponents returns levels − costs/ε over a row, in buf.
func exponents(buf, levels []float64, columns []int32, values []float64, epsilon float64) []float64 {
	buf = buf[:len(values)]
	if columns == nil {
		copy(buf, levels)
	} else {
		gatherInto(buf, levels, columns)
	}
	linalg.Axpy(-1/epsilon, values, buf)
	return buf
}

// logSums returns ln Σ exp(level − cost/ε) over the partners of each point of a
// side. It is slow, but safe at any scale.
func logSums(ctx context.Context, c costs, s side, levels []float64, epsilon float64) ([]float64, error) {
	n, m := c.dims()
	count := [2]int{n, m}[s]
	peaks, sums := filled(count, -math.MaxFloat64), make([]float64, count)
	err := eachRow(ctx, c, 1, func(_, i int, columns []int32, values []float64) error {
		for k, value := range values {
			p, partner := i, pointAt(columns, k)
			if s == targets {
				p, partner = partner, p
			}
			if x := levels[partner] - value/epsilon; x > peaks[p] {
				peaks[p], sums[p] = x, sums[p]*math.Exp(peaks[p]-x)+1
			} else if x > peaks[p]-50 {
				sums[p] += math.Exp(x - peaks[p])
			}
		}
		return nil
	})
	floats.Add(peaks, logs(sums))
	return peaks, err
}
