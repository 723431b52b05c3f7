package linalg

var panelKernel = newKernel(panelPlain[float32], panelPlain[float64])

// GemmInPlace sets c to alpha*a*b + beta*c, reading a and b where they lie. It
// is the inner loop of [Gemm], for callers who tile for the cache themselves.
// The rows of b and c must be dense. If beta is 0, c is not read.
func GemmInPlace[T Float](alpha T, a, b Matrix[T], beta T, c Matrix[T]) {
	requireProduct(a, b, c)
	require(b.denseRows() && c.denseRows())
	if c.Rows == 0 {
		return
	}
	if a.Cols == 0 {
		b.Data = c.Data // never read, but sliced
	}
	panel := pick[func(a []T, rowStride, colStride int, b []T, bStride int, c []T, cStride, rows, cols, depth, ahead int, alpha, beta T)](panelKernel)
	for j, width := 0, PanelWidth[T](); j < c.Cols; j += width {
		var ahead int
		if b.leadsStream() {
			ahead = (b.Cols+j)*b.Rows - j // the panels share out the block after b
		}
		panel(a.Data, a.RowStride, a.ColStride, b.Data[j:], b.RowStride, c.Data[j:], c.RowStride,
			c.Rows, min(width, c.Cols-j), a.Cols, ahead, alpha, beta)
	}
}

func requireProduct[T Float](a, b, c Matrix[T]) {
	require(a.Rows == c.Rows && a.Cols == b.Rows && b.Cols == c.Cols && a.inBounds() && b.inBounds() && c.inBounds())
}

// panelPlain multiplies into at most PanelWidth columns of c. It keeps a tile
// of 2 by 4 in registers, and repeats the last row or column to fill the tile.
func panelPlain[T Float](a []T, rowStride, colStride int, b []T, bStride int, c []T, cStride, rows, cols, depth, _ int, alpha, beta T) {
	for i := 0; i < rows; i += 2 {
		top, bottom := i*rowStride, min(i+1, rows-1)*rowStride
		for j := 0; j < cols; j += 4 {
			j1, j2, j3 := min(j+1, cols-1), min(j+2, cols-1), min(j+3, cols-1)
			var s0, s1, s2, s3, t0, t1, t2, t3 T
			for k := range depth {
				x, y, row := a[top+k*colStride], a[bottom+k*colStride], b[k*bStride:]
				b3, b2, b1, b0 := row[j3], row[j2], row[j1], row[j]
				s0, s1, s2, s3 = s0+x*b0, s1+x*b1, s2+x*b2, s3+x*b3
				t0, t1, t2, t3 = t0+y*b0, t1+y*b1, t2+y*b2, t3+y*b3
			}
			tile := [2][4]T{{s0, s1, s2, s3}, {t0, t1, t2, t3}}
			for r := range min(2, rows-i) {
				out := c[(i+r)*cStride+j:][:min(4, cols-j)]
				for col := range out {
					if beta == 0 {
						out[col] = alpha * tile[r][col]
					} else {
						out[col] = alpha*tile[r][col] + beta*out[col]
					}
				}
			}
		}
	}
}
