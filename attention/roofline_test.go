package attention

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

var devices = map[string]Hardware{
	"a40":  {FLOPs: 150e12, Bandwidth: 696e9, LinkBandwidth: 32e9},
	"a100": {FLOPs: 312e12, Bandwidth: 2039e9, LinkBandwidth: 300e9},
	"h100": {FLOPs: 1000e12, Bandwidth: 3350e9, LinkBandwidth: 450e9},
}

func ofKind(operators []Operator, kind string) Operator {
	return operators[slices.IndexFunc(operators, func(op Operator) bool { return op.Kind == kind })]
}

func TestOperatorsAgreeWithAccounting(t *testing.T) {
	for _, virtual := range []bool{false, true} {
		model := Model{Width: 64, Layers: 3, Heads: 8, KVHeads: 2, HeadWidth: 16, ValueWidth: 12, Hidden: 100, Virtual: virtual}
		prefill, _, err := Design{Model: model, Hardware: devices["a40"], Prompt: 50}.Operators()
		ok(t, err)
		var flops float64
		for _, op := range prefill {
			flops += op.runs() * op.FLOPs
		}
		about(t, "FLOPs", flops, float64(must(model.Account(50)).PrefillFLOPs), 1e-14)
	}
}

func TestOperatorsOfASplitWindowedModel(t *testing.T) {
	design := Design{
		Model:    Model{Width: 64, Layers: 3, Heads: 8, KVHeads: 2, HeadWidth: 16, Hidden: 128, Vocabulary: 1000, CacheBits: 8},
		Hardware: devices["a100"], Batch: 2, Prompt: 4, Context: 100, Window: 3, TensorParallel: 4,
	}
	prefill, decode, err := design.Operators()
	ok(t, err)
	for _, want := range []Operator{
		{"qkv", 2 * 2 * 64 * 64, 2 * (2*64 + 64*64 + 2*64), 0, 3}, // 2 query heads and 1 repeated KV head
		{"attention", 2 * 2 * 2 * 32 * 3, 2*32*2*2 + 32*2*3, 0, 3},
		{"all-reduce", 0, 0, 1.5 * 2 * 2 * 64, 6},
		{"head", 2 * 2 * 64 * 250, 2 * (2*64 + 64*250 + 2*250), 0, 1},
	} {
		if got := ofKind(decode, want.Kind); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	about(t, "prefill attention", ofKind(prefill, "attention").FLOPs, 2*2*2*32*(1+2+3+3), 1e-15)

	design.Hardware.Capacity = 3*2*(64*64+32*64+64*64+32*64) + 2*64*250 + 3*32*2*3
	_, _, err = design.Operators()
	ok(t, err)
	design.Hardware.Capacity--
	_, _, err = design.Operators()
	fails(t, err, quoin.ErrInfeasible, "Capacity")
}

func TestForecastByHand(t *testing.T) {
	var r Roofline
	unit := Hardware{FLOPs: 1, Bandwidth: 1, LinkBandwidth: 1}
	f := must(r.Predict(unit, Operator{FLOPs: 2.8, Bytes: 2.1, Count: 2}, Operator{Bytes: 0.7, LinkBytes: 1.4}))
	near(t, "forecast", []float64{f.Seconds, f.Ideal, f.Compute, f.Memory, f.Link, f.DoubleCompute, f.DoubleMemory, f.DoubleLink},
		[]float64{10, 7, 0.8, 0, 0.2, 10. / 8, 1, 10. / 9}, 1e-5)
	about(t, "overhead", f.Overhead*f.Seconds, 15e-6, 1e-12)

	op := Operator{Kind: "mine", FLOPs: 1}
	ok(t, r.ObserveResources(unit, op, 2, 0, 0))
	ok(t, r.ObserveResources(unit, op, 4, 0, 0))
	about(t, "after two updates", must(r.Predict(unit, op)).Seconds, 1/(0.7*0.5+0.3*0.25), 1e-5)
}

func TestObserveRecoversEfficiencies(t *testing.T) {
	var r Roofline
	rng, hardware := seeded(1), devices["a100"]
	draw := func() (Operator, float64) {
		op := Operator{FLOPs: math.Pow(10, 8+4*rng.Float64()), Bytes: math.Pow(10, 6+4*rng.Float64())}
		return op, 20e-6 + max(op.FLOPs/(0.4*hardware.FLOPs), op.Bytes/(0.95*hardware.Bandwidth))
	}
	for range 60 {
		op, seconds := draw()
		ok(t, r.Observe(hardware, op, seconds))
	}
	for range 5 {
		op, seconds := draw()
		about(t, "seconds", must(r.Predict(hardware, op)).Seconds, seconds, 0.005)
	}
}

func TestFailedSearchLearnsNothing(t *testing.T) {
	var r Roofline
	candidates := slices.Repeat([]Candidate{{Hardware: devices["a40"], Operators: []Operator{{FLOPs: 1e9}}}}, 5)
	broken := errors.New("no device")
	_, err := r.Search(t.Context(), candidates, func(_ context.Context, i int) ([]float64, error) {
		if i == 2 {
			return nil, broken
		}
		return []float64{1}, nil
	})
	if !errors.Is(err, broken) || len(r.kinds) > 0 {
		t.Errorf("got %v, having learned %v", err, r.kinds)
	}
}

// A timing is one row of the GPU measurements.
type timing struct {
	Candidate
	device, model   string
	tokens, devices float64
	seconds         []float64
}

func gpuTimings(t *testing.T) (timings []timing) {
	records := must(csv.NewReader(bytes.NewReader(testenv.Read(t, testenv.Data(t, "attention-variants", "gpu_operator_times.csv")))).ReadAll())
	for _, record := range records[1:] {
		number := func(name string) float64 { return must(strconv.ParseFloat(record[slices.Index(records[0], name)], 64)) }
		row := timing{device: record[0], model: record[1], tokens: number("tokens"), devices: number("tp")}
		row.Hardware = devices[row.device]
		model := Model{Width: int(number("hidden")), Hidden: int(number("ffn")), Heads: int(number("heads")), KVHeads: int(number("kv_heads"))}
		model.HeadWidth = model.Width / model.Heads
		prefill, _, err := Design{Model: model, Hardware: row.Hardware, Prompt: int64(row.tokens), TensorParallel: int(row.devices)}.Operators()
		ok(t, err)
		for _, kind := range [][2]string{{"qkv", "qkv_ms"}, {"out", "out_ms"}, {"up", "up_ms"}, {"activation", "act_ms"}, {"down", "down_ms"}} {
			row.Operators, row.seconds = append(row.Operators, ofKind(prefill, kind[0])), append(row.seconds, number(kind[1])/1000)
		}
		timings = append(timings, row)
	}
	return timings
}

func TestRooflineOnGPUTimings(t *testing.T) {
	skipIfShort(t)
	all := gpuTimings(t)
	for device, plainWant := range map[string]float64{"a40": 0.282, "a100": 0.323, "h100": 0.317} {
		train := slices.DeleteFunc(slices.Clone(all), func(row timing) bool { return row.device != device || row.model != "Llama-2-7b-hf" })
		test := slices.DeleteFunc(slices.Clone(all), func(row timing) bool { return row.device != device || row.model == "Llama-2-7b-hf" })
		errorAfter := func(rows []timing) (fitted, plain float64) {
			var r Roofline
			for _, row := range rows {
				for i, op := range row.Operators {
					ok(t, r.Observe(row.Hardware, op, row.seconds[i]))
				}
			}
			for _, row := range test {
				f, measured := must(r.Predict(row.Hardware, row.Operators...)), floats.Sum(row.seconds)
				if f.Ideal > measured {
					t.Fatalf("the plain roofline, %v, is above the measured %v", f.Ideal, measured)
				}
				fitted, plain = fitted+math.Abs(f.Seconds/measured-1), plain+1-f.Ideal/measured
			}
			return fitted / float64(len(test)), plain / float64(len(test))
		}
		fitted, plain := errorAfter(train)
		within(t, device+" plain", plain, plainWant-0.001, plainWant+0.001)
		within(t, device+" on all rows", fitted, 0, 0.08)
		rng, draws := seeded(2), make([]float64, 10)
		for i := range draws {
			draws[i], _ = errorAfter(pick(train, rng.Perm(len(train))[:8]))
		}
		slices.Sort(draws)
		within(t, device+" on 8 rows", (draws[4]+draws[5])/2, 0, 0.12)
	}
}

func TestSearchOnGPUTimings(t *testing.T) {
	groups := map[[2]string][]timing{}
	for _, row := range gpuTimings(t) {
		groups[[2]string{row.device, row.model}] = append(groups[[2]string{row.device, row.model}], row)
	}
	var calls, gaps []float64
	for _, rows := range groups {
		var totals []float64
		for _, row := range rows {
			totals = append(totals, floats.Sum(row.seconds))
		}
		for _, quantile := range []float64{0.25, 0.5} {
			limit, optimum := stat.Quantile(quantile, stat.LinInterp, slices.Sorted(slices.Values(totals)), nil), math.Inf(1)
			var candidates []Candidate
			for i, row := range rows {
				row.Objective = func(s float64) float64 { return s * row.devices / row.tokens * math.Pow(max(1, s/limit), 4) }
				candidates, optimum = append(candidates, row.Candidate), min(optimum, row.Objective(totals[i]))
			}
			result := must(new(Roofline).Search(t.Context(), candidates, func(_ context.Context, i int) ([]float64, error) { return rows[i].seconds, nil }))
			calls, gaps = append(calls, float64(result.Calls)), append(gaps, candidates[result.Best].Objective(totals[result.Best])/optimum-1)
		}
	}
	within(t, "searches", float64(len(calls)), 30, 30)
	within(t, "the worst gap", floats.Max(gaps), 0, 0.02)
	within(t, "mean calls", stat.Mean(calls, nil), 3, 8)
}
