package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestVectors(t *testing.T) { onEveryPath(t, testVectors[float32], testVectors[float64]) }

func testVectors[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for n := range 200 {
		x, _ := fenced[T](rng, n)
		y, _ := fenced[T](rng, n)
		var dot, sum, mass float64
		largest := math.Inf(-1)
		for i := range x {
			v := float64(x[i])
			dot, sum, mass, largest = dot+v*float64(y[i]), sum+v, mass+math.Exp(v), max(largest, v)
		}
		tolerance := 4 * float64(n) * epsilon[T]()
		for name, pair := range map[string][2]float64{
			"Dot": {float64(Dot(x, y)), dot}, "Sum": {float64(Sum(x)), sum},
			"Max": {float64(Max(x)), largest}, "LogSumExp": {float64(LogSumExp(x)), math.Log(mass)},
		} {
			if !near(pair[0], pair[1], tolerance) {
				t.Errorf("%s of %d = %v, want %v", name, n, pair[0], pair[1])
			}
		}
		elementwise := func(name string, run func(dst []T), want func(x, y float64) float64) {
			dst, intact := fenced[T](rng, n)
			copy(dst, y)
			run(dst)
			for i, got := range dst {
				if w := want(float64(x[i]), float64(y[i])); !near(got, w, 8*epsilon[T]()*max(1, math.Abs(w))) {
					t.Fatalf("%s of %d: [%d] = %v, want %v", name, n, i, got, w)
				}
			}
			if !intact() {
				t.Fatalf("%s of %d wrote out of bounds", name, n)
			}
		}
		elementwise("Axpy", func(dst []T) { Axpy(0.75, x, dst) }, func(x, y float64) float64 { return 0.75*x + y })
		elementwise("Scale", func(dst []T) { Scale(dst, -3, x) }, func(x, _ float64) float64 { return -3 * x })
		elementwise("Mul", func(dst []T) { Mul(dst, x, dst) }, func(x, y float64) float64 { return x * y })
		elementwise("ExpSum", func(dst []T) {
			if got, want := ExpSum(dst, x, 0.5), mass*math.Exp(-0.5); !near(got, want, want*tolerance) {
				t.Errorf("ExpSum of %d = %v, want %v", n, got, want)
			}
		}, func(x, _ float64) float64 { return math.Exp(x - 0.5) })
	}
}

func TestNonNumbers(t *testing.T) { onEveryPath(t, testNonNumbers[float32], testNonNumbers[float64]) }

func testNonNumbers[T Float](t *testing.T) {
	inf := math.Inf(1)
	for _, n := range []int{1, 7, 16, 85} {
		for i := range n {
			for _, c := range []struct{ rest, odd, max, lse float64 }{
				{-1, math.NaN(), math.NaN(), math.NaN()},
				{-inf, math.NaN(), math.NaN(), math.NaN()},
				{-inf, inf, inf, inf},
				{-inf, -inf, -inf, -inf},
				{-inf, -3, -3, -3},
			} {
				x := slices.Repeat([]T{T(c.rest)}, n)
				x[i] = T(c.odd)
				if !near(Max(x), c.max, 0) || !near(LogSumExp(x), c.lse, 0) || AllFinite(x) != (n == 1 && c.odd == -3) {
					t.Fatalf("%v: Max %v, LogSumExp %v, AllFinite %v", x, Max(x), LogSumExp(x), AllFinite(x))
				}
			}
		}
	}
}

func TestExp(t *testing.T) { onEveryPath(t, testExp[float32], testExp[float64]) }

func testExp[T Float](t *testing.T) {
	floor, ceiling := -86.0, 88.72
	if sizeOf[T]() == 8 {
		floor, ceiling = -707, 709.4 // beyond this, math.Exp itself overflows early on amd64
	}
	rng := rand.New(rand.NewPCG(2, 2))
	x := []T{T(floor), T(ceiling)}
	for range 50_000 {
		x = append(x, T(floor+rng.Float64()*(ceiling-floor)), T(rng.NormFloat64()))
	}
	y := make([]T, len(x))
	Exp(y, x)
	for i := range x {
		if want := math.Exp(float64(x[i])); !near(y[i], want, 2*epsilon[T]()*want) {
			t.Fatalf("exp(%v) = %v, want %v", x[i], y[i], want)
		}
	}
	inf := math.Inf(1)
	for _, c := range [][2]float64{{0, 1}, {-inf, 0}, {-1e30, 0}, {floor - 0.01, 0}, {ceiling + 0.5, inf}, {1e30, inf}, {inf, inf}, {math.NaN(), math.NaN()}} {
		if Exp(y[:1], []T{T(c[0])}); !near(y[0], c[1], 0) {
			t.Errorf("exp(%v) = %v, want %v", c[0], y[0], c[1])
		}
	}
}

func TestSoftmaxColumns(t *testing.T) { onEveryPath(t, testSoftmax[float32], testSoftmax[float64]) }

func testSoftmax[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for rows := 1; rows < 12; rows++ {
		cols := Lanes[T]() * (1 + rows%3)
		stride, totalRows := cols+3, 13-rows
		var got, want [4][]T // scores, totals, peaks, masses
		for i, n := range []int{rows * stride, totalRows * stride, cols, cols} {
			got[i], _ = fenced[T](rng, n)
		}
		got[0][0], got[0][1] = T(math.Inf(-1)), T(math.NaN())
		for i := range got {
			want[i] = slices.Clone(got[i])
		}
		SoftmaxColumns(Matrix[T]{rows, cols, stride, 1, got[0]}, Matrix[T]{totalRows, cols, stride, 1, got[1]}, got[2], got[3])
		softmaxPlain(want[0], rows, want[1], totalRows, stride, want[2], want[3])
		for i := range got {
			for j := range got[i] {
				if !near(got[i][j], float64(want[i][j]), 32*epsilon[T]()) {
					t.Fatalf("%d rows: output %d [%d] = %v, want %v", rows, i, j, got[i][j], want[i][j])
				}
			}
		}
	}
}
