package attention

import (
	"context"
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/testenv"
)

// entryPoints wraps each call that takes tensors. dst has q's shape, as do k and v.
func entryPoints(progress func(quoin.Progress)) map[string]func(ctx context.Context, dst, q, k, v tensor) error {
	fit := func(probes tensor) *coresetOptions { return &coresetOptions{Probes: probes, Progress: progress} }
	coreset := viewPairs(gaussian[float64](seeded(1), 1, 2, 4), gaussian[float64](seeded(1), 1, 2, 4), nil, 0)
	return map[string]func(ctx context.Context, dst, q, k, v tensor) error{
		"Exact": func(ctx context.Context, dst, q, k, v tensor) error {
			return Exact(ctx, dst, q, k, v, &ExactOptions{Progress: progress})
		},
		"MiTA": func(ctx context.Context, dst, q, k, v tensor) error {
			return second(MiTA(ctx, dst, q, k, v, &mitaOptions{Landmarks: 3, Top: 2, Progress: progress}))
		},
		"Linear": func(ctx context.Context, dst, q, k, v tensor) error {
			return Linear(ctx, dst, HeadsFirst[float64](1, 4, 4, nil), q, k, v, &linearOptions{Normalize: true, Progress: progress})
		},
		"Compress": func(ctx context.Context, _, q, k, v tensor) error { return second(Compress(ctx, k, v, 3, fit(q))) },
		"CompressWithin": func(ctx context.Context, _, q, k, v tensor) error {
			return second(CompressWithin(ctx, k, v, 1, fit(q)))
		},
		"Certify":  func(ctx context.Context, _, q, k, v tensor) error { return second(coreset.Certify(ctx, k, v, fit(q))) },
		"Validate": func(ctx context.Context, _, q, k, v tensor) error { return second(coreset.Validate(ctx, q, k, v, nil)) },
		"WorstQuery": func(ctx context.Context, _, q, k, v tensor) error {
			_, _, err := coreset.WorstQuery(ctx, k, v, fit(q))
			return err
		},
		"Add": func(ctx context.Context, _, q, k, v tensor) error {
			s := &CoresetStream[float64]{Size: 2, Progress: progress}
			return errors.Join(s.Add(ctx, k, v), s.Add(ctx, q, v))
		},
		"ExactCache":      (&ExactCache[float64]{Progress: progress}).Step,
		"CompressedCache": (&CompressedCache[float64]{Budget: 2, Chunk: 1, Progress: progress}).Step,
		"HybridCache":     new(HybridCache[float64]).Step,
		"QuantizedCache":  (&QuantizedCache[float64]{Progress: progress}).Step,
		"Calibrate": func(ctx context.Context, _, q, k, v tensor) error {
			return (&HybridCache[float64]{Window: 1, Routed: new(1), Progress: progress}).Calibrate(ctx, []tensor{q}, []tensor{k}, []tensor{v})
		},
		"ChooseLayout": func(ctx context.Context, _, q, k, v tensor) error {
			return second((&QuantizedCache[float64]{Progress: progress}).ChooseLayout(ctx, q, k, v))
		},
		"Layer": func(ctx context.Context, dst, q, k, v tensor) error {
			layer := &Layer[float64]{Heads: 1, KVHeads: 1, Query: k.Slice(5, 9), Key: k.Slice(5, 9), Value: v.Slice(5, 9), Output: v.Slice(5, 9)}
			return layer.Forward(ctx, dst, q, &ExactOptions{Progress: progress})
		},
	}
}

func goodTensor() tensor { return gaussian[float64](seeded(1), 1, 9, 4) }

func badTensors() map[string]tensor {
	good := goodTensor()
	holding := func(x float64) tensor { return HeadsFirst(1, 9, 4, append(slices.Clone(good.Data[:35]), x)) }
	return map[string]tensor{
		"short data": HeadsFirst(1, 9, 4, good.Data[:35]), "negative": HeadsFirst[float64](1, -9, 4, nil),
		"huge": HeadsFirst[float64](math.MaxInt, math.MaxInt, 4, nil), "no width": HeadsFirst(1, 9, 0, good.Data),
		"overlapping rows": {1, 9, 4, 0, 1, good.Data}, "huge stride": {1, 9, 4, 0, math.MaxInt, good.Data},
		"sliced past the end": good.Slice(1, 10), "missing head": good.Head(1), "no tokens": HeadsFirst(1, 0, 3, good.Data),
		"NaN": holding(math.NaN()), "Inf": holding(math.Inf(1)),
	}
}

func isOurs(err error) bool {
	return slices.ContainsFunc([]error{quoin.ErrShape, quoin.ErrNotFinite, quoin.ErrOutOfRange, quoin.ErrTooLarge, quoin.ErrNotConverged},
		func(kind error) bool { return errors.Is(err, kind) })
}

func TestBadTensorsAreErrors(t *testing.T) {
	for name, call := range entryPoints(nil) {
		ok(t, call(t.Context(), goodTensor(), goodTensor(), goodTensor(), goodTensor()))
		if err := call(t.Context(), tensor{}, tensor{}, tensor{}, tensor{}); !errors.Is(err, quoin.ErrShape) && !errors.Is(err, quoin.ErrOutOfRange) {
			t.Errorf("%s of zero tensors gives %v", name, err)
		}
		for fault, bad := range badTensors() {
			for i := range 3 {
				in := [3]tensor{goodTensor(), goodTensor(), goodTensor()}
				if in[i] = bad; !isOurs(call(t.Context(), goodTensor(), in[0], in[1], in[2])) {
					t.Errorf("%s accepts input %d with %s", name, i, fault)
				}
			}
		}
	}
	for fault, bad := range badTensors() {
		lse, conv := make([]float64, 9), ShortConv[float64]{Weights: make([]float64, 16)}
		for i, err := range []error{Rotate(bad, 0, nil), Merge(goodTensor(), lse, bad, lse), second(Kurtosis(bad)), conv.Step(goodTensor(), bad, nil)} {
			if !isOurs(err) {
				t.Errorf("call %d accepts %s", i, fault)
			}
		}
	}
	x := goodTensor()
	fails(t, Exact(t.Context(), x, x, goodTensor(), goodTensor(), nil), quoin.ErrShape, "same memory")
}

func TestExtremeNumbersGiveNumbersOrErrors(t *testing.T) {
	gains := []float64{0, 1e-300, 1, 1e10, 1e160, 5e307}
	for name, call := range entryPoints(nil) {
		for i := range len(gains) * len(gains) * len(gains) {
			scaled := func(digit int) tensor {
				return mapped(goodTensor(), func(x float64, _ int) float64 { return x * gains[digit%len(gains)] })
			}
			if name == "WorstQuery" && i%7 != 0 {
				continue // slow
			}
			dst := goodTensor()
			if err := call(t.Context(), dst, scaled(i), scaled(i/6), scaled(i/36)); err != nil && !isOurs(err) || err == nil && !linalg.AllFinite(dst.Data) {
				t.Fatalf("%s, case %d: got %v and %v", name, i, dst.Data, err)
			}
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	ctx, x, nan := t.Context(), goodTensor(), math.NaN()
	exactly := func(o ExactOptions) error { return Exact(ctx, goodTensor(), x, x, x, &o) }
	compress := func(size int, o coresetOptions) error { return second(Compress(ctx, x, x, size, &o)) }
	mixture := func(o mitaOptions) error { return second(MiTA(ctx, goodTensor(), x, x, x, &o)) }
	step := func(c Cache[float64]) error { return c.Step(ctx, goodTensor(), x, x, x) }
	long := HeadsFirst[float64](1, 1<<15, 1, nil)
	for mention, err := range map[string]error{
		"Window is -1":          exactly(ExactOptions{Window: -1}),
		"Scale is NaN":          exactly(ExactOptions{Scale: &nan}),
		"LogWeights[1] is +Inf": exactly(ExactOptions{LogWeights: []float64{0, math.Inf(1)}}),
		"LSE has":               exactly(ExactOptions{LSE: []float64{0}}),
		"KeyPositions":          exactly(ExactOptions{KeyPositions: []int64{0}}),
		"RoPE turns 3":          Rotate(x, 0, &RoPE{Width: 3}),
		"RoPE.Base":             Rotate(x, 0, &RoPE{Base: -1}),
		"RoPE.Frequencies[0]":   Rotate(x, 0, &RoPE{Frequencies: []float64{nan}}),
		"size is 0":             compress(0, coresetOptions{}),
		"QueryNorm is -1":       compress(3, coresetOptions{QueryNorm: new(-1.0)}),
		"Protect lists 2":       compress(1, coresetOptions{Protect: []int{0, 1}}),
		"Protect[0] is 9":       compress(1, coresetOptions{Protect: []int{9}}),
		"Probes is empty":       compress(3, coresetOptions{Probes: x.Slice(0, 0)}),
		"LogWeights[0] is NaN":  compress(3, coresetOptions{LogWeights: slices.Repeat([]float64{nan}, 9)}),
		"positive weight":       compress(3, coresetOptions{LogWeights: slices.Repeat([]float64{math.Inf(-1)}, 9)}),
		"power of two":          compress(3, coresetOptions{Method: Halving}),
		"needs Probes":          compress(3, coresetOptions{Method: TopAttention}),
		"only in a":             compress(3, coresetOptions{Method: SinkRecent}),
		"keys × (size":          second(Compress(ctx, long, long, 3, &coresetOptions{Probes: long})),
		"tolerance is 0":        second(CompressWithin(ctx, x, x, 0, nil)),
		"Landmarks is -1":       mixture(mitaOptions{Landmarks: -1}),
		"Routes is 2":           mixture(mitaOptions{Routes: 2}),
		"Grid is [2 4]":         mixture(mitaOptions{Grid: [2]int{2, 4}, LandmarkGrid: [2]int{1, 1}}),
		"Budget is 0":           step(new(CompressedCache[float64])),
		"Method is herding":     step(&CompressedCache[float64]{Budget: 1, Method: Herding}),
		"KeyBits is 9":          step(&QuantizedCache[float64]{KeyBits: 9}),
		"heads × tokens":        step(&ExactCache[float64]{Capacity: math.MaxInt}),
		"heads × (slots":        step(&HybridCache[float64]{Window: maxCount, Routed: new(maxCount)}),
		"Calibration.Readout":   step(&HybridCache[float64]{Calibration: make([]Calibration, 1)}),
		"weights":               second(NewVirtualLayer[float32](Model{Width: maxCount, Heads: 2, HeadWidth: maxCount}, nil)),
		"kurtoses[0]":           second(PropagateKurtosis(mat.NewDense(1, 1, nil), []float64{1}, []float64{-3})),
		"f has":                 second(ResidualCumulants([]float64{1}, nil)),
		"seconds is 0":          new(Roofline).Observe(devices["a40"], Operator{}, 0),
		"Hardware.FLOPs":        second(new(Roofline).Predict(Hardware{}, Operator{})),
	} {
		if fails(t, err, err, mention); !isOurs(err) {
			t.Errorf("%s: got %v", mention, err)
		}
	}
}

// TestZeroValuesNeverPanic calls every method on nil and on a zero value, with zero arguments.
func TestZeroValuesNeverPanic(t *testing.T) {
	for _, pointer := range []reflect.Type{
		reflect.TypeFor[*tensor](), reflect.TypeFor[*Coreset[float32]](), reflect.TypeFor[*CoresetStream[float32]](),
		reflect.TypeFor[*ExactCache[float32]](), reflect.TypeFor[*CompressedCache[float32]](), reflect.TypeFor[*HybridCache[float32]](),
		reflect.TypeFor[*QuantizedCache[float32]](), reflect.TypeFor[*Layer[float32]](), reflect.TypeFor[*VirtualLayer[float32]](),
		reflect.TypeFor[*ShortConv[float32]](), reflect.TypeFor[*Moments](), reflect.TypeFor[*Roofline](), reflect.TypeFor[*Model](), reflect.TypeFor[*Design](),
	} {
		for method := range pointer.Methods() {
			receivers := []reflect.Value{reflect.New(pointer.Elem())}
			if _, byValue := pointer.Elem().MethodByName(method.Name); !byValue {
				receivers = append(receivers, reflect.Zero(pointer))
			}
			for _, receiver := range receivers {
				arguments := []reflect.Value{receiver}
				for _, in := range slices.Collect(method.Type.Ins())[1:] {
					if arguments = append(arguments, reflect.Zero(in)); in == reflect.TypeFor[context.Context]() {
						arguments[len(arguments)-1] = reflect.ValueOf(t.Context())
					}
				}
				call := method.Func.Call
				if method.Type.IsVariadic() {
					call = method.Func.CallSlice
				}
				if value := panicOf(func() { call(arguments) }); value != nil {
					t.Errorf("%v.%s panics: %v", pointer, method.Name, value)
				}
			}
		}
	}
}

func panicOf(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}

func TestCancellationAndCallbackPanics(t *testing.T) {
	before := runtime.NumGoroutine()
	for name, call := range entryPoints(func(quoin.Progress) { panic("mine") }) {
		if err := call(testenv.EndsAtEntry(), goodTensor(), goodTensor(), goodTensor(), goodTensor()); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gives %v when cancelled", name, err)
		}
		value := panicOf(func() { ok(t, call(t.Context(), goodTensor(), goodTensor(), goodTensor(), goodTensor())) })
		if silent := name == "Validate" || name == "HybridCache" || name == "Certify"; value != "mine" && !silent {
			t.Errorf("%s: the callback's panic became %v", name, value)
		}
	}
	for patience := 100; runtime.NumGoroutine() > before; patience-- {
		if time.Sleep(10 * time.Millisecond); patience == 0 {
			t.Fatalf("%d goroutines are left over", runtime.NumGoroutine()-before)
		}
	}
}
