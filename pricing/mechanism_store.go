package pricing

import (
	"cmp"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

const mechanismKind = "pricing.Mechanism"

// MarshalBinary saves the rule, its settings and the state of the negotiation.
func (m *Mechanism) MarshalBinary() ([]byte, error) {
	if !m.built() {
		return nil, unbuilt("Mechanism")
	}
	w := codec.NewWriter(mechanismKind, 1)
	w.Int(int(m.kind))
	writeDiscount(w, m.assumed)
	for _, x := range []float64{m.maxValue, m.factor, m.strictness, m.markdown, m.state.level} {
		w.Float64(x)
	}
	for _, n := range []int64{m.penalty, m.state.round, m.state.stage, m.state.count, m.state.refused, m.state.resting} {
		w.Int64(n)
	}
	if m.direct != nil {
		writeDirect(w, m.direct)
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces m with what [Mechanism.MarshalBinary] saved.
func (m *Mechanism) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "Mechanism", m); err != nil {
		return err
	}
	r := codec.NewReader(data, mechanismKind, 1)
	d, s := &design{kind: Rule(r.Int()), assumed: readDiscount(r)}, state{}
	for _, x := range []*float64{&d.maxValue, &d.factor, &d.strictness, &d.markdown, &s.level} {
		*x = r.Float64()
	}
	for _, n := range []*int64{&d.penalty, &s.round, &s.stage, &s.count, &s.refused, &s.resting} {
		*n = r.Int64()
	}
	if d.kind == Minimax || d.kind == converted {
		d.direct = readDirect(r)
	}
	if err := r.Close(); err != nil {
		return err
	}
	if err := d.checkStored(); err != nil {
		r.Failf("%v", err)
		return r.Err()
	}
	loaded := d.start()
	inRange := min(s.round, s.stage, s.count, s.refused, s.resting) >= 0 && s.round <= d.assumed.rounds && s.level >= 0
	if !inRange || !d.rule.plausible(s) || s.round == 0 && s != (state{}) {
		r.Failf("its state is not one that the rule reaches")
		return r.Err()
	}
	loaded.state = s
	*m = *loaded
	return nil
}

func (d *design) checkStored() error {
	var leastPenalty int64
	if d.kind == PRRFES || d.kind == PFS || d.kind == FastSearch {
		leastPenalty = 1
	}
	err := cmp.Or(
		d.check(),
		check.Within(pkg, "rule", int(d.kind), int(converted), int(FastSearch)),
		checkShare(pkg, "factor", d.factor),
		checkShare(pkg, "markdown", d.markdown),
		check.Within(pkg, "strictness", d.strictness, 0, 0.5),
		check.Within(pkg, "penalty", d.penalty, leastPenalty, maxRounds),
	)
	if err == nil && d.direct != nil {
		err = d.direct.check(d.assumed.rounds)
	}
	return err
}

func writeDiscount(w *codec.Writer, d *Discount) {
	w.Int64(d.rounds)
	w.Float64(d.bias)
	w.Float64(d.factor)
	w.Float64(d.rate)
	if d.rate > 0 {
		codec.WriteSlice(w, []float64{})
	} else {
		codec.WriteSlice(w, d.weights)
	}
}

func readDiscount(r *codec.Reader) *Discount {
	rounds, bias, factor, rate := r.Int64(), r.Float64(), r.Float64(), r.Float64()
	var d *Discount
	var err error
	switch weights := codec.ReadSlice[float64](r); {
	case len(weights) > 0:
		d, err = NewDiscount(weights)
	case rate > 0:
		d, err = NewHyperbolicDiscount(rate, rounds)
	default:
		d, err = NewQuasiHyperbolicDiscount(bias, factor, rounds)
	}
	if err != nil {
		r.Failf("%v", err)
	}
	return d
}

func writeDirect(w *codec.Writer, d *Direct) {
	codec.WriteSlice(w, d.Values)
	for _, path := range d.Paths {
		w.Int(len(path))
		for _, run := range path {
			w.Float64(run.Quantity)
			w.Float64(run.Payment)
			w.Int64(run.Rounds)
		}
	}
}

func readDirect(r *codec.Reader) *Direct {
	const runSize = 24
	d := &Direct{Values: codec.ReadSlice[float64](r)}
	for range d.Values {
		path := make([]Run, r.Count(runSize))
		for i := range path {
			path[i] = Run{Contract{r.Float64(), r.Float64()}, r.Int64()}
		}
		d.Paths = append(d.Paths, path)
	}
	return d
}
