package linalg

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quoin/quoin/internal/testenv"
)

// randomMatrix has NaN between its elements. Layout 0 has dense rows, 1 dense
// columns and 2 neither.
func randomMatrix[T Float](rng *rand.Rand, rows, cols, layout int) Matrix[T] {
	if layout == 1 {
		return randomMatrix[T](rng, cols, rows, 0).T()
	}
	step := 1 + layout/2
	m := Matrix[T]{rows, cols, step*cols + rng.IntN(3), step, nil}
	m.Data, _ = fenced[T](rng, rows*m.RowStride)
	for i := range m.Data {
		if j := i % m.RowStride; j%step != 0 || j >= step*cols {
			m.Data[i] = T(math.NaN())
		}
	}
	return m
}

// checkProduct compares what run leaves in c, gaps included, with three loops.
func checkProduct[T Float](t *testing.T, alpha T, a, b Matrix[T], beta T, c Matrix[T], run func()) {
	t.Helper()
	want := make([]float64, len(c.Data))
	linear := func(i, j int) int { return i*c.RowStride + j*c.ColStride }
	for i := range want {
		want[i] = math.NaN()
	}
	for i := range c.Rows {
		for j := range c.Cols {
			var sum float64
			for k := range a.Cols {
				sum += float64(a.At(i, k)) * float64(b.At(k, j))
			}
			want[linear(i, j)] = float64(alpha)*sum + float64(beta)*float64(c.At(i, j))
			if beta == 0 {
				c.Data[linear(i, j)] = T(math.NaN())
			}
		}
	}
	run()
	for i, got := range c.Data {
		if !near(got, want[i], 8*float64(a.Cols+1)*epsilon[T]()) {
			t.Fatalf("%d x %d x %d: element %d = %v, want %v", c.Rows, a.Cols, c.Cols, i, got, want[i])
		}
	}
}

func TestGemm(t *testing.T) { onEveryPath(t, testGemm[float32], testGemm[float64]) }

func testGemm[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	shapes := [][3]int{{0, 3, 4}, {3, 0, 4}, {3, 4, 0}, {1100, 9, 33}, {31, 530, 270}, {150, 260, 70}, {1, 300, 1}}
	for cols := 1; cols <= 130; cols++ {
		shapes = append(shapes, [3]int{1 + rng.IntN(30), 1 + rng.IntN(20), cols})
	}
	for _, s := range shapes {
		for _, beta := range []T{0, -0.5} {
			a, b := randomMatrix[T](rng, s[0], s[1], rng.IntN(3)), randomMatrix[T](rng, s[1], s[2], rng.IntN(3))
			c := randomMatrix[T](rng, s[0], s[2], rng.IntN(2))
			checkProduct(t, 1.5, a, b, beta, c, func() { Gemm(1.5, a, b, beta, c, 0) })
		}
	}
}

func TestGemvAndDots(t *testing.T) { onEveryPath(t, testGemv[float32], testGemv[float64]) }

func testGemv[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	for depth := 1; depth < 70; depth++ {
		rows, few := 1+rng.IntN(90), 1+depth%9
		a, x, dst := randomMatrix[T](rng, rows, depth, 0), randomMatrix[T](rng, few, depth, 0), randomMatrix[T](rng, few, rows, 0)
		checkProduct(t, 1, x, a.T(), 0, dst, func() { Dots(dst, x, a) })
		for layout := range 2 {
			a, y := randomMatrix[T](rng, rows, depth, layout), randomMatrix[T](rng, 1, rows, 0)
			checkProduct(t, 1, x.RowRange(0, 1), a.T(), 0, y, func() { Gemv(y.Row(0), a, x.Row(0)) })
		}
	}
	// The start of a long dense matrix is prefetched, and taken in short runs.
	for _, depth := range []int{3, 128, 1100} {
		stream, _ := fenced[T](rng, 1<<17)
		a, x, dst := Matrix[T]{103, depth, depth, 1, stream}, randomMatrix[T](rng, 7, depth, 0), randomMatrix[T](rng, 7, 103, 0)
		if !a.leadsStream() {
			t.Fatal("the matrix is too short to be a stream")
		}
		checkProduct(t, 1, x, a.T(), 0, dst, func() { Dots(dst, x, a) })
	}
}

func TestGemmIgnoresWorkers(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	a, b := randomMatrix[float32](rng, 201, 300, 1), randomMatrix[float32](rng, 300, 333, 0)
	one, many := make([]float32, 201*333), make([]float32, 201*333)
	Gemm(1, a, b, 0, RowMajor(201, 333, one), 1)
	Gemm(1, a, b, 0, RowMajor(201, 333, many), 8)
	if !slices.Equal(one, many) {
		t.Error("the product depends on the number of workers")
	}
}

func TestSmallProductsDoNotAllocate(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	a, b, c := randomMatrix[float32](rng, 128, 64, 0), randomMatrix[float32](rng, 64, 64, 0), randomMatrix[float32](rng, 128, 64, 0)
	testenv.NoAllocs(t, func() {
		Gemm(1, a, b, 0, c, 0)
		Gemm(1, a, b.T(), 0, c, 0)
		Gemv(c.Row(0), b, a.Row(0))
		Gemv(c.Row(0), b.T(), a.Row(0))
		LogSumExp(c.Row(0))
	})
}

func BenchmarkGemm(b *testing.B) {
	for _, s := range [][3]int{{128, 64, 64}, {1024, 1024, 1024}} {
		for _, form := range []string{"NN", "NT", "TN"} {
			b.Run(fmt.Sprint("float32/", s, form), func(b *testing.B) { benchmarkGemm[float32](b, s, form) })
			b.Run(fmt.Sprint("float64/", s, form), func(b *testing.B) { benchmarkGemm[float64](b, s, form) })
		}
	}
}

func benchmarkGemm[T Float](b *testing.B, s [3]int, form string) {
	operand := func(rows, cols int, letter byte) Matrix[T] {
		data, _ := fenced[T](rand.New(rand.NewPCG(8, 8)), rows*cols)
		if letter == 'T' {
			return RowMajor(cols, rows, slices.Clone(data)).T()
		}
		return RowMajor(rows, cols, slices.Clone(data))
	}
	x, y, z := operand(s[0], s[1], form[0]), operand(s[1], s[2], form[1]), operand(s[0], s[2], 'N')
	for b.Loop() {
		Gemm(1, x, y, 0, z, 0)
	}
	b.ReportMetric(2*float64(s[0])*float64(s[1])*float64(s[2])*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
}

func BenchmarkPeak(b *testing.B) {
	var operations float64
	for b.Loop() {
		operations += Spin[float32](100_000)
	}
	b.ReportMetric(operations/float64(b.Elapsed()), "GFLOP/s")
}
