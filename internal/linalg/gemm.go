package linalg

import (
	"sync"

	"github.com/quoin/quoin/internal/parallel"
)

// A product is cut into blocks of c, which workers take one at a time. Within
// a block, a slab of b is packed into panels that stay in the L2 cache while
// strips of a stream past them. Every element is summed in the same order
// however the blocks fall, so the number of workers cannot change a result.
const (
	blockRows  = 1032 // a multiple of stripRows
	blockBytes = 1024 // across a block
	slabDepth  = 256
	stripRows  = 24

	// Below this many multiplications, waking a worker costs more than it saves.
	parallelWork = 1 << 21
)

// Gemm sets c to alpha*a*b + beta*c. Pass a.T() or b.T() for a transpose. The
// rows or the columns of c must be dense, and c must not overlap a or b. If
// beta is 0, c is not read. Workers is as for [parallel.Workers].
func Gemm[T Float](alpha T, a, b Matrix[T], beta T, c Matrix[T], workers int) {
	requireProduct(a, b, c)
	if !c.denseRows() {
		a, b, c = b.T(), a.T(), c.T()
	}
	if a.Cols == 0 {
		b.ColStride = 1
		GemmInPlace(alpha, a, b, beta, c)
		return
	}
	if float64(c.Rows)*float64(c.Cols)*float64(a.Cols) < parallelWork {
		workers = 1
	}
	p := product[T]{alpha, beta, a, b, c, blockRows, blockBytes / sizeOf[T]()}
	if workers = parallel.Workers(workers, c.Rows*c.Cols); workers > 1 {
		p.runParallel(workers)
		return
	}
	for block := range p.blocks() {
		p.run(block)
	}
}

type product[T Float] struct {
	alpha, beta   T
	a, b, c       Matrix[T]
	height, width int // of a block
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (p *product[T]) blocks() int { return ceilDiv(p.c.Rows, p.height) * ceilDiv(p.c.Cols, p.width) }

// runParallel takes p by value, so that only this path moves it to the heap.
func (p product[T]) runParallel(workers int) {
	for p.blocks() < 2*workers && max(p.height, p.width) > 2*PanelWidth[T]() {
		if p.height = min(p.height, p.c.Rows); p.height > p.width {
			p.height = ceilDiv(p.height, 2*stripRows) * stripRows
			if p.height == stripRows {
				break
			}
		} else {
			p.width /= 2
		}
	}
	parallel.Do(workers, p.blocks(), func(_, block int) { p.run(block) })
}

func (p *product[T]) run(block int) {
	across := ceilDiv(p.c.Cols, p.width)
	top, left := block/across*p.height, block%across*p.width
	bottom, right := min(top+p.height, p.c.Rows), min(left+p.width, p.c.Cols)
	c, beta := p.c.Slice(top, bottom, left, right), p.beta
	for k := 0; k < p.a.Cols; k += slabDepth {
		end := min(k+slabDepth, p.a.Cols)
		multiplySlab(p.alpha, p.a.Slice(top, bottom, k, end), p.b.Slice(k, end, left, right), beta, c)
		beta = 1
	}
}

func multiplySlab[T Float](alpha T, a, b Matrix[T], beta T, c Matrix[T]) {
	const l1Bytes = 32 << 10
	fitsL1 := func(rows, stride int) bool { return rows*stride*sizeOf[T]() <= l1Bytes }
	if b.denseRows() && (c.Rows <= stripRows || fitsL1(b.Rows, b.RowStride) && fitsL1(a.Cols, a.ColStride)) {
		GemmInPlace(alpha, a, b, beta, c)
		return
	}
	pool := &packPools[sizeOf[T]()/8]
	s, _ := pool.Get().(*packSpace[T])
	if s == nil {
		s = &packSpace[T]{Aligned[T](slabDepth * blockBytes / sizeOf[T]()), Aligned[T](slabDepth * stripRows)}
	}
	defer pool.Put(s)

	width := PanelWidth[T]()
	panel := func(left int) Matrix[T] {
		return Matrix[T]{b.Rows, min(width, b.Cols-left), width, 1, s.panels[left*b.Rows:]}
	}
	for j := 0; j < b.Cols; j += width {
		Copy(panel(j), b.Slice(0, b.Rows, j, min(j+width, b.Cols)))
	}
	for i := 0; i < c.Rows; i += stripRows {
		strip := a.RowRange(i, min(i+stripRows, c.Rows))
		if !fitsL1(a.Cols, a.ColStride) {
			packed := RowMajor(strip.Cols, strip.Rows, s.strip)
			Copy(packed, strip.T())
			strip = packed.T()
		}
		for j := 0; j < b.Cols; j += width {
			GemmInPlace(alpha, strip, panel(j), beta, c.Slice(i, i+strip.Rows, j, min(j+width, b.Cols)))
		}
	}
}

type packSpace[T Float] struct{ panels, strip []T }

// packPools holds packSpaces of float32, then of float64.
var packPools [2]sync.Pool
