package bed

import (
	"cmp"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/parallel"
)

const loopKind, policyKind = "bed.Loop", "bed.Policy"

// MarshalBinary saves the particles, the history and the seed. The model and the
// options hold functions, and are not saved.
func (l *Loop) MarshalBinary() ([]byte, error) {
	if err := l.ready(); err != nil {
		return nil, err
	}
	w, e := codec.NewWriter(loopKind, 1), l.estimator
	w.Ints([]int{e.params, e.designDim, e.OutcomeDim})
	w.Float64(e.Alpha)
	w.Uint64(uint64(l.seed))
	w.Int64(l.status.Rounds)
	w.Float64(l.status.LogEvidence)
	w.Int(l.status.Stages)
	w.Float64(l.status.Acceptance)
	w.Int64(l.status.Ignored)
	for _, values := range [][]float64{l.designs, l.outcomes, l.thetas, l.logWeights, l.logPast} {
		codec.WriteSlice(w, values)
	}
	return w.Finish(), nil
}

// UnmarshalBinary resumes a saved experiment. Call it on a loop from [NewLoop]
// with the same model and Alpha; with the same other options too, it goes on
// exactly as the saved one would have.
func (l *Loop) UnmarshalBinary(data []byte) error {
	if err := l.ready(); err != nil {
		return err
	}
	r, e := codec.NewReader(data, loopKind, 1), l.estimator
	dims, alpha := r.Ints(), r.Float64()
	b := belief{seed: parallel.Seed(r.Uint64()), status: LoopStatus{r.Int64(), r.Float64(), r.Int(), r.Float64(), r.Int64()}}
	for _, values := range []*[]float64{&b.designs, &b.outcomes, &b.thetas, &b.logWeights, &b.logPast} {
		*values = codec.ReadSlice[float64](r)
	}
	if want := []int{e.params, e.designDim, e.OutcomeDim}; r.Err() == nil && (!slices.Equal(dims, want) || alpha != e.Alpha) {
		return check.Errorf(pkg, quoin.ErrShape, "the saved loop has theta, design and outcome of lengths %v and Alpha %v, want %v and %v", dims, alpha, want, e.Alpha)
	}
	rounds, count := b.status.Rounds, len(b.logWeights)
	switch {
	case rounds < 0 || rounds > 1<<20 || int64(len(b.designs)) != rounds*int64(e.designDim) || int64(len(b.outcomes)) != rounds*int64(e.OutcomeDim),
		len(b.thetas) != count*e.params || len(b.logPast) != count:
		r.Failf("the sizes of a loop disagree")
	case !linalg.AllFinite(slices.Concat(b.designs, b.outcomes, b.thetas, []float64{b.status.LogEvidence, b.status.Acceptance})),
		!(math.Abs(linalg.LogSumExp(b.logWeights)) < 1e-6) || !(linalg.Max(b.logPast) < math.Inf(1)):
		r.Failf("a loop's numbers are out of range")
	}
	if err := r.Close(); err != nil {
		return err
	}
	l.belief = b
	return nil
}

func (w *wiring) arrays() []*[]float64 {
	return []*[]float64{&w.candidates, &w.lower, &w.upper, &w.records.shift, &w.records.scale, &w.actions.shift, &w.actions.scale}
}

// MarshalBinary saves the whole policy.
func (p *Policy) MarshalBinary() ([]byte, error) {
	if p.Rounds() == 0 {
		return nil, missing("the Policy is empty: train or load one")
	}
	w, a := codec.NewWriter(policyKind, 1), p.net.architecture
	for _, n := range []int{a.rounds, a.record, a.width, a.choices, a.actions, int(a.strategy), p.designDim} {
		w.Int(n)
	}
	w.Bool(a.sumPooling)
	w.Bool(p.finiteActions)
	for _, values := range p.arrays() {
		codec.WriteSlice(w, *values)
	}
	codec.WriteSlice(w, p.net.params)
	return w.Finish(), nil
}

// UnmarshalBinary loads what [Policy.MarshalBinary] saved.
func (p *Policy) UnmarshalBinary(data []byte) error {
	if p == nil {
		return check.NotNil(pkg, "the Policy", p)
	}
	r := codec.NewReader(data, policyKind, 1)
	a := architecture{rounds: r.Int(), record: r.Int(), width: r.Int(), choices: r.Int(), actions: r.Int(), strategy: Strategy(r.Int())}
	w := wiring{space: space{designDim: r.Int()}}
	a.sumPooling, w.finiteActions = r.Bool(), r.Bool()
	for _, values := range w.arrays() {
		*values = append([]float64(nil), codec.ReadSlice[float64](r)...)
	}
	params := codec.ReadSlice[float32](r)
	if r.Err() == nil {
		if err := w.checkStored(a); err != nil {
			r.Failf("%v", err)
		} else if len(params) != a.paramCount() || !linalg.AllFinite(params) {
			r.Failf("a policy's parameters do not fit its networks")
		}
	}
	if err := r.Close(); err != nil {
		return err
	}
	*p = Policy{w, newNetwork[float32](a)}
	copy(p.net.params, params)
	return nil
}

func (w *wiring) checkStored(a architecture) error {
	if err := cmp.Or(size("rounds", a.rounds, 1, maxRounds), size("the design", w.designDim, 1, maxDim), size("the width", a.width, 1, maxDim),
		size("the outcome", a.record-w.designDim, 1, maxDim), size("the action", a.actions, 1, 2*maxDim), check.Within(pkg, "the strategy", a.strategy, frozen, Random)); err != nil {
		return err
	}
	return cmp.Or(check.Len(pkg, "the upper bounds", len(w.upper), len(w.lower)), w.check(), size("the choices", a.choices, 1, maxDim),
		check.Len(pkg, "the choices", a.choices, cmp.Or(w.candidateCount(), w.designDim)),
		vector("record shifts", w.records.shift, a.record), vector("record scales", w.records.scale, a.record),
		check.Each(pkg, "record scales", w.records.scale, check.Positive),
		vector("action shifts", w.actions.shift, a.actions), vector("action scales", w.actions.scale, a.actions))
}
