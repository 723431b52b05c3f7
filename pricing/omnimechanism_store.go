package pricing

import (
	"cmp"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

const omnimechanismKind = "pricing.Omnimechanism"

// MarshalBinary saves the steps of the fit.
func (m *Omnimechanism) MarshalBinary() ([]byte, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	w := codec.NewWriter(omnimechanismKind, 1)
	for _, n := range []int{m.features, m.arms, m.labels, len(m.steps)} {
		w.Int(n)
	}
	for _, step := range m.steps {
		w.Int(step.arm)
		for _, t := range step.probe {
			w.Int(int(t.kind))
			w.Int(t.index)
			w.Float64(t.at)
		}
		codec.WriteSlice(w, step.shift)
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces m with what [Omnimechanism.MarshalBinary] saved.
func (m *Omnimechanism) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "Omnimechanism", m); err != nil {
		return err
	}
	const leastStepSize = 64
	r := codec.NewReader(data, omnimechanismKind, 1)
	loaded := Omnimechanism{shape{r.Int(), r.Int(), r.Int()}, make([]boost, r.Count(leastStepSize))}
	err := cmp.Or(
		check.Within(pkg, "features", loaded.features, 1, maxFeatures),
		check.Within(pkg, "arms", loaded.arms, 1, maxArms),
		check.Within(pkg, "labels", loaded.labels, 2, maxLabels),
	)
	for i := range loaded.steps {
		step := &loaded.steps[i]
		step.arm = r.Int()
		for j := range step.probe {
			step.probe[j] = term{termKind(r.Int()), r.Int(), r.Float64()}
		}
		step.shift = codec.ReadSlice[float64](r)
		err = cmp.Or(err, step.check(loaded.shape))
	}
	if err != nil {
		r.Failf("%v", err)
	}
	if err := r.Close(); err != nil {
		return err
	}
	*m = loaded
	return nil
}

func (b *boost) check(s shape) error {
	err := cmp.Or(
		check.Within(pkg, "arm", b.arm, 0, s.arms-1),
		check.Len(pkg, "shift", len(b.shift), s.cells()),
		check.Each(pkg, "shift", b.shift, check.Finite),
	)
	for _, t := range b.probe {
		indices := s.features
		if t.kind == termTent {
			indices = len(alarmCosts)
		}
		err = cmp.Or(err,
			check.Within(pkg, "kind", int(t.kind), int(termOne), int(termTent)),
			check.Within(pkg, "index", t.index, 0, indices-1),
			check.Within(pkg, "threshold", t.at, -1, 1),
		)
	}
	return err
}
