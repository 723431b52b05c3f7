package attention

import (
	"slices"
	"testing"

	"github.com/quoin/quoin"
)

func TestHybridReference(t *testing.T) {
	for _, c := range cases[struct {
		Name, Rule            string
		Sinks, Window, Routed int
		Alpha, Beta           float64
		Theta                 [5]float64
		W, Q, K, V, Out       rows
		Evicted               []int64
	}](t, "linear_hybrid.json") {
		cache := &HybridCache[float64]{Sinks: &c.Sinks, Window: c.Window, Routed: &c.Routed, Calibration: []Calibration{{c.Alpha, c.Beta, c.Theta, stack(c.W).Data}}}
		if c.Rule == "accumulate" {
			cache.Rule = Accumulate
		}
		near(t, c.Name, decode(t, cache, stack(c.Q), stack(c.K), stack(c.V), 1).Data, stack(c.Out).Data, 1e-9)
		within(t, "mean share", cache.MeanShare().Value, 0.01, 0.99)

		slots := newHybridState[float64](cache.state.shape, cache.counts())
		for i, want := range c.Evicted {
			if got, _ := slots.stepSlots(0, make([]float64, 3), c.Q[i], c.K[i], c.V[i], 0.5); got != want {
				t.Fatalf("%s: step %d evicts %d, want %d", c.Name, i, got, want)
			}
			slots.seen++
		}
	}
}

func TestHybridIsExactUntilItsSlotsFill(t *testing.T) {
	q, k, v := sequenceOf[float64](64)
	cache := new(HybridCache[float64])
	near(t, "output", decode(t, cache, q, k, v, 5).Data, exact(q, k, v, &ExactOptions{Causal: true}).Data, 1e-12)
	if cache.MeanShare().Defined {
		t.Errorf("the share is %v before any eviction", cache.MeanShare())
	}
}

func TestHybridHeadsAreIndependentInFixedMemory(t *testing.T) {
	q, k, v := sequenceOf[float64](100)
	grouped := everyCache[float64]()["hybrid"][0].(*HybridCache[float64])
	alone := grouped.Clone()
	alone.Calibration = alone.Calibration[:1]
	out := decode(t, grouped, q, k, v, 1)
	near(t, "the last head", decode(t, alone, q.Head(3), k.Head(1), v.Head(1), 1).Data, flat(out.Head(3)), 0)

	bytes, clone := grouped.Bytes(), grouped.Clone()
	near(t, "a clone", decode(t, clone, q, k, v, 1).Data, decode(t, grouped, q, k, v, 1).Data, 0)
	if grouped.Bytes() != bytes {
		t.Errorf("Bytes grew from %d to %d", bytes, grouped.Bytes())
	}
}

func TestCalibrationHelpsOnNewSequences(t *testing.T) {
	rng := seeded(1)
	draw := func() (q, k, v tensor) {
		q, k = gaussian[float64](rng, 2, 300, 4), gaussian[float64](rng, 1, 300, 4)
		return q, k, mapped(k, func(x float64, _ int) float64 { return x + 0.3*rng.NormFloat64() })
	}
	q, k, v := draw()
	newQ, newK, newV := draw()
	truth := exact(newQ, newK, newV, &ExactOptions{Causal: true})
	for _, rule := range []Rule{Delta, Accumulate} {
		cache := &HybridCache[float64]{Window: 8, Routed: new(2), Rule: rule}
		forgetful := relativeError(decode(t, cache.Clone(), newQ, newK, newV, 1), truth)
		short := []tensor{k.Slice(0, 11)}
		fails(t, cache.Calibrate(t.Context(), short, short, short), quoin.ErrShape, "longer than the 11 slots")
		ok(t, cache.Calibrate(t.Context(), []tensor{q}, []tensor{k}, []tensor{v}))
		within(t, rule.String(), relativeError(decode(t, cache, newQ, newK, newV, 1), truth), 0, forgetful/2)
	}

	constant, cache := []tensor{mapped(v, func(float64, int) float64 { return 1 })}, new(HybridCache[float64])
	ok(t, cache.Calibrate(t.Context(), []tensor{q}, []tensor{k}, constant))
	near(t, "the read-out of constant values", cache.Calibration[0].Readout, make([]float64, 20), 0)
}

func TestCalibrationOfWideHeads(t *testing.T) {
	skipIfShort(t)
	rng := seeded(2)
	q, k := gaussian[float64](rng, 1, 120, 45), gaussian[float64](rng, 1, 120, 45) // too many unknowns to solve directly
	truth, cache := exact(q, k, k, &ExactOptions{Causal: true}), &HybridCache[float64]{Window: 4, Routed: new(0), Rule: Accumulate}
	ok(t, cache.Calibrate(t.Context(), []tensor{q}, []tensor{k}, []tensor{k}))
	fitted := relativeError(decode(t, cache.Clone(), q, k, k, 120), truth)
	clear(cache.Calibration[0].Readout)
	within(t, "error", fitted, 0, 0.8*relativeError(decode(t, cache, q, k, k, 120), truth))
}

func TestBothReadoutSolversFindTheMinimum(t *testing.T) {
	q, k, v := sequenceOf[float64](200)
	l := &lesson{scale: 0.4, far: newFarState(6, 5)}
	ok(t, l.record(t.Context(), slotCounts{sinks: 1, window: 5, routed: 2}, q.Head(0), k.Head(0), v.Head(0)))
	fit := Calibration{Decay: 0.97, Strength: 0.1}
	ok(t, l.fitShare(t.Context(), &fit))
	p := must(l.newReadoutProblem(t.Context(), &fit))
	direct := must(p.solveDirectly(t.Context()))
	near(t, "conjugate gradients", must(p.solveIteratively(t.Context(), 1e-7)), direct, 1e-5)

	// The objective, through the cache itself.
	truth := exact(q.Head(0), k.Head(0), v.Head(0), &ExactOptions{Causal: true, Scale: &l.scale})
	objective := func(readout []float64) (loss float64) {
		fit.Readout = readout
		cache := &HybridCache[float64]{Window: 5, Routed: new(2), Scale: &l.scale, Calibration: []Calibration{fit}}
		for i, x := range decode(t, cache, q.Head(0), k.Head(0), v.Head(0), 200).Data {
			loss += (x - truth.Data[i]) * (x - truth.Data[i])
		}
		for _, w := range readout {
			loss += p.ridge * w * w
		}
		return loss
	}
	for _, i := range []int{0, 6, 20, 41} {
		up, down := slices.Clone(direct), slices.Clone(direct)
		up[i], down[i] = up[i]+0.1, down[i]-0.1
		near(t, "the slope", []float64{objective(up) - objective(down)}, []float64{0}, 1e-9)
	}
}
