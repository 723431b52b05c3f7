package attention

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/testenv"
)

type linearOptions = LinearOptions[float64]

// linear runs the tokens in pieces of the given length, from a copy of the state.
func linear(t *testing.T, state, q, k, v tensor, o linearOptions, piece int) (out, final []float64) {
	t.Helper()
	state, dst := widen(state), outputFor(q, v)
	for from := 0; from < q.Tokens; from += piece {
		to, part := min(from+piece, q.Tokens), o
		if !o.Decay.unset() {
			part.Decay, part.Strength = o.Decay.Slice(from, to), o.Strength.Slice(from, to)
		}
		ok(t, Linear(t.Context(), dst.Slice(from, to), state, q.Slice(from, to), k.Slice(from, to), v.Slice(from, to), &part))
	}
	return dst.Data, state.Data
}

// The cases include a gate of exactly 1, decays of 1e-12, a reset, and 37 tokens.
func TestLinearReference(t *testing.T) {
	for _, c := range cases[struct {
		Name, Rule   string
		Q, K, V, Out rows
		Alpha        json.RawMessage
		Beta         []float64
		StateIn      rows `json:"state_in"`
		StateOut     rows `json:"state_out"`
	}](t, "linear_recurrence.json") {
		o := linearOptions{Strength: column(c.Beta...)}
		if c.Rule == "accumulate" {
			o.Rule = Accumulate
		}
		var byToken []float64
		var byChannel rows
		if json.Unmarshal(c.Alpha, &byChannel) == nil {
			o.Decay = stack(byChannel)
		} else {
			ok(t, json.Unmarshal(c.Alpha, &byToken))
			o.Decay = column(byToken...)
		}
		for _, o.Chunk = range []int{0, 1, 2, 5, 13, 32} {
			for _, piece := range []int{1, 16, 100} {
				out, state := linear(t, stack(c.StateIn), stack(c.Q), stack(c.K), stack(c.V), o, piece)
				near(t, c.Name, out, stack(c.Out).Data, 1e-10)
				near(t, c.Name+" state", state, stack(c.StateOut).Data, 1e-10)
			}
		}
	}
}

func TestLinearGroupsAndPadding(t *testing.T) {
	const tokens = 90
	q, k, v := sequenceOf[float64](tokens)
	rng := seeded(2)
	gates := func(width int) tensor {
		return mapped(gaussian[float64](rng, 2, tokens, width), func(x float64, _ int) float64 { return numeric.Sigmoid(x + 2) })
	}
	state := gaussian[float64](rng, 2, 6, 5)
	padding := make([]bool, tokens)
	for i := 0; i < tokens; i += 2 {
		padding[i] = true
	}
	spoil := func(x tensor) tensor {
		x = widen(x)
		for i := 0; i < x.Heads*tokens; i += 2 {
			x.Row(i/tokens, i%tokens)[0] = math.NaN()
		}
		return x
	}
	for _, decay := range []tensor{gates(1), gates(6)} {
		for _, chunk := range []int{1, 0} {
			o := linearOptions{Decay: decay, Strength: gates(1), Normalize: true, Chunk: chunk}
			out, _ := linear(t, state, q, k, v, o, tokens)
			alone, _ := linear(t, state.Head(1), q.Head(3), k.Head(1), v.Head(1), linearOptions{Decay: decay.Head(1), Strength: o.Strength.Head(1), Normalize: true, Chunk: 1}, 1)
			near(t, "one head of a group", out[3*tokens*5:], alone, 1e-10)

			odd := func(x tensor) tensor { return every(x, 1, 2) }
			want, wantState := linear(t, state, odd(q), odd(k), odd(v), linearOptions{Decay: odd(decay), Strength: odd(o.Strength), Normalize: true}, tokens)
			padded := linearOptions{Decay: spoil(decay), Strength: spoil(o.Strength), Normalize: true, Chunk: chunk, Padding: padding}
			got, gotState := outputFor(q, v), widen(state)
			ok(t, Linear(t.Context(), got, gotState, spoil(q), spoil(k), spoil(v), &padded))
			near(t, "between the padding", odd(got).Data, want, 1e-10)
			near(t, "at the padding", every(got, 0, 2).Data, make([]float64, len(want)), 0)
			near(t, "the state", gotState.Data, wantState, 1e-10)
		}
	}
}

func TestWorkersShareOneLongHead(t *testing.T) {
	rng := seeded(3)
	q, k, v := gaussian[float64](rng, 2, 577, 8), gaussian[float64](rng, 1, 577, 8), gaussian[float64](rng, 1, 577, 70)
	state := HeadsFirst[float64](1, 8, 70, nil)
	want, wantState := linear(t, state, q, k, v, linearOptions{Normalize: true, Chunk: 12, Workers: 1}, 577)
	got, gotState := linear(t, state, q, k, v, linearOptions{Normalize: true, Chunk: 12}, 577)
	near(t, "outputs and state", append(got, gotState...), append(want, wantState...), 0)
}

func TestDeltaReplacesWhereAccumulationAdds(t *testing.T) {
	key := stack(rows{{0.6, 0.8}, {0.6, 0.8}})
	for rule, want := range map[Rule][]float64{Delta: {3, 5}, Accumulate: {3, 8}} {
		out, _ := linear(t, HeadsFirst[float64](1, 2, 1, nil), key, key, column(3, 5), linearOptions{Rule: rule, Scale: new(1.0)}, 2)
		near(t, rule.String(), out, want, 1e-14)
	}
}

func TestLinearFailsWithoutChangingTheState(t *testing.T) {
	state, ones := column(7), column(1, 1, 1)
	run := func(k, v tensor, o linearOptions) error {
		o.Chunk = 1
		return Linear(t.Context(), column(0, 0, 0), state, ones, k, v, &o)
	}
	fails(t, run(column(1, 1, 1.5), ones, linearOptions{}), quoin.ErrOutOfRange, "k[0][2]")
	fails(t, run(ones, column(1, 1, math.NaN()), linearOptions{}), quoin.ErrNotFinite, "v[0][2]")
	fails(t, run(ones, ones, linearOptions{Decay: column(1, 1, 1.1)}), quoin.ErrOutOfRange, "Decay[0][2]")
	fails(t, run(ones, ones, linearOptions{Strength: column(1, 1, -1)}), quoin.ErrOutOfRange, "Strength[0][2]")
	fails(t, run(ones, column(1, 1e308, 1e308), linearOptions{Rule: Accumulate}), quoin.ErrNotFinite, "overflows")
	near(t, "state", state.Data, []float64{7}, 0)
}

func TestLinearDoesNotAllocate(t *testing.T) {
	for _, tokens := range []int{1, 100} {
		q, k, v := sequenceOf[float32](tokens)
		dst, state := outputFor(q, v), HeadsFirst[float32](2, 6, 5, nil)
		testenv.NoAllocs(t, func() {
			ok(t, Linear(t.Context(), dst, state, q, k, v, &LinearOptions[float32]{Normalize: true, Workers: 1}))
		})
	}
}

func TestShortConvReference(t *testing.T) {
	for _, c := range cases[struct {
		X, Weight, Out rows
		Bias           []float64
		OutSiLU        rows `json:"out_silu"`
	}](t, "linear_shortconv.json") {
		for silu, want := range map[bool]rows{false: c.Out, true: c.OutSiLU} {
			for _, piece := range []int{1, 2, 9} {
				conv, x := ShortConv[float64]{Weights: stack(c.Weight).Data, Bias: c.Bias, SiLU: silu}, stack(c.X)
				for from := 0; from < x.Tokens; from += piece {
					junk, part := stack(rows{{math.NaN(), 1, 2}}), x.Slice(from, min(from+piece, x.Tokens))
					before := slices.Clone(conv.History)
					fails(t, conv.Step(junk, junk, nil), quoin.ErrNotFinite, "x[0][0][0]")
					near(t, "history after a failure", conv.History, before, 0)
					ok(t, conv.Step(junk, junk, []bool{true}))
					ok(t, conv.Step(part, part, nil))
				}
				near(t, "output", x.Data, stack(want).Data, 1e-9)
			}
		}
	}
}
