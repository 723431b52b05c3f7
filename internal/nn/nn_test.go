package nn

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/testenv"
)

func normals[T linalg.Float](rng *rand.Rand, rows, cols int) linalg.Matrix[T] {
	m := linalg.RowMajor(rows, cols, make([]T, rows*cols))
	for i := range m.Data {
		m.Data[i] = T(rng.NormFloat64())
	}
	return m
}

func TestForwardByHand(t *testing.T) {
	net := View([]float64{1, -1, 2, 0.5, 0, -1, 3, 4, 0.25}, ReLU, 2, 2, 1)
	got := net.NewTape(1).Forward(linalg.RowMajor(2, 2, []float64{1, 1, -4, 0})).Data
	if want := []float64{9.25, 12.25}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBackwardMatchesDifferences(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, activation := range []Activation{SiLU, ReLU} {
		for _, sizes := range [][]int{{3, 2}, {1, 1, 1}, {5, 19, 7, 9, 3}} {
			net := NewMLP[float64](activation, sizes...)
			tapes := net.NewTapes(2, 1)
			for _, rows := range []int{31, 1} {
				net.InitUniform(rng)
				x, weights := normals[float64](rng, rows, net.Inputs()), normals[float64](rng, rows, net.Outputs())
				gradient, dIn := make([]float64, len(net.Params)), normals[float64](rng, rows, x.Cols)
				tapes[0].Forward(x)
				loss := func() float64 { return linalg.Dot(tapes[1].Forward(x).Data, weights.Data) }
				loss()
				tapes[0].Backward(weights, gradient, dIn)
				for _, pair := range [][2][]float64{{net.Params, gradient}, {x.Data, dIn.Data}} {
					for i, old := range pair[0] {
						const step = 1e-6
						pair[0][i] = old + step
						above := loss()
						pair[0][i] = old - step
						want := (above - loss()) / (2 * step)
						if pair[0][i] = old; math.Abs(pair[1][i]-want) > 1e-7 {
							t.Fatalf("activation %d, sizes %v: derivative %d is %v, want %v", activation, sizes, i, pair[1][i], want)
						}
					}
				}
			}
		}
	}
}

func TestAdamFollowsItsDefinition(t *testing.T) {
	adam := NewAdam[float64](1)
	adam.WeightDecay, adam.Clip = 0.1, 2
	params, want, mean, square := []float64{1}, 1.0, 0.0, 0.0
	for i, g := range []float64{0.5, -7, 0, 1.5} {
		if adam.Step(params, []float64{math.NaN()}, 0.01) || !adam.Step(params, []float64{g}, 0.01) {
			t.Fatal("only the finite gradient must be taken")
		}
		g = max(g, -2)
		mean, square = 0.9*mean+0.1*g, 0.999*square+0.001*g*g
		n := float64(i + 1)
		want -= 0.01 * (0.1*want + mean/(1-math.Pow(0.9, n))/(math.Sqrt(square/(1-math.Pow(0.999, n)))+1e-8))
		if math.Abs(params[0]-want) > 1e-14 {
			t.Fatalf("step %d gives %v, want %v", i, params[0], want)
		}
	}
}

func TestSchedule(t *testing.T) {
	s := Schedule{Peak: 2, Warmup: 10, Steps: 110, Floor: 0.1}
	for step, want := range map[int]float64{0: 0.2, 9: 2, 10: 2, 60: 1.1, 110: 0.2, 500: 0.2} {
		if got := s.Rate(step); math.Abs(got-want) > 1e-12 {
			t.Errorf("Rate(%d) = %v, want %v", step, got, want)
		}
	}
}

func TestTrainingFitsACurveWithoutAllocating(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	net := NewMLP[float32](SiLU, 1, 32, 32, 1)
	net.InitHe(rng)
	x, tape, adam := normals[float32](rng, 64, 1), net.NewTape(64), NewAdam[float32](len(net.Params))
	gradient, schedule := make([]float32, len(net.Params)), Schedule{Peak: 0.02, Warmup: 10, Steps: 600}
	var loss float32
	step := func() {
		out := tape.Forward(x)
		for i, v := range x.Data {
			out.Data[i] -= float32(math.Sin(2 * float64(v)))
		}
		loss = linalg.Dot(out.Data, out.Data) / 64
		clear(gradient)
		tape.Backward(out, gradient, linalg.Matrix[float32]{})
		adam.Step(net.Params, gradient, schedule.Rate(int(adam.Steps())))
	}
	for range schedule.Steps {
		step()
	}
	if !(loss < 1e-3) {
		t.Errorf("the squared error is %v", loss)
	}
	testenv.NoAllocs(t, step)
}

func stored(net *MLP[float32], adam *Adam[float32]) []byte {
	w := codec.NewWriter("nn.Test", 1)
	net.Write(w)
	adam.Write(w)
	return w.Finish()
}

func TestStore(t *testing.T) {
	net := NewMLP[float32](ReLU, 2, 3, 1)
	net.InitHe(rand.New(rand.NewPCG(5, 6)))
	adam := NewAdam[float32](len(net.Params))
	adam.Step(net.Params, slices.Clone(net.Params), 0.1)
	data := stored(net, adam)
	r := codec.NewReader(data, "nn.Test", 1)
	if again := stored(ReadMLP[float32](r), ReadAdam[float32](r, len(net.Params))); r.Close() != nil || !slices.Equal(again, data) {
		t.Errorf("a round trip changed the state: %v", r.Err())
	}
	for name, spoil := range map[string]func(*MLP[float32], *Adam[float32]){
		"activation": func(m *MLP[float32], _ *Adam[float32]) { m.activation = 9 },
		"widths":     func(m *MLP[float32], _ *Adam[float32]) { m.sizes[1] = math.MaxInt },
		"no layers":  func(m *MLP[float32], _ *Adam[float32]) { m.sizes = nil },
		"NaN":        func(m *MLP[float32], _ *Adam[float32]) { m.Params[0] = float32(math.NaN()) },
		"beta":       func(_ *MLP[float32], a *Adam[float32]) { a.Beta2 = 1 },
		"moment":     func(_ *MLP[float32], a *Adam[float32]) { a.square[0] = -1 },
	} {
		m, a := net.Clone(), NewAdam[float32](len(net.Params))
		spoil(m, a)
		r := codec.NewReader(stored(m, a), "nn.Test", 1)
		ReadMLP[float32](r)
		if ReadAdam[float32](r, len(net.Params)) != nil || !errors.Is(r.Err(), quoin.ErrCorrupt) {
			t.Errorf("%s: got %v, want ErrCorrupt", name, r.Err())
		}
	}
}

func BenchmarkStep(b *testing.B) {
	rng := rand.New(rand.NewPCG(7, 8))
	net := NewMLP[float32](SiLU, 64, 128, 128, 64)
	net.InitUniform(rng)
	x, tape, adam := normals[float32](rng, 128, 64), net.NewTape(128), NewAdam[float32](len(net.Params))
	gradient := make([]float32, len(net.Params))
	for b.Loop() {
		clear(gradient)
		tape.Backward(tape.Forward(x), gradient, linalg.Matrix[float32]{})
		adam.Step(net.Params, gradient, 1e-6)
	}
}
